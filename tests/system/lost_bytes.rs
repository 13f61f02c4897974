//! Bytes that a failure has destroyed cannot be read, by any route, and all other bytes can.

use std::ptr::null_mut;
use std::sync::mpsc;

use crate::support::daemon::Daemon;
use crate::support::database::{ADD, Site, adder};
use crate::support::host::*;
use crate::support::lab::Lab;
use crate::support::server::Reply;
use crate::support::{BARE, COMPANIONS, assert_mentions, eventually};

/// Checks that a buffer can be neither read, mapped nor copied, on any device, however often that is tried.
#[track_caller]
fn assert_is_lost(context: &Context, buffer: &Buffer) {
    for device in (0..devices().len()).cycle().take(4) {
        let (queue, copy) = (context.queue(device, 0), context.zeros(buffer.size()));
        assert_eq!(queue.read(buffer), Err(CL_OUT_OF_RESOURCES));
        assert_eq!(queue.map(buffer, CL_MAP_READ, 0, 1, &[]), Err(CL_OUT_OF_RESOURCES));
        let copied = enqueue!(&[], clEnqueueCopyBuffer(queue.0, buffer.0, copy.0, 0, 0, 1));
        assert!(copied.unwrap().wait().is_err());
        assert_eq!(queue.read(&copy), Err(CL_OUT_OF_RESOURCES));
    }
}

#[test]
fn a_failed_launchs_output_stays_unreadable_until_it_is_written_again() {
    let mut lab = Lab::with_program(|kind| {
        let (context, queue) = Context::with_queue();
        let (input, mut memory) = (context.buffer(&[1; 256]), [7; 256]);
        let output = match kind {
            "zeros" => context.zeros(256),
            "copied" => context.buffer(&memory),
            _ => context.try_buffer(CL_MEM_USE_HOST_PTR, 256, memory.as_mut_ptr()).unwrap(),
        };
        let before = queue.read(&output).unwrap();
        let launch = queue.launch(&context.kernel(ADD.0, &[&input, &input, &output]), &[128], &[]);
        assert!(launch.wait().is_err());

        let (written, untouched) =
            (output.part(0, 0, 128).unwrap(), output.part(0, 128, 128).unwrap());
        assert_is_lost(&context, &written);
        assert_eq!(queue.read(&untouched), Ok(before[128..].to_vec()));
        assert_eq!(queue.read(&input), Ok(vec![1; 256]));
        queue.fill(&written, 9, &[]);
        assert_eq!(queue.read(&output), Ok([&[9; 128], &before[128..]].concat()));
    });
    let failing = "virtual,protect=none,fault=fail";
    for kind in ["zeros", "copied", "used"] {
        for boards in [failing, &format!("{failing} virtual")] {
            let log = lab.boards(boards).run(kind);
            assert_mentions(&log, &["lost in an earlier failure", "reported a failure"]);
        }
    }
    let _daemon = Daemon::start(lab.boards(failing), "");
    lab.run("copied");
}

#[test]
fn an_earlier_write_that_ends_after_the_failure_does_not_pass_for_the_result() {
    let mut lab = Lab::with_program(|_| {
        let context = Context::new();
        let [first, second, third] = [(); 3].map(|()| context.queue(0, 0));
        let (input, gate) = (context.buffer(&[1; 4]), context.user_event());
        let [between, output] = [(); 2].map(|()| context.zeros(4));
        let fill = first.fill(&output, 5, &[&gate]);
        let failed = second.launch(&context.kernel(ADD.0, &[&input, &input, &between]), &[4], &[]);
        let last = context.kernel(ADD.0, &[&between, &input, &output]);
        let last = third.launch(&last, &[4], &[&fill, &failed]);
        assert!(failed.wait().is_err());
        gate.set(CL_COMPLETE);
        assert!(fill.wait().is_ok() && last.wait().is_err());
        assert_is_lost(&context, &output);
    });
    lab.with("protect=none,fault=fail").run("");
}

#[test]
fn a_launch_whose_image_cannot_be_fetched_does_not_pass_off_the_previous_frame() {
    let mut lab = Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        let (input, gate) = (context.buffer(&[1; 4]), context.user_event());
        let [first_stage, second_stage] = [(); 2].map(|()| context.zeros(4));
        for previous_frame in [&first_stage, &second_stage] {
            queue.write(previous_frame, &[5; 4]).unwrap();
        }
        queue.launch(&context.kernel(ADD.0, &[&input, &input, &first_stage]), &[4], &[&gate]);
        let second = context.kernel(ADD.0, &[&first_stage, &input, &second_stage]);
        let (sender, statuses) = mpsc::channel();
        queue
            .launch(&second, &[4], &[])
            .on(CL_COMPLETE, move |_, status| sender.send(status).unwrap());
        gate.set(CL_COMPLETE);
        assert_eq!(statuses.recv(), Ok(DEPENDENCY_FAILED));
        assert_eq!(queue.read(&second_stage), Err(CL_OUT_OF_RESOURCES));
        assert_is_lost(&context, &first_stage);
        assert_eq!(queue.read(&input), Ok(vec![1; 4]));
    });
    let site = Site::new(&mut lab, vec![adder()]);
    site.server.behave_for(&site.last_bitstream(), |_| Reply::Status(404));
    lab.run("");
}

#[test]
fn a_launch_that_the_program_calls_off_loses_nothing() {
    Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        let (input, output, gate) =
            (context.zeros(4), context.buffer(&[5; 4]), context.user_event());
        let launch =
            queue.launch(&context.kernel(ADD.0, &[&input, &input, &output]), &[4], &[&gate]);
        gate.set(-1);
        assert_eq!(launch.wait(), Err(DEPENDENCY_FAILED));
        assert_eq!(queue.read(&output), Ok(vec![5; 4]));
    })
    .run_quietly("");
}

#[test]
fn what_the_host_still_has_survives_the_board_and_its_launches_go_on() {
    let mut lab = Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        let (ones, only_on_board, gate) =
            (context.buffer(&[1; 100]), context.zeros(100), context.user_event());
        queue.launch(&context.kernel(ADD.0, &[&ones, &ones, &only_on_board]), &[100], &[]);
        assert_eq!(queue.finish(), 0);
        // The board vanishes in the first of these, which the others follow into its ring.
        let sums = [(); 20].map(|()| context.buffer(&[2; 100]));
        queue.marker(&[&gate]);
        for sum in &sums {
            queue.launch(&context.kernel(ADD.0, &[&ones, sum, sum]), &[100], &[]);
        }
        gate.set(CL_COMPLETE);
        assert_eq!(queue.finish(), 0);
        for sum in &sums {
            assert_eq!(queue.read(sum), Ok(vec![3; 100]));
        }
        assert_is_lost(&context, &only_on_board);
    });
    let vanishing = "virtual,fault=vanish,fault-after=150,vanish-ms=50";
    assert_mentions(&lab.boards(vanishing).run(""), &["the buffers on it are lost"]);
    let _daemon = Daemon::start(lab.boards(vanishing), "");
    lab.run("");
}

#[test]
fn the_unmap_of_board_memory_fails_if_the_board_was_lost_meanwhile() {
    let mut lab = Lab::with_program(|access| {
        let (context, queue) = Context::with_queue();
        assert_eq!(context.check_doubling(&queue), Ok(()));
        let buffer = context.try_buffer(CL_MEM_ALLOC_HOST_PTR, 256, null_mut()).unwrap();
        queue.write(&buffer, &[1; 256]).unwrap();
        let flags = if access == "read" { CL_MAP_READ } else { CL_MAP_WRITE };
        let pointer = queue.map(&buffer, flags, 0, 256, &[]).unwrap();
        assert_eq!(context.check_doubling(&queue), Err(CL_DEVICE_NOT_AVAILABLE));
        eventually("the board's return", || context.check_doubling(&queue).is_ok());

        let unmap = queue.unmap(&buffer, pointer).unwrap();
        assert_eq!((unmap.wait().is_err(), unmap.status()), (true, CL_DEVICE_NOT_AVAILABLE));
        assert_is_lost(&context, &buffer);
    });
    for access in ["read", "write"] {
        let log =
            lab.boards("virtual,fault=vanish,fault-after=4,vanish-ms=50").with(BARE).run(access);
        assert_mentions(&log, &["while the buffer was mapped"]);
    }
}

#[test]
fn two_devices_write_the_two_halves_of_one_picture_at_once() {
    const WIDTH: usize = 64;
    const HEIGHT: usize = 48;
    let mut lab = Lab::with_program(|_| {
        let context = Context::new();
        let queues = [0, 1].map(|device| context.queue(device, 0));
        let halves = [1_u8, 2].map(|byte| vec![byte; WIDTH / 2 * HEIGHT]);
        let expected = [[1; WIDTH / 2], [2; WIDTH / 2]].concat().repeat(HEIGHT);
        for picture in [context.zeros(WIDTH * HEIGHT), context.buffer(&[7; WIDTH * HEIGHT])] {
            let gate = context.user_event();
            for (side, (queue, half)) in queues.iter().zip(&halves).enumerate() {
                let (origin, zero, region) =
                    ([side * WIDTH / 2, 0, 0], [0; 3], [WIDTH / 2, HEIGHT, 1]);
                let [origin, zero, region] = [&origin, &zero, &region].map(|it| it.as_ptr());
                let (buffer, host) = (picture.0, half.as_ptr().cast());
                enqueue!(
                    &[&gate],
                    clEnqueueWriteBufferRect(
                        queue.0, buffer, CL_FALSE, origin, zero, region, WIDTH, 0, 0, 0, host
                    )
                )
                .unwrap();
            }
            gate.set(CL_COMPLETE);
            assert_eq!(queues.each_ref().map(Queue::finish), [0, 0]);
            for queue in &queues {
                assert!(queue.read(&picture) == Ok(expected.clone()));
            }
        }
    });
    lab.boards("virtual virtual").run_quietly("");
    // Each half moves between the boards as one rectangle, and not row by row.
    assert!(lab.traced("transfer").len() < HEIGHT);
    for companion in COMPANIONS {
        lab.boards(&format!("{companion} virtual")).run_quietly("");
    }
}
