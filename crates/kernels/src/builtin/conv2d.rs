//! A 3x3 convolution in single precision.

use super::definition::{Definition, vectorised};
use crate::slice::elements;
use crate::stencil::{NO_EXTRA, Row, Window, sweep};
use crate::{Argument, Element, Extent, Rules, Shape, Slice};

pub(super) fn kernels() -> Vec<Definition> {
    let arguments = vec![
        Argument::input("in", Element::F32, Extent::PerItem).described("the picture"),
        Argument::input("weights", Element::F32, Extent::Fixed(9))
            .described("the weights, row by row; the first applies to the upper left neighbour"),
        Argument::output("out", Element::F32, Extent::PerItem)
            .described("the weighted sum around each pixel, or 0 on the picture's border"),
    ];
    let summary = "convolves a float picture with nine weights; the border becomes 0";
    vec![Definition {
        id: 0x101,
        name: "almacl.conv2d3x3.f32",
        summary,
        keywords: &[
            "convolution",
            "correlation",
            "filter",
            "stencil",
            "sharpen",
            "floating point",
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
    let weights: [f32; 9] = std::array::from_fn(|index| f32::from_le_bytes(slice.whole(1)[index]));
    let (right, bottom) = (slice.grid.width as usize - 1, slice.grid.height as usize - 1);
    for Row { y, columns, own } in slice.rows() {
        let out = &mut elements(outputs[0])[own];
        if y == 0 || y == bottom {
            out.fill([0; 4]);
            continue;
        }
        let rows = slice.rows_around(slice.whole(0), y);
        sweep(
            rows,
            columns.clone(),
            (out, NO_EXTRA),
            #[inline(always)]
            |window, ()| convolve(window, &weights),
        );
        for x in [0, right].into_iter().filter(|x| columns.contains(x)) {
            out[x - columns.start] = [0; 4];
        }
    }
}

#[inline(always)]
fn convolve(window: Window<[u8; 4]>, weights: &[f32; 9]) -> [u8; 4] {
    // Adding to minus zero changes no number, while adding to plus zero would change minus zero.
    let mut sum = -0.0;
    for index in 0..9 {
        sum += f32::from_le_bytes(window[index / 3][index % 3]) * weights[index];
    }
    sum.to_le_bytes()
}
