//! The vector operations in AVX-512 and in AVX2.

#![expect(unsafe_code)]

use std::arch::x86_64::*;
use std::mem::transmute;

use super::instructions::{Instructions, Job, LANES, Vector};
use crate::float::NAN;

#[derive(Clone, Copy)]
pub(super) struct Avx512(());

#[derive(Clone, Copy)]
pub(super) struct Avx2(());

impl Avx512 {
    pub fn detect() -> Option<Self> {
        is_x86_feature_detected!("avx512f").then_some(Self(()))
    }

    pub fn run(self, job: impl Job) {
        #[target_feature(enable = "avx512f")]
        fn compiled(set: Avx512, job: impl Job) {
            job.run(set);
        }
        // SAFETY: `self` proves that the processor has the instructions.
        unsafe { compiled(self, job) }
    }
}

impl Avx2 {
    pub fn detect() -> Option<Self> {
        (is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma")).then_some(Self(()))
    }

    pub fn run(self, job: impl Job) {
        #[target_feature(enable = "avx2,fma")]
        fn compiled(set: Avx2, job: impl Job) {
            job.run(set);
        }
        // SAFETY: `self` proves that the processor has the instructions.
        unsafe { compiled(self, job) }
    }
}

#[inline(always)]
fn whole(vector: Vector) -> __m512 {
    // SAFETY: both types are 16 floats, and any bits are valid for them.
    unsafe { transmute(vector) }
}

#[inline(always)]
fn from_whole(register: __m512) -> Vector {
    // SAFETY: both types are 16 floats, and any bits are valid for them.
    unsafe { transmute(register) }
}

#[inline(always)]
fn halves(vector: Vector) -> [__m256; 2] {
    // SAFETY: both types are 16 floats, and any bits are valid for them.
    unsafe { transmute(vector) }
}

#[inline(always)]
fn from_halves(registers: [__m256; 2]) -> Vector {
    // SAFETY: both types are 16 floats, and any bits are valid for them.
    unsafe { transmute(registers) }
}

impl Instructions for Avx512 {
    const REGISTERS: usize = 32;

    #[inline(always)]
    fn broadcast(self, value: f32) -> Vector {
        // SAFETY: `self` proves that the processor has the instruction.
        from_whole(unsafe { _mm512_set1_ps(value) })
    }

    #[inline(always)]
    fn multiply_add(self, a: Vector, b: Vector, c: Vector) -> Vector {
        // SAFETY: `self` proves that the processor has the instruction.
        from_whole(unsafe { _mm512_fmadd_ps(whole(a), whole(b), whole(c)) })
    }

    #[inline(always)]
    fn negate(self, a: Vector) -> Vector {
        // SAFETY: `self` proves that the processor has the instructions.
        from_whole(unsafe { _mm512_sub_ps(_mm512_set1_ps(-0.0), whole(a)) })
    }

    #[inline(always)]
    fn shuffle(self, a: Vector, b: Vector, indices: [u32; LANES]) -> Vector {
        // SAFETY: `self` proves that the processor has the instruction, and any bits are valid integers.
        unsafe {
            let indices = transmute::<[u32; LANES], __m512i>(indices);
            from_whole(_mm512_permutex2var_ps(whole(a), indices, whole(b)))
        }
    }

    #[inline(always)]
    fn canonical(self, a: Vector) -> Vector {
        // SAFETY: `self` proves that the processor has the instructions.
        unsafe {
            let is_nan = _mm512_cmp_ps_mask::<_CMP_UNORD_Q>(whole(a), whole(a));
            from_whole(_mm512_mask_blend_ps(is_nan, whole(a), _mm512_set1_ps(NAN)))
        }
    }
}

impl Avx2 {
    /// Half of a shuffle. Whatever the constant indices do not need is optimised away.
    #[inline(always)]
    fn pick(self, [a0, a1]: [__m256; 2], [b0, b1]: [__m256; 2], indices: __m256i) -> __m256 {
        // SAFETY: `self` proves that the processor has the instructions.
        unsafe {
            let is_upper_half = _mm256_castsi256_ps(_mm256_slli_epi32::<28>(indices));
            let is_b = _mm256_castsi256_ps(_mm256_slli_epi32::<27>(indices));
            let a0 = _mm256_permutevar8x32_ps(a0, indices);
            let a1 = _mm256_permutevar8x32_ps(a1, indices);
            let b0 = _mm256_permutevar8x32_ps(b0, indices);
            let b1 = _mm256_permutevar8x32_ps(b1, indices);
            let a = _mm256_blendv_ps(a0, a1, is_upper_half);
            let b = _mm256_blendv_ps(b0, b1, is_upper_half);
            _mm256_blendv_ps(a, b, is_b)
        }
    }
}

impl Instructions for Avx2 {
    const REGISTERS: usize = 8;

    #[inline(always)]
    fn broadcast(self, value: f32) -> Vector {
        // SAFETY: `self` proves that the processor has the instruction.
        from_halves([unsafe { _mm256_set1_ps(value) }; 2])
    }

    #[inline(always)]
    fn multiply_add(self, a: Vector, b: Vector, c: Vector) -> Vector {
        let ([a0, a1], [b0, b1], [c0, c1]) = (halves(a), halves(b), halves(c));
        // SAFETY: `self` proves that the processor has the instruction.
        from_halves(unsafe { [_mm256_fmadd_ps(a0, b0, c0), _mm256_fmadd_ps(a1, b1, c1)] })
    }

    #[inline(always)]
    fn negate(self, a: Vector) -> Vector {
        let ([low, high], [zero, _]) = (halves(a), halves([-0.0; LANES]));
        // SAFETY: `self` proves that the processor has the instruction.
        from_halves(unsafe { [_mm256_sub_ps(zero, low), _mm256_sub_ps(zero, high)] })
    }

    #[inline(always)]
    fn shuffle(self, a: Vector, b: Vector, indices: [u32; LANES]) -> Vector {
        // SAFETY: both types are 16 integers, and any bits are valid for them.
        let [low, high] = unsafe { transmute::<[u32; LANES], [__m256i; 2]>(indices) };
        from_halves([self.pick(halves(a), halves(b), low), self.pick(halves(a), halves(b), high)])
    }

    #[inline(always)]
    fn canonical(self, a: Vector) -> Vector {
        let ([low, high], [nan, _]) = (halves(a), halves([NAN; LANES]));
        // SAFETY: `self` proves that the processor has the instructions.
        from_halves(unsafe {
            [
                _mm256_blendv_ps(low, nan, _mm256_cmp_ps::<_CMP_UNORD_Q>(low, low)),
                _mm256_blendv_ps(high, nan, _mm256_cmp_ps::<_CMP_UNORD_Q>(high, high)),
            ]
        })
    }
}
