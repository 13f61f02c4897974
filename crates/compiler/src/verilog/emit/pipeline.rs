//! Writes the logic and the registers of one pipeline: a step, the launch's values or an operator.
//!
//! Node 12 is the wire `v12`, after a prefix, and `v12_r3` is its copy after the third register. Nodes with a value for
//! each lane are in a generate loop. Between pipelines such a value is one vector, with lane 0 in the low bits.

use super::text::{Lines, by_name, literal, resized};
use crate::verilog::dataflow::graph::{Graph, Node, Operation, low_bits};
use crate::verilog::dataflow::operators::{OPERAND_PORTS, Operator};
use crate::verilog::dataflow::timing::Timing;
use crate::verilog::dataflow::widths::Widths;
use std::collections::{BTreeMap, BTreeSet};

/// A longer delay is a memory, where the pipeline has a counter for one.
const MAX_REGISTER_CHAIN: u32 = 3;

/// A node that is computed elsewhere.
pub struct Foreign {
    pub name: String,
    /// It does not change while the kernel runs, so it needs no registers.
    pub is_stable: bool,
}

pub struct Context<'a> {
    pub graph: &'a Graph,
    pub widths: &'a Widths,
    pub timing: &'a Timing,
    pub operators: &'a [Operator],
    pub lanes: u32,
    pub prefix: String,
    /// The signal on which the registers move, and the counter for delay lines.
    pub advance: String,
    pub tick: Option<String>,
    /// The inputs do not change, so paths of different lengths need no balancing.
    pub is_stable: bool,
    pub foreign: &'a dyn Fn(Node) -> Foreign,
}

/// A later copy of a node. It is a delay line if it spans more than one stage.
pub struct Register {
    pub node: Node,
    pub name: String,
    pub source: String,
    stages: u32,
}

#[derive(Default)]
struct Section {
    declarations: Lines,
    logic: Lines,
    registers: Lines,
    /// The last comment in `logic`.
    comment: Option<String>,
}

pub struct PipelineWriter<'a> {
    context: Context<'a>,
    token: Section,
    lane: Section,
    /// The stages at which each node is needed, after the one in which it appears.
    taps: BTreeMap<Node, BTreeSet<u32>>,
    gathered: BTreeSet<String>,
}

/// The part of a vector that belongs to the current lane.
pub fn lane_of(vector: &str, bits: u32) -> String {
    if bits == 1 { format!("{vector}[lane]") } else { format!("{vector}[lane*{bits}+:{bits}]") }
}

/// A node in `bits` bits, if it needs no wire.
pub fn constant_text(graph: &Graph, widths: &Widths, node: Node, bits: u32) -> Option<String> {
    let width = graph[node].width.min(bits);
    match graph[node].operation {
        Operation::Const(value) => Some(literal(bits, value & low_bits(bits))),
        Operation::LaneConst { first, stride } => {
            let [first, stride] = [first, stride].map(|value| value & low_bits(width));
            let mut sum = format!("{width}'(lane) * {}", literal(width, stride));
            if first != 0 {
                sum = format!("{sum} + {}", literal(width, first));
            }
            // The braces keep a wider context from widening the sum.
            Some(resized(&format!("{{{sum}}}"), width, bits))
        }
        _ => (widths[node] == 0).then(|| literal(bits, 0)),
    }
}

impl<'a> PipelineWriter<'a> {
    pub fn new(context: Context<'a>) -> PipelineWriter<'a> {
        PipelineWriter {
            context,
            token: Section::default(),
            lane: Section::default(),
            taps: BTreeMap::new(),
            gathered: BTreeSet::new(),
        }
    }

    fn is_per_lane(&self, node: Node) -> bool {
        self.context.graph[node].variance.per_lane
    }

    fn section(&mut self, node: Node) -> &mut Section {
        if self.is_per_lane(node) { &mut self.lane } else { &mut self.token }
    }

    pub fn name(&self, node: Node) -> String {
        format!("{}v{}", self.context.prefix, node.index())
    }

    /// The stage in which a node's wire is, and that wire.
    fn origin(&self, node: Node) -> (u32, String) {
        match self.context.timing.get(node) {
            Some(stages) => {
                let operation = self.context.graph[node].operation;
                let is_module = matches!(operation, Operation::Operator { .. });
                (if is_module { stages.ready } else { stages.start }, self.name(node))
            }
            None => {
                let name = (self.context.foreign)(node).name;
                let bits = self.context.widths[node];
                (0, if self.is_per_lane(node) { lane_of(&name, bits) } else { name })
            }
        }
    }

    /// An expression for a node in a stage, with `bits` bits. If each lane has its own, it is the current lane's.
    pub fn value(&mut self, node: Node, mut stage: u32, bits: u32) -> String {
        let Context { graph, widths, timing, .. } = self.context;
        if let Some(text) = constant_text(graph, widths, node, bits) {
            return text;
        }
        let is_input = matches!(graph[node].operation, Operation::Input { .. });
        let is_foreign = timing.get(node).is_none();
        let (first, mut name) = self.origin(node);
        if (is_foreign && (self.context.foreign)(node).is_stable)
            || (self.context.is_stable && is_input)
        {
            stage = first;
        } else if self.context.is_stable {
            stage = stage.min(timing.registered(node));
        }
        if stage > first {
            self.taps.entry(node).or_default().insert(stage);
            name = format!("{}_r{stage}", self.name(node));
        }
        resized(&name, widths[node], bits)
    }

    /// The name of a vector that has a node of each lane in a stage, with `bits` bits each.
    pub fn all_lanes(&mut self, node: Node, stage: u32, bits: u32) -> String {
        let is_foreign = self.context.timing.get(node).is_none()
            && constant_text(self.context.graph, self.context.widths, node, bits).is_none();
        if is_foreign && stage == 0 && self.is_per_lane(node) && self.context.widths[node] == bits {
            return (self.context.foreign)(node).name;
        }
        let name = format!("{}_r{stage}_all{bits}", self.name(node));
        if self.gathered.insert(name.clone()) {
            let value = self.value(node, stage, bits);
            self.token.declarations.declare(self.context.lanes * bits, &name);
            self.lane.logic.assign(&lane_of(&name, bits), &value);
        }
        name
    }

    /// A node as it passes between pipelines: a vector if each lane has its own.
    pub fn whole(&mut self, node: Node, stage: u32) -> String {
        let bits = self.context.widths[node];
        if self.is_per_lane(node) {
            self.all_lanes(node, stage, bits)
        } else {
            self.value(node, stage, bits)
        }
    }

    /// Starts a run of lines for `node` with a comment, unless the last run there has the same.
    pub fn comment(&mut self, node: Node, text: Option<String>) {
        let section = self.section(node);
        if let Some(text) = text
            && section.comment.as_ref() != Some(&text)
        {
            section.logic.push(format!("// From {text}."));
            section.comment = Some(text);
        }
    }

    /// Drives a node's wire with an expression of its width.
    pub fn define(&mut self, node: Node, expression: &str) {
        let (name, bits) = (self.name(node), self.context.widths[node]);
        let section = self.section(node);
        section.declarations.declare(bits, &name);
        section.logic.assign(&name, expression);
    }

    /// Writes the logic of any node but a phi or an effect.
    pub fn compute(&mut self, node: Node) {
        let Context { graph, timing, .. } = self.context;
        let stages = timing.get(node).unwrap_or_default();
        match graph[node].operation {
            Operation::Const(_) | Operation::LaneConst { .. } => {}
            Operation::Operator { index, .. } => self.instantiate(node, index, stages.start),
            _ => {
                let expression = self.logic(node);
                self.define(node, &expression);
            }
        }
    }

    /// The expression for a node that is neither a constant nor an operator.
    pub fn logic(&mut self, node: Node) -> String {
        let stages = self.context.timing.get(node).unwrap_or_default();
        // These must be plain registers, for synthesis to move them into a slow operation.
        for stage in stages.start + 1..=stages.ready {
            self.taps.entry(node).or_default().insert(stage);
        }
        self.expression(node, stages.start, self.context.widths[node])
    }

    fn instantiate(&mut self, node: Node, index: usize, stage: u32) {
        let Context { graph, widths, operators, .. } = self.context;
        let (operator, name) = (&operators[index], self.name(node));
        let mut ports = vec![".clk_i".to_owned(), format!(".advance_i({})", self.context.advance)];
        for (port, &operand) in OPERAND_PORTS.into_iter().zip(&graph[node].operands) {
            ports.push(format!(".{port}({})", self.value(operand, stage, operator.operand_width)));
        }
        let (width, bits) = (graph[node].width, widths[node]);
        let result = if bits == width { name.clone() } else { format!("{name}_whole") };
        ports.push(format!(".result_o({result})"));
        let section = self.section(node);
        section.declarations.declare(width, &result);
        section.logic.instance(&operator_module(operator), &[], &format!("{name}_unit"), &ports);
        if bits != width {
            self.define(node, &resized(&result, width, bits));
        }
    }

    fn expression(&mut self, node: Node, stage: u32, bits: u32) -> String {
        use Operation::*;
        let Context { graph, widths, lanes, .. } = self.context;
        let (data, operands) = (&graph[node], &graph[node].operands);
        let mut operand = |position: usize, bits: u32| self.value(operands[position], stage, bits);
        let own_width = |position: usize| widths[operands[position]].max(1);
        let mut binary =
            |symbol: &str, bits: u32| format!("{} {symbol} {}", operand(0, bits), operand(1, bits));
        match data.operation {
            Add => binary("+", bits),
            Sub => binary("-", bits),
            Mul => binary("*", bits),
            And => binary("&", bits),
            Or => binary("|", bits),
            Xor => binary("^", bits),
            Equal => binary("==", own_width(0).max(own_width(1))),
            Below => binary("<", own_width(0).max(own_width(1))),
            Shl => format!("{} << {}", operand(0, bits), operand(1, own_width(1))),
            LShr => {
                let from = own_width(0).max(bits);
                resized(
                    &format!("{} >> {}", operand(0, from), operand(1, own_width(1))),
                    from,
                    bits,
                )
            }
            AShr => {
                let (value, count) = (operand(0, data.width), operand(1, own_width(1)));
                format!("{bits}'($signed({value}) >>> {count})")
            }
            Select => format!("{} ? {} : {}", operand(0, 1), operand(1, bits), operand(2, bits)),
            SignExtend if bits > graph[operands[0]].width => {
                format!("{bits}'($signed({}))", operand(0, graph[operands[0]].width))
            }
            Input { signal, bit } => format!("{signal}[{bit}+:{bits}]"),
            Any => format!("{} != '0", self.all_lanes(operands[0], stage, 1)),
            First => {
                let mask = self.all_lanes(operands[0], stage, 1);
                let values = self.all_lanes(operands[1], stage, bits);
                let name = format!("{}_first", self.name(node));
                self.token.declarations.declare(bits, &name);
                self.token.logic.instance(
                    "almaif_first_lane",
                    &by_name!(Lanes = lanes, Width = bits),
                    &format!("{name}_unit"),
                    &by_name!(mask_i = mask, values_i = values, value_o = name),
                );
                name
            }
            _ => operand(0, bits),
        }
    }

    /// The registers that the values which have been asked for so far need.
    pub fn registers(&self) -> Vec<Register> {
        let mut registers = Vec::new();
        for (&node, taps) in &self.taps {
            let (mut reached, mut source) = self.origin(node);
            for &tap in taps {
                let is_long = self.context.tick.is_some() && tap - reached > MAX_REGISTER_CHAIN;
                let stages = if is_long { tap - reached } else { 1 };
                while reached < tap {
                    reached += stages;
                    let name = format!("{}_r{reached}", self.name(node));
                    registers.push(Register { node, name: name.clone(), source, stages });
                    source = name;
                }
            }
        }
        registers
    }

    fn write_registers(&mut self) {
        let advance = self.context.advance.clone();
        let tick = self.context.tick.clone().unwrap_or_default();
        for Register { node, name, source, stages } in self.registers() {
            let bits = self.context.widths[node];
            let section = self.section(node);
            section.declarations.declare(bits, &name);
            if stages == 1 {
                section.registers.push(format!("{name} <= {source};"));
                continue;
            }
            let mut ports = vec![".clk_i".to_owned()];
            ports.extend(by_name!(
                advance_i = advance,
                tick_i = tick,
                data_i = source,
                data_o = name
            ));
            let parameters = by_name!(Width = bits, Stages = stages);
            section.logic.instance(
                "almaif_delay_line",
                &parameters,
                &format!("{name}_delay"),
                &ports,
            );
        }
    }

    pub fn finish(mut self) -> Lines {
        self.write_registers();
        let Context { advance, prefix, .. } = &self.context;
        let join = |section: Section| {
            let mut lines = section.declarations;
            lines.append(section.logic);
            let opening = format!("always_ff @(posedge clk_i) if ({advance}) begin");
            lines.block(opening, section.registers, "end");
            lines
        };
        let mut lines = join(self.token);
        let opening = format!("for (genvar lane = 0; lane < Lanes; lane++) begin : {prefix}lane");
        lines.block(opening, join(self.lane), "end");
        lines
    }
}

pub fn operator_module(operator: &Operator) -> String {
    format!("almaif_{}", operator.name)
}
