//! Writes an access port, with the wiring between its elements and the lanes of its accesses.

use super::pipeline::{PipelineWriter, lane_of};
use super::text::{Lines, by_name, flag, harmless, literal, source_line};
use super::{queues, signals};
use crate::abi::{BUFFER_FLAGS_OFFSET, Layout};
use crate::ir::{AtomicOp, Kernel, Object};
use crate::verilog::dataflow::access::{AccessKind, Pattern, Site};
use crate::verilog::dataflow::graph::Node;
use crate::verilog::dataflow::inputs::ADDRESS_BITS;
use crate::verilog::plan::circuit::{Circuit, Source};
use crate::verilog::plan::ports::Port;
use std::collections::BTreeSet;

pub struct PortWriter<'a> {
    pub kernel: &'a Kernel,
    pub layout: &'a Layout,
    pub circuit: &'a Circuit,
    pub index: usize,
}

impl PortWriter<'_> {
    fn port(&self) -> &Port {
        &self.circuit.ports[self.index]
    }

    /// A node in all the lanes of this port, at the step's last register.
    fn operand(&self, pipeline: &mut PipelineWriter, node: Node, bits: u32) -> String {
        let stage = self.circuit.pipelines[self.port().step].stages;
        if self.port().leader(&self.circuit.flow).pattern == Pattern::Uniform {
            pipeline.value(node, stage, bits)
        } else {
            pipeline.all_lanes(node, stage, bits)
        }
    }

    /// A vector with `bits` bits for each element of the port, from the members' `field`.
    fn scatter(
        &self,
        pipeline: &mut PipelineWriter,
        lines: &mut Lines,
        name: &str,
        bits: u32,
        field: impl Fn(&Site) -> Option<Node>,
    ) -> String {
        let (port, flow) = (self.port(), &self.circuit.flow);
        let Some(leading) = field(port.leader(flow)) else {
            return format!("{}'d0", port.elements() * bits);
        };
        if port.members.len() == 1 && port.elements() == port.lanes {
            return self.operand(pipeline, leading, bits);
        }
        let name = format!("p{}_{name}", self.index);
        lines.declare(port.elements() * bits, &name);
        for element in 0..port.elements() {
            let mut sources = Vec::new();
            for (member, lane) in port.users(element) {
                let node = field(&flow.sites[member.site]).unwrap_or(leading);
                let lanes = self.operand(pipeline, node, bits);
                let is_single = port.lanes == 1;
                sources.push(if is_single {
                    lanes
                } else {
                    format!("{lanes}[{}+:{bits}]", lane * bits)
                });
            }
            let value = if sources.is_empty() { literal(bits, 0) } else { sources.join(" | ") };
            lines.assign(&format!("{name}[{}+:{bits}]", element * bits), &value);
        }
        name
    }

    /// Whether, in this launch, the port's buffer and one of `others` may be the same memory.
    fn overlaps(&self, others: &BTreeSet<Object>) -> String {
        let overlap_flag = |object: Object| {
            let entry = self.layout.object(&self.kernel[object].kind).unwrap_or(0);
            format!("launch_arguments[{}]", 8 * (entry + BUFFER_FLAGS_OFFSET))
        };
        if others.is_empty() {
            return flag(false);
        }
        let others: Vec<String> = others.iter().map(|&object| overlap_flag(object)).collect();
        let own = overlap_flag(self.port().leader(&self.circuit.flow).object);
        format!("{own} && ({})", others.join(" || "))
    }

    pub fn write(&self, pipeline: &mut PipelineWriter, lines: &mut Lines) {
        let (circuit, index, port) = (self.circuit, self.index, self.port());
        let (site, step) = (port.leader(&circuit.flow), port.step);
        let (attachment, memory) = (&circuit.attachments[index], circuit.memory_of(index));
        let (stage, depth) = (circuit.pipelines[step].stages, circuit.pipelines[step].depth);
        let (width, offset_bits) = (8 * site.bytes, circuit.flow.graph[site.origin].width);
        for member in &port.members {
            lines.push(format!("// {}", describe(self.kernel, &circuit.flow.sites[member.site])));
        }

        let mask = self.scatter(pipeline, lines, "mask", 1, |site| Some(site.mask));
        let data = self.scatter(pipeline, lines, "data", width, |site| site.data);
        let expected = self.scatter(pipeline, lines, "expected", width, |site| site.expected);
        let origins = if site.pattern == Pattern::Scattered {
            pipeline.all_lanes(site.origin, stage, offset_bits)
        } else {
            pipeline.value(site.origin, stage, offset_bits)
        };
        lines.declare(port.elements() * width, &format!("p{index}_result"));

        let (kind, atomic) = kind_names(site.kind);
        let mut parameters = by_name!(
            Lanes = port.elements(),
            Bytes = site.bytes,
            IsContiguous = flag(port.is_contiguous(&circuit.flow)),
            IsBaseFixed = flag(circuit.steps.home(site.base).is_none()),
            OffsetBits = offset_bits,
            Kind = format!("almaif_memory_pkg::{kind}"),
            Depth = depth,
            Number = attachment.number,
            LineBytes = memory.line_bytes,
            DataBits = memory.data_bits,
        );
        parameters.extend(atomic.map(|name| format!(".Atomic(almaif_memory_pkg::Atomic{name})")));
        let (m, number, data_bits) = (attachment.memory, attachment.number, memory.data_bits);
        let mut ports = vec![".clk_i".to_owned()];
        ports.extend(by_name!(
            rst_i = "!run_i",
            must_fetch_i = self.overlaps(&attachment.written_before),
            must_flush_i = self.overlaps(&attachment.accessed_after),
            valid_i = format!("s{step}_issue_valid"),
            advance_i = format!("s{step}_advance"),
            slot_i = format!("s{step}_issue_slot"),
            mask_i = mask,
            base_i = pipeline.value(site.base, stage, ADDRESS_BITS),
            origins_i = origins,
            data_i = data,
            expected_i = expected,
            has_room_o = format!("p{index}_has_room"),
            request_valid_o = format!("m{m}_request_valid[{number}]"),
            request_ready_i = format!("m{m}_request_ready[{number}]"),
            request_o = format!("m{m}_requests[{number}*RequestBits+:RequestBits]"),
            request_data_o =
                format!("m{m}_request_data[{}+:{data_bits}]", number as u32 * data_bits),
            response_valid_i = format!("m{m}_response_valid"),
            response_tag_i = format!("m{m}_response_tag"),
            response_data_i = format!("m{m}_response_data"),
            head_slot_i = format!("s{step}_head_slot"),
            is_answered_o = format!("p{index}_is_answered"),
            fetch_i = format!("s{step}_fetch"),
            deliver_i = format!("s{step}_deliver"),
            result_o = format!("p{index}_result"),
        ));
        lines.push(format!("logic p{index}_has_room, p{index}_is_answered;"));
        lines.instance("almaif_access_port", &parameters, &format!("p{index}"), &ports);
        self.write_results(pipeline, lines);
    }

    /// Gives each member its elements of the port's result.
    fn write_results(&self, pipeline: &mut PipelineWriter, lines: &mut Lines) {
        let (circuit, index, port) = (self.circuit, self.index, self.port());
        let step = port.step;
        for member in &port.members {
            let site = &circuit.flow.sites[member.site];
            if !circuit.outputs(step).any(|node| node == site.node) {
                continue;
            }
            let (bits, width) = (circuit.widths[site.node], 8 * site.bytes);
            let output = signals::output(step, site.node);
            let (start, stride) = (member.first * width, port.spacing * width);
            let mut value = format!("p{index}_result[{start}+lane*{stride}+:{bits}]");
            // Another member may have read the element, and this one must still get zero if it did not.
            if port.has_overlap() {
                let mask = format!("{output}_mask");
                lines.declare(port.lanes, &mask);
                let source = self.operand(pipeline, site.mask, 1);
                let values = [(source, mask.clone())];
                queues::value_queue(lines, circuit, step, Source::LastStage, port.lanes, &values);
                value = format!("{mask}[lane] ? {value} : '0");
            }
            let mut body = Lines::default();
            body.assign(&lane_of(&output, bits), &value);
            let opening = format!(
                "for (genvar lane = 0; lane < {}; lane++) begin : {output}_lane",
                port.lanes
            );
            lines.block(opening, body, "end");
        }
    }
}

/// The constants of `almaif_memory_pkg` for a kind of access.
fn kind_names(kind: AccessKind) -> (&'static str, Option<&'static str>) {
    let atomic = match kind {
        AccessKind::Load => return ("Load", None),
        AccessKind::Store => return ("Store", None),
        AccessKind::CompareExchange => "CompareExchange",
        AccessKind::Atomic(AtomicOp::Add) => "Add",
        AccessKind::Atomic(AtomicOp::And) => "And",
        AccessKind::Atomic(AtomicOp::Or) => "Or",
        AccessKind::Atomic(AtomicOp::Xor) => "Xor",
        AccessKind::Atomic(AtomicOp::SMin) => "SignedMin",
        AccessKind::Atomic(AtomicOp::SMax) => "SignedMax",
        AccessKind::Atomic(AtomicOp::UMin) => "UnsignedMin",
        AccessKind::Atomic(AtomicOp::UMax) => "UnsignedMax",
        AccessKind::Atomic(AtomicOp::Exchange) => "Exchange",
    };
    ("Atomic", Some(atomic))
}

fn describe(kernel: &Kernel, site: &Site) -> String {
    let place = source_line(kernel, site.location).map(|line| format!(", from {line}"));
    let name = harmless(&kernel[site.object].name);
    let (kind, pattern) = (site.kind, site.pattern);
    format!("The {kind} of {} \"{name}\", {pattern}{}.", site.object, place.unwrap_or_default())
}
