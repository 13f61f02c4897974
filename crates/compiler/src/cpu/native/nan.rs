//! Finds where a NaN must be replaced by the IR's one NaN.
//!
//! The processor's arithmetic gives NaNs with other bits. Replacing each result would double the
//! work, so a result stays raw until something can see its bits.

use crate::ir::{CastOp, Function, Op, UnaryOp, Value, semantics};

pub struct NanPlan {
    /// By value: it may hold any NaN where the IR has the one NaN, and the IR has no other there.
    is_raw: Vec<bool>,
    /// By value: its raw operands are replaced before it takes them.
    shows_bits: Vec<bool>,
}

impl NanPlan {
    pub fn new(function: &Function) -> NanPlan {
        let count = function.values.len();
        // The floats whose bits each value takes over, and the reverse.
        let mut sources = vec![Vec::new(); count];
        let mut takers = vec![Vec::new(); count];
        let mut link = |taker: Value, source: Value| {
            if function[source].ty.is_float() {
                sources[taker.index()].push(source);
                takers[source.index()].push(taker);
            }
        };
        for value in function.value_ids().filter(|&value| !is_arithmetic(&function[value].op)) {
            for operand in function[value].op.operands() {
                link(value, operand);
            }
        }
        for edge in function.blocks.iter().flat_map(|block| block.terminator.edges()) {
            for (&parameter, &argument) in
                function[edge.target].parameters.iter().zip(&edge.arguments)
            {
                link(parameter, argument);
            }
        }

        // A choice among raw values and numbers is raw too.
        let is_choice = |value: Value| matches!(function[value].op, Op::Select(..) | Op::Parameter);
        let is_number = |value: Value| {
            let bits = function.constant(value);
            bits.is_some_and(|bits| !semantics::to_float(function[value].ty, bits).is_nan())
                || matches!(function[value].op, Op::Cast(CastOp::SToF | CastOp::UToF, _))
        };
        let mut is_raw = vec![false; count];
        let mut stack = Vec::new();
        for value in function.value_ids().filter(|&value| function[value].ty.is_float()) {
            if is_number(value) {
                continue;
            }
            if is_arithmetic(&function[value].op) || is_choice(value) {
                is_raw[value.index()] = true;
            } else {
                stack.push(value);
            }
        }
        while let Some(value) = stack.pop() {
            for &taker in &takers[value.index()] {
                if std::mem::take(&mut is_raw[taker.index()]) {
                    stack.push(taker);
                }
            }
        }

        let mut shows_bits = vec![false; count];
        stack.extend(function.value_ids().filter(|&value| {
            matches!(function[value].op, Op::Store(..) | Op::Cast(CastOp::Bitcast, _))
        }));
        while let Some(value) = stack.pop() {
            if !std::mem::replace(&mut shows_bits[value.index()], true) {
                stack.extend(sources[value.index()].iter().filter(|it| !is_raw[it.index()]));
            }
        }
        NanPlan { is_raw, shows_bits }
    }

    /// Whether `user`, an instruction or a block parameter, needs the one NaN in `operand`.
    pub fn must_replace(&self, user: Value, operand: Value) -> bool {
        self.shows_bits[user.index()] && self.is_raw[operand.index()]
    }
}

/// Whether an operation treats all NaNs alike.
fn is_arithmetic(op: &Op) -> bool {
    match op {
        Op::Unary(op, _) => !matches!(op, UnaryOp::FNeg | UnaryOp::FAbs),
        Op::Cast(op, _) => *op != CastOp::Bitcast,
        Op::Binary(..) | Op::Compare(..) | Op::Fma(..) => true,
        _ => false,
    }
}
