//! Writes the logic that tells the dispatcher of an access that is out of bounds or misaligned.
//!
//! A kernel's accesses lie all over the chip, so one is chosen by a tree with a register at each node. The most accesses
//! that a kernel can have need five levels. A token takes longer than that from its access until the launch is seen to end.

use super::text::{Lines, flag};

const INPUTS_PER_NODE: usize = 4;

/// The expressions that describe one access.
pub struct BadAccess {
    /// It is bad in this cycle.
    pub condition: String,
    /// It is reported as a write, and otherwise as a read.
    pub fails_launch: bool,
    pub object: String,
    pub offset: String,
}

/// An input of a node.
struct Candidate {
    condition: String,
    is_write: String,
    object: String,
    offset: String,
}

/// Drives the `status_bad_` signals. Of several in one cycle, a write is reported rather than a read.
pub fn report(mut accesses: Vec<BadAccess>) -> Lines {
    accesses.sort_by_key(|access| access.fails_launch);
    let mut candidates = Vec::new();
    for BadAccess { condition, fails_launch, object, offset } in accesses {
        candidates.push(Candidate { condition, is_write: flag(fails_launch), object, offset });
    }

    let mut lines = Lines::default();
    let mut nodes = 0;
    while candidates.len() > INPUTS_PER_NODE {
        let mut chosen = Vec::new();
        for inputs in candidates.chunks(INPUTS_PER_NODE) {
            let name = format!("bad{nodes}");
            nodes += 1;
            lines.push(format!("logic {name}_read, {name}_write;"));
            lines.declare(16, &format!("{name}_object"));
            lines.declare(64, &format!("{name}_offset"));
            chosen.push(node(&mut lines, &name, inputs));
        }
        candidates = chosen;
    }
    node(&mut lines, "status_bad", &candidates);
    lines
}

/// Writes the registers whose names start with `name`. They take the last of `inputs` that is bad.
fn node(lines: &mut Lines, name: &str, inputs: &[Candidate]) -> Candidate {
    let mut body = Lines::default();
    for field in ["read", "write", "object", "offset"] {
        body.push(format!("{name}_{field} <= '0;"));
    }
    for Candidate { condition, is_write, object, offset } in inputs {
        let mut taken = Lines::default();
        taken.push(format!("{name}_read <= !{is_write};"));
        taken.push(format!("{name}_write <= {is_write};"));
        taken.push(format!("{name}_object <= {object};"));
        taken.push(format!("{name}_offset <= {offset};"));
        body.block(format!("if ({condition}) begin"), taken, "end");
    }
    lines.block("always_ff @(posedge clk_i) begin", body, "end");
    Candidate {
        condition: format!("{name}_read || {name}_write"),
        is_write: format!("{name}_write"),
        object: format!("{name}_object"),
        offset: format!("{name}_offset"),
    }
}
