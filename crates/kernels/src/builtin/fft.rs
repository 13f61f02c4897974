//! The discrete Fourier transform of complex floats, in batches.

use super::definition::Definition;
use crate::fourier::Transforms;
use crate::slice::elements;
use crate::{Argument, Element, Extent, Rules, Shape, Slice, simd};

pub(super) fn kernels() -> Vec<Definition> {
    let transform = || Extent::per_index("2 * width");
    let arguments = vec![
        Argument::input("input", Element::F32, transform()).described(
            "the real and the imaginary part of each point; the global size is points x transforms",
        ),
        Argument::output("output", Element::F32, transform())
            .described("the transforms, in the same layout and in natural order, unscaled"),
        Argument::scalar("inverse", Element::U32, 0..=1).described(
            "0 for the forward transform, with exp(-2 pi i j k / N), or 1 for the inverse",
        ),
    ];
    let rules = Rules::default()
        .require("is_power_of_two(width) && width >= 16 && width <= 65536 && depth == 1")
        .require("2 * items <= 4294967295")
        .derive("stages", "log2(width)")
        .split("height", 1)
        .example([16, 1, 1], &[0.0])
        .example([16, 37, 1], &[1.0])
        .example([32, 3, 1], &[0.0])
        .example([512, 3, 1], &[1.0])
        .example([8192, 1, 1], &[0.0])
        .example([1024, 8, 1], &[0.0]);
    vec![Definition {
        id: 0x110,
        name: "almacl.fft.cf32",
        summary: "computes Fourier transforms of 16 to 65,536 complex floats, in batches",
        keywords: &["FFT", "DFT", "spectrum", "spectrogram", "frequency", "signal", "complex"],
        shape: Shape::Volume,
        arguments,
        rules,
        cpu: run,
    }]
}

fn run(slice: &Slice, outputs: &mut [&mut [u8]]) {
    let (points, is_inverse) = (slice.grid.width as usize, slice.scalars[0] == 1);
    let input = &slice.whole(0)[2 * points * slice.items.start..2 * points * slice.items.end];
    simd::run(Transforms { input, output: elements(outputs[0]), points, is_inverse });
}
