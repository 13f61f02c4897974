//! Loads happen behind the program's back, and cost it no data.

use std::thread;

use bitstream_db::RegionFiles;
use serde_json::json;

use crate::support::database::{ADD, MUL, Site, image, use_adder};
use crate::support::host::*;
use crate::support::lab::Lab;
use crate::support::{KINDS_OF_BOARD, assert_mentions};

/// Computes x * 3 + 1 in place, `rounds` times, with two images in turn.
pub fn alternate(context: &Context, queue: &Queue, rounds: usize) {
    let start: Vec<u8> = (0..=255).collect();
    let (numbers, threes, ones) =
        (context.buffer(&start), context.buffer(&[3; 256]), context.buffer(&[1; 256]));
    let steps = [
        context.kernel(MUL.0, &[&numbers, &threes, &numbers]),
        context.kernel(ADD.0, &[&numbers, &ones, &numbers]),
    ];
    for kernel in steps.iter().cycle().take(2 * rounds) {
        queue.launch(kernel, &[256], &[]);
    }
    let expected = |x: &u8| (0..rounds).fold(*x, |x, _| x.wrapping_mul(3).wrapping_add(1));
    assert_eq!(queue.read(&numbers), Ok(start.iter().map(expected).collect()));
}

pub fn alternate_fifty_times(_: &str) {
    let (context, queue) = Context::with_queue();
    alternate(&context, &queue, 50);
}

#[test]
fn a_buffer_survives_a_hundred_loads_that_wipe_memory() {
    let mut lab = Lab::with_program(alternate_fifty_times);
    for board in [
        "virtual,wipe=true",
        "virtual,wipe=true,dialect=afocl",
        "virtual,wipe=true,addressing=relative",
    ] {
        lab.boards(board).run_quietly("");
        assert_eq!(
            [lab.traced("fetch").len(), lab.traced("load").len(), lab.traced("kernel").len()],
            [2, 100, 100]
        );
    }
}

#[test]
fn two_regions_hold_two_images() {
    let mut lab = Lab::with_program(alternate_fifty_times);
    lab.boards("virtual,regions=2").run_quietly("");
    let regions: Vec<_> =
        lab.traced("load").iter().map(|load| load["args"]["region"].clone()).collect();
    assert_eq!(regions, [0, 1]);
}

/// The board logs any access to a region, or to wiped memory, during a load.
#[test]
fn many_threads_swap_images_during_transfers() {
    let mut lab = Lab::with_program(|_| {
        let context = Context::new();
        thread::scope(|scope| {
            for byte in 0..4 {
                let context = &context;
                scope.spawn(move || {
                    (0..5).for_each(|_| alternate(context, &context.queue(0, 0), 3))
                });
                scope.spawn(move || {
                    let (queue, buffer) = (context.queue(0, 0), context.buffer(&[byte; 50_000]));
                    let copy = context.kernel("pocl.copy.i8", &[&buffer; 2]);
                    for round in 0..20 {
                        queue.write(&buffer, &[byte + round; 50_000]).unwrap();
                        queue.launch(&copy, &[50_000], &[]);
                        assert!(queue.read(&buffer) == Ok(vec![byte + round; 50_000]));
                    }
                });
            }
        });
    });
    for board in
        KINDS_OF_BOARD.into_iter().chain(["virtual,regions=2,load-ms=2,wipe=true,memory=200KiB"])
    {
        lab.boards(board).run_quietly("");
        assert!(lab.traced("load").len() >= 3, "{board}");
    }
}

#[test]
fn buffers_that_outgrow_the_board_take_turns_on_it() {
    let mut lab = Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        let buffers: Vec<_> = (0..20).map(|byte| context.buffer(&[byte; 4096])).collect();
        for pair in buffers.windows(2) {
            queue.launch(&context.kernel(ADD.0, &[&pair[0], &pair[1], &pair[1]]), &[4096], &[]);
        }
        for (buffer, n) in buffers.iter().zip(0_u32..) {
            assert_eq!(queue.read(buffer), Ok(vec![(n * (n + 1) / 2) as u8; 4096]));
        }
    });
    lab.boards("virtual,memory=16KiB").run_quietly("");
    assert!(lab.traced("transfer").iter().any(|transfer| transfer["name"] == "save"));
}

#[test]
fn a_launch_too_large_for_an_accelerators_own_memory_fails_alone() {
    let mut lab = Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        let buffer = context.buffer(&[1; 4096]);
        let launch = queue.launch(&context.kernel(ADD.0, &[&buffer; 3]), &[4096], &[]);
        assert_eq!(
            (launch.wait().is_err(), launch.status()),
            (true, CL_MEM_OBJECT_ALLOCATION_FAILURE)
        );
        assert_eq!(
            (queue.read(&buffer), context.check_doubling(&queue)),
            (Ok(vec![1; 4096]), Ok(()))
        );
    });
    assert_mentions(
        &lab.boards("virtual,addressing=relative,data-memory=8KiB,fallback=never").run(""),
        &["needs 12288 bytes"],
    );
}

#[test]
fn other_firmware_for_the_same_logic_needs_no_load() {
    let mut lab = Lab::with_program(alternate_fifty_times);
    let logic = image("both", &[ADD, MUL], json!({})).bitstream;
    let images = [ADD, MUL].map(|kernel| bitstream_db::BitstreamEntry {
        bitstream: logic.clone(),
        ..image(kernel.0, &[kernel], json!({}))
    });
    let _site = Site::new(&mut lab, images.into());
    // This dialect spins on a kernel that its firmware does not know.
    lab.boards("virtual,dialect=afocl,run-timeout-ms=20000").run_quietly("");
    assert_eq!(lab.traced("load").len(), 1);
}

#[test]
fn an_image_goes_only_to_a_region_that_it_has_a_file_for() {
    let mut lab = Lab::with_program(use_adder);
    let mut adder = image("adder", &[ADD], json!({ "region": 2 }));
    adder.bitstream = RegionFiles::Regions([(2, adder.bitstream.files()[0].clone())].into());
    let _site = Site::new(&mut lab, vec![adder]);
    lab.boards("virtual,regions=3").run_quietly("works");
    assert_eq!(lab.traced("kernel")[0]["args"]["region"], 2);
    assert_mentions(
        &lab.boards("virtual,regions=2").run("not-offered"),
        &["no file for any of its 2 regions"],
    );
}
