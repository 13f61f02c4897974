//! A fully connected layer of an int8 network.

use super::definition::{Definition, vectorised};
use super::layer::{dot_product, requantize};
use crate::{Argument, Element, Extent, Rules, Shape, Slice};

pub(super) fn kernels() -> Vec<Definition> {
    let scalar = |name, range| Argument::scalar(name, Element::U32, range);
    let arguments = vec![
        Argument::input("input", Element::I8, Extent::per_index("input_size"))
            .described("input_size values for each entry of the batch"),
        Argument::input("weights", Element::I8, Extent::sized("width * input_size"))
            .described("input_size weights for each output"),
        Argument::output("output", Element::I8, Extent::per_index("width"))
            .described("the result; the global size is outputs x entries of the batch"),
        Argument::input("bias", Element::I32, Extent::sized("width"))
            .described("for each output, what its sum starts from"),
        scalar("scale", 0..=u32::MAX.into()).described("the factor for each sum"),
        scalar("shift", 0..=63).described("the shift to the right after that"),
        scalar("zero_point", 0..=255).described("is then added"),
        scalar("output_minus", 0..=255)
            .described("is then subtracted; 128 turns an unsigned zero point into a signed one"),
        scalar("input_size", 1..=32768).described("the inputs of the layer"),
    ];
    let rules = Rules::default()
        .require("depth == 1")
        .require("max(width, height) * input_size <= 4294967295")
        .split("height", 1)
        .work("items * input_size")
        .example([3, 2, 1], &[1.0, 1.0, 0.0, 0.0, 4.0])
        .example([70, 3, 1], &[3.0, 26.0, 5.0, 128.0, 65.0])
        .example([128, 1, 1], &[1.0, 24.0, 0.0, 128.0, 1024.0]);
    vec![Definition {
        id: 10,
        name: "pocl.dnn.dense.relu.i8",
        summary: "computes a fully connected layer of an int8 network, with a ReLU",
        keywords: &[
            "fully connected",
            "neural network",
            "MLP",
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
    let [scale, shift, zero_point, output_minus, input_size] =
        std::array::from_fn(|index| slice.scalars[index] as u32);
    let offset = i64::from(zero_point) - i64::from(output_minus);
    let entries = slice.inputs[0].chunks_exact(input_size as usize).skip(slice.items.start);
    for (entry, results) in entries.zip(outputs[0].chunks_exact_mut(slice.grid.width as usize)) {
        let neurons = slice.inputs[1].chunks_exact(entry.len()).zip(slice.whole(2));
        for (result, (weights, &bias)) in results.iter_mut().zip(neurons) {
            let sum = i32::from_le_bytes(bias).wrapping_add(dot_product(entry, weights));
            *result = requantize(sum, scale, shift, offset);
        }
    }
}
