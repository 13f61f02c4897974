use std::fs;

use super::{assert_noted, conforms, lab_with};
use crate::support::assert_mentions;
use crate::support::twins::{Twin, take_notes};

#[test]
fn f2_conforms_also_under_faults() {
    conforms(Twin::new("aws", ""), &["timeout", "all-ones", "load"]);
}

#[test]
fn f1_conforms_also_under_faults() {
    assert_noted(
        &conforms(Twin::new("aws", "f1"), &["short", "timeout", "all-ones", "load"]),
        &["h2c 3", "c2h 3"],
    );
}

#[test]
fn a_load_that_returns_0_is_believed_only_once_the_slot_shows_it() {
    let log = lab_with(Twin::new("aws", ""))
        .set("TWIN_FAULTS", "load")
        .set("ALMACL_LOG", "info")
        .run("alternate");
    assert_mentions(
        &log,
        &["in the slot but found agfi-", "in the slot but found the status 1", "internal-error"],
    );
}

#[test]
fn a_data_port_that_stays_dead_gets_a_new_load() {
    let mut lab = lab_with(Twin::new("aws", "requests"));
    assert_mentions(&lab.with(crate::support::BARE).run("wedge"), &["does not answer"]);
    assert_eq!(take_notes(&lab), ["load", "load"]);
}

#[test]
fn an_f1_that_vanishes_in_a_transfer_is_waited_for_once() {
    let mut lab = lab_with(Twin::new("aws", "requests,f1"));
    assert_mentions(
        &lab.with(crate::support::BARE).run("vanish-in-transfer"),
        &["buffers on it are lost"],
    );
    let notes = take_notes(&lab);
    assert_eq!(notes.iter().filter(|it| *it == "waited for a card that is gone").count(), 1);
    assert_noted(&notes, &["load with the shell"]);
}

#[test]
fn the_image_in_the_slot_is_not_loaded_again_and_a_bad_id_is_not_retried() {
    let mut lab = lab_with(Twin::new("aws", ""));
    (0..2).for_each(|_| lab.run_quietly("works"));
    assert_eq!(take_notes(&lab), ["load"]);

    fs::remove_file(lab.path("root/slot"))
        .and_then(|()| fs::remove_dir_all(lab.path("root/agfi")))
        .unwrap();
    let log = lab.set("ALMACL_LOG", "info").run("fails");
    assert!(log.contains("invalid-afi-id") && !log.contains("trying again"), "{log}");
}

#[test]
fn bar4_is_left_alone_until_the_image_has_cleared_memory() {
    lab_with(Twin::new("aws", "clearing")).run_quietly("alternate");
}
