//! What an image file says of itself, so that it cannot be published for the wrong shell or part.

use object::{Object, ObjectSection};

const XCLBIN_MAGIC: &[u8] = b"xclbin2\0";
const BIT_MAGIC: &[u8] = b"\x00\x09\x0F\xF0\x0F\xF0\x0F\xF0\x0F\xF0\x00\x00\x01";
const ELF_MAGIC: &[u8] = b"\x7FELF";

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Header {
    /// `xclbin`, `bit`, `aocx`, `agfi`, or `raw` for a file with no header.
    pub format: &'static str,
    pub shell: Option<String>,
    pub shell_build: Option<String>,
    pub part: Option<String>,
}

#[derive(Debug, thiserror::Error)]
#[error("it is not a whole {0} file")]
pub struct HeaderError(&'static str);

impl Header {
    /// Content decides the format. `extension` only catches a file that should have had a header.
    pub fn read(file: &[u8], extension: &str) -> Result<Self, HeaderError> {
        type Reader = fn(&[u8]) -> Option<Header>;
        let formats: [(_, _, Reader); 3] =
            [("xclbin", XCLBIN_MAGIC, xclbin), ("bit", BIT_MAGIC, bit), ("aocx", ELF_MAGIC, aocx)];
        if let Some((format, _, read)) =
            formats.iter().find(|(_, magic, _)| file.starts_with(magic))
        {
            return read(file).map(|header| Self { format, ..header }).ok_or(HeaderError(format));
        }
        match formats.iter().find(|(format, ..)| format.eq_ignore_ascii_case(extension)) {
            Some((format, ..)) => Err(HeaderError(format)),
            None if file.is_empty() => Err(HeaderError("image")),
            None => {
                Ok(Self { format: if is_agfi(file) { "agfi" } else { "raw" }, ..Self::default() })
            }
        }
    }
}

pub fn is_agfi(text: &[u8]) -> bool {
    text.strip_prefix(b"agfi-")
        .is_some_and(|id| id.len() == 17 && id.iter().all(u8::is_ascii_hexdigit))
}

/// Tools write one part in several ways: a .bit header has `7z020clg400` for `xc7z020clg400-1`.
pub fn same_part(a: &str, b: &str) -> bool {
    let [a, b] = [a, b].map(|part| part.to_lowercase().trim_start_matches("xc").replace('-', ""));
    a.starts_with(&b) || b.starts_with(&a)
}

fn xclbin(file: &[u8]) -> Option<Header> {
    let number = |at: usize, size: usize| {
        usize::try_from(
            file.get(at..at + size)?
                .iter()
                .rev()
                .fold(0, |number, &byte| number << 8 | u64::from(byte)),
        )
        .ok()
    };
    number(304, 8).filter(|&length| length <= file.len())?;
    let mut part = None;
    for entry in (456..).step_by(40).take(number(448, 4)?) {
        let section = file.get(number(entry + 24, 8)?..)?.get(..number(entry + 32, 8)?)?;
        if number(entry, 4)? == 0 && section.starts_with(BIT_MAGIC) {
            part = bit(section)?.part;
        }
    }
    let interface = Some(file.get(336..352)?).filter(|uuid| uuid.iter().any(|&byte| byte != 0));
    Some(Header {
        shell: text(file.get(352..416)?),
        shell_build: interface.map(hex::encode),
        part,
        ..Header::default()
    })
}

fn bit(file: &[u8]) -> Option<Header> {
    let (mut rest, mut part) = (file.strip_prefix(BIT_MAGIC)?, None);
    while let Some((&[key @ b'a'..=b'd', high, low], tail)) = rest.split_first_chunk() {
        let value;
        (value, rest) = tail.split_at_checked(u16::from_be_bytes([high, low]).into())?;
        part = if key == b'b' { text(value) } else { part };
    }
    let (length, payload) = rest.strip_prefix(b"e")?.split_first_chunk()?;
    (payload.len() as u64 >= u32::from_be_bytes(*length).into())
        .then(|| Header { part, ..Header::default() })
}

fn aocx(file: &[u8]) -> Option<Header> {
    let elf = object::File::parse(file).ok()?;
    elf.section_by_name(".acl.fpga.bin")?.data().ok()?;
    Some(Header {
        shell: text(elf.section_by_name(".acl.board")?.data().ok()?),
        ..Header::default()
    })
}

/// A field up to its first NUL, unless that is empty.
fn text(field: &[u8]) -> Option<String> {
    let text = String::from_utf8_lossy(field.split(|&byte| byte == 0).next()?)
        .trim()
        .escape_debug()
        .to_string();
    Some(text).filter(|text| !text.is_empty())
}
