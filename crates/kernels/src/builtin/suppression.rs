//! Non-maximum suppression with two thresholds.

use crate::stencil::{Row, Window, sweep};
use crate::{Argument, Element, Extent, Kernel, Shape, Slice};

pub(super) fn kernels() -> Vec<Kernel> {
    let arguments = [
        Argument::input("magnitude", Element::U16, Extent::PerItem),
        Argument::input("phase", Element::U8, Extent::PerItem),
        Argument::output("out", Element::U8, Extent::PerItem),
        Argument::scalar("lower", Element::U16, 0..=0xFFFF),
        Argument::scalar("upper", Element::U16, 0..=0xFFFF),
    ];
    let summary =
        "thins edges to their ridges: 255 above the upper threshold, 127 above the lower, else 0";
    vec![super::kernel(
        28,
        "pocl.oriented.nonmaxsuppression.u16",
        summary,
        Shape::Picture,
        arguments,
        vectorised!(run),
    )]
}

#[inline(always)]
fn run(slice: &Slice, outputs: &mut [&mut [u8]]) {
    let (phases, thresholds) = (slice.own::<1>(1).as_flattened(), thresholds(slice));
    for Row { y, columns, own } in slice.rows() {
        let (rows, phases) = (slice.rows_around(slice.whole(0), y), &phases[own.clone()]);
        sweep(
            rows,
            columns,
            (&mut outputs[0][own], phases),
            #[inline(always)]
            |window, phase| {
                let past = |step| u8::from(phase % 128 >= step);
                grade(window, past(16) + past(48) + past(81) + past(112), thresholds)
            },
        );
    }
}

/// The lower and the upper one.
pub(super) fn thresholds(slice: &Slice) -> [u16; 2] {
    [slice.scalars[0] as u16, slice.scalars[1] as u16]
}

/// `turns` are the eighths of a turn that the gradient is nearest to, from 0 to 4.
#[inline(always)]
pub(super) fn grade(magnitudes: Window<[u8; 2]>, direction: u8, [lower, upper]: [u16; 2]) -> u8 {
    let at = |y: usize, x: usize| u16::from_le_bytes(magnitudes[y][x]);
    // Masks rather than a match, which would become a branch.
    let across = |candidate: u8, y, x| {
        at(y, x).max(at(2 - y, 2 - x)) & u16::from(direction & 3 == candidate).wrapping_neg()
    };
    let (own, strongest_neighbour) =
        (at(1, 1), across(0, 1, 0) | across(1, 0, 0) | across(2, 0, 1) | across(3, 0, 2));
    let grade = if own > upper { 255 } else { 127 };
    if (own > lower) & (own >= strongest_neighbour) { grade } else { 0 }
}
