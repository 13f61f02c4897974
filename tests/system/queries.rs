//! Every query answers, size first, with the size that the specification gives its type.

use std::ffi::c_void;
use std::ptr::null_mut;

use crate::support::host::*;
use crate::support::lab::{Lab, Process};

/// Checks consecutive queries against a letter each: `4` or `8` bytes, `z` a size_t or pointer,
/// `s` a string, `*` a list, `-` no such query.
#[track_caller]
fn check_sizes(
    first: u32,
    types: &str,
    call: impl Fn(u32, usize, *mut c_void, *mut usize) -> cl_int,
) {
    let query = |id| size_then_value(|room, value, size| call(id, room, value, size));
    for (id, kind) in (first..).zip(types.chars().filter(|kind| *kind != ' ')) {
        let size = query(id).map(|answer| answer.len());
        if let Ok(size @ 1..) = size {
            assert_eq!(
                call(id, size - 1, vec![0_u8; size].as_mut_ptr().cast(), null_mut()),
                CL_INVALID_VALUE,
                "{id:#x}"
            );
        }
        match kind {
            '4' => assert_eq!(size, Ok(4), "{id:#x}"),
            '8' => assert_eq!(size, Ok(8), "{id:#x}"),
            'z' => assert_eq!(size, Ok(size_of::<usize>()), "{id:#x}"),
            's' => assert_eq!(size, Ok(text(query(id)).len() + 1), "{id:#x}"),
            '*' => assert!(size.is_ok(), "{id:#x}"),
            _ => assert!(size.is_err(), "{id:#x}"),
        }
    }
}

#[test]
fn every_query_answers_with_the_size_of_its_type() {
    let lab = Lab::with_program(|_| {
        let (context, device) = (Context::new(), devices()[0]);
        let (queue, buffer) = (context.queue(0, CL_QUEUE_PROFILING_ENABLE), context.zeros(64));
        let program = context.program("pocl.copy.i8").unwrap();
        let (kernel, event) =
            (program.kernel("pocl.copy.i8").unwrap(), queue.fill(&buffer, 1, &[]));
        event.wait().unwrap();

        check_sizes(0x900, "sssss84*-", |id, room, value, size| {
            cl!(clGetPlatformInfo(platform(), id, room, value, size))
        });
        for (first, types) in [
            (0x1000, "8444 z*44 4444 4444"),
            (0x1010, "8zzz zz4z 4448 4488"),
            (0x1020, "8448 4z44 488s ssss"),
            (0x1030, "sz88 4444 4444 4s4s"),
            (0x1040, "zzz4 *8*4 4z44 4z84"),
            (0x1050, "4448 z444 444s 444-"),
            (0x1060, "***8 84*z 44-- ---*"),
            (0x1070, "84s-"),
        ] {
            check_sizes(first, types, |id, room, value, size| {
                cl!(clGetDeviceInfo(device, id, room, value, size))
            });
        }
        check_sizes(0x1080, "4z*4-", |id, room, value, size| {
            cl!(clGetContextInfo(context.0, id, room, value, size))
        });
        check_sizes(0x1090, "zz48 -z-- *-", |id, room, value, size| {
            cl!(clGetCommandQueueInfo(queue.0, id, room, value, size))
        });
        check_sizes(0x1100, "48zz 44zz z4*-", |id, room, value, size| {
            cl!(clGetMemObjectInfo(buffer.0, id, room, value, size))
        });
        check_sizes(0x1160, "4z4z szzz s*44 -", |id, room, value, size| {
            cl!(clGetProgramInfo(program.0, id, room, value, size))
        });
        check_sizes(0x1181, "4ss4 z-", |id, room, value, size| {
            cl!(clGetProgramBuildInfo(program.0, device, id, room, value, size))
        });
        check_sizes(0x1190, "s44z zs-", |id, room, value, size| {
            cl!(clGetKernelInfo(kernel.0, id, room, value, size))
        });
        check_sizes(0x1196, "44s8 s-", |id, room, value, size| {
            cl!(clGetKernelArgInfo(kernel.0, 1, id, room, value, size))
        });
        check_sizes(0x11B0, "z*8z 8*-", |id, room, value, size| {
            cl!(clGetKernelWorkGroupInfo(kernel.0, null_mut(), id, room, value, size))
        });
        check_sizes(0x11D0, "z444 z-", |id, room, value, size| {
            cl!(clGetEventInfo(event.0, id, room, value, size))
        });
        check_sizes(0x1280, "8888 8-", |id, room, value, size| {
            cl!(clGetEventProfilingInfo(event.0, id, room, value, size))
        });
    });
    lab.run("");
}

#[test]
fn devices_describe_their_boards() {
    let mut lab = Lab::with_program(|_| {
        let facts = |device| {
            [
                CL_DEVICE_TYPE,
                CL_DEVICE_MAX_COMPUTE_UNITS,
                CL_DEVICE_GLOBAL_MEM_SIZE,
                CL_DEVICE_ADDRESS_BITS,
            ]
            .map(|id| number(query!(clGetDeviceInfo(device, id))))
        };
        let all: Vec<_> = devices().into_iter().map(facts).collect();
        assert_eq!(
            all,
            [
                [CL_DEVICE_TYPE_ACCELERATOR, 2, 64 << 20, 64],
                [CL_DEVICE_TYPE_ACCELERATOR, 1, 1 << 30, 32]
            ]
        );
        assert!(text(query!(clGetDeviceInfo(devices()[0], CL_DEVICE_NAME))).contains("virtual"));
        for (device_type, expected) in [
            (CL_DEVICE_TYPE_ALL, (0, 2)),
            (CL_DEVICE_TYPE_ACCELERATOR, (0, 2)),
            (CL_DEVICE_TYPE_CUSTOM, (0, 2)),
            (CL_DEVICE_TYPE_DEFAULT, (0, 1)),
            (CL_DEVICE_TYPE_GPU | CL_DEVICE_TYPE_CPU, (CL_DEVICE_NOT_FOUND, 0)),
        ] {
            let mut count = 9;
            assert_eq!(
                (cl!(clGetDeviceIDs(platform(), device_type, 0, null_mut(), &mut count)), count),
                expected
            );
        }
    });
    lab.boards("virtual,regions=2,memory=64MiB virtual,dialect=afocl").run_quietly("");
}

#[test]
fn clinfo_has_no_failed_query() {
    let lab = Lab::new();
    for arguments in [&[][..], &["--raw"]] {
        let run = Process::start(lab.command("clinfo").args(arguments)).wait().succeeds();
        assert!(run.stdout.contains("almacl.wordcount.u8"));
        // clinfo puts each failure in angle brackets.
        assert!(!run.stdout.contains('<'), "{}", run.stdout);
        assert_eq!(run.stderr, "");
    }
}
