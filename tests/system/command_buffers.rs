//! cl_khr_command_buffer. The steps are in C, for the sake of Khronos's own prototypes.

use crate::support::lab::{Lab, Process, names};
use crate::support::{KINDS_OF_BOARD, eventually};

fn start(lab: &Lab, step: &str) -> Process {
    Process::start(lab.command(lab.compile("tests/c/command_buffer.c", &["-lOpenCL"])).arg(step))
}

#[test]
fn a_pipeline_is_recorded_once_and_replayed() {
    let mut lab = Lab::new();
    for board in KINDS_OF_BOARD {
        assert_eq!(start(lab.boards(board), "replays").wait().succeeds().stderr, "");
        assert_eq!(lab.traced("kernel").len(), 4, "{board}");
    }
}

#[test]
fn misuse_gets_the_extensions_errors_and_does_no_harm() {
    start(&Lab::new(), "refusals").wait().succeeds();
}

#[test]
fn its_images_are_loaded_before_it_is_replayed() {
    let mut lab = Lab::new();
    let program = start(lab.boards("virtual,regions=2").set("ALMACL_LOG", "info"), "foresight");
    eventually("two loads", || program.stderr_so_far().matches("the load of").count() == 2);
    lab.write("done", "");
    program.wait().succeeds();
    let loads = lab.traced("load");
    assert!(
        names(&loads).iter().any(|name| name.contains("mul")) && lab.traced("kernel").is_empty()
    );
}
