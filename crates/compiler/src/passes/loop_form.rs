//! Gives each loop a preheader, one latch and exits of its own, and passes its values out through those exits.

use super::edit::{edges_between, insert_block, renumber};
use crate::analysis::{Dominators, Loops};
use crate::ir::{Block, Edge, Function, Terminator, Value};
use rustc_hash::FxHashMap;

/// Brings reducible control flow without unreachable blocks into the finished form, and numbers it so.
pub fn normalise_loops(function: &mut Function) {
    for block in function.block_ids() {
        if let [first, second] = function[block].terminator.edges()
            && first.target == second.target
        {
            let second = second.clone();
            let detour = function.add_block();
            function[detour].terminator = Terminator::Jump(second);
            function[block].terminator.edges_mut()[1] = Edge::to(detour);
        }
    }

    let dominators = Dominators::new(function);
    let loops = Loops::new(function, &dominators);
    for (index, info) in loops.all().iter().enumerate() {
        let predecessors = dominators.predecessors(info.header).iter();
        let (latches, entries): (Vec<Block>, Vec<Block>) =
            predecessors.partition(|&&block| loops.contains(index, block));
        if !matches!(entries[..], [only] if matches!(function[only].terminator, Terminator::Jump(_)))
        {
            insert_block(function, &entries, info.header);
        }
        if latches.len() > 1 {
            insert_block(function, &latches, info.header);
        }
    }

    let dominators = Dominators::new(function);
    let loops = Loops::new(function, &dominators);
    for &block in dominators.order() {
        for &from in dominators.predecessors(block) {
            if loops.leaves_loop(from, block) && dominators.predecessors(block).len() > 1 {
                insert_block(function, &[from], block);
            }
        }
    }

    let dominators = Dominators::new(function);
    let loops = Loops::new(function, &dominators);
    close_loops(function, &dominators, &loops);
    renumber(function, loops.order());
}

fn close_loops(function: &mut Function, dominators: &Dominators, loops: &Loops) {
    let mut closer = Closer {
        dominators,
        loops,
        defining_blocks: function.defining_blocks(),
        known: FxHashMap::default(),
    };
    // The parameters and arguments that `Closer` adds are right already, and it leaves them as they are.
    for &block in loops.order() {
        for index in 0..function[block].instructions.len() {
            let value = function[block].instructions[index];
            let mut op = function[value].op;
            op.map_operands(|operand| closer.value_in(function, operand, block));
            function[value].op = op;
        }
        // `Closer` adds arguments only to edges that lead to this block or to earlier ones, and to no back edge.
        let mut terminator = std::mem::take(&mut function[block].terminator);
        terminator.map_operands(|operand| closer.value_in(function, operand, block));
        function[block].terminator = terminator;
    }
}

struct Closer<'a> {
    dominators: &'a Dominators,
    loops: &'a Loops,
    defining_blocks: Vec<Block>,
    /// What stands for a value in a block outside its loop.
    known: FxHashMap<(Value, Block), Value>,
}

impl Closer<'_> {
    fn lookup(&self, value: Value, block: Block) -> Option<Value> {
        if self.loops.leaves_loop(self.defining_blocks[value.index()], block) {
            self.known.get(&(value, block)).copied()
        } else {
            Some(value)
        }
    }

    /// What stands for `value` in `block`. It walks back to the value's loop, and adds parameters on the way.
    fn value_in(&mut self, function: &mut Function, value: Value, block: Block) -> Value {
        if let Some(found) = self.lookup(value, block) {
            return found;
        }
        let mut pending = vec![block];
        while let Some(&current) = pending.last() {
            // A later loop does not change the value, so its back edge adds nothing.
            let all = self.dominators.predecessors(current).iter().copied();
            let predecessors: Vec<Block> =
                all.filter(|&from| !self.dominators.dominates(current, from)).collect();
            let incoming: Vec<Value> =
                predecessors.iter().filter_map(|&from| self.lookup(value, from)).collect();
            if incoming.len() < predecessors.len() {
                pending.extend(
                    predecessors.iter().filter(|&&from| self.lookup(value, from).is_none()),
                );
                continue;
            }
            pending.pop();
            if self.known.contains_key(&(value, current)) {
                continue;
            }
            let mut result = incoming[0];
            let leaves_loop = self.loops.leaves_loop(self.defining_blocks[result.index()], current);
            if leaves_loop || incoming.iter().any(|&other| other != result) {
                result = function.add_parameter(current, function[value].ty);
                self.defining_blocks.push(current);
                let count = function[current].parameters.len();
                for (&from, &argument) in predecessors.iter().zip(&incoming) {
                    for edge in edges_between(function, from, current) {
                        edge.arguments.resize(count, argument);
                    }
                }
            }
            self.known.insert((value, current), result);
        }
        self.lookup(value, block).unwrap_or(value)
    }
}
