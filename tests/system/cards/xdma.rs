use std::{fs, thread};

use super::{add_and_mul, assert_noted, conforms, lab_with, program};
use crate::support::database::{ADD, MUL};
use crate::support::host::*;
use crate::support::lab::Lab;
use crate::support::twins::{Twin, ask_twin, take_notes};
use crate::support::{assert_mentions, eventually};

#[test]
fn conforms_also_under_faults() {
    let notes =
        conforms(Twin::new("xdma", "partial,reset"), &["short", "timeout", "all-ones", "load"]);
    assert_noted(&notes, &["h2c 0", "h2c 3", "c2h 0", "c2h 3", "load 0", "load 1", "interrupted"]);
}

#[test]
fn a_bin_file_with_its_words_swapped_is_put_right() {
    lab_with(Twin::new("xdma", "swapped")).run_quietly("alternate");
}

#[test]
fn read_only_memory_can_be_sent() {
    static CONSTANT: [u8; 5000] = [9; 5000];
    let mut lab = Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        let buffer = context.zeros(5000);
        context.check_doubling(&queue).and_then(|()| queue.write(&buffer, &CONSTANT)).unwrap();
        assert_eq!(queue.read(&buffer), Ok(CONSTANT.into()));
    });
    Twin::new("xdma", "any-alignment").install(&mut lab, &add_and_mul());
    lab.run_quietly("");
    assert_noted(&take_notes(&lab), &["read-only pages"]);
}

#[test]
fn a_module_is_cleared_before_the_next_also_by_another_process() {
    let lab = lab_with(Twin::new("xdma", "ultrascale"));
    let steps = || {
        Vec::from_iter(
            take_notes(&lab)
                .into_iter()
                .filter(|it| it.starts_with("load") || it.starts_with("clear")),
        )
    };
    lab.run_quietly("works");
    assert_eq!(steps(), ["load 0"]);
    lab.run_quietly("alternate");
    assert_eq!(steps(), ["clear 0", "load 0"].repeat(12));

    fs::remove_dir_all(lab.path("root/run/almacl")).unwrap();
    assert_mentions(&lab.run("fails"), &["clearing bitstream cannot be kept", "run/almacl"]);
    assert_eq!(steps(), [""; 0]);
}

/// It could be writing to memory that this process is about to use.
#[test]
fn an_accelerator_that_a_killed_process_left_at_work_is_stopped_first() {
    let mut lab = Lab::with_program(|step| {
        if step != "hangs" {
            return program(step);
        }
        let (context, queue) = Context::with_queue();
        context.check_doubling(&queue).unwrap();
        let buffer = context.zeros(100);
        let launch = queue.launch(&context.kernel(MUL.0, &[&buffer; 3]), &[100], &[]);
        eventually("its start", || launch.status() == CL_RUNNING);
        println!("running beside {}", ADD.0);
        loop {
            thread::park();
        }
    });
    Twin::new("xdma", "partial").install(&mut lab, &add_and_mul());
    let first = lab.set("TWIN_BOARD", "virtual,fault=hang,fault-after=50").start("hangs");
    eventually("the hang", || first.stdout_so_far().contains("running beside"));
    first.kill();
    for expected in [["stop 1", "load 0"], ["load 0", "stop 0"]] {
        take_notes(&lab);
        lab.run_quietly("works");
        assert_eq!(take_notes(&lab)[..2], expected);
    }
}

/// The real driver crashes the kernel if its card is removed while a node is open.
#[test]
fn a_card_that_vanishes_in_a_transfer_is_waited_for_once_and_its_nodes_are_closed() {
    let mut lab = Lab::with_program(|_| {
        let has_open_nodes = || {
            let descriptors = fs::read_dir("/proc/self/fd").unwrap().flatten();
            let mut files = descriptors.filter_map(|entry| fs::read_link(entry.path()).ok());
            files.any(|file| file.to_string_lossy().contains("dev/xdma"))
        };
        let (context, queue) = Context::with_queue();
        let numbers = context.buffer(&[1; 300]);
        queue.launch(&context.kernel(ADD.0, &[&numbers; 3]), &[300], &[]).wait().unwrap();
        assert!(has_open_nodes());
        ask_twin("vanish-in-transfer");
        assert!(queue.read(&numbers).is_err());
        eventually("the closing of the nodes", || !has_open_nodes());
        ask_twin("return");
        eventually("the card's return", || context.check_doubling(&queue).is_ok());
    });
    Twin::new("xdma", "requests,stays-away").install(&mut lab, &add_and_mul());
    assert_mentions(&lab.run(""), &["buffers on it are lost"]);
    let notes = take_notes(&lab);
    assert_eq!(notes.iter().filter(|it| *it == "waited for a card that is gone").count(), 1);
}

#[test]
fn options_that_pass_the_end_of_the_bar_leave_the_card_out() {
    let twin = Twin::new("xdma", "");
    let listing = lab_with(twin)
        .boards(&format!("{},window=0x1000000", twin.line()))
        .typed("boards")
        .succeeds();
    assert_mentions(&listing.stdout, &["left out", "0x1010000 bytes of BAR"]);
}
