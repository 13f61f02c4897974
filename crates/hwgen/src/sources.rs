//! Source files: those of almaif-rtl/, which are embedded in this crate, and writing any to a folder.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde::Serialize;

/// The folder, the name and the text of each embedded file.
const FILES: &[(&str, &str, &str)] = include!(concat!(env!("OUT_DIR"), "/rtl_files.rs"));

/// The name of an image's top level.
pub const TOP_MODULE: &str = "almaif_region";

/// The folder to which the shell's sources are written, beside the images' folders.
pub const SHELL_FOLDER: &str = "almaif_shell";

#[derive(Clone, Serialize)]
pub struct Source {
    /// The file's name, without a folder.
    pub name: String,
    pub text: String,
}

impl Source {
    pub fn new(name: impl Into<String>, text: impl Into<String>) -> Self {
        Self { name: name.into(), text: text.into() }
    }
}

/// The files in one folder of almaif-rtl/.
pub fn folder(name: &str) -> Vec<Source> {
    let files = FILES.iter().filter(|(folder, ..)| *folder == name);
    files.map(|&(_, name, text)| Source::new(name, text)).collect()
}

/// One file of almaif-rtl/.
pub fn file(folder_name: &str, name: &str) -> Option<Source> {
    folder(folder_name).into_iter().find(|source| source.name == name)
}

/// The sources of the shell, in the order for a tool to read them.
pub fn shell() -> Vec<Source> {
    packages_first([folder("cells"), folder("shell")].concat())
}

/// Moves the packages to the front, since every tool must read a package before its users.
pub fn packages_first(mut sources: Vec<Source>) -> Vec<Source> {
    sources.sort_by_key(|source| !source.name.ends_with("_pkg.sv"));
    sources
}

/// The names of the files to pass to a tool. Headers are left out, since their users include them.
pub fn module_files(sources: &[Source]) -> impl Iterator<Item = &String> {
    sources.iter().map(|source| &source.name).filter(|name| !name.ends_with(".svh"))
}

/// Whether a name can go into generated SystemVerilog as it is.
pub fn is_identifier(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// Writes files into `folder`, which it creates if needed.
pub fn write(folder: &Path, sources: &[Source]) -> Result<()> {
    let context = || format!("cannot write in {}", folder.display());
    fs::create_dir_all(folder).with_context(context)?;
    for source in sources {
        fs::write(folder.join(&source.name), &source.text).with_context(context)?;
    }
    Ok(())
}

/// Writes RTL sources into `folder`, with a `files.txt` that lists the modules in order.
pub fn write_with_list(folder: &Path, sources: &[Source]) -> Result<()> {
    let list: String = module_files(sources).map(|name| format!("{name}\n")).collect();
    write(folder, sources)?;
    write(folder, &[Source::new("files.txt", list)])
}
