//! The array of 64-bit words through which a run and the generated code exchange everything.
//!
//! It starts with the [`Field`]s. The [`Input`]s that the code has asked for follow them.

use super::vector::CHECKED;
use crate::ir::{Object, Query, Type};
use cranelift_codegen::ir::{self as clif, InstBuilder, types};
use cranelift_frontend::FunctionBuilder;
use rustc_hash::FxHashMap;

/// The words that every kernel has.
#[derive(Clone, Copy)]
pub enum Field {
    GroupX,
    GroupY,
    GroupZ,
    /// The address of the first gang's frame, which holds its private arrays and what it keeps
    /// across barriers.
    Frames,
    /// The distance between frames. Without barriers it is 0, and the gangs take turns with one.
    FramePitch,
    /// Set by a gang that has stopped at a barrier.
    IsWaiting,
    /// The number of loop iterations until the next call of the watchdog.
    Fuel,
    /// The address of the watchdog.
    Watchdog,
    /// Set if the watchdog has ended the run.
    IsInterrupted,
    /// The number of the object plus one, or 0 if there was no bad access.
    BadReadObject,
    BadReadOffset,
    BadWriteObject,
    BadWriteOffset,
}

impl Field {
    pub const COUNT: usize = Field::BadWriteOffset as usize + 1;
    pub const GROUP_ID: [Field; 3] = [Field::GroupX, Field::GroupY, Field::GroupZ];
}

/// A word that is computed once for each run.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Input {
    Argument {
        index: u32,
        offset: u32,
        ty: Type,
    },
    /// The pointer to an object that the kernel sees.
    Address(Object),
    /// A query that is the same for all work-items.
    Query(Query, u8),
    /// Where an object that is not private lies in this process.
    Base(Object),
    /// The number of offsets from which `span` bytes lie in an object.
    Limit {
        object: Object,
        span: u64,
    },
}

/// Emits accesses to the words, and numbers the inputs.
pub struct Context {
    pub pointer: clif::Value,
    pub inputs: Vec<Input>,
    indices: FxHashMap<Input, usize>,
}

impl Context {
    pub fn new(pointer: clif::Value) -> Context {
        Context { pointer, inputs: Vec::new(), indices: FxHashMap::default() }
    }

    pub fn get(&self, b: &mut FunctionBuilder, field: Field) -> clif::Value {
        b.ins().load(types::I64, CHECKED, self.pointer, field as i32 * 8)
    }

    pub fn set(&self, b: &mut FunctionBuilder, field: Field, word: clif::Value) {
        b.ins().store(CHECKED, word, self.pointer, field as i32 * 8);
    }

    /// Loads the low bits of an input.
    pub fn input(&mut self, b: &mut FunctionBuilder, input: Input, ty: clif::Type) -> clif::Value {
        let index = *self.indices.entry(input).or_insert_with(|| {
            self.inputs.push(input);
            Field::COUNT + self.inputs.len() - 1
        });
        b.ins().load(ty, CHECKED, self.pointer, index as i32 * 8)
    }
}
