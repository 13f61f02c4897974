//! Counts red pixels.

use super::definition::{Definition, vectorised};
use crate::slice::elements;
use crate::{Argument, Element, Extent, Rules, Shape, Slice};

pub(super) fn kernels() -> Vec<Definition> {
    let arguments = vec![
        Argument::input("pixels", Element::U32, Extent::PerItem)
            .described("the pixels, each with its red component in its low byte"),
        Argument::output("out", Element::U32, Extent::Fixed(1))
            .described("the number of pixels whose red component is above 100"),
    ];
    let summary = "counts the pixels whose low byte is above 100";
    vec![Definition {
        id: 4,
        name: "pocl.countred",
        summary,
        keywords: &["reduction", "count", "red", "colour", "color", "threshold", "image"],
        shape: Shape::Sequence,
        arguments,
        rules: Rules::default(),
        cpu: vectorised!(run),
    }]
}

#[inline(always)]
fn run(slice: &Slice, outputs: &mut [&mut [u8]]) {
    let total = &mut elements(outputs[0])[0];
    let before = if slice.is_first() { 0 } else { u32::from_le_bytes(*total) };
    let red = slice.own::<4>(0).iter().filter(|pixel| pixel[0] > 100).count();
    *total = before.wrapping_add(red as u32).to_le_bytes();
}
