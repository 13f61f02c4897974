//! Several databases, and `almacl db add` and `remove`.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::time::Duration;

use serde_json::json;

use crate::support::assert_mentions;
use crate::support::database::{ADD, MUL, Site, image, release, use_adder};
use crate::support::host::Context;
use crate::support::lab::{CONFIG, Lab};
use crate::support::server::Reply;

#[test]
fn the_first_database_that_can_take_a_launch_exactly_serves_it() {
    let lab = Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        let buffer = context.zeros(9);
        for (kernel, size) in [(ADD.0, 8), (ADD.0, 9), (MUL.0, 1)] {
            queue.launch(&context.kernel(kernel, &[&buffer; 3]), &[size], &[]).wait().unwrap();
        }
    });
    let (mut narrow, mut rough) = (release("adder", "1.0.0"), image("rough", &[MUL], json!({})));
    (narrow.kernels[0].limits.max_width, rough.kernels[0].inexact) = (Some(8), true);
    let first = Site::at(lab.path("first"), vec![narrow, rough]);
    let second = Site::at(
        lab.path("second"),
        vec![release("adder", "5.0.0"), image("exact", &[MUL], json!({ "other": 1 }))],
    );
    lab.write(CONFIG, first.entry() + &second.entry());
    assert_eq!(lab.run_refreshed(""), ["adder 1.0.0", "adder 5.0.0", "exact 1.0.0"]);
    lab.write(CONFIG, second.entry() + &first.entry());
    assert_eq!(lab.run_refreshed(""), ["adder 5.0.0", "exact 1.0.0"]);
}

#[test]
fn a_database_that_fails_is_named_and_one_for_other_shells_is_not() {
    let mut lab = Lab::with_program(use_adder);
    let [broken, foreign, sound] = ["broken", "foreign", "sound"]
        .map(|name| Site::at(lab.path(name), vec![release(name, "1.0.0")]));
    fs::remove_dir_all(&foreign.folder).unwrap();
    foreign.publisher(Duration::from_hours(1)).init().unwrap();
    broken.server.behave(|_| Reply::Status(404));
    lab.write(CONFIG, [&broken, &foreign, &sound].map(Site::entry).concat());
    let log = lab.run("works");
    assert_mentions(&log, &[&broken.server.url(), "going on with the other databases"]);
    assert_eq!((log.lines().count(), lab.loaded()), (1, vec!["sound 1.0.0".to_owned()]));
    // A lock file must not record what only stood in.
    assert_mentions(&lab.typed("lock").fails(), &["404"]);

    broken.server.behave(|_| Reply::Honest);
    lab.typed("doctor").succeeds();
    // The variable replaces the list, and finds its key there.
    assert_eq!(lab.set("ALMACL_DB", sound.server.url()).run_refreshed("works"), ["sound 1.0.0"]);
}

#[test]
fn a_described_kernel_never_comes_from_behind_a_database_that_cannot_be_read() {
    let lab = Lab::with_program(|step| {
        use_adder("works");
        assert_eq!(Context::new().program("acme.add").is_ok(), step == "offered");
    });
    let mut described = release("described", "1.0.0");
    let mut description = json!(almacl_kernels::by_name(ADD.0).unwrap().description);
    description["name"] = json!("acme.add");
    description["id"] = json!(0x9000);
    described.kernels[0].name = "acme.add".to_owned();
    described.kernels[0].description = Some(description);
    let broken = Site::at(lab.path("broken"), vec![]);
    let sound = Site::at(lab.path("sound"), vec![described, release("adder", "1.0.0")]);
    broken.server.behave(|_| Reply::Status(500));

    lab.write(CONFIG, broken.entry() + &sound.entry());
    assert_mentions(&lab.run("withheld"), &["acme.add is not on offer", "has priority"]);
    lab.write(CONFIG, sound.entry() + &broken.entry());
    lab.run("offered");
    broken.server.behave(|_| Reply::Honest);
    lab.write(CONFIG, broken.entry() + &sound.entry());
    lab.run("offered");
}

#[test]
fn an_inexact_image_is_used_only_if_the_board_allows_it() {
    let mut lab = Lab::with_program(use_adder);
    let mut rough = release("rough", "1.0.0");
    rough.kernels[0].inexact = true;
    let _site = Site::new(&mut lab, vec![rough]);
    assert_mentions(&lab.run("works"), &["inexact", "allow-inexact=true"]);
    assert_eq!(
        (lab.loaded().len(), &lab.traced("kernel")[0]["args"]["ran_on"]),
        (0, &json!("cpu"))
    );
    let log = lab.boards("virtual,fallback=never").run("not-offered");
    assert_mentions(&log, &["allow-inexact=true"]);
    assert_mentions(&lab.typed("doctor").fails(), &["allow-inexact=true"]);
    lab.boards("virtual,allow-inexact=true").run_quietly("works");
    assert_eq!(lab.loaded(), ["rough 1.0.0"]);
}

#[test]
fn add_and_remove_keep_the_rest_of_the_file() {
    let mut lab = Lab::with_program(use_adder);
    let [one, two] =
        ["one", "two"].map(|name| Site::at(lab.path(name), vec![release(name, "1.0.0")]));
    let dotfile = lab
        .write("dotfiles/almacl.toml", "\u{FEFF}# My boards.\r\nboards = 'virtual' # for now\r\n");
    fs::set_permissions(&dotfile, fs::Permissions::from_mode(0o640)).unwrap();
    fs::remove_file(lab.path(CONFIG)).unwrap();
    symlink(&dotfile, lab.path(CONFIG)).unwrap();
    lab.unset("ALMACL_BOARDS");
    let add = |site: &Site, options: &str| {
        lab.typed(&format!("db add {} --key {} {options}", site.server.url(), site.key.public()))
    };

    add(&one, "").succeeds();
    lab.typed("db add two").succeeds();
    add(&one, "").succeeds();
    assert_eq!(lab.run_refreshed("works"), ["one 1.0.0"]);
    assert_mentions(
        &add(&two, "--first").succeeds().stdout,
        &[&format!("1. {}", two.server.url()), "3. /"],
    );
    assert_eq!(lab.run_refreshed("works"), ["two 1.0.0"]);
    lab.typed(&format!("db remove {}/", two.server.url())).succeeds();
    assert_eq!(lab.run_refreshed("works"), ["one 1.0.0"]);

    let text = fs::read_to_string(&dotfile).unwrap();
    assert_mentions(&text, &["# My boards.", "boards = 'virtual' # for now"]);
    assert_eq!(
        (
            text.matches("[[database]]").count(),
            dotfile.metadata().unwrap().permissions().mode() & 0o777
        ),
        (2, 0o640)
    );
    let secret = fs::read_to_string(lab.path("one.key")).unwrap();
    for (line, words) in [
        (format!("db add {}", two.server.url()), "needs its public key"),
        (
            format!("db add {} --key {}", two.server.url(), one.key.public()),
            "expected a signature by",
        ),
        (format!("db add {} --key {secret}", two.server.url()), "secret signing key"),
        ("db add nowhere".to_owned(), "there is no folder"),
        ("db remove nowhere".to_owned(), "does not list"),
    ] {
        let said = lab.typed(&line).fails();
        assert!(said.contains(words) && !said.contains(&secret[30..60]), "{said}");
    }
    assert_eq!(fs::read_to_string(&dotfile).unwrap(), text);

    lab.set("ALMACL_CONFIG", "new/config.toml").typed("db add nowhere --offline").succeeds();
    assert_mentions(
        &fs::read_to_string(lab.path("new/config.toml")).unwrap(),
        &["version = 1\n", "/nowhere\""],
    );
}
