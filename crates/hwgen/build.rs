//! Embeds the files of almaif-rtl/ in the crate, so that an installed command can build images.

use std::path::Path;
use std::{env, fs, io};

const FOLDERS: &[&str] = &[
    "cells",
    "compiled",
    "datapaths",
    "flows/aws",
    "flows/common",
    "flows/guard",
    "flows/litex",
    "flows/pynq",
    "flows/quartus",
    "flows/vitis",
    "flows/xdma",
    "flows/xdma-shell",
    "shell",
    "simulator",
    "starter",
    "template",
];

fn main() -> io::Result<()> {
    let root = Path::new("../../almaif-rtl").canonicalize()?;
    let mut entries = Vec::new();
    for folder in FOLDERS {
        println!("cargo::rerun-if-changed={}", root.join(folder).display());
        for file in fs::read_dir(root.join(folder))? {
            let file = file?;
            let name = file.file_name().to_string_lossy().into_owned();
            if file.path().is_file() && !name.starts_with('.') {
                entries.push(format!("({folder:?}, {name:?}, include_str!({:?})),\n", file.path()));
            }
        }
    }
    entries.sort();
    let list = Path::new(&env::var_os("OUT_DIR").unwrap_or_default()).join("rtl_files.rs");
    fs::write(list, format!("&[{}]", entries.concat()))
}
