//! Sobel, phase, magnitude and suppression in one pass.

use std::array;
use std::sync::LazyLock;

use super::definition::{Definition, vectorised};
use super::magnitude::magnitude;
use super::phase::phase;
use super::sobel::gradient;
use super::suppression::{grade, thresholds};
use crate::stencil::{NO_EXTRA, Row, sweep};
use crate::{Argument, Element, Extent, Rules, Shape, Slice};

/// The largest component of a Sobel gradient.
const MAX_GRADIENT: i16 = 4 * 255;
/// The directions at which suppression switches to another pair of neighbours, as vectors. The numbers
/// are steps of the phase from the x axis. The middle boundaries differ by one step between gradients
/// that point up and down, so both are listed.
static STEPS: LazyLock<[(f32, f32); 6]> =
    LazyLock::new(|| [16, 47, 48, 80, 81, 112].map(boundary_vector));

pub(super) fn kernels() -> Vec<Definition> {
    let arguments = vec![
        Argument::input("in", Element::U8, Extent::PerItem)
            .described("the picture, with one byte of grey for each pixel"),
        Argument::output("out", Element::U8, Extent::PerItem).described(
            "the edge map: 255 for a strong edge, 127 for a weak edge, and 0 for no edge",
        ),
        Argument::scalar("lower", Element::U16, 0..=0xFFFF).described(
            "the lower threshold: a pixel whose gradient magnitude is at most this is not an \
             edge; magnitudes go up to 1530",
        ),
        Argument::scalar("upper", Element::U16, 0..=0xFFFF).described(
            "the upper threshold: an edge whose gradient magnitude is above this is strong",
        ),
    ];
    let summary = "finds edges: Sobel, phase, magnitude and suppression fused";
    vec![Definition {
        id: 29,
        name: "pocl.canny.u8",
        summary,
        keywords: &[
            "edge detector",
            "edge detection",
            "contours",
            "outlines",
            "threshold",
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
    let (width, height) = (slice.grid.width as usize, slice.grid.height as usize);
    let (steps, thresholds) = (*STEPS, thresholds(slice));
    // A slice within one row needs the magnitudes of only its own columns, and one more on each side.
    let (first, last) = (slice.items.start, slice.items.end - 1);
    let needed = if first / width == last / width {
        (first % width).saturating_sub(1)..(last % width + 2).min(width)
    } else {
        0..width
    };
    // A ring of three rows of magnitudes, with row y at the index y % 3.
    let mut magnitudes: [_; 3] = array::from_fn(|_| vec![[0; 2]; needed.len()]);
    let mut directions = vec![0; needed.len()];
    // The next row whose magnitudes have to be computed.
    let mut next = (first / width).saturating_sub(1);
    for Row { y, columns, own } in slice.rows() {
        while next <= (y + 1).min(height - 1) {
            let (rows, out) = (slice.rows_around(slice.inputs[0], next), &mut magnitudes[next % 3]);
            sweep(
                rows,
                needed.clone(),
                (out, NO_EXTRA),
                #[inline(always)]
                |window, ()| {
                    let (x, y) = gradient(window);
                    magnitude(x, y).to_le_bytes()
                },
            );
            next += 1;
        }
        let (rows, directions) =
            (slice.rows_around(slice.inputs[0], y), &mut directions[..columns.len()]);
        sweep(
            rows,
            columns.clone(),
            (directions, NO_EXTRA),
            #[inline(always)]
            |window, ()| direction(gradient(window), &steps),
        );
        let rows = slice.neighbours(y).map(|y| &magnitudes[y % 3][..]);
        let columns = columns.start - needed.start..columns.end - needed.start;
        sweep(
            rows,
            columns,
            (&mut outputs[0][own], directions),
            #[inline(always)]
            |window, directions| grade(window, directions, thresholds),
        );
    }
}

/// The gradient's direction in eighths of a turn, as [`grade`] takes it. This gives the same result as
/// computing the phase first, but is faster.
#[inline(always)]
fn direction((x, y): (i16, i16), steps: &[(f32, f32); 6]) -> u8 {
    // These products have 22 bits, so they are exact.
    let (along, height) = (f32::from(x), f32::from(y.abs()));
    let past = |step: usize| u8::from(steps[step].0 * height > steps[step].1 * along);
    let ends = past(0) + past(5);
    let (upwards, downwards) = (4 - ends - past(1) - past(3), ends + past(2) + past(4));
    if y < 0 { upwards } else { downwards }
}

/// Returns a small integer vector that divides all possible gradients exactly as this step of the phase
/// does. It descends the Stern-Brocot tree towards the step's direction, until it reaches a vector that
/// is longer than any gradient.
fn boundary_vector(step: u8) -> (f32, f32) {
    let (mut before, mut after) = if step < 64 { ((1, 0), (0, 1)) } else { ((0, 1), (-1, 0)) };
    loop {
        let (x, y): (i16, i16) = (before.0 + after.0, before.1 + after.1);
        if x.abs().max(y) > MAX_GRADIENT {
            return (x.into(), y.into());
        }
        if phase(x, y) - 128 >= step {
            after = (x, y);
        } else {
            before = (x, y);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::f64::consts::PI;

    use super::{MAX_GRADIENT, STEPS, direction};

    #[test]
    fn every_gradient_has_the_direction_of_its_phase() {
        for (x, y) in (-MAX_GRADIENT..=MAX_GRADIENT)
            .flat_map(|x| (-MAX_GRADIENT..=MAX_GRADIENT).map(move |y| (x, y)))
        {
            let expected = match (f64::from(y).atan2(x.into()) * 127.5 / PI + 128.0) as u8 % 128 {
                16..48 => 1,
                48..=80 => 2,
                81..112 => 3,
                _ => 0,
            };
            assert_eq!(direction((x, y), &STEPS) % 4, expected, "x {x}, y {y}");
        }
    }
}
