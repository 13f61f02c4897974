//! A picture's extremes and where they first occur.

use std::cmp::Ordering;

use super::definition::{Definition, vectorised};
use crate::slice::elements;
use crate::{Argument, Element, Extent, Rules, Shape, Slice};

pub(super) fn kernels() -> Vec<Definition> {
    let arguments = vec![
        Argument::input("in", Element::U8, Extent::PerItem)
            .described("the picture, with one byte of grey for each pixel"),
        Argument::output("min", Element::U8, Extent::Fixed(1))
            .described("the darkest pixel's value"),
        Argument::output("max", Element::U8, Extent::Fixed(1))
            .described("the brightest pixel's value"),
        Argument::output("minloc", Element::U32, Extent::Fixed(2))
            .described("the x and y of the first darkest pixel"),
        Argument::output("maxloc", Element::U32, Extent::Fixed(2))
            .described("the x and y of the first brightest pixel"),
    ];
    let summary = "finds the darkest and the brightest pixel, and where each first occurs";
    vec![Definition {
        id: 24,
        name: "org.khronos.openvx.minmaxloc.r1.u8",
        summary,
        keywords: &["minimum", "maximum", "argmin", "argmax", "extremes", "reduction", "image"],
        shape: Shape::Picture,
        arguments,
        rules: Rules::default(),
        cpu: vectorised!(run),
    }]
}

#[inline(always)]
fn run(slice: &Slice, outputs: &mut [&mut [u8]]) {
    let pixels = slice.own::<1>(0).as_flattened();
    let extremes = [
        (pixels.iter().fold(u8::MAX, |least, &pixel| least.min(pixel)), Ordering::Less),
        (pixels.iter().fold(0, |most, &pixel| most.max(pixel)), Ordering::Greater),
    ];
    let (values, locations) = outputs.split_at_mut(2);
    for (((found, better), value), location) in extremes.into_iter().zip(values).zip(locations) {
        // A tie goes to the earlier slice.
        if slice.is_first() || found.cmp(&value[0]) == better {
            let item =
                slice.items.start + pixels.iter().take_while(|&&pixel| pixel != found).count();
            let (x, y) = (item as u32 % slice.grid.width, item as u32 / slice.grid.width);
            value[0] = found;
            elements(location).copy_from_slice(&[x.to_le_bytes(), y.to_le_bytes()]);
        }
    }
}
