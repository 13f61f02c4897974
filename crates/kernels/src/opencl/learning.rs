//! Kernels for machine learning.

use super::definition::{Definition, counted_rules};
use crate::description::{Argument, Extent, Shape};
use crate::element::Element::{F32, I32, U32};
use crate::program::Program;
use crate::rules::Rules;

pub(super) fn add() -> Definition {
    Definition {
        id: 0x120,
        name: "almacl.add.f32",
        summary: "adds two arrays of floats",
        keywords: &["sum", "plus", "vector", "floating point", "residual connection"],
        shape: Shape::ElementWise,
        arguments: operands("a + b"),
        rules: counted_rules(&[]),
        cpu: Program::new(include_str!("add_f32.ir")),
    }
}

pub(super) fn mul() -> Definition {
    Definition {
        id: 0x121,
        name: "almacl.mul.f32",
        summary: "multiplies two arrays of floats",
        keywords: &["product", "times", "vector", "floating point", "Hadamard", "window"],
        shape: Shape::ElementWise,
        arguments: operands("a * b"),
        rules: counted_rules(&[]),
        cpu: Program::new(include_str!("mul_f32.ir")),
    }
}

fn operands(result: &str) -> Vec<Argument> {
    vec![
        Argument::input("a", F32, Extent::PerItem).described("the first operands"),
        Argument::input("b", F32, Extent::PerItem).described("the second operands"),
        Argument::output("out", F32, Extent::PerItem).described(result),
    ]
}

pub(super) fn conv2d_nchw() -> Definition {
    let size = |name, text| Argument::scalar(name, I32, 1..=i32::MAX as u64).described(text);
    let short = |name, least, text| Argument::scalar(name, I32, least..=1 << 16).described(text);
    let float = |name, text| Argument::scalar(name, F32, 0..=F32.all_bits()).described(text);
    let arguments = vec![
        Argument::input("input", F32, Extent::sized("input_n * input_c * input_h * input_w"))
            .described("the pictures, each with its channels one after another"),
        Argument::input("weights", F32, Extent::sized("filt_k * filt_c * filt_h * filt_w"))
            .described("the filters, each with its channels one after another"),
        Argument::in_place("output", F32, Extent::per_index("output_h * output_w"))
            .described("for each picture, a channel for each filter"),
        size("input_n", "the number of pictures"),
        size("input_c", "the channels of a picture"),
        size("input_h", "the height of a picture"),
        size("input_w", "the width of a picture"),
        size("filt_k", "the number of filters"),
        size("filt_c", "the channels of a filter"),
        size("filt_h", "the height of a filter"),
        size("filt_w", "the width of a filter"),
        short("stride_h", 1, "the rows from one output to the next"),
        short("stride_w", 1, "the columns from one output to the next"),
        short("dilation_h", 1, "the rows from one tap to the next"),
        short("dilation_w", 1, "the columns from one tap to the next"),
        short("padding_h", 0, "the rows of zeros above and below a picture"),
        short("padding_w", 0, "the columns of zeros on each side of a picture"),
        size("groups", "the number of groups into which the channels and the filters are divided"),
        float("alpha", "the factor of the result"),
        float("beta", "the factor of what the output held before, which is not read if this is 0"),
    ];
    let example = |sizes: [u8; 15], factors: [f64; 2]| {
        Vec::from_iter(sizes.into_iter().map(f64::from).chain(factors))
    };
    let rules = Rules::default()
        .derive(
            "output_w",
            "(input_w + 2 * padding_w - dilation_w * (filt_w - 1) - 1) / stride_w + 1",
        )
        .derive(
            "output_h",
            "(input_h + 2 * padding_h - dilation_h * (filt_h - 1) - 1) / stride_h + 1",
        )
        .derive("group_filters", "filt_k / groups")
        .require("input_c == filt_c * groups")
        .require("filt_k % groups == 0")
        .require("min(output_w, output_h) >= 1")
        .split("input_n * filt_k", 1)
        .work("input_n * filt_k * output_h * output_w * filt_c * filt_h * filt_w")
        .example([1; 3], &example([1, 2, 4, 4, 2, 2, 3, 3, 1, 1, 1, 1, 0, 0, 1], [1.0, 0.0]))
        .example([1; 3], &example([2, 4, 9, 20, 6, 2, 2, 3, 2, 1, 1, 2, 1, 2, 2], [0.5, -2.0]))
        .example([1; 3], &example([1, 4, 16, 32, 4, 4, 3, 3, 1, 1, 1, 1, 1, 1, 1], [1.0, 0.0]));
    let program = Program::new(include_str!("conv2d_nchw.ir")).with_lanes(16);
    Definition {
        id: 20,
        name: "pocl.dnn.conv2d.nchw.f32",
        summary: "computes a convolution layer of floats, with strides, dilation, padding and groups; the global size is not used",
        keywords: &[
            "neural network",
            "CNN",
            "deep learning",
            "depthwise",
            "cuDNN",
            "floating point",
        ],
        shape: Shape::Sequence,
        arguments,
        rules,
        cpu: program.with_size(["output_w", "output_h", "input_n * filt_k"]),
    }
}

pub(super) fn kmeans_assign() -> Definition {
    let count = |name, text| Argument::scalar(name, U32, 1..=u32::MAX.into()).described(text);
    let rules = Rules::default()
        .derive("count", "items")
        .work("items * features * clusters")
        .example([12, 1, 1], &[2.0, 3.0])
        .example([512, 1, 1], &[16.0, 8.0]);
    Definition {
        id: 0x122,
        name: "almacl.kmeans.assign.f32",
        summary: "finds the nearest centre to each point, which is the assignment step of k-means",
        keywords: &["clustering", "k-means", "nearest neighbour", "vector quantisation", "Lloyd"],
        shape: Shape::Sequence,
        arguments: vec![
            Argument::input("points", F32, Extent::per_index("features"))
                .described("the points, each with its features next to each other"),
            Argument::input("centres", F32, Extent::sized("clusters * features"))
                .described("the centres, laid out as the points are"),
            Argument::output("labels", U32, Extent::PerItem)
                .described("the index of each point's nearest centre, or the first of several"),
            count("features", "the number of a point's coordinates"),
            count("clusters", "the number of centres"),
        ],
        rules,
        cpu: Program::new(include_str!("kmeans_assign.ir")),
    }
}
