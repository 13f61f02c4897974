//! Replaces a load with what an earlier load or store of the same place had, if there is one on every path.
//!
//! This follows the back edges of loops, so `c[i] += x` in a loop keeps its sum in a value. It assumes nothing about
//! buffers, which may overlap: a store to any of them hides what is known about all.

use super::edit::{Substitution, edges_between};
use crate::ir::{Access, BinaryOp, Block, Function, Kernel, Op, Space, Terminator, Value};
use rustc_hash::FxHashMap;

/// How many accesses and blocks the search for one load may look at.
const SEARCH_LIMIT: usize = 128;

/// Forwards values to the loads of a kernel without unreachable blocks and without untraced accesses.
pub fn forward_loads(kernel: &mut Kernel) {
    let function = &kernel.function;
    let touches_memory = |&&value: &&Value| !function[value].op.is_pure();
    let accesses: Vec<Vec<Value>> = function
        .blocks
        .iter()
        .map(|block| block.instructions.iter().filter(touches_memory).copied().collect())
        .collect();
    let predecessors = function.predecessors();
    let defining_blocks = function.defining_blocks();
    let mut substitution = Substitution::default();
    for block in function.block_ids() {
        for (position, &load) in accesses[block.index()].iter().enumerate() {
            let Op::Load(access @ Access { condition: None, volatile: false, .. }) =
                kernel.function[load].op
            else {
                continue;
            };
            let mut search = Search { kernel, load, access, budget: SEARCH_LIMIT };
            match search.scan(&accesses[block.index()][..position]) {
                Found::Value(value) => substitution.insert(load, value),
                Found::Unknown => {}
                Found::Nothing => {
                    if let Some(sources) =
                        search.across_blocks(block, &accesses, &predecessors, &defining_blocks)
                    {
                        substitution.insert(
                            load,
                            merge(&mut kernel.function, &predecessors, load, block, &sources),
                        );
                    }
                }
            }
        }
    }
    substitution.apply(&mut kernel.function);
}

#[derive(Clone, Copy)]
enum Found {
    Value(Value),
    /// Nothing here touches the place.
    Nothing,
    Unknown,
}

/// Where a load's value comes from.
struct Sources {
    /// The blocks that have the value at their start. The load's own block is the first.
    carried: Vec<Block>,
    /// What each of their predecessors does to the place.
    at_end: FxHashMap<Block, Found>,
}

struct Search<'a> {
    kernel: &'a Kernel,
    load: Value,
    access: Access,
    budget: usize,
}

impl Search<'_> {
    /// Looks through some instructions, last first.
    fn scan(&mut self, instructions: &[Value]) -> Found {
        let function = &self.kernel.function;
        let ty = function[self.load].ty;
        let is_global = |access: &Access| self.kernel[access.object].kind.space() == Space::Global;
        let (base, start) = split_offset(function, self.access.offset);
        for &value in instructions.iter().rev() {
            let instruction = &function[value];
            let Some(access) = instruction.op.access() else { return Found::Unknown };
            if self.budget == 0 || access.volatile || instruction.op.is_atomic() {
                return Found::Unknown;
            }
            self.budget -= 1;
            let is_same = *access == self.access && instruction.ty == ty;
            match instruction.op {
                Op::Store(_, stored) if is_same => return Found::Value(stored),
                Op::Load(_) if is_same && value != self.load => return Found::Value(value),
                Op::Store(..) if access.object == self.access.object => {
                    let (other_base, other_start) = split_offset(function, access.offset);
                    let distance = other_start.wrapping_sub(start) as i64;
                    if other_base != base
                        || (-i64::from(instruction.ty.bytes()) < distance
                            && distance < i64::from(ty.bytes()))
                    {
                        return Found::Unknown;
                    }
                }
                Op::Store(..) if is_global(access) && is_global(&self.access) => {
                    return Found::Unknown;
                }
                _ => {}
            }
        }
        Found::Nothing
    }

    fn across_blocks(
        &mut self,
        block: Block,
        accesses: &[Vec<Value>],
        predecessors: &[Vec<Block>],
        defining_blocks: &[Block],
    ) -> Option<Sources> {
        let is_shared = self.kernel[self.access.object].kind.space() != Space::Private;
        let mut sources = Sources { carried: vec![block], at_end: FxHashMap::default() };
        let mut next = 0;
        while let Some(&current) = sources.carried.get(next) {
            next += 1;
            // Before this block, the offset has no value, or that of an earlier iteration.
            if current == defining_blocks[self.access.offset.index()] {
                return None;
            }
            for &from in &predecessors[current.index()] {
                self.budget = self.budget.checked_sub(1)?;
                if is_shared
                    && matches!(self.kernel.function[from].terminator, Terminator::Barrier { .. })
                {
                    return None;
                }
                if !sources.at_end.contains_key(&from) {
                    let found = self.scan(&accesses[from.index()]);
                    match found {
                        Found::Unknown => return None,
                        Found::Nothing if from != block => sources.carried.push(from),
                        _ => {}
                    }
                    sources.at_end.insert(from, found);
                }
            }
        }
        Some(sources)
    }
}

/// An offset as a value, if it needs one, plus a constant.
fn split_offset(function: &Function, offset: Value) -> (Option<Value>, u64) {
    match function[offset].op {
        Op::Const(bits) => (None, bits),
        Op::Binary(BinaryOp::Add, base, term) if let Some(bits) = function.constant(term) => {
            (Some(base), bits)
        }
        _ => (Some(offset), 0),
    }
}

/// Carries the value to the load through block parameters, and gives the one in the load's block.
fn merge(
    function: &mut Function,
    predecessors: &[Vec<Block>],
    load: Value,
    block: Block,
    sources: &Sources,
) -> Value {
    let ty = function[load].ty;
    let parameters: FxHashMap<Block, Value> = sources
        .carried
        .iter()
        .map(|&carrier| (carrier, function.add_parameter(carrier, ty)))
        .collect();
    for &carrier in &sources.carried {
        let count = function[carrier].parameters.len();
        for &from in &predecessors[carrier.index()] {
            let argument = if let Found::Value(value) = sources.at_end[&from] {
                value
            } else {
                parameters[&from]
            };
            for edge in edges_between(function, from, carrier) {
                edge.arguments.resize(count, argument);
            }
        }
    }
    parameters[&block]
}
