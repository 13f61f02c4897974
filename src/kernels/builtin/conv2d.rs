//! A 3x3 convolution in single precision.

use crate::kernels::slice::elements;
use crate::kernels::{Argument, Element, Extent, Kernel, Shape, Slice};

pub(super) fn kernels() -> Vec<Kernel> {
    let arguments = [
        Argument::input("in", Element::F32, Extent::PerItem),
        Argument::input("weights", Element::F32, Extent::Fixed(9)),
        Argument::output("out", Element::F32, Extent::PerItem),
    ];
    let summary = "convolves a float picture with nine weights; the border becomes 0";
    vec![super::kernel(0x101, "almacl.conv2d3x3.f32", summary, Shape::Picture, arguments, run)]
}

fn run(slice: &Slice, outputs: &mut [&mut [u8]]) {
    let (picture, weights, out) = (slice.whole(0), slice.whole(1), elements(outputs[0]));
    slice.for_each_pixel(|index, pixel| {
        let mut sum = 0.0;
        if !pixel.is_outermost() {
            // Minus zero is the one start that leaves every first product as it is.
            sum = -0.0;
            for (value, weight) in pixel.window(picture).as_flattened().iter().zip(weights) {
                sum += f32::from_le_bytes(*value) * f32::from_le_bytes(*weight);
            }
        }
        out[index] = f32::to_le_bytes(sum);
    });
}
