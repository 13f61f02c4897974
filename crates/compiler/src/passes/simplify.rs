//! Folds constants and branches, applies algebraic identities, and removes common subexpressions.

use super::edit::{Substitution, take_instructions, with_builder};
use crate::analysis::Dominators;
use crate::ir::{
    BinaryOp, Block, Builder, CastOp, CompareOp, Instruction, Kernel, Op, Terminator, Type, Value,
    semantics,
};
use rustc_hash::FxHashMap;

/// Rebuilds each block of a kernel with reducible control flow. It leaves dead code behind.
pub fn simplify(kernel: &mut Kernel) {
    let dominators = Dominators::new(&kernel.function);
    with_builder(kernel, |builder| {
        let mut simplifier =
            Simplifier { builder, dominators: &dominators, known: FxHashMap::default() };
        let mut substitution = Substitution::default();
        // For each block that is reached: for each parameter, its value if the edges so far agree on it.
        let mut incoming: Vec<Option<Vec<Option<Value>>>> =
            vec![None; simplifier.builder.kernel.function.blocks.len()];
        incoming[0] = Some(Vec::new());
        for &block in dominators.tree_order() {
            let Some(arguments) = incoming[block.index()].take() else { continue };
            if !dominators.predecessors(block).iter().any(|&from| dominators.dominates(block, from))
            {
                for (&parameter, argument) in
                    simplifier.builder.kernel.function[block].parameters.iter().zip(arguments)
                {
                    substitution.insert(parameter, argument.unwrap_or(parameter));
                }
            }
            simplifier.rebuild(block, &mut substitution);
            for edge in simplifier.builder.kernel.function[block].terminator.edges() {
                let first = || edge.arguments.iter().copied().map(Some).collect();
                for (agreed, &argument) in incoming[edge.target.index()]
                    .get_or_insert_with(first)
                    .iter_mut()
                    .zip(&edge.arguments)
                {
                    agreed.take_if(|agreed| *agreed != argument);
                }
            }
        }
    });
}

struct Simplifier<'a> {
    builder: &'a mut Builder,
    dominators: &'a Dominators,
    /// The latest instruction for each pure operation, and its block.
    known: FxHashMap<(Op, Type), (Value, Block)>,
}

impl Simplifier<'_> {
    fn rebuild(&mut self, block: Block, substitution: &mut Substitution) {
        for value in take_instructions(self.builder, block) {
            let Instruction { mut op, ty, location } = self.builder.kernel.function[value];
            op.map_operands(|operand| substitution.resolve(operand));
            self.builder.location = location;
            substitution.insert(value, self.emit(op, ty));
        }
        let mut terminator = std::mem::take(&mut self.builder.kernel.function[block].terminator);
        terminator.map_operands(|operand| substitution.resolve(operand));
        if let Terminator::Branch { condition, edges } = &mut terminator {
            if let Some(bits) = self.builder.as_constant(*condition) {
                terminator = Terminator::Jump(edges[usize::from(bits == 0)].clone());
            } else if let Some((inverse, _)) = self.with_constant(BinaryOp::Xor, *condition) {
                *condition = inverse;
                edges.swap(0, 1);
            }
        }
        self.builder.kernel.function[block].terminator = terminator;
    }

    fn emit(&mut self, mut op: Op, ty: Type) -> Value {
        let function = &self.builder.kernel.function;
        if let Some(bits) =
            semantics::compute(function, &op, ty, |operand| function.constant(operand))
        {
            return self.builder.constant(ty, bits);
        }
        // Constants go last, and other operands in the order of their numbers, so that equal operations look equal.
        let rank = |value: Value| (function.constant(value).is_some(), value);
        match &mut op {
            Op::Binary(op, a, b) if op.is_commutative() && rank(*a) > rank(*b) => {
                std::mem::swap(a, b)
            }
            Op::Compare(op, a, b) if op.is_equality() && rank(*a) > rank(*b) => {
                std::mem::swap(a, b)
            }
            _ => {}
        }
        if let Some(access) = op.access_mut() {
            access.condition.take_if(|condition| function.constant(*condition) == Some(1));
        }
        if let Some(simpler) = self.rewrite(op, ty) {
            return simpler;
        }
        if !op.is_pure() || op.is_leaf() {
            return self.builder.push(op, ty);
        }
        let block = self.builder.current_block();
        if let Some(&(value, defined_in)) = self.known.get(&(op, ty))
            && self.dominators.dominates(defined_in, block)
        {
            return value;
        }
        let value = self.builder.push(op, ty);
        self.known.insert((op, ty), (value, block));
        value
    }

    fn op(&self, value: Value) -> Op {
        self.builder.kernel.function[value].op
    }

    /// The operands of a value that is `op` with a constant as its second operand.
    fn with_constant(&self, op: BinaryOp, value: Value) -> Option<(Value, u64)> {
        match self.op(value) {
            Op::Binary(found, a, b) if found == op => Some((a, self.builder.as_constant(b)?)),
            _ => None,
        }
    }

    fn binary(&mut self, op: BinaryOp, a: Value, b: Value) -> Value {
        self.emit(Op::Binary(op, a, b), self.builder.ty(a))
    }

    fn binary_constant(&mut self, op: BinaryOp, a: Value, bits: u64) -> Value {
        let b = self.builder.constant(self.builder.ty(a), bits);
        self.binary(op, a, b)
    }

    fn not(&mut self, a: Value) -> Value {
        self.binary_constant(BinaryOp::Xor, a, u64::MAX)
    }

    fn rewrite(&mut self, op: Op, ty: Type) -> Option<Value> {
        if let Some(condition) = op.access().and_then(|access| access.condition)
            && self.builder.as_constant(condition) == Some(0)
        {
            return Some(self.builder.constant(ty, 0));
        }
        match op {
            Op::Binary(op, a, b) if !op.is_float() => match self.builder.as_constant(b) {
                Some(bits) => self.rewrite_binary_constant(op, ty, a, bits),
                None => self.rewrite_binary(op, ty, a, b),
            },
            Op::Compare(op, a, b) if !op.is_float() => self.rewrite_compare(op, a, b),
            Op::Cast(op, a) => self.rewrite_cast(op, ty, a),
            Op::Select(condition, a, b) => self.rewrite_select(ty, condition, a, b),
            Op::Load(access) if access.condition.is_none() => {
                let offset = self.builder.as_constant(access.offset)?;
                let bits = self.builder.kernel[access.object].kind.read_constant(offset, ty)?;
                Some(self.builder.constant(ty, bits))
            }
            _ => None,
        }
    }

    fn rewrite_binary_constant(
        &mut self,
        op: BinaryOp,
        ty: Type,
        a: Value,
        bits: u64,
    ) -> Option<Value> {
        use BinaryOp::*;
        let logarithm = u64::from(bits.trailing_zeros());
        let width = u64::from(ty.bits());
        Some(match op {
            Add | Or | Xor | Shl | LShr | AShr if bits == 0 => a,
            SDiv if bits == 1 => a,
            And if bits == ty.mask() => a,
            And | Mul if bits == 0 => self.builder.constant(ty, 0),
            Or if bits == ty.mask() => self.builder.constant(ty, bits),
            Shl | LShr | AShr if bits >= width => self.binary_constant(op, a, bits % width),
            Sub => self.binary_constant(Add, a, bits.wrapping_neg()),
            Mul if bits.is_power_of_two() => self.binary_constant(Shl, a, logarithm),
            UDiv if bits.is_power_of_two() => self.binary_constant(LShr, a, logarithm),
            URem if bits.is_power_of_two() => self.binary_constant(And, a, bits - 1),
            SDiv | SRem if bits.is_power_of_two() && bits > 1 && bits != ty.sign_bit() => {
                // A negative dividend is rounded up first, since a shift alone would round it down.
                let sign = self.binary_constant(AShr, a, width - 1);
                let bias = self.binary_constant(And, sign, bits - 1);
                let biased = self.binary(Add, a, bias);
                if op == SDiv {
                    self.binary_constant(AShr, biased, logarithm)
                } else {
                    let multiple = self.binary_constant(And, biased, bits.wrapping_neg());
                    self.binary(Sub, a, multiple)
                }
            }
            Add | Mul | And | Or | Xor if let Some((inner, first)) = self.with_constant(op, a) => {
                self.binary_constant(op, inner, semantics::binary(op, ty, first, bits))
            }
            Shl | LShr | AShr
                if let Some((inner, first)) = self.with_constant(op, a)
                    && first + bits < width =>
            {
                self.binary_constant(op, inner, first + bits)
            }
            // A constant term moves outward, so that neighbouring addresses share the rest of their computation.
            Shl | Mul
                if ty == Type::I64
                    && let Some((inner, term)) = self.with_constant(Add, a) =>
            {
                let scaled = self.binary_constant(op, inner, bits);
                self.binary_constant(Add, scaled, semantics::binary(op, ty, term, bits))
            }
            Xor if let Op::Compare(compare, x, y) = self.op(a) => {
                let inverse = match compare {
                    CompareOp::Eq => CompareOp::Ne,
                    CompareOp::Ne => CompareOp::Eq,
                    CompareOp::ULt => CompareOp::ULe,
                    CompareOp::ULe => CompareOp::ULt,
                    CompareOp::SLt => CompareOp::SLe,
                    CompareOp::SLe => CompareOp::SLt,
                    CompareOp::FEq | CompareOp::FLt | CompareOp::FLe => return None,
                };
                self.emit(Op::Compare(inverse, y, x), Type::I1)
            }
            _ => return None,
        })
    }

    fn rewrite_binary(&mut self, op: BinaryOp, ty: Type, a: Value, b: Value) -> Option<Value> {
        use BinaryOp::*;
        Some(match op {
            And | Or if a == b => a,
            Sub | Xor if a == b => self.builder.constant(ty, 0),
            Shl | LShr | AShr
                if let Some((count, mask)) = self.with_constant(And, b)
                    && mask == u64::from(ty.bits() - 1) =>
            {
                self.binary(op, a, count)
            }
            Add | Sub if let Some((inner, term)) = self.with_constant(Add, a) => {
                let rest = self.binary(op, inner, b);
                self.binary_constant(Add, rest, term)
            }
            Add | Sub if let Some((inner, term)) = self.with_constant(Add, b) => {
                let rest = self.binary(op, a, inner);
                self.binary_constant(op, rest, term)
            }
            _ => return None,
        })
    }

    fn rewrite_compare(&mut self, op: CompareOp, a: Value, b: Value) -> Option<Value> {
        let ty = self.builder.ty(a);
        if a == b {
            return Some(
                self.builder.constant(Type::I1, u64::from(semantics::compare(op, ty, 0, 0))),
            );
        }
        // C widens truth values to integers and then tests them again.
        let bits = self.builder.as_constant(b)?;
        let (truth, if_true) = match self.op(a) {
            _ if ty == Type::I1 => (a, 1),
            Op::Cast(cast, inner) if self.builder.ty(inner) == Type::I1 => {
                (inner, semantics::cast(cast, Type::I1, ty, 1))
            }
            _ => return None,
        };
        Some(match [if_true, 0].map(|operand| semantics::compare(op, ty, operand, bits)) {
            [true, false] => truth,
            [false, true] => self.not(truth),
            [always, _] => self.builder.constant(Type::I1, u64::from(always)),
        })
    }

    fn rewrite_cast(&mut self, op: CastOp, ty: Type, a: Value) -> Option<Value> {
        use CastOp::*;
        let Op::Cast(first, inner) = self.op(a) else { return None };
        let from = self.builder.ty(inner);
        let combined = match (first, op) {
            (Bitcast, Bitcast) | (ZExt | SExt, Trunc) if from == ty => return Some(inner),
            (ZExt | SExt | Trunc, Trunc) if from.bits() > ty.bits() => Trunc,
            (ZExt, ZExt | SExt | Trunc) | (SExt, SExt | Trunc) => first,
            _ => return None,
        };
        Some(self.emit(Op::Cast(combined, inner), ty))
    }

    fn rewrite_select(&mut self, ty: Type, condition: Value, a: Value, b: Value) -> Option<Value> {
        if let Some(bits) = self.builder.as_constant(condition) {
            return Some(if bits == 0 { b } else { a });
        }
        if let Some((inverse, _)) = self.with_constant(BinaryOp::Xor, condition) {
            return Some(self.emit(Op::Select(inverse, b, a), ty));
        }
        Some(match (self.builder.as_constant(a), self.builder.as_constant(b)) {
            _ if a == b => a,
            (_, Some(0)) if ty == Type::I1 => self.binary(BinaryOp::And, condition, a),
            (Some(1), _) if ty == Type::I1 => self.binary(BinaryOp::Or, condition, b),
            (Some(0), _) if ty == Type::I1 => {
                let inverse = self.not(condition);
                self.binary(BinaryOp::And, inverse, b)
            }
            (Some(1), Some(0)) if ty.is_integer() => {
                self.emit(Op::Cast(CastOp::ZExt, condition), ty)
            }
            (Some(bits), Some(0)) if ty.is_integer() && bits == ty.mask() => {
                self.emit(Op::Cast(CastOp::SExt, condition), ty)
            }
            _ => return None,
        })
    }
}
