//! A gradient's strength.

use crate::{Argument, Element, Extent, Kernel, Shape, Slice};

pub(super) fn kernels() -> Vec<Kernel> {
    let arguments = [
        Argument::input("x", Element::I16, Extent::PerItem),
        Argument::input("y", Element::I16, Extent::PerItem),
        Argument::output("out", Element::U16, Extent::PerItem),
    ];
    let summary = "computes abs(x) + abs(y) for each gradient";
    vec![super::kernel(
        27,
        "pocl.magnitude.u16",
        summary,
        Shape::ElementWise,
        arguments,
        vectorised!(run),
    )]
}

#[inline(always)]
fn run(slice: &Slice, outputs: &mut [&mut [u8]]) {
    slice.combine(outputs[0], |x, y| {
        magnitude(i16::from_le_bytes(x), i16::from_le_bytes(y)).to_le_bytes()
    });
}

#[inline(always)]
pub(super) fn magnitude(x: i16, y: i16) -> u16 {
    x.unsigned_abs().wrapping_add(y.unsigned_abs())
}
