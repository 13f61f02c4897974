//! Lists the files of almaif-rtl/ for `include_str!`, so that an installed command can build images.

use std::path::Path;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    let (root, mut entries) = (Path::new("../almaif-rtl").canonicalize()?, Vec::new());
    let own =
        ["cells", "datapaths", "shell", "simulator", "starter", "template"].map(str::to_owned);
    let flows = ["aws", "common", "pynq", "quartus", "vitis", "xdma", "xdma-shell"]
        .map(|flow| format!("flows/{flow}"));
    for folder in own.iter().chain(&flows) {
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
    fs::write(
        Path::new(&env::var_os("OUT_DIR").unwrap_or_default()).join("rtl_files.rs"),
        format!("&[{}]", entries.concat()),
    )
}
