//! Options, build logs, separate compilation, binaries and what a kernel says about itself.

use crate::support::{assert_contains, build, run_once, try_build};
use almacl_compiler::ir::{ParameterKind, Qualifiers, Space};
use almacl_compiler::options::EXTENSIONS;
use almacl_compiler::{
    BinaryType, Compiler, ErrorKind, Header, Profile, Program, Source, Toolchain, limits, link,
};
use std::process::Command;

#[test]
fn messages_name_the_line() {
    let built = Compiler::default()
        .build(Source::new("\u{feff}kernel void k() {\r\n#warning careful\r\n}\r\n"), "")
        .unwrap();
    assert_contains(built.log, &["program.cl:2:2: warning: careful"]);
    for (source, parts) in [
        (
            "kernel void k() {\n  int x = y;\n}",
            &["program.cl:2:11: error: use of undeclared identifier 'y'"][..],
        ),
        (
            "int f(int x) {\n  return x ? f(x - 1) : 0;\n}\nkernel void k() { f(3); }",
            &["program.cl:2: error: kernel `k`", "`f` is called recursively"],
        ),
        (
            "int f(void);\nkernel void k() {\n  f();\n}",
            &["program.cl:3: error:", "`f` is used but not defined"],
        ),
        (
            "\nkernel void k(read_only image2d_t image) {}",
            &["program.cl:2: error:", "does not support images"],
        ),
        (
            "kernel void k(global int *p) { int a[1 << 20]; a[*p] = 1; *p = a[p[1]]; }",
            &["4194304 bytes of private arrays"],
        ),
    ] {
        let error = try_build(source, "").unwrap_err();
        assert_eq!(error.kind, ErrorKind::Failed);
        assert_contains(error.log, parts);
    }
}

#[test]
fn subnormal_constants_are_flushed_only_on_request_and_only_in_arithmetic() {
    let source = "kernel void k(global float *data) {
        data[0] = data[0] + 0x1p-149f;
        data[1] = 0x1p-149f;
        data[2] = data[2] + 0x1p-126f;
    }";
    for (options, sum) in [("", 1), ("-cl-denorms-are-zero", 0)] {
        assert_eq!(run_once(&try_build(source, options).unwrap(), 3), [sum, 1, 1 << 23]);
    }
}

#[test]
fn a_file_name_stays_text() {
    let source = Source {
        name: "a \"b\"\n#error\\é.cl",
        text: b"kernel void k(global int *out) { *out = sizeof(__FILE__); }",
    };
    let built = Compiler::default().build(source, "").unwrap();
    assert_eq!(run_once(&built.program, 1), [source.name.len() as i32 + 1]);
}

#[test]
fn builds_work_in_a_program_that_ignores_sigchld() {
    let mut command = Command::new("env");
    command
        .arg("--ignore-signal=CHLD")
        .arg(std::env::current_exe().unwrap())
        .args(["--exact", "programs::messages_name_the_line"]);
    assert_contains(String::from_utf8_lossy(&command.output().unwrap().stdout), &["1 passed"]);
}

#[test]
fn without_clang_the_log_names_the_packages() {
    let empty = tempfile::tempdir().unwrap();
    let error = Toolchain::find_in([empty.path().to_owned()]).unwrap_err();
    assert_eq!(error.kind, ErrorKind::NoCompiler);
    assert_contains(error.log, &["clang-15", "llvm-spirv-15"]);
}

#[test]
fn input_past_a_limit_is_refused() {
    assert_contains(
        try_build(&" ".repeat(limits::MAX_SOURCE_BYTES + 1), "").unwrap_err(),
        &["the limit is 16777216"],
    );
    let doubling: String = (0..40)
        .map(|level| format!("void f{}() {{ f{level}(); f{level}(); }}", level + 1))
        .collect();
    let source = format!("void f0() {{}} {doubling} kernel void k() {{ f40(); }}");
    assert_contains(try_build(&source, "").unwrap_err(), &["too large"]);
}

#[test]
fn options_are_checked() {
    for options in [
        "-O3",
        "-Xclang -load",
        "-D",
        "-I",
        "-cl-std=CL2.0",
        "-DA=\"open",
        "file.cl",
        "@file",
        "-create-library",
    ] {
        assert_eq!(
            try_build("", options).unwrap_err().kind,
            ErrorKind::InvalidOptions,
            "{options}"
        );
    }
    for options in ["-DA", "-enable-link-options"] {
        assert_eq!(link(&[], options).unwrap_err().kind, ErrorKind::InvalidOptions, "{options}");
    }
    assert_eq!(try_build("#warning careful", "-Werror").unwrap_err().kind, ErrorKind::Failed);
    assert_eq!(Compiler::default().build(Source::new("#warning careful"), "-w").unwrap().log, "");
}

#[test]
fn options_reach_the_source() {
    let folder = tempfile::Builder::new().prefix("with space").tempdir().unwrap();
    std::fs::write(folder.path().join("five.h"), "#define FIVE 5").unwrap();
    let source = "#include <five.h>\nkernel void k(global int *out) {
        vstore8((int8)(A, B, C, sizeof(D), FIVE, __FAST_RELAXED_MATH__, sizeof(1.0), __OPENCL_C_VERSION__), 0, out); }";
    let options = format!(
        "-DA -D B=\"1 + 1\"\t-DC='c' -DD=\\\"text\\\" -I \"{}\" -cl-fast-relaxed-math -cl-single-precision-constant -cl-std=CL1.1 -cl-opt-disable",
        folder.path().display()
    );
    assert_eq!(run_once(&try_build(source, &options).unwrap(), 8), [1, 2, 99, 5, 5, 1, 4, 110]);
}

#[test]
fn macros_match_the_device() {
    let absent = "__IMAGE_SUPPORT__ cl_khr_fp16 cl_khr_3d_image_writes cl_amd_media_ops cl_intel_subgroups cl_khr_subgroups \
                  cl_khr_subgroup_ballot __opencl_c_images __opencl_c_generic_address_space __opencl_c_atomic_scope_all_devices \
                  __FAST_RELAXED_MATH__ __EMBEDDED_PROFILE__";
    let mut source =
        "#if __OPENCL_VERSION__ != 300 || !__ENDIAN_LITTLE__\n#error version\n#endif\n".to_owned();
    source.extend(absent.split(' ').map(|name| format!("#ifdef {name}\n#error {name}\n#endif\n")));
    source.extend(EXTENSIONS.iter().map(|name| format!("#ifndef {name}\n#error {name}\n#endif\n")));
    for options in ["", "-cl-std=CL3.0"] {
        try_build(&source, options).unwrap();
    }
    let embedded = Compiler { profile: Profile::Embedded, ..Compiler::default() };
    assert_contains(
        embedded.build(Source::new(&source), "").unwrap_err(),
        &["error: __EMBEDDED_PROFILE__"],
    );
}

#[test]
fn kernels_describe_themselves() {
    let program = build(
        "__attribute__((reqd_work_group_size(4, 2, 1), work_group_size_hint(8, 1, 1), vec_type_hint(float4)))
        kernel void first(global const float4 *restrict in, local volatile uint *entry, constant char *c, ushort3 v) {
            local int array[10];
            array[v.x] = *c;
            barrier(CLK_LOCAL_MEM_FENCE);
            *entry = array[v.y];
        }
        kernel void second(void) {}",
    );
    let [first, second] = program.kernels() else { panic!("there are two kernels") };
    assert_eq!([&first.name, &second.name], ["first", "second"]);
    assert_eq!(
        first.attributes.to_string(),
        "reqd_work_group_size(4,2,1) work_group_size_hint(8,1,1) vec_type_hint(float4)"
    );
    assert_eq!(first.static_memory(Space::Local), 40);
    let none = Qualifiers::default();
    let described: Vec<_> = first
        .parameters
        .iter()
        .map(|it| (it.name.as_str(), it.type_name.as_str(), it.kind, it.qualifiers))
        .collect();
    let expected = [
        (
            "in",
            "float4*",
            ParameterKind::Global,
            Qualifiers { is_const: true, is_restrict: true, ..none },
        ),
        ("entry", "uint*", ParameterKind::Local, Qualifiers { is_volatile: true, ..none }),
        ("c", "char*", ParameterKind::Constant, Qualifiers { is_const: true, ..none }),
        ("v", "ushort3", ParameterKind::Value { size: 8 }, none),
    ];
    assert_eq!(described, expected);
}

fn compile(source: &str) -> Program {
    let header = |name, text: &'static str| Header { name, text: text.as_bytes() };
    let headers = [
        header("lib/api.h", "#include \"detail.h\"\nint triple(int x);\nextern constant int base;"),
        header("lib/detail.h", "inline int twice(int x) { return 2 * x; }"),
        header("lib/api.h", "#error the first header of a name counts"),
    ];
    Compiler::default().compile(Source::new(source), &headers, "").unwrap().program
}

#[test]
fn objects_and_libraries_link_also_from_their_binaries() {
    let reload = |program: Program| Program::from_binary(&program.to_binary()).unwrap();
    let main = reload(compile(
        "#include \"lib/api.h\"\nkernel void k(global int *out) { *out = twice(triple(base)); }",
    ));
    let function = compile("#include <lib/api.h>\nint triple(int x) { return twice(x) + x; }");
    let library = reload(
        link(
            &[&function, &compile("constant int base = 7;")],
            "-create-library -enable-link-options",
        )
        .unwrap(),
    );
    let executable = reload(link(&[&main, &library], "-cl-fast-relaxed-math").unwrap());
    let types = [&main, &library, &executable].map(Program::binary_type);
    assert_eq!(types, [BinaryType::CompiledObject, BinaryType::Library, BinaryType::Executable]);
    assert_eq!(run_once(&executable, 1), [42]);

    assert_contains(
        link(&[&main, &function], "").unwrap_err(),
        &["`base` is used but not defined"],
    );
    assert_contains(
        link(&[&main, &library, &function], "").unwrap_err(),
        &["`triple` is defined more than once"],
    );
    assert_eq!(link(&[&executable], "").unwrap_err().kind, ErrorKind::InvalidInput);
}

#[test]
fn a_header_cannot_be_written_outside_the_working_folder() {
    let folder = tempfile::tempdir().unwrap();
    let absolute = folder.path().join("escaped.h");
    for name in ["../../escaped.h", absolute.to_str().unwrap()] {
        let error = Compiler::default()
            .compile(Source::new(""), &[Header { name, text: b"" }], "")
            .unwrap_err();
        assert_contains(error, &["must be a relative path"]);
    }
    assert!(!absolute.exists());
}

#[test]
fn damaged_binaries_are_refused() {
    let binary = build("kernel void k(global int *out) { *out = 1; }").to_binary();
    for index in 0..binary.len() {
        let mut changed = binary.clone();
        changed[index] ^= 2;
        assert_eq!(Program::from_binary(&changed).unwrap_err().kind, ErrorKind::InvalidInput);
        assert_eq!(
            Program::from_binary(&binary[..index]).unwrap_err().kind,
            ErrorKind::InvalidInput
        );
        if index == 8 {
            assert_contains(Program::from_binary(&changed).unwrap_err(), &["format version 3"]);
        }
    }
}

/// Users keep binaries, so the encoding of version 1 must stay as it is. The kernel has each kind of declaration and
/// operation. A new operation goes at the end of its enum, or needs a new version.
#[test]
fn the_binary_format_is_stable() {
    use almacl_compiler::ir::{AtomicOp, BinaryOp, CastOp, CompareOp, Query, UnaryOp};
    use sha2::{Digest, Sha256};
    let kernel = almacl_compiler::text::parse(include_str!("everything.ir")).unwrap();
    let mut bytes = Program::from_kernels(vec![kernel]).unwrap().to_binary();
    bytes.extend(
        format!(
            "{:?}",
            (UnaryOp::ALL, BinaryOp::ALL, CompareOp::ALL, CastOp::ALL, AtomicOp::ALL, Query::ALL)
        )
        .bytes(),
    );
    let digest: String =
        Sha256::digest(&bytes)[..8].iter().map(|byte| format!("{byte:02x}")).collect();
    assert_eq!(digest, "78688cea15b2685d");
}
