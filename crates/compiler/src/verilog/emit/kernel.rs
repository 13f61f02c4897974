//! Writes the module of one kernel.

use super::pipeline::{Context, Foreign, PipelineWriter, constant_text};
use super::step::StepWriter;
use super::text::{Lines, by_name, flag, harmless, lint_waivers};
use super::{bad_accesses, memory, signals};
use crate::abi::Layout;
use crate::ir::Kernel;
use crate::verilog::dataflow::graph::Operation;
use crate::verilog::dataflow::inputs::GROUPS;
use crate::verilog::plan::circuit::{BARRIER_TOKENS, Circuit};
use crate::verilog::plan::steps::SOURCE;

/// The module is called `name`. Its parameter `Words` is the size of the image's largest argument block.
pub fn module(name: &str, kernel: &Kernel, circuit: &Circuit) -> String {
    let layout = Layout::of(kernel);
    let mut body = Lines::default();
    body.push(format!("localparam int Lanes = {};", circuit.clock.lanes));
    if !circuit.memories.is_empty() {
        body.push("localparam int RequestBits = almaif_memory_pkg::RequestBits;");
    }
    body.append(declarations(circuit));
    body.append(memory::declarations(circuit));
    body.append(launch_values(circuit));
    body.append(work_items(circuit));
    let mut checked = Vec::new();
    for step in SOURCE + 1..=circuit.steps.last() {
        body.append(StepWriter { kernel, layout: &layout, circuit, step }.write(&mut checked));
    }
    body.append(memory::instances(kernel, circuit));
    body.append(status(circuit));
    body.append(bad_accesses::report(checked));

    let mut lines = Lines::default();
    lines.push(format!(
        "// Written by almacl's compiler, for the kernel \"{}\" with {} lanes. Tokens pass from",
        harmless(&kernel.name),
        circuit.clock.lanes
    ));
    lines.push("// almaif_work_items through the steps s1, s2 and so on, whose ports p0, p1 and so on use the");
    lines.push("// memories m0, m1 and so on. The wire v12 is a value, and v12_r3 is its copy after three registers.");
    lines.push("`include \"almaif_axi.svh\"");
    lines.push("`include \"almaif_kernel.svh\"");
    lines.push("");
    lines.append(lint_waivers());
    lines.push(format!("module {name} #("));
    lines.push(format!("    parameter int Words = {}", layout.size / 4));
    lines.push(") (");
    lines.push("    input logic clk_i,");
    lines.push("    input logic rst_i,");
    lines.push("    input logic run_i,");
    lines.push("    `ALMAIF_LAUNCH_PORTS(input, Words),");
    lines.push("    `ALMAIF_STATUS_PORTS(output, 1),");
    lines.push(format!("    `ALMAIF_MANAGER(m, {})", 8 * circuit.bus_bytes));
    lines.block(");", body, "endmodule");
    lines.finish()
}

/// What each step hands on. Loops refer to these before their steps.
fn declarations(circuit: &Circuit) -> Lines {
    let mut lines = Lines::default();
    lines.push("");
    lines.push("logic clear, is_clearing, bus_error, slice_error;");
    for step in SOURCE..=circuit.steps.last() {
        let inputs = if step == SOURCE {
            String::new()
        } else {
            format!("s{step}_in_valid, s{step}_in_ready, ")
        };
        lines.push(format!("logic {inputs}s{step}_out_valid, s{step}_out_ready;"));
        for node in circuit.outputs(step) {
            lines.declare(circuit.vector_bits(node), &signals::output(step, node));
        }
        if let Some(tickets) = circuit.tickets(step) {
            lines.declare(tickets.ilog2(), &format!("s{step}_head_ticket, s{step}_out_ticket"));
        }
    }
    lines
}

fn launch_values(circuit: &Circuit) -> Lines {
    let (graph, widths) = (&circuit.flow.graph, &circuit.widths);
    let mut pipeline = PipelineWriter::new(Context {
        graph,
        widths,
        timing: &circuit.launch_timing,
        operators: &circuit.flow.operators.list,
        lanes: circuit.clock.lanes,
        prefix: "launch_".to_owned(),
        advance: flag(true),
        tick: None,
        is_stable: true,
        // These values depend only on each other.
        foreign: &|_| Foreign { name: String::new(), is_stable: true },
    });
    let mut is_needed = vec![false; graph.len()];
    let carried = graph.nodes().filter(|&node| circuit.steps.home(node).is_some());
    let operands = carried.flat_map(|node| graph[node].operands.iter().copied());
    for node in operands.chain(circuit.flow.outputs()) {
        is_needed[node.index()] = true;
    }

    let mut outputs = Lines::default();
    for &node in &circuit.steps.launch_nodes {
        pipeline.compute(node);
        if is_needed[node.index()] && constant_text(graph, widths, node, 1).is_none() {
            let value = pipeline.whole(node, circuit.launch_timing.registered(node));
            outputs.wire(circuit.vector_bits(node), &signals::launch(node), &value);
        }
    }
    let mut lines = Lines::default();
    lines.push("");
    lines.push("// The values that are the same throughout a launch.");
    lines.append(pipeline.finish());
    lines.append(outputs);
    lines
}

fn work_items(circuit: &Circuit) -> Lines {
    let (last, group_bits) = (circuit.steps.last(), GROUPS.ilog2());
    let mut lines = Lines::default();
    lines.push("");
    lines.push("// The work-items.");
    lines.declare(3 * 32, "item_group_id");
    lines.declare(3 * 8, "item_local_id");
    lines.declare(circuit.clock.lanes, "item_mask");
    lines.declare(group_bits, "item_group");
    lines.declare(9, "tokens_per_group");
    let (usable, retired) = match circuit.flow.groups {
        Some(groups) => (
            signals::after_step(circuit, SOURCE, groups.usable, GROUPS),
            signals::after_step(circuit, last, groups.number, group_bits),
        ),
        None => (format!("{GROUPS}'d0"), format!("{group_bits}'d0")),
    };
    let parameters = by_name!(
        Lanes = "Lanes",
        HasGroups = flag(circuit.flow.groups.is_some()),
        Groups = GROUPS,
        MaxTokens = BARRIER_TOKENS,
        SettleCycles = circuit.settle_cycles(),
    );
    let mut ports = vec![".clk_i".to_owned()];
    ports.extend(by_name!(
        rst_i = "!run_i",
        local_size_i = "launch_local_size",
        group_counts_i = "launch_group_counts",
        first_group_i = "launch_first_group",
        is_sliced_i = "launch_is_sliced",
        slice_groups_i = "launch_slice_groups",
        tokens_per_group_o = "tokens_per_group",
        is_finished_o = "status_is_finished",
        error_o = "slice_error",
        usable_groups_i = usable,
        clear_o = "clear",
        is_clearing_i = "is_clearing",
        valid_o = "s0_out_valid",
        ready_i = "s0_out_ready",
        group_id_o = "item_group_id",
        local_id_o = "item_local_id",
        mask_o = "item_mask",
        group_o = "item_group",
        retire_i = format!("s{last}_out_valid"),
        retired_group_i = retired,
    ));
    lines.instance("almaif_work_items", &parameters, "work_items", &ports);
    for node in circuit.outputs(SOURCE) {
        if let Operation::Input { signal, bit } = circuit.flow.graph[node].operation {
            let bits = circuit.vector_bits(node);
            lines.assign(&signals::output(SOURCE, node), &format!("{signal}[{bit}+:{bits}]"));
        }
    }
    lines
}

fn status(circuit: &Circuit) -> Lines {
    let last = circuit.steps.last();
    let mut moves = vec![format!("s{last}_out_valid")];
    moves.extend(circuit.steps.loops.iter().map(|steps| format!("s{}_enters", steps.start())));
    let mut lines = Lines::default();
    lines.push("");
    lines.push("// The end of the pipeline, and what the dispatcher is told.");
    lines.assign(&format!("s{last}_out_ready"), &flag(true));
    lines.assign("status_retires", &format!("s{last}_out_valid"));
    lines.assign("status_moves", &moves.join(" || "));
    lines.assign("status_error", "bus_error || slice_error");
    lines
}
