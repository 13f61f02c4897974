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
    lab.boards("virtual,dialect=afocl,fallback=never,allow-inexact=true").set("ALMACL_DB", "afocl");
    manifest
}

fn program(_: &str) {
    let (context, queue) = Context::with_queue();
    assert_eq!(context.check_doubling(&queue), Ok(()));
    let threes = context.buffer(&[3; 2]);
    queue.launch(&context.kernel(MUL.0, &[&threes; 3]), &[2], &[]);
    assert_eq!(queue.read(&threes), Ok(vec![9; 2]));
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
