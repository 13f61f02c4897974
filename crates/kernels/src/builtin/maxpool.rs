//! A max-pooling layer of an int8 network.

use super::definition::{Definition, vectorised};
use super::layer::{Layout, window_arguments, window_rules};
use crate::{Argument, Element, Extent, Shape, Slice};

pub(super) fn kernels() -> Vec<Definition> {
    let mut arguments = vec![
        Argument::input("input", Element::I8, Extent::pitched("window_size_y * input_pitch", "input_row_step"))
            .described("the picture, with its channels interleaved; it has just the pixels that the windows span"),
        Argument::output("output", Element::I8, Extent::per_index("output_pitch"))
            .described("the result; the global size is its channels x columns x rows"),
    ];
    arguments.extend(window_arguments(256));
    // The hardware cuts each output row into strips, each of which needs at most 16 KiB of an input row.
    let rules = window_rules("width")
        .derive("strip_pixels", "min(height, max(16384 / width - window_size_x, 0) / stride_x + 1)")
        .derive("strip_input", "((strip_pixels - 1) * stride_x + window_size_x) * width")
        .derive("strip_step", "strip_pixels * input_pixel_step")
        .derive("strip_output", "strip_pixels * width")
        .require("window_size_x * width <= 16384")
        .work("items * window_size_x * window_size_y")
        .example([1, 3, 2], &[2.0, 2.0, 2.0, 2.0])
        .example([3, 50, 3], &[3.0, 3.0, 2.0, 1.0])
        .example([70, 130, 1], &[2.0, 1.0, 2.0, 1.0])
        .example([16, 32, 16], &[2.0, 2.0, 2.0, 2.0]);
    vec![Definition {
        id: 11,
        name: "pocl.maxpool.i8",
        summary: "takes the largest value in each window of each channel",
        keywords: &["pooling", "neural network", "CNN", "inference", "downsample", "deep learning"],
        shape: Shape::Volume,
        arguments,
        rules,
        cpu: vectorised!(run),
    }]
}

#[inline(always)]
fn run(slice: &Slice, outputs: &mut [&mut [u8]]) {
    let (columns, rows) = (slice.scalars[0] as usize, slice.scalars[1] as usize);
    let (channels, layout) = (slice.grid.width as usize, Layout::new(&slice.scalars[4..]));
    let mut maxima = Vec::new();
    for (y, output) in slice.items.clone().zip(outputs[0].chunks_exact_mut(layout.output_pitch)) {
        let input = &slice.inputs[0][y * layout.row_step..][..rows * layout.input_pitch];
        let (first_row, other_rows) = input.split_at(layout.input_pitch);
        first_row.clone_into(&mut maxima);
        for row in other_rows.chunks_exact(layout.input_pitch) {
            keep_larger(&mut maxima, row);
        }
        for (pixel, window) in
            output.chunks_exact_mut(channels).zip((0..).step_by(layout.pixel_step))
        {
            pixel.copy_from_slice(&maxima[window..][..channels]);
            for column in 1..columns {
                keep_larger(pixel, &maxima[window + column * channels..]);
            }
        }
    }
}

#[inline(always)]
fn keep_larger(maxima: &mut [u8], values: &[u8]) {
    for (maximum, &value) in maxima.iter_mut().zip(values) {
        *maximum = (*maximum as i8).max(value as i8) as u8;
    }
}
