//! A .bit file for a Lattice ECP5, as ecppack and Lattice's own tools write it.

use super::error::FormatError;
use super::fields::text;

/// The file starts with comments, each of which ends with a NUL.
const COMMENTS_START: &[u8] = b"\xFF\0";
/// This follows the comments, after some padding. The configuration commands come next.
const PREAMBLE: &[u8] = b"\xFF\xFF\xBD\xB3";
const MAX_COMMENTS_SIZE: usize = 4096;

pub struct Ecp5 {
    /// Such as `LFE5U-45F-6CABGA381`.
    pub part: String,
}

impl Ecp5 {
    pub fn parse(file: &[u8]) -> Result<Self, FormatError> {
        let part = stated_part(file).filter(|part| part.starts_with("LFE5U"));
        Ok(Self { part: part.ok_or(FormatError::Incomplete("ECP5 bit"))? })
    }
}

/// The part that a Lattice bitstream's comments name. It is `None` unless commands follow them.
fn stated_part(file: &[u8]) -> Option<String> {
    let rest = file.strip_prefix(COMMENTS_START)?;
    let mut early_places = rest.windows(PREAMBLE.len()).take(MAX_COMMENTS_SIZE);
    let (comments, commands) = rest.split_at(early_places.position(|bytes| bytes == PREAMBLE)?);
    let part = comments.split(|&byte| byte == 0).find_map(|line| line.strip_prefix(b"Part:"))?;
    text(part).filter(|_| commands.len() > PREAMBLE.len())
}
