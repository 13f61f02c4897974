//! Which sources count as the same when a published program is looked up.

use almacl_compiler::{Compiler, Header, Profile, Source};
use std::fs;

fn digest(text: &str, options: &str) -> Result<[u8; 32], String> {
    Ok(Compiler::default().fingerprint(Source::new(text), &[], options, true)?.digest)
}

#[test]
fn comments_layout_and_an_unused_last_constant_do_not_count() {
    let plain = digest("#define A 1\nint f() { return A; }", "-DB=2").unwrap();
    for text in [
        "// A licence.\n\n#define A 1 // one\n  int f() { return A; }\n\n",
        "#define A /* several\nlines */ 1\nint\tf() { return/**/A; }",
        "\u{feff}#define A \\\r\n 1\r\nint f() { return A; }\r\n",
        "#define A 1\nint f() { return A; }\n\n__constant int pyopencl_defeat_cache_1f = 0;",
        "/* __DATE__ */#define A 1\nint f() { return A; } // goes on \\\n here",
    ] {
        assert_eq!(digest(text, " -D B=2 -I /elsewhere"), Ok(plain), "{text}");
    }
}

#[test]
fn whatever_can_change_the_code_counts() {
    let pasted = "#define C(a) a##1\nextern constant int C(n);\nconstant int n1";
    for (first, second) in [
        ("#define A (x)", "#define A(x)"),
        ("#define A\n1", "#define A 1"),
        ("a + +b", "a ++b"),
        ("f(\"a  b\")", "f(\"a b\")"),
        ("f(\"//\", 1)", "f(\"//\", 2)"),
        ("f(\"\\\"/*\", 1, \"*/\")", "f(\"\\\"/*\", 2, \"*/\")"),
        ("f('\"', \"/*\", 1, \"*/\")", "f('\"', \"/*\", 2, \"*/\")"),
        ("/* *\\\n/ a /* */", "/* *\\\n/ b /* */"),
        ("int a = __LINE__;", "\nint a = __LINE__;"),
        (
            "extern constant int n;\nconstant int n = 1;",
            "extern constant int n;\nconstant int n = 2;",
        ),
        ("constant int n1 = 1;\nint a = C(n);", "constant int n1 = 2;\nint a = C(n);"),
        (&format!("{pasted} = 1;"), &format!("{pasted} = 2;")),
        ("#define D \\\nconstant int n = 1;", "#define D \\\nconstant int n = 2;"),
    ] {
        assert_ne!(digest(first, "").unwrap(), digest(second, "").unwrap(), "{first}");
    }
    for options in ["-DA", "-cl-std=CL3.0", "-cl-denorms-are-zero", "-cl-single-precision-constant"]
    {
        assert_ne!(digest("a", options).unwrap(), digest("a", "").unwrap(), "{options}");
    }
    let embedded = Compiler { profile: Profile::Embedded, ..Compiler::default() };
    let found = embedded.fingerprint(Source::new("a"), &[], "", true).unwrap().digest;
    assert_ne!(Ok(found), digest("a", ""));

    // Another source may use the constant of one that is only compiled.
    let object = |text| Compiler::default().fingerprint(Source::new(text), &[], "", false).unwrap();
    assert_ne!(object("a;\nconstant int n = 1;").digest, object("a;\nconstant int n = 2;").digest);
}

#[test]
fn a_source_whose_meaning_cannot_be_told_has_no_fingerprint() {
    for (text, options, cause) in [
        ("f(__TIME__)", "", "__TIME__"),
        ("f(__FI\\\nLE__)", "", "__FILE__"),
        ("f(A)", "-DA=__DATE__", "__DATE__"),
        ("#include NAME", "", "#include"),
        ("#include <a//b.h>", "", "#include"),
        ("%: include_next <a.h>", "", "#include_next"),
        ("#if __has_include(<a.h>)\n#endif", "", "__has_include"),
        ("// ??/\na", "", "trigraph"),
        ("#warning /*\na; // */", "", "comment"),
        ("// a\rb", "", "control character"),
    ] {
        let error = digest(text, options).unwrap_err();
        assert!(error.contains(cause), "{text}: {error}");
    }
}

#[test]
fn included_files_count_by_their_content_and_not_by_their_folder() {
    let with_files = |files: &[(&str, &str)], headers: &[Header]| {
        let folder = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = folder.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        let options = format!("-I {0}/first -I {0}/second", folder.path().display());
        let source = Source::new("# include <lib/a.h>\n#if 0\n#include <host.h>\n#endif");
        Compiler::default().fingerprint(source, headers, &options, true).unwrap()
    };
    let a = "#include \"b.h\"\n#include \"a.h\"";
    let usual = with_files(&[("second/lib/a.h", a), ("second/lib/b.h", "1")], &[]);
    assert_eq!(usual.included, [("lib/a.h".into(), a.into()), ("b.h".into(), "1".into())]);
    assert_eq!(usual.absent, ["host.h"]);

    let moved = [("first/lib/a.h", a), ("first/lib/b.h", "1 // one"), ("first/b.h", "2")];
    assert_eq!(with_files(&moved, &[]).digest, usual.digest);
    let changed = [("second/lib/a.h", a), ("second/lib/b.h", "2"), ("first/b.h", "1")];
    assert_ne!(with_files(&changed, &[]).digest, usual.digest);
    let hidden = [("second/lib/a.h", a), ("second/lib/b.h", "1"), ("first/lib/a.h", "")];
    assert_ne!(with_files(&hidden, &[]).digest, usual.digest);

    let named =
        [Header { name: "./lib/a.h", text: a.as_bytes() }, Header { name: "lib/b.h", text: b"1" }];
    assert_eq!(with_files(&changed, &named).digest, usual.digest);
}
