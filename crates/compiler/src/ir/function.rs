//! A control-flow graph of instructions.

use super::ids::{Block, Value};
use super::op::Op;
use super::types::Type;
use serde::{Deserialize, Serialize};
use std::ops::{Index, IndexMut};

/// The source line that an instruction came from.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Location {
    /// An index into `Kernel::files`. It means nothing if `line` is 0.
    pub file: u32,
    /// Counts from 1, and is 0 if the line is not known.
    pub line: u32,
}

/// An instruction or a block parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Instruction {
    pub op: Op,
    pub ty: Type,
    pub location: Location,
}

/// A transfer of control, with a value for each parameter of its target. All are assigned at once.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Edge {
    pub target: Block,
    pub arguments: Vec<Value>,
}

impl Edge {
    /// An edge to a block without parameters.
    pub fn to(target: Block) -> Edge {
        Edge { target, arguments: Vec::new() }
    }
}

/// How a block ends.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Terminator {
    /// The work-item is finished.
    #[default]
    Return,
    Jump(Edge),
    /// Takes the first edge if `condition`, an `I1`, is true, and otherwise the second.
    Branch {
        condition: Value,
        edges: [Edge; 2],
    },
    /// Waits until each item of the work-group has reached some barrier or has returned. After it, the group's
    /// earlier stores to local memory are visible to the whole group, and with `global` also those to buffers.
    Barrier {
        global: bool,
        next: Edge,
    },
}

impl Terminator {
    pub fn edges(&self) -> &[Edge] {
        match self {
            Terminator::Return => &[],
            Terminator::Jump(next) | Terminator::Barrier { next, .. } => std::slice::from_ref(next),
            Terminator::Branch { edges, .. } => edges,
        }
    }

    pub fn edges_mut(&mut self) -> &mut [Edge] {
        match self {
            Terminator::Return => &mut [],
            Terminator::Jump(next) | Terminator::Barrier { next, .. } => std::slice::from_mut(next),
            Terminator::Branch { edges, .. } => edges,
        }
    }

    pub fn successors(&self) -> impl DoubleEndedIterator<Item = Block> + '_ {
        self.edges().iter().map(|edge| edge.target)
    }

    pub fn condition(&self) -> Option<Value> {
        match self {
            Terminator::Branch { condition, .. } => Some(*condition),
            _ => None,
        }
    }

    /// The condition, if any, and the arguments of the edges.
    pub fn operands(&self) -> impl Iterator<Item = Value> + '_ {
        self.condition()
            .into_iter()
            .chain(self.edges().iter().flat_map(|edge| edge.arguments.iter().copied()))
    }

    pub fn map_operands(&mut self, mut replace: impl FnMut(Value) -> Value) {
        if let Terminator::Branch { condition, .. } = self {
            *condition = replace(*condition);
        }
        for edge in self.edges_mut() {
            for argument in &mut edge.arguments {
                *argument = replace(*argument);
            }
        }
    }
}

/// The contents of a basic block.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct BlockData {
    pub parameters: Vec<Value>,
    /// In the order in which they run.
    pub instructions: Vec<Value>,
    pub terminator: Terminator,
    /// The source line of the terminator.
    pub location: Location,
}

impl BlockData {
    /// The parameters, and then the instructions.
    pub fn values(&self) -> impl Iterator<Item = Value> + '_ {
        self.parameters.iter().chain(&self.instructions).copied()
    }
}

/// The code of a kernel. Index it with a [`Value`] or a [`Block`].
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Function {
    /// In a finished kernel, each of these is in exactly one block, and they are numbered in the order of the blocks.
    pub values: Vec<Instruction>,
    pub blocks: Vec<BlockData>,
}

impl Default for Function {
    /// A function that returns at once.
    fn default() -> Function {
        Function { values: Vec::new(), blocks: vec![BlockData::default()] }
    }
}

impl Function {
    pub fn block_ids(&self) -> impl DoubleEndedIterator<Item = Block> + use<> {
        (0..self.blocks.len()).map(Block::new)
    }

    pub fn value_ids(&self) -> impl DoubleEndedIterator<Item = Value> + use<> {
        (0..self.values.len()).map(Value::new)
    }

    /// The bits of a value, if it is a constant.
    pub fn constant(&self, value: Value) -> Option<u64> {
        match self[value].op {
            Op::Const(bits) => Some(bits),
            _ => None,
        }
    }

    /// Adds an empty block that returns.
    pub fn add_block(&mut self) -> Block {
        self.blocks.push(BlockData::default());
        Block::new(self.blocks.len() - 1)
    }

    /// Adds a value that is not yet in any block.
    pub fn add_value(&mut self, op: Op, ty: Type, location: Location) -> Value {
        self.values.push(Instruction { op, ty, location });
        Value::new(self.values.len() - 1)
    }

    /// Adds a parameter to a block. The caller adds an argument to each edge that leads there.
    pub fn add_parameter(&mut self, block: Block, ty: Type) -> Value {
        let value = self.add_value(Op::Parameter, ty, Location::default());
        self[block].parameters.push(value);
        value
    }

    /// For each block, the blocks with an edge to it, once for each edge.
    pub fn predecessors(&self) -> Vec<Vec<Block>> {
        let mut predecessors = vec![Vec::new(); self.blocks.len()];
        for block in self.block_ids() {
            for successor in self[block].terminator.successors() {
                predecessors[successor.index()].push(block);
            }
        }
        predecessors
    }

    /// For each value, the block that defines it. A value that is in no block gets the entry block.
    pub fn defining_blocks(&self) -> Vec<Block> {
        let mut blocks = vec![Block::ENTRY; self.values.len()];
        for block in self.block_ids() {
            for value in self[block].values() {
                blocks[value.index()] = block;
            }
        }
        blocks
    }
}

impl Index<Value> for Function {
    type Output = Instruction;

    fn index(&self, value: Value) -> &Instruction {
        &self.values[value.index()]
    }
}

impl IndexMut<Value> for Function {
    fn index_mut(&mut self, value: Value) -> &mut Instruction {
        &mut self.values[value.index()]
    }
}

impl Index<Block> for Function {
    type Output = BlockData;

    fn index(&self, block: Block) -> &BlockData {
        &self.blocks[block.index()]
    }
}

impl IndexMut<Block> for Function {
    fn index_mut(&mut self, block: Block) -> &mut BlockData {
        &mut self.blocks[block.index()]
    }
}
