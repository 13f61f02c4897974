//! Evaluates a function of scalars, for testing code that is built with the IR builder.

use super::control;
use crate::ir::{Block, Kernel, Op, Value, semantics};

/// Runs a well-typed kernel, finished or not, that has only scalar parameters and reads only constant objects.
/// It may have branches and loops.
pub struct Evaluator {
    kernel: Kernel,
    registers: Vec<u64>,
    edge_arguments: Vec<u64>,
}

impl Evaluator {
    pub fn new(kernel: Kernel) -> Evaluator {
        Evaluator {
            registers: vec![0; kernel.function.values.len()],
            edge_arguments: Vec::new(),
            kernel,
        }
    }

    /// Runs the kernel with the bits of each parameter. Operations that need a launch give zero.
    pub fn run(&mut self, arguments: &[u64]) -> &Evaluator {
        let function = &self.kernel.function;
        let mut block = Block::ENTRY;
        loop {
            for &value in &function[block].instructions {
                let instruction = &function[value];
                let result = match instruction.op {
                    Op::Argument { index, .. } => {
                        arguments.get(index as usize).map(|bits| bits & instruction.ty.mask())
                    }
                    Op::Load(access)
                        if access.condition.is_none_or(|condition| self.get(condition) != 0) =>
                    {
                        self.kernel[access.object]
                            .kind
                            .read_constant(self.get(access.offset), instruction.ty)
                    }
                    ref op => semantics::compute(function, op, instruction.ty, |operand| {
                        Some(self.get(operand))
                    }),
                };
                self.registers[value.index()] = result.unwrap_or(0);
            }
            let next = control::follow(
                function,
                &function[block].terminator,
                &mut self.registers,
                &mut self.edge_arguments,
            );
            let Some(next) = next else { return self };
            block = next;
        }
    }

    /// The bits that a value last had.
    pub fn get(&self, value: Value) -> u64 {
        self.registers[value.index()]
    }
}
