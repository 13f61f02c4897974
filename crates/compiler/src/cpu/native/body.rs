//! Translates the blocks of a kernel, for one gang, in the order of its schedule.
//!
//! Each block has a variable with the mask of the lanes that wait at it, and variables for its
//! parameters. An edge assigns them for the lanes that take it.

use super::barrier::Barrier;
use super::blocks::{cold_block, enter, jump, jump_if, require};
use super::context::Field;
use super::memory::{GangAccess, SCRATCH_SIZE};
use super::objects::Objects;
use super::schedule::Schedule;
use super::shape::Shape;
use super::values::Values;
use super::vector::{self, CHECKED};
use crate::ir::{Block, Edge, Function, Op, Terminator};
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{self as clif, InstBuilder, StackSlotData, StackSlotKind, types};
use cranelift_frontend::{FunctionBuilder, Variable};
use rustc_hash::FxHashMap;

/// The number of loop iterations between two calls of the watchdog.
pub const FUEL: u64 = 8192;

/// What the code around the gang provides.
pub struct Surroundings {
    /// The lanes that have a work-item.
    pub mask: clif::Value,
    pub frame: clif::Value,
    /// Where the gang goes when all its lanes have returned.
    pub returned: clif::Block,
    /// The block that ends the call.
    pub exit: clif::Block,
    /// The address and the signature of the function that calls the watchdog.
    pub watchdog: (i64, clif::SigRef),
}

/// What stands for one block of the kernel.
struct Target {
    /// Skips the block if no lane waits there.
    test: Option<clif::Block>,
    body: clif::Block,
    /// The blocks whose variables are declared at the end of this one.
    children: Vec<Block>,
    is_header: bool,
}

/// What the lanes that are sent to a block leave for it.
struct Incoming {
    mask: Variable,
    /// For each parameter, the variables for its parts.
    parameters: Vec<Vec<Variable>>,
}

/// Variables that can be used again. Cranelift keeps a table of all blocks for each variable, so
/// new ones for each block would take quadratic memory.
#[derive(Default)]
struct VariablePool {
    free: FxHashMap<clif::Type, Vec<Variable>>,
    types: SecondaryMap<Variable, clif::Type>,
}

impl VariablePool {
    /// Gives a variable that holds zero. Without a definition it would be alive around outer loops.
    fn take(&mut self, b: &mut FunctionBuilder, ty: clif::Type) -> Variable {
        let variable = self.free.entry(ty).or_default().pop().unwrap_or_else(|| b.declare_var(ty));
        self.types[variable] = ty;
        let zero = vector::zero(b, ty);
        b.def_var(variable, zero);
        variable
    }

    fn give_back(&mut self, incoming: Incoming) {
        for variable in incoming.parameters.into_iter().flatten().chain([incoming.mask]) {
            self.free.entry(self.types[variable]).or_default().push(variable);
        }
    }
}

struct Body<'a, 'k> {
    function: &'k Function,
    schedule: &'a Schedule,
    values: Values<'k>,
    objects: &'a mut Objects<'k>,
    surroundings: &'a Surroundings,
    targets: Vec<Target>,
    /// Has each block to which lanes can be sent from the current one.
    incoming: FxHashMap<Block, Incoming>,
    variables: VariablePool,
    scratch: clif::StackSlot,
    fuel: Variable,
    barriers: Vec<Barrier>,
}

/// Emits the gang's code from the current block on. `values` has the operations without operands.
pub fn emit<'k>(
    b: &mut FunctionBuilder,
    schedule: &Schedule,
    values: Values<'k>,
    objects: &mut Objects<'k>,
    surroundings: &Surroundings,
) -> Vec<Barrier> {
    let function = values.function;
    let mut targets = Vec::new();
    for block in function.block_ids() {
        targets.push(Target {
            test: schedule.may_be_empty[block.index()].then(|| b.create_block()),
            body: b.create_block(),
            children: Vec::new(),
            is_header: false,
        });
    }
    for block in function.block_ids().skip(1) {
        targets[schedule.parents[block.index()].index()].children.push(block);
        for header in function[block].terminator.successors().filter(|&target| target <= block) {
            targets[header.index()].is_header = true;
        }
    }
    let scratch =
        b.create_sized_stack_slot(StackSlotData::new(StackSlotKind::ExplicitSlot, SCRATCH_SIZE, 4));
    let mut body = Body {
        function,
        schedule,
        values,
        objects,
        surroundings,
        targets,
        incoming: FxHashMap::default(),
        variables: VariablePool::default(),
        scratch,
        fuel: b.declare_var(types::I64),
        barriers: Vec::new(),
    };

    body.load_fuel(b);
    body.declare(b, Block::ENTRY);
    b.def_var(body.incoming[&Block::ENTRY].mask, surroundings.mask);
    jump(b, body.targets[0].body, &[]);
    for &block in &schedule.order {
        body.block(b, block);
    }
    body.barriers
}

impl Body<'_, '_> {
    fn block(&mut self, b: &mut FunctionBuilder, block: Block) {
        let (target, incoming) = (&self.targets[block.index()], &self.incoming[&block]);
        if let Some(test) = target.test {
            b.switch_to_block(test);
            if !target.is_header {
                b.seal_block(test);
            }
            let mask = b.use_var(incoming.mask);
            jump_if(b, mask, target.body, &[]);
            self.go_on(b, block, &[]);
        }
        b.switch_to_block(target.body);
        if !target.is_header {
            b.seal_block(target.body);
        }
        let mask = b.use_var(incoming.mask);
        for (&parameter, variables) in
            self.function[block].parameters.iter().zip(&incoming.parameters)
        {
            let list = variables.iter().map(|&variable| b.use_var(variable)).collect();
            self.values.define_flat(b, parameter, list);
        }
        if !target.is_header {
            self.release(block);
        }

        for &instruction in &self.function[block].instructions {
            let (op, ty) = (self.function[instruction].op, self.function[instruction].ty);
            if let Some(&access) = op.access() {
                let (values, objects, scratch) = (&self.values, &mut *self.objects, self.scratch);
                let result =
                    GangAccess { values, objects, scratch, instruction, access, ty }.emit(b, mask);
                self.values.define(b, instruction, result);
            } else if op == Op::Fence {
                b.ins().fence();
            } else if !op.is_leaf() {
                self.values.compute(b, instruction);
            }
        }

        for child in self.targets[block.index()].children.clone() {
            self.declare(b, child);
        }
        self.terminator(b, block, mask);
        for header in self.function[block].terminator.successors().filter(|&it| it <= block) {
            let target = &self.targets[header.index()];
            for entry in target.test.into_iter().chain([target.body]) {
                b.seal_block(entry);
            }
            self.release(header);
        }
    }

    /// Gives a block its variables, with no lane waiting.
    fn declare(&mut self, b: &mut FunctionBuilder, block: Block) {
        let mut parameters = Vec::new();
        for &parameter in &self.function[block].parameters {
            let types = self.values.flat_types(parameter);
            parameters.push(types.into_iter().map(|ty| self.variables.take(b, ty)).collect());
        }
        self.incoming
            .insert(block, Incoming { mask: self.variables.take(b, types::I32), parameters });
    }

    /// Takes back the variables of a block to which no more edges lead.
    fn release(&mut self, block: Block) {
        if let Some(incoming) = self.incoming.remove(&block) {
            self.variables.give_back(incoming);
        }
    }

    fn terminator(&mut self, b: &mut FunctionBuilder, block: Block, mask: clif::Value) {
        let terminator = &self.function[block].terminator;
        match terminator {
            Terminator::Return => self.go_on(b, block, &[]),
            Terminator::Jump(edge) => self.take(b, block, edge, mask),
            Terminator::Barrier { next, .. } => {
                self.barrier(b);
                self.take(b, block, next, mask);
            }
            Terminator::Branch { condition, edges } if self.schedule.is_divergent(terminator) => {
                let taken = self.values.restrict(b, mask, *condition);
                let others = b.ins().bxor(mask, taken);
                for (edge, lanes) in edges.iter().zip([taken, others]) {
                    self.send_some(b, block, edge, lanes);
                }
                self.go_on(b, block, &[edges[0].target, edges[1].target]);
            }
            Terminator::Branch { condition, edges } => {
                let (condition, otherwise) = (self.values.base(b, *condition), b.create_block());
                require(b, condition, otherwise);
                self.take(b, block, &edges[0], mask);
                enter(b, otherwise);
                self.take(b, block, &edges[1], mask);
            }
        }
    }

    /// Sends all active lanes along an edge.
    fn take(&self, b: &mut FunctionBuilder, block: Block, edge: &Edge, mask: clif::Value) {
        self.send(b, block, edge, mask);
        self.go_on(b, block, &[edge.target]);
    }

    /// Sends lanes along an edge, where there may be none.
    fn send_some(&self, b: &mut FunctionBuilder, block: Block, edge: &Edge, lanes: clif::Value) {
        // An exit of a loop is taken in few iterations, so the others skip its selects.
        let parent = self.schedule.parents[edge.target.index()];
        let first_sibling = self.targets[parent.index()].children[0];
        let is_exit = self.targets[first_sibling.index()].is_header;
        if edge.target <= block || !is_exit || edge.arguments.is_empty() {
            return self.send(b, block, edge, lanes);
        }
        let done = b.create_block();
        require(b, lanes, done);
        self.send(b, block, edge, lanes);
        jump(b, done, &[]);
        enter(b, done);
    }

    fn send(&self, b: &mut FunctionBuilder, block: Block, edge: &Edge, lanes: clif::Value) {
        let target = &self.incoming[&edge.target];
        let parameters = &self.function[edge.target].parameters;
        let mut is_sent = None;
        if self.schedule.is_waiting(block, edge.target) {
            let earlier = b.use_var(target.mask);
            let all = b.ins().bor(earlier, lanes);
            b.def_var(target.mask, all);
            is_sent = Some(vector::from_mask(b, self.values.lanes, lanes));
        } else {
            b.def_var(target.mask, lanes);
        }
        for (index, &parameter) in parameters.iter().enumerate() {
            let variables = &target.parameters[index];
            let mut list = self.values.flatten(b, parameter, edge.arguments[index]);
            if let Some(is_sent) = &is_sent {
                debug_assert_eq!(self.values.shape(parameter), Shape::Varying);
                let earlier: Vec<_> = variables.iter().map(|&it| b.use_var(it)).collect();
                list = vector::select(b, self.values.ty(parameter), is_sent, &list, &earlier);
            }
            for (&variable, part) in variables.iter().zip(list) {
                b.def_var(variable, part);
            }
        }
    }

    /// Jumps to the earliest block at which lanes may wait, now that some were sent to `targets`.
    fn go_on(&self, b: &mut FunctionBuilder, block: Block, targets: &[Block]) {
        let Some(next) = self.schedule.next(block, targets) else {
            self.store_fuel(b);
            jump(b, self.surroundings.returned, &[]);
            return;
        };
        if next <= block && targets.contains(&next) {
            self.count_iteration(b);
        }
        let target = &self.targets[next.index()];
        jump(b, target.test.filter(|_| targets != [next]).unwrap_or(target.body), &[]);
    }

    fn count_iteration(&self, b: &mut FunctionBuilder) {
        let (empty, done) = (cold_block(b), b.create_block());
        let fuel = b.use_var(self.fuel);
        let fuel = b.ins().iadd_imm_s(fuel, -1);
        b.def_var(self.fuel, fuel);
        b.ins().brif(fuel, done, &[], empty, &[]);

        enter(b, empty);
        let (address, signature) = self.surroundings.watchdog;
        let address = b.ins().iconst(types::I64, address);
        b.ins().call_indirect(signature, address, &[self.objects.context.pointer]);
        let is_interrupted = self.objects.context.get(b, Field::IsInterrupted);
        jump_if(b, is_interrupted, self.surroundings.exit, &[]);
        let fuel = b.ins().iconst(types::I64, FUEL as i64);
        b.def_var(self.fuel, fuel);
        jump(b, done, &[]);
        enter(b, done);
    }

    fn barrier(&mut self, b: &mut FunctionBuilder) {
        let state = b.ins().iconst(types::I64, self.barriers.len() as i64 + 1);
        b.ins().store(CHECKED, state, self.surroundings.frame, 0);
        self.objects.context.set(b, Field::IsWaiting, state);
        self.store_fuel(b);
        let resume = b.create_block();
        self.barriers.push(Barrier { jump: jump(b, resume, &[]), resume });
        enter(b, resume);
        self.load_fuel(b);
    }

    fn load_fuel(&self, b: &mut FunctionBuilder) {
        let fuel = self.objects.context.get(b, Field::Fuel);
        b.def_var(self.fuel, fuel);
    }

    fn store_fuel(&self, b: &mut FunctionBuilder) {
        let fuel = b.use_var(self.fuel);
        self.objects.context.set(b, Field::Fuel, fuel);
    }
}
