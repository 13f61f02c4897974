//! The files of almaif-rtl/, as they were when this command was built.

const FILES: &[(&str, &str, &str)] = include!(concat!(env!("OUT_DIR"), "/rtl_files.rs"));

/// A file's name, with no folder, and its text.
pub type Source = (String, String);

pub fn folder(name: &str) -> impl Iterator<Item = Source> {
    FILES
        .iter()
        .filter(move |(folder, ..)| *folder == name)
        .map(|(_, name, text)| ((*name).to_owned(), (*text).to_owned()))
}

pub fn file(folder_name: &str, name: &str) -> Option<Source> {
    folder(folder_name).find(|(other, _)| other == name)
}

/// Packages first, since every tool wants them before their users.
pub fn in_order(sources: impl IntoIterator<Item = Source>) -> Vec<Source> {
    let mut sources = Vec::from_iter(sources);
    sources.sort_by_key(|(name, _)| !name.ends_with("_pkg.sv"));
    sources
}

/// The names of the files that a tool is told to read. It finds the headers by itself.
pub fn modules(sources: &[Source]) -> impl Iterator<Item = &String> {
    sources.iter().map(|(name, _)| name).filter(|name| !name.ends_with(".svh"))
}

pub fn shell() -> Vec<Source> {
    in_order(folder("cells").chain(folder("shell")))
}
