//! Absolute values, on the bits, so that NaN payloads pass through.

use crate::slice::elements;
use crate::{Argument, Element, Extent, Kernel, Shape, Slice};

pub(super) fn kernels() -> Vec<Kernel> {
    let arguments = [
        Argument::input("in", Element::F32, Extent::PerItem),
        Argument::output("out", Element::F32, Extent::PerItem),
    ];
    let summary = "clears the sign bit of each float";
    vec![super::kernel(9, "pocl.abs.f32", summary, Shape::ElementWise, arguments, vectorised!(run))]
}

#[inline(always)]
fn run(slice: &Slice, outputs: &mut [&mut [u8]]) {
    for (out, bits) in elements(outputs[0]).iter_mut().zip(slice.own(0)) {
        *out = (u32::from_le_bytes(*bits) & (u32::MAX >> 1)).to_le_bytes();
    }
}
