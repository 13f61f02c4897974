//! Non-maximum suppression with two thresholds.

use super::definition::{Definition, vectorised};
use crate::stencil::{Row, Window, sweep};
use crate::{Argument, Element, Extent, Rules, Shape, Slice};

pub(super) fn kernels() -> Vec<Definition> {
    let arguments = vec![
        Argument::input("magnitude", Element::U16, Extent::PerItem)
            .described("each pixel's gradient magnitude, as pocl.magnitude.u16 writes it"),
        Argument::input("phase", Element::U8, Extent::PerItem)
            .described("each pixel's gradient direction, as pocl.phase.u8 writes it"),
        Argument::output("out", Element::U8, Extent::PerItem).described(
            "the edge map: 255 for a strong edge, 127 for a weak edge, and 0 for no edge",
        ),
        Argument::scalar("lower", Element::U16, 0..=0xFFFF).described(
            "the lower threshold: a pixel whose gradient magnitude is at most this is not an edge",
        ),
        Argument::scalar("upper", Element::U16, 0..=0xFFFF).described(
            "the upper threshold: an edge whose gradient magnitude is above this is strong",
        ),
    ];
    let summary =
        "thins edges to their ridges: 255 above the upper threshold, 127 above the lower, else 0";
    vec![Definition {
        id: 28,
        name: "pocl.oriented.nonmaxsuppression.u16",
        summary,
        keywords: &[
            "non-maximum suppression",
            "thinning",
            "threshold",
            "edge detection",
            "Canny",
            "image",
        ],
        shape: Shape::Picture,
        arguments,
        rules: Rules::default(),
        cpu: vectorised!(run),
    }]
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

/// The lower and the upper threshold.
pub(super) fn thresholds(slice: &Slice) -> [u16; 2] {
    [slice.scalars[0] as u16, slice.scalars[1] as u16]
}

/// Grades the centre pixel as a strong edge, a weak edge or none. `direction` is the gradient's, rounded
/// to eighths of a turn, from 0 to 4.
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
