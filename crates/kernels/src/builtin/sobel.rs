//! Sobel gradients.

use crate::slice::elements;
use crate::stencil::{NO_EXTRA, Row, Window, sweep};
use crate::{Argument, Element, Extent, Kernel, Shape, Slice};

pub(super) fn kernels() -> Vec<Kernel> {
    let arguments = [
        Argument::input("in", Element::U8, Extent::PerItem),
        Argument::output("x", Element::I16, Extent::PerItem),
        Argument::output("y", Element::I16, Extent::PerItem),
    ];
    let summary = "computes the gradients, right minus left and lower minus upper, weighted 1 2 1; the border is repeated";
    vec![super::kernel(
        25,
        "pocl.sobel3x3.u8",
        summary,
        Shape::Picture,
        arguments,
        vectorised!(run),
    )]
}

#[inline(always)]
fn run(slice: &Slice, outputs: &mut [&mut [u8]]) {
    for Row { y, columns, own } in slice.rows() {
        let rows = slice.rows_around(slice.inputs[0], y);
        let out = &mut elements(outputs[0])[own.clone()];
        sweep(
            rows,
            columns.clone(),
            (out, NO_EXTRA),
            #[inline(always)]
            |window, ()| gradient(window).0.to_le_bytes(),
        );
        let out = &mut elements(outputs[1])[own];
        sweep(
            rows,
            columns,
            (out, NO_EXTRA),
            #[inline(always)]
            |window, ()| gradient(window).1.to_le_bytes(),
        );
    }
}

#[inline(always)]
pub(super) fn gradient([upper, middle, lower]: Window<u8>) -> (i16, i16) {
    let weigh = |[a, b, c]: [u8; 3]| i16::from(a) + 2 * i16::from(b) + i16::from(c);
    let column = |x: usize| weigh([upper[x], middle[x], lower[x]]);
    (column(2) - column(0), weigh(lower) - weigh(upper))
}
