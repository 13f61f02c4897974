//! The values of constants and of variables at program scope, and the translation of any one operation.

use super::emitter::{Emitter, Operand, short_name};
use super::error::{Error, Result};
use super::instruction::Id;
use super::linker::{Linker, Symbol};
use super::module::{Global, undefined};
use super::operation::Operation;
use super::parallel::linear_index;
use super::types::{Layout, Shape};
use super::{arithmetic, composite, extended, memory, parallel};
use crate::ir::{BinaryOp, Block, Object, ObjectKind, Query, Space, Value, static_address};
use crate::limits::{MAX_CONSTANT_MEMORY, MAX_NESTING};
use rustc_hash::FxHashMap;
use spirv::{BuiltIn, Decoration, Op};

/// Translates an operation that is not control flow, and gives its result if it has one.
pub fn evaluate(emitter: &mut Emitter, operation: &Operation) -> Result<Option<Operand>> {
    emitter.charge(operation.operands.iter().map(|operand| operand.parts.len() + 1).sum())?;
    let parts = match operation.op {
        Op::Undef | Op::ConstantNull => emitter.zeros(operation.result_layout()?)?,
        Op::CopyObject | Op::PtrCastToGeneric | Op::GenericCastToPtr | Op::ArithmeticFenceEXT => {
            operation.operand(0)?.parts.to_vec()
        }
        Op::Bitcast => arithmetic::bitcast(emitter, operation)?,
        Op::ExtInst => extended::translate(emitter, operation)?,
        _ if let Some(parts) = memory::translate(emitter, operation)? => parts,
        _ if let Some(parts) = composite::translate(emitter, operation)? => parts,
        _ if let Some(parts) = parallel::translate(emitter, operation)? => parts,
        _ => arithmetic::translate(emitter, operation)?,
    };
    let Some((layout, _)) = operation.result else { return Ok(None) };
    let mut result = emitter.operand(layout, parts)?;
    if let (Op::Load | Op::Bitcast, [source]) = (operation.op, &operation.operands[..]) {
        result.past_end = source.past_end;
        if operation.op == Op::Bitcast {
            result.original_pointee = source.original_pointee.clone().or(operation
                .module
                .pointee(&source.layout)
                .ok()
                .cloned());
        }
    }
    Ok(Some(result))
}

/// The constants and the variables that a kernel has used so far.
pub struct Globals<'m> {
    linker: &'m Linker<'m>,
    values: FxHashMap<Symbol, Operand>,
    /// Constant objects that still lack their bytes, and their initial values. Filling them later lets them point to
    /// each other.
    unfilled: Vec<(Object, Symbol)>,
    constant_bytes: u64,
}

impl<'m> Globals<'m> {
    /// Starts with all constant data that holds pointers, and what that points to. Pointers hold the numbers of
    /// objects, so these must come before any object that the passes may remove.
    pub fn new(linker: &'m Linker<'m>, emitter: &mut Emitter) -> Result<Globals<'m>> {
        let mut globals = Globals {
            linker,
            values: FxHashMap::default(),
            unfilled: Vec::new(),
            constant_bytes: 0,
        };
        emitter.pointers.fixed_objects = usize::MAX;
        for (index, module) in linker.modules.iter().enumerate() {
            for &id in &module.pointer_tables {
                globals.get(emitter, Symbol { module: index, id })?;
            }
        }
        emitter.pointers.fixed_objects = emitter.builder.kernel.objects.len();
        Ok(globals)
    }

    /// The value of a constant, or the address of a variable. Its instructions go to the entry block.
    pub fn get(&mut self, emitter: &mut Emitter, symbol: Symbol) -> Result<Operand> {
        let block = emitter.builder.current_block();
        let location = std::mem::take(&mut emitter.builder.location);
        emitter.builder.switch_to(Block::ENTRY);
        let result = self
            .value(emitter, symbol, 0)
            .and_then(|value| self.fill_objects(emitter).map(|()| value));
        emitter.builder.switch_to(block);
        emitter.builder.location = location;
        result
    }

    fn definition(&self, symbol: Symbol) -> Result<&'m Global<'m>> {
        self.linker.modules[symbol.module]
            .globals
            .get(&symbol.id)
            .ok_or_else(|| undefined(symbol.id))
    }

    fn value(&mut self, emitter: &mut Emitter, symbol: Symbol, depth: usize) -> Result<Operand> {
        if let Some(value) = self.values.get(&symbol) {
            return Ok(value.clone());
        } else if depth > MAX_NESTING {
            return Err(Error::new(format!("a constant is nested more than {MAX_NESTING} deep")));
        }
        let module = &self.linker.modules[symbol.module];
        let instruction = self.definition(symbol)?.instruction;
        let layout = module.layout(instruction.word(0)?)?;
        let (op, words) = match instruction.op {
            Op::SpecConstantOp => {
                (Op::from_u32(instruction.word(2)?).unwrap_or(Op::Nop), instruction.rest(3)?)
            }
            op => (op, instruction.rest(2)?),
        };
        let value = match op {
            Op::Variable => self.variable(emitter, symbol, depth)?,
            Op::Constant
            | Op::ConstantTrue
            | Op::ConstantFalse
            | Op::SpecConstant
            | Op::SpecConstantTrue
            | Op::SpecConstantFalse
            | Op::ConstantSampler => {
                let ty = layout.scalar()?;
                let value = emitter.builder.constant(ty, module.integer_constant(symbol.id)?);
                emitter.operand(layout, vec![value])?
            }
            _ => {
                let (mut operation, ids) =
                    Operation::new(module, op, Some((instruction.word(0)?, symbol.id)), words)?;
                for &id in ids.iter().chain(&self.definition(symbol)?.continued) {
                    operation.operands.push(self.value(
                        emitter,
                        Symbol { id, ..symbol },
                        depth + 1,
                    )?);
                }
                let value = evaluate(emitter, &operation)?;
                value
                    .filter(|_| emitter.builder.current_block() == Block::ENTRY)
                    .ok_or_else(|| operation.malformed())?
            }
        };
        self.values.insert(symbol, value.clone());
        Ok(value)
    }

    fn variable(&mut self, emitter: &mut Emitter, symbol: Symbol, depth: usize) -> Result<Operand> {
        let module = &self.linker.modules[symbol.module];
        let instruction = self.definition(symbol)?.instruction;
        let layout = module.layout(instruction.word(0)?)?;
        let pointee = module.pointee(layout)?;
        let size = pointee.size.max(1);
        if let Some(&[number]) = module.decoration(symbol.id, Decoration::BuiltIn) {
            let (values, past_end) = built_in(emitter, number)?;
            let parts = pointee.flatten()?;
            let values: Vec<Value> = values
                .iter()
                .zip(&parts)
                .map(|(&value, part)| emitter.builder.resize(value, part.ty, false))
                .collect();
            let pointer = emitter.private_variable("", size);
            emitter.store(pointer, &parts, &values);
            return Ok(Operand { past_end, ..emitter.operand(layout, vec![pointer.address])? });
        }
        // The translator from LLVM puts the function's name before that of a variable.
        let name = short_name(module.name(symbol.id));
        let name = name.split('.').nth(1).filter(|_| !name.starts_with('.')).unwrap_or(name);
        let is_constant = module.decoration(symbol.id, Decoration::Constant).is_some();
        let address = match (&layout.shape, instruction.words.get(3)) {
            (Shape::Pointer { space: Some(Space::Local), .. }, _) => {
                let object = emitter.builder.kernel.add_object(name, ObjectKind::Local { size });
                emitter.address_of(object).address
            }
            (Shape::Pointer { space, .. }, Some(&id))
                if is_constant || *space == Some(Space::Constant) =>
            {
                self.constant_bytes += size;
                if self.constant_bytes > MAX_CONSTANT_MEMORY {
                    return Err(Error::new(format!(
                        "the kernel has more than {MAX_CONSTANT_MEMORY} bytes of constant data"
                    )));
                }
                let object = emitter
                    .builder
                    .kernel
                    .add_object(name, ObjectKind::Constant { bytes: vec![0; size as usize] });
                self.unfilled.push((object, Symbol { id, ..symbol }));
                emitter.address_of(object).address
            }
            (Shape::Pointer { space: Some(Space::Constant), .. }, None) => {
                self.value(emitter, self.linker.resolve(symbol)?, depth + 1)?.scalar()?
            }
            _ => {
                return Err(Error::unsupported(
                    "variables at program scope outside the constant address space",
                ));
            }
        };
        emitter.operand(layout, vec![address])
    }

    fn fill_objects(&mut self, emitter: &mut Emitter) -> Result {
        while let Some((object, initial)) = self.unfilled.pop() {
            let mut bytes =
                vec![0; emitter.builder.kernel[object].kind.size().unwrap_or(0) as usize];
            let layout = self.linker.modules[initial.module]
                .layout(self.definition(initial)?.instruction.word(0)?)?;
            self.write(emitter, initial, layout, &mut bytes)?;
            emitter.builder.kernel.objects[object.index()].kind = ObjectKind::Constant { bytes };
        }
        Ok(())
    }

    /// Writes a constant to the start of some zeroed bytes.
    fn write(
        &mut self,
        emitter: &mut Emitter,
        symbol: Symbol,
        layout: &Layout,
        bytes: &mut [u8],
    ) -> Result {
        emitter.charge(0)?;
        if layout.size > bytes.len() as u64 {
            return Err(Error::invalid("a variable's initial value has the wrong type"));
        }
        let global = self.definition(symbol)?;
        match global.instruction.op {
            Op::ConstantNull | Op::Undef => {}
            Op::ConstantComposite | Op::SpecConstantComposite => {
                for (index, &id) in
                    global.instruction.rest(2)?.iter().chain(&global.continued).enumerate()
                {
                    let (offset, member) = layout.member(index as u64)?;
                    self.write(
                        emitter,
                        Symbol { id, ..symbol },
                        member,
                        &mut bytes[offset as usize..],
                    )?;
                }
            }
            _ => {
                for (part, &value) in
                    layout.flatten()?.iter().zip(self.value(emitter, symbol, 0)?.parts.iter())
                {
                    let pointer = emitter
                        .constant_pointer(value)
                        .filter(|(object, _)| object.index() < emitter.pointers.fixed_objects);
                    let address =
                        pointer.map(|(object, offset)| static_address(object).wrapping_add(offset));
                    let bits = emitter.builder.as_constant(value).or(address);
                    let bits = bits.ok_or_else(|| {
                        Error::unsupported(
                            "integers in constant data that are computed from addresses",
                        )
                    })?;
                    let size = part.ty.bytes() as usize;
                    bytes[part.offset as usize..][..size]
                        .copy_from_slice(&bits.to_le_bytes()[..size]);
                }
            }
        }
        Ok(())
    }
}

/// The components of a built-in variable, and what a dimension past the third gives.
fn built_in(emitter: &mut Emitter, number: Id) -> Result<(Vec<Value>, u64)> {
    let builder = &mut emitter.builder;
    let mut all = |query| [0, 1, 2].map(|dimension| builder.query(query, dimension));
    let query = match BuiltIn::from_u32(number) {
        Some(BuiltIn::GlobalInvocationId) => Query::GlobalId,
        Some(BuiltIn::LocalInvocationId) => Query::LocalId,
        Some(BuiltIn::WorkgroupId) => Query::GroupId,
        Some(BuiltIn::GlobalSize) => Query::GlobalSize,
        Some(BuiltIn::WorkgroupSize | BuiltIn::EnqueuedWorkgroupSize) => Query::LocalSize,
        Some(BuiltIn::NumWorkgroups) => Query::GroupCount,
        Some(BuiltIn::GlobalOffset) => Query::GlobalOffset,
        Some(BuiltIn::WorkDim) => Query::WorkDim,
        Some(BuiltIn::LocalInvocationIndex) => {
            let position = all(Query::LocalId);
            return Ok((vec![linear_index(builder, position, Query::LocalSize)], 0));
        }
        Some(BuiltIn::GlobalLinearId) => {
            let (ids, offsets) = (all(Query::GlobalId), all(Query::GlobalOffset));
            let position = [0, 1, 2]
                .map(|dimension| builder.binary(BinaryOp::Sub, ids[dimension], offsets[dimension]));
            return Ok((vec![linear_index(builder, position, Query::GlobalSize)], 0));
        }
        Some(other) => {
            return Err(Error::unsupported(format_args!("the built-in variable {other:?}")));
        }
        None => return Err(Error::invalid(format_args!("{number} is not a built-in variable"))),
    };
    Ok((
        all(query).to_vec(),
        u64::from(matches!(query, Query::GlobalSize | Query::LocalSize | Query::GroupCount)),
    ))
}
