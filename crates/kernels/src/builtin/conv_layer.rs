//! A convolutional layer of an int8 network.

use super::definition::{Definition, vectorised};
use super::layer::{Layout, dot_product, requantize, window_arguments, window_rules};
use crate::{Argument, Element, Extent, Shape, Slice};

pub(super) fn kernels() -> Vec<Definition> {
    let per_channel = |name| Argument::input(name, Element::I32, Extent::sized("width"));
    let mut arguments = vec![
        Argument::input("input", Element::I8, Extent::pitched("window_size_y * input_pitch", "input_row_step"))
            .described("the picture, with its channels interleaved; it has just the pixels that the windows span"),
        Argument::input("weights", Element::I8, Extent::sized("width * window_size_y * window_row"))
            .described("for each output channel, a window laid out like the input"),
        Argument::output("output", Element::I8, Extent::per_index("output_pitch"))
            .described("the result; the global size is its channels x columns x rows"),
        per_channel("bias").described("for each output channel, what its sum starts from"),
        per_channel("scale").described("for each output channel, the unsigned factor for its sum"),
        per_channel("shift").described("for each output channel, the shift to the right after that, modulo 64"),
        Argument::input("zero_point", Element::I8, Extent::Fixed(1))
            .described("the output that stands for zero, which is added last"),
    ];
    arguments.extend(window_arguments(64));
    arguments.push(
        Argument::scalar("input_depth", Element::U32, 1..=12288).described("the input's channels"),
    );
    let rules = window_rules("input_depth")
        .derive("window_row", "window_size_x * input_depth")
        .require("window_size_x * window_size_y * input_depth <= 12288")
        .require("width * window_size_y * window_row <= 4294967295")
        .work("items * window_size_y * window_row")
        .example([2, 3, 2], &[2.0, 2.0, 1.0, 1.0, 1.0])
        .example([70, 2, 3], &[3.0, 2.0, 2.0, 3.0, 5.0])
        .example([64, 4, 4], &[3.0, 3.0, 1.0, 1.0, 64.0]);
    vec![Definition {
        id: 5,
        name: "pocl.dnn.conv2d.relu.i8",
        summary: "computes a convolutional layer of an int8 network, with a ReLU",
        keywords: &[
            "convolution",
            "neural network",
            "CNN",
            "inference",
            "quantized",
            "deep learning",
        ],
        shape: Shape::Volume,
        arguments,
        rules,
        cpu: vectorised!(run),
    }]
}

#[inline(always)]
fn run(slice: &Slice, outputs: &mut [&mut [u8]]) {
    let (input, weights, zero_point) = (slice.inputs[0], slice.inputs[1], slice.inputs[5][0] as i8);
    let [biases, scales, shifts] = [2, 3, 4].map(|index| slice.whole::<4>(index));
    let layout = Layout::new(&slice.scalars[5..]);
    let (window_rows, window_row) = (slice.scalars[1] as usize, slice.scalars[9] as usize);
    let mut window = vec![0; window_rows * window_row];
    for (y, row) in slice.items.clone().zip(outputs[0].chunks_exact_mut(layout.output_pitch)) {
        for (x, pixel) in row.chunks_exact_mut(slice.grid.width as usize).enumerate() {
            let corner = &input[y * layout.row_step + x * layout.pixel_step..];
            for (copy, source) in
                window.chunks_exact_mut(window_row).zip(corner.chunks(layout.input_pitch))
            {
                copy.copy_from_slice(&source[..window_row]);
            }
            for (channel, filter) in weights.chunks_exact(window.len()).enumerate() {
                let sum =
                    i32::from_le_bytes(biases[channel]).wrapping_add(dot_product(&window, filter));
                let (scale, shift) =
                    (u32::from_le_bytes(scales[channel]), u32::from_le_bytes(shifts[channel]));
                pixel[channel] = requantize(sum, scale, shift, zero_point.into());
            }
        }
    }
}
