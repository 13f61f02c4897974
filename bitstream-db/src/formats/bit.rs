//! AMD's configuration data: a .bit file, or a .bin file in either byte order.

use super::{FormatError, text};

pub const MAGIC: &[u8] = b"\x00\x09\x0F\xF0\x0F\xF0\x0F\xF0\x0F\xF0\x00\x00\x01";
const SYNC: u32 = 0xAA99_5566;
/// Only padding and the pattern that tells the bus's width come before the sync word.
const MOST_WORDS_BEFORE_SYNC: usize = 1024;

pub struct Bit<'a> {
    pub part: Option<String>,
    pub words: Words<'a>,
    /// What follows the file, such as a second one.
    pub rest: &'a [u8],
}

/// Configuration words, with a sync word near their start.
#[derive(Clone, Copy)]
pub struct Words<'a> {
    words: &'a [[u8; 4]],
    is_swapped: bool,
}

impl<'a> Bit<'a> {
    pub fn parse(file: &'a [u8]) -> Result<Self, FormatError> {
        let parse = || {
            let Some(mut rest) = file.strip_prefix(MAGIC) else {
                return Some(Self { part: None, words: Words::new(file)?, rest: &[] });
            };
            let mut part = None;
            while let Some((&[key @ b'a'..=b'd', high, low], tail)) = rest.split_first_chunk() {
                let value;
                (value, rest) = tail.split_at_checked(u16::from_be_bytes([high, low]).into())?;
                part = if key == b'b' { text(value) } else { part };
            }
            let (length, tail) = rest.strip_prefix(b"e")?.split_first_chunk()?;
            let (payload, rest) = tail.split_at_checked(u32::from_be_bytes(*length) as usize)?;
            Some(Self { part, words: Words::new(payload)?, rest })
        };
        parse().ok_or(FormatError(if file.starts_with(MAGIC) { "bit" } else { "bit or bin" }))
    }
}

impl<'a> Words<'a> {
    fn new(bytes: &'a [u8]) -> Option<Self> {
        let (words, []) = bytes.as_chunks() else { return None };
        let is_sync = |word: &&[u8; 4]| [SYNC.to_be_bytes(), SYNC.to_le_bytes()].contains(word);
        let sync = words.iter().take(MOST_WORDS_BEFORE_SYNC).find(is_sync)?;
        Some(Self { words, is_swapped: *sync == SYNC.to_le_bytes() })
    }

    /// As the configuration port takes them, whatever the file's byte order.
    pub fn values(self) -> impl ExactSizeIterator<Item = u32> + 'a {
        let value = if self.is_swapped { u32::from_le_bytes } else { u32::from_be_bytes };
        self.words.iter().copied().map(value)
    }
}
