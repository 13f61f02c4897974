//! New buffers on a companion. PoCL shares the host's memory. Oclgrind, like a discrete GPU, does not.

use crate::support::COMPANIONS;
use crate::support::host::*;
use crate::support::lab::Lab;

const ADD: &str = "kernel void add(global uchar *sum, global const uchar *term) { *sum += *term; }";

#[test]
fn a_launch_with_a_new_buffer_goes_to_the_device_without_waiting_for_the_one_before() {
    let mut lab = Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        let sum = context.zeros(1);
        let add = context.compiled(ADD).kernel_with("add", &[&sum]);
        for term in 1..=20 {
            let term = context.buffer(&[term]);
            assert_eq!(add.set(1, term.0), 0);
            // A launch that needed an upload would stay queued until that had ended.
            assert!(queue.launch(&add, &[1], &[]).status() <= CL_SUBMITTED);
        }
        assert_eq!(queue.read(&sum), Ok(vec![210]));
    });
    for companion in COMPANIONS {
        lab.boards(companion).run_quietly("");
    }
}

#[test]
fn a_launch_sees_what_was_written_to_its_new_buffer_after_it_was_enqueued() {
    let mut lab = Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        let (board, program) = (context.queue(1, 0), context.compiled(ADD));
        for size in [1, 1 << 17] {
            let (sum, gate) = (context.zeros(1), context.user_event());
            let [mapped, doubled] = [(); 2].map(|()| context.buffer(&vec![5; size]));
            let pointer = board.map(&mapped, CL_MAP_WRITE, 0, 1, &[]).unwrap();
            let double =
                board.launch(&context.kernel("pocl.add.i8", &[&doubled; 3]), &[1], &[&gate]);
            for term in [&mapped, &doubled] {
                queue.launch(&program.kernel_with("add", &[&sum, term]), &[1], &[&double]);
            }
            cl!(pointer.write(100));
            context.queue(1, 0).unmap(&mapped, pointer).unwrap().wait().unwrap();
            gate.set(CL_COMPLETE);
            assert_eq!(queue.read(&sum), Ok(vec![110]));
        }
    });
    for companion in COMPANIONS {
        lab.boards(&format!("virtual {companion}")).run_quietly("");
    }
}

#[test]
fn only_a_device_that_shares_the_hosts_memory_works_in_the_applications() {
    let mut lab = Lab::with_program(|_| {
        let ((context, queue), mut memory) = (Context::with_queue(), [21_u8]);
        let start = memory.as_mut_ptr();
        let buffer = context.try_buffer(CL_MEM_USE_HOST_PTR, 1, start).unwrap();
        let add = context.compiled(ADD).kernel_with("add", &[&buffer, &buffer]);
        queue.launch(&add, &[1], &[]).wait().unwrap();
        let is_shared =
            number(query!(clGetDeviceInfo(devices()[0], CL_DEVICE_HOST_UNIFIED_MEMORY)));
        assert_eq!(cl!(start.read_volatile()), if is_shared == 1 { 42 } else { 21 });
        assert_eq!(queue.map(&buffer, CL_MAP_READ, 0, 1, &[]), Ok(start));
        assert_eq!(cl!(start.read_volatile()), 42);
    });
    for companion in COMPANIONS {
        lab.boards(companion).run_quietly("");
    }
}
