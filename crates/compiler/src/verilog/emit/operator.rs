//! Writes a floating-point operator or a divider.
//!
//! Its logic is one task, which gives the next contents of all its pipeline registers, and its module only holds
//! those. Verilator can then compile the logic once, however many lanes have the operator.

use super::pipeline::{Context, Foreign, PipelineWriter, operator_module};
use super::text::{Lines, lint_waivers, range};
use crate::verilog::dataflow::operators::{OPERAND_PORTS, Operator};

/// The name and the text of the operator's package, and of its module.
pub fn files(operator: &Operator) -> [(String, String); 2] {
    let module_name = operator_module(operator);
    let package_name = format!("{module_name}_pkg");
    let task = Task::new(operator);
    let module = module(operator, &module_name, &package_name, &task);
    let package = package(operator, &package_name, task);
    [(package_name, package), (module_name, module)]
}

/// The body of the task `advance`.
struct Task {
    lines: Lines,
    /// The width of all the registers together.
    state_bits: u32,
    /// The result, as an expression of the registers `state_q`.
    result: String,
}

impl Task {
    fn new(operator: &Operator) -> Task {
        let mut writer = PipelineWriter::new(Context {
            graph: &operator.graph,
            widths: &operator.widths,
            timing: &operator.timing,
            operators: &[],
            lanes: 1,
            prefix: String::new(),
            advance: String::new(),
            tick: None,
            is_stable: false,
            // Its inputs are nodes of its own.
            foreign: &|_| Foreign { name: String::new(), is_stable: true },
        });
        let [mut declarations, mut reads, mut logic, mut writes] =
            [(); 4].map(|()| Lines::default());
        for &node in &operator.nodes {
            let name = writer.name(node);
            declarations.declare(operator.widths[node], &name);
            logic.push(format!("{name} = {};", writer.logic(node)));
        }
        let width = operator.graph[operator.result].width;
        let mut result = writer.value(operator.result, operator.latency, width);
        let result_register = format!("{}_r{}", writer.name(operator.result), operator.latency);

        let mut state_bits = 0;
        for register in writer.registers() {
            let (name, bits) = (&register.name, operator.widths[register.node]);
            let part = format!("[{state_bits}+:{bits}]");
            declarations.declare(bits, name);
            reads.push(format!("{name} = state{part};"));
            writes.push(format!("next_state{part} = {};", register.source));
            if *name == result_register {
                result = result.replace(name, &format!("state_q{part}"));
            }
            state_bits += bits;
        }
        let mut lines = declarations;
        for part in [reads, logic, writes] {
            lines.append(part);
        }
        Task { lines, state_bits, result }
    }
}

fn package(operator: &Operator, name: &str, task: Task) -> String {
    let state = format!("logic {}", range(task.state_bits));
    let mut parameters = vec![format!("input {state}state")];
    for port in &OPERAND_PORTS[..operator.operands] {
        parameters.push(format!("input logic {}{port}", range(operator.operand_width)));
    }
    parameters.push(format!("output {state}next_state"));
    let mut statements = Lines::default();
    statements.push("// verilator no_inline_task");
    statements.append(task.lines);
    let mut body = Lines::default();
    let opening = format!("task automatic advance({});", parameters.join(", "));
    body.block(opening, statements, "endtask");

    let mut lines = Lines::default();
    lines.push("// Written by almacl's compiler. The value v12 is logic, and v12_r3 is its copy in the third register.");
    lines.append(lint_waivers());
    lines.block(format!("package {name};"), body, "endpackage");
    lines.finish()
}

fn module(operator: &Operator, name: &str, package: &str, task: &Task) -> String {
    let operands = &OPERAND_PORTS[..operator.operands];
    let mut body = Lines::default();
    body.declare(task.state_bits, "state_q");
    let mut update = Lines::default();
    update.declare(task.state_bits, "next_state");
    update.push(format!("{package}::advance(state_q, {}, next_state);", operands.join(", ")));
    update.push("state_q <= next_state;");
    body.block("always_ff @(posedge clk_i) if (advance_i) begin : update", update, "end");
    body.assign("result_o", &task.result);

    let mut lines = Lines::default();
    lines.push(format!(
        "// Written by almacl's compiler. The result follows the operands by {} cycles with advance_i.",
        operator.latency
    ));
    lines.push(format!("module {name} ("));
    lines.push("    input  logic clk_i,");
    lines.push("    input  logic advance_i,");
    for port in operands {
        lines.push(format!("    input  logic {}{port},", range(operator.operand_width)));
    }
    let width = operator.graph[operator.result].width;
    lines.push(format!("    output logic {}result_o", range(width)));
    lines.block(");", body, "endmodule");
    lines.finish()
}
