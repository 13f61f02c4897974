//! The smallest files that have the headers of the vendors' formats.

use std::fs;

use super::lab::{Lab, Process};

pub const PLATFORM: &str = "xilinx_u280_gen3x16_xdma_1_202211_1";
pub const INTERFACE: &str = "abababababababababababababababab";

pub fn bit(part: &str) -> Vec<u8> {
    let mut file = vec![0, 9, 0x0F, 0xF0, 0x0F, 0xF0, 0x0F, 0xF0, 0x0F, 0xF0, 0, 0, 1];
    for (key, text) in [(b'a', "top"), (b'b', part), (b'c', "2026/01/01"), (b'd', "12:00:00")] {
        file.extend([key, 0, text.len() as u8 + 1].into_iter().chain(text.bytes()).chain([0]));
    }
    [&file[..], b"e\0\0\0\x08\xFF\xFF\xFF\xFF\xAA\x99\x55\x66"].concat()
}

/// For `PLATFORM` and `INTERFACE`, with one section, the bitstream.
pub fn xclbin(part: &str) -> Vec<u8> {
    let mut file = [vec![0; 496], bit(part)].concat();
    let size = file.len() as u64;
    let fields: [(usize, &[u8]); 7] = [
        (0, b"xclbin2\0\xFF\xFF\xFF\xFF"),
        (304, &size.to_le_bytes()),
        (336, &[0xAB; 16]),
        (352, PLATFORM.as_bytes()),
        (448, &1_u32.to_le_bytes()),
        (480, &496_u64.to_le_bytes()),
        (488, &(size - 496).to_le_bytes()),
    ];
    fields.into_iter().for_each(|(at, bytes)| file[at..at + bytes.len()].copy_from_slice(bytes));
    file
}

/// An aocx is an ELF object, so the assembler makes it.
pub fn aocx(lab: &Lab, board: &str) -> Vec<u8> {
    let source = lab.write(
        "aocx.s",
        format!(
            ".section .acl.board\n.ascii \"{board}\"\n.section .acl.fpga.bin\n.ascii \"logic\"\n"
        ),
    );
    Process::start(lab.command("cc").arg("-c").arg(source)).wait().succeeds();
    fs::read(lab.path("aocx.o")).unwrap()
}
