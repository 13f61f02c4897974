//! Sums and products of integers, which wrap. They form the families `add` and `mul`.

use super::definition::{Definition, vectorised};
use crate::{Argument, CpuFunction, Element, Extent, Rules, Shape, Slice};

/// Makes the CPU function for `out = a.operation(b)` on one integer type.
macro_rules! binary {
    ($int:ident::$operation:ident) => {{
        #[inline(always)]
        fn run(slice: &Slice, outputs: &mut [&mut [u8]]) {
            slice.combine(outputs[0], |a, b| {
                $int::from_le_bytes(a).$operation($int::from_le_bytes(b)).to_le_bytes()
            });
        }
        vectorised!(run)
    }};
}

pub(super) fn add_kernels() -> Vec<Definition> {
    let add = |id, name, element, cpu: CpuFunction| Definition {
        id,
        name,
        summary: "adds two arrays, wrapping",
        keywords: &["addition", "sum", "plus", "vector", "integer", "arithmetic"],
        shape: Shape::ElementWise,
        arguments: arguments(element, "a + b for each item; a sum that overflows wraps around"),
        rules: Rules::default(),
        cpu,
    };
    vec![
        add(1, "pocl.add.i32", Element::I32, binary!(i32::wrapping_add)),
        add(14, "pocl.add.i16", Element::I16, binary!(i16::wrapping_add)),
        add(12, "pocl.add.i8", Element::I8, binary!(i8::wrapping_add)),
    ]
}

pub(super) fn mul_kernels() -> Vec<Definition> {
    let mul = |id, name, element, cpu: CpuFunction| Definition {
        id,
        name,
        summary: "multiplies two arrays, keeping the low bits",
        keywords: &["multiply", "multiplication", "product", "vector", "integer", "arithmetic"],
        shape: Shape::ElementWise,
        arguments: arguments(element, "a * b for each item; a product that overflows wraps around"),
        rules: Rules::default(),
        cpu,
    };
    vec![
        mul(2, "pocl.mul.i32", Element::I32, binary!(i32::wrapping_mul)),
        mul(15, "pocl.mul.i16", Element::I16, binary!(i16::wrapping_mul)),
        mul(13, "pocl.mul.i8", Element::I8, binary!(i8::wrapping_mul)),
    ]
}

fn arguments(element: Element, result: &str) -> Vec<Argument> {
    vec![
        Argument::input("a", element, Extent::PerItem).described("the first operands"),
        Argument::input("b", element, Extent::PerItem).described("the second operands"),
        Argument::output("out", element, Extent::PerItem).described(result),
    ]
}
