//! AMD's configuration data: a .bit file, or a .bin file in either byte order.

use super::error::FormatError;
use super::fields::text;

pub const MAGIC: &[u8] = b"\x00\x09\x0F\xF0\x0F\xF0\x0F\xF0\x0F\xF0\x00\x00\x01";
const SYNC: u32 = 0xAA99_5566;
/// Only padding and the pattern that tells the bus's width come before the sync word.
const MOST_WORDS_BEFORE_SYNC: usize = 1024;

pub struct Bit<'a> {
    pub part: Option<String>,
    /// It is known only if there is a header as Vivado writes it.
    pub extent: Option<Extent>,
    pub words: Words<'a>,
    /// The bytes after the end of this file, such as a clearing bitstream.
    pub rest: &'a [u8],
}

/// How much of the FPGA a bitstream configures.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    Full,
    Partial,
}

/// The parts of a .bit file, after its magic number.
#[derive(Default)]
struct Sections<'a> {
    /// The design's name, and attributes after semicolons.
    design: &'a [u8],
    part: &'a [u8],
    payload: &'a [u8],
    rest: &'a [u8],
}

/// Configuration words, with a sync word near their start.
#[derive(Clone, Copy)]
pub struct Words<'a> {
    words: &'a [[u8; 4]],
    is_swapped: bool,
}

impl<'a> Bit<'a> {
    pub fn parse(file: &'a [u8]) -> Result<Self, FormatError> {
        let Some(after_magic) = file.strip_prefix(MAGIC) else {
            let words = Words::new(file).ok_or(FormatError::Incomplete("bit or bin"))?;
            return Ok(Self { part: None, extent: None, words, rest: &[] });
        };
        let sections = Sections::split(after_magic).ok_or(FormatError::Incomplete("bit"))?;
        // These two families are configured in 16-bit words.
        if sections.part.starts_with(b"3s") || sections.part.starts_with(b"6s") {
            return Err(FormatError::Unsupported(
                "a .bit file for a Spartan-3 or Spartan-6, which no board loads",
            ));
        }
        let words = Words::new(sections.payload).ok_or(FormatError::Unsupported(
            "a .bit file whose data is not a series of 32-bit configuration words",
        ))?;
        Ok(Self {
            part: text(sections.part),
            extent: sections.extent(),
            words,
            rest: sections.rest,
        })
    }
}

impl<'a> Sections<'a> {
    /// The fields `a` to `d` have two-byte lengths. The last, `e`, has a four-byte one and the payload.
    fn split(mut bytes: &'a [u8]) -> Option<Self> {
        let mut sections = Self::default();
        while let Some((&[key @ b'a'..=b'd', high, low], tail)) = bytes.split_first_chunk() {
            let (value, tail) = tail.split_at_checked(u16::from_be_bytes([high, low]).into())?;
            match key {
                b'a' => sections.design = value,
                b'b' => sections.part = value,
                _ => {}
            }
            bytes = tail;
        }
        let (length, tail) = bytes.strip_prefix(b"e")?.split_first_chunk()?;
        let (payload, rest) = tail.split_at_checked(u32::from_be_bytes(*length) as usize)?;
        Some(Self { payload, rest, ..sections })
    }

    /// Vivado gives every bitstream the attribute `UserID`, and a partial one `PARTIAL=TRUE` too.
    fn extent(&self) -> Option<Extent> {
        let has_attribute = |start: &[u8]| {
            self.design.split(|&byte| byte == b';').any(|attribute| attribute.starts_with(start))
        };
        if has_attribute(b"PARTIAL=TRUE") {
            Some(Extent::Partial)
        } else {
            has_attribute(b"UserID=").then_some(Extent::Full)
        }
    }
}

impl<'a> Words<'a> {
    fn new(bytes: &'a [u8]) -> Option<Self> {
        let (words, []) = bytes.as_chunks() else { return None };
        let is_sync = |word: &&[u8; 4]| [SYNC.to_be_bytes(), SYNC.to_le_bytes()].contains(word);
        let sync = words.iter().take(MOST_WORDS_BEFORE_SYNC).find(is_sync)?;
        Some(Self { words, is_swapped: *sync == SYNC.to_le_bytes() })
    }

    /// The words' values as the configuration port takes them, whatever the file's byte order.
    pub fn values(self) -> impl ExactSizeIterator<Item = u32> + 'a {
        let value = if self.is_swapped { u32::from_le_bytes } else { u32::from_be_bytes };
        self.words.iter().copied().map(value)
    }
}
