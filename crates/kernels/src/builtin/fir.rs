//! A finite impulse response filter.

use super::definition::{Definition, vectorised};
use crate::slice::elements;
use crate::{Argument, Element, Extent, Rules, Shape, Slice};

/// The number of outputs that are computed together. Their sums stay in registers for all the taps.
const BLOCK: usize = 64;

pub(super) fn kernels() -> Vec<Definition> {
    let arguments = vec![
        Argument::input("in", Element::I32, Extent::PerItem).described("the samples, oldest first"),
        Argument::input("taps", Element::I32, Extent::CountedBy(3)).described(
            "the coefficients; the first applies to the current sample, and the next to the one \
             before",
        ),
        Argument::output("out", Element::I32, Extent::PerItem).described("the filtered samples"),
        Argument::scalar("count", Element::U32, 1..=64).described("the number of coefficients"),
    ];
    let summary = "filters a signal: out[i] is the wrapping sum of taps[k] * in[i - k], with 0 before the start";
    vec![Definition {
        id: 0x100,
        name: "almacl.fir.i32",
        summary,
        keywords: &[
            "finite impulse response",
            "convolution",
            "filter",
            "signal processing",
            "DSP",
            "audio",
            "moving average",
        ],
        shape: Shape::Sequence,
        arguments,
        rules: Rules::default(),
        cpu: vectorised!(run),
    }]
}

#[inline(always)]
fn run(slice: &Slice, outputs: &mut [&mut [u8]]) {
    let (signal, taps, first) = (slice.whole(0), slice.whole(1), slice.items.start);
    // The `early` outputs reach before the signal's start, and the `late` ones do not fill a block. Both
    // are computed one at a time.
    let sums = elements(outputs[0]);
    let (early, rest) =
        sums.split_at_mut((taps.len() - 1).saturating_sub(first).min(slice.items.len()));
    let (blocks, late) = rest.as_chunks_mut::<BLOCK>();
    for (block, start) in blocks.iter_mut().zip((first + early.len()..).step_by(BLOCK)) {
        let mut sums = [0_i32; BLOCK];
        // Oldest sample first, so that the processor sees one rising stream and fetches ahead.
        let windows = signal[start + 1 - taps.len()..start + BLOCK].array_windows::<BLOCK>();
        for (samples, tap) in windows.zip(taps.iter().rev()) {
            let tap = i32::from_le_bytes(*tap);
            for lane in 0..BLOCK {
                sums[lane] =
                    sums[lane].wrapping_add(tap.wrapping_mul(i32::from_le_bytes(samples[lane])));
            }
        }
        for lane in 0..BLOCK {
            block[lane] = sums[lane].to_le_bytes();
        }
    }
    let late_start = slice.items.end - late.len();
    for (sum, item) in early.iter_mut().zip(first..).chain(late.iter_mut().zip(late_start..)) {
        let pairs = taps.iter().zip(signal[..=item].iter().rev());
        let products = pairs.map(|(tap, sample)| {
            i32::from_le_bytes(*tap).wrapping_mul(i32::from_le_bytes(*sample))
        });
        *sum = products.fold(0, i32::wrapping_add).to_le_bytes();
    }
}
