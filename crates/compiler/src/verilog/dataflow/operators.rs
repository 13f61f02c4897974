//! Floating-point operations and division. The library expands each into integer operations, and those become one
//! pipelined module, which a kernel instantiates in each lane.

use super::costs;
use super::graph::{Graph, Node, Operation, Variance};
use super::integer;
use super::timing::{Clock, Timing};
use super::widths::Widths;
use crate::ir::{Block, Builder, CastOp, Op, Type, UnaryOp, Value};
use crate::library::soft;

/// The names of an operator module's inputs.
pub const OPERAND_PORTS: [&str; 3] = ["a_i", "b_i", "c_i"];

#[derive(Clone, Debug)]
pub struct Operator {
    /// Such as `fadd_f32`. Operators with the same name are the same module, for a given clock.
    pub name: String,
    /// What it computes. The operands named here mean nothing.
    pub op: Op,
    pub operand_width: u32,
    pub operands: usize,
    pub graph: Graph,
    pub widths: Widths,
    /// The nodes that are used, in order.
    pub nodes: Vec<Node>,
    pub timing: Timing,
    pub result: Node,
    pub latency: u32,
    pub luts: u32,
}

/// The operators of one kernel.
#[derive(Clone, Debug)]
pub struct Operators {
    pub list: Vec<Operator>,
    clock: Clock,
}

impl Operators {
    pub fn new(clock: Clock) -> Operators {
        Operators { list: Vec::new(), clock }
    }

    /// Builds `op`, from operands of type `from` to a result of type `to`. Gives `None` if the library cannot.
    pub fn lower(
        &mut self,
        graph: &mut Graph,
        op: &Op,
        operands: &[Node],
        from: Type,
        to: Type,
    ) -> Option<Node> {
        if let Op::Cast(cast @ (CastOp::SToF | CastOp::UToF), value) = *op
            && let Some((cast, narrow)) = narrower_conversion(graph, cast, operands[0], from)
        {
            let operand = graph.resize(operands[0], narrow.bits());
            return self.lower(graph, &Op::Cast(cast, value), &[operand], narrow, to);
        }
        let stem = match *op {
            // These are too small to be worth a module.
            Op::Unary(UnaryOp::FNeg | UnaryOp::FAbs, _) | Op::Compare(..) => {
                return expand(graph, op, operands, from, to);
            }
            Op::Unary(op, _) => op.name().to_owned(),
            Op::Binary(op, ..) => op.name().to_owned(),
            Op::Cast(op, _) => format!("{}_{from:?}", op.name()),
            _ => "fma".to_owned(),
        };
        let name = format!("{stem}_{to:?}").to_lowercase();
        let index = match self.list.iter().position(|operator| operator.name == name) {
            Some(index) => index,
            None => {
                self.list.push(self.build(name, op, operands.len(), from, to)?);
                self.list.len() - 1
            }
        };
        let Operator { latency, luts, .. } = self.list[index];
        let operation = Operation::Operator { index, latency, luts };
        Some(graph.pure(operation, operands, to.bits(), u64::MAX))
    }

    fn build(&self, name: String, op: &Op, count: usize, from: Type, to: Type) -> Option<Operator> {
        let mut graph = Graph::default();
        let mut inputs = Vec::new();
        for port in OPERAND_PORTS.into_iter().take(count) {
            inputs.push(graph.input(port, 0, from.bits(), Variance::TOKEN));
        }
        let result = expand(&mut graph, op, &inputs, from, to)?;
        let widths = Widths::new(&graph, &[result]);
        let nodes: Vec<Node> = graph
            .nodes()
            .filter(|&node| widths[node] > 0 && graph.as_constant(node).is_none())
            .collect();
        let timing = Timing::new(&graph, &widths, &nodes, self.clock, 0);
        let luts: f64 = nodes.iter().map(|&node| costs::cost(&graph, &widths, node, 1).luts).sum();
        Some(Operator {
            name,
            op: *op,
            operand_width: from.bits(),
            operands: count,
            latency: timing.registered(result),
            luts: luts as u32,
            graph,
            widths,
            nodes,
            timing,
            result,
        })
    }
}

/// A conversion to a float that gives the same result from fewer bits of `operand`, which has the type `from`. The IR
/// extends a pixel or a sample to 32 bits first, and converting all of those takes several times the logic.
fn narrower_conversion(
    graph: &Graph,
    cast: CastOp,
    operand: Node,
    from: Type,
) -> Option<(CastOp, Type)> {
    let data = &graph[operand];
    let (cast, bits) = if cast == CastOp::SToF && data.operation == Operation::SignExtend {
        (CastOp::SToF, graph[data.operands[0]].width)
    } else {
        (CastOp::UToF, data.significant_bits())
    };
    let narrow = [Type::I8, Type::I16, Type::I32].into_iter().find(|ty| bits <= ty.bits())?;
    (narrow.bits() < from.bits()).then_some((cast, narrow))
}

fn expand(graph: &mut Graph, op: &Op, operands: &[Node], from: Type, to: Type) -> Option<Node> {
    let mut builder = Builder::new("");
    let mut op = *op;
    op.map_operands(|_| builder.scalar_parameter("", from));
    let result = soft::expand(&mut builder, op, to)?;
    let function = builder.finish().function;

    let mut nodes: Vec<Option<Node>> = vec![None; function.values.len()];
    for &value in &function[Block::ENTRY].instructions {
        let instruction = &function[value];
        nodes[value.index()] = if let Op::Argument { index, .. } = instruction.op {
            operands.get(index as usize).copied()
        } else {
            let node_of = |operand: Value| nodes[operand.index()];
            let inputs: Vec<Node> =
                instruction.op.operands().map(node_of).collect::<Option<_>>()?;
            integer::lower(graph, &instruction.op, &inputs, instruction.ty.bits())
        };
    }
    nodes[result.index()]
}
