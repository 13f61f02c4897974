//! What an image file says of itself, so that it cannot be published for the wrong shell or part.

use crate::formats::aocx::{self, Aocx};
use crate::formats::bit::{self, Bit};
use crate::formats::xclbin::{self, Xclbin};
use crate::formats::{FormatError, is_agfi};

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Header {
    /// `xclbin`, `bit`, `aocx`, `agfi`, or `raw` for a file with no header.
    pub format: &'static str,
    pub shell: Option<String>,
    pub shell_build: Option<String>,
    pub part: Option<String>,
}

impl Header {
    /// Content decides the format. `extension` only catches a file that should have had a header.
    pub fn read(file: &[u8], extension: &str) -> Result<Self, FormatError> {
        let of = |format| Self { format, ..Self::default() };
        if file.starts_with(xclbin::MAGIC) {
            let Xclbin { shell, interface, part, .. } = Xclbin::parse(file)?;
            return Ok(Self {
                shell,
                shell_build: interface.map(hex::encode),
                part,
                ..of("xclbin")
            });
        } else if file.starts_with(bit::MAGIC) {
            return Ok(Self { part: Bit::parse(file)?.part, ..of("bit") });
        } else if file.starts_with(aocx::MAGIC) {
            return Ok(Self { shell: Aocx::parse(file)?.board, ..of("aocx") });
        }
        match ["xclbin", "bit", "aocx"].iter().find(|format| format.eq_ignore_ascii_case(extension))
        {
            Some(format) => Err(FormatError(format)),
            None if file.is_empty() => Err(FormatError("image")),
            None => Ok(of(if is_agfi(file) { "agfi" } else { "raw" })),
        }
    }
}

/// Tools write one part in several ways: a .bit header has `7z020clg400` for `xc7z020clg400-1`.
pub fn same_part(a: &str, b: &str) -> bool {
    let [a, b] = [a, b].map(|part| part.to_lowercase().trim_start_matches("xc").replace('-', ""));
    a.starts_with(&b) || b.starts_with(&a)
}
