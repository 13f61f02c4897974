//! An instruction whose operands have been looked up.

use super::emitter::Operand;
use super::error::{Error, Result};
use super::instruction::Id;
use super::module::Module;
use super::types::Layout;
use spirv::{Op, OpenclStd100Op};
use std::rc::Rc;

pub struct Operation<'a> {
    pub module: &'a Module<'a>,
    pub op: Op,
    /// The result's type and id, unless the instruction has none.
    pub result: Option<(&'a Rc<Layout>, Id)>,
    /// The instruction's number in OpenCL.std, for `OpExtInst`.
    pub extended: Option<OpenclStd100Op>,
    pub operands: Vec<Operand>,
    /// The words that follow the operands.
    pub literals: &'a [u32],
}

impl<'a> Operation<'a> {
    /// Starts an operation from the words after its result. It also gives the ids of the operands, which the caller
    /// looks up and adds.
    pub fn new(
        module: &'a Module<'a>,
        op: Op,
        result: Option<(Id, Id)>,
        mut words: &'a [u32],
    ) -> Result<(Operation<'a>, &'a [Id])> {
        use OpenclStd100Op::*;
        let mut extended = None;
        if let (Op::ExtInst, [_, number, rest @ ..]) = (op, words) {
            extended = OpenclStd100Op::from_u32(*number);
            words = rest;
        }
        let operand_count = match (op, extended) {
            (Op::Load | Op::CompositeExtract | Op::GenericCastToPtrExplicit, _) => 1,
            (Op::Store | Op::CopyMemory | Op::CompositeInsert | Op::VectorShuffle, _) => 2,
            (Op::CopyMemorySized, _) => 3,
            (_, Some(vloadn | vload_halfn | vloada_halfn)) => 2,
            (_, Some(vstore_half_r | vstore_halfn_r | vstorea_halfn_r)) => 3,
            _ => words.len(),
        };
        let (ids, literals) = words.split_at(operand_count.min(words.len()));
        let result = match result {
            Some((ty, id)) => Some((module.layout(ty)?, id)),
            None => None,
        };
        Ok((Operation { module, op, result, extended, operands: Vec::new(), literals }, ids))
    }

    pub fn malformed(&self) -> Error {
        Error::invalid(format_args!("Op{:?} has the wrong operands", self.op))
    }

    pub fn result_layout(&self) -> Result<&'a Rc<Layout>> {
        self.result.map(|(layout, _)| layout).ok_or_else(|| self.malformed())
    }

    pub fn operand(&self, index: usize) -> Result<&Operand> {
        self.operands.get(index).ok_or_else(|| self.malformed())
    }

    /// The operands, if there are exactly `N`.
    pub fn exactly<const N: usize>(&self) -> Result<&[Operand; N]> {
        self.operands.as_array().ok_or_else(|| self.malformed())
    }

    /// The operands of a decoration, if the result has it.
    pub fn decoration(&self, kind: spirv::Decoration) -> Option<&'a [u32]> {
        self.module.decoration(self.result?.1, kind)
    }

    /// Fails if the result or an operand has half precision.
    pub fn refuse_half(&self) -> Result {
        if self.operands.iter().any(|operand| operand.layout.is_half())
            || self.result.is_some_and(|(layout, _)| layout.is_half())
        {
            return Err(Error::unsupported("arithmetic in half precision (cl_khr_fp16)"));
        }
        Ok(())
    }
}

/// Whether an instruction that the translation handles starts with a result type and a result id.
pub fn has_result(op: Op) -> bool {
    !matches!(
        op,
        Op::Store
            | Op::CopyMemory
            | Op::CopyMemorySized
            | Op::AtomicStore
            | Op::AtomicFlagClear
            | Op::ControlBarrier
            | Op::MemoryBarrier
            | Op::GroupWaitEvents
            | Op::ImageWrite
    )
}
