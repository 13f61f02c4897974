//! The operations on vectors of floats, and their form for any processor.

use crate::float::{Float, canonical};

pub(crate) const LANES: usize = 16;

pub(crate) type Vector = [f32; LANES];

/// A computation that is compiled once for each instruction set.
///
/// Only inlined code is compiled for a set, so `run` and every function in its loops must be
/// `#[inline(always)]`.
pub(crate) trait Job {
    fn run<Set: Instructions>(self, set: Set);
}

/// An instruction set. A value of the type proves that the processor has it.
pub(crate) trait Instructions: Copy {
    /// How many vectors fit in the registers.
    const REGISTERS: usize;

    fn broadcast(self, value: f32) -> Vector;

    /// `a * b + c`, rounded once.
    fn multiply_add(self, a: Vector, b: Vector, c: Vector) -> Vector;

    fn negate(self, a: Vector) -> Vector;

    /// For each index, that lane of `a` and `b` together. The indices should be constants.
    fn shuffle(self, a: Vector, b: Vector, indices: [u32; LANES]) -> Vector;

    /// Replaces each NaN with the hardware's.
    fn canonical(self, a: Vector) -> Vector;
}

#[inline(always)]
pub(crate) fn load(floats: &[Float; LANES]) -> Vector {
    let mut vector = [0.0; LANES];
    for lane in 0..LANES {
        vector[lane] = f32::from_le_bytes(floats[lane]);
    }
    vector
}

#[inline(always)]
pub(crate) fn store(vector: Vector, floats: &mut [Float; LANES]) {
    for lane in 0..LANES {
        floats[lane] = vector[lane].to_le_bytes();
    }
}

#[derive(Clone, Copy)]
pub(super) struct Portable;

impl Instructions for Portable {
    const REGISTERS: usize = 8;

    #[inline(always)]
    fn broadcast(self, value: f32) -> Vector {
        [value; LANES]
    }

    #[inline(always)]
    fn multiply_add(self, a: Vector, b: Vector, c: Vector) -> Vector {
        std::array::from_fn(|lane| a[lane].mul_add(b[lane], c[lane]))
    }

    #[inline(always)]
    fn negate(self, a: Vector) -> Vector {
        a.map(|value| -value)
    }

    #[inline(always)]
    fn shuffle(self, a: Vector, b: Vector, indices: [u32; LANES]) -> Vector {
        indices.map(|index| [a, b].as_flattened()[index as usize])
    }

    #[inline(always)]
    fn canonical(self, a: Vector) -> Vector {
        a.map(canonical)
    }
}
