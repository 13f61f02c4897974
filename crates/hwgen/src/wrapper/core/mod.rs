//! Connects an existing core: one with AXI4-Stream ports, or with those that Vitis HLS makes.
//! `docs/existing-cores.md` has the rules.

mod memory;
mod parts;
mod pins;
mod streams;

use anyhow::{Context, Result, bail, ensure};

use self::parts::Parts;
use self::pins::{Bundle, Pins};
use super::builder::{Builder, vector};
use crate::assembly::Instance;
use crate::core_ports::{CONTROL_REGISTER, CorePorts, Register};
use crate::manifest::CoreEntry;

/// The usual names of a clock, a reset and an active-low reset. A port may also end in `_` and one of them.
const CLOCKS: [&str; 4] = ["clk", "clk_i", "clock", "aclk"];
const RESETS: [&str; 4] = ["rst", "rst_i", "reset", "areset"];
const LOW_RESETS: [&str; 6] = ["rst_n", "rst_ni", "rstn", "reset_n", "resetn", "aresetn"];
/// How the names end of the inputs that let a core go on while they are high.
const ENABLES: [&str; 5] = ["ap_ce", "ap_continue", "aclken", "_ap_vld", "_ap_ack"];

pub fn connect(
    builder: &mut Builder,
    instance: &Instance,
    core: &CorePorts,
    entry: &CoreEntry,
) -> Result<()> {
    let mut pins = Pins::new(&core.ports);
    let mut parts = Parts::new(builder, entry);
    builder.wire("core_may_start, core_finished", 1);
    builder.add("assign {slice_start, slice_read_last} = '0;");

    clock_and_reset(&mut pins, entry)?;
    let has_control = pins.find("ap_start").is_some();
    let is_started_by_register = registers(builder, &mut pins, &mut parts, core, entry)?;
    if has_control {
        block_control(builder, &mut pins)?;
    } else if !is_started_by_register {
        builder.add("assign core_finished = 1'b1;");
    }
    builder.computed.push("core_finished".to_owned());

    let alignment = memory::connect(builder, &mut pins)?;
    streams::connect(builder, &mut pins, &mut parts, has_control)?;
    for port in pins.free_inputs() {
        let is_enable = ENABLES.iter().any(|end| port.name.to_lowercase().ends_with(end));
        let value = if is_enable && !parts.is_listed(&port.name) {
            "1'b1".to_owned()
        } else {
            parts.value(builder, &port.name, port.bits)?.text
        };
        pins.drive(builder, port, &value);
    }
    ensure!(
        alignment.is_none() || has_control || is_started_by_register,
        "a core with an AXI4 port needs `ap_start` and `ap_done`, as ports or in a register"
    );
    parts.finish(builder, alignment)?;
    builder.add(format!("assign kernel_progress = {};", pins.progress.join(" || ")));
    pins.instantiate(builder, instance);
    Ok(())
}

fn clock_and_reset(pins: &mut Pins, entry: &CoreEntry) -> Result<()> {
    let roles = [
        ("clock", &entry.clock, &CLOCKS[..], "clk_i"),
        ("reset-n", &entry.reset_n, &LOW_RESETS, "!rst_i"),
        ("reset", &entry.reset, &RESETS, "rst_i"),
    ];
    for (key, given, _, signal) in roles {
        if let Some(name) = given {
            let port = pins.find(name).filter(|port| port.is_input);
            pins.tie(
                port.with_context(|| format!("`{key}` names {name:?}, which is not an input"))?,
                signal,
            );
        }
    }
    for port in pins.free_inputs() {
        let name = port.name.to_lowercase();
        let is_named = |usual: &&str| name == *usual || name.ends_with(&format!("_{usual}"));
        let role = roles.iter().find(|(_, _, usual, _)| usual.iter().any(is_named));
        if let Some((.., signal)) =
            role.filter(|_| port.bits == 1 && !entry.ports.contains_key(&port.name))
        {
            pins.tie(port, signal);
        }
    }
    Ok(())
}

/// Connects the block-level handshake of HLS, which calls the core once for each slice.
fn block_control(builder: &mut Builder, pins: &mut Pins) -> Result<()> {
    let control = Bundle::new("ap_");
    let done = pins.required(&control, "done")?;
    let ready = pins.output(&control, "ready").unwrap_or(done.clone());
    pins.drive_member(builder, &control, "start", "core_may_start && !core_called");
    builder.wire("core_called", 1);
    builder.add(format!(
        "always_ff @(posedge clk_i) begin
  if (core_may_start && {ready}) core_called <= 1'b1;
  if (core_may_start && {done}) core_finished <= 1'b1;
  if (rst_i) {{core_called, core_finished}} <= '0;
end"
    ));
    Ok(())
}

/// Connects an AXI4-Lite port, if there is one. Returns whether one of its registers starts the core.
fn registers(
    builder: &mut Builder,
    pins: &mut Pins,
    parts: &mut Parts,
    core: &CorePorts,
    entry: &CoreEntry,
) -> Result<bool> {
    let bus = match &pins.bundles("awvalid", true)[..] {
        [] => {
            ensure!(entry.registers.is_empty(), "it has `registers`, but no AXI4-Lite port");
            builder.add("assign core_may_start = !rst_i;");
            return Ok(false);
        }
        [bus] => bus.clone(),
        _ => bail!("it has several AXI4-Lite ports; put all its arguments into one bundle"),
    };
    let mut registers = core.registers.clone();
    for (name, &offset) in &entry.registers {
        ensure!(offset % 4 == 0, "the offset of the register `{name}` is not a multiple of 4");
        registers.retain(|register| register.name != *name);
        registers.push(Register { name: name.clone(), offset, words: None });
    }
    ensure!(
        !registers.is_empty(),
        "give the offsets behind its port {} in `registers`",
        bus.name()
    );

    let (mut offsets, mut values, mut control) = (Vec::new(), Vec::new(), None);
    for Register { name, offset, words } in registers {
        if name == CONTROL_REGISTER {
            control = Some(offset);
            continue;
        }
        let value = parts.value(builder, &name, words.map_or(64, |words| 32 * words))?;
        let words = words.unwrap_or(value.bits.div_ceil(32));
        offsets
            .extend((0..words).map(|word| format!("32'd{}", u64::from(offset) + 4 * word as u64)));
        values.push(format!("{}'({})", 32 * words, value.text));
    }
    if let Some(offset) = control {
        ensure!(pins.find("ap_start").is_none(), "`ap_start` is both a port and a register");
        offsets.push(format!("32'd{offset}"));
        values.push("32'd1".to_owned());
    }

    builder.wire("lite_address, lite_data", 32);
    builder.wire("lite_awvalid, lite_wvalid, lite_arvalid, lite_done", 1);
    for (member, signal) in [
        ("awvalid", "lite_awvalid"),
        ("awaddr", "lite_address"),
        ("wvalid", "lite_wvalid"),
        ("wdata", "lite_data"),
        ("wstrb", "4'hF"),
        ("arvalid", "lite_arvalid"),
        ("araddr", "lite_address"),
        ("bready", "1'b1"),
        ("rready", "1'b1"),
        ("awprot", "1'b0"),
        ("arprot", "1'b0"),
    ] {
        pins.drive_member(builder, &bus, member, signal);
    }
    let mut connections = String::new();
    for member in ["awready", "wready", "bvalid", "arready", "rvalid"] {
        connections += &format!(".{member}_i({}), ", pins.required(&bus, member)?);
    }
    builder.add(format!(
        "almaif_register_writer #(.Writes({}), .Offsets({}), .Polls(1'b{})) register_writer (
    .clk_i, .rst_i, .values_i({}),
    .done_o(lite_done), .address_o(lite_address), .wdata_o(lite_data), .awvalid_o(lite_awvalid), .wvalid_o(lite_wvalid),
    .arvalid_o(lite_arvalid), {connections}.rdata_i(32'({}))
);
{}",
        offsets.len(),
        vector(&offsets),
        u8::from(control.is_some()),
        vector(&values),
        pins.required(&bus, "rdata")?,
        match control {
            Some(_) => "assign {core_may_start, core_finished} = {!rst_i, lite_done};",
            None => "assign core_may_start = lite_done && !rst_i;",
        },
    ));
    Ok(control.is_some())
}
