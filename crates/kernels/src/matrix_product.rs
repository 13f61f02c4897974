//! The product of two row-major matrices of floats.
//!
//! Each element of the result is summed in the order of `k`, with fused multiply-adds, starting from +0.
//! Blocks of `k` keep that order, because each continues from the sums that the one before left in the result.

use crate::float::Float;
use crate::simd::{self, Instructions, Job, LANES, Vector};

/// The rows of the result that are summed together in registers.
const ROWS: usize = 6;
/// The values of `k` in a block. That many rows of a panel of B fit in the first-level cache.
const DEPTH: usize = 128;

/// Sets `c` to `a * b`, where `b` and `c` have `columns` columns.
pub(crate) struct MatrixProduct<'a> {
    pub a: &'a [Float],
    pub b: &'a [Float],
    pub c: &'a mut [Float],
    pub columns: usize,
}

/// Some rows and columns of B, copied so that they lie together and start at a cache line.
#[repr(align(64))]
struct Panel<const WIDTH: usize>([[Vector; WIDTH]; DEPTH]);

impl Job for MatrixProduct<'_> {
    #[inline(always)]
    fn run<Set: Instructions>(self, set: Set) {
        if Set::REGISTERS > 4 * ROWS { self.in_panels::<4>(set) } else { self.in_panels::<1>(set) }
    }
}

impl MatrixProduct<'_> {
    /// A panel is `WIDTH` vectors wide.
    #[inline(always)]
    fn in_panels<const WIDTH: usize>(self, set: impl Instructions) {
        let Self { a, b, c, columns: n } = self;
        let k = b.len() / n;
        let mut panel = Panel([[[0.0; LANES]; WIDTH]; DEPTH]);
        for first_k in (0..k).step_by(DEPTH) {
            let panel = &mut panel.0[..DEPTH.min(k - first_k)];
            for column in (0..n).step_by(WIDTH * LANES) {
                let columns = column..n.min(column + WIDTH * LANES);
                for (row, b_row) in panel.iter_mut().zip(b[first_k * n..].chunks_exact(n)) {
                    load(row, &b_row[columns.clone()]);
                }
                for (a, c) in a.chunks(ROWS * k).zip(c.chunks_mut(ROWS * n)) {
                    // At the matrix's end, the last row stands in for those that are missing.
                    let mut a_rows = [&a[a.len() - k + first_k..]; ROWS];
                    for (a_row, row) in a_rows.iter_mut().zip(a.chunks_exact(k)) {
                        *a_row = &row[first_k..];
                    }
                    let mut sums = [[[0.0; LANES]; WIDTH]; ROWS];
                    if first_k > 0 {
                        for (sums, c_row) in sums.iter_mut().zip(c.chunks_exact(n)) {
                            load(sums, &c_row[columns.clone()]);
                        }
                    }
                    accumulate(set, a_rows, panel, &mut sums);
                    for (sums, c_row) in sums.iter().zip(c.chunks_exact_mut(n)) {
                        store(set, sums, &mut c_row[columns.clone()]);
                    }
                }
            }
        }
    }
}

/// Reads `floats` into the start of `vectors`.
#[inline(always)]
fn load(vectors: &mut [Vector], floats: &[Float]) {
    let (whole, rest) = floats.as_chunks();
    for (vector, floats) in vectors.iter_mut().zip(whole) {
        *vector = simd::load(floats);
    }
    for (lane, &bytes) in rest.iter().enumerate() {
        vectors[whole.len()][lane] = f32::from_le_bytes(bytes);
    }
}

/// Fills `floats` from the start of `vectors`.
#[inline(always)]
fn store(set: impl Instructions, vectors: &[Vector], floats: &mut [Float]) {
    let (whole, rest) = floats.as_chunks_mut();
    for (&vector, floats) in vectors.iter().zip(whole.iter_mut()) {
        simd::store(set.canonical(vector), floats);
    }
    if !rest.is_empty() {
        for (bytes, value) in rest.iter_mut().zip(set.canonical(vectors[whole.len()])) {
            *bytes = value.to_le_bytes();
        }
    }
}

#[inline(always)]
fn accumulate<const WIDTH: usize>(
    set: impl Instructions,
    a_rows: [&[Float]; ROWS],
    panel: &[[Vector; WIDTH]],
    sums: &mut [[Vector; WIDTH]; ROWS],
) {
    // The copy is indexed only by loops of fixed length, so it stays in registers.
    let mut registers = *sums;
    for (k, b_row) in panel.iter().enumerate() {
        for row in 0..ROWS {
            let a = set.broadcast(f32::from_le_bytes(a_rows[row][k]));
            for i in 0..WIDTH {
                registers[row][i] = set.multiply_add(a, b_row[i], registers[row][i]);
            }
        }
    }
    *sums = registers;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_instruction_set_sums_in_the_order_of_k() {
        let mut rng = fastrand::Rng::with_seed(1);
        let (m, n, k) = (7, 83, 131);
        let mut random =
            |count| Vec::from_iter((0..count).map(|_| (rng.f32() - 0.5).to_le_bytes()));
        let (a, b) = (random(m * k), random(k * n));
        let mut expected = Vec::new();
        for index in 0..m * n {
            let mut sum = 0.0;
            for i in 0..k {
                let [x, y] = [a[index / n * k + i], b[i * n + index % n]].map(f32::from_le_bytes);
                sum = x.mul_add(y, sum);
            }
            expected.push(sum.to_le_bytes());
        }
        for set in 0..3 {
            let mut c = vec![[0xFF; 4]; m * n];
            simd::run_with_set(set, MatrixProduct { a: &a, b: &b, c: &mut c, columns: n });
            assert!(c == expected, "set {set}");
        }
    }
}
