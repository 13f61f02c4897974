//! Programs, kernels and the rules for a launch. Every kernel's results are checked in `tests/python`.

use std::ptr::{null, null_mut};

use serde_json::json;

use crate::bad_calls::refused;
use crate::support::database::{Site, image};
use crate::support::host::*;
use crate::support::lab::Lab;

#[test]
fn a_kernel_reports_its_arguments_and_the_name_it_was_created_by() {
    Lab::with_program(|_| {
        let context = Context::new();
        let program = context.program(" pocl.canny.u8; pocl_add_i32 ;pocl.canny.u8;").unwrap();
        ok!(clBuildProgram(
            program.0,
            0,
            null(),
            c"-cl-fast-relaxed-math".as_ptr(),
            None,
            null_mut()
        ));
        assert_eq!(
            text(query!(clGetProgramInfo(program.0, CL_PROGRAM_KERNEL_NAMES))),
            "pocl.canny.u8;pocl_add_i32"
        );
        for name in ["pocl.add.i32", "pocl_add_i32", "pocl_canny_u8"] {
            let kernel = program.kernel(name).unwrap();
            assert_eq!(text(query!(clGetKernelInfo(kernel.0, CL_KERNEL_FUNCTION_NAME))), name);
        }
        let mut kernels = [null_mut(); 2];
        ok!(clCreateKernelsInProgram(program.0, 2, kernels.as_mut_ptr(), null_mut()));
        let [canny, _] = kernels.map(Kernel);
        let describe = |index| {
            [CL_KERNEL_ARG_TYPE_NAME, CL_KERNEL_ARG_NAME]
                .map(|id| text(query!(clGetKernelArgInfo(canny.0, index, id))))
                .join(" ")
        };
        assert_eq!(
            [0, 1, 2, 3].map(describe),
            ["uchar* in", "uchar* out", "ushort lower", "ushort upper"]
        );
        refused(program.kernel("pocl.mul.i32"), CL_INVALID_KERNEL_NAME, "pocl.mul.i32");
        refused(context.program("pocl.add.i32;pocl.add.i64"), CL_INVALID_VALUE, "pocl.add.i64");
        refused(context.program(""), CL_INVALID_VALUE, "no kernel is named");
    })
    .run("");
}

#[test]
fn arguments_are_taken_at_enqueue_and_copied_by_a_clone() {
    Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        let (source, targets) = (context.buffer(&[5]), [(); 3].map(|()| context.zeros(1)));
        let (kernel, gate) =
            (context.kernel("pocl.copy.i8", &[&source, &targets[0]]), context.user_event());
        queue.launch(&kernel, &[1], &[&gate]);
        kernel.set(1, targets[1].0);
        let clone = Kernel(create!(clCloneKernel(kernel.0)).unwrap());
        kernel.set(1, targets[2].0);
        enqueue!(&[], clEnqueueTask(queue.0, clone.0)).unwrap();
        gate.set(CL_COMPLETE);
        assert_eq!(targets.map(|target| queue.read(&target).unwrap()[0]), [5, 5, 0]);
    })
    .run_quietly("");
}

#[test]
fn a_threshold_has_two_bytes_or_four_with_garbage_above() {
    Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        // The Sobel magnitudes are 0, 200, 200, 0.
        let (picture, edges) = (context.buffer(&[0, 0, 50, 50]), context.zeros(4));
        let canny = context.kernel("pocl.canny.u8", &[&picture, &edges]);
        assert_eq!((canny.set(2, 199_u16), canny.set(3, 0xABCD_0000_u32 + 199)), (0, 0));
        queue.launch(&canny, &[4, 1], &[]);
        assert_eq!(queue.read(&edges), Ok(vec![0, 255, 255, 0]));
        assert_eq!((canny.set(2, 0xFFFF_0000_u32 + 199), canny.set(3, 200_u16)), (0, 0));
        queue.launch(&canny, &[4, 1], &[]);
        assert_eq!(queue.read(&edges), Ok(vec![0, 127, 127, 0]));
        refused::<()>(Err(canny.set(2, 1_u8)), CL_INVALID_ARG_SIZE, "`lower`");
        refused::<()>(Err(canny.set(4, 1_u16)), CL_INVALID_ARG_INDEX, "index 4");
    })
    .run("");
}

#[test]
fn a_launch_that_breaks_a_rule_is_refused_at_enqueue() {
    let lab = Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        let (a, b) = (context.buffer(&[1; 512]), context.buffer(&[2; 512]));
        let upper = a.part(0, 128, 384).unwrap();
        let (add, shifted) = (
            context.kernel("pocl.add.i32", &[&a, &a, &b]),
            context.kernel("pocl.add.i32", &[&a, &b, &upper]),
        );
        let (blur, blur_in_place) = (
            context.kernel("almacl.gaussian3x3.u8", &[&a, &b]),
            context.kernel("almacl.gaussian3x3.u8", &[&a, &a]),
        );
        let (sobel, fir) = (
            context.kernel("pocl.sobel3x3.u8", &[&a, &b, &b]),
            context.kernel("almacl.fir.i32", &[&a, &a, &b]),
        );
        let cases: [(&Kernel, [&[usize]; 3], cl_int, &str); 15] = [
            (
                &add,
                [&[], &[129], &[]],
                CL_INVALID_GLOBAL_WORK_SIZE,
                "needs 516 bytes of `a`, whose buffer has 512",
            ),
            (&add, [&[100], &[29], &[]], CL_INVALID_GLOBAL_WORK_SIZE, "516 bytes"),
            (&add, [&[usize::MAX], &[1], &[]], CL_INVALID_GLOBAL_WORK_SIZE, "of `a`"),
            (
                &add,
                [&[], &[usize::MAX, usize::MAX], &[]],
                CL_INVALID_GLOBAL_WORK_SIZE,
                "at most 4294967295",
            ),
            (&add, [&[1, 0], &[2, 2], &[]], CL_INVALID_GLOBAL_OFFSET, "[1, 0]"),
            (&add, [&[], &[1, 1, 1, 1], &[]], CL_INVALID_WORK_DIMENSION, "not 4"),
            (&add, [&[], &[10], &[3]], CL_INVALID_WORK_GROUP_SIZE, "does not divide"),
            (&add, [&[], &[10], &[0]], CL_INVALID_WORK_GROUP_SIZE, "[0]"),
            (&shifted, [&[], &[97], &[]], CL_INVALID_GLOBAL_WORK_SIZE, "`out`"),
            (&shifted, [&[], &[33], &[]], CL_MEM_COPY_OVERLAP, "`out` where it overlaps `a`"),
            (&blur, [&[], &[16], &[]], CL_INVALID_WORK_DIMENSION, "2-D"),
            (&blur, [&[0, 1], &[4, 4], &[]], CL_INVALID_GLOBAL_OFFSET, "element-wise"),
            (&blur_in_place, [&[], &[4, 4], &[]], CL_MEM_COPY_OVERLAP, "`out`"),
            (&sobel, [&[], &[4, 4], &[]], CL_MEM_COPY_OVERLAP, "`x` where it overlaps `y`"),
            (&fir, [&[], &[4], &[]], CL_INVALID_KERNEL_ARGS, "`count`"),
        ];
        for (kernel, sizes, code, words) in cases {
            refused(queue.try_launch(kernel, sizes, &[]), code, words);
        }
        refused::<()>(
            Err(fir.set(3, 65_u32)),
            CL_INVALID_ARG_VALUE,
            "takes 1 to 64 for `count`, but was given 65",
        );
        add.set(0, context.zeros(512).0);
        refused(queue.try_launch(&add, [&[], &[1], &[]], &[]), CL_INVALID_KERNEL_ARGS, "released");
        queue.launch(&blur, &[0, 4], &[]).wait().unwrap();
        assert_eq!((queue.read(&a), queue.read(&b)), (Ok(vec![1; 512]), Ok(vec![2; 512])));
    });
    lab.run("");
    assert_eq!(lab.traced("kernel").len(), 0);
}

#[test]
fn an_image_takes_only_launches_within_its_limits_and_an_inexact_one_is_a_last_resort() {
    const BLUR: (&str, u32) = ("almacl.gaussian3x3.u8", 0x102);
    let mut lab = Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        let (a, b) = (context.zeros(4096), context.zeros(4096));
        let (blur, fir) =
            (context.kernel(BLUR.0, &[&a, &b]), context.kernel("almacl.fir.i32", &[&a, &a, &b]));
        for size in [[8, 2], [24, 2], [8, 2]] {
            queue.launch(&blur, &size, &[]).wait().unwrap();
        }
        for (size, words) in
            [([72, 2], "the limit is"), ([12, 2], "multiple of 8"), ([8, 1], "at least 2")]
        {
            refused(
                queue.try_launch(&blur, [&[], &size, &[]], &[]),
                CL_INVALID_GLOBAL_WORK_SIZE,
                words,
            );
        }
        fir.set(3, 17_u32);
        refused(
            queue.try_launch(&fir, [&[], &[4], &[]], &[]),
            CL_INVALID_KERNEL_ARGS,
            "`count` is 17 and the limit is 16",
        );
    });
    let limited = |name, kernel, inexact, limits| {
        let mut image = image(name, &[kernel], json!({ "name": name }));
        (image.kernels[0].inexact, image.kernels[0].limits) =
            (inexact, serde_json::from_value(limits).unwrap());
        image
    };
    let images = vec![
        limited(
            "approximate",
            BLUR,
            true,
            json!({ "max_width": 64, "width_multiple": 8, "min_height": 2 }),
        ),
        limited(
            "narrow",
            BLUR,
            false,
            json!({ "max_width": 16, "width_multiple": 8, "min_height": 2 }),
        ),
        limited(
            "short",
            ("almacl.fir.i32", 0x100),
            false,
            json!({ "max_arguments": { "count": 16 } }),
        ),
    ];
    let _site = Site::new(&mut lab, images);
    lab.with("fallback=never,allow-inexact=true").run("");
    let ran_on: Vec<_> =
        lab.traced("kernel").iter().map(|event| event["args"]["image"].clone()).collect();
    assert_eq!(ran_on, ["narrow", "approximate", "narrow"]);
}
