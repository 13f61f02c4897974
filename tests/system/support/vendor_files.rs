//! Files in the vendors' formats, written from their documented layouts, around any logic.

use std::fs;
use std::process::Command;

use super::lab::{Lab, Process};
pub use super::xclbin::{BANK_SIZE, INTERFACE, SHELL, Xclbin};

/// A .bin file, in the form that the twins' `Configuration` reads.
pub fn bin(region: usize, logic: &[u8]) -> Vec<u8> {
    let words = [u32::MAX, u32::MAX, 0xAA99_5566, region as u32, logic.len() as u32];
    let mut file = [words.map(u32::to_be_bytes).as_flattened(), logic].concat();
    file.resize(file.len().next_multiple_of(4), 0);
    file
}

pub fn bit_of(part: &str, payload: &[u8]) -> Vec<u8> {
    bit_of_design("top", part, payload)
}

/// `design` is the header's first field, in which Vivado also lists attributes.
pub fn bit_of_design(design: &str, part: &str, payload: &[u8]) -> Vec<u8> {
    let mut file = vec![0, 9, 0x0F, 0xF0, 0x0F, 0xF0, 0x0F, 0xF0, 0x0F, 0xF0, 0, 0, 1];
    for (key, text) in [(b'a', design), (b'b', part), (b'c', "2026/01/01"), (b'd', "12:00:00")] {
        file.extend([key, 0, text.len() as u8 + 1].into_iter().chain(text.bytes()).chain([0]));
    }
    [&file[..], b"e", &(payload.len() as u32).to_be_bytes(), payload].concat()
}

pub fn bit(part: &str) -> Vec<u8> {
    bit_of(part, &bin(0, b""))
}

pub fn xclbin(part: &str) -> Vec<u8> {
    Xclbin::of(&bit(part)).file()
}

/// An aocx is an ELF object, so the assembler makes it.
pub fn aocx(lab: &Lab, board: &str, logic: &[u8]) -> Vec<u8> {
    lab.write("fpga.bin", [b"fpga.bin", logic].concat());
    let source = format!(
        ".section .acl.board\n.ascii \"{board}\"\n.section .acl.fpga.bin\n.incbin \"fpga.bin\"\n\
         .section .acl.pll_config\n.ascii \"240000 11 12 13 14 15 16\"\n"
    );
    lab.write("aocx.s", source);
    Process::start(Command::new("as").args(["aocx.s", "-o", "aocx.o"]).current_dir(lab.path("")))
        .wait()
        .succeeds();
    fs::read(lab.path("aocx.o")).unwrap()
}

/// A compiled overlay that loads this firmware.
pub fn overlay(lab: &Lab, firmware_name: &str) -> Vec<u8> {
    let source = format!(
        r#"/dts-v1/; /plugin/; &fpga_full {{ odd = [01 02 03]; firmware-name = "{firmware_name}"; }};"#
    );
    lab.write("overlay.dts", source);
    Process::start(
        Command::new("dtc")
            .args(["-@", "overlay.dts", "-o", "overlay.dtbo"])
            .current_dir(lab.path("")),
    )
    .wait()
    .succeeds();
    fs::read(lab.path("overlay.dtbo")).unwrap()
}
