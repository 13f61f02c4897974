//! Reference counts, destructors, and what buffers report of themselves.

use std::any::Any;
use std::ffi::c_void;
use std::ptr::{null_mut, without_provenance_mut};
use std::sync::Mutex;

use crate::support::eventually;
use crate::support::host::*;
use crate::support::lab::Lab;

static DESTROYED: Mutex<Vec<usize>> = Mutex::new(Vec::new());

extern "C" fn note(_: *mut c_void, label: *mut c_void) {
    DESTROYED.lock().unwrap().push(label.addr());
}

fn label_buffer(buffer: &Buffer, label: usize) {
    ok!(clSetMemObjectDestructorCallback(buffer.0, Some(note), without_provenance_mut(label)));
}

#[test]
fn objects_can_be_released_in_every_order_with_work_pending() {
    Lab::with_program(|_| {
        let heap_in_use = || cl!(libc::mallinfo2()).uordblks;
        let mut heap_when_warm = 0;
        for mut order in 0..5040 {
            if order == 1000 {
                heap_when_warm = heap_in_use();
            }
            let (context, queue) = Context::with_queue();
            let (buffer, gate, mut result) =
                (context.buffer(&[21; 1024]), context.user_event(), [0_u8; 4]);
            let (part, program) =
                (buffer.part(0, 128, 4).unwrap(), context.program("pocl.add.i8").unwrap());
            let kernel = program.kernel("pocl.add.i8").unwrap();
            assert_eq!([0, 1, 2].map(|index| kernel.set(index, part.0)), [0; 3]);
            ok!(clSetContextDestructorCallback(context.0, Some(note), without_provenance_mut(4)));
            [(&buffer, 3), (&part, 2), (&part, 1)]
                .iter()
                .for_each(|(buffer, label)| label_buffer(buffer, *label));
            let launch = queue.launch(&kernel, &[4], &[&gate]);
            let read = enqueue!(
                &[],
                clEnqueueReadBuffer(queue.0, part.0, CL_FALSE, 0, 4, result.as_mut_ptr().cast())
            )
            .unwrap();

            let mut objects: Vec<Box<dyn Any>> = vec![
                Box::new(context),
                Box::new(queue),
                Box::new(buffer),
                Box::new(part),
                Box::new(program),
                Box::new(kernel),
                Box::new(launch),
            ];
            for left in (1..=objects.len()).rev() {
                objects.remove(order % left);
                order /= left;
            }
            assert_eq!(
                *DESTROYED.lock().unwrap(),
                [0; 0],
                "destroyed while a command still needs it"
            );
            gate.set(CL_COMPLETE);
            read.wait().unwrap();
            assert_eq!((result, DESTROYED.lock().unwrap().clone()), ([42; 4], vec![1, 2, 3]));
            drop((gate, read));
            eventually("the context's destructor", || DESTROYED.lock().unwrap().ends_with(&[4]));
            DESTROYED.lock().unwrap().clear();
        }
        let growth = heap_in_use().saturating_sub(heap_when_warm);
        assert!(growth < 4040 * 16, "the heap grew by {growth} bytes");
    })
    .unset("ALMACL_TRACE")
    .run_quietly("");
}

#[test]
fn a_released_object_that_is_still_in_use_can_be_found_and_retained_again() {
    Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        let handle = context.0;
        drop(context);
        assert_eq!(number(query!(clGetCommandQueueInfo(queue.0, CL_QUEUE_CONTEXT))), handle as u64);
        assert_eq!(cl!(clReleaseContext(handle)), CL_INVALID_CONTEXT);
        ok!(clRetainContext(handle));
        assert_eq!(number(query!(clGetContextInfo(handle, CL_CONTEXT_REFERENCE_COUNT))), 1);
        assert_eq!(Context(handle).check_doubling(&queue), Ok(()));
    })
    .run("");
}

#[test]
fn a_sub_buffer_of_the_applications_memory_maps_to_that_memory() {
    Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        let mut memory = vec![3_u8; 301];
        let start = memory[1..].as_mut_ptr();
        let flags = CL_MEM_USE_HOST_PTR | CL_MEM_READ_WRITE | CL_MEM_HOST_READ_ONLY;
        let buffer = context.try_buffer(flags, 300, start).unwrap();
        let part = buffer.part(0, 256, 44).unwrap();
        let ask = |id| number(query!(clGetMemObjectInfo(part.0, id)));
        let answers =
            [CL_MEM_FLAGS, CL_MEM_OFFSET, CL_MEM_HOST_PTR, CL_MEM_ASSOCIATED_MEMOBJECT].map(ask);
        assert_eq!(answers, [flags, 256, start as u64 + 256, buffer.0 as u64]);

        queue.launch(&context.kernel("pocl.mul.i8", &[&part; 3]), &[44], &[]);
        let mapped = queue.map(&part, CL_MAP_READ, 4, 40, &[]).unwrap();
        assert_eq!((mapped, ask(CL_MEM_MAP_COUNT)), (start.wrapping_add(260), 1));
        assert_eq!(memory[261..], [9; 40]);
        queue.unmap(&part, mapped).unwrap().wait().unwrap();
        assert_eq!(ask(CL_MEM_MAP_COUNT), 0);
    })
    .run_quietly("");
}

#[test]
fn a_new_buffer_never_shows_what_an_old_one_held() {
    Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        for _ in 0..8 {
            let (buffer, copy) = (
                context.try_buffer(CL_MEM_ALLOC_HOST_PTR, 4096, null_mut()).unwrap(),
                context.zeros(4096),
            );
            queue.write(&buffer, &[0]).unwrap();
            queue.launch(&context.kernel("pocl.copy.i8", &[&buffer, &copy]), &[2048], &[]);
            assert_eq!(queue.read(&copy), Ok(vec![0; 4096]));
            for used in [buffer, copy] {
                queue.fill(&used, 0x5A, &[]).wait().unwrap();
            }
        }
    })
    .boards("virtual,memory=16KiB")
    .run_quietly("");
}
