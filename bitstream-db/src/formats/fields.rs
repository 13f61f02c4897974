//! Reads the fields of binary files.

/// Whether this is the global id of an Amazon FPGA image.
pub fn is_agfi(text: &[u8]) -> bool {
    text.strip_prefix(b"agfi-")
        .is_some_and(|id| id.len() == 17 && id.iter().all(u8::is_ascii_hexdigit))
}

/// A text field up to its first NUL, escaped for printing. It is `None` if the field is empty.
pub fn text(field: &[u8]) -> Option<String> {
    let bytes: Vec<u8> = field.iter().copied().take_while(|&byte| byte != 0).take(256).collect();
    let text = bytes.trim_ascii().escape_ascii().to_string();
    (!text.is_empty()).then_some(text)
}

/// The `N` bytes at an offset.
pub(super) fn field<const N: usize>(bytes: &[u8], at: usize) -> Option<[u8; N]> {
    bytes.get(at..)?.first_chunk().copied()
}
