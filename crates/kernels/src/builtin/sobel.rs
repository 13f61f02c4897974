//! Sobel gradients.

use super::definition::{Definition, vectorised};
use crate::slice::elements;
use crate::stencil::{NO_EXTRA, Row, Window, sweep};
use crate::{Argument, Element, Extent, Rules, Shape, Slice};

pub(super) fn kernels() -> Vec<Definition> {
    let arguments = vec![
        Argument::input("in", Element::U8, Extent::PerItem)
            .described("the picture, with one byte of grey for each pixel"),
        Argument::output("x", Element::I16, Extent::PerItem).described(
            "the horizontal gradient, from -1020 to 1020; positive where the picture brightens \
             to the right",
        ),
        Argument::output("y", Element::I16, Extent::PerItem).described(
            "the vertical gradient, from -1020 to 1020; positive where the picture brightens \
             downwards",
        ),
    ];
    let summary = "computes the gradients, right minus left and lower minus upper, weighted 1 2 1; the border is repeated";
    vec![Definition {
        id: 25,
        name: "pocl.sobel3x3.u8",
        summary,
        keywords: &[
            "edge detector",
            "edge detection",
            "gradient",
            "derivative",
            "convolution",
            "filter",
            "image",
        ],
        shape: Shape::Picture,
        arguments,
        rules: Rules::default(),
        cpu: vectorised!(run),
    }]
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
