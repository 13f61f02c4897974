//! A board as the user names it: `kind,key=value,...`.

use std::fmt;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use bytesize::ByteSize;
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

use super::BoardError;

/// The characters that are escaped in a value, when a spec is written out for another process to read.
const ESCAPED: AsciiSet = CONTROLS.add(b' ').add(b',').add(b'=').add(b'%');
/// Every kind's options that name a file.
const PATHS: [&str; 6] = ["ca", "icd", "library", "socket", "token-file", "waves"];
const DAY_MS: u64 = 24 * 60 * 60 * 1000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Spec {
    pub kind: String,
    options: Vec<(String, String)>,
}

#[derive(Debug, thiserror::Error)]
pub enum SpecError {
    #[error(
        "{0:?} is not a kind of board; the kinds are virtual, rtl, xrt, xdma, aws, altera, soc, litex, auto, daemon and companion"
    )]
    Kind(String),
    #[error("{0:?} is not of the form key=value")]
    Form(String),
    #[error("the option {0:?} is given twice")]
    Repeated(String),
    #[error("{key:?} is not an option of this board; its options are {known}")]
    Unknown { key: String, known: String },
    #[error("{key} cannot be {value:?}; it takes {expected}")]
    Value { key: &'static str, value: String, expected: String },
    #[error("this kind of board needs the option {0}")]
    Missing(&'static str),
    #[error("{0}")]
    Unavailable(String),
}

impl From<BoardError> for SpecError {
    fn from(error: BoardError) -> Self {
        Self::Unavailable(error.to_string())
    }
}

impl SpecError {
    pub(super) fn need<T>(key: &'static str, value: Option<T>) -> Result<T, Self> {
        value.ok_or(Self::Missing(key))
    }

    pub(super) fn no_memory(size: u64, cause: std::io::Error) -> Self {
        Self::Unavailable(format!("cannot reserve {size} bytes for it ({cause}); lower `memory`"))
    }
}

impl Spec {
    /// The spec `auto`, which stands for the cards that identify themselves.
    pub fn auto() -> Self {
        Self::of("auto")
    }

    pub fn of(kind: &str) -> Self {
        Self { kind: kind.to_owned(), options: Vec::new() }
    }

    /// Parses boards separated by white space. Space around `,` and `=` separates nothing.
    pub fn parse_list(text: &str) -> Result<Vec<Self>, SpecError> {
        let mut boards: Vec<String> = Vec::new();
        for word in text.split_whitespace() {
            match boards.last_mut() {
                Some(board) if board.ends_with([',', '=']) || word.starts_with([',', '=']) => {
                    board.push_str(word);
                }
                _ => boards.push(word.to_owned()),
            }
        }
        boards.iter().map(|board| board.parse()).collect()
    }

    pub fn set(&mut self, key: &str, value: &str) {
        self.options.retain(|(other, _)| other != key);
        self.options.push((key.to_owned(), value.to_owned()));
    }

    /// Makes the paths in the options absolute, so that they mean the same in another process.
    pub fn resolve_paths(&mut self, resolve: impl Fn(&Path) -> PathBuf) {
        for (key, value) in &mut self.options {
            // A driver's bare name is for the dynamic linker to find.
            let is_bare = key == "icd" && !value.contains('/') && !value.ends_with(".icd");
            if PATHS.contains(&key.as_str()) && !value.is_empty() && !is_bare {
                *value = resolve(value.as_ref()).to_string_lossy().into_owned();
            }
        }
    }

    /// Adds the options of `other` to this spec.
    pub fn with_options_of(mut self, other: &Self) -> Self {
        self.options.extend(other.options.iter().cloned());
        self
    }

    pub fn has_option(&self, key: &str) -> bool {
        self.options.iter().any(|(given, _)| given == key)
    }

    pub fn options(&self) -> Options {
        Options { left: self.options.clone(), known: Vec::new() }
    }
}

impl FromStr for Spec {
    type Err = SpecError;

    fn from_str(text: &str) -> Result<Self, SpecError> {
        let (kind, rest) = text.split_once(',').unwrap_or((text, ""));
        let mut options: Vec<(String, String)> = Vec::new();
        for option in rest.split(',').map(str::trim).filter(|option| !option.is_empty()) {
            let (key, value) =
                option.split_once('=').ok_or_else(|| SpecError::Form(option.to_owned()))?;
            let (key, value) = (key.trim(), percent_decode_str(value.trim()).decode_utf8_lossy());
            if options.iter().any(|(earlier, _)| earlier == key) {
                return Err(SpecError::Repeated(key.to_owned()));
            }
            options.push((key.to_owned(), value.into_owned()));
        }
        Ok(Self { options, ..Self::of(kind.trim()) })
    }
}

impl fmt::Display for Spec {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.kind)?;
        self.options.iter().try_for_each(|(key, value)| {
            write!(f, ",{key}={}", utf8_percent_encode(value, &ESCAPED))
        })
    }
}

/// A board's options. Each layer takes those it knows, and whatever is left is an error.
pub struct Options {
    left: Vec<(String, String)>,
    known: Vec<&'static str>,
}

impl Options {
    pub fn number(
        &mut self,
        key: &'static str,
        range: RangeInclusive<u64>,
    ) -> Result<Option<u64>, SpecError> {
        let expected = format!("a whole number from {} to {}", range.start(), range.end());
        self.take(key, &expected, |text| text.parse().ok().filter(|number| range.contains(number)))
    }

    pub fn milliseconds(&mut self, key: &'static str) -> Result<Option<Duration>, SpecError> {
        Ok(self.number(key, 0..=DAY_MS)?.map(Duration::from_millis))
    }

    pub fn size(
        &mut self,
        key: &'static str,
        range: RangeInclusive<u64>,
    ) -> Result<Option<u64>, SpecError> {
        let (least, most) = (ByteSize(*range.start()), ByteSize(*range.end()));
        self.take(key, &format!("a size such as 64MiB, from {least} to {most}"), |text| {
            parse_size(text).filter(|size| range.contains(size))
        })
    }

    pub fn flag(&mut self, key: &'static str) -> Result<Option<bool>, SpecError> {
        let words = [
            ("true", true),
            ("false", false),
            ("yes", true),
            ("no", false),
            ("1", true),
            ("0", false),
        ];
        self.choice(key, &words)
    }

    pub fn choice<T: Copy>(
        &mut self,
        key: &'static str,
        words: &[(&str, T)],
    ) -> Result<Option<T>, SpecError> {
        let names: Vec<_> = words.iter().map(|(name, _)| *name).collect();
        self.take(key, &format!("one of {}", names.join(", ")), |text| {
            words.iter().find(|(name, _)| name.eq_ignore_ascii_case(text)).map(|&(_, value)| value)
        })
    }

    pub fn path(&mut self, key: &'static str) -> Result<Option<PathBuf>, SpecError> {
        debug_assert!(PATHS.contains(&key));
        self.take(key, "a path", |text| (!text.is_empty()).then(|| text.into()))
    }

    pub(super) fn text(&mut self, key: &'static str) -> Result<Option<String>, SpecError> {
        self.take(key, "a name", |text| Some(text.to_owned()).filter(|text| !text.is_empty()))
    }

    pub(super) fn address(&mut self, key: &'static str) -> Result<Option<u64>, SpecError> {
        self.take(key, "an address that is a multiple of 4, such as 0x40000000", |text| {
            parse_number(text).filter(|&address| address.is_multiple_of(4) && address < 1 << 48)
        })
    }

    pub fn finish(self) -> Result<(), SpecError> {
        match self.left.into_iter().next() {
            Some((key, _)) => Err(SpecError::Unknown { key, known: self.known.join(", ") }),
            None => Ok(()),
        }
    }

    pub(crate) fn take<T>(
        &mut self,
        key: &'static str,
        expected: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Result<Option<T>, SpecError> {
        self.known.push(key);
        let Some(at) = self.left.iter().position(|(given, _)| given == key) else {
            return Ok(None);
        };
        let (_, value) = self.left.remove(at);
        parse(&value).map(Some).ok_or(SpecError::Value {
            key,
            value,
            expected: expected.to_owned(),
        })
    }
}

/// Parses a whole number, in hexadecimal if it starts with `0x`.
pub(super) fn parse_number(text: &str) -> Option<u64> {
    match text.to_lowercase().strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(&digits.replace('_', ""), 16).ok(),
        None => text.parse().ok(),
    }
}

pub(super) fn parse_size(text: &str) -> Option<u64> {
    parse_number(text).or_else(|| text.parse().ok().map(|ByteSize(size)| size))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn boards_are_read_as_people_type_them() {
        for text in [
            "virtual,regions=2,wipe=true auto",
            "  virtual, regions=2, wipe=true\tauto\r\n",
            "virtual , regions = 2 ,wipe= true auto,",
        ] {
            let boards: Vec<_> =
                Spec::parse_list(text).unwrap().iter().map(Spec::to_string).collect();
            assert_eq!(boards, ["virtual,regions=2,wipe=true", "auto"], "{text:?}");
        }
    }
}
