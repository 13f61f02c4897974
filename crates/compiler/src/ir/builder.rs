//! Builds a kernel, one instruction at a time.

use super::function::{Edge, Location, Terminator};
use super::ids::{Block, Object, Value};
use super::kernel::{Kernel, ObjectKind, Parameter, ParameterKind, Qualifiers};
use super::op::{Access, BinaryOp, CastOp, CompareOp, Op, Query, UnaryOp};
use super::semantics;
use super::types::Type;
use rustc_hash::FxHashMap;

/// Appends instructions to the current block of a kernel, and folds those whose operands are all constants.
///
/// The builder checks no types, and never panics on wrong ones: the verifier finds them.
pub struct Builder {
    pub kernel: Kernel,
    /// The source line that new instructions get.
    pub location: Location,
    block: Block,
    /// The operations without operands, which all go to the entry block, once each.
    leaves: FxHashMap<(Op, Type), Value>,
}

impl Builder {
    /// Starts a kernel without parameters.
    pub fn new(name: &str) -> Builder {
        Builder::resume(Kernel { name: name.to_owned(), ..Kernel::default() })
    }

    /// Goes on with a kernel, at the end of its entry block.
    pub fn resume(kernel: Kernel) -> Builder {
        Builder {
            kernel,
            location: Location::default(),
            block: Block::ENTRY,
            leaves: FxHashMap::default(),
        }
    }

    /// The kernel as it was built. The interpreter runs it as it is; the back ends need it finished by the passes.
    pub fn finish(self) -> Kernel {
        self.kernel
    }

    pub fn ty(&self, value: Value) -> Type {
        self.kernel.function[value].ty
    }

    /// The bits of a value, if it is a constant.
    pub fn as_constant(&self, value: Value) -> Option<u64> {
        self.kernel.function.constant(value)
    }

    /// Appends any instruction.
    pub fn push(&mut self, op: Op, ty: Type) -> Value {
        let function = &mut self.kernel.function;
        let op = semantics::compute(function, &op, ty, |operand| function.constant(operand))
            .map_or(op, Op::Const);
        if op.is_leaf() {
            let op = if let Op::Const(bits) = op { Op::Const(bits & ty.mask()) } else { op };
            return *self.leaves.entry((op, ty)).or_insert_with(|| {
                let value = function.add_value(op, ty, Location::default());
                function[Block::ENTRY].instructions.push(value);
                value
            });
        }
        let value = function.add_value(op, ty, self.location);
        function[self.block].instructions.push(value);
        value
    }

    /// Adds a parameter to the kernel, with its object if it is a pointer, and gives its index.
    pub fn parameter(&mut self, name: &str, kind: ParameterKind) -> u32 {
        let parameter = self.kernel.parameters.len() as u32;
        let (type_name, qualifiers) = (String::new(), Qualifiers::default());
        self.kernel.parameters.push(Parameter {
            name: name.to_owned(),
            type_name,
            qualifiers,
            kind,
        });
        let object = match kind {
            ParameterKind::Value { .. } => return parameter,
            ParameterKind::Global | ParameterKind::Constant => ObjectKind::Buffer { parameter },
            ParameterKind::Local => ObjectKind::LocalArgument { parameter },
        };
        self.kernel.add_object(name, object);
        parameter
    }

    /// Adds a scalar parameter to the kernel, and gives its value.
    pub fn scalar_parameter(&mut self, name: &str, ty: Type) -> Value {
        let index = self.parameter(name, ParameterKind::Value { size: ty.bytes() });
        self.push(Op::Argument { index, offset: 0 }, ty)
    }

    /// Adds a `__global` pointer parameter to the kernel, and gives its object.
    pub fn buffer_parameter(&mut self, name: &str) -> Object {
        self.parameter(name, ParameterKind::Global);
        Object::new(self.kernel.objects.len() - 1)
    }

    /// The constant object with this name and these bytes, which is added unless the kernel has it.
    pub fn table(&mut self, name: &str, bytes: &[u8]) -> Object {
        let kind = ObjectKind::Constant { bytes: bytes.to_vec() };
        let known = self
            .kernel
            .objects
            .iter()
            .position(|object| object.name == name && object.kind == kind);
        known.map_or_else(|| self.kernel.add_object(name, kind), Object::new)
    }

    /// A constant of any type, from its bits. Those above the type's width are dropped.
    pub fn constant(&mut self, ty: Type, bits: u64) -> Value {
        self.push(Op::Const(bits), ty)
    }

    pub fn int(&mut self, ty: Type, number: i64) -> Value {
        self.constant(ty, number as u64)
    }

    /// The `F32` or `F64` that is nearest to `number`.
    pub fn float(&mut self, ty: Type, number: f64) -> Value {
        self.constant(ty, semantics::from_float(ty, number))
    }

    pub fn query(&mut self, query: Query, dimension: u8) -> Value {
        self.push(Op::Query(query, dimension), Type::I64)
    }

    pub fn unary(&mut self, op: UnaryOp, a: Value) -> Value {
        self.push(Op::Unary(op, a), self.ty(a))
    }

    pub fn binary(&mut self, op: BinaryOp, a: Value, b: Value) -> Value {
        self.push(Op::Binary(op, a, b), self.ty(a))
    }

    /// A binary operation whose second operand is the constant with these bits.
    pub fn binary_constant(&mut self, op: BinaryOp, a: Value, bits: u64) -> Value {
        let b = self.constant(self.ty(a), bits);
        self.binary(op, a, b)
    }

    pub fn compare(&mut self, op: CompareOp, a: Value, b: Value) -> Value {
        self.push(Op::Compare(op, a, b), Type::I1)
    }

    /// A comparison whose second operand is the constant with these bits.
    pub fn compare_constant(&mut self, op: CompareOp, a: Value, bits: u64) -> Value {
        let b = self.constant(self.ty(a), bits);
        self.compare(op, a, b)
    }

    /// Flips each bit of an integer.
    pub fn not(&mut self, a: Value) -> Value {
        self.binary_constant(BinaryOp::Xor, a, u64::MAX)
    }

    /// A cast, or `a` itself if it has that type already.
    pub fn cast(&mut self, op: CastOp, a: Value, to: Type) -> Value {
        if self.ty(a) == to { a } else { self.push(Op::Cast(op, a), to) }
    }

    /// Extends or truncates an integer.
    pub fn resize(&mut self, a: Value, to: Type, signed: bool) -> Value {
        let extend = if signed { CastOp::SExt } else { CastOp::ZExt };
        self.cast(if to.bits() < self.ty(a).bits() { CastOp::Trunc } else { extend }, a, to)
    }

    pub fn fma(&mut self, a: Value, b: Value, c: Value) -> Value {
        self.push(Op::Fma(a, b, c), self.ty(a))
    }

    pub fn select(&mut self, condition: Value, if_true: Value, if_false: Value) -> Value {
        match self.as_constant(condition) {
            Some(0) => if_false,
            Some(_) => if_true,
            None => self.push(Op::Select(condition, if_true, if_false), self.ty(if_true)),
        }
    }

    /// The place of element `index`, an unsigned integer of any width, in an array of `ty`.
    pub fn element(&mut self, object: Object, ty: Type, index: Value) -> Access {
        let index = self.resize(index, Type::I64, false);
        Access::new(
            object,
            self.binary_constant(BinaryOp::Shl, index, u64::from(ty.bytes().ilog2())),
        )
    }

    pub fn load(&mut self, access: Access, ty: Type) -> Value {
        self.push(Op::Load(access), ty)
    }

    pub fn store(&mut self, access: Access, value: Value) {
        self.push(Op::Store(access, value), self.ty(value));
    }

    pub fn current_block(&self) -> Block {
        self.block
    }

    /// Adds a block with parameters of these types, and gives it and them. It returns until it is terminated.
    pub fn add_block(&mut self, types: &[Type]) -> (Block, Vec<Value>) {
        let function = &mut self.kernel.function;
        let block = function.add_block();
        (block, types.iter().map(|&ty| function.add_parameter(block, ty)).collect())
    }

    pub fn switch_to(&mut self, block: Block) {
        self.block = block;
    }

    /// Ends the current block.
    pub fn terminate(&mut self, terminator: Terminator) {
        let block = &mut self.kernel.function[self.block];
        block.terminator = terminator;
        block.location = self.location;
    }

    pub fn jump(&mut self, target: Block, arguments: &[Value]) {
        self.terminate(Terminator::Jump(Edge { target, arguments: arguments.to_vec() }));
    }

    /// Ends the current block with a branch to two new blocks, and gives them, the one for true first.
    pub fn branch(&mut self, condition: Value) -> [Block; 2] {
        let blocks = [self.kernel.function.add_block(), self.kernel.function.add_block()];
        self.terminate(Terminator::Branch { condition, edges: blocks.map(Edge::to) });
        blocks
    }

    /// Ends the current block with a barrier, and goes on in a new one.
    pub fn barrier(&mut self, global: bool) {
        let next = self.kernel.function.add_block();
        self.terminate(Terminator::Barrier { global, next: Edge::to(next) });
        self.switch_to(next);
    }

    fn add_block_like(&mut self, values: &[Value]) -> (Block, Vec<Value>) {
        let types: Vec<Type> = values.iter().map(|&value| self.ty(value)).collect();
        self.add_block(&types)
    }

    /// Builds `if condition { then } else { otherwise }`, and gives the values of the side that runs.
    pub fn if_else(
        &mut self,
        condition: Value,
        then: impl FnOnce(&mut Builder) -> Vec<Value>,
        otherwise: impl FnOnce(&mut Builder) -> Vec<Value>,
    ) -> Vec<Value> {
        let [then_block, otherwise_block] = self.branch(condition);
        self.switch_to(then_block);
        let values = then(self);
        let (merge, results) = self.add_block_like(&values);
        self.jump(merge, &values);
        self.switch_to(otherwise_block);
        let values = otherwise(self);
        self.jump(merge, &values);
        self.switch_to(merge);
        results
    }

    /// Builds `state = initial; while condition(state) { state = body(state) }`, and gives the last state.
    pub fn while_loop(
        &mut self,
        initial: &[Value],
        condition: impl FnOnce(&mut Builder, &[Value]) -> Value,
        body: impl FnOnce(&mut Builder, &[Value]) -> Vec<Value>,
    ) -> Vec<Value> {
        let (header, state) = self.add_block_like(initial);
        self.jump(header, initial);
        self.switch_to(header);
        let again = condition(self, &state);
        let [body_block, exit] = self.branch(again);
        self.switch_to(body_block);
        let next = body(self, &state);
        self.jump(header, &next);
        self.switch_to(exit);
        state
    }
}
