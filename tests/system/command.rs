//! The `almacl` command. The demo's pictures are checked in `tests/python`.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;

use bitstream_db::publish::SigningKey;
use serde_json::Value;

use crate::support::database::{Site, adder, use_adder};
use crate::support::lab::{COMMAND, Lab, Process, driver};
use crate::support::server::Reply;
use crate::support::{assert_mentions, eventually};

const BUILD: [&str; 7] = ["build", "--shell", "virtual", "--db", "db", "--key", "secret"];

fn init(lab: &Lab) -> String {
    lab.almacl(&["db", "init", "db", "--key", "secret"]).succeeds().stdout
}

fn listed(lab: &Lab, what: &str, field: &str) -> Vec<Value> {
    let report = lab.json(&format!("{what} --json"));
    report
        .get(what)
        .unwrap_or(&report)
        .as_array()
        .unwrap()
        .iter()
        .map(|row| row[field].clone())
        .collect()
}

#[test]
fn a_database_is_made_built_served_and_used() {
    let mut lab = Lab::with_program(use_adder);
    let key = init(&lab);
    assert_eq!(key, format!("{}\n", SigningKey::read(&lab.path("secret")).unwrap().public()));
    assert_eq!(fs::metadata(lab.path("secret")).unwrap().permissions().mode() & 0o777, 0o600);
    lab.almacl(&[&BUILD[..], &["pocl_mul_i8"]].concat()).succeeds();
    let server =
        Process::start(lab.command(COMMAND).args(["db", "serve", "db", "--listen", "127.0.0.1:0"]));
    eventually("the server", || server.stdout_so_far().ends_with('\n'));
    let url = server.stdout_so_far();
    lab.set("ALMACL_DB", &url).set("ALMACL_DB_KEY", key);
    assert_eq!(listed(&lab, "kernels", "name"), ["pocl.mul.i8"]);

    let images = almacl_kernels::families().len() + almacl_kernels::bundles().len();
    assert_mentions(
        &lab.almacl(&BUILD).succeeds().stdout,
        &[&format!("{images} new, 0 unchanged")],
    );
    assert_mentions(
        &lab.almacl(&BUILD).succeeds().stdout,
        &[&format!("0 new, {images} unchanged")],
    );
    assert_mentions(
        &lab.almacl(&["doctor"]).succeeds().stdout,
        &[&format!("{} kernels", almacl_kernels::all().count())],
    );
    for board in ["virtual,regions=8", "virtual,dialect=afocl"] {
        lab.boards(board).run_quietly("works");
    }
}

#[test]
fn publishing_refuses_what_would_lose_or_leak_something() {
    let lab = Lab::new();
    assert_mentions(
        &lab.almacl(&["db", "init", "db", "--key", "db/blobs/secret"]).fails(),
        &["must not be inside"],
    );
    lab.write("notes", "not a key");
    assert_mentions(
        &lab.almacl(&["db", "init", "db", "--key", "notes"]).fails(),
        &["not a signing key"],
    );
    assert_eq!(fs::read(lab.path("notes")).unwrap(), b"not a key");

    let key = init(&lab);
    let index = fs::read(lab.path("db/index.json")).unwrap();
    assert_mentions(
        &lab.almacl(&["db", "init", "db", "--key", "second"]).fails(),
        &["holds a database already"],
    );
    assert_eq!(lab.almacl(&["db", "init", "other", "--key", "secret"]).succeeds().stdout, key);
    assert_mentions(
        &lab.typed("db refresh third --key secret").fails(),
        &["third holds no database", "db init"],
    );
    lab.almacl(&["db", "init", "third", "--key", "other_key"]).succeeds();
    assert_mentions(
        &lab.almacl(&[&BUILD[..6], &["other_key"]].concat()).fails(),
        &["expected a signature by"],
    );
    assert_mentions(
        &lab.almacl(&[&BUILD[..], &["pocl.add.i8", "nope"]].concat()).fails(),
        &["\"nope\""],
    );
    assert_mentions(
        &lab.almacl(&["build", "--shell", "u280", "--db", "db", "--key", "secret"]).fails(),
        &["\"u280\""],
    );
    assert_eq!(fs::read(lab.path("db/index.json")).unwrap(), index);
}

#[test]
fn a_published_version_never_changes() {
    let mut lab = Lab::new();
    let site = Site::new(&mut lab, vec![adder()]);
    let changed = bitstream_db::BitstreamEntry { firmware: None, ..adder() };
    let error = site.publisher(Default::default()).publish("virtual", vec![changed]).unwrap_err();
    assert_mentions(&error.to_string(), &["adder 1.0.0 is published already"]);
}

#[test]
fn run_makes_almacl_the_only_platform_and_passes_on_arguments_and_status() {
    let mut lab = Lab::new();
    lab.unset("ALMACL_BOARDS").unset("OCL_ICD_VENDORS");
    let listing = lab.almacl(&["run", "--", "clinfo", "-l"]).succeeds().stdout;
    assert_eq!(listing, "Platform #0: almacl\n `-- Device #0: almacl virtual board\n");
    assert_eq!(listed(&lab, "boards", "configured"), [false]);
    let run = lab.almacl(&["run", "sh", "-c", "printf %s \"$1\"; exit 7", "sh", "$HOME; --help"]);
    assert_eq!((run.status.code(), run.stdout.as_str()), (Some(7), "$HOME; --help"));
    assert_eq!(lab.almacl(&["run", "--", "./absent"]).status.code(), Some(127));
    assert_eq!(listed(lab.boards("virtual virtual,regions=3"), "boards", "regions"), [1, 3]);
}

#[test]
fn doctor_names_each_cause_and_its_cure() {
    let mut lab = Lab::new();
    let site = Site::new(&mut lab, vec![adder()]);
    assert!(listed(&lab, "doctor", "status").iter().all(|status| status == "ok"));
    let diagnose =
        |lab: &Lab, words: &[&str]| assert_mentions(&lab.almacl(&["doctor"]).fails(), words);

    let secret = fs::read_to_string(lab.path("db.key")).unwrap();
    let said = lab.set("ALMACL_DB_KEY", &secret).almacl(&["doctor"]).fails();
    assert!(said.contains("secret signing key") && !said.contains(&secret[30..60]), "{said}");
    diagnose(lab.set("ALMACL_DB_KEY", "ed25519:abc"), &["ALMACL_DB_KEY", "64 hexadecimal digits"]);
    let other_key = SigningKey::generate().unwrap().public().to_string();
    diagnose(
        lab.set("ALMACL_DB_KEY", other_key),
        &["expected a signature by", "-> check ALMACL_DB, and set ALMACL_DB_KEY"],
    );
    lab.set("ALMACL_DB_KEY", site.key.public().to_string());

    site.server.behave(|_| Reply::Status(403));
    diagnose(&lab, &["403 Forbidden", "-> check the URL"]);
    site.server.behave(|_| Reply::Honest);
    lab.write("vendors/almacl.icd", "/nowhere/libalmacl.so\n");
    diagnose(&lab, &["/nowhere/libalmacl.so, which does not exist", "-> run `make install`"]);
}

#[test]
fn doctor_notes_a_mistyped_variable_and_none_that_the_manual_lists() {
    let manual = include_str!("../../docs/configuration.md");
    let mut lab = Lab::new();
    for row in manual.lines().filter(|line| line.starts_with("| `ALMACL_")) {
        lab.set(row.split('`').nth(1).unwrap(), "");
    }
    let said = lab.set("ALMACL_BOARD", "rtl").typed("doctor").succeeds().stdout;
    let notes = Vec::from_iter(said.lines().filter(|line| line.contains("not a setting")));
    assert!(matches!(notes[..], [only] if only.contains("ALMACL_BOARD is set")), "{said}");
}

#[test]
fn doctor_looks_for_verilator_if_a_board_is_rtl() {
    let mut lab = Lab::new();
    assert_mentions(&lab.boards("rtl").typed("doctor").succeeds().stdout, &["Verilator 5."]);
    let said = lab.set("PATH", "/nowhere").typed("doctor").succeeds().stdout;
    assert_mentions(&said, &["no image can be built", "install the packages verilator and g++"]);
}

#[test]
fn doctor_names_a_missing_permission() {
    let mut lab = Lab::new();
    let site = Site::new(&mut lab, vec![adder()]);
    let set_mode = |path: &str, mode| {
        fs::set_permissions(site.folder.with_file_name(path), Permissions::from_mode(mode)).unwrap()
    };
    // Root may do anything, so it hands over to nobody, who may not reach the build folder.
    Process::start(lab.command("cp").arg(COMMAND).arg(driver()).arg(".")).wait().succeeds();
    Process::start(lab.command("chmod").args(["-R", "a+rwX", "."])).wait().succeeds();
    lab.set("OCL_ICD_VENDORS", lab.path("libalmacl.so")).unset("ALMACL_DRIVER");
    let doctor = |lab: &Lab| {
        let mut command = lab.command(lab.path("almacl"));
        if cl!(libc::geteuid()) == 0 {
            command.uid(65534).gid(65534);
        }
        Process::start(command.arg("doctor")).wait()
    };
    doctor(&lab).succeeds();
    let image = format!("db/{}", site.last_bitstream());
    for (path, database, remedy) in [
        (".config/almacl/config.toml", "db", "make that file readable"),
        (".cache/almacl/v1", &site.server.url(), "give this user write permission"),
        ("db/index.json", "db", "permission to read it"),
        (&image, "db", "give this user read permission"),
    ] {
        let before = fs::metadata(lab.path(path)).unwrap().permissions().mode();
        set_mode(path, 0o000);
        assert_mentions(
            &doctor(lab.set("ALMACL_DB", database)).fails(),
            &[path, "Permission denied", remedy],
        );
        set_mode(path, before);
    }
}

#[test]
fn the_demo_goes_the_whole_way_and_honours_the_trace_and_the_boards() {
    let mut lab = Lab::new();
    // A proxy that refuses everything must not get in the way of loopback.
    let proxy = crate::support::server::Server::start(lab.path("nothing"));
    let report =
        lab.boards("virtual,regions=4").set("http_proxy", proxy.url()).almacl(&["demo"]).succeeds();
    assert_mentions(
        &report.stdout,
        &[
            "http://127.0.0.1:",
            &format!("{} images", almacl_kernels::all().count()),
            "virtual board",
            "fetch",
            "region 3",
            "edges.png",
        ],
    );
    assert_eq!(report.stderr, "");
    let stages = [
        "pocl.sobel3x3.u8",
        "pocl.phase.u8",
        "pocl.magnitude.u16",
        "pocl.oriented.nonmaxsuppression.u16",
    ];
    for category in ["fetch", "load", "kernel"] {
        let mut names =
            Vec::from_iter(lab.traced(category).iter().map(|event| event["name"].clone()));
        if category != "kernel" {
            names.sort_by_key(|name| stages.iter().position(|stage| name == stage));
        }
        assert_eq!(names, stages);
    }
    assert!(
        lab.traced("kernel")
            .iter()
            .all(|event| event["ph"] == "X" && event["args"]["ran_on"] == "board")
    );
    assert_eq!(lab.traced("transfer").len(), 2);

    assert_mentions(&lab.almacl(&["demo", "edges.png"]).fails(), &["would overwrite edges.png"]);
    for (content, words) in [
        ("hello", "PNG, JPEG or PGM"),
        ("P5 4 4 255 ab", "cannot read"),
        ("P5 99999 99999 255 ", "99999x99999"),
    ] {
        lab.write("bad.pgm", content);
        assert_mentions(&lab.almacl(&["demo", "bad.pgm"]).fails(), &["bad.pgm", words]);
    }
}
