//! Kernels for signals and linear algebra.

use super::definition::{Definition, picture_rules};
use crate::description::{Argument, Extent, Shape};
use crate::element::Element::{self, F32, I32, U32};
use crate::program::Program;
use crate::rules::Rules;

pub(super) fn fir() -> Definition {
    let rules = Rules::default()
        .derive("samples", "items")
        .work("items * count")
        .example([12, 1, 1], &[3.0])
        .example([4096, 1, 1], &[32.0]);
    Definition {
        id: 0x129,
        name: "almacl.fir.f32",
        summary: "filters a signal of floats: out[i] is the sum of taps[k] * in[i - k], with 0 before the start",
        keywords: &["finite impulse response", "convolution", "signal processing", "DSP", "audio"],
        shape: Shape::Sequence,
        arguments: vec![
            Argument::input("in", F32, Extent::PerItem).described("the samples, oldest first"),
            Argument::input("taps", F32, Extent::CountedBy(3))
                .described("the coefficients; the first applies to the current sample"),
            Argument::output("out", F32, Extent::PerItem).described("the filtered samples"),
            Argument::scalar("count", U32, 1..=1 << 16).described("the number of coefficients"),
        ],
        rules,
        cpu: Program::new(include_str!("fir_f32.ir")),
    }
}

pub(super) fn wavelet53() -> Definition {
    Definition {
        id: 0x12A,
        name: "almacl.wavelet53.i32",
        summary: "splits a picture into four bands, by JPEG 2000's reversible 5/3 wavelet",
        keywords: &["DWT", "discrete wavelet transform", "LeGall", "lossless compression", "image"],
        shape: Shape::Picture,
        arguments: wavelet_arguments(I32),
        rules: wavelet_rules(3),
        cpu: wavelet_program(include_str!("wavelet53.ir")),
    }
}

pub(super) fn wavelet97() -> Definition {
    Definition {
        id: 0x12B,
        name: "almacl.wavelet97.f32",
        summary: "splits a picture into four bands, by JPEG 2000's irreversible 9/7 wavelet",
        keywords: &[
            "DWT",
            "discrete wavelet transform",
            "CDF",
            "Daubechies",
            "compression",
            "image",
        ],
        shape: Shape::Picture,
        arguments: wavelet_arguments(F32),
        rules: wavelet_rules(5),
        cpu: wavelet_program(include_str!("wavelet97.ir")).with_lanes(8),
    }
}

fn wavelet_arguments(element: Element) -> Vec<Argument> {
    let band = |name, text| {
        Argument::output(name, element, Extent::per_index("band_columns")).described(text)
    };
    vec![
        Argument::input("in", element, Extent::sized("items")).described("the picture"),
        band("ll", "the low frequencies in both directions, which is the input of the next level"),
        band("hl", "the high frequencies along the rows and the low ones along the columns"),
        band("lh", "the low frequencies along the rows and the high ones along the columns"),
        band("hh", "the high frequencies in both directions"),
    ]
}

/// `least` is the shortest side at whose ends one reflection is enough.
fn wavelet_rules(least: u32) -> Rules {
    picture_rules()
        .derive("band_columns", "ceil_div(width, 2)")
        .derive("band_rows", "ceil_div(height, 2)")
        .require(&format!("min(width, height) >= {least}"))
        .split("band_rows", 1)
        .example([8, 6, 1], &[])
        .example([131, 7, 1], &[])
        .example([256, 16, 1], &[])
}

fn wavelet_program(code: &'static str) -> Program {
    Program::new(code).with_size(["band_columns", "band_rows", "1"])
}

pub(super) fn lu() -> Definition {
    Definition {
        id: 0x12C,
        name: "almacl.lu.f32",
        summary: "factorises square matrices as P * A = L * U, with partial pivoting; the global size is N by N by the batch",
        keywords: &["decomposition", "Gaussian elimination", "linear system", "solve", "getrf"],
        shape: Shape::Volume,
        arguments: vec![
            matrices(
                "the row-major matrices; afterwards U, and below it L without its diagonal of ones",
            ),
            Argument::output("pivots", U32, Extent::per_index("order")).described(
                "for each row in turn, the row that it was exchanged with, counted from 0",
            ),
        ],
        rules: factorisation_rules(3),
        cpu: Program::new(include_str!("lu.ir")).with_size(["16", "16", "depth"]),
    }
}

pub(super) fn cholesky() -> Definition {
    Definition {
        id: 0x12D,
        name: "almacl.cholesky.f32",
        summary: "factorises symmetric positive definite matrices as transpose(U) * U; the global size is N by N by the batch",
        keywords: &["decomposition", "linear system", "least squares", "covariance", "potrf"],
        shape: Shape::Volume,
        arguments: vec![matrices(
            "the row-major matrices, of which only the upper triangle counts; afterwards U",
        )],
        rules: factorisation_rules(6),
        cpu: Program::new(include_str!("cholesky.ir")).with_size(["16", "16", "depth"]),
    }
}

fn matrices(text: &str) -> Argument {
    Argument::in_place("matrices", F32, Extent::PerItem).described(text)
}

/// A factorisation of order N has about N^3 / `divisor` multiply-adds.
fn factorisation_rules(divisor: u32) -> Rules {
    Rules::default()
        .derive("order", "width")
        .require("width == height")
        .split("depth", 1)
        .work(&format!("ceil_div(items * order, {divisor})"))
        .example([4, 4, 1], &[])
        .example([7, 7, 3], &[])
        .example([64, 64, 1], &[])
}

pub(super) fn gemm_strided() -> Definition {
    let extent = |name: &str, rows: &str, columns: &str| {
        Extent::sized(&format!(
            "(depth - 1) * {name}_batch + ({rows} - 1) * {name}_row + ({columns} - 1) * {name}_column + 1"
        ))
    };
    let float = |name, text| Argument::scalar(name, F32, 0..=F32.all_bits()).described(text);
    let mut arguments = vec![
        Argument::input("a", F32, extent("a", "height", "K")).described("the left factors"),
        Argument::input("b", F32, extent("b", "K", "width")).described("the right factors"),
        Argument::input("c", F32, extent("c", "height", "width"))
            .described("the addends, which are not read if beta is 0 or in_place is 1"),
        Argument::in_place("out", F32, extent("out", "height", "width"))
            .described("the results; the global size is their columns x rows x batch"),
        Argument::scalar("K", U32, 1..=U32.all_bits())
            .described("the columns of a, and the rows of b"),
        float("alpha", "the factor of the products"),
        float("beta", "the factor of the addends"),
        Argument::scalar("in_place", U32, 0..=1).described("1 if the addends are in out"),
    ];
    for name in ["a", "b", "c", "out"] {
        for (axis, unit) in [("batch", "matrix"), ("row", "row"), ("column", "column")] {
            let stride = Argument::scalar(&format!("{name}_{axis}"), U32, 0..=U32.all_bits());
            arguments.push(
                stride.described(&format!("the elements from one {unit} of {name} to the next")),
            );
        }
    }
    let example = |first: [f64; 4], strides: [u16; 12]| {
        Vec::from_iter(first.into_iter().chain(strides.map(f64::from)))
    };
    // No two results may share an element, so of any two axes, one steps over all of the other.
    let rules = Rules::default()
        .derive("columns", "width")
        .derive("rows", "height")
        .require("(out_column > 0 || width == 1) && (out_row > 0 || height == 1) && (out_batch > 0 || depth == 1)")
        .require("out_row >= width * out_column || out_column >= height * out_row")
        .require("out_batch >= width * out_column || out_column >= depth * out_batch")
        .require("out_batch >= height * out_row || out_row >= depth * out_batch")
        .work("items * K")
        .example([3, 2, 1], &example([2.0, 1.0, 1.0, 0.0], [0, 2, 1, 0, 3, 1, 0, 3, 1, 0, 3, 1]))
        .example([17, 5, 2], &example([3.0, 0.5, -2.0, 1.0], [15, 1, 5, 0, 20, 1, 0, 0, 0, 1, 2, 12]))
        .example([32, 8, 1], &example([16.0, 1.0, 0.0, 0.0], [0, 16, 1, 0, 32, 1, 0, 0, 0, 0, 32, 1]));
    Definition {
        id: 0x111,
        name: "almacl.gemm.strided.f32",
        summary: "computes alpha * a * b + beta * c, for a batch of float matrices in any layout",
        keywords: &["GEMM", "matrix multiplication", "matmul", "BLAS", "transpose", "tensor"],
        shape: Shape::Volume,
        arguments,
        rules,
        cpu: Program::new(include_str!("gemm_strided.ir")),
    }
}
