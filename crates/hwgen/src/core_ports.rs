//! Finds the ports of an existing core, and the registers behind its AXI4-Lite port.

use anyhow::{Context, Result, bail, ensure};

use crate::sources::{self, Source};
use crate::verilator;

pub struct CorePorts {
    pub ports: Vec<Port>,
    /// Those that Vitis HLS lists in the sources.
    pub registers: Vec<Register>,
}

pub struct Port {
    pub name: String,
    pub bits: usize,
    pub is_input: bool,
}

#[derive(Clone)]
pub struct Register {
    pub name: String,
    pub offset: u32,
    /// Its size in 32-bit words. Without one, it is as wide as its value.
    pub words: Option<usize>,
}

/// The name of the register whose bit 0 starts a core, and whose bit 1 says that it is done.
pub const CONTROL_REGISTER: &str = "ap_start";

impl CorePorts {
    pub fn find(sources: &[Source], module: &str, parameters: &[(String, i64)]) -> Result<Self> {
        let header = verilator::model_header(sources, module, parameters)?;
        let mut ports = Vec::new();
        for line in header.lines() {
            ports.extend(port(line).with_context(|| format!("the module {module}"))?);
        }
        // HLS names the file of a core's registers after the core. An image may have several cores.
        let is_map = |it: &&Source| it.name.starts_with(module) && it.name.contains("_s_axi.");
        let map = sources.iter().filter(is_map).min_by_key(|source| source.name.len());
        Ok(Self { ports, registers: map.map_or(Vec::new(), |source| registers(&source.text)) })
    }
}

/// Reads a line of Verilator's C++ header such as `VL_IN16(&data,11,0);`. Other lines give `None`.
fn port(line: &str) -> Result<Option<Port>> {
    let Some((kind, fields)) = line.trim().split_once("(&") else { return Ok(None) };
    let is_input = kind.starts_with("VL_IN");
    if !is_input && !kind.starts_with("VL_OUT") {
        return Ok(None);
    }
    let fields: Vec<_> = fields.trim_end_matches([')', ';']).split(',').collect();
    let name = fields[0].trim_start_matches("__SYM__").replace("___05F", "__");
    let bounds =
        (fields.get(1).map(|it| it.parse::<i64>()), fields.get(2).map(|it| it.parse::<i64>()));
    let (Some(Ok(high)), Some(Ok(low))) = bounds else {
        bail!("its port {name} has no fixed width")
    };
    ensure!(
        sources::is_identifier(&name) && !kind.starts_with("VL_INOUT"),
        "its port {name} is not a plain input or output"
    );
    Ok(Some(Port { name, bits: high.abs_diff(low) as usize + 1, is_input }))
}

/// Reads the table that HLS puts in a comment. Each word of a register has a line such as
/// `// 0x10 : Data signal of a`, and then one that ends in `(Read/Write)` if the core reads it.
fn registers(text: &str) -> Vec<Register> {
    let mut registers = Vec::<Register>::new();
    for (line, next) in text.lines().zip(text.lines().skip(1)) {
        let entry = line.trim().strip_prefix("// 0x").and_then(|rest| rest.split_once(" : "));
        let Some((Ok(offset), meaning)) =
            entry.map(|(at, rest)| (u32::from_str_radix(at, 16), rest))
        else {
            continue;
        };
        let name = match meaning.strip_prefix("Data signal of ") {
            Some(name) if next.contains("(Read/Write)") => name,
            None if meaning == "Control signals" => CONTROL_REGISTER,
            _ => continue,
        };
        match registers.last_mut() {
            Some(Register { name: last, words: Some(words), .. }) if last == name => *words += 1,
            _ => registers.push(Register { name: name.to_owned(), offset, words: Some(1) }),
        }
    }
    registers
}
