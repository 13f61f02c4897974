//! A gradient's strength.

use super::definition::{Definition, vectorised};
use crate::{Argument, Element, Extent, Rules, Shape, Slice};

pub(super) fn kernels() -> Vec<Definition> {
    let arguments = vec![
        Argument::input("x", Element::I16, Extent::PerItem)
            .described("each gradient's horizontal component, as pocl.sobel3x3.u8 writes it"),
        Argument::input("y", Element::I16, Extent::PerItem)
            .described("each gradient's vertical component"),
        Argument::output("out", Element::U16, Extent::PerItem)
            .described("the magnitude, abs(x) + abs(y), which wraps at 16 bits"),
    ];
    let summary = "computes abs(x) + abs(y) for each gradient";
    vec![Definition {
        id: 27,
        name: "pocl.magnitude.u16",
        summary,
        keywords: &[
            "gradient strength",
            "L1 norm",
            "Manhattan distance",
            "edge detection",
            "image",
        ],
        shape: Shape::ElementWise,
        arguments,
        rules: Rules::default(),
        cpu: vectorised!(run),
    }]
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
