//! A device-tree overlay that stands before the bitstream which it loads.

use super::error::FormatError;
use super::fields::field;

pub const MAGIC: &[u8] = b"\xD0\x0D\xFE\xED";
/// The subfolder of the system's firmware for an overlay's bitstream, so that it replaces no other file.
pub const FIRMWARE_FOLDER: &str = "almacl";
/// The largest overlay that configfs takes.
const MAX_SIZE: usize = 1 << 20;
// The tokens of a flattened device tree's structure block.
const BEGIN_NODE: usize = 1;
const END_NODE: usize = 2;
const PROPERTY: usize = 3;
const NOP: usize = 4;

pub struct Overlay<'a> {
    pub tree: &'a [u8],
    /// The name, within [`FIRMWARE_FOLDER`], by which the kernel will ask for the bitstream.
    pub file_name: &'a str,
    /// Whether it asks for partial reconfiguration.
    pub is_partial: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum OverlayError {
    #[error(transparent)]
    Format(#[from] FormatError),
    #[error("its overlay needs a firmware-name of the form {FIRMWARE_FOLDER}/NAME")]
    Name,
}

impl<'a> Overlay<'a> {
    /// The overlay at a file's start, if there is one, and the rest of the file.
    pub fn split(file: &'a [u8]) -> Result<(Option<Self>, &'a [u8]), OverlayError> {
        if !file.starts_with(MAGIC) {
            return Ok((None, file));
        }
        let size = number(file, 4).filter(|&size| size <= MAX_SIZE);
        let (tree, rest) = size
            .and_then(|size| file.split_at_checked(size))
            .ok_or(FormatError::Incomplete("dtbo"))?;
        let is_plain = |name: &&str| {
            name.starts_with(|c: char| c.is_ascii_alphanumeric())
                && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
        };
        let file_name = property(tree, b"firmware-name\0")
            .and_then(|name| str::from_utf8(name).ok()?.strip_suffix('\0'))
            .and_then(|name| name.strip_prefix(FIRMWARE_FOLDER)?.strip_prefix('/'))
            .filter(is_plain)
            .ok_or(OverlayError::Name)?;
        let is_partial = property(tree, b"partial-fpga-config\0").is_some();
        Ok((Some(Self { tree, file_name, is_partial }), rest))
    }
}

/// The value of the first property with this name, which ends in NUL.
fn property<'a>(tree: &'a [u8], name: &[u8]) -> Option<&'a [u8]> {
    let (mut rest, names) = (tree.get(number(tree, 8)?..)?, tree.get(number(tree, 12)?..)?);
    loop {
        let size = match number(rest, 0)? {
            BEGIN_NODE => 5 + rest[4..].iter().position(|&byte| byte == 0)?,
            PROPERTY => {
                let value = rest.get(12..)?.get(..number(rest, 4)?)?;
                if names.get(number(rest, 8)?..)?.starts_with(name) {
                    return Some(value);
                }
                12 + value.len()
            }
            END_NODE | NOP => 4,
            _ => return None,
        };
        rest = rest.get(size.next_multiple_of(4)..)?;
    }
}

fn number(bytes: &[u8], at: usize) -> Option<usize> {
    Some(u32::from_be_bytes(field(bytes, at)?) as usize)
}
