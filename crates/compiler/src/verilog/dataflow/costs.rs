//! The delay and the area of each operation.
//!
//! The delays are those of a Lattice ECP5 at speed grade 8, which has 4-input LUTs. They are taken from the slowest
//! paths of nextpnr's routes, and so include long wires. A faster part is planned for as an ECP5 with a slower clock.
//! The areas are for an FPGA with 6-input LUTs.

use super::graph::{Graph, Node, Operation, low_bits};
use super::widths::Widths;

/// Delays are in picoseconds. This one has a register's output and setup time, and the wire to it.
pub const REGISTER_DELAY: u32 = 1500;
/// The wire from the step before.
pub const ENTRY_DELAY: u32 = 1000;
/// The same with a loop's multiplexer, or with the logic that makes a token's mask.
pub const ENTRY_LOGIC_DELAY: u32 = 3500;
/// The wire from a value of the launch, which is used all over the kernel.
pub const LAUNCH_VALUE_DELAY: u32 = 1500;
/// The wire to a block RAM.
pub const MEMORY_INPUT_DELAY: u32 = 2500;
const LUT_DELAY: u32 = 900;
/// A two-input gate. Several of them merge into one LUT.
const GATE_DELAY: u32 = 400;
/// Into a carry chain and out of it.
const CARRY_DELAY: u32 = 1500;
const CARRY_DELAY_PER_BIT: u32 = 30;
/// 3,100 in the multiplier itself, and the wires to and from its row of the chip.
const MULTIPLIER_DELAY: u32 = 7000;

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
    let is_repeated_bit = |&node: &Node| {
        graph[node].operation == SignExtend && graph[graph[node].operands[0]].width == 1
    };
    let used = |node: Node| graph[node].possible & low_bits(widths[node]);
    let operand = |position: usize| used(data.operands[position]);
    let bits = used(node).count_ones();
    let logic = |delay: u32, bits: u32, luts_per_bit: f64| Cost {
        delay,
        luts: f64::from(bits) * luts_per_bit,
    };
    let carry_chain = |bits: u32| CARRY_DELAY + bits * CARRY_DELAY_PER_BIT;
    match data.operation {
        Const(_) | LaneConst { .. } | Input { .. } | Resize | SignExtend => Cost::default(),
        Access(_) | Barrier | Fence => Cost::default(),
        And | Or | Xor if has_constant || graph.is_concatenation(node) => Cost::default(),
        Shl | LShr | AShr if graph.as_constant(data.operands[1]).is_some() => Cost::default(),
        And | Or | Xor => {
            // The wire that takes one bit to a whole word of gates is as slow as a select's.
            let delay =
                if data.operands.iter().any(is_repeated_bit) { LUT_DELAY } else { GATE_DELAY };
            logic(delay, (operand(0) & operand(1)).count_ones().min(bits), 0.6)
        }
        Add | Sub => logic(carry_chain(bits), bits, if has_constant { 0.3 } else { 1.0 }),
        Select if has_constant || bits == 1 => logic(GATE_DELAY, bits, 0.4),
        Select => logic(LUT_DELAY, bits, 0.7),
        Phi { .. } => logic(0, bits, 1.0),
        Shl | LShr | AShr => {
            let stages = operand(1).count_ones();
            logic(stages * LUT_DELAY, bits * stages.div_ceil(2), 1.0)
        }
        Equal | Below => {
            let bits = (operand(0) | operand(1)).count_ones();
            let inputs = if has_constant { bits } else { 2 * bits };
            if data.operation == Equal || inputs <= 6 {
                logic(levels(inputs, 4) * LUT_DELAY, inputs.div_ceil(5), 1.0)
            } else {
                logic(carry_chain(bits), inputs, 0.4)
            }
        }
        Mul => logic(MULTIPLIER_DELAY, 0, 0.0),
        Any => logic(levels(lanes, 4) * LUT_DELAY, lanes - 1, 0.2),
        First if is_constant(data.operands[1]) => logic(2 * LUT_DELAY, bits, 3.0),
        First => logic((1 + levels(lanes, 2)) * LUT_DELAY, bits * (lanes - 1), 0.4),
        Operator { luts, .. } => logic(0, luts, 1.0),
    }
}
