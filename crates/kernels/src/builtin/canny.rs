//! Sobel, phase, magnitude and suppression in one pass.

use std::array;
use std::sync::LazyLock;

use super::magnitude::magnitude;
use super::phase::phase;
use super::sobel::gradient;
use super::suppression::{grade, thresholds};
use crate::stencil::{NO_EXTRA, Row, sweep};
use crate::{Argument, Element, Extent, Kernel, Shape, Slice};

/// The most that Sobel gives, each way.
const MAX_GRADIENT: i16 = 4 * 255;
/// Where suppression's choice changes, in steps of the phase from the x axis. Those for a gradient that
/// points up and one that points down differ in the middle.
static STEPS: LazyLock<[(f32, f32); 6]> =
    LazyLock::new(|| [16, 47, 48, 80, 81, 112].map(boundary_vector));

pub(super) fn kernels() -> Vec<Kernel> {
    let arguments = [
        Argument::input("in", Element::U8, Extent::PerItem),
        Argument::output("out", Element::U8, Extent::PerItem),
        Argument::scalar("lower", Element::U16, 0..=0xFFFF),
        Argument::scalar("upper", Element::U16, 0..=0xFFFF),
    ];
    let summary = "finds edges: Sobel, phase, magnitude and suppression fused";
    vec![super::kernel(29, "pocl.canny.u8", summary, Shape::Picture, arguments, vectorised!(run))]
}

#[inline(always)]
fn run(slice: &Slice, outputs: &mut [&mut [u8]]) {
    let (width, height) = (slice.grid.width as usize, slice.grid.height as usize);
    let (steps, thresholds) = (*STEPS, thresholds(slice));
    // A slice within one row needs little of the rows beside it.
    let (first, last) = (slice.items.start, slice.items.end - 1);
    let needed = match first / width == last / width {
        true => (first % width).saturating_sub(1)..(last % width + 2).min(width),
        false => 0..width,
    };
    // Row y of the gradients is kept in place y % 3.
    let mut magnitudes: [_; 3] = array::from_fn(|_| vec![[0; 2]; needed.len()]);
    let (mut directions, mut next) = (vec![0; needed.len()], (first / width).saturating_sub(1));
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

/// What suppression makes of the gradient's phase, without the phase.
#[inline(always)]
fn direction((x, y): (i16, i16), steps: &[(f32, f32); 6]) -> u8 {
    // These products have 22 bits, so they are exact.
    let (along, height) = (f32::from(x), f32::from(y.abs()));
    let past = |step: usize| u8::from(steps[step].0 * height > steps[step].1 * along);
    let ends = past(0) + past(5);
    let (upwards, downwards) = (4 - ends - past(1) - past(3), ends + past(2) + past(4));
    if y < 0 { upwards } else { downwards }
}

/// A small vector that no gradient lies on, with none between it and this step of the phase. It is
/// the first between its two neighbours in the Stern-Brocot tree to be longer than any gradient.
fn boundary_vector(step: u8) -> (f32, f32) {
    let (mut before, mut after) = if step < 64 { ((1, 0), (0, 1)) } else { ((0, 1), (-1, 0)) };
    loop {
        let (x, y): (i16, i16) = (before.0 + after.0, before.1 + after.1);
        if x.abs().max(y) > MAX_GRADIENT {
            return (x.into(), y.into());
        }
        *(if phase(x, y) - 128 >= step { &mut after } else { &mut before }) = (x, y);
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
