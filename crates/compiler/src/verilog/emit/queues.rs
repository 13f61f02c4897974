//! Writes the queues in which the values and the tickets of a step's tokens wait.

use super::text::{Lines, by_name, concatenation};
use crate::verilog::plan::circuit::{Circuit, Source};

/// Keeps some values, of `bits` bits in all, for each token of a step. Each has an expression for its source, and the
/// signal that gives it when the token leaves.
pub fn value_queue(
    lines: &mut Lines,
    circuit: &Circuit,
    step: usize,
    source: Source,
    bits: u32,
    values: &[(String, String)],
) {
    let (sources, outputs): (Vec<_>, Vec<_>) = values.iter().cloned().unzip();
    let own = |signal: &str| format!("s{step}_{signal}");
    let (write, write_slot, head_slot) = match source {
        Source::Entry => (own("enters"), own("entry_slot"), own("head_slot")),
        Source::LastStage => (own("issue_valid"), own("issue_slot"), own("head_slot")),
        Source::Bypass(from) => {
            (has_ticket_after(circuit, from), ticket_after(circuit, from), own("head_ticket"))
        }
    };
    let mut ports = vec![".clk_i".to_owned()];
    ports.extend(by_name!(
        write_i = write,
        write_slot_i = write_slot,
        data_i = concatenation(&sources),
        fetch_i = own("fetch"),
        head_slot_i = head_slot,
        deliver_i = own("deliver"),
        data_o = concatenation(&outputs),
    ));
    let parameters = by_name!(Width = bits, Depth = circuit.queue_depth(step, source));
    lines.instance("almaif_value_queue", &parameters, &format!("{}_queue", outputs[0]), &ports);
}

/// Keeps the tickets of a step's tokens, and drives `s{step}_has_head_ticket`.
pub fn ticket_queue(lines: &mut Lines, circuit: &Circuit, step: usize, tickets: u32) {
    let mut ticket = ticket_after(circuit, step - 1);
    if let Some(index) = circuit.steps.loop_starting_at(step) {
        let again = ticket_after(circuit, *circuit.steps.loops[index].end());
        ticket = format!("loop{index}_is_repeat ? {again} : {ticket}");
    }
    lines.push(format!("logic s{step}_has_head_ticket;"));
    let mut ports = vec![".clk_i".to_owned()];
    ports.extend(by_name!(
        rst_i = "!run_i",
        enters_i = format!("s{step}_enters"),
        ticket_i = ticket,
        has_head_o = format!("s{step}_has_head_ticket"),
        head_o = format!("s{step}_head_ticket"),
        fetch_i = format!("s{step}_fetch"),
        deliver_i = format!("s{step}_deliver"),
        ticket_o = format!("s{step}_out_ticket"),
    ));
    let parameters = by_name!(Width = tickets.ilog2(), Depth = circuit.pipelines[step].depth);
    lines.instance("almaif_ticket_queue", &parameters, &format!("s{step}_tickets"), &ports);
}

/// The loop that gives a ticket to the token at the output of a step, if that token has none yet.
fn issuer_after(circuit: &Circuit, step: usize) -> Option<usize> {
    let is_outside = circuit.steps.steps[step].loops.is_empty();
    circuit.steps.loop_starting_at(step + 1).filter(|_| is_outside)
}

/// The ticket of the token at the output of a step.
fn ticket_after(circuit: &Circuit, step: usize) -> String {
    match issuer_after(circuit, step) {
        Some(index) => format!("loop{index}_ticket"),
        None => format!("s{step}_out_ticket"),
    }
}

/// Whether a token is at the output of a step, and [`ticket_after`] is its ticket.
fn has_ticket_after(circuit: &Circuit, step: usize) -> String {
    match issuer_after(circuit, step) {
        Some(index) => format!("s{step}_out_valid && loop{index}_has_room"),
        None => format!("s{step}_out_valid"),
    }
}
