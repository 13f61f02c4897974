//! Writes one step of a kernel: its pipeline, its ports or its barrier, and its queue.

use super::bad_accesses::BadAccess;
use super::pipeline::{Context, PipelineWriter};
use super::port::PortWriter;
use super::text::{Lines, by_name, flag, literal, source_line};
use super::{queues, signals};
use crate::abi::Layout;
use crate::ir::Kernel;
use crate::verilog::dataflow::graph::{Node, Operation};
use crate::verilog::dataflow::inputs::GROUPS;
use crate::verilog::plan::circuit::{Circuit, Source};

pub struct StepWriter<'a> {
    pub kernel: &'a Kernel,
    pub layout: &'a Layout,
    pub circuit: &'a Circuit,
    pub step: usize,
}

impl StepWriter<'_> {
    pub fn write(&self, bad_accesses: &mut Vec<BadAccess>) -> Lines {
        let (circuit, step) = (self.circuit, self.step);
        let (graph, plan) = (&circuit.flow.graph, &circuit.pipelines[step]);
        let foreign = |node: Node| signals::incoming(circuit, step, node);
        let mut pipeline = PipelineWriter::new(Context {
            graph,
            widths: &circuit.widths,
            timing: &plan.timing,
            operators: &circuit.flow.operators.list,
            lanes: circuit.clock.lanes,
            prefix: format!("s{step}_"),
            advance: format!("s{step}_advance"),
            tick: Some(format!("s{step}_tick")),
            is_stable: false,
            foreign: &foreign,
        });
        for &node in &circuit.steps.steps[step].nodes {
            pipeline.comment(node, source_line(self.kernel, graph[node].location));
            if let Operation::Phi { loop_index } = graph[node].operation {
                let (bits, last) = (circuit.widths[node], *circuit.steps.loops[loop_index].end());
                let first_time =
                    signals::after_step(circuit, step - 1, graph[node].operands[0], bits);
                let again = signals::after_step(circuit, last, graph[node].operands[1], bits);
                pipeline
                    .define(node, &format!("loop{loop_index}_is_repeat ? {again} : {first_time}"));
            } else {
                pipeline.compute(node);
            }
        }

        let mut end = Lines::default();
        let (mut has_room, mut answered) = (Vec::new(), Vec::new());
        for index in circuit.ports_of(step) {
            let writer = PortWriter { kernel: self.kernel, layout: self.layout, circuit, index };
            writer.write(&mut pipeline, &mut end);
            has_room.push(format!("p{index}_has_room"));
            answered.push(format!("p{index}_is_answered"));
        }
        if let Some(barrier) = circuit.barrier_of(step) {
            self.write_barrier(barrier, &mut pipeline, &mut end);
            answered.push(format!("s{step}_is_released"));
        }
        if let Some(tickets) = circuit.tickets(step) {
            queues::ticket_queue(&mut end, circuit, step, tickets);
            // A port or a barrier has a queue of the same kind, which a token enters later.
            if answered.is_empty() {
                answered.push(format!("s{step}_has_head_ticket"));
            }
        }
        self.write_queues(&mut pipeline, &mut end);
        self.add_bad_accesses(&mut pipeline, bad_accesses);

        let mut lines = self.start();
        lines.append(pipeline.finish());
        lines.append(end);
        let all = |signals: Vec<String>| {
            if signals.is_empty() { flag(true) } else { signals.join(" && ") }
        };
        let mut ports = vec![".clk_i".to_owned()];
        ports.extend(by_name!(
            rst_i = "!run_i",
            has_room_i = all(has_room),
            is_answered_i = all(answered)
        ));
        let pins = "in_valid_i in_ready_o enters_o entry_slot_o advance_o tick_o issue_valid_o \
                    issue_slot_o head_slot_o fetch_o deliver_o out_valid_o out_ready_i";
        for pin in pins.split_whitespace() {
            ports.push(format!(".{pin}(s{step}_{})", &pin[..pin.len() - 2]));
        }
        let parameters = by_name!(Stages = plan.stages, Depth = plan.depth);
        lines.instance("almaif_step", &parameters, &format!("s{step}"), &ports);
        lines
    }

    /// The step's control signals, and where its tokens come from.
    fn start(&self) -> Lines {
        let (circuit, step) = (self.circuit, self.step);
        let plan = &circuit.pipelines[step];
        let mut lines = Lines::default();
        lines.push("");
        lines.push(format!("// Step {step}."));
        lines.push(format!(
            "logic s{step}_enters, s{step}_advance, s{step}_issue_valid, s{step}_fetch, s{step}_deliver;"
        ));
        let slots = format!("s{step}_entry_slot, s{step}_issue_slot, s{step}_head_slot");
        lines.declare(plan.depth.ilog2(), &slots);
        lines.declare(16, &format!("s{step}_tick"));

        let before = step - 1;
        let Some(index) = circuit.steps.loop_starting_at(step) else {
            let loops = |step: usize| circuit.steps.steps[step].loops.len();
            // After a loop, its `almaif_loop` makes this connection.
            if loops(before) == loops(step) {
                lines.assign(&format!("s{step}_in_valid"), &format!("s{before}_out_valid"));
                lines.assign(&format!("s{before}_out_ready"), &format!("s{step}_in_ready"));
            }
            return lines;
        };
        let (data, last) = (&circuit.flow.loops[index], *circuit.steps.loops[index].end());
        let place = source_line(self.kernel, data.location).map(|line| format!(" of {line}"));
        lines.push(format!("// The loop{} has steps {step} to {last}.", place.unwrap_or_default()));
        lines.push(format!("logic loop{index}_is_repeat, loop{index}_has_room;"));
        let capacity = circuit.capacities[index];
        lines.declare(capacity.ilog2(), &format!("loop{index}_ticket"));
        let has_tickets = circuit.live_values.ticketed_loops.contains(&index);
        let last_ticket =
            if has_tickets { format!("s{last}_out_ticket") } else { literal(capacity.ilog2(), 0) };
        let mut ports = vec![".clk_i".to_owned()];
        ports.extend(by_name!(
            rst_i = "!run_i",
            in_valid_i = format!("s{before}_out_valid"),
            in_ready_o = format!("s{before}_out_ready"),
            has_room_o = format!("loop{index}_has_room"),
            ticket_o = format!("loop{index}_ticket"),
            first_valid_o = format!("s{step}_in_valid"),
            first_ready_i = format!("s{step}_in_ready"),
            is_repeat_o = format!("loop{index}_is_repeat"),
            last_valid_i = format!("s{last}_out_valid"),
            last_ready_o = format!("s{last}_out_ready"),
            repeats_i = signals::after_step(circuit, last, data.repeats, 1),
            last_ticket_i = last_ticket,
            out_valid_o = format!("s{}_in_valid", last + 1),
            out_ready_i = format!("s{}_in_ready", last + 1),
        ));
        let parameters = by_name!(Capacity = capacity, HasTickets = flag(has_tickets));
        lines.instance("almaif_loop", &parameters, &format!("loop{index}"), &ports);
        for &node in &circuit.live_values.circulating[index] {
            let (again, first_time) = (signals::output(last, node), signals::output(before, node));
            lines.wire(
                circuit.vector_bits(node),
                &signals::incoming(circuit, step, node).name,
                &format!("loop{index}_is_repeat ? {again} : {first_time}"),
            );
        }
        lines
    }

    fn write_barrier(&self, barrier: Node, pipeline: &mut PipelineWriter, lines: &mut Lines) {
        let (circuit, step) = (self.circuit, self.step);
        let (data, plan) = (&circuit.flow.graph[barrier], &circuit.pipelines[step]);
        let place = source_line(self.kernel, data.location).map(|line| format!(", from {line}"));
        lines.push(format!("// A barrier{}.", place.unwrap_or_default()));
        lines.push(format!("logic s{step}_is_released, s{step}_has_votes;"));
        let mut ports = vec![".clk_i".to_owned()];
        ports.extend(by_name!(
            rst_i = "!run_i",
            tokens_per_group_i = "tokens_per_group",
            valid_i = format!("s{step}_issue_valid"),
            group_i = pipeline.value(data.operands[0], plan.stages, GROUPS.ilog2()),
            vote_i = pipeline.value(data.operands[1], plan.stages, 1),
            is_answered_o = format!("s{step}_is_released"),
            fetch_i = format!("s{step}_fetch"),
            deliver_i = format!("s{step}_deliver"),
            result_o = format!("s{step}_has_votes"),
        ));
        let parameters = by_name!(Groups = GROUPS, Depth = plan.depth);
        lines.instance("almaif_barrier", &parameters, &format!("s{step}_barrier"), &ports);
        if circuit.outputs(step).any(|node| node == barrier) {
            lines.assign(&signals::output(step, barrier), &format!("s{step}_has_votes"));
        }
    }

    fn write_queues(&self, pipeline: &mut PipelineWriter, lines: &mut Lines) {
        let (circuit, step) = (self.circuit, self.step);
        let plan = &circuit.pipelines[step];
        for queue in &plan.queues {
            let mut values = Vec::new();
            for &node in &queue.nodes {
                let value = match queue.source {
                    Source::Entry => pipeline.whole(node, 0),
                    Source::LastStage => pipeline.whole(node, plan.stages),
                    Source::Bypass(from) => signals::output(from, node),
                };
                values.push((value, signals::output(step, node)));
            }
            queues::value_queue(lines, circuit, step, queue.source, queue.bits, &values);
        }
    }

    fn add_bad_accesses(&self, pipeline: &mut PipelineWriter, bad_accesses: &mut Vec<BadAccess>) {
        let (circuit, step) = (self.circuit, self.step);
        let stage = circuit.pipelines[step].stages;
        for port in circuit.ports_of(step) {
            for member in &circuit.ports[port].members {
                let site = &circuit.flow.sites[member.site];
                if circuit.flow.graph.as_constant(site.is_bad) == Some(0) {
                    continue;
                }
                let is_bad = pipeline.value(site.is_bad, stage, 1);
                bad_accesses.push(BadAccess {
                    condition: format!("s{step}_issue_valid && {is_bad}"),
                    fails_launch: site.kind.writes() && !circuit.flow.ignores_bad_writes,
                    object: literal(16, site.object.0.into()),
                    offset: pipeline.value(site.bad_offset, stage, 64),
                });
            }
        }
    }
}
