//! A program that runs out of address space gets an error, and is not aborted.

use std::fs;
use std::ptr::{from_ref, null, null_mut};

use crate::support::assert_mentions;
use crate::support::host::*;
use crate::support::lab::Lab;

/// Does what `ulimit -v` does, at this many bytes above what the process has now.
fn limit_address_space(spare: u64) {
    let statm = fs::read_to_string("/proc/self/statm").unwrap();
    let pages: u64 = statm.split(' ').next().unwrap().parse().unwrap();
    let bytes = pages * cl!(libc::sysconf(libc::_SC_PAGESIZE)) as u64 + spare;
    ok!(libc::setrlimit(
        libc::RLIMIT_AS,
        &libc::rlimit { rlim_cur: bytes as _, rlim_max: bytes as _ }
    ));
}

#[test]
fn a_queue_that_outgrows_the_address_space_is_refused_and_then_runs() {
    let mut lab = Lab::with_program(|kind| {
        let (context, queue) = Context::with_queue();
        let (count, one, gate) =
            (context.zeros(4), context.buffer(&[1, 0, 0, 0]), context.user_event());
        let increment = context.kernel("pocl.add.i32", &[&count, &one, &count]);
        queue.launch(&increment, &[1], &[]).wait().unwrap();
        limit_address_space(200 << 20);

        queue.marker(&[&gate]);
        let (mut launches, scratch) = (1_u32, context.zeros(4));
        let status = loop {
            let status = if kind == "launches" {
                cl!(clEnqueueTask(queue.0, increment.0, 0, null(), null_mut()))
            } else {
                // These also keep their events.
                let (pattern, mut event) = (from_ref(&launches).cast(), null_mut());
                cl!(clEnqueueFillBuffer(
                    queue.0,
                    scratch.0,
                    pattern,
                    4,
                    0,
                    4,
                    0,
                    null(),
                    &mut event
                ))
            };
            if status != CL_SUCCESS {
                break status;
            }
            launches += 1;
        };
        assert_eq!(status, CL_OUT_OF_HOST_MEMORY);
        assert!(launches > 10_000, "{launches}");
        gate.set(CL_COMPLETE);
        assert_eq!(queue.finish(), 0);
        let (buffer, expected) =
            if kind == "launches" { (count, launches) } else { (scratch, launches - 1) };
        assert_eq!(queue.read(&buffer), Ok(expected.to_le_bytes().into()));
    });
    for kind in ["launches", "fills"] {
        assert_mentions(&lab.unset("ALMACL_TRACE").run(kind), &["too little memory left"]);
    }
}
