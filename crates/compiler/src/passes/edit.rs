//! Changes that several passes make to a function.

use crate::ir::{Block, Builder, Edge, Function, Kernel, Terminator, Value};

/// Values that stand for other values, until `apply` rewrites their uses.
#[derive(Default)]
pub struct Substitution {
    replacements: Vec<Option<Value>>,
}

impl Substitution {
    pub fn insert(&mut self, old: Value, new: Value) {
        let new = self.resolve(new);
        if self.replacements.len() <= old.index() {
            self.replacements.resize(old.index() + 1, None);
        }
        if old != new {
            self.replacements[old.index()] = Some(new);
        }
    }

    pub fn resolve(&mut self, value: Value) -> Value {
        let mut last = value;
        while let Some(&Some(next)) = self.replacements.get(last.index()) {
            last = next;
        }
        let mut current = value;
        while current != last {
            current = self.replacements[current.index()].replace(last).unwrap_or(last);
        }
        last
    }

    pub fn apply(&mut self, function: &mut Function) {
        for instruction in &mut function.values {
            instruction.op.map_operands(|operand| self.resolve(operand));
        }
        for block in &mut function.blocks {
            block.terminator.map_operands(|operand| self.resolve(operand));
        }
    }
}

/// Lends a kernel to a builder. A pass that rebuilds the entry block must do so before any other, since the builder
/// appends constants there.
pub fn with_builder<T>(kernel: &mut Kernel, edit: impl FnOnce(&mut Builder) -> T) -> T {
    let mut builder = Builder::resume(std::mem::take(kernel));
    let result = edit(&mut builder);
    *kernel = builder.finish();
    result
}

/// Empties a block so that the builder can fill it again, and gives the instructions that it had.
pub fn take_instructions(builder: &mut Builder, block: Block) -> Vec<Value> {
    builder.switch_to(block);
    std::mem::take(&mut builder.kernel.function[block].instructions)
}

/// Puts an instruction from `take_instructions` back.
pub fn keep(builder: &mut Builder, value: Value) {
    let block = builder.current_block();
    builder.kernel.function[block].instructions.push(value);
}

/// The edges from one block to another.
pub fn edges_between(
    function: &mut Function,
    from: Block,
    to: Block,
) -> impl Iterator<Item = &mut Edge> {
    function[from].terminator.edges_mut().iter_mut().filter(move |edge| edge.target == to)
}

/// Leads the edges from `sources` to `target` through a new block.
pub fn insert_block(function: &mut Function, sources: &[Block], target: Block) {
    let block = function.add_block();
    let mut arguments = Vec::new();
    for parameter in function[target].parameters.clone() {
        arguments.push(function.add_parameter(block, function[parameter].ty));
    }
    function[block].terminator = Terminator::Jump(Edge { target, arguments });
    for &source in sources {
        function[block].location = function[source].location;
        for edge in edges_between(function, source, target) {
            edge.target = block;
        }
    }
}

/// Keeps only the blocks in `order` and their values, and numbers both in that order.
pub fn renumber(function: &mut Function, order: &[Block]) {
    let mut new_blocks = vec![Block::ENTRY; function.blocks.len()];
    let mut new_values = vec![Value(0); function.values.len()];
    let mut values = Vec::new();
    let mut blocks = Vec::with_capacity(order.len());
    for (index, &block) in order.iter().enumerate() {
        new_blocks[block.index()] = Block::new(index);
        let mut data = std::mem::take(&mut function[block]);
        for value in data.parameters.iter_mut().chain(&mut data.instructions) {
            new_values[value.index()] = Value::new(values.len());
            values.push(function[*value]);
            *value = new_values[value.index()];
        }
        blocks.push(data);
    }
    for instruction in &mut values {
        instruction.op.map_operands(|operand| new_values[operand.index()]);
    }
    for block in &mut blocks {
        block.terminator.map_operands(|operand| new_values[operand.index()]);
        for edge in block.terminator.edges_mut() {
            edge.target = new_blocks[edge.target.index()];
        }
    }
    *function = Function { values, blocks };
}
