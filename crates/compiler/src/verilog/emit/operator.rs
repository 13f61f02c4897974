//! Writes the module of a floating-point operator or a divider.

use super::pipeline::{Context, Foreign, PipelineWriter, operator_module};
use super::text::{Lines, lint_waivers, range};
use crate::verilog::dataflow::operators::{OPERAND_PORTS, Operator};

pub fn module(operator: &Operator) -> String {
    let width = operator.graph[operator.result].width;
    let mut writer = PipelineWriter::new(Context {
        graph: &operator.graph,
        widths: &operator.widths,
        timing: &operator.timing,
        operators: &[],
        lanes: 1,
        prefix: String::new(),
        advance: "advance_i".to_owned(),
        tick: None,
        is_stable: false,
        // Its inputs are nodes of its own.
        foreign: &|_| Foreign { name: String::new(), is_stable: true },
    });
    for &node in &operator.nodes {
        writer.compute(node);
    }
    let result = writer.value(operator.result, operator.latency, width);
    let mut body = writer.finish();
    body.assign("result_o", &result);

    let mut lines = Lines::default();
    lines.push(format!(
        "// Written by almacl's compiler. The result follows the operands by {} cycles with advance_i.",
        operator.latency
    ));
    lines.append(lint_waivers());
    lines.push(format!("module {} (", operator_module(operator)));
    lines.push("    input  logic clk_i,");
    lines.push("    input  logic advance_i,");
    for port in &OPERAND_PORTS[..operator.operands] {
        lines.push(format!("    input  logic {}{port},", range(operator.operand_width)));
    }
    lines.push(format!("    output logic {}result_o", range(width)));
    lines.block(");", body, "endmodule");
    lines.finish()
}
