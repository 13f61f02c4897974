//! Sixteen complex numbers at a time, laid out for vector instructions.

use crate::float::Float;
use crate::simd::{self, Instructions, LANES, Vector};

/// `LANES` points as a buffer holds them, with each real part before its imaginary part.
pub(super) type Interleaved = [[Float; LANES]; 2];

#[derive(Clone, Copy, Default)]
#[repr(align(64))]
pub(super) struct Points {
    pub re: Vector,
    pub im: Vector,
}

/// A way to hold `LANES` points in memory.
pub(super) trait Stored {
    fn load(&self, set: impl Instructions) -> Points;
    fn store(&mut self, set: impl Instructions, points: Points);
}

impl Stored for Points {
    #[inline(always)]
    fn load(&self, _: impl Instructions) -> Points {
        *self
    }

    #[inline(always)]
    fn store(&mut self, _: impl Instructions, points: Points) {
        *self = points;
    }
}

impl Stored for Interleaved {
    #[inline(always)]
    fn load(&self, set: impl Instructions) -> Points {
        let (low, high) = (simd::load(&self[0]), simd::load(&self[1]));
        Points {
            re: set.shuffle(low, high, const { every_other(0) }),
            im: set.shuffle(low, high, const { every_other(1) }),
        }
    }

    #[inline(always)]
    fn store(&mut self, set: impl Instructions, points: Points) {
        let [low, high] = alternate::<1>(set, set.canonical(points.re), set.canonical(points.im));
        simd::store(low, &mut self[0]);
        simd::store(high, &mut self[1]);
    }
}

/// Returns `a + w * b`, and `2 * a` less that. These are the only arithmetic in a transform.
#[inline(always)]
pub(super) fn butterfly(set: impl Instructions, [a, b]: [Points; 2], w: &Points) -> [Points; 2] {
    let sum = Points {
        re: set.multiply_add(set.negate(w.im), b.im, set.multiply_add(w.re, b.re, a.re)),
        im: set.multiply_add(w.im, b.re, set.multiply_add(w.re, b.im, a.im)),
    };
    let difference = Points {
        re: set.multiply_add(set.broadcast(2.0), a.re, set.negate(sum.re)),
        im: set.multiply_add(set.broadcast(2.0), a.im, set.negate(sum.im)),
    };
    [sum, difference]
}

/// Takes runs of `RUN` points from the first and the second in turn.
#[inline(always)]
pub(super) fn interleave<const RUN: usize>(
    set: impl Instructions,
    [a, b]: [Points; 2],
) -> [Points; 2] {
    let (re, im) = (alternate::<RUN>(set, a.re, b.re), alternate::<RUN>(set, a.im, b.im));
    [Points { re: re[0], im: im[0] }, Points { re: re[1], im: im[1] }]
}

#[inline(always)]
fn alternate<const RUN: usize>(set: impl Instructions, a: Vector, b: Vector) -> [Vector; 2] {
    [set.shuffle(a, b, const { runs(RUN, 0) }), set.shuffle(a, b, const { runs(RUN, LANES / 2) })]
}

/// The indices that take runs from two vectors in turn, from the lane `first` of each on.
const fn runs(run: usize, first: usize) -> [u32; LANES] {
    let (mut indices, mut lane) = ([0; LANES], 0);
    while lane < LANES {
        indices[lane] =
            (lane / run % 2 * LANES + first + lane / (2 * run) * run + lane % run) as u32;
        lane += 1;
    }
    indices
}

const fn every_other(first: u32) -> [u32; LANES] {
    let (mut indices, mut lane) = ([0; LANES], 0);
    while lane < LANES {
        indices[lane] = first + 2 * lane as u32;
        lane += 1;
    }
    indices
}
