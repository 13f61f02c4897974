//! The twiddle factors, computed as `fft_twiddle.sv` does.

use std::f64::consts::PI;
use std::sync::{LazyLock, OnceLock};

use super::points::Points;
use crate::simd::LANES;

/// Angles are in units of pi / `HALF_TURN`.
const HALF_TURN: usize = 1 << 15;
const QUADRANT: usize = HALF_TURN / 2;
/// An angle is the sum of a multiple of this, and of a fine angle that is less than this.
const COARSE: usize = 128;

/// The factors of a stage, for each `j` modulo 2^`stage`. Fewer than `LANES` are repeated to make that many.
pub(super) fn of_stage(stage: u32, is_inverse: bool) -> &'static [Points] {
    static TABLES: [[OnceLock<Vec<Points>>; 2]; 16] =
        [const { [const { OnceLock::new() }; 2] }; 16];
    TABLES[stage as usize][usize::from(is_inverse)].get_or_init(|| {
        let mut table = vec![Points::default(); (1_usize << stage).div_ceil(LANES)];
        for (index, points) in table.iter_mut().enumerate() {
            for lane in 0..LANES {
                let angle = (index * LANES + lane) * (HALF_TURN >> stage) % HALF_TURN;
                let (cosine, sine) = cosine_and_sine(angle);
                points.re[lane] = cosine;
                points.im[lane] = if is_inverse { sine } else { -sine };
            }
        }
        table
    })
}

fn cosine_and_sine(angle: usize) -> (f32, f32) {
    static COARSE_ANGLES: LazyLock<[(i64, i64); COARSE]> = LazyLock::new(|| fixed_point(COARSE));
    static FINE_ANGLES: LazyLock<[(i64, i64); COARSE]> = LazyLock::new(|| fixed_point(1));
    let (coarse_cosine, coarse_sine) = COARSE_ANGLES[angle % QUADRANT / COARSE];
    let (fine_cosine, fine_sine) = FINE_ANGLES[angle % COARSE];
    let round = |exact: i64| ((exact + (1 << 35)) >> 36) as f32 / (1 << 24) as f32;
    let cosine = round(coarse_cosine * fine_cosine - coarse_sine * fine_sine);
    let sine = round(coarse_sine * fine_cosine + coarse_cosine * fine_sine);
    if angle < QUADRANT { (cosine, sine) } else { (-sine, cosine) }
}

/// The cosine and sine of each multiple of `step`, in units of 2^-30. None is near enough to a tie for the
/// last bit of a system's `sin` or `cos` to matter.
fn fixed_point(step: usize) -> [(i64, i64); COARSE] {
    std::array::from_fn(|index| {
        let (sine, cosine) = ((index * step) as f64 * PI / HALF_TURN as f64).sin_cos();
        let round = |value: f64| (value * f64::from(1 << 30)).round() as i64;
        (round(cosine), round(sine))
    })
}
