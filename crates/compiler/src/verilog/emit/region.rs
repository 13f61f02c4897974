//! Writes the top module of an image, which joins its kernels to `almaif_compiled_accelerator`.

use super::memory;
use super::text::{Lines, by_name};

pub const MODULE: &str = "almaif_region";

pub fn kernel_module(index: usize) -> String {
    format!("almaif_kernel_{index}")
}

/// `ids` has each kernel's id, and `words` is the size of the largest argument block.
pub fn module(ids: &[u64], words: usize, bus_bits: u32, identity: u128) -> String {
    let count = ids.len();
    let mut body = Lines::default();
    body.declare(count as u32, "run");
    body.push("// The memory model's own stalls reach every queue of a compiled kernel, so it ignores hold_i.");
    body.wire(2, "unused_hold", "hold_i");
    body.push(format!("`ALMAIF_LAUNCH_WIRES({words})"));
    body.push(format!("`ALMAIF_STATUS_WIRES({count})"));
    body.append(memory::bus(count, count, bus_bits, "memory"));
    let ids: Vec<String> = ids.iter().rev().map(|id| format!("64'h{id:x}")).collect();
    let parameters = by_name!(
        Kernels = count,
        KernelIds = format!("{{{}}}", ids.join(", ")),
        Words = words,
        Identity = format!("128'h{identity:032x}"),
    );
    let ports = [".run_o(run)".to_owned(), ".*".to_owned()];
    body.instance("almaif_compiled_accelerator", &parameters, "accelerator", &ports);
    for index in 0..count {
        let ports = [
            ".clk_i".to_owned(),
            ".rst_i".to_owned(),
            format!(".run_i(run[{index}])"),
            format!("`ALMAIF_KERNEL_AT({index})"),
            format!("`ALMAIF_READ_AT(m, bus, {index}, 0, {bus_bits})"),
            format!("`ALMAIF_WRITE_AT(m, bus, {index}, 0, {bus_bits})"),
        ];
        let name = format!("kernel_{index}");
        body.instance(&kernel_module(index), &by_name!(Words = words), &name, &ports);
    }

    let mut lines = Lines::default();
    lines.push("// Written by almacl's compiler.");
    lines.push("`include \"almaif_axi.svh\"");
    lines.push("`include \"almaif_kernel.svh\"");
    lines.push("");
    lines.push(format!("module {MODULE} ("));
    lines.push(format!("    `ALMAIF_REGION_PORTS({bus_bits})"));
    lines.block(");", body, "endmodule");
    lines.finish()
}
