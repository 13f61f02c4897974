//! A database's life after publishing: yanks, collection, expiry, new keys and mirrors.

use std::fs;
use std::time::{Duration, SystemTime};

use crate::support::assert_mentions;
use crate::support::database::{Site, adder, release, use_adder};
use crate::support::lab::Lab;

const YANK: &str = "db yank db adder --key db.key --shell virtual";

#[test]
fn the_newest_release_that_is_not_yanked_serves() {
    let mut lab = Lab::with_program(use_adder);
    let _site = Site::new(
        &mut lab,
        ["1.9.0", "1.10.0", "2.0.0-rc.1"].map(|version| release("adder", version)).into(),
    );
    assert_eq!(lab.run_refreshed("works"), ["adder 1.10.0"]);
    lab.typed(&format!("{YANK} 1.10.0 --reason overheats")).succeeds();
    assert_eq!(lab.run_refreshed("works"), ["adder 1.9.0"]);
    assert_mentions(&lab.typed("db list db").succeeds().stdout, &["1.10.0", "(yanked: overheats)"]);
    lab.typed(&format!("{YANK} 1.9.0")).succeeds();
    assert_eq!(lab.run_refreshed("works"), ["adder 2.0.0-rc.1"]);
    lab.typed(&format!("{YANK} 2.0.0-rc.1 --reason untested")).succeeds();
    lab.typed("doctor").fails();
    assert_mentions(&lab.run("not-offered"), &["adder 2.0.0-rc.1 is yanked (untested)"]);
    lab.typed(&format!("{YANK} 1.10.0 --undo")).succeeds();
    assert_eq!(lab.run_refreshed("works"), ["adder 1.10.0"]);
    assert_mentions(&lab.typed(&format!("{YANK} 3.0.0")).fails(), &["no image adder 3.0.0"]);
}

#[test]
fn gc_deletes_only_old_files_of_its_own_that_nothing_names() {
    let mut lab = Lab::with_program(use_adder);
    let site = Site::new(&mut lab, vec![release("adder", "1.0.0"), release("adder", "2.0.0")]);
    let (yanked, notes) =
        (site.folder.join(site.last_bitstream()), lab.write("db/blobs/README", "mine"));
    lab.typed(&format!("{YANK} 2.0.0")).succeeds();
    let gc =
        |options: &str| lab.typed(&format!("db gc db --key db.key {options}")).succeeds().stdout;
    assert_mentions(&gc(""), &["Deleted 0 files"]);
    // The shell's index from before the yank.
    assert_mentions(&gc("--older-than 0s"), &["Deleted 1 file "]);
    assert!(yanked.exists());
    // The two versions share their firmware, which stays.
    assert_mentions(&gc("--older-than 0s --yanked"), &["Deleted 1 file "]);
    assert!(!yanked.exists() && notes.exists());
    lab.typed("db verify db").succeeds();
    assert_eq!(lab.boards("virtual,dialect=afocl").run_refreshed("works"), ["adder 1.0.0"]);
    assert_mentions(&lab.typed(&format!("{YANK} 2.0.0 --undo")).fails(), &["have been collected"]);
}

#[test]
fn verify_names_every_damaged_or_missing_file() {
    let mut lab = Lab::new();
    let site = Site::new(&mut lab, vec![release("one", "1.0.0")]);
    lab.write(&format!("db/{}", site.last_bitstream()), "damaged");
    site.publish(vec![release("two", "1.0.0")]);
    fs::remove_file(site.folder.join(site.last_bitstream())).unwrap();
    for database in ["db".to_owned(), site.server.url()] {
        assert_mentions(
            &lab.typed(&format!("db verify {database}")).fails(),
            &["one 1.0.0", "expected SHA-256", "two 1.0.0", "2 faults"],
        );
    }
    // Publishing the same again mends it.
    site.publish(vec![release("one", "1.0.0"), release("two", "1.0.0")]);
    lab.typed("db verify db").succeeds();
}

#[test]
fn refresh_renews_an_expired_index_for_as_long_as_before() {
    let mut lab = Lab::with_program(use_adder);
    let site = Site::new(&mut lab, vec![adder()]);
    site.publisher(Duration::ZERO).refresh().unwrap();
    assert_mentions(&lab.typed("db verify db").fails(), &["expired at", "db refresh"]);
    assert_mentions(&lab.typed("db mirror db --to copy").fails(), &["expired at"]);
    lab.run("not-offered");
    for options in ["--valid-days 7", ""] {
        let said = lab.typed(&format!("db refresh db --key db.key {options}")).succeeds().stdout;
        let expiry =
            humantime::parse_rfc3339(said.split(' ').next_back().unwrap().trim_end_matches(".\n"))
                .unwrap();
        assert_eq!(
            expiry.duration_since(SystemTime::now()).unwrap().as_secs().div_ceil(3600),
            7 * 24
        );
    }
    lab.run_quietly("works");
}

#[test]
fn clients_follow_a_rotation_and_then_refuse_the_old_key() {
    let mut lab = Lab::with_program(use_adder);
    let site = Site::new(&mut lab, vec![release("adder", "1.0.0")]);
    let before = fs::read(site.folder.join("index.json")).unwrap();
    lab.run_quietly("works");
    assert_mentions(
        &lab.typed("db rotate-key db --key db.key --new-key db/new.key").fails(),
        &["must not be inside"],
    );
    let second = lab.typed("db rotate-key db --key db.key --new-key 2.key").succeeds().stdout;
    let third = lab.typed("db rotate-key db --key 2.key --new-key 3.key").succeeds().stdout;
    assert_mentions(
        &lab.typed("db refresh db --key db.key").fails(),
        &["has been replaced", third.trim()],
    );
    assert_mentions(
        &lab.typed("db rotate-key db --key 3.key --new-key db.key").fails(),
        &["has signed this database before"],
    );
    lab.typed("db rotate-key db --key 2.key --new-key 4.key").fails();
    assert!(!lab.path("4.key").exists());

    lab.typed("build --shell virtual --db db --key 3.key --version 2.0.0 pocl.add.i8").succeeds();
    lab.typed("db yank db adder 1.0.0 --key 3.key --shell virtual").succeeds();
    for key in [&third, &second, &site.key.public().to_string()] {
        assert_eq!(lab.set("ALMACL_DB_KEY", key).run_refreshed("works"), ["pocl.add.i8 2.0.0"]);
    }
    assert_mentions(
        &lab.typed("doctor").succeeds().stdout,
        &["its key has been replaced by", third.trim()],
    );

    // Whoever still has the first key writes a history of their own, longer than the true one.
    lab.write("db/index.json", before);
    (0..9).for_each(|_| site.publish(vec![release("adder", "9.0.0")]));
    assert_mentions(
        &lab.typed("doctor").fails(),
        &[&format!("expected a signature by {}", third.trim())],
    );
    lab.run("works");
    assert_eq!(lab.loaded(), ["pocl.add.i8 2.0.0"]);
}

#[test]
fn a_mirror_of_one_shell_serves_under_the_same_key_and_keeps_up() {
    let mut lab = Lab::with_program(use_adder);
    let site = Site::new(&mut lab, vec![release("adder", "1.0.0")]);
    site.publisher(Duration::from_hours(1)).publish("u280", vec![adder()]).unwrap();
    let mirror = format!("db mirror {} --key {} --to copy", site.server.url(), site.key.public());
    assert_mentions(
        &lab.typed(&format!("{mirror} --shell virtual")).succeeds().stdout,
        &["Copied 3 files"],
    );
    assert_eq!(lab.set("ALMACL_DB", "copy").run_refreshed("works"), ["adder 1.0.0"]);
    lab.typed("db verify copy --shell virtual").succeeds();
    assert_mentions(&lab.typed("db verify copy").fails(), &["lacks the index of u280"]);
    assert_mentions(
        &lab.typed(&format!("{mirror} --shell u50")).fails(),
        &["found only u280, virtual"],
    );

    let older = fs::read(site.folder.join("index.json")).unwrap();
    site.publish(vec![release("adder", "1.1.0")]);
    // The copy keeps up the shell that it has, whichever is asked for.
    assert_mentions(
        &lab.typed(&format!("{mirror} --shell u280")).succeeds().stdout,
        &["Copied 4 files"],
    );
    assert_eq!(lab.run_refreshed("works"), ["adder 1.1.0"]);
    lab.typed("db verify copy").succeeds();

    let copied = fs::read(lab.path("copy/index.json")).unwrap();
    site.publish(vec![release("adder", "1.2.0")]);
    lab.write(&format!("db/{}", site.last_bitstream()), "damaged");
    assert_mentions(&lab.typed(&mirror).fails(), &["expected SHA-256"]);
    lab.write("db/index.json", older);
    assert_mentions(&lab.typed(&mirror).fails(), &["older than one seen before"]);
    lab.typed("db init other --key other.key").succeeds();
    assert_mentions(&lab.typed("db mirror other --to copy").fails(), &["holds a database already"]);
    assert!(fs::read(lab.path("copy/index.json")).unwrap() == copied);
}

#[test]
fn a_yanked_image_stays_so_when_its_files_are_gone_and_it_is_built_again() {
    let mut lab = Lab::new();
    let build = "build --shell virtual --db db --key key --family add";
    lab.typed("db init db --key key").succeeds();
    lab.typed(build).succeeds();
    let db = lab.path("db");
    lab.set("ALMACL_DB", db).typed("lock").succeeds();
    let wrong_name = lab.typed("db yank db pocl.add.i8 1.0.0 --shell virtual --key key").fails();
    assert_mentions(&wrong_name, &["similar ones are add 1.0.0"]);
    lab.typed("db yank db add 1.0.0 --shell virtual --key key --reason wrong").succeeds();
    lab.typed("doctor").succeeds();
    lab.typed("db gc db --yanked --older-than 0s --key key").succeeds();

    assert_mentions(&lab.typed(build).succeeds().stdout, &["add 1.0.0", "stays yanked"]);
    assert!(!lab.typed("db list db").succeeds().stdout.contains("1.0.1"));
    assert_mentions(&lab.typed("doctor").fails(), &["it pins add 1.0.0", "run `almacl lock`"]);
    lab.typed(&format!("{build} --version 1.0.1")).succeeds();
}
