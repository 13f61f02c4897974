//! Runs the work-items of each work-group one after another, from barrier to barrier.

use super::control;
use super::memory::Memory;
use crate::group_timer::GroupTimer;
use crate::ir::{Access, Block, Kernel, Op, Terminator, Type, Value, semantics};
use crate::launch::{BadAccess, Launch, LaunchError, Outcome, Status};
use crate::printf;
use std::sync::atomic::{Ordering, fence};

/// How many instructions run between two looks at the stop flag and the clock.
const POLL_INTERVAL: usize = 1 << 14;

/// Runs a launch on the calling thread. The kernel must be well formed, and need not be finished.
pub fn run(kernel: &Kernel, launch: &Launch) -> Result<Outcome, LaunchError> {
    launch.check(kernel)?;
    let function = &kernel.function;
    let has_barrier =
        function.blocks.iter().any(|block| matches!(block.terminator, Terminator::Barrier { .. }));
    let items_in_progress = if has_barrier { launch.range.group_size() as usize } else { 1 };
    let mut machine = Machine {
        kernel,
        launch,
        memory: Memory::new(kernel, launch, items_in_progress),
        addresses: kernel.object_ids().map(|object| launch.address(kernel, object)).collect(),
        registers: vec![0; function.values.len()],
        long_lived: if has_barrier { values_that_cross_blocks(kernel) } else { Vec::new() },
        has_barrier,
        edge_arguments: Vec::new(),
        group_id: [0; 3],
        timer: GroupTimer::new(launch.group_timeout),
        since_poll: 0,
        bad_read: None,
    };
    let status = launch
        .groups
        .clone()
        .try_for_each(|group| machine.run_group(group))
        .err()
        .unwrap_or(Status::Done);
    Ok(Outcome {
        status,
        bad_read: machine.bad_read,
        printed: printf::format(kernel, machine.memory.print_buffer()),
        print_buffer: printf::used_part(machine.memory.print_buffer()).to_vec(),
    })
}

/// The values that a work-item may still need after a barrier.
fn values_that_cross_blocks(kernel: &Kernel) -> Vec<Value> {
    let function = &kernel.function;
    let defining_blocks = function.defining_blocks();
    let mut values = Vec::new();
    for block in function.block_ids() {
        let data = &function[block];
        let operands = data.instructions.iter().flat_map(|&value| function[value].op.operands());
        values.extend(
            operands
                .chain(data.terminator.operands())
                .filter(|value| defining_blocks[value.index()] != block),
        );
        values.extend(&data.parameters);
    }
    values.sort_unstable();
    values.dedup();
    values
}

/// A work-item that waits at a barrier.
struct Waiting {
    item: usize,
    next: Block,
    /// The contents of `Machine::long_lived`.
    saved: Vec<u64>,
}

struct Machine<'a> {
    kernel: &'a Kernel,
    launch: &'a Launch<'a>,
    memory: Memory<'a>,
    addresses: Vec<u64>,
    /// The values of the work-item that is running.
    registers: Vec<u64>,
    long_lived: Vec<Value>,
    has_barrier: bool,
    edge_arguments: Vec<u64>,
    group_id: [u64; 3],
    timer: GroupTimer,
    since_poll: usize,
    bad_read: Option<BadAccess>,
}

impl Machine<'_> {
    fn run_group(&mut self, group: u64) -> Result<(), Status> {
        self.group_id = self.launch.range.group_id(group);
        self.timer.restart();
        self.poll()?;
        self.memory.clear_local();
        let mut waiting = Vec::new();
        for item in 0..self.launch.range.group_size() as usize {
            self.memory.clear_private(self.private_copy(item));
            waiting.extend(self.run_item(item, Block::ENTRY)?);
        }
        while !waiting.is_empty() {
            for Waiting { item, next, saved } in std::mem::take(&mut waiting) {
                for (value, bits) in self.long_lived.iter().zip(saved) {
                    self.registers[value.index()] = bits;
                }
                waiting.extend(self.run_item(item, next)?);
            }
        }
        Ok(())
    }

    /// Which copy of the private arrays a work-item uses.
    fn private_copy(&self, item: usize) -> usize {
        if self.has_barrier { item } else { 0 }
    }

    fn poll(&mut self) -> Result<(), Status> {
        self.since_poll = 0;
        if self.launch.stop.is_some_and(|stop| stop.load(Ordering::Relaxed)) {
            Err(Status::Stopped)
        } else if self.timer.has_run_out() {
            Err(Status::TimedOut)
        } else {
            Ok(())
        }
    }

    fn get(&self, value: Value) -> u64 {
        self.registers[value.index()]
    }

    /// Runs a work-item until it returns or reaches a barrier.
    fn run_item(&mut self, item: usize, mut block: Block) -> Result<Option<Waiting>, Status> {
        let function = &self.kernel.function;
        loop {
            let data = &function[block];
            self.since_poll += data.instructions.len() + 1;
            if self.since_poll > POLL_INTERVAL {
                self.poll()?;
            }
            for &value in &data.instructions {
                let instruction = &function[value];
                let computed =
                    semantics::compute(function, &instruction.op, instruction.ty, |operand| {
                        Some(self.get(operand))
                    });
                self.registers[value.index()] = match computed {
                    Some(bits) => bits,
                    None => self.execute(&instruction.op, instruction.ty, item)?,
                };
            }
            let next = control::follow(
                function,
                &data.terminator,
                &mut self.registers,
                &mut self.edge_arguments,
            );
            let Some(next) = next else { return Ok(None) };
            block = next;
            if let Terminator::Barrier { .. } = data.terminator {
                let saved = self.long_lived.iter().map(|&value| self.get(value)).collect();
                return Ok(Some(Waiting { item, next: block, saved }));
            }
        }
    }

    /// Runs an operation that needs more than its operands.
    fn execute(&mut self, op: &Op, ty: Type, item: usize) -> Result<u64, Status> {
        if let Some(access) = op.access() {
            return self.access(op, access, ty, item);
        }
        Ok(match *op {
            Op::Argument { index, offset } => self.launch.value(index, offset, ty),
            Op::Address(object) => self.addresses[object.index()],
            Op::Query(query, dimension) => {
                self.launch.range.query(query, dimension, self.group_id, item as u64)
            }
            _ => {
                fence(Ordering::SeqCst);
                0
            }
        })
    }

    fn access(&mut self, op: &Op, access: &Access, ty: Type, item: usize) -> Result<u64, Status> {
        if access.condition.is_some_and(|condition| self.get(condition) == 0) {
            return Ok(0);
        }
        let offset = self.get(access.offset);
        let Some(place) = self.memory.locate(access.object, offset, ty, self.private_copy(item))
        else {
            let bad = BadAccess { object: access.object, offset };
            if self.kernel.fails_if_bad(op) {
                return Err(Status::BadWrite(bad));
            }
            self.bad_read.get_or_insert(bad);
            return Ok(0);
        };
        Ok(match *op {
            Op::Store(_, value) => {
                self.memory.store(place, self.get(value));
                0
            }
            Op::Atomic(op, _, operand) => {
                let operand = self.get(operand);
                self.memory.update(place, |old| semantics::atomic(op, ty, old, operand))
            }
            Op::CompareExchange { expected, new, .. } => {
                let (expected, new) = (self.get(expected), self.get(new));
                self.memory.update(place, |old| if old == expected { new } else { old })
            }
            _ => self.memory.load(place),
        })
    }
}
