use super::{assert_noted, conforms, lab_with};
use crate::support::assert_mentions;
use crate::support::twins::{Twin, take_notes};

#[test]
fn conforms_also_under_faults() {
    let notes = conforms(Twin::new("altera", "pll"), &["timeout", "all-ones", "load"]);
    assert_noted(&notes, &["program 0", "program 1"]);
}

#[test]
fn a_library_from_before_18_1_is_reprogrammed_and_given_its_yields() {
    let mut lab = lab_with(Twin::new("altera", "old,yield"));
    lab.set("TWIN_FAULTS", "load").run_quietly("alternate");
    assert_noted(&take_notes(&lab), &["reprogram", "struck: load"]);
}

#[test]
fn a_flat_kernel_interface_needs_no_pages() {
    lab_with(Twin::new("altera", "flat")).run_quietly("alternate");
}

#[test]
fn a_clock_that_cannot_be_set_runs_nothing() {
    assert_mentions(
        &lab_with(Twin::new("altera", "pll,stratix-v")).run("fails"),
        &["cannot set this board's PLL"],
    );
}

#[test]
fn a_name_that_is_only_a_candidate_is_left_out() {
    let twin = Twin::new("altera", "");
    let listing = lab_with(twin)
        .boards(&format!("{},name=acla10_ref1", twin.line()))
        .typed("boards")
        .succeeds();
    assert_mentions(&listing.stdout, &["left out", "libabsent.so"]);
}
