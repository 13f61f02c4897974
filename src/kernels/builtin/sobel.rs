//! Sobel gradients.

use crate::kernels::slice::Pixel;
use crate::kernels::slice::elements;
use crate::kernels::{Argument, Element, Extent, Kernel, Shape, Slice};

pub(super) fn kernels() -> Vec<Kernel> {
    let arguments = [
        Argument::input("in", Element::U8, Extent::PerItem),
        Argument::output("x", Element::I16, Extent::PerItem),
        Argument::output("y", Element::I16, Extent::PerItem),
    ];
    let summary = "computes the gradients, right minus left and lower minus upper, weighted 1 2 1; the border is repeated";
    vec![super::kernel(25, "pocl.sobel3x3.u8", summary, Shape::Picture, arguments, run)]
}

fn run(slice: &Slice, outputs: &mut [&mut [u8]]) {
    slice.for_each_pixel(|index, pixel| {
        let (x, y) = gradient(slice.inputs[0], pixel);
        elements(outputs[0])[index] = x.to_le_bytes();
        elements(outputs[1])[index] = y.to_le_bytes();
    });
}

pub(super) fn gradient(picture: &[u8], pixel: Pixel) -> (i16, i16) {
    let [upper, middle, lower] = pixel.window(picture);
    let weigh = |[a, b, c]: [u8; 3]| i16::from(a) + 2 * i16::from(b) + i16::from(c);
    let column = |x: usize| weigh([upper[x], middle[x], lower[x]]);
    (column(2) - column(0), weigh(lower) - weigh(upper))
}
