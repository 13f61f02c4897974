//! Altera's container, an ELF object.

use object::{Object, ObjectSection};

use super::error::FormatError;
use super::fields::text;

pub const MAGIC: &[u8] = b"\x7FELF";

pub struct Aocx<'a> {
    pub board: Option<String>,
    /// The FPGA's image, which is what the MMD layer takes.
    pub fpga_bin: &'a [u8],
    /// The kernel clock's settings, if the compiler chose them after routing.
    pub pll_config: Option<String>,
}

impl<'a> Aocx<'a> {
    pub fn parse(file: &'a [u8]) -> Result<Self, FormatError> {
        let elf = object::File::parse(file).map_err(|_| FormatError::Incomplete("aocx"))?;
        let section = |name| match elf.section_by_name(name) {
            Some(section) => section.data().map(Some).map_err(|_| FormatError::Incomplete("aocx")),
            None => Ok(None),
        };
        let Some(board) = section(".acl.board")? else {
            return Err(FormatError::Unsupported("an ELF file, but not an aocx"));
        };
        let Some(fpga_bin) = section(".acl.fpga.bin")?.filter(|data| !data.is_empty()) else {
            return Err(FormatError::Unsupported(
                "an aocx without an FPGA image, as one for the emulator or the simulator is",
            ));
        };
        let pll_config = section(".acl.pll_config")?.and_then(text);
        Ok(Self { board: text(board), fpga_bin, pll_config })
    }
}
