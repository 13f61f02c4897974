//! Finds how many bits of each node the hardware needs.

use super::graph::{Graph, Node, Operation};
use std::ops::Index;

/// For each node, the width of its wire. Higher bits are zero, or nothing depends on them. An unused node has 0.
#[derive(Clone, Debug)]
pub struct Widths(Vec<u32>);

impl Index<Node> for Widths {
    type Output = u32;

    fn index(&self, node: Node) -> &u32 {
        &self.0[node.index()]
    }
}

impl Widths {
    /// `outputs` are needed whole, as are the operands of effects.
    pub fn new(graph: &Graph, outputs: &[Node]) -> Widths {
        let mut widths = vec![0; graph.len()];
        for &output in outputs {
            widths[output.index()] = graph[output].significant_bits();
        }
        // Only a phi passes a need on to a later node, which takes another pass.
        let mut is_settled = false;
        while !is_settled {
            is_settled = true;
            for node in graph.nodes().rev() {
                let data = &graph[node];
                let needed = widths[node.index()];
                if needed == 0 && !data.operation.is_effect() {
                    continue;
                }
                for (position, &operand) in data.operands.iter().enumerate() {
                    let bits = operand_bits(graph, node, position, needed)
                        .min(graph[operand].significant_bits());
                    if bits > widths[operand.index()] {
                        widths[operand.index()] = bits;
                        is_settled &= operand < node;
                    }
                }
            }
        }
        Widths(widths)
    }
}

/// The low bits of an operand on which the `needed` low bits of `node` depend.
fn operand_bits(graph: &Graph, node: Node, position: usize, needed: u32) -> u32 {
    use Operation::*;
    let data = &graph[node];
    match data.operation {
        Add | Sub | Mul | And | Or | Xor | Select | Resize | SignExtend | First | Phi { .. } => {
            needed
        }
        Shl if position == 0 => {
            needed.saturating_sub(graph.as_constant(data.operands[1]).unwrap_or(0) as u32)
        }
        LShr if position == 0 => needed + graph[data.operands[1]].possible.min(64) as u32,
        _ => 64,
    }
}
