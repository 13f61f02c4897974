//! Altera's container, an ELF object.

use object::{Object, ObjectSection};

use super::{FormatError, text};

pub const MAGIC: &[u8] = b"\x7FELF";

pub struct Aocx<'a> {
    pub board: Option<String>,
    /// What the MMD layer takes.
    pub fpga_bin: &'a [u8],
    /// The kernel clock's settings, if the compiler chose them after routing.
    pub pll_config: Option<String>,
}

impl<'a> Aocx<'a> {
    pub fn parse(file: &'a [u8]) -> Result<Self, FormatError> {
        let parse = || {
            let elf = object::File::parse(file).ok()?;
            let section = |name| elf.section_by_name(name)?.data().ok();
            Some(Self {
                board: text(section(".acl.board")?),
                fpga_bin: section(".acl.fpga.bin").filter(|data| !data.is_empty())?,
                pll_config: section(".acl.pll_config").and_then(text),
            })
        };
        parse().ok_or(FormatError("aocx"))
    }
}
