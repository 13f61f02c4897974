//! The cache on disk saves starting clang, and never gives a stale result.

use crate::support::run_once;
use almacl_compiler::{Compiler, Source, Toolchain};
use std::fs;
use std::process::Command;

/// A compiler whose clang counts its starts, and two folders for headers.
struct Setup {
    folder: tempfile::TempDir,
    compiler: Compiler,
}

impl Setup {
    fn new() -> Setup {
        let folder = tempfile::tempdir().unwrap();
        let real = Toolchain::find().unwrap();
        let script =
            format!("#!/bin/sh\nprintf x >> \"$0.starts\"\nexec {} \"$@\"\n", real.clang.display());
        fs::write(folder.path().join("script"), script).unwrap();
        // Another process makes the executable, since one that any thread here had open for writing may be busy.
        assert!(
            Command::new("install")
                .current_dir(&folder)
                .args(["script", "clang"])
                .status()
                .unwrap()
                .success()
        );
        let toolchain = Some(Toolchain { clang: folder.path().join("clang"), ..real });
        let compiler = Compiler {
            cache_folder: Some(folder.path().join("cache/compiled")),
            toolchain,
            ..Compiler::default()
        };
        Setup { folder, compiler }
    }

    fn write(&self, name: &str, text: &str) {
        let path = self.folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    /// Builds a kernel that stores `VALUE`. Gives that value, and the number of times that clang has started so far.
    fn build(&self, prefix: &str, options: &str) -> (i32, usize) {
        let source =
            format!("{prefix}\n#warning kept\nkernel void k(global int *out) {{ *out = VALUE; }}");
        let root = self.folder.path().display();
        let built = self
            .compiler
            .build(Source::new(&source), &format!("-I {root}/first -I {root}/second {options}"))
            .unwrap();
        assert!(built.log.contains("warning: kept"));
        (
            run_once(&built.program, 1)[0],
            fs::read(self.folder.path().join("clang.starts")).unwrap().len(),
        )
    }
}

#[test]
fn a_second_build_starts_no_clang_unless_the_entry_is_damaged() {
    let setup = Setup::new();
    assert_eq!(setup.build("", "-DVALUE=1"), (1, 1));
    assert_eq!(setup.build("", "-DVALUE=1"), (1, 1));
    assert_eq!(setup.build("", "-DVALUE=2"), (2, 2));
    for entry in fs::read_dir(setup.compiler.cache_folder.as_ref().unwrap()).unwrap() {
        let path = entry.unwrap().path();
        let mut bytes = fs::read(&path).unwrap();
        bytes[200] ^= 1;
        fs::write(path, bytes).unwrap();
    }
    assert_eq!(setup.build("", "-DVALUE=1"), (1, 3));
    assert_eq!(setup.build("", "-DVALUE=1"), (1, 3));
}

#[test]
fn a_header_that_changes_or_is_hidden_by_a_new_one_counts() {
    let setup = Setup::new();
    let source = "#include \"outer.h\"";
    setup.write("second/outer.h", "#include <sub/inner.h>");
    setup.write("second/sub/inner.h", "#define VALUE 1");
    assert_eq!(setup.build(source, ""), (1, 1));
    assert_eq!(setup.build(source, ""), (1, 1));
    setup.write("second/sub/inner.h", "#define VALUE 2");
    assert_eq!(setup.build(source, ""), (2, 2));
    setup.write("first/sub/inner.h", "#define VALUE 3");
    assert_eq!(setup.build(source, ""), (3, 3));
    assert_eq!(setup.build(source, ""), (3, 3));
    fs::remove_file(setup.folder.path().join("first/sub/inner.h")).unwrap();
    assert_eq!(setup.build(source, ""), (2, 4));
}

#[test]
fn sources_that_look_at_the_clock_or_for_files_are_not_cached() {
    let setup = Setup::new();
    setup.write("first/time.h", "#define VALUE sizeof(__TIME__)");
    assert_eq!(setup.build("#include <time.h>", ""), (9, 1));
    assert_eq!(setup.build("#include <time.h>", ""), (9, 2));
    let source = "#if __has_include(<new.h>)\n#define VALUE 1\n#else\n#define VALUE 0\n#endif";
    assert_eq!(setup.build(source, ""), (0, 3));
    setup.write("first/new.h", "");
    assert_eq!(setup.build(source, ""), (1, 4));
}

#[test]
fn a_cache_that_cannot_be_written_does_no_harm() {
    let setup = Setup::new();
    setup.write("cache", "a file in the folder's place");
    assert_eq!(setup.build("", "-DVALUE=1"), (1, 1));
}
