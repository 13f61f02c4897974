//! Sobel, phase, magnitude and suppression in one pass.

use super::magnitude::magnitude;
use super::phase::phase;
use super::sobel::gradient;
use super::suppression::grade;
use crate::kernels::{Argument, Element, Extent, Kernel, Shape, Slice};

pub(super) fn kernels() -> Vec<Kernel> {
    let arguments = [
        Argument::input("in", Element::U8, Extent::PerItem),
        Argument::output("out", Element::U8, Extent::PerItem),
        Argument::scalar("lower", Element::U16, 0..=0xFFFF),
        Argument::scalar("upper", Element::U16, 0..=0xFFFF),
    ];
    let summary = "finds edges: Sobel, phase, magnitude and suppression fused";
    vec![super::kernel(29, "pocl.canny.u8", summary, Shape::Picture, arguments, run)]
}

fn run(slice: &Slice, outputs: &mut [&mut [u8]]) {
    let picture = slice.inputs[0];
    let magnitude_at = |pixel| {
        let (x, y) = gradient(picture, pixel);
        magnitude(x, y)
    };
    slice.for_each_pixel(|index, pixel| {
        outputs[0][index] = grade(pixel, slice.scalars, magnitude_at, || {
            let (x, y) = gradient(picture, pixel);
            phase(x, y)
        });
    });
}
