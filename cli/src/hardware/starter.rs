//! `almacl new`: a kernel that works, to be made into another.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use bitstream_db::Digest;

use super::{sources, verilator};

/// What the files in almaif-rtl/starter call the kernel, and its id there.
const NAME: &str = "starter";
const ID: &str = "0x80000000";

pub fn create(folder: &Path, out: &mut impl Write) -> Result<()> {
    let name = folder
        .file_name()
        .and_then(|name| name.to_str())
        .unwrap_or_default()
        .to_lowercase()
        .replace('-', "_");
    let is_valid = name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.len() <= 48
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    ensure!(
        is_valid,
        "{name:?} cannot name a kernel: use a letter, and then up to 47 letters, digits, - and _"
    );
    ensure!(
        folder.read_dir().map_or(!folder.exists(), |mut files| files.next().is_none()),
        "{} is there already",
        folder.display()
    );
    // Far above the registry's ids. Only the kernels of one image must differ in theirs.
    let id = format!("0x8{:.7}", Digest::of(name.as_bytes()));
    verilator::write_all(
        folder,
        sources::folder("starter").map(|(file, text)| {
            (file.replace(NAME, &name), text.replace(ID, &id).replace(NAME, &name))
        }),
    )?;
    let folder = shlex::try_quote(folder.to_str().context("its path is not UTF-8")?)?;
    Ok(writeln!(
        out,
        "Made the kernel user.{name}. To build it and call it:

  almacl db init db --key db.key
  almacl build --shell rtl --manifest {folder} --db db --key db.key
  ALMACL_BOARDS=rtl ALMACL_DB=db almacl run -- python3 {folder}/test.py"
    )?)
}
