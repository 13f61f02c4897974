//! Nothing reaches a board unless a trusted, current index vouches for it.

use std::fs;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bitstream_db::Digest;
use bitstream_db::publish::SigningKey;
use serde_json::{Value, json};

use crate::support::assert_mentions;
use crate::support::database::{ADD, MUL, Site, adder, image, use_adder};
use crate::support::host::*;
use crate::support::lab::Lab;
use crate::support::server::Reply;

fn edit_envelope(site: &Site, edit: impl FnOnce(&mut Value)) {
    let path = site.folder.join("index.json");
    let mut envelope = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    edit(&mut envelope);
    fs::write(path, envelope.to_string()).unwrap();
}

fn edit_payload(site: &Site, edit: impl FnOnce(&mut Value)) {
    edit_envelope(site, |envelope| {
        let mut payload = serde_json::from_slice(
            &STANDARD.decode(envelope["payload"].as_str().unwrap()).unwrap(),
        )
        .unwrap();
        edit(&mut payload);
        envelope["payload"] = STANDARD.encode(payload.to_string()).into();
    });
}

#[test]
fn the_kernel_list_is_the_databases_and_programs_download_no_image() {
    let mut lab = Lab::with_program(|_| {
        let list = text(query!(clGetDeviceInfo(devices()[0], CL_DEVICE_BUILT_IN_KERNELS)));
        assert_eq!(list, "pocl.add.i8;pocl.mul.i8");
        let context = Context::new();
        context.program(&list).unwrap().kernel(MUL.0).unwrap();
        assert_eq!(context.program("pocl.copy.i8").err(), Some(CL_INVALID_VALUE));
    });
    let site = Site::new(
        &mut lab,
        vec![adder(), image("more", &[MUL, ("from.a.later.release", 999)], json!({}))],
    );
    assert_mentions(&lab.run(""), &["has no image of pocl.copy.i8"]);
    // The root index and the shell's.
    assert_eq!(site.server.requests_for("").len(), 2);
}

#[test]
fn an_index_that_is_unsigned_altered_or_anothers_is_refused() {
    let mut lab = Lab::with_program(use_adder);
    let site = Site::new(&mut lab, vec![adder()]);
    let (signer, other_key) =
        (site.key.public().to_string(), SigningKey::generate().unwrap().public().to_string());
    let log = lab.set("ALMACL_DB_KEY", &other_key).run("not-offered");
    assert_mentions(
        &log,
        &[&format!("expected a signature by {other_key} but found one by {signer}")],
    );

    lab.set("ALMACL_DB_KEY", signer);
    edit_payload(&site, |payload| payload["sequence"] = 99.into());
    assert_mentions(&lab.run("not-offered"), &["does not match the content"]);
    edit_envelope(&site, |envelope| envelope["signatures"] = json!([]));
    assert_mentions(&lab.run("not-offered"), &["but found none"]);
    assert_mentions(&lab.set("ALMACL_DB", &site.folder).run("not-offered"), &["but found none"]);
    assert_mentions(&lab.typed("db verify db").fails(), &["is not signed"]);
    assert_eq!(site.server.requests_for(".zst").len(), 0);
}

#[test]
fn an_image_with_a_changed_byte_never_reaches_the_board() {
    let mut lab = Lab::with_program(use_adder);
    let site = Site::new(&mut lab, vec![adder()]);
    let path = site.folder.join(site.last_bitstream());
    let mut file = fs::read(&path).unwrap();
    let expected = format!("expected SHA-256 {}", Digest::of(&file));
    file[1000] ^= 1;
    fs::write(path, &file).unwrap();
    for database in [site.server.url().into(), site.folder.clone()] {
        let log = lab.set("ALMACL_DB", database).run("fails");
        assert_mentions(&log, &[&expected, &format!("but found {}", Digest::of(&file))]);
        assert_eq!(lab.traced("load").len(), 0);
    }
}

#[test]
fn an_image_for_another_shell_build_or_region_is_refused() {
    let mut lab = Lab::with_program(use_adder);
    let site = Site::new(&mut lab, vec![]);
    site.publish(vec![bitstream_db::BitstreamEntry { shell_build: "2".to_owned(), ..adder() }]);
    assert_mentions(&lab.run("not-offered"), &["expected shell build 1 but found 2"]);
    // From here on the entry fits, but the file that it names does not.
    for (minor, changes, words) in [
        (1, json!({ "shell": "u280" }), "expected shell virtual but found u280"),
        (2, json!({ "shell_build": "2" }), "expected shell build 1 but found 2"),
        (3, json!({ "region": 1 }), "expected region 0 but found 1"),
        (4, json!({ "kernels": "none" }), "not a virtual board's descriptor"),
    ] {
        let mut misfit = image("adder", &[ADD], changes);
        misfit.version.minor = minor;
        site.publish(vec![misfit]);
        assert_mentions(&lab.run("fails"), &[words]);
        assert_eq!(lab.traced("kernel").len(), 0);
    }
}

#[test]
fn a_database_for_other_shells_says_which() {
    let mut lab = Lab::with_program(use_adder);
    let site = Site::new(&mut lab, vec![]);
    fs::remove_dir_all(&site.folder).unwrap();
    site.publisher(Duration::ZERO).init().unwrap();
    site.publisher(Duration::from_hours(1)).publish("u280", vec![adder()]).unwrap();
    assert_mentions(
        &lab.run("not-offered"),
        &["expected images for shell virtual", "found only u280"],
    );
}

#[test]
fn a_name_with_new_content_is_fetched_anew_and_the_old_index_cannot_be_replayed() {
    let mut lab = Lab::with_program(use_adder);
    let site = Site::new(&mut lab, vec![adder()]);
    let index = site.folder.join("index.json");
    let (old_index, loaded_version) =
        (fs::read(&index).unwrap(), |lab: &Lab| lab.traced("load")[0]["args"]["version"].clone());
    lab.run_quietly("works");
    site.publish(vec![bitstream_db::BitstreamEntry {
        version: "1.10.0".parse().unwrap(),
        ..image("adder", &[ADD], json!({}))
    }]);
    // Unlike a program, doctor waits for the server however busy this machine is.
    lab.almacl(&["doctor"]).succeeds();
    lab.run_quietly("works");
    assert_eq!((loaded_version(&lab), lab.traced("fetch").len()), (json!("1.10.0"), 1));

    fs::write(index, old_index).unwrap();
    assert_mentions(
        &lab.almacl(&["doctor"]).fails(),
        &["expected sequence 3 or later but found 2"],
    );
    lab.run("works");
    assert_eq!(loaded_version(&lab), "1.10.0");
}

#[test]
fn an_expired_index_is_refused_from_the_network_but_what_it_verified_keeps_working() {
    let mut lab = Lab::with_program(|step| {
        let (context, queue) = Context::with_queue();
        assert_eq!(context.check_doubling(&queue), Ok(()));
        let buffer = context.zeros(1);
        if step == "expired" {
            assert!(queue.launch(&context.kernel(MUL.0, &[&buffer; 3]), &[1], &[]).wait().is_err());
        }
    });
    let site = Site::new(&mut lab, vec![adder(), image("never-fetched", &[MUL], json!({}))]);
    lab.run_quietly("");
    // The cache now holds an index that has expired since it was verified.
    site.publisher(Duration::ZERO).publish("virtual", vec![]).unwrap();
    let cached =
        fs::read_dir(lab.path(".cache/almacl/v1/indexes")).unwrap().next().unwrap().unwrap().path();
    fs::copy(site.folder.join("index.json"), cached.join("index.json")).unwrap();
    assert_mentions(&lab.run("expired"), &["cannot fetch image never-fetched", "expired at"]);
    site.server.behave(|_| Reply::Status(503));
    lab.run_quietly("");

    site.server.behave(|_| Reply::Honest);
    assert_mentions(
        &lab.set("ALMACL_CACHE", lab.path("cold")).almacl(&["kernels"]).fails(),
        &["expired at"],
    );
    // A folder is the user's own, and does not expire.
    lab.set("ALMACL_DB", &site.folder).run_quietly("");
}

#[test]
fn a_malformed_or_oversized_index_is_refused_by_name() {
    let mut lab = Lab::with_program(use_adder);
    let site = Site::new(&mut lab, vec![adder()]);
    site.server.behave(|_| Reply::Endless);
    assert_mentions(&lab.run("not-offered"), &["larger than the limit of 1 MiB"]);
    // A folder without a key gets as far as the payload.
    lab.set("ALMACL_DB", &site.folder).unset("ALMACL_DB_KEY").run_quietly("works");
    let sound = fs::read(site.folder.join("index.json")).unwrap();
    for (pointer, value, words) in [
        ("/format", json!(3), "format 3 but this almacl reads format 2"),
        ("/shells/virtual/sha256", json!("../../../etc/passwd"), "64 hexadecimal digits"),
        ("/shells/virtual/unpacked_size", json!(u64::MAX), "larger than the limit of 64 MiB"),
        ("/shells/virtual/unpacked_size", json!(10), "does not unpack to the 10 bytes"),
        ("/sequence", json!("one"), "malformed"),
    ] {
        edit_payload(&site, |payload| *payload.pointer_mut(pointer).unwrap() = value);
        assert_mentions(&lab.run("not-offered"), &[words]);
        lab.write("db/index.json", &sound);
    }
    lab.write("db/index.json", "<html>Please log in</html>");
    assert_mentions(&lab.run("not-offered"), &["not a signed almacl index"]);
}

/// `tests/formats/v1` was written by the first release, and is never written again.
#[test]
fn a_database_key_lock_and_config_of_format_1_still_open() {
    let mut lab = Lab::with_program(use_adder);
    let stored = crate::support::lab::in_repository("tests/formats/v1");
    lab.unset("ALMACL_BOARDS")
        .set("ALMACL_CONFIG", stored.join("config.toml"))
        .run_quietly("works");
    let key = SigningKey::read(&stored.join("test-only.key")).unwrap();
    assert_mentions(
        &fs::read_to_string(stored.join("config.toml")).unwrap(),
        &[&key.public().to_string()],
    );
}
