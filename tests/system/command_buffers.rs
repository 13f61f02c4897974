//! Command buffers are recorded once and replayed.

use std::path::Path;
use std::ptr::{null, null_mut};
use std::thread;

use opencl_sys as ext;

use crate::support::command_buffer::CommandBuffer;
use crate::support::host::*;
use crate::support::lab::{Lab, names};
use crate::support::{COMPANIONS, KINDS_OF_BOARD, assert_mentions, eventually};

/// Records commands that turn each of the four bytes of `x` into 3 * (x + 1).
fn record_pipeline(context: &Context, queue: &Queue, x: &Buffer) -> CommandBuffer {
    let recorded = CommandBuffer::new(queue);
    let (ones, threes, work) = (context.zeros(4), context.buffer(&[3; 4]), context.zeros(4));
    let filled = recorded.fill(&ones, 1);
    let statuses = [
        recorded.barrier(filled),
        recorded.launch(&context.kernel("pocl.add.i8", &[x, &ones, &work]), 4),
        recorded.launch(&context.kernel("pocl.mul.i8", &[&work, &threes, &work]), 4),
        recorded.copy(&work, x, 0, 2),
        recorded.copy_last_rows(&work, x),
        recorded.finalize(),
    ];
    assert_eq!(statuses, [0; 6]);
    recorded
}

#[test]
fn a_pipeline_is_recorded_once_and_replayed() {
    let mut lab = Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        let (x, gate) = (context.buffer(&[0, 1, 2, 255]), context.user_event());
        let recorded = record_pipeline(&context, &queue, &x);
        assert_eq!(queue.read(&x), Ok(vec![0, 1, 2, 255]));
        let first = recorded.enqueue(&queue, &[&gate]).unwrap();
        // A queue with other properties may stand in for the one that it was recorded on.
        let profiling = context.queue(0, OUT_OF_ORDER | CL_QUEUE_PROFILING_ENABLE);
        let last = recorded.enqueue(&profiling, &[&first]).unwrap();
        drop(recorded);
        gate.set(CL_COMPLETE);
        last.wait().unwrap();
        assert_eq!(queue.read(&x), Ok(vec![12, 21, 30, 3]));
        let command_type = number(query!(clGetEventInfo(last.0, CL_EVENT_COMMAND_TYPE)));
        assert_eq!(command_type, u64::from(ext::CL_COMMAND_COMMAND_BUFFER_KHR));
        let time = |step| {
            number(query!(clGetEventProfilingInfo(last.0, CL_PROFILING_COMMAND_QUEUED + step)))
        };
        assert!([0, 1, 2, 3].map(time).is_sorted() && time(2) < time(3));
    });
    for board in KINDS_OF_BOARD {
        lab.boards(board).run_quietly("");
        assert_eq!(lab.traced("kernel").len(), 4, "{board}");
    }
}

#[test]
fn misuse_gets_the_extensions_errors_and_does_no_harm() {
    let mut lab = Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        let (x, recorded) = (context.buffer(&[0, 1, 2, 255]), CommandBuffer::new(&queue));
        let state = || recorded.ask(ext::CL_COMMAND_BUFFER_STATE_KHR) as u32;
        assert_eq!(state(), ext::CL_COMMAND_BUFFER_STATE_RECORDING_KHR);
        assert_eq!(recorded.ask(ext::CL_COMMAND_BUFFER_CONTEXT_KHR), context.0 as u64);
        assert_eq!(recorded.enqueue(&queue, &[]).err(), Some(CL_INVALID_OPERATION));
        assert_eq!(recorded.barrier(7), ext::CL_INVALID_SYNC_POINT_WAIT_LIST_KHR);
        assert_eq!(recorded.copy(&x, &x, 1, 2), CL_MEM_COPY_OVERLAP);
        let not_one = std::mem::ManuallyDrop::new(CommandBuffer(x.0));
        assert_eq!(not_one.finalize(), ext::CL_INVALID_COMMAND_BUFFER_KHR);
        let record_doubling = || recorded.launch(&context.kernel("pocl.add.i8", &[&x; 3]), 4);
        assert_eq!([record_doubling(), recorded.finalize()], [0, 0]);
        assert_eq!([record_doubling(), recorded.finalize()], [CL_INVALID_OPERATION; 2]);
        assert_eq!(recorded.enqueue(&context.queue(1, 0), &[]).err(), Some(CL_INVALID_DEVICE));

        let gate = context.user_event();
        let cancelled = recorded.enqueue(&queue, &[&gate]).unwrap();
        assert_eq!(state(), ext::CL_COMMAND_BUFFER_STATE_EXECUTABLE_KHR);
        gate.set(-1);
        assert_eq!(cancelled.wait(), Err(DEPENDENCY_FAILED));
        recorded.enqueue(&queue, &[]).unwrap();
        assert_eq!(queue.read(&x), Ok(vec![0, 2, 4, 254]));
    });
    lab.boards("virtual virtual").run("");
}

#[test]
fn its_images_are_loaded_before_it_is_replayed() {
    let mut lab = Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        let _recorded = record_pipeline(&context, &queue, &context.zeros(4));
        eventually("the test's word", || Path::new("done").exists());
    });
    let program = lab.boards("virtual,regions=2").set("ALMACL_LOG", "info").start("");
    eventually("two loads", || program.stderr_so_far().matches("the load of").count() == 2);
    lab.write("done", "");
    program.wait().succeeds();
    assert!(names(&lab.traced("load")).iter().any(|name| name.contains("mul")));
    assert!(lab.traced("kernel").is_empty());
}

#[test]
fn no_other_threads_command_lands_in_the_middle_of_a_replay() {
    Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        let (x, recorded) = (context.zeros(4), CommandBuffer::new(&queue));
        // Between two replays `x` is zero, and during one it is not.
        for byte in (0..50).rev() {
            recorded.fill(&x, byte);
        }
        assert_eq!(recorded.finalize(), 0);
        thread::scope(|threads| {
            let replays = threads.spawn(|| {
                for _ in 0..1000 {
                    recorded.enqueue(&queue, &[]).unwrap().wait().unwrap();
                }
            });
            while !replays.is_finished() {
                assert_eq!(queue.read(&x), Ok(vec![0; 4]));
            }
        });
    })
    .unset("ALMACL_TRACE")
    .run_quietly("");
}

#[test]
fn a_companion_replays_them_too_and_the_platform_lists_what_all_devices_share() {
    let mut lab = Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        let program =
            context.compiled("kernel void up(global uchar *x) { x[get_global_id(0)]++; }");
        let (x, recorded) = (context.buffer(&[1, 2, 3, 4]), CommandBuffer::new(&queue));
        assert_eq!(
            [recorded.launch(&program.kernel_with("up", &[&x]), 4), recorded.finalize()],
            [0, 0]
        );
        for _ in 0..3 {
            recorded.enqueue(&queue, &[]).unwrap();
        }
        assert_eq!(queue.read(&x), Ok(vec![4, 5, 6, 7]));

        let shared = text(query!(clGetPlatformInfo(platform(), CL_PLATFORM_EXTENSIONS)));
        assert_mentions(
            &shared,
            &["cl_khr_icd", "cl_khr_command_buffer", "cl_khr_byte_addressable_store"],
        );
        for device in devices() {
            let own = text(query!(clGetDeviceInfo(device, CL_DEVICE_EXTENSIONS)));
            assert_mentions(&own, &shared.split(' ').collect::<Vec<_>>());
        }
    });
    for companion in COMPANIONS {
        lab.boards(&format!("{companion} virtual")).run_quietly("");
    }
}

#[test]
#[rustfmt::skip]
fn a_companion_replays_commands_on_images() {
    let mut lab = Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        let (first, second) = (context.row_image(&[0; 8]), context.row_image(&[0; 8]));
        let (input, output) = (context.zeros(4), context.zeros(8));
        let (left, right, one, two) = ([0; 3], [1, 0, 0], [1; 3], [2, 1, 1]);
        let (recorded, color) = (CommandBuffer::new(&queue), [9_u32; 4]);
        let statuses = [
            call!(clCommandCopyBufferToImageKHR: clCommandCopyBufferToImageKHR_t(
                recorded.0, null_mut(), null(), input.0, first.0, 0, left.as_ptr(), one.as_ptr(),
                0, null(), null_mut(), null_mut()
            )),
            call!(clCommandCopyImageKHR: clCommandCopyImageKHR_t(
                recorded.0, null_mut(), null(), first.0, second.0, left.as_ptr(), right.as_ptr(),
                one.as_ptr(), 0, null(), null_mut(), null_mut()
            )),
            call!(clCommandFillImageKHR: clCommandFillImageKHR_t(
                recorded.0, null_mut(), null(), second.0, color.as_ptr().cast(), left.as_ptr(),
                one.as_ptr(), 0, null(), null_mut(), null_mut()
            )),
            call!(clCommandCopyImageToBufferKHR: clCommandCopyImageToBufferKHR_t(
                recorded.0, null_mut(), null(), second.0, output.0, left.as_ptr(), two.as_ptr(), 0,
                0, null(), null_mut(), null_mut()
            )),
            recorded.finalize(),
        ];
        assert_eq!(statuses, [0; 5]);
        for byte in [1, 2] {
            queue.fill(&input, byte, &[]);
            recorded.enqueue(&queue, &[]).unwrap();
            assert_eq!(queue.read(&output), Ok([[9; 4], [byte; 4]].concat()));
        }
    });
    for companion in COMPANIONS {
        lab.boards(companion).run("");
    }
}
