//! A picture's extremes and where they first occur.

use std::cmp::Ordering;

use crate::slice::elements;
use crate::{Argument, Element, Extent, Kernel, Shape, Slice};

pub(super) fn kernels() -> Vec<Kernel> {
    let arguments = [
        Argument::input("in", Element::U8, Extent::PerItem),
        Argument::output("min", Element::U8, Extent::Fixed(1)),
        Argument::output("max", Element::U8, Extent::Fixed(1)),
        Argument::output("minloc", Element::U32, Extent::Fixed(2)),
        Argument::output("maxloc", Element::U32, Extent::Fixed(2)),
    ];
    let summary = "finds the darkest and the brightest pixel, and where each first occurs";
    vec![super::kernel(
        24,
        "org.khronos.openvx.minmaxloc.r1.u8",
        summary,
        Shape::Picture,
        arguments,
        vectorised!(run),
    )]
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
