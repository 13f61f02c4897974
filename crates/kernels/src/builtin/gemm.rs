//! The product of two matrices in single precision.

use super::definition::Definition;
use crate::matrix_product::MatrixProduct;
use crate::slice::elements;
use crate::{Argument, Element, Extent, Rules, Shape, Slice, simd};

/// The CPU copies all of B for each slice, and this many rows repay that. They also fill whole rounds of the
/// hardware's array, whatever its lanes.
const STEP: u32 = 240;

pub(super) fn kernels() -> Vec<Definition> {
    let size = |name| Argument::scalar(name, Element::U32, 1..=u32::MAX.into());
    let arguments = vec![
        Argument::input("A", Element::F32, Extent::per_index("K")).described("M rows of K floats"),
        Argument::input("B", Element::F32, Extent::sized("K * N")).described("K rows of N floats"),
        Argument::output("C", Element::F32, Extent::per_index("N"))
            .described("M rows of N floats: A times B"),
        size("M").described("the rows of A and C, which is also the global size's y"),
        size("N").described("the columns of B and C, which is also the global size's x"),
        size("K").described("the columns of A, and the rows of B"),
    ];
    let rules = Rules::default()
        .require("width == N && height == M && depth == 1")
        .require("max(M, N) * K <= 4294967295")
        .split("M", STEP)
        .work("M * N * K")
        .example([4, 3, 1], &[3.0, 4.0, 2.0])
        .example([19, 330, 1], &[330.0, 19.0, 3.0])
        .example([257, 2, 1], &[2.0, 257.0, 17.0])
        .example([64, 80, 1], &[80.0, 64.0, 128.0]);
    vec![Definition {
        id: 6,
        name: "pocl.sgemm.local.f32",
        summary: "multiplies two row-major float matrices",
        keywords: &[
            "GEMM",
            "matrix multiplication",
            "matmul",
            "BLAS",
            "linear algebra",
            "floating point",
        ],
        shape: Shape::Volume,
        arguments,
        rules,
        cpu: run,
    }]
}

fn run(slice: &Slice, outputs: &mut [&mut [u8]]) {
    let (columns, k) = (slice.scalars[1] as usize, slice.scalars[2] as usize);
    let a = &slice.whole(0)[slice.items.start * k..slice.items.end * k];
    simd::run(MatrixProduct { a, b: slice.whole(1), c: elements(outputs[0]), columns });
}
