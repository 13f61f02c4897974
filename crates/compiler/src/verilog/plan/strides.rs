//! Guesses how values differ between neighbouring lanes where that cannot be proved, as for an index that is clamped
//! or taken modulo a size. A port finds such lanes consecutive at run time, so the guess only guides the choice of lanes.

use crate::ir::{BinaryOp, Op};
use crate::verilog::dataflow::Dataflow;
use crate::verilog::dataflow::graph::{Node, Operation};

/// A mask or a shift that keeps this many bits apart changes its result rarely from lane to lane.
const MANY_BITS: u64 = 4;

/// For each node, what most lanes add to the lane before, if there seems to be such a number.
pub fn likely_strides(flow: &Dataflow) -> Vec<Option<u64>> {
    let mut strides = Vec::with_capacity(flow.graph.len());
    for node in flow.graph.nodes() {
        let is_per_lane = flow.graph[node].variance.per_lane;
        strides.push(if is_per_lane { likely_stride(flow, &strides, node) } else { Some(0) });
    }
    strides
}

fn likely_stride(flow: &Dataflow, strides: &[Option<u64>], node: Node) -> Option<u64> {
    use Operation::*;
    let graph = &flow.graph;
    let data = &graph[node];
    if let Some((a, b)) = graph.factors(node) {
        let (first, second) = (strides[a.index()]?, strides[b.index()]?);
        return match graph.as_constant(b) {
            Some(factor) => Some(first.wrapping_mul(factor)),
            None => (first == 0 && second == 0).then_some(0),
        };
    }
    let of = |position: usize| strides[data.operands[position].index()];
    let constant = data.operands.get(1).and_then(|&operand| graph.as_constant(operand));
    match (data.operation, constant) {
        (LaneConst { stride, .. }, _) => Some(stride),
        (Access(_) | Input { .. }, _) => None,
        (Resize | SignExtend | Phi { .. }, _) => of(0),
        (Add | Or, _) => Some(of(0)?.wrapping_add(of(1)?)),
        (Sub, _) => Some(of(0)?.wrapping_sub(of(1)?)),
        (Shl, Some(count)) => Some(of(0)? << count),
        (LShr, Some(count)) if count >= MANY_BITS => of(0).map(|_| 0),
        (Equal | Below, _) => of(0).and(of(1)).map(|_| 0),
        (And, Some(mask)) if u64::from(mask.trailing_ones()) < MANY_BITS => of(0).map(|_| 0),
        (And, _) if of(1)? == 0 => of(0),
        (Select, _) => of(0).and(Some(of(1)?.max(of(2)?))),
        (Operator { index, .. }, _) => match flow.operators.list[index].op {
            Op::Binary(BinaryOp::URem | BinaryOp::SRem, ..) if of(1)? == 0 => of(0),
            Op::Binary(BinaryOp::UDiv | BinaryOp::SDiv, ..) if of(1)? == 0 => of(0).map(|_| 0),
            _ => None,
        },
        _ => (0..data.operands.len()).all(|position| of(position) == Some(0)).then_some(0),
    }
}
