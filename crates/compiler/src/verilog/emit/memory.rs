//! Writes a kernel's caches and scratchpads, and joins the caches to the bus.

use super::signals;
use super::text::{Lines, by_name, flag, harmless};
use crate::ir::{Kernel, ObjectKind};
use crate::verilog::dataflow::arrays::Array;
use crate::verilog::dataflow::inputs::GROUPS;
use crate::verilog::plan::circuit::Circuit;
use crate::verilog::plan::memories::{Memory, MemoryKind};
use crate::verilog::plan::steps::SOURCE;

/// The signals between the ports and the memories.
pub fn declarations(circuit: &Circuit) -> Lines {
    let mut lines = Lines::default();
    for (m, memory) in circuit.memories.iter().enumerate() {
        let ports = memory.ports.len() as u32;
        lines.declare(ports, &format!("m{m}_request_valid, m{m}_request_ready"));
        lines.push(format!("logic [{ports}*RequestBits-1:0] m{m}_requests;"));
        lines.declare(ports * memory.data_bits, &format!("m{m}_request_data"));
        lines.push(format!("logic m{m}_response_valid;"));
        lines.push(format!("logic [almaif_memory_pkg::TagBits-1:0] m{m}_response_tag;"));
        lines.declare(memory.data_bits, &format!("m{m}_response_data"));
    }
    lines
}

/// Drives `is_clearing`, `status_is_quiet`, `bus_error` and the module's AXI4 port.
pub fn instances(kernel: &Kernel, circuit: &Circuit) -> Lines {
    let width = 8 * circuit.bus_bytes;
    let caches = || circuit.memories.iter().filter(|memory| memory.is_cache());
    let readers = caches().filter(|memory| memory.reads()).count();
    let writers = caches().filter(|memory| memory.writes()).count();
    let mut lines = Lines::default();
    lines.push("");
    lines.push("// The memories.");
    lines.append(bus(readers.max(1), writers.max(1), width, "m"));
    if readers == 0 {
        lines.assign("{bus_arvalid, bus_araddr, bus_arlen, bus_rready}", "'0");
    }
    if writers == 0 {
        lines.assign("{bus_awvalid, bus_awaddr, bus_awlen, bus_bready}", "'0");
        lines.assign("{bus_wvalid, bus_wdata, bus_wstrb, bus_wlast}", "'0");
    }

    let (mut reader, mut writer) = (0, 0);
    let (mut quiet, mut errors, mut clearing) =
        (vec!["!run_i".to_owned()], vec![flag(false)], vec![flag(false)]);
    for (m, memory) in circuit.memories.iter().enumerate() {
        let (mut parameters, mut ports) = common(m, memory);
        match memory.kind {
            MemoryKind::Cache { sets } => {
                lines.push(format!("logic m{m}_is_quiet, m{m}_error;"));
                if memory.reads() {
                    ports.push(format!("`ALMAIF_READ_AT(m, bus, {reader}, 0, {width})"));
                    reader += 1;
                } else {
                    lines.push(format!("`ALMAIF_READ_WIRES(m{m}, 1, 1, 1, {width})"));
                    let inputs = format!(
                        "{{m{m}_arready, m{m}_rvalid, m{m}_rdata, m{m}_rresp, m{m}_rlast}}"
                    );
                    lines.assign(&inputs, "'0");
                    ports.push(format!("`ALMAIF_READ(m, m{m})"));
                }
                if memory.writes() {
                    ports.push(format!("`ALMAIF_WRITE_AT(m, bus, {writer}, 0, {width})"));
                    writer += 1;
                } else {
                    lines.push(format!("`ALMAIF_WRITE_WIRES(m{m}, 1, 1, 1, {width})"));
                    lines.assign(
                        &format!("{{m{m}_awready, m{m}_wready, m{m}_bvalid, m{m}_bresp}}"),
                        "'0",
                    );
                    ports.push(format!("`ALMAIF_WRITE(m, m{m})"));
                }
                parameters.extend(by_name!(
                    DataWidth = width,
                    Lanes = memory.most_elements,
                    Sets = sets,
                    HasLoads = flag(memory.has_loads)
                ));
                ports.extend([".rst_i".to_owned(), ".run_i".to_owned()]);
                ports.extend(by_name!(
                    is_quiet_o = format!("m{m}_is_quiet"),
                    error_o = format!("m{m}_error")
                ));
                lines.instance("almaif_cache", &parameters, &format!("m{m}"), &ports);
                quiet.push(format!("m{m}_is_quiet"));
                errors.push(format!("m{m}_error"));
            }
            MemoryKind::Scratchpad { object, array } => {
                lines
                    .push(format!("// The array {object} \"{}\".", harmless(&kernel[object].name)));
                lines.push(format!("logic m{m}_is_clearing;"));
                parameters.extend(by_name!(
                    Groups = GROUPS,
                    LineBytes = array.line_bytes,
                    Lines = array.lines()
                ));
                if let ObjectKind::Constant { bytes } = &kernel[object].kind {
                    parameters.extend(contents(&mut lines, m, &array, bytes));
                }
                let count_bits = array.lines().ilog2() + 1;
                let group_lines = match array.group_lines {
                    Some(node) => signals::after_step(circuit, SOURCE, node, count_bits),
                    None => format!("{count_bits}'d0"),
                };
                ports.extend(by_name!(
                    rst_i = "!run_i",
                    clear_i = "clear",
                    clear_group_i = "item_group",
                    group_lines_i = group_lines,
                    is_clearing_o = format!("m{m}_is_clearing"),
                ));
                lines.instance("almaif_scratchpad", &parameters, &format!("m{m}"), &ports);
                clearing.push(format!("m{m}_is_clearing"));
            }
        }
    }
    lines.assign("status_is_quiet", &quiet.join(" && "));
    lines.assign("bus_error", &errors.join(" || "));
    lines.assign("is_clearing", &clearing.join(" || "));
    lines
}

/// Declares the bundle `bus`, and shares the port `manager` among its readers and writers.
pub fn bus(readers: usize, writers: usize, width: u32, manager: &str) -> Lines {
    let mut lines = Lines::default();
    lines.push(format!("`ALMAIF_READ_WIRES(bus, {readers}, {readers}, 1, {width})"));
    lines.push(format!("`ALMAIF_WRITE_WIRES(bus, {writers}, {writers}, 1, {width})"));
    let ports = [
        ".clk_i".to_owned(),
        ".rst_i".to_owned(),
        "`ALMAIF_READ(s, bus)".to_owned(),
        "`ALMAIF_WRITE(s, bus)".to_owned(),
        format!("`ALMAIF_READ(m, {manager})"),
        format!("`ALMAIF_WRITE(m, {manager})"),
    ];
    let parameters = by_name!(Readers = readers, Writers = writers, DataWidth = width);
    lines.instance("almaif_bus_share", &parameters, "share", &ports);
    lines
}

/// The parameters and the connections that caches and scratchpads both have.
fn common(m: usize, memory: &Memory) -> (Vec<String>, Vec<String>) {
    let parameters = by_name!(
        Ports = memory.ports.len(),
        Granule = memory.granule,
        DataBits = memory.data_bits,
        HasStores = flag(memory.has_stores),
        HasAtomics = flag(memory.has_atomics),
    );
    let mut ports = vec![".clk_i".to_owned()];
    let pins = "request_valid_i request_ready_o requests_i request_data_i response_valid_o \
                response_tag_o response_data_o";
    for pin in pins.split_whitespace() {
        ports.push(format!(".{pin}(m{m}_{})", &pin[..pin.len() - 2]));
    }
    (parameters, ports)
}

/// Declares a constant array's bytes, and gives the parameters that put them in its scratchpad.
fn contents(lines: &mut Lines, m: usize, array: &Array, bytes: &[u8]) -> Vec<String> {
    let line_bytes = array.line_bytes as usize;
    let count = bytes.len().div_ceil(line_bytes).max(1);
    let mut padded = bytes.to_vec();
    padded.resize(count * line_bytes, 0);
    let mut body = Lines::default();
    for (index, row) in padded.chunks(32).enumerate().rev() {
        let digits: String = row.iter().rev().map(|byte| format!("{byte:02x}")).collect();
        body.push(format!("{}'h{digits}{}", 8 * row.len(), if index == 0 { "" } else { "," }));
    }
    let opening = format!("localparam logic [{}:0] Contents{m} = {{", 8 * padded.len() - 1);
    lines.block(opening, body, "};");
    by_name!(ContentLines = count, Contents = format!("Contents{m}"))
}
