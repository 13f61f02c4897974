//! A 3x3 Gaussian blur.

use crate::kernels::{Argument, Element, Extent, Kernel, Shape, Slice};

pub(super) fn kernels() -> Vec<Kernel> {
    let arguments = [
        Argument::input("in", Element::U8, Extent::PerItem),
        Argument::output("out", Element::U8, Extent::PerItem),
    ];
    let summary =
        "blurs a picture with the weights 1 2 1 both ways, rounding down; the border is repeated";
    vec![super::kernel(0x102, "almacl.gaussian3x3.u8", summary, Shape::Picture, arguments, run)]
}

fn run(slice: &Slice, outputs: &mut [&mut [u8]]) {
    let weigh = |[a, b, c]: [u16; 3]| a + 2 * b + c;
    slice.for_each_pixel(|index, pixel| {
        let rows = pixel.window(slice.inputs[0]).map(|row| weigh(row.map(u16::from)));
        outputs[0][index] = (weigh(rows) >> 4) as u8;
    });
}
