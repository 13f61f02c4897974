use std::path::Path;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    // The driver's threads and exit hook outlive a dlclose, so its code must stay mapped.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    println!("cargo::rerun-if-changed=build.rs");
    embed_litex_boards()
}

/// Lists the name and the text of each LiteX board's file, for src/boards/litex/shells.rs.
fn embed_litex_boards() -> io::Result<()> {
    let folder = Path::new("almaif-rtl/flows/litex/boards").canonicalize()?;
    println!("cargo::rerun-if-changed={}", folder.display());
    let mut entries = Vec::new();
    for file in fs::read_dir(folder)? {
        let file = file?;
        if let Some(name) = file.file_name().to_string_lossy().strip_suffix(".toml")
            && !name.starts_with('.')
        {
            entries.push(format!("({name:?}, include_str!({:?})),\n", file.path()));
        }
    }
    entries.sort();
    let list = Path::new(&env::var_os("OUT_DIR").unwrap_or_default()).join("litex_boards.rs");
    fs::write(list, format!("&[{}]", entries.concat()))
}
