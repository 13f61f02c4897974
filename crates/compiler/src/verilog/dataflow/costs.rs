//! The delay and the area of each operation, for an FPGA with 6-input LUTs and 27 x 18 multipliers.
//!
//! The delays include routing. They are estimates for a mid-range speed grade of AMD's UltraScale+, and have not been
//! checked with a vendor's timing analysis.

use super::graph::{Graph, Node, Operation, low_bits};
use super::widths::Widths;

/// Delays are in picoseconds.
pub const REGISTER_DELAY: u32 = 600;
/// What the output of a block RAM, and a loop's multiplexer after it, take longer than a register.
pub const QUEUE_DELAY: u32 = 1400;
const LUT_DELAY: u32 = 450;
/// A two-input gate. Several of them merge into one LUT.
const GATE_DELAY: u32 = 150;
const CARRY_DELAY: u32 = 300;
const CARRY_DELAY_PER_BIT: u32 = 8;
const MULTIPLIER_DELAY: u32 = 2900;
/// For each further multiplier of a wide product.
const CASCADE_DELAY: u32 = 1100;

#[derive(Clone, Copy, Debug, Default)]
pub struct Cost {
    pub delay: u32,
    /// In one lane, if the node has a value for each.
    pub luts: f64,
}

/// The number of LUTs in a row that it takes to combine `inputs` signals, `fan_in` at a time.
fn levels(inputs: u32, fan_in: u32) -> u32 {
    inputs.saturating_sub(1).max(1).ilog(fan_in) + 1
}

pub fn cost(graph: &Graph, widths: &Widths, node: Node, lanes: u32) -> Cost {
    use Operation::*;
    let data = &graph[node];
    let is_constant = |node: Node| matches!(graph[node].operation, Const(_) | LaneConst { .. });
    let has_constant = data.operands.iter().any(|&operand| is_constant(operand));
    let used = |node: Node| graph[node].possible & low_bits(widths[node]);
    let operand = |position: usize| used(data.operands[position]);
    let bits = used(node).count_ones();
    let logic = |delay: u32, bits: u32, luts_per_bit: f64| Cost {
        delay,
        luts: f64::from(bits) * luts_per_bit,
    };
    let carry_chain = |bits: u32| LUT_DELAY + CARRY_DELAY + bits * CARRY_DELAY_PER_BIT;
    match data.operation {
        Const(_) | LaneConst { .. } | Input { .. } | Resize | SignExtend => Cost::default(),
        Access(_) | Barrier | Fence => Cost::default(),
        And | Or | Xor if has_constant || graph.is_concatenation(node) => Cost::default(),
        Shl | LShr | AShr if graph.as_constant(data.operands[1]).is_some() => Cost::default(),
        And | Or | Xor => logic(GATE_DELAY, (operand(0) & operand(1)).count_ones().min(bits), 0.6),
        Add | Sub => logic(carry_chain(bits), bits, if has_constant { 0.3 } else { 1.0 }),
        // Two of these in a row fit in one LUT.
        Select => logic(LUT_DELAY / 2, bits, if has_constant { 0.4 } else { 0.7 }),
        Phi { .. } => logic(0, bits, 1.0),
        Shl | LShr | AShr => {
            let stages = operand(1).count_ones().div_ceil(2);
            logic(stages * LUT_DELAY, bits * stages, 1.0)
        }
        Equal | Below => {
            let bits = (operand(0) | operand(1)).count_ones();
            let inputs = if has_constant { bits } else { 2 * bits };
            if data.operation == Equal || inputs <= 6 {
                logic(levels(inputs, 6) * LUT_DELAY, inputs.div_ceil(5), 1.0)
            } else {
                logic(carry_chain(bits), inputs, 0.4)
            }
        }
        Mul | MulHigh => {
            let limit = if data.operation == Mul { widths[node] } else { 64 };
            let (a, b) = (widths[data.operands[0]].min(limit), widths[data.operands[1]].min(limit));
            let multipliers = (a.max(b).div_ceil(26) * a.min(b).div_ceil(17)).max(1);
            let delay = MULTIPLIER_DELAY + (multipliers - 1) * CASCADE_DELAY;
            logic(delay, (multipliers - 1) * bits, 0.3)
        }
        Any => logic(levels(lanes, 6) * LUT_DELAY, lanes - 1, 0.2),
        First if is_constant(data.operands[1]) => logic(2 * LUT_DELAY, bits, 3.0),
        First => logic((1 + levels(lanes, 4)) * LUT_DELAY, bits * (lanes - 1), 0.4),
        Operator { luts, .. } => logic(0, luts, 1.0),
    }
}
