//! What an image file says of itself, so that it cannot be published for a board that cannot load it.

use std::fmt;

use super::foreign_files;
use crate::formats::aocx::{self, Aocx};
use crate::formats::bit::{self, Bit, Extent};
use crate::formats::ecp5::Ecp5;
use crate::formats::overlay::{Overlay, OverlayError};
use crate::formats::xclbin::{self, Xclbin};
use crate::formats::{FormatError, is_agfi};

/// What a Zynq's boot image has at this offset. It comes after a word that looks like a sync word.
const BOOT_IMAGE_MARK: (usize, &[u8]) = (0x24, b"XNLX");

#[derive(Debug, PartialEq, Eq)]
pub struct Header {
    pub kind: Kind,
    /// For the image's `format` property: `xclbin`, `bit`, `aocx`, `agfi`, `ecp5`, `virtual`, or else `raw`.
    pub format: &'static str,
    pub shell: Option<String>,
    pub shell_build: Option<String>,
    pub part: Option<String>,
    /// Whether AMD configuration data is a full or a partial bitstream, if its header says.
    pub extent: Option<Extent>,
    /// Whether a device-tree overlay comes before the configuration data.
    pub has_overlay: bool,
    /// Whether a clearing bitstream comes after the configuration data.
    pub has_clearing: bool,
}

/// The kinds of file that boards load. Each shell takes one kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Xclbin,
    Aocx,
    Agfi,
    /// A .bit or .bin file.
    AmdBitstream,
    Ecp5Bitstream,
    VirtualDescriptor,
    RtlImage,
}

#[derive(Debug, thiserror::Error)]
pub enum HeaderError {
    #[error(transparent)]
    Format(#[from] FormatError),
    #[error(transparent)]
    Overlay(#[from] OverlayError),
    #[error(
        "it is of no kind that a board loads: an xclbin, an aocx, an AGFI id, AMD's .bit or .bin, an \
         ECP5's .bit, or an image for the virtual or rtl board"
    )]
    Unknown,
}

impl Header {
    /// A header that states only the kind of file.
    pub fn new(kind: Kind, format: &'static str) -> Self {
        Self {
            kind,
            format,
            shell: None,
            shell_build: None,
            part: None,
            extent: None,
            has_overlay: false,
            has_clearing: false,
        }
    }

    /// Reads a vendor's file. Its content decides its kind, and its name plays no part.
    pub fn read(file: &[u8]) -> Result<Self, HeaderError> {
        if file.starts_with(xclbin::MAGIC) {
            return Ok(Self::of_xclbin(file)?);
        }
        if file.starts_with(aocx::MAGIC) {
            return Ok(Self { shell: Aocx::parse(file)?.board, ..Self::new(Kind::Aocx, "aocx") });
        }
        if is_agfi(file) {
            return Ok(Self::new(Kind::Agfi, "agfi"));
        }
        if let Ok(Ecp5 { part }) = Ecp5::parse(file) {
            return Ok(Self { part: Some(part), ..Self::new(Kind::Ecp5Bitstream, "ecp5") });
        }
        let (overlay, data) = Overlay::split(file)?;
        let (offset, mark) = BOOT_IMAGE_MARK;
        let is_boot_image = data.get(offset..).is_some_and(|rest| rest.starts_with(mark));
        let bit = match Bit::parse(data) {
            Ok(bit) if !is_boot_image => bit,
            Err(error) if data.starts_with(bit::MAGIC) => return Err(error.into()),
            _ if overlay.is_some() => {
                let what = "a device-tree overlay without a bitstream; give it with --overlay";
                return Err(FormatError::Unsupported(what).into());
            }
            _ => {
                let what = foreign_files::describe(file).ok_or(HeaderError::Unknown)?;
                return Err(FormatError::Unsupported(what).into());
            }
        };
        let format = if file.starts_with(bit::MAGIC) { "bit" } else { "raw" };
        Ok(Self {
            part: bit.part,
            extent: bit.extent,
            has_overlay: overlay.is_some(),
            has_clearing: bit.rest.starts_with(bit::MAGIC),
            ..Self::new(Kind::AmdBitstream, format)
        })
    }

    fn of_xclbin(file: &[u8]) -> Result<Self, FormatError> {
        let xclbin = Xclbin::parse(file)?;
        if xclbin.is_software_emulation {
            return Err(FormatError::Unsupported(
                "an xclbin for software emulation, which no board loads",
            ));
        }
        if xclbin.instances.is_empty() {
            return Err(FormatError::Unsupported("an xclbin without any kernel IP"));
        }
        Ok(Self {
            shell: xclbin.shell,
            shell_build: xclbin.interface.map(hex::encode),
            part: xclbin.part,
            ..Self::new(Kind::Xclbin, "xclbin")
        })
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Xclbin => "an xclbin",
            Self::Aocx => "an aocx",
            Self::Agfi => "an AGFI id",
            Self::AmdBitstream => "a .bit or .bin file",
            Self::Ecp5Bitstream => "an ECP5's .bit file",
            Self::VirtualDescriptor => "a virtual board's descriptor",
            Self::RtlImage => "an image for the rtl board",
        })
    }
}

/// Whether two names are of one FPGA part. Tools write a part in several ways: a .bit header has
/// `7z020clg400` for `xc7z020clg400-1`.
pub fn same_part(a: &str, b: &str) -> bool {
    let [a, b] = [a, b].map(|part| part.to_lowercase().trim_start_matches("xc").replace('-', ""));
    a.starts_with(&b) || b.starts_with(&a)
}
