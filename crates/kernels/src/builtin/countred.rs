//! Counts red pixels.

use crate::slice::elements;
use crate::{Argument, Element, Extent, Kernel, Shape, Slice};

pub(super) fn kernels() -> Vec<Kernel> {
    let arguments = [
        Argument::input("pixels", Element::U32, Extent::PerItem),
        Argument::output("out", Element::U32, Extent::Fixed(1)),
    ];
    let summary = "counts the pixels whose low byte is above 100";
    vec![super::kernel(4, "pocl.countred", summary, Shape::Sequence, arguments, vectorised!(run))]
}

#[inline(always)]
fn run(slice: &Slice, outputs: &mut [&mut [u8]]) {
    let total = &mut elements(outputs[0])[0];
    let before = if slice.is_first() { 0 } else { u32::from_le_bytes(*total) };
    let red = slice.own::<4>(0).iter().filter(|pixel| pixel[0] > 100).count();
    *total = before.wrapping_add(red as u32).to_le_bytes();
}
