//! Unrolls loops with a constant trip count completely, where that lets private arrays become values, or the loop is
//! tiny.

use crate::analysis::{Dominators, Loops};
use crate::ir::{Block, Function, Kernel, Space, Terminator, Value, semantics};
use rustc_hash::FxHashMap;

/// The most instructions that a loop may become if it indexes a small private array with its counter.
const ARRAY_BUDGET: usize = 4096;

/// The most instructions that any other loop may become.
const PLAIN_BUDGET: usize = 96;

/// The most bytes in a private array that is worth keeping in values.
const SMALL_ARRAY: u64 = 512;

/// No loop is unrolled in a kernel that has this many instructions.
const KERNEL_BUDGET: usize = 1 << 15;

/// Unrolls some innermost loops of a kernel with normalised loops, and says whether there were any.
///
/// It puts a copy of the body in front of the loop for each iteration. `simplify` then finds the loop unreachable.
pub fn unroll_loops(kernel: &mut Kernel) -> bool {
    let dominators = Dominators::new(&kernel.function);
    let loops = Loops::new(&kernel.function, &dominators);
    let mut unrolled = false;
    for index in 0..loops.all().len() {
        let blocks = loops.blocks(index);
        if kernel.function.values.len() < KERNEL_BUDGET
            && blocks.iter().all(|&block| loops.innermost(block) == Some(index))
            && let Some(preheader) = dominators.parent(blocks[0])
            && let Some(count) = count_iterations(kernel, &dominators, preheader, blocks)
        {
            let mut previous = preheader;
            for _ in 0..count {
                previous = peel(&mut kernel.function, previous, blocks);
            }
            unrolled = true;
        }
    }
    unrolled
}

/// How often the header runs at most, if that is known and the loop is worth unrolling.
fn count_iterations(
    kernel: &Kernel,
    dominators: &Dominators,
    preheader: Block,
    blocks: &[Block],
) -> Option<usize> {
    let function = &kernel.function;
    let (&header, &latch) = (blocks.first()?, blocks.last()?);
    let size: usize = blocks.iter().map(|&block| function[block].instructions.len() + 1).sum();
    let mut known: FxHashMap<Value, u64> = FxHashMap::default();
    let mut budget = PLAIN_BUDGET;
    let mut from = preheader;
    for count in 1.. {
        let get = |known: &FxHashMap<Value, u64>, value| {
            function.constant(value).or(known.get(&value).copied())
        };
        let edge = function[from].terminator.edges().iter().find(|edge| edge.target == header)?;
        let arguments = function[header].parameters.iter().zip(&edge.arguments);
        known = arguments
            .filter_map(|(&parameter, &argument)| Some((parameter, get(&known, argument)?)))
            .collect();
        for &block in blocks {
            for &value in &function[block].instructions {
                let instruction = &function[value];
                if let Some(bits) =
                    semantics::compute(function, &instruction.op, instruction.ty, |operand| {
                        get(&known, operand)
                    })
                {
                    known.insert(value, bits);
                }
                if let Some(access) = instruction.op.access()
                    && let kind = &kernel[access.object].kind
                    && kind.space() == Space::Private
                    && kind.size() <= Some(SMALL_ARRAY)
                    && function.constant(access.offset).is_none()
                {
                    budget = ARRAY_BUDGET;
                }
            }
            if let Terminator::Branch { condition, edges } = &function[block].terminator
                && let Some(bits) = get(&known, *condition)
                && dominators.dominates(block, latch)
                && !(header..=latch).contains(&edges[usize::from(bits == 0)].target)
            {
                return Some(count);
            }
        }
        if count * size > budget {
            break;
        }
        from = latch;
    }
    None
}

/// Copies a loop's blocks onto the edge from `previous` to its header, and gives the copy of the latch.
fn peel(function: &mut Function, previous: Block, blocks: &[Block]) -> Block {
    let header = blocks[0];
    let copies: FxHashMap<Block, Block> =
        blocks.iter().map(|&block| (block, function.add_block())).collect();
    let mut values = FxHashMap::default();
    let mut last = previous;
    for &block in blocks {
        let mut data = function[block].clone();
        for value in data.parameters.iter_mut().chain(&mut data.instructions) {
            let mut instruction = function[*value];
            instruction.op.map_operands(|operand| values.get(&operand).copied().unwrap_or(operand));
            let copy = function.add_value(instruction.op, instruction.ty, instruction.location);
            values.insert(*value, copy);
            *value = copy;
        }
        data.terminator.map_operands(|operand| values.get(&operand).copied().unwrap_or(operand));
        for edge in data.terminator.edges_mut().iter_mut().filter(|edge| edge.target != header) {
            edge.target = copies.get(&edge.target).copied().unwrap_or(edge.target);
        }
        last = copies[&block];
        function[last] = data;
    }
    for edge in
        function[previous].terminator.edges_mut().iter_mut().filter(|edge| edge.target == header)
    {
        edge.target = copies[&header];
    }
    last
}
