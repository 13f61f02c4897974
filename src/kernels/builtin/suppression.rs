//! Non-maximum suppression with two thresholds.

use crate::kernels::slice::Pixel;
use crate::kernels::{Argument, Element, Extent, Kernel, Shape, Slice};

pub(super) fn kernels() -> Vec<Kernel> {
    let arguments = [
        Argument::input("magnitude", Element::U16, Extent::PerItem),
        Argument::input("phase", Element::U8, Extent::PerItem),
        Argument::output("out", Element::U8, Extent::PerItem),
        Argument::scalar("lower", Element::U16, 0..=0xFFFF),
        Argument::scalar("upper", Element::U16, 0..=0xFFFF),
    ];
    let summary =
        "thins edges to their ridges: 255 above the upper threshold, 127 above the lower, else 0";
    vec![super::kernel(
        28,
        "pocl.oriented.nonmaxsuppression.u16",
        summary,
        Shape::Picture,
        arguments,
        run,
    )]
}

fn run(slice: &Slice, outputs: &mut [&mut [u8]]) {
    let (magnitudes, phases) = (slice.whole(0), slice.inputs[1]);
    slice.for_each_pixel(|index, pixel| {
        let magnitude = |at: Pixel| u16::from_le_bytes(magnitudes[at.index()]);
        outputs[0][index] = grade(pixel, slice.scalars, magnitude, || phases[pixel.index()]);
    });
}

/// `thresholds` are the lower and the upper one. Most pixels never need their phase.
pub(super) fn grade(
    pixel: Pixel,
    thresholds: &[u64],
    magnitude: impl Fn(Pixel) -> u16,
    phase: impl FnOnce() -> u8,
) -> u8 {
    let own = magnitude(pixel);
    if u64::from(own) <= thresholds[0] {
        return 0;
    }
    let (dx, dy) = match phase() % 128 {
        16..48 => (1, 1),
        48..=80 => (0, 1),
        81..112 => (1, -1),
        _ => (1, 0),
    };
    if magnitude(pixel.neighbour(dx, dy)) > own || magnitude(pixel.neighbour(-dx, -dy)) > own {
        0
    } else if u64::from(own) > thresholds[1] {
        255
    } else {
        127
    }
}
