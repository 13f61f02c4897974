//! The IR's integer operations as nodes of the graph.

use super::graph::{Graph, Node, Operation, low_bits};
use crate::ir::{BinaryOp, CastOp, CompareOp, Op, UnaryOp};

/// Builds `op` on these operands, for a result of `width` bits. Gives `None` for floating-point arithmetic, division
/// and whatever is not arithmetic.
pub fn lower(graph: &mut Graph, op: &Op, operands: &[Node], width: u32) -> Option<Node> {
    Some(match (*op, operands) {
        (Op::Const(bits), _) => graph.constant(width, bits),
        (Op::Unary(UnaryOp::Clz, _), &[a]) => leading_zeros(graph, a),
        (Op::Unary(UnaryOp::Popcount, _), &[a]) => population_count(graph, a),
        (Op::Binary(op, ..), &[a, b]) => binary(graph, op, a, b)?,
        (Op::Compare(op, ..), &[a, b]) => compare(graph, op, a, b)?,
        (Op::Cast(CastOp::ZExt | CastOp::Trunc | CastOp::Bitcast, _), &[a]) => {
            graph.resize(a, width)
        }
        (Op::Cast(CastOp::SExt, _), &[a]) => graph.sign_extend(a, width),
        (Op::Select(..), &[condition, a, b]) => graph.select(condition, a, b),
        _ => return None,
    })
}

fn binary(graph: &mut Graph, op: BinaryOp, a: Node, b: Node) -> Option<Node> {
    let shift = |graph: &mut Graph, shift: Operation| {
        let count = graph.and_constant(b, u64::from(graph[a].width - 1));
        graph.shift(shift, a, count)
    };
    Some(match op {
        BinaryOp::Add => graph.add(a, b),
        BinaryOp::Sub => graph.sub(a, b),
        BinaryOp::Mul => graph.mul(a, b),
        BinaryOp::UMulHigh => high_product(graph, a, b),
        BinaryOp::And => graph.and(a, b),
        BinaryOp::Or => graph.or(a, b),
        BinaryOp::Xor => graph.xor(a, b),
        BinaryOp::Shl => shift(graph, Operation::Shl),
        BinaryOp::LShr => shift(graph, Operation::LShr),
        BinaryOp::AShr => shift(graph, Operation::AShr),
        _ => return None,
    })
}

/// The upper half of the unsigned product.
fn high_product(graph: &mut Graph, a: Node, b: Node) -> Node {
    let width = graph[a].width;
    if width <= 32 {
        let (a, b) = (graph.resize(a, 2 * width), graph.resize(b, 2 * width));
        let product = graph.mul(a, b);
        return graph.field(product, width, width);
    }
    let halves =
        |graph: &mut Graph, x| (graph.and_constant(x, low_bits(32)), graph.shift_right(x, 32));
    let multiply_add = |graph: &mut Graph, x, y, addend| {
        let product = graph.mul(x, y);
        graph.add(product, addend)
    };
    // No sum overflows, since each is a product of two halves plus at most two more.
    let ((a_low, a_high), (b_low, b_high)) = (halves(graph, a), halves(graph, b));
    let lowest = graph.mul(a_low, b_low);
    let carry = graph.shift_right(lowest, 32);
    let first_middle = multiply_add(graph, a_high, b_low, carry);
    let (middle_low, first_carry) = halves(graph, first_middle);
    let second_middle = multiply_add(graph, a_low, b_high, middle_low);
    let second_carry = graph.shift_right(second_middle, 32);
    let carries = graph.add(first_carry, second_carry);
    multiply_add(graph, a_high, b_high, carries)
}

fn compare(graph: &mut Graph, op: CompareOp, mut a: Node, mut b: Node) -> Option<Node> {
    let width = graph[a].width;
    let can_be_negative = graph[a].significant_bits().max(graph[b].significant_bits()) == width;
    if matches!(op, CompareOp::SLt | CompareOp::SLe) && can_be_negative {
        a = flip_sign(graph, a);
        b = flip_sign(graph, b);
    }
    let (holds, is_inverted) = match op {
        CompareOp::Eq => (graph.equal(a, b), false),
        CompareOp::Ne => (graph.equal(a, b), true),
        CompareOp::ULt | CompareOp::SLt => (graph.below(a, b), false),
        CompareOp::ULe | CompareOp::SLe => (graph.below(b, a), true),
        CompareOp::FEq | CompareOp::FLt | CompareOp::FLe => return None,
    };
    Some(if is_inverted { graph.not(holds) } else { holds })
}

/// Turns the order of signed numbers into that of unsigned ones.
pub fn flip_sign(graph: &mut Graph, a: Node) -> Node {
    let width = graph[a].width;
    let sign = graph.constant(width, 1 << (width - 1));
    graph.xor(a, sign)
}

/// A binary search, in which each step keeps the half that has the highest 1.
fn leading_zeros(graph: &mut Graph, a: Node) -> Node {
    let width = graph[a].width;
    let searched = graph[a].significant_bits().next_power_of_two();
    let mut rest = graph.resize(a, searched);
    let mut count = graph.constant(width, 0);
    for level in (0..searched.ilog2()).rev() {
        let half = 1 << level;
        let (high, low) = (graph.field(rest, half, half), graph.resize(rest, half));
        let is_zero = graph.equals_constant(high, 0);
        rest = graph.select(is_zero, low, high);
        let bit = graph.resize(is_zero, width);
        let bit = graph.shift_left(bit, level);
        count = graph.or(count, bit);
    }
    let all = graph.constant(width, searched.into());
    let count = graph.select(rest, count, all);
    graph.add_constant(count, u64::from(width - searched))
}

/// Adds neighbouring fields of 1, 2, 4 and more bits.
fn population_count(graph: &mut Graph, a: Node) -> Node {
    let width = graph[a].width;
    let mut sums = a;
    for level in 0..width.ilog2() {
        let field = 1 << level;
        let mut mask = 0;
        for start in (0..width).step_by(2 * field as usize) {
            mask |= low_bits(level + 1) << start;
        }
        let high = graph.shift_right(sums, field);
        let (high, low) = (graph.and_constant(high, mask), graph.and_constant(sums, mask));
        sums = graph.add(high, low);
    }
    sums
}
