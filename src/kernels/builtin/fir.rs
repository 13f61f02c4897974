//! A finite impulse response filter.

use crate::kernels::slice::elements;
use crate::kernels::{Argument, Element, Extent, Kernel, Shape, Slice};

pub(super) fn kernels() -> Vec<Kernel> {
    let arguments = [
        Argument::input("in", Element::I32, Extent::PerItem),
        Argument::input("taps", Element::I32, Extent::CountedBy(3)),
        Argument::output("out", Element::I32, Extent::PerItem),
        Argument::scalar("count", Element::U32, 1..=64),
    ];
    let summary = "filters a signal: out[i] is the wrapping sum of taps[k] * in[i - k], with 0 before the start";
    vec![super::kernel(0x100, "almacl.fir.i32", summary, Shape::Sequence, arguments, run)]
}

fn run(slice: &Slice, outputs: &mut [&mut [u8]]) {
    outputs[0].fill(0);
    let (signal, sums) = (slice.whole(0), elements(outputs[0]));
    // A pass for each tap keeps the inner loop free of edge cases, so that it vectorises.
    for (delay, tap) in slice.whole(1).iter().enumerate().take(slice.items.end) {
        let (tap, first) = (i32::from_le_bytes(*tap), slice.items.start.max(delay));
        for (sum, sample) in
            sums[first - slice.items.start..].iter_mut().zip(&signal[first - delay..])
        {
            let product = tap.wrapping_mul(i32::from_le_bytes(*sample));
            *sum = i32::from_le_bytes(*sum).wrapping_add(product).to_le_bytes();
        }
    }
}
