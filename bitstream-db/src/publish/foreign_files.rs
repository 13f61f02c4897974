//! Recognises files that people publish by mistake, so that a refusal can say what the file is.

/// Each kind of file by the bytes that it starts with.
const BY_FIRST_BYTES: [(&[u8], &str); 12] = [
    (b"\x1F\x8B", "compressed with gzip; unpack it first"),
    (b"BZh", "compressed with bzip2; unpack it first"),
    (b"\xFD7zXZ\0", "compressed with xz; unpack it first"),
    (b"\x28\xB5\x2F\xFD", "compressed with zstd; unpack it first"),
    (b"PK\x03\x04", "a zip archive, as an .xsa, .xo or .dcp file is; give the image itself"),
    (b"version https://git-lfs", "a Git LFS pointer; `git lfs pull` fetches the file itself"),
    (b"SOF\0", "an Altera .sof file, which no board loads; Altera's cards take an aocx"),
    (b"POF\0", "an Altera .pof file, which no board loads; Altera's cards take an aocx"),
    (b"\xDD\0\0\0\x44\x33\x22\x11", "a Versal .pdi file, which no board loads"),
    (b"Xilinx ASCII Bitstream", "an .rbt file, which no board loads; give the .bit or .bin file"),
    (b"# Tang Dynasty", "a bitstream for an Anlogic part, which no board loads"),
    (b"afi-", "an image's regional id; give its global id, which starts with agfi-"),
];

/// Each kind of file by bytes that come early in it.
const BY_EARLY_BYTES: [(&[u8], &str); 9] = [
    (
        b"\x66\x55\x99\xAAXNLX",
        "a Zynq boot image, which no board loads; give the .bit or .bin file",
    ),
    (b"\xFF\xFF\xBD\xB3", "a bitstream for a Lattice part, but not a .bit file that names an ECP5"),
    (b"\x7E\xAA\x99\x7E", "a bitstream for a Lattice iCE40, which no board loads"),
    (b"Gowin", "a bitstream for a Gowin part, which no board loads"),
    (b"\xFF\xFF\x6A", "an Altera .rbf file, which no board loads; Altera's cards take an aocx"),
    (b"FpgaImageGlobalId", "a reply of the AWS command line; give only the agfi- id that is in it"),
    (b"ustar", "a tar archive; unpack it first"),
    (b"<html", "a web page"),
    (b"<!DOCTYPE", "a web page"),
];
const EARLY_LENGTH: usize = 1024;

/// Completes the sentence "it is ..." for a file of a known kind that no board loads.
pub(super) fn describe(file: &[u8]) -> Option<&'static str> {
    if file.is_empty() {
        return Some("empty");
    }
    let start = &file[..file.len().min(EARLY_LENGTH)];
    let comes_early = |mark: &[u8]| start.windows(mark.len()).any(|window| window == mark);
    let by_first_bytes = BY_FIRST_BYTES.iter().find(|(mark, _)| file.starts_with(mark));
    let found =
        by_first_bytes.or_else(|| BY_EARLY_BYTES.iter().find(|(mark, _)| comes_early(mark)));
    found.map(|(_, description)| *description)
}
