//! `almacl db publish`: what it reads from an image, and what it refuses.

use std::fs;

use serde_json::{Value, json};

use crate::support::assert_mentions;
use crate::support::database::{ADD, MUL, Site, image};
use crate::support::host::*;
use crate::support::lab::{Lab, Run};
use crate::support::vendor_files::{
    INTERFACE, SHELL, Xclbin, aocx, bin, bit, bit_of, bit_of_design, overlay, xclbin,
};

const AGFI: &str = "agfi-0123456789abcdef0";

fn publish(lab: &Lab, arguments: &str) -> Run {
    lab.typed(&format!("db publish db --key db.key --version 1.0.0 {arguments}"))
}

fn with_files() -> Lab {
    let lab = Lab::new();
    lab.typed("db init db --key db.key").succeeds();
    lab.write("a.xclbin", xclbin("xcu280-fsvh2892-2L-e"));
    lab.write("a.aocx", aocx(&lab, "pac_a10", b""));
    lab.write("a.bit", bit("7z020clg400"));
    lab.write("other.bit", bit("7z010clg400"));
    lab.write("a.bin", b"\xFF\xFF\xFF\xFF\xAA\x99\x55\x66");
    lab.write("id.txt", format!("\u{FEFF}{AGFI}\r\n"));
    lab
}

#[test]
fn each_format_is_published_with_what_its_header_says() {
    let lab = with_files();
    for (arguments, expected) in [
        ("a.xclbin", json!([SHELL, INTERFACE, "xcu280-fsvh2892-2L-e", "xclbin", ["0"]])),
        ("a.aocx --shell pac_a10", json!(["pac_a10", "any", null, "aocx", ["0"]])),
        (
            "a.bit a.bit --region 2,3 --shell z1 --shell-build 7 --part xc7z020clg400-1",
            json!(["z1", "7", "xc7z020clg400-1", "bit", ["2", "3"]]),
        ),
        (
            "a.bin --relocatable --shell kv260 --shell-build any",
            json!(["kv260", "any", null, "raw", null]),
        ),
        (&format!("{AGFI} --shell aws-f2"), json!(["aws-f2", "any", null, "agfi", ["0"]])),
    ] {
        assert_mentions(
            &publish(&lab, &format!("--kernel pocl_add_i32 {arguments}")).succeeds().stdout,
            &["1 new"],
        );
        let image =
            &lab.json(&format!("db list db --json --shell {}", expected[0].as_str().unwrap()))[0];
        let regions =
            image["bitstream"]["regions"].as_object().map(|files| files.keys().collect::<Vec<_>>());
        let about = &image["about"];
        assert_eq!(
            json!([
                image["shell"],
                image["shell_build"],
                about["part"],
                about["properties"]["format"],
                regions
            ]),
            expected
        );
        assert_eq!(image["name"], "pocl.add.i32");
    }
    assert_mentions(
        &publish(&lab, "--kernel pocl.add.i32 id.txt --shell aws-f2").succeeds().stdout,
        &["0 new, 1 unchanged"],
    );
    assert_mentions(&lab.typed("db verify db").succeeds().stdout, &["5 files for 5 shells"]);
}

#[test]
fn a_mismatch_or_a_mistake_is_named_and_changes_nothing() {
    let lab = with_files();
    publish(&lab, "a.bit --kernel pocl.add.i32 --shell z1 --shell-build 7 --region 0").succeeds();
    lab.write("cut.xclbin", &xclbin("xcu280")[..500]);
    lab.write("page.aocx", "<html>Not found</html>");
    lab.write("empty.bin", "");
    fs::File::create(lab.path("huge.bin")).unwrap().set_len(3 << 30).unwrap();
    let (index, z1) =
        (fs::read(lab.path("db/index.json")).unwrap(), "--shell z1 --shell-build 7 --region 0");
    for (arguments, words) in [
        (
            "a.xclbin --shell u50",
            &*format!("--shell gives the shell u50, but the header of a.xclbin gives {SHELL}"),
        ),
        ("a.xclbin --shell-build any", INTERFACE),
        ("a.xclbin --part xcu50", "gives xcu280-fsvh2892-2L-e"),
        ("a.aocx --shell de10", "the header of a.aocx gives pac_a10"),
        (&format!("other.bit {z1} --name new"), "expected the part 7z020clg400"),
        (
            &format!("a.bit other.bit {z1},1 --name new"),
            "the header of other.bit gives 7z010clg400",
        ),
        (&format!("a.bin {z1}"), "a version never changes"),
        (&format!("a.bit {z1} --licence MIT"), "a version never changes"),
        (&format!("a.bit a.bit {z1}"), "one region for each file"),
        (&format!("a.bit a.bit {z1},0"), "two files are for region 0"),
        ("a.bit", "give --shell"),
        ("a.bit --shell z1", "give --shell-build"),
        ("a.bit --shell z1 --shell-build 7", "give --region or --relocatable"),
        ("cut.xclbin", "cut.xclbin: it is not a whole xclbin file"),
        ("page.aocx", "it is a web page"),
        ("empty.bin", "it is empty"),
        ("huge.bin", "larger than the limit of 2048 MiB"),
        ("absent.bin", "cannot read absent.bin"),
        ("afi-0123456789abcdef0 --shell f2", "global image id"),
        ("a.bit --shell ../up --shell-build 7 --region 0", "\"../up\" is not a valid name"),
        ("a.xclbin --name ../up", "\"../up\" is not a valid name"),
        ("a.xclbin --notes \u{1b}[2J", "not valid text"),
        ("a.xclbin --kernel pocl.mul.i32", "needs --name"),
        ("a.xclbin --kernel nope", "no kernel is named \"nope\""),
        ("a.xclbin --limit max-widht=4", "limits none of these kernels"),
        ("a.xclbin --limit width-multiple=0", "at least 1"),
        ("a.xclbin --speed 1,5", "such as 1200000000"),
        ("a.xclbin --inexact pocl.phase.u8", "not given with --kernel"),
    ] {
        assert_mentions(
            &publish(&lab, &format!("--kernel pocl.add.i32 {arguments}")).fails(),
            &[words],
        );
    }
    assert!(fs::read(lab.path("db/index.json")).unwrap() == index);
}

#[test]
fn a_file_of_a_kind_that_no_board_loads_is_refused_for_what_it_is() {
    let lab = with_files();
    let mut emulators_aocx = aocx(&lab, "EmulatorDevice", b"");
    let section_name =
        emulators_aocx.windows(13).position(|name| name == b".acl.fpga.bin").unwrap();
    emulators_aocx[section_name..][..13].copy_from_slice(b".acl.emulator");
    let logic = bit("xcu280");
    let files: [(&[u8], &str); 13] = [
        (b"\x1F\x8B\x08\0", "compressed with gzip"),
        (b"version https://git-lfs.github.com/spec/v1\n", "a Git LFS pointer"),
        (br#"{"FpgaImageGlobalId": "agfi-0123456789abcdef0"}"#, "only the agfi- id"),
        (b"\xFF\0Part: LCMXO2-1200HC\0\xFF\xFF\xFF\xBD\xB3", "a Lattice part"),
        (b"\xFF\0\0\xFF\x7E\xAA\x99\x7E", "iCE40"),
        (&[&[0xFF; 32][..], b"\x66\x55\x99\xAAXNLX"].concat(), "a Zynq boot image"),
        (&bit_of("6slx9tqg144", &bin(0, b"")), "Spartan-6"),
        (&overlay(&lab, "almacl/a.bin"), "overlay without a bitstream"),
        (&emulators_aocx, "for the emulator"),
        (&fs::read("/bin/true").unwrap(), "an ELF file, but not an aocx"),
        (&Xclbin { mode: 5, ..Xclbin::of(&logic) }.file(), "software emulation"),
        (&Xclbin { instances: &[], ..Xclbin::of(&logic) }.file(), "without any kernel IP"),
        (b"anything else", "of no kind that a board loads"),
    ];
    for (content, words) in files {
        lab.write("image.bit", content);
        let arguments = "image.bit --kernel pocl.add.i32 --shell own --shell-build 1 --region 0";
        let said = publish(&lab, arguments).fails();
        assert!(said.contains(words) && !said.contains("not a whole"), "{words}: {said}");
    }
    assert_eq!(lab.json("db list db --json"), json!([]));
}

#[test]
fn a_file_is_checked_against_what_its_shell_loads() {
    let lab = with_files();
    for (name, attributes) in [("full", ""), ("partial", ";PARTIAL=TRUE")] {
        let design = format!("top;UserID=0XFFFFFFFF{attributes};Version=2023.2");
        lab.write(&format!("{name}.bit"), bit_of_design(&design, "7z020clg400", &bin(0, b"")));
    }
    lab.write("a.dtbo", overlay(&lab, "almacl/a.bin"));
    let any = "--shell-build any --region 0";
    for (arguments, words) in [
        (format!("a.bit --shell aws-f2 {any}"), "aws-f2 loads only an AGFI id"),
        (format!("a.bit --shell virtual {any}"), "loads only a virtual board's descriptor"),
        (format!("a.bin --shell {SHELL} {any}"), "loads only an xclbin"),
        (format!("{AGFI} --shell pynq-z1"), "loads only a .bit or .bin file"),
        (format!("{AGFI} --shell f2"), "for the shell aws-f1 or aws-f2"),
        ("a.xclbin --region 1".to_owned(), "there is no region 1"),
        (format!("other.bit --shell pynq-z1 {any}"), "is on an xc7z020"),
        (format!("a.bin --overlay a.dtbo --shell xdma-u200 {any}"), "only for an SoC"),
        (format!("a.bit --clearing a.bit --shell pynq-z1 {any}"), "only for a PCIe card"),
        (format!("partial.bit --shell pynq-z1 {any}"), "partial.bit is a partial bitstream"),
        (
            "full.bit partial.bit --shell own --shell-build 1 --region 0,1".to_owned(),
            "full.bit is a full bitstream",
        ),
    ] {
        let said = publish(&lab, &format!("--kernel pocl.add.i32 {arguments}")).fails();
        assert_mentions(&said, &[words]);
    }
    assert_eq!(lab.json("db list db --json"), json!([]));
    publish(&lab, &format!("--kernel pocl.add.i32 full.bit --shell pynq-z1 {any}")).succeeds();
    let partials = "partial.bit partial.bit --shell own --shell-build 1 --region 0,1";
    publish(&lab, &format!("--kernel pocl.add.i32 {partials}")).succeeds();
}

#[test]
fn a_new_version_drops_a_kernel_only_if_asked_to() {
    let mut lab = Lab::with_program(|_| assert!(Context::new().program(MUL.0).is_err()));
    let _site = Site::new(&mut lab, vec![image("alu", &[ADD, MUL], json!({}))]);
    lab.write("add.json", image("", &[ADD], json!({})).bitstream.files()[0]);
    let publish_version = |options: &str| {
        lab.typed(&format!(
            "db publish db add.json --key db.key --name alu --kernel pocl.add.i8 --version {options}"
        ))
    };
    assert_mentions(
        &publish_version("2.0.0").fails(),
        &["alu 2.0.0 lacks pocl.mul.i8, which 1.0.0 has", "--drop-kernel pocl.mul.i8"],
    );
    // Neither of these replaces 1.0.0 on any board.
    publish_version("0.9.0").succeeds();
    publish_version("2.0.0-rc.1").succeeds();
    publish_version("2.0.0 --drop-kernel pocl_mul_i8").succeeds();
    assert_mentions(&lab.run(""), &["alu 2.0.0 no longer has it"]);
}

#[test]
fn limits_and_speeds_go_to_the_kernels_that_they_are_for() {
    let lab = with_files();
    let kernels = "--kernel pocl.sobel3x3.u8,almacl.fir.i32,pocl.phase.u8 --inexact pocl_phase_u8";
    let facts = "--limit max-width=4480 --limit max-count=11 --speed 1.2e9 --speed almacl.fir.i32:7 --area LUTs=6500,ffs=9 --license MIT";
    publish(&lab, &format!("a.xclbin --name three {kernels} {facts}")).succeeds();
    let image = &lab.json("db list db --json")[0];
    let expected = json!([
        { "name": "pocl.sobel3x3.u8", "inexact": false, "limits": { "max_width": 4480 }, "items_per_second": 1_200_000_000 },
        { "name": "almacl.fir.i32", "inexact": false, "limits": { "max_arguments": { "count": 11 } }, "items_per_second": 7 },
        { "name": "pocl.phase.u8", "inexact": true, "limits": {}, "items_per_second": 1_200_000_000 },
    ]);
    assert_eq!(image["kernels"], expected);
    assert_eq!(
        (&image["about"]["area"], &image["about"]["licence"]),
        (&json!({ "luts": 6500, "ffs": 9 }), &Value::from("MIT"))
    );
}

#[test]
fn generated_hardware_is_published_with_the_key_of_its_code() {
    let lab = with_files();
    publish(&lab, "a.xclbin --name plain --kernel almacl.add.f32").succeeds();
    publish(&lab, "a.xclbin --name both --kernel almacl.add.f32,almacl.mul.f32 --compiled")
        .succeeds();
    assert_mentions(
        &publish(&lab, "a.xclbin --name mixed --kernel almacl.add.f32,pocl.add.i32 --compiled")
            .fails(),
        &["--compiled: pocl.add.i32 is not written in OpenCL C"],
    );
    let images = lab.json("db list db --json");
    let key_of = |name: &str, kernel: usize| {
        let image = images.as_array().unwrap().iter().find(|image| image["name"] == name).unwrap();
        image["kernels"][kernel]["compiled_as"].as_str().map(str::to_owned)
    };
    assert_eq!(key_of("plain", 0), None);

    // The generated hardware runs only the packets whose kernel id is the start of that key, with its highest bit set.
    lab.typed("build --shell rtl --family float --emit out").succeeds();
    let region = fs::read_to_string(lab.path("out/float/almaif_region.sv")).unwrap();
    let ids = [1, 0].map(|kernel| {
        let key = key_of("both", kernel).unwrap();
        let start = u64::from_str_radix(&key["compiled.".len()..][..16], 16).unwrap();
        format!("64'h{:x}", start | 1 << 63)
    });
    assert_mentions(&region, &[&format!("KernelIds({{{}}})", ids.join(", "))]);
}

#[test]
fn a_published_file_runs_within_its_limits() {
    let mut lab = Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        let (source, result) = (context.buffer(&[3; 9]), context.zeros(9));
        let kernel = context.kernel(MUL.0, &[&source, &source, &result]);
        assert_eq!(
            queue.try_launch(&kernel, [&[], &[9], &[]], &[]).err(),
            Some(CL_INVALID_GLOBAL_WORK_SIZE)
        );
        queue.launch(&kernel, &[8], &[]);
        assert_eq!(queue.read(&result), Ok(vec![9, 9, 9, 9, 9, 9, 9, 9, 0]));
    });
    let _site = Site::new(&mut lab, vec![]);
    let built = image("", &[MUL], json!({ "region": 1 }));
    lab.write("mul.json", built.bitstream.files()[0]);
    lab.write("mul.img", built.firmware.unwrap());
    assert_mentions(
        &publish(&lab, &format!("mul.json --kernel {}", ADD.0)).fails(),
        &["does not hold the kernel pocl.add.i8"],
    );
    assert_mentions(
        &publish(&lab, "mul.json --kernel pocl.mul.i8 --region 0").fails(),
        &["not for region 0"],
    );
    assert_mentions(
        &publish(&lab, "mul.json --kernel pocl.mul.i8 --relocatable").fails(),
        &["not relocatable"],
    );
    publish(&lab, "mul.json --kernel pocl.mul.i8 --firmware mul.img --limit max-width=8")
        .succeeds();
    lab.boards("virtual,regions=2,dialect=afocl,fallback=never").run("");
    assert_eq!(lab.traced("load")[0]["args"]["region"], 1);
}
