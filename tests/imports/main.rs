//! Checks that imports point one way: no crate in the workspace has an import cycle between its files.
//!
//! File A imports from file B if a `use` line or a path in A leads to an item that B defines, directly or
//! through re-exports. Declaring a module is not an import. The check reads the source and does not
//! compile it, so it does not follow method calls, nor see items that a macro defines.

mod graph;
mod modules;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Returns the workspace's folder, and the root file of each library, program and test in it.
fn workspace() -> (PathBuf, Vec<PathBuf>) {
    let output = Command::new(env!("CARGO"))
        .args(["metadata", "--no-deps", "--offline", "--format-version=1"])
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let metadata: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    let mut roots = Vec::new();
    for package in metadata["packages"].as_array().unwrap() {
        for target in package["targets"].as_array().unwrap() {
            roots.push(PathBuf::from(target["src_path"].as_str().unwrap()));
        }
    }
    (Path::new(metadata["workspace_root"].as_str().unwrap()).canonicalize().unwrap(), roots)
}

/// Writes a crate whose root is `lib.rs`, and returns the imports that are in cycles.
fn cycles_in(files: &[(&str, &str)]) -> Vec<String> {
    let folder = tempfile::tempdir().unwrap();
    let base = folder.path().canonicalize().unwrap();
    for (name, text) in files {
        fs::create_dir_all(base.join(name).parent().unwrap()).unwrap();
        fs::write(base.join(name), text).unwrap();
    }
    graph::imports_in_cycles(&modules::read_crate(&base.join("lib.rs")), &base)
}

#[test]
fn no_crate_has_an_import_cycle() {
    let (base, roots) = workspace();
    assert!(roots.iter().any(|root| root.ends_with("cli/src/main.rs")), "{roots:?}");
    let mut imports = Vec::new();
    for root in roots {
        imports.extend(graph::imports_in_cycles(&modules::read_crate(&root), &base));
    }
    assert!(imports.is_empty(), "these imports form cycles:\n{}\n", imports.join("\n"));
}

#[test]
fn a_planted_cycle_is_found_however_it_is_written() {
    let root = "mod a; mod b; pub use b::B as Exported; pub use b::*;";
    for import in [
        "use crate::b::B;",
        "use super::b::{self as other}; type T = other::B;",
        "use crate::Exported;",
        "use crate::B;",
        "use crate::b::*; fn f(_: B) {}",
        "fn f() { use crate::b::B; }",
        "fn f() { super::b::B::new(); }",
        "fn f(_: Vec<crate::Exported>) {}",
        "fn f() { vec![(1, crate::b::B)]; }",
        "macro_rules! m { () => { $crate::b::B } }",
        "mod inline { use super::super::b::B; }",
    ] {
        let a = format!("pub struct A; {import}");
        let found =
            cycles_in(&[("lib.rs", root), ("a.rs", &a), ("b.rs", "pub struct B(crate::a::A);")]);
        assert_eq!(found, ["a.rs imports B from b.rs", "b.rs imports A from a.rs"], "{import}");
    }
}

#[test]
fn a_cycle_through_a_parent_module_is_found() {
    let found = cycles_in(&[
        ("lib.rs", "mod parent;"),
        ("parent/mod.rs", "mod first; mod second; pub use first::first; const LIMIT: u8 = 1;"),
        ("parent/first.rs", "pub fn first() { super::second::second() }"),
        ("parent/second.rs", "use super::LIMIT; pub fn second() {}"),
    ]);
    let expected = [
        "parent/first.rs imports second from parent/second.rs",
        "parent/mod.rs imports first from parent/first.rs",
        "parent/second.rs imports LIMIT from parent/mod.rs",
    ];
    assert_eq!(found, expected);
}

#[test]
fn importing_a_sibling_through_the_parent_is_not_a_cycle() {
    let found = cycles_in(&[
        ("lib.rs", "mod high; mod low; mod tests; pub use high::*; pub use low::Low; fn top() {}"),
        ("high.rs", "use crate::Low; pub struct High(Low, std::fs::File);"),
        ("low.rs", "/// See [`crate::High`].\npub struct Low;"),
        ("tests.rs", "use super::*; fn test(_: High) { top() }"),
    ]);
    assert_eq!(found, [""; 0]);
}
