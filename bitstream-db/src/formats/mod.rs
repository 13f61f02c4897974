//! The vendors' image files, for publishers and boards alike. Each reader borrows from the file, so
//! no length that a file states is ever allocated.

pub mod aocx;
pub mod bit;
pub mod overlay;
pub mod xclbin;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("it is not a whole {0} file")]
pub struct FormatError(pub &'static str);

/// Whether this is the global id of an Amazon FPGA image.
pub fn is_agfi(text: &[u8]) -> bool {
    text.strip_prefix(b"agfi-")
        .is_some_and(|id| id.len() == 17 && id.iter().all(u8::is_ascii_hexdigit))
}

/// A field up to its first NUL, fit to print, unless that is empty.
pub fn text(field: &[u8]) -> Option<String> {
    let bytes = field.iter().copied().take_while(|&byte| byte != 0).take(256);
    let text = Vec::from_iter(bytes).trim_ascii().escape_ascii().to_string();
    Some(text).filter(|text| !text.is_empty())
}

fn field<const N: usize>(bytes: &[u8], at: usize) -> Option<[u8; N]> {
    bytes.get(at..)?.first_chunk().copied()
}
