//! The back ends of real cards, unchanged, against twins of the vendors' interfaces.

mod altera;
mod aws;
mod every_kind;
mod litex;
mod litex_design;
mod soc;
mod xdma;
mod xrt;

use std::fs;

use crate::reconfiguration::alternate;
use crate::support::database::{ADD, MUL, use_adder};
use crate::support::host::*;
use crate::support::lab::Lab;
use crate::support::twins::{Logic, Twin, ask_twin, take_notes};
use crate::{model, series};

/// The steps that any test here can run.
fn program(step: &str) {
    match step {
        "works" | "fails" | "not-offered" => use_adder(step),
        "alternate" => {
            let (context, queue) = Context::with_queue();
            alternate(&context, &queue, 6);
        }
        "vanish" | "vanish-in-transfer" | "reprogram" | "wedge" => survive(step),
        "series" => series::run_random_launches("built-in", 40),
        seeds => model::run_seeds(seeds),
    }
}

fn add_and_mul() -> [Logic; 2] {
    [Logic::of("add", &[ADD]), Logic::of("mul", &[MUL])]
}

/// A lab whose program is `program`.
fn lab_with(twin: Twin) -> Lab {
    let mut lab = Lab::with_program(program);
    twin.install(&mut lab, &add_and_mul());
    lab
}

/// The one suite: random commands against a model, the self-test, and the demo. It must pass as it is,
/// and again with all of these passing faults. Returns the twin's notes.
fn conforms(twin: Twin, faults: &[&str]) -> Vec<String> {
    conforms_after(|lab| twin.install(lab, &Logic::every_family()), faults).1
}

/// The same suite, for the board that `install` puts in the lab. Returns what that returned, and the notes.
fn conforms_after<T>(install: impl FnOnce(&mut Lab) -> T, faults: &[&str]) -> (T, Vec<String>) {
    let mut lab = Lab::with_program(program);
    let picture = [
        &b"P5 97 61 255 "[..],
        &Vec::from_iter((0..97 * 61).map(|at: usize| (at % 97 / 9 * 71 + at / 97 / 7 * 113) as u8)),
    ]
    .concat();
    lab.write("picture.pgm", picture);
    // tests/python compares this with NumPy.
    lab.typed("demo picture.pgm --out expected.png").succeeds();
    let installed = install(&mut lab);
    // Otherwise the CPU would take some launches to spare a slow load.
    lab.with("fallback=never");

    for faults in [&[], faults] {
        lab.set("TWIN_FAULTS", faults.join(","));
        model::check_log(&lab.run("0..3"));
        assert!(lab.traced("load").len() > 10 && lab.traced("kernel").len() > 150);

        let report = lab.json("selftest --json");
        let checks = report["checks"].as_array().unwrap();
        assert!(
            checks.len() == 19 + 4 && checks.iter().all(|check| check["status"] == "pass"),
            "{report:#}"
        );

        assert_eq!(lab.typed("demo picture.pgm").succeeds().stderr, "");
        assert_eq!(lab.traced("load").len(), 4);
        assert!(
            fs::read(lab.path("edges.png")).unwrap() == fs::read(lab.path("expected.png")).unwrap()
        );
    }
    let notes = take_notes(&lab);
    faults.iter().for_each(|fault| assert!(notes.contains(&format!("struck: {fault}")), "{fault}"));
    (installed, notes)
}

/// What was on the card is lost and not handed out. The program goes on with the card afterwards.
fn survive(event: &str) {
    let (context, queue) = Context::with_queue();
    let numbers = context.buffer(&[1; 300]);
    let double = context.kernel(ADD.0, &[&numbers; 3]);
    queue.launch(&double, &[300], &[]).wait().unwrap();
    ask_twin(event);
    let _ = queue.write(&context.zeros(100), &[7; 100]);
    assert!(queue.launch(&double, &[300], &[]).wait().is_err() && queue.read(&numbers).is_err());
    assert_eq!(context.check_doubling(&queue), Ok(()));
}

#[track_caller]
fn assert_noted(notes: &[String], expected: &[&str]) {
    expected
        .iter()
        .for_each(|note| assert!(notes.iter().any(|it| it == note), "{note} is not in {notes:?}"));
}
