//! A 3x3 Gaussian blur.

use crate::stencil::{NO_EXTRA, Row, Window, sweep};
use crate::{Argument, Element, Extent, Kernel, Shape, Slice};

pub(super) fn kernels() -> Vec<Kernel> {
    let arguments = [
        Argument::input("in", Element::U8, Extent::PerItem),
        Argument::output("out", Element::U8, Extent::PerItem),
    ];
    let summary =
        "blurs a picture with the weights 1 2 1 both ways, rounding down; the border is repeated";
    vec![super::kernel(
        0x102,
        "almacl.gaussian3x3.u8",
        summary,
        Shape::Picture,
        arguments,
        vectorised!(run),
    )]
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
