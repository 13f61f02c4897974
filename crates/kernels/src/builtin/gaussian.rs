//! A 3x3 Gaussian blur.

use super::definition::{Definition, vectorised};
use crate::stencil::{NO_EXTRA, Row, Window, sweep};
use crate::{Argument, Element, Extent, Rules, Shape, Slice};

pub(super) fn kernels() -> Vec<Definition> {
    let arguments = vec![
        Argument::input("in", Element::U8, Extent::PerItem)
            .described("the picture, with one byte of grey for each pixel"),
        Argument::output("out", Element::U8, Extent::PerItem).described("the blurred picture"),
    ];
    let summary =
        "blurs a picture with the weights 1 2 1 both ways, rounding down; the border is repeated";
    vec![Definition {
        id: 0x102,
        name: "almacl.gaussian3x3.u8",
        summary,
        keywords: &["blur", "smooth", "low-pass", "denoise", "convolution", "filter", "image"],
        shape: Shape::Picture,
        arguments,
        rules: Rules::default(),
        cpu: vectorised!(run),
    }]
}

#[inline(always)]
fn run(slice: &Slice, outputs: &mut [&mut [u8]]) {
    for Row { y, columns, own } in slice.rows() {
        sweep(
            slice.rows_around(slice.inputs[0], y),
            columns,
            (&mut outputs[0][own], NO_EXTRA),
            blur,
        );
    }
}

#[inline(always)]
fn blur([upper, middle, lower]: Window<u8>, (): ()) -> u8 {
    let weigh = |[a, b, c]: [u8; 3]| u16::from(a) + 2 * u16::from(b) + u16::from(c);
    ((weigh(upper) + 2 * weigh(middle) + weigh(lower)) >> 4) as u8
}
