//! The LiteX boards that almacl knows. Each is one file in almaif-rtl/flows/litex/boards, which is named
//! for its shell and is embedded when the driver is built.

use std::net::Ipv4Addr;
use std::sync::LazyLock;

use serde::Deserialize;

use crate::boards::spec::parse_size;

/// The name and the text of each board's file.
const FILES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/litex_boards.rs"));
const FILE_VERSION: u32 = 1;

/// Where every image listens. Images are shared through databases, so users cannot choose this.
pub const ADDRESS: Ipv4Addr = Ipv4Addr::new(192, 168, 173, 2);
pub const PORT: u16 = 16716;
/// The width of the accelerator's memory bus, in bits.
pub const BUS_WIDTH: usize = 64;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Shell {
    #[serde(skip)]
    pub name: &'static str,
    version: u32,
    /// The start of the FPGA's name.
    pub part: String,
    pub clock_mhz: u32,
    #[serde(deserialize_with = "size")]
    pub memory: u64,
    pub region: Resources,
    pub(super) programmer: Programmer,
    /// What the LiteX design needs to know. Only the tool flow reads it.
    pub litex: serde_json::Value,
}

/// What an accelerator may take, in the units of a manifest's `area`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Resources {
    pub luts: u64,
    pub dsps: u64,
    pub block_rams: u64,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct Programmer {
    /// openFPGALoader's name for the board.
    pub board: String,
    /// The USB vendor and product of the board's own JTAG adapter, if it has one.
    pub usb_id: Option<String>,
}

pub fn all() -> &'static [Shell] {
    static SHELLS: LazyLock<Vec<Shell>> = LazyLock::new(|| {
        let parsed = FILES.iter().map(|(name, text)| parse(name, text));
        parsed.filter_map(|shell| shell.inspect_err(|why| log::error!("{why}")).ok()).collect()
    });
    &SHELLS
}

pub fn named(name: &str) -> Option<&'static Shell> {
    all().iter().find(|shell| shell.name == name)
}

fn parse(name: &'static str, text: &str) -> Result<Shell, String> {
    let text = text.trim_start_matches('\u{FEFF}');
    match toml::from_str::<Shell>(text) {
        Ok(shell) if shell.version == FILE_VERSION => Ok(Shell { name, ..shell }),
        Ok(_) => Err(format!("the board file {name}.toml must have version = {FILE_VERSION}")),
        Err(error) => Err(format!("the board file {name}.toml: {}", error.message())),
    }
}

fn size<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    let text = String::deserialize(deserializer)?;
    parse_size(&text).ok_or_else(|| serde::de::Error::custom("expected a size such as 8MiB"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_board_file_is_valid() {
        for (name, text) in FILES {
            assert_eq!(parse(name, text).err(), None);
        }
        assert_eq!(named("colorlight-i9").map(|shell| shell.memory), Some(8 << 20));
    }
}
