//! The kernel that is being built, and the ways in which SPIR-V values go to and from memory.

use super::error::{Error, Result};
use super::types::{Layout, Part, Shape};
use crate::ir::{
    Access, BinaryOp, Builder, CastOp, CompareOp, Object, ObjectKind, Op, Space, Type, Value,
};
use crate::limits::{MAX_BUILD_TIME, MAX_UNOPTIMISED_INSTRUCTIONS};
use crate::passes::Pointers;
use std::rc::Rc;
use std::time::Instant;

/// A SPIR-V value.
#[derive(Clone)]
pub struct Operand {
    pub layout: Rc<Layout>,
    /// The scalars, which always match `layout.flatten()` in number and types.
    pub parts: Rc<[Value]>,
    /// For a pointer that was cast, what it pointed to before.
    pub original_pointee: Option<Rc<Layout>>,
    /// What an index past the end of a vector gives. It is 1 for the work-item functions that give sizes.
    pub past_end: u64,
}

impl Operand {
    pub fn scalar(&self) -> Result<Value> {
        match *self.parts {
            [value] => Ok(value),
            _ => Err(Error::invalid("an instruction needs a scalar")),
        }
    }

    /// The operand as a pointer, through which values have their natural alignment.
    pub fn pointer(&self) -> Result<Pointer> {
        match self.layout.shape {
            Shape::Pointer { space, .. } => {
                Ok(Pointer { address: self.scalar()?, space, alignment: 8, volatile: false })
            }
            _ => Err(Error::invalid("an instruction needs a pointer")),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Pointer {
    pub address: Value,
    pub space: Option<Space>,
    /// The address is a multiple of this power of two, or of the size of the scalar that is accessed.
    pub alignment: u64,
    pub volatile: bool,
}

pub struct Emitter {
    pub builder: Builder,
    pub pointers: Pointers,
    pub deadline: Instant,
    /// Roughly the number of words and scalars that were handled, which inlining can make grow exponentially.
    work: usize,
}

impl Emitter {
    pub fn new(name: &str, deadline: Instant) -> Emitter {
        Emitter { builder: Builder::new(name), pointers: Pointers::default(), deadline, work: 0 }
    }

    /// Counts some work against the limits on size and time.
    pub fn charge(&mut self, amount: usize) -> Result {
        let before = self.work;
        self.work += amount + 1;
        let function = &self.builder.kernel.function;
        if self.work > 16 * MAX_UNOPTIMISED_INSTRUCTIONS
            || function.values.len() + 2 * function.blocks.len() > MAX_UNOPTIMISED_INSTRUCTIONS
        {
            Err(Error::new(format!(
                "the kernel is too large: the limit is {MAX_UNOPTIMISED_INSTRUCTIONS} instructions after inlining"
            )))
        } else if before >> 16 != self.work >> 16 && Instant::now() > self.deadline {
            Err(Error::new(format!(
                "the build took more than {} seconds",
                MAX_BUILD_TIME.as_secs()
            )))
        } else {
            Ok(())
        }
    }

    /// Makes a value of a type, if the scalars match it.
    pub fn operand(&mut self, layout: &Rc<Layout>, parts: Vec<Value>) -> Result<Operand> {
        self.charge(parts.len())?;
        if !layout
            .flatten()?
            .iter()
            .map(|part| part.ty)
            .eq(parts.iter().map(|&part| self.builder.ty(part)))
        {
            return Err(Error::invalid("a value does not have the type that it should"));
        }
        Ok(Operand {
            layout: layout.clone(),
            parts: parts.into(),
            original_pointee: None,
            past_end: 0,
        })
    }

    pub fn zeros(&mut self, layout: &Layout) -> Result<Vec<Value>> {
        Ok(layout.flatten()?.iter().map(|part| self.builder.constant(part.ty, 0)).collect())
    }

    /// An integer as an `I64`.
    pub fn index(&mut self, operand: &Operand, signed: bool) -> Result<Value> {
        Ok(self.builder.resize(operand.scalar()?, Type::I64, signed))
    }

    pub fn address_of(&mut self, object: Object) -> Pointer {
        let space = Some(self.builder.kernel[object].kind.space());
        Pointer {
            address: self.builder.push(Op::Address(object), Type::I64),
            space,
            alignment: 8,
            volatile: false,
        }
    }

    pub fn private_variable(&mut self, name: &str, size: u64) -> Pointer {
        let object = self
            .builder
            .kernel
            .add_object(short_name(name), ObjectKind::Private { size: size.max(1) });
        self.address_of(object)
    }

    /// A pointer that is a constant number of bytes further on.
    pub fn offset(&mut self, pointer: Pointer, bytes: u64) -> Pointer {
        if bytes == 0 {
            return pointer;
        }
        let address = self.builder.binary_constant(BinaryOp::Add, pointer.address, bytes);
        Pointer {
            address,
            alignment: pointer.alignment.min(1 << bytes.trailing_zeros()),
            ..pointer
        }
    }

    /// A pointer that is `index`, an `I64`, times `stride` bytes further on.
    pub fn advance(&mut self, pointer: Pointer, index: Value, stride: u64) -> Pointer {
        if let Some(index) = self.builder.as_constant(index) {
            return self.offset(pointer, index.wrapping_mul(stride));
        }
        let bytes = self.builder.binary_constant(BinaryOp::Mul, index, stride);
        let address = self.builder.binary(BinaryOp::Add, pointer.address, bytes);
        Pointer {
            address,
            alignment: pointer.alignment.min(1 << stride.trailing_zeros().min(3)),
            ..pointer
        }
    }

    /// The object and the offset of a pointer that is an address plus constants.
    pub fn constant_pointer(&self, mut pointer: Value) -> Option<(Object, u64)> {
        let mut offset = 0u64;
        loop {
            match self.builder.kernel.function[pointer].op {
                Op::Address(object) => return Some((object, offset)),
                Op::Binary(BinaryOp::Add, base, term) => {
                    offset = offset.wrapping_add(self.builder.as_constant(term)?);
                    pointer = base;
                }
                _ => return None,
            }
        }
    }

    pub fn access(&mut self, pointer: Pointer) -> Access {
        let object = self.pointers.placeholder(&mut self.builder.kernel, pointer.space);
        Access { volatile: pointer.volatile, ..Access::new(object, pointer.address) }
    }

    pub fn load_scalar(&mut self, pointer: Pointer, ty: Type) -> Value {
        if ty == Type::I1 {
            let byte = self.load_scalar(pointer, Type::I8);
            return self.builder.compare_constant(CompareOp::Ne, byte, 0);
        }
        let Some(piece) = narrower_piece(pointer, ty) else {
            let access = self.access(pointer);
            return self.builder.load(access, ty);
        };
        let mut pieces = Vec::new();
        for offset in (0..u64::from(ty.bytes())).step_by(piece.bytes() as usize) {
            let place = self.offset(pointer, offset);
            pieces.push(self.load_scalar(place, piece));
        }
        self.join(&pieces, ty)
    }

    pub fn store_scalar(&mut self, pointer: Pointer, mut value: Value) {
        if self.builder.ty(value) == Type::I1 {
            value = self.builder.cast(CastOp::ZExt, value, Type::I8);
        }
        let Some(piece) = narrower_piece(pointer, self.builder.ty(value)) else {
            let access = self.access(pointer);
            return self.builder.store(access, value);
        };
        for (index, value) in self.split(value, piece).into_iter().enumerate() {
            let place = self.offset(pointer, index as u64 * u64::from(piece.bytes()));
            self.store_scalar(place, value);
        }
    }

    pub fn load(&mut self, pointer: Pointer, parts: &[Part]) -> Vec<Value> {
        let mut values = Vec::new();
        for part in parts {
            let place = self.offset(pointer, part.offset);
            values.push(self.load_scalar(place, part.ty));
        }
        values
    }

    pub fn store(&mut self, pointer: Pointer, parts: &[Part], values: &[Value]) {
        for (part, &value) in parts.iter().zip(values) {
            let place = self.offset(pointer, part.offset);
            self.store_scalar(place, value);
        }
    }

    /// Puts the bits of several scalars together, with the first one lowest.
    pub fn join(&mut self, pieces: &[Value], ty: Type) -> Value {
        let builder = &mut self.builder;
        let mut whole = builder.constant(ty.as_integer(), 0);
        let mut shift = 0;
        for &piece in pieces {
            let piece_type = builder.ty(piece).as_integer();
            let bits = builder.cast(CastOp::Bitcast, piece, piece_type);
            let wide = builder.cast(CastOp::ZExt, bits, ty.as_integer());
            let shifted = builder.binary_constant(BinaryOp::Shl, wide, shift);
            whole = builder.binary(BinaryOp::Or, whole, shifted);
            shift += u64::from(piece_type.bits());
        }
        builder.cast(CastOp::Bitcast, whole, ty)
    }

    /// The reverse of `join`.
    pub fn split(&mut self, whole: Value, piece: Type) -> Vec<Value> {
        let builder = &mut self.builder;
        let ty = builder.ty(whole).as_integer();
        let bits = builder.cast(CastOp::Bitcast, whole, ty);
        let mut pieces = Vec::new();
        for shift in (0..u64::from(ty.bits())).step_by(piece.bits() as usize) {
            let shifted = builder.binary_constant(BinaryOp::LShr, bits, shift);
            let narrow = builder.cast(CastOp::Trunc, shifted, piece.as_integer());
            pieces.push(builder.cast(CastOp::Bitcast, narrow, piece));
        }
        pieces
    }

    /// Builds `for (index = start; index < end; index += step) body(index)`.
    pub fn count(
        &mut self,
        start: Value,
        end: Value,
        step: Value,
        body: impl FnOnce(&mut Emitter, Value) -> Result,
    ) -> Result {
        let (header, index) = self.builder.add_block(&[Type::I64]);
        self.builder.jump(header, &[start]);
        self.builder.switch_to(header);
        let again = self.builder.compare(CompareOp::ULt, index[0], end);
        let [inside, after] = self.builder.branch(again);
        self.builder.switch_to(inside);
        body(self, index[0])?;
        let next = self.builder.binary(BinaryOp::Add, index[0], step);
        self.builder.jump(header, &[next]);
        self.builder.switch_to(after);
        Ok(())
    }
}

/// The pieces in which a scalar must be accessed, if the pointer is not aligned for all of it.
fn narrower_piece(pointer: Pointer, ty: Type) -> Option<Type> {
    if pointer.alignment < u64::from(ty.bytes()) {
        Type::integer(8 * pointer.alignment as u32)
    } else {
        None
    }
}

/// A variable's name, cut short so that a long one costs little each time that its function is inlined.
pub fn short_name(name: &str) -> &str {
    &name[..name.floor_char_boundary(128)]
}
