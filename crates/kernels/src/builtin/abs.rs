//! The absolute values of floats. It works on their bits, so that a NaN keeps its payload.

use super::definition::{Definition, vectorised};
use crate::slice::elements;
use crate::{Argument, Element, Extent, Rules, Shape, Slice};

pub(super) fn kernels() -> Vec<Definition> {
    let arguments = vec![
        Argument::input("in", Element::F32, Extent::PerItem).described("the numbers"),
        Argument::output("out", Element::F32, Extent::PerItem)
            .described("their absolute values; a NaN keeps its payload"),
    ];
    let summary = "clears the sign bit of each float";
    vec![Definition {
        id: 9,
        name: "pocl.abs.f32",
        summary,
        keywords: &["absolute value", "magnitude", "fabs", "floating point"],
        shape: Shape::ElementWise,
        arguments,
        rules: Rules::default(),
        cpu: vectorised!(run),
    }]
}

#[inline(always)]
fn run(slice: &Slice, outputs: &mut [&mut [u8]]) {
    for (out, bits) in elements(outputs[0]).iter_mut().zip(slice.own(0)) {
        *out = (u32::from_le_bytes(*bits) & (u32::MAX >> 1)).to_le_bytes();
    }
}
