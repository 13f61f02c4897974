//! Folders in AFOCL's layout, used as they are and imported.

use std::fs;

use serde_json::{Value, json};

use crate::support::assert_mentions;
use crate::support::database::{ADD, MUL, image};
use crate::support::host::*;
use crate::support::lab::Lab;
use crate::support::vendor_files::{INTERFACE, SHELL, xclbin};

const SOBEL: (&str, u32) = ("pocl.sobel3x3.u8", 25);
const PHASE: (&str, u32) = ("pocl.phase.u8", 26);
const CANNY: (&str, u32) = ("pocl.canny.u8", 29);
const BOARD: &str = "virtual,dialect=afocl,coarse-dma=true";
const MANIFEST: &str = "afocl/overlay_a/db.json";

/// One accelerator with two firmwares.
fn lay_out(lab: &mut Lab) -> Value {
    let home = "afocl/overlay_a/accelerators/alu";
    lab.write(
        &format!("{home}/alu.bin"),
        image("", &[ADD, MUL, SOBEL, PHASE], json!({})).bitstream.files()[0],
    );
    for (name, kernels) in [("add.img", &[ADD][..]), ("rest.img", &[MUL, SOBEL, PHASE])] {
        lab.write(
            &format!("{home}/firmwares/{name}"),
            image("", kernels, json!({})).firmware.unwrap(),
        );
    }
    let firmwares = json!([
        { "filename": "add.img", "builtin-kernels": [ADD.1] },
        { "filename": "rest.img", "builtin-kernels": [MUL.1, SOBEL.1, PHASE.1, 9999] },
    ]);
    let manifest = json!({
        "name": "overlay_a", "device": "Virtual", "filename": "first.bin", "default-kernel": "first",
        "external-memory": "0x0000,0x10000000",
        "accelerators": [{ "name": "alu", "filename": "alu.bin", "firmwares": firmwares }],
    });
    lab.write(MANIFEST, format!("\u{FEFF}{manifest:#}").replace('\n', "\r\n"));
    lab.boards(&format!("{BOARD},fallback=never,allow-inexact=true")).set("ALMACL_DB", "afocl");
    manifest
}

fn program(_: &str) {
    let (context, queue) = Context::with_queue();
    let numbers = context.buffer(&[3; 64]);
    for (name, _) in [ADD, MUL] {
        queue.launch(&context.kernel(name, &[&numbers; 3]), &[64], &[]);
    }
    assert_eq!(queue.read(&numbers), Ok(vec![36; 64]));
    let planes = [(); 3].map(|()| context.zeros(20_000));
    let sobel = context.kernel(SOBEL.0, &planes.each_ref());
    for size in [[63, 2], [64, 1], [4544, 2]] {
        assert_eq!(
            queue.try_launch(&sobel, [&[], &size, &[]], &[]).err(),
            Some(CL_INVALID_GLOBAL_WORK_SIZE)
        );
    }
    queue.launch(&sobel, &[4480, 2], &[]).wait().unwrap();
}

#[test]
fn a_folder_runs_as_it_is_and_imported() {
    let mut lab = Lab::with_program(program);
    lay_out(&mut lab);
    lab.run("");
    // Other firmware for the same image needs no second load.
    assert_eq!(lab.loaded(), ["alu+add.img 1.0.0"]);
    assert_mentions(
        &lab.typed("doctor").succeeds().stdout,
        &["nothing in it is verified", "4 kernels"],
    );
    assert_mentions(&lab.typed("lock").fails(), &["db import"]);

    let key = lab.typed("db init db --key db.key").succeeds().stdout;
    lab.typed("db import db --key db.key --from afocl --version 3.0.0").succeeds();
    assert_mentions(&lab.set("ALMACL_DB_KEY", key).typed("kernels").fails(), &["has no signature"]);
    fs::remove_dir_all(lab.path("afocl")).unwrap();
    lab.set("ALMACL_DB", "db").run("");
    assert_eq!(lab.loaded(), ["alu+add.img 3.0.0"]);
    let inexact: Vec<_> = lab.json("db list db --json")[1]["kernels"]
        .as_array()
        .unwrap()
        .iter()
        .map(|kernel| kernel["inexact"].clone())
        .collect();
    assert_eq!(inexact, [false, false, true]);
}

#[test]
fn launches_that_the_dma_engines_would_get_wrong_run_on_the_cpu() {
    let mut lab = Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        for (offset, count, is_on_cpu) in [(64, 128, false), (0, 100, true), (32, 64, true)] {
            let numbers = context.buffer(&[1; 192]);
            let double = context.kernel(ADD.0, &[&numbers; 3]);
            let launch = queue.try_launch(&double, [&[offset], &[count], &[]], &[]).unwrap();
            let mut expected = vec![1; 192];
            expected[offset..][..count].fill(2);
            assert_eq!(queue.read(&numbers), Ok(expected));
            assert_eq!(launch.ran_on() == "cpu", is_on_cpu);
        }
    });
    lay_out(&mut lab);
    lab.boards(BOARD).run("");
}

#[test]
fn a_launch_too_long_for_the_dma_engines_is_refused_without_a_fallback() {
    let mut lab = Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        let numbers = context.zeros(64 << 20);
        let double = context.kernel(ADD.0, &[&numbers; 3]);
        let launch = queue.try_launch(&double, [&[], &[64 << 20], &[]], &[]);
        assert_eq!(launch.err(), Some(CL_INVALID_GLOBAL_WORK_SIZE));
        assert_mentions(&told(), &["the limit is 67108800 bytes"]);
    });
    lay_out(&mut lab);
    lab.run("");
}

#[test]
fn the_self_test_keeps_within_the_limits() {
    let mut lab = Lab::new();
    lay_out(&mut lab);
    lab.typed("selftest").succeeds();
}

#[test]
fn the_fused_cannys_counters_reach_no_buffer() {
    let mut lab = Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        // A black picture has no edges.
        let (picture, edges) = (context.buffer(&[0; 256]), context.buffer(&[7; 256]));
        let canny = context.kernel(CANNY.0, &[&picture, &edges]);
        assert_eq!([canny.set(2, 100_u16), canny.set(3, 200_u16)], [0, 0]);
        queue.launch(&canny, &[64, 4], &[]).wait().unwrap();
        assert_eq!(queue.read(&edges), Ok(vec![0; 256]));
        assert_eq!(queue.read(&picture), Ok(vec![0; 256]));
    });
    let mut manifest = lay_out(&mut lab);
    let canny = image("", &[CANNY], json!({}));
    lab.write("afocl/overlay_a/accelerators/alu/alu.bin", canny.bitstream.files()[0]);
    lab.write("afocl/overlay_a/accelerators/alu/firmwares/canny.img", canny.firmware.unwrap());
    manifest["accelerators"][0]["firmwares"] =
        json!([{ "filename": "canny.img", "builtin-kernels": [CANNY.1] }]);
    lab.write(MANIFEST, manifest.to_string());
    lab.run("");
}

#[test]
fn an_imported_xclbin_is_for_the_shell_in_its_header() {
    let mut lab = Lab::new();
    lay_out(&mut lab);
    lab.write("afocl/overlay_a/accelerators/alu/alu.bin", xclbin("xcu280"));
    lab.typed("db init db --key db.key").succeeds();
    lab.typed("db import db --key db.key --from afocl").succeeds();
    let image = &lab.json("db list db --json")[0];
    assert_eq!(
        [&image["shell"], &image["shell_build"], &image["about"]["properties"]["ip"]],
        [SHELL, INTERFACE, "alu:alu_1"]
    );
}

#[test]
fn a_bad_folder_is_refused_by_name_and_imports_nothing() {
    let mut lab = Lab::new();
    let sound = lay_out(&mut lab);
    lab.typed("db init db --key db.key").succeeds();
    let import = || lab.typed("db import db --key db.key --from afocl").fails();
    for (pointer, value, words) in [
        ("/accelerators/0/name", json!("../.."), "\"../..\" is not a plain file name"),
        ("/accelerators/0/filename", json!("/etc/hostname"), "not a plain file name"),
        (
            "/accelerators/0/firmwares/1/filename",
            json!("../../../../../db.key"),
            "not a valid name",
        ),
        ("/accelerators/0/firmwares", json!("none"), "db.json: invalid type"),
        ("/device", json!("RTL"), "native code"),
    ] {
        let mut manifest = sound.clone();
        *manifest.pointer_mut(pointer).unwrap() = value;
        lab.write(MANIFEST, manifest.to_string());
        [lab.typed("kernels").fails(), import()]
            .iter()
            .for_each(|said| assert_mentions(said, &[words]));
    }
    lab.write(MANIFEST, sound.to_string().replace("Virtual", "arria10"));
    assert_mentions(&lab.typed("kernels").fails(), &["found only arria10"]);
    fs::remove_file(lab.path("afocl/overlay_a/accelerators/alu/firmwares/rest.img")).unwrap();
    assert_mentions(&import(), &["rest.img"]);
    assert_eq!(lab.json("db list db --json"), json!([]));
}
