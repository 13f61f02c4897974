//! Versions stay put: within a run, and with a lock file between runs.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use serde_json::json;

use crate::support::database::{MUL, Site, image, release, use_adder};
use crate::support::host::Context;
use crate::support::lab::{CONFIG, Lab};
use crate::support::server::Reply;
use crate::support::{assert_mentions, eventually};

/// A program that reads the index, and then waits for the test before it uses the adder.
fn use_adder_once_told(step: &str) {
    Context::new().program(MUL.0).unwrap();
    fs::write("started", "").unwrap();
    eventually("the test", || Path::new("go on").exists());
    use_adder(step);
}

#[test]
fn a_running_program_keeps_the_versions_that_it_started_with() {
    let mut lab = Lab::with_program(use_adder_once_told);
    let site =
        Site::new(&mut lab, vec![release("adder", "1.0.0"), image("other", &[MUL], json!({}))]);
    let program = lab.start("works");
    eventually("the program", || lab.path("started").exists());
    site.publish(vec![release("adder", "2.0.0")]);
    lab.typed("db gc db --key db.key --older-than 0s").succeeds();
    lab.typed("cache prefetch").succeeds();
    lab.write("go on", "");
    program.wait().succeeds();
    assert_eq!(lab.loaded(), ["adder 1.0.0"]);
    assert_eq!(lab.run_refreshed("works"), ["adder 2.0.0"]);
}

#[test]
fn a_program_whose_version_has_been_collected_says_so_and_the_next_one_moves_on() {
    let mut lab = Lab::with_program(use_adder_once_told);
    let versions = ["1.0.0", "2.0.0"].map(|version| release("adder", version));
    let site = Site::new(&mut lab, [&versions[..], &[image("other", &[MUL], json!({}))]].concat());
    let program = lab.start("fails");
    eventually("the program", || lab.path("started").exists());
    lab.typed("db yank db adder 2.0.0 --key db.key --shell virtual").succeeds();
    lab.typed("db gc db --key db.key --older-than 0s --yanked").succeeds();
    lab.write("go on", "");
    assert_mentions(&program.wait().succeeds().stderr, &["yanked and its files deleted"]);
    site.server.behave_for("index.json", |_| Reply::Status(500));
    lab.run("works");
    assert_eq!(lab.loaded(), ["adder 1.0.0"]);
}

#[test]
fn a_lock_file_holds_through_new_versions_yanks_and_mirrors() {
    let mut lab = Lab::with_program(use_adder);
    let site = Site::new(&mut lab, vec![release("adder", "1.0.0")]);
    assert_mentions(
        &lab.typed("lock").succeeds().stdout,
        &["+ adder 1.0.0 for virtual", "almacl.lock pins 1 image"],
    );
    site.publish(vec![release("adder", "2.0.0"), release("a-rival", "1.0.0")]);
    assert_eq!(lab.run_refreshed("works"), ["adder 1.0.0"]);
    lab.typed("demo").succeeds();

    lab.typed("db yank db adder 1.0.0 --key db.key --shell virtual --reason slow").succeeds();
    lab.typed("db yank db a-rival 1.0.0 --key db.key --shell virtual").succeeds();
    lab.typed("db mirror db --to copy").succeeds();
    assert_mentions(
        &lab.set("ALMACL_DB", "copy").run("works"),
        &["adder 1.0.0 is yanked (slow)", "almacl.lock pins it"],
    );
    assert_eq!(lab.loaded(), ["adder 1.0.0"]);
    assert_eq!(lab.set("ALMACL_LOCK", "none").run_refreshed("works"), ["adder 2.0.0"]);

    // As git on Windows leaves it, with a colleague's pin for another board.
    let ours = fs::read_to_string(lab.path("almacl.lock")).unwrap();
    let theirs = ours[ours.find("[[image]]").unwrap()..].replace("\"virtual\"", "\"u280\"");
    lab.set(
        "ALMACL_LOCK",
        lab.write("project/pins", format!("\u{FEFF}{ours}{theirs}").replace('\n', "\r\n")),
    );
    assert_mentions(
        &lab.typed("lock").succeeds().stdout,
        &["- adder 1.0.0 for virtual\n+ adder 2.0.0 for virtual\n", "pins 2 images"],
    );
    assert_mentions(&fs::read_to_string(lab.path("project/pins")).unwrap(), &[&theirs]);
    assert_eq!(lab.run_refreshed("works"), ["adder 2.0.0"]);
}

#[test]
fn nothing_stands_in_for_a_pinned_image() {
    let mut lab = Lab::with_program(use_adder);
    let _site = Site::new(&mut lab, vec![release("adder", "1.0.0")]);
    lab.typed("lock").succeeds();
    let other = Site::at(lab.path("other"), vec![release("adder", "2.0.0")]);
    lab.set("ALMACL_DB", "other").unset("ALMACL_DB_KEY");
    assert_mentions(
        &lab.run("not-offered"),
        &["almacl.lock pins adder 1.0.0, but no database has it"],
    );
    other.publish(vec![bitstream_db::BitstreamEntry {
        name: "adder".to_owned(),
        ..release("impostor", "1.0.0")
    }]);
    for said in
        [lab.run("not-offered"), lab.typed("doctor").fails(), lab.typed("cache prefetch").fails()]
    {
        assert_mentions(&said, &["its files are not the pinned ones"]);
    }
    let pins = fs::read_to_string(lab.path("almacl.lock")).unwrap();
    lab.write("almacl.lock", pins.replace("\"virtual\"", "\"Virtual\""));
    assert_mentions(&lab.run("not-offered"), &["one for build 1 of the shell \"Virtual\""]);
    lab.write("almacl.lock", pins.replace("\"virtual\"", "\"\""));
    assert_mentions(&lab.typed("doctor").fails(), &["the pin of \"adder\"", "not a valid name"]);
    lab.write("almacl.lock", "version = 1");
    assert_mentions(&lab.run("not-offered"), &["pins no image of pocl.add.i8 for this board"]);
    lab.write("notes.txt", "not a lock file");
    assert_mentions(&lab.typed("lock notes.txt").fails(), &["notes.txt, line 1"]);
    assert_eq!(fs::read(lab.path("notes.txt")).unwrap(), b"not a lock file");
}

#[test]
fn a_link_to_a_missing_lock_or_config_file_is_an_error() {
    for name in ["almacl.lock", CONFIG] {
        let lab = Lab::new();
        let _ = fs::remove_file(lab.path(name));
        symlink("moved-away", lab.path(name)).unwrap();
        for line in ["run -- true", "doctor", "lock"] {
            let said = lab.typed(line).fails();
            assert_mentions(&said, &[name, "a link to moved-away, which does not exist"]);
        }
        assert!(lab.path(name).is_symlink());
    }
}
