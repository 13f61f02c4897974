//! The names of the signals that pass between the parts of a kernel's module.

use super::pipeline::{Foreign, constant_text, lane_of};
use super::text::resized;
use crate::verilog::dataflow::graph::Node;
use crate::verilog::plan::circuit::Circuit;

/// A node at the output of a step.
pub fn output(step: usize, node: Node) -> String {
    format!("s{step}_out_v{}", node.index())
}

/// A node that belongs to the launch.
pub fn launch(node: Node) -> String {
    format!("launch_out_v{}", node.index())
}

/// Where a step gets a node that it does not compute.
pub fn incoming(circuit: &Circuit, step: usize, node: Node) -> Foreign {
    let name = match circuit.steps.home(node) {
        None => return Foreign { name: launch(node), is_stable: true },
        Some(_) if circuit.steps.loop_starting_at(step).is_some() => {
            format!("s{step}_in_v{}", node.index())
        }
        Some(_) => output(step - 1, node),
    };
    Foreign { name, is_stable: false }
}

/// An expression of `bits` bits for any node, as a token has it when it leaves a step. If each lane has its own, it is
/// the current lane's.
pub fn after_step(circuit: &Circuit, step: usize, node: Node, bits: u32) -> String {
    let (graph, widths) = (&circuit.flow.graph, &circuit.widths);
    if let Some(text) = constant_text(graph, widths, node, bits) {
        return text;
    }
    let mut name =
        if circuit.steps.home(node).is_some() { output(step, node) } else { launch(node) };
    if graph[node].variance.per_lane {
        name = lane_of(&name, widths[node]);
    }
    resized(&name, widths[node], bits)
}
