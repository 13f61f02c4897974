//! The order in which a transform's butterflies run.
//!
//! Stage `s` of a transform of N points pairs point `j` with point `j + N/2`. Their results go to the two
//! places that `j` gives with a 0 and a 1 inserted as bit `s`. In the first four stages that bit lies within a
//! vector. Most passes over memory do two stages, which changes no operation.

use super::points::{Interleaved, Points, Stored, butterfly, interleave};
use super::twiddles;
use crate::float::Float;
use crate::simd::{Instructions, Job, LANES};

/// Transforms each run of `points` complex numbers, which is a power of two from 16 to 65,536.
pub(crate) struct Transforms<'a> {
    pub input: &'a [Float],
    pub output: &'a mut [Float],
    pub points: usize,
    pub is_inverse: bool,
}

impl Job for Transforms<'_> {
    #[inline(always)]
    fn run<Set: Instructions>(self, set: Set) {
        let Self { input, output, points, is_inverse } = self;
        let input: &[Interleaved] = input.as_chunks().0.as_chunks().0;
        let output: &mut [Interleaved] = output.as_chunks_mut().0.as_chunks_mut().0;
        let stages = points.ilog2();
        let mut w: [&[Points]; 16] = [&[]; 16];
        for stage in 0..stages {
            w[stage as usize] = twiddles::of_stage(stage, is_inverse);
        }
        match points {
            16 => of_16_points(set, input, output, &w),
            32 => of_32_points(set, input, output, &w),
            _ => of_more_points(set, input, output, &w[..stages as usize]),
        }
    }
}

/// Two transforms share each pair of vectors. Each stage has to wait for the one before, so four pairs go
/// through them together.
#[inline(always)]
fn of_16_points(
    set: impl Instructions,
    input: &[Interleaved],
    output: &mut [Interleaved],
    w: &[&[Points]],
) {
    let (input, last_input) = input.as_chunks();
    let (output, last_output) = output.as_chunks_mut();
    for (input, output) in input.iter().zip(output) {
        eight_of_16_points(set, input, output, w);
    }
    if !last_input.is_empty() {
        let [mut input, mut output] = [[Interleaved::default(); 8]; 2];
        input[..last_input.len()].copy_from_slice(last_input);
        eight_of_16_points(set, &input, &mut output, w);
        last_output.copy_from_slice(&output[..last_input.len()]);
    }
}

#[inline(always)]
fn eight_of_16_points(
    set: impl Instructions,
    input: &[Interleaved; 8],
    output: &mut [Interleaved; 8],
    w: &[&[Points]],
) {
    let mut pairs = [[Points::default(); 2]; 4];
    for i in 0..4 {
        pairs[i] = [input[2 * i].load(set), input[2 * i + 1].load(set)];
    }
    stage_of_16_points::<1>(set, &mut pairs, &w[0][0]);
    stage_of_16_points::<2>(set, &mut pairs, &w[1][0]);
    stage_of_16_points::<4>(set, &mut pairs, &w[2][0]);
    stage_of_16_points::<8>(set, &mut pairs, &w[3][0]);
    for i in 0..4 {
        output[2 * i].store(set, pairs[i][0]);
        output[2 * i + 1].store(set, pairs[i][1]);
    }
}

#[inline(always)]
fn stage_of_16_points<const BIT: usize>(
    set: impl Instructions,
    pairs: &mut [[Points; 2]; 4],
    w: &Points,
) {
    for pair in pairs {
        let halves = interleave::<8>(set, *pair);
        *pair = interleave::<BIT>(set, butterfly(set, halves, w));
    }
}

#[inline(always)]
fn of_32_points(
    set: impl Instructions,
    input: &[Interleaved],
    output: &mut [Interleaved],
    w: &[&[Points]],
) {
    let (w0, w1, w2, w3, w4) = (&w[0][0], &w[1][0], &w[2][0], &w[3][0], &w[4][0]);
    for (input, output) in input.chunks_exact(2).zip(output.chunks_exact_mut(2)) {
        let mut pair = [input[0].load(set), input[1].load(set)];
        pair = interleave::<1>(set, butterfly(set, pair, w0));
        pair = interleave::<2>(set, butterfly(set, pair, w1));
        pair = interleave::<4>(set, butterfly(set, pair, w2));
        pair = interleave::<8>(set, butterfly(set, pair, w3));
        pair = butterfly(set, pair, w4);
        output[0].store(set, pair[0]);
        output[1].store(set, pair[1]);
    }
}

/// `w` has the twiddle factors of each stage.
#[inline(always)]
fn of_more_points(
    set: impl Instructions,
    input: &[Interleaved],
    output: &mut [Interleaved],
    w: &[&[Points]],
) {
    let (stages, vectors) = (w.len(), (1 << w.len()) / LANES);
    let mut scratch = vec![Points::default(); 2 * vectors];
    for (input, output) in input.chunks_exact(vectors).zip(output.chunks_exact_mut(vectors)) {
        let (mut from, mut to) = scratch.split_at_mut(vectors);
        two_early_stages::<1, 2>(set, input, to, &w[0][0], &w[1][0]);
        two_early_stages::<4, 8>(set, to, from, &w[2][0], &w[3][0]);
        let mut stage = 4;
        if stages % 2 == 1 {
            fifth_stage(set, from, to, &w[4][0]);
            (from, to, stage) = (to, from, 5);
        }
        while stage + 2 < stages {
            two_stages(set, from, to, w[stage], w[stage + 1]);
            (from, to, stage) = (to, from, stage + 2);
        }
        two_stages(set, from, output, w[stage], w[stage + 1]);
    }
}

#[inline(always)]
fn quarters<T>(all: &[T]) -> [&[T]; 4] {
    let length = all.len() / 4;
    [
        &all[..length],
        &all[length..][..length],
        &all[2 * length..][..length],
        &all[3 * length..][..length],
    ]
}

/// The two stages whose inserted bits have the values `FIRST` and `SECOND`.
#[inline(always)]
fn two_early_stages<const FIRST: usize, const SECOND: usize>(
    set: impl Instructions,
    from: &[impl Stored],
    to: &mut [Points],
    first_w: &Points,
    second_w: &Points,
) {
    let [a, b, c, d] = quarters(from);
    for (j, to) in to.as_chunks_mut::<4>().0.iter_mut().enumerate() {
        let [p0, p1] =
            interleave::<FIRST>(set, butterfly(set, [a[j].load(set), c[j].load(set)], first_w));
        let [q0, q1] =
            interleave::<FIRST>(set, butterfly(set, [b[j].load(set), d[j].load(set)], first_w));
        [to[0], to[1]] = interleave::<SECOND>(set, butterfly(set, [p0, q0], second_w));
        [to[2], to[3]] = interleave::<SECOND>(set, butterfly(set, [p1, q1], second_w));
    }
}

#[inline(always)]
fn fifth_stage(set: impl Instructions, from: &[Points], to: &mut [Points], w: &Points) {
    let (low, high) = from.split_at(from.len() / 2);
    for ((&a, &b), to) in low.iter().zip(high).zip(to.as_chunks_mut().0) {
        *to = butterfly(set, [a, b], w);
    }
}

#[inline(always)]
fn two_stages(
    set: impl Instructions,
    from: &[Points],
    to: &mut [impl Stored],
    first_w: &[Points],
    second_w: &[Points],
) {
    let run = first_w.len();
    let [a, b, c, d] = quarters(from);
    let (sum_w, difference_w) = second_w.split_at(run);
    for (block, to) in to.chunks_exact_mut(4 * run).enumerate() {
        for k in 0..run {
            let j = block * run + k;
            let [p0, p1] = butterfly(set, [a[j], c[j]], &first_w[k]);
            let [q0, q1] = butterfly(set, [b[j], d[j]], &first_w[k]);
            let [r0, r2] = butterfly(set, [p0, q0], &sum_w[k]);
            let [r1, r3] = butterfly(set, [p1, q1], &difference_w[k]);
            to[k].store(set, r0);
            to[k + run].store(set, r1);
            to[k + 2 * run].store(set, r2);
            to[k + 3 * run].store(set, r3);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::simd;

    #[test]
    fn every_instruction_set_gives_the_same_bits() {
        let mut rng = fastrand::Rng::with_seed(1);
        for points in [16, 32, 64, 128, 512] {
            let mut input: Vec<_> = (0..6 * points).map(|_| rng.f32().to_le_bytes()).collect();
            input[0] = f32::INFINITY.to_le_bytes();
            let [portable, narrow, widest] = [0, 1, 2].map(|set| {
                let mut output = input.clone();
                let job =
                    Transforms { input: &input, output: &mut output, points, is_inverse: false };
                simd::run_with_set(set, job);
                output
            });
            assert!(narrow == portable && widest == portable, "{points} points");
        }
    }
}
