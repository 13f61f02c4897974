//! A bad call gets the specification's error and one sentence, and harms nothing.

use std::ffi::c_void;
use std::ptr::{null, null_mut, without_provenance_mut};

use crate::support::assert_mentions;
use crate::support::host::*;
use crate::support::lab::Lab;

/// Checks an outcome, and that the context's callback was told once, in these words.
#[track_caller]
pub fn refused<T>(outcome: Result<T, cl_int>, code: cl_int, words: &str) {
    assert_eq!(outcome.err(), Some(code));
    let told = std::mem::take(&mut *TOLD.lock().unwrap());
    assert_eq!(told.len(), 1, "{told:?}");
    assert_mentions(&told[0], &[words]);
}

#[test]
fn bad_handles_are_refused() {
    let lab = Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        let (buffer, gone) = (context.zeros(4), context.zeros(4).0);
        let kernel = context.kernel("pocl.copy.i8", &[]);
        for handle in [
            null_mut(),
            gone,
            queue.0,
            without_provenance_mut(0xDEAD_BEE0),
            buffer.0.wrapping_byte_add(8),
        ] {
            let mut byte = 0_u8;
            let read = enqueue!(
                &[],
                clEnqueueReadBuffer(queue.0, handle, CL_TRUE, 0, 1, (&raw mut byte).cast())
            );
            refused(read, CL_INVALID_MEM_OBJECT, "is not a live buffer");
            let marker = cl!(clEnqueueMarkerWithWaitList(queue.0, 1, &handle, null_mut()));
            refused::<()>(Err(marker), CL_INVALID_EVENT_WAIT_LIST, "is not a live event");
        }
        refused::<()>(Err(kernel.set(0, 0xDEAD_BEE0_usize)), CL_INVALID_MEM_OBJECT, "0xdeadbee0");
        assert_eq!(cl!(clReleaseMemObject(gone)), CL_INVALID_MEM_OBJECT);
        assert_eq!(cl!(clRetainKernel(buffer.0)), CL_INVALID_KERNEL);
        assert_eq!(cl!(clFinish(context.0)), CL_INVALID_COMMAND_QUEUE);
        assert_eq!(context.check_doubling(&queue), Ok(()));
    });
    assert_mentions(&lab.run(""), &["almacl: warn: clFinish: "]);
}

#[test]
fn objects_of_another_context_are_refused() {
    Lab::with_program(|_| {
        let ((context, queue), other) = (Context::with_queue(), Context::new());
        let (foreign, event) = (other.zeros(4), other.user_event());
        refused(queue.read(&foreign), CL_INVALID_CONTEXT, "the buffer belongs to another context");
        refused(
            enqueue!(&[&event], clEnqueueMarkerWithWaitList(queue.0)),
            CL_INVALID_CONTEXT,
            "an event",
        );
        let kernel = other.kernel("pocl.copy.i8", &[&foreign; 2]);
        refused(queue.try_launch(&kernel, [&[], &[1], &[]], &[]), CL_INVALID_CONTEXT, "the kernel");
        refused::<()>(
            Err(context.kernel("pocl.copy.i8", &[]).set(0, foreign.0)),
            CL_INVALID_MEM_OBJECT,
            "another context",
        );
    })
    .run("");
}

#[test]
fn bad_contexts_and_queues_are_refused() {
    Lab::with_program(|_| {
        let (device, ours) = (devices()[0], platform() as isize);
        let name = CL_CONTEXT_PLATFORM as isize;
        for properties in [&[name, ours, name, ours, 0][..], &[name, ours, 0x7777, 1, 0]] {
            assert_eq!(
                create!(clCreateContext(properties.as_ptr(), 1, &device, None, null_mut())),
                Err(CL_INVALID_PROPERTY)
            );
        }
        assert_eq!(
            create!(clCreateContext(null(), 1, &device, None, device)),
            Err(CL_INVALID_VALUE)
        );
        let context = Context(
            create!(clCreateContext(null(), 2, [device; 2].as_ptr(), None, null_mut())).unwrap(),
        );
        assert_eq!(number(query!(clGetContextInfo(context.0, CL_CONTEXT_NUM_DEVICES))), 1);
        assert_eq!(
            create!(clCreateCommandQueue(context.0, devices()[1], 0)),
            Err(CL_INVALID_DEVICE)
        );
        let flags = u64::from(CL_QUEUE_PROPERTIES);
        for (properties, code) in [
            ([flags, 1 << 20, 0], CL_INVALID_VALUE),
            ([flags, OUT_OF_ORDER | CL_QUEUE_ON_DEVICE, 0], CL_INVALID_QUEUE_PROPERTIES),
            ([0x7777, 1, 0], CL_INVALID_VALUE),
        ] {
            assert_eq!(
                create!(clCreateCommandQueueWithProperties(
                    context.0,
                    device,
                    properties.as_ptr().cast()
                )),
                Err(code)
            );
        }
    })
    .boards("virtual virtual")
    .run("");
}

#[test]
fn bad_buffers_are_refused() {
    Lab::with_program(|_| {
        let (context, mut host) = (Context::new(), [0_u8; 4]);
        for (flags, size, host, code, words) in [
            (0, 0, null_mut(), CL_INVALID_BUFFER_SIZE, "not 0"),
            (0, usize::MAX, null_mut(), CL_INVALID_BUFFER_SIZE, "1 to 536870912 bytes"),
            (CL_MEM_READ_ONLY | CL_MEM_WRITE_ONLY, 4, null_mut(), CL_INVALID_VALUE, "contradict"),
            (
                CL_MEM_USE_HOST_PTR | CL_MEM_COPY_HOST_PTR,
                4,
                host.as_mut_ptr(),
                CL_INVALID_VALUE,
                "contradict",
            ),
            (1 << 30, 4, null_mut(), CL_INVALID_VALUE, "0x40000000"),
            (CL_MEM_COPY_HOST_PTR, 4, null_mut(), CL_INVALID_HOST_PTR, "host pointer"),
            (0, 4, host.as_mut_ptr(), CL_INVALID_HOST_PTR, "host pointer"),
        ] {
            refused(context.try_buffer(flags, size, host), code, words);
        }
        refused(
            create!(clCreateBufferWithProperties(context.0, [9, 1, 0].as_ptr(), 0, 4, null_mut())),
            CL_INVALID_PROPERTY,
            "0x9",
        );
        let parent =
            context.try_buffer(CL_MEM_READ_ONLY | CL_MEM_HOST_WRITE_ONLY, 256, null_mut()).unwrap();
        for (flags, origin, size, code, words) in [
            (0, 64, 4, CL_MISALIGNED_SUB_BUFFER_OFFSET, "multiple of 128"),
            (0, 128, 129, CL_INVALID_VALUE, "pass the end"),
            (0, 128, usize::MAX, CL_INVALID_VALUE, "pass the end"),
            (0, 0, 0, CL_INVALID_BUFFER_SIZE, "empty"),
            (CL_MEM_READ_WRITE, 0, 4, CL_INVALID_VALUE, "parent's"),
            (CL_MEM_HOST_READ_ONLY, 0, 4, CL_INVALID_VALUE, "parent's"),
            (CL_MEM_ALLOC_HOST_PTR, 0, 4, CL_INVALID_VALUE, "host pointer flags"),
        ] {
            refused(parent.part(flags, origin, size), code, words);
        }
        refused(
            parent.part(CL_MEM_HOST_NO_ACCESS, 0, 4).unwrap().part(0, 0, 1),
            CL_INVALID_MEM_OBJECT,
            "sub-buffer",
        );
    })
    .run("");
}

#[test]
fn bad_transfers_are_refused_and_change_nothing() {
    Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        let (buffer, mut room) = (context.buffer(&[7; 256]), [0_u8; 512]);
        let (q, b, host): (_, _, *mut c_void) = (queue.0, buffer.0, room.as_mut_ptr().cast());
        let upper = buffer.part(0, 128, 128).unwrap();
        let write = |offset, size, host| {
            enqueue!(&[], clEnqueueWriteBuffer(q, b, CL_TRUE, offset, size, host))
        };
        refused(write(1, 256, host), CL_INVALID_VALUE, "256 bytes at offset 1");
        refused(write(usize::MAX, 2, host), CL_INVALID_VALUE, "the end");
        refused(write(0, 1, null_mut()), CL_INVALID_VALUE, "null");
        refused(
            enqueue!(&[], clEnqueueCopyBuffer(q, b, upper.0, 100, 0, 29)),
            CL_MEM_COPY_OVERLAP,
            "overlap",
        );
        refused(
            enqueue!(&[], clEnqueueFillBuffer(q, b, host, 3, 0, 3)),
            CL_INVALID_VALUE,
            "power of two",
        );
        refused(
            enqueue!(&[], clEnqueueFillBuffer(q, b, host, 4, 2, 4)),
            CL_INVALID_VALUE,
            "multiples",
        );
        let rectangle = |origin: [usize; 3], region: [usize; 3], row, slice| {
            let (origin, region, zero) = (origin.as_ptr(), region.as_ptr(), [0_usize; 3]);
            enqueue!(
                &[],
                clEnqueueWriteBufferRect(
                    q,
                    b,
                    CL_TRUE,
                    origin,
                    zero.as_ptr(),
                    region,
                    row,
                    slice,
                    0,
                    0,
                    host
                )
            )
        };
        refused(rectangle([0, 0, 0], [4, 0, 1], 0, 0), CL_INVALID_VALUE, "empty");
        refused(rectangle([0, 0, 0], [4, 2, 1], 3, 0), CL_INVALID_VALUE, "row pitch 3");
        refused(rectangle([0, 0, 0], [4, 2, 2], 4, 4), CL_INVALID_VALUE, "slice pitch 4");
        refused(rectangle([13, 15, 0], [4, 1, 1], 16, 0), CL_INVALID_VALUE, "the end");
        refused(rectangle([0, 0, usize::MAX], [4, 2, 1], 0, 0), CL_INVALID_VALUE, "the end");
        refused(
            queue.map(&buffer, CL_MAP_READ | CL_MAP_WRITE_INVALIDATE_REGION, 0, 4, &[]),
            CL_INVALID_VALUE,
            "map flags",
        );
        refused(queue.unmap(&buffer, host.cast()), CL_INVALID_VALUE, "not a mapped pointer");
        refused::<()>(
            Err(cl!(clEnqueueMarkerWithWaitList(q, 1, null(), null_mut()))),
            CL_INVALID_EVENT_WAIT_LIST,
            "count is 1",
        );
        let hidden = buffer.part(CL_MEM_HOST_NO_ACCESS, 0, 4).unwrap();
        refused(queue.read(&hidden), CL_INVALID_OPERATION, "host read");
        refused(queue.write(&hidden, &[1]), CL_INVALID_OPERATION, "host write");
        refused(queue.map(&hidden, CL_MAP_READ, 0, 4, &[]), CL_INVALID_OPERATION, "host read");
        // OpenCL 3.0 has no error for a transfer of nothing.
        write(256, 0, host).unwrap();
        enqueue!(&[], clEnqueueCopyBuffer(q, b, b, 9, 9, 0)).unwrap();
        enqueue!(&[], clEnqueueFillBuffer(q, b, host, 1, 9, 0)).unwrap();
        assert_eq!(queue.read(&buffer), Ok(vec![7; 256]));
    })
    .run("");
}

#[test]
fn without_clang_the_log_and_doctor_name_the_packages_and_built_in_kernels_work() {
    let mut lab = Lab::with_program(|_| {
        let (context, device) = (Context::new(), devices()[0]);
        let (strings, lengths) =
            ([c"kernel void ".as_ptr(), c"f() {}, and not this".as_ptr()], [0, 6]);
        let program = Program(
            create!(clCreateProgramWithSource(context.0, 2, strings.as_ptr(), lengths.as_ptr()))
                .unwrap(),
        );
        assert_eq!(
            text(query!(clGetProgramInfo(program.0, CL_PROGRAM_SOURCE))),
            "kernel void f() {}"
        );
        let built = cl!(clBuildProgram(program.0, 0, null(), null(), None, null_mut()));
        refused::<()>(Err(built), CL_COMPILER_NOT_AVAILABLE, "clang");
        let log = text(query!(clGetProgramBuildInfo(program.0, device, CL_PROGRAM_BUILD_LOG)));
        assert_mentions(&log, &["clang-15", "llvm-spirv-15", "ALMACL_LLVM"]);
        refused(program.kernel("f"), CL_INVALID_PROGRAM_EXECUTABLE, "clang");
        let binary = create!(clCreateProgramWithBinary(
            context.0,
            1,
            &device,
            &1,
            &b"x".as_ptr(),
            null_mut()
        ));
        refused(binary, CL_INVALID_BINARY, "database");
        assert_eq!(context.check_doubling(&context.queue(0, 0)), Ok(()));
    });
    lab.set("ALMACL_LLVM", lab.path("nothing")).run("");
    assert_mentions(&lab.typed("doctor").succeeds().stdout, &["clang-15", "llvm-spirv-15"]);
}

#[test]
fn absent_features_are_refused_as_the_specification_says() {
    Lab::with_program(|_| {
        let context = Context::new();
        let (c, device, buffer) = (context.0, devices()[0], context.zeros(4));
        refused(
            create!(clCreateImage(c, 0, null(), null(), null_mut())),
            CL_INVALID_OPERATION,
            "images",
        );
        refused(
            create!(clCreateSampler(c, 0, CL_ADDRESS_NONE, CL_FILTER_NEAREST)),
            CL_INVALID_OPERATION,
            "samplers",
        );
        refused(create!(clCreatePipe(c, 0, 4, 4, null())), CL_INVALID_OPERATION, "pipes");
        refused(query!(clGetImageInfo(buffer.0, CL_IMAGE_WIDTH)), CL_INVALID_MEM_OBJECT, "images");
        assert_eq!(
            cl!(clCreateSubDevices(device, [0x1086, 1, 0].as_ptr(), 0, null_mut(), &mut 0)),
            CL_INVALID_VALUE
        );
        let mut formats = 9;
        ok!(clGetSupportedImageFormats(
            c,
            CL_MEM_READ_WRITE,
            CL_MEM_OBJECT_IMAGE2D,
            0,
            null_mut(),
            &mut formats
        ));
        assert_eq!(formats, 0);
    })
    .run("");
}
