//! A 3x3 convolution in single precision.

use crate::slice::elements;
use crate::stencil::{NO_EXTRA, Row, Window, sweep};
use crate::{Argument, Element, Extent, Kernel, Shape, Slice};

pub(super) fn kernels() -> Vec<Kernel> {
    let arguments = [
        Argument::input("in", Element::F32, Extent::PerItem),
        Argument::input("weights", Element::F32, Extent::Fixed(9)),
        Argument::output("out", Element::F32, Extent::PerItem),
    ];
    let summary = "convolves a float picture with nine weights; the border becomes 0";
    vec![super::kernel(
        0x101,
        "almacl.conv2d3x3.f32",
        summary,
        Shape::Picture,
        arguments,
        vectorised!(run),
    )]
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
    // Minus zero is the one start that leaves every first product as it is.
    let mut sum = -0.0;
    for index in 0..9 {
        sum += f32::from_le_bytes(window[index / 3][index % 3]) * weights[index];
    }
    sum.to_le_bytes()
}
