//! Images and samplers on a companion, beside a board that has none.

use std::ffi::c_void;
use std::ptr::{null, null_mut};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use crate::support::host::*;
use crate::support::images::{RGBA, descriptor};
use crate::support::lab::Lab;
use crate::support::{COMPANIONS, assert_mentions, eventually};

const SOURCE: &str = "
    kernel void shift(read_only image2d_t from, write_only image2d_t to, sampler_t sampler) {
        int x = get_global_id(0);
        write_imageui(to, (int2)(x, 0), read_imageui(from, sampler, (int2)(x + 1, 0)));
    }
    kernel void peek(read_only image1d_buffer_t from, global uchar4 *to, sampler_t unused) {
        to[get_global_id(0)] = convert_uchar4(read_imageui(from, (int)get_global_id(0)));
    }";
const ORIGIN: [usize; 3] = [0; 3];
const TWO_PIXELS: [usize; 3] = [2, 1, 1];

/// Runs the test's program with each companion as device 0, and this board as device 1. The step is the
/// companion.
fn with_each(lab: &mut Lab, board: &str) -> [String; 2] {
    COMPANIONS.map(|companion| lab.boards(&format!("{board} {companion}")).run(companion))
}

fn sampler(context: &Context, addressing_mode: u32) -> cl_sampler {
    create!(clCreateSampler(context.0, CL_FALSE, addressing_mode, CL_FILTER_NEAREST)).unwrap()
}

fn shift(context: &Context, from: &Buffer, to: &Buffer) -> Kernel {
    let kernel = context.compiled(SOURCE).kernel_with("shift", &[from, to]);
    assert_eq!(kernel.set(2, sampler(context, CL_ADDRESS_CLAMP)), 0);
    kernel
}

fn copy_to_image(
    queue: &Queue,
    buffer: &Buffer,
    image: &Buffer,
    after: &[&Event],
) -> Result<Event, cl_int> {
    let (origin, region) = (ORIGIN.as_ptr(), TWO_PIXELS.as_ptr());
    enqueue!(after, clEnqueueCopyBufferToImage(queue.0, buffer.0, image.0, 0, origin, region))
}

fn map(queue: &Queue, image: &Buffer) -> Result<*mut c_void, cl_int> {
    let (origin, region) = (ORIGIN.as_ptr(), TWO_PIXELS.as_ptr());
    create!(clEnqueueMapImage(
        queue.0,
        image.0,
        CL_TRUE,
        CL_MAP_READ,
        origin,
        region,
        &mut 0,
        null_mut(),
        0,
        null(),
        null_mut()
    ))
}

fn fill(queue: &Queue, image: &Buffer, channel: u32) -> Result<Event, cl_int> {
    let (color, origin, region) = ([channel; 4], ORIGIN.as_ptr(), TWO_PIXELS.as_ptr());
    enqueue!(&[], clEnqueueFillImage(queue.0, image.0, color.as_ptr().cast(), origin, region))
}

#[test]
fn devices_images_and_samplers_describe_themselves() {
    let mut lab = Lab::with_program(|_| {
        let (context, all) = (Context::new(), devices());
        let ask = |device: usize, query| number(query!(clGetDeviceInfo(all[device], query)));
        assert_eq!([0, 1].map(|device| ask(device, CL_DEVICE_IMAGE_SUPPORT)), [1, 0]);
        assert!(
            ask(0, CL_DEVICE_IMAGE2D_MAX_WIDTH) >= 8192 && ask(0, CL_DEVICE_MAX_SAMPLERS) >= 16
        );
        let (mut formats, mut count) = ([[0_u32; 2]; 256], 0);
        let list = formats.as_mut_ptr().cast();
        ok!(clGetSupportedImageFormats(context.0, 0, CL_MEM_OBJECT_IMAGE2D, 256, list, &mut count));
        assert!(formats[..count as usize].contains(&[CL_BGRA, CL_UNORM_INT8]));

        let mut host = [0_u8; 192];
        let mut padded = descriptor(CL_MEM_OBJECT_IMAGE2D_ARRAY, [5, 3, 2]);
        (padded.image_row_pitch, padded.image_slice_pitch) = (24, 96);
        let image = context.try_image(CL_MEM_USE_HOST_PTR, &padded, host.as_mut_ptr()).unwrap();
        for (query, expected) in [
            (CL_IMAGE_FORMAT, u64::from(CL_UNSIGNED_INT8) << 32 | u64::from(CL_RGBA)),
            (CL_IMAGE_ELEMENT_SIZE, 4),
            (CL_IMAGE_ROW_PITCH, 24),
            (CL_IMAGE_SLICE_PITCH, 96),
            (CL_IMAGE_WIDTH, 5),
            (CL_IMAGE_HEIGHT, 3),
            (CL_IMAGE_DEPTH, 0),
            (CL_IMAGE_ARRAY_SIZE, 2),
        ] {
            assert_eq!(number(query!(clGetImageInfo(image.0, query))), expected, "{query:#x}");
        }
        let ask = |query| number(query!(clGetMemObjectInfo(image.0, query)));
        assert_eq!(ask(CL_MEM_TYPE), u64::from(CL_MEM_OBJECT_IMAGE2D_ARRAY));
        assert_eq!(ask(CL_MEM_HOST_PTR), host.as_ptr() as u64);

        let properties = [CL_SAMPLER_FILTER_MODE, CL_FILTER_LINEAR, 0].map(u64::from);
        let sampler =
            create!(clCreateSamplerWithProperties(context.0, properties.as_ptr())).unwrap();
        let answers =
            [CL_SAMPLER_NORMALIZED_COORDS, CL_SAMPLER_ADDRESSING_MODE, CL_SAMPLER_FILTER_MODE]
                .map(|query| number(query!(clGetSamplerInfo(sampler, query))) as u32);
        assert_eq!(answers, [CL_TRUE, CL_ADDRESS_CLAMP, CL_FILTER_LINEAR]);
        ok!(clReleaseSampler(sampler));
        assert_eq!(cl!(clRetainSampler(sampler)), CL_INVALID_SAMPLER);
    });
    with_each(&mut lab, "virtual");
}

#[test]
fn pixels_pass_from_a_board_through_a_sampler_and_back_in_the_order_of_their_events() {
    static DESTROYED: AtomicUsize = AtomicUsize::new(0);
    extern "C" fn count(_: cl_mem, _: *mut c_void) {
        DESTROYED.fetch_add(1, SeqCst);
    }
    let mut lab = Lab::with_program(|_| {
        let (context, companion) = Context::with_queue();
        let board = context.queue(1, 0);
        for (mode, edge) in
            [(CL_ADDRESS_CLAMP, [0; 4]), (CL_ADDRESS_CLAMP_TO_EDGE, [20, 24, 28, 32])]
        {
            let (bytes, gate) = (context.buffer(&[1, 2, 3, 4, 5, 6, 7, 8]), context.user_event());
            let (first, second) = (context.row_image(&[9; 8]), context.row_image(&[9; 8]));
            let (double, shift) =
                (context.kernel("pocl.add.i8", &[&bytes; 3]), shift(&context, &first, &second));
            let sampler = sampler(&context, mode);
            assert_eq!(shift.set(2, sampler), 0);

            let doubled = board.launch(&double, &[8], &[&gate]);
            copy_to_image(&companion, &bytes, &first, &[&doubled]).unwrap();
            companion.launch(&shift, &[2], &[]);
            let (origin, region) = (ORIGIN.as_ptr(), TWO_PIXELS.as_ptr());
            let back = enqueue!(
                &[],
                clEnqueueCopyImageToBuffer(companion.0, second.0, bytes.0, origin, region, 0)
            );
            board.launch(&double, &[8], &[&back.unwrap()]);

            // Pending commands keep what they use.
            ok!(clSetMemObjectDestructorCallback(first.0, Some(count), null_mut()));
            ok!(clReleaseSampler(sampler));
            drop((first, second));
            assert_eq!(DESTROYED.load(SeqCst), 0);
            gate.set(CL_COMPLETE);
            assert_eq!(board.read(&bytes), Ok([[20, 24, 28, 32], edge].concat()));
            eventually("the destructor", || DESTROYED.swap(0, SeqCst) == 1);
        }
    });
    with_each(&mut lab, "virtual");
}

#[test]
fn a_1d_buffer_image_has_the_bytes_that_a_board_has_written_to_its_buffer() {
    let mut lab = Lab::with_program(|step| {
        // PoCL 3.1 refuses such an image over a sub-buffer, and crashes when it fills one, also on its own.
        let is_pocl = step == COMPANIONS[0];
        let (context, companion) = Context::with_queue();
        let (board, out) = (context.queue(1, 0), context.zeros(8));
        let whole = context.buffer(&Vec::from_iter((0..136).map(|byte| byte % 100)));
        let part = whole.part(0, 128, 8).unwrap();
        let peek = context.compiled(SOURCE).kernel("peek").unwrap();
        for (buffer, expected) in
            [(&whole, [0, 2, 4, 6, 8, 10, 12, 14]), (&part, [56, 58, 60, 62, 64, 66, 68, 70])]
        {
            let mut described = descriptor(CL_MEM_OBJECT_IMAGE1D_BUFFER, TWO_PIXELS);
            described.buffer = buffer.0;
            let image = context.try_image(0, &described, null_mut()).unwrap();
            assert_eq!(number(query!(clGetImageInfo(image.0, CL_IMAGE_BUFFER))), buffer.0 as u64);
            let sampler = sampler(&context, CL_ADDRESS_NONE);
            assert_eq!([peek.set(0, image.0), peek.set(1, out.0), peek.set(2, sampler)], [0; 3]);
            let doubled = board.launch(&context.kernel("pocl.add.i8", &[buffer; 3]), &[8], &[]);
            companion.launch(&peek, &[2], &[&doubled]);
            assert_eq!(companion.read(&out), Ok(expected.into()));
            if is_pocl {
                return;
            }
            fill(&companion, &image, 77).unwrap().wait().unwrap();
            assert_eq!(board.read(buffer).unwrap()[..8], [77; 8]);
        }
        let expected =
            [vec![77; 8], Vec::from_iter((8..128).map(|byte| byte % 100)), vec![77; 8]].concat();
        assert_eq!(companion.read(&whole), Ok(expected));
    });
    with_each(&mut lab, "virtual");
}

#[test]
fn after_a_board_fails_no_image_downstream_passes_off_its_previous_frame() {
    let mut lab = Lab::with_program(|_| {
        let (context, companion) = Context::with_queue();
        let (input, sum) = (context.buffer(&[1; 8]), context.zeros(8));
        let (first, second) = (context.row_image(&[5; 8]), context.row_image(&[6; 8]));
        let add = context.kernel("pocl.add.i8", &[&input, &input, &sum]);
        assert!(context.queue(1, 0).launch(&add, &[8], &[]).wait().is_err());

        let shift = shift(&context, &first, &second);
        assert!(copy_to_image(&companion, &sum, &first, &[]).unwrap().wait().is_err());
        assert!(companion.launch(&shift, &[2], &[]).wait().is_err());
        for image in [&first, &second] {
            assert_eq!(companion.read_row(image), Err(CL_OUT_OF_RESOURCES));
            assert_eq!(map(&companion, image), Err(CL_OUT_OF_RESOURCES));
            assert_eq!(number(query!(clGetMemObjectInfo(image.0, CL_MEM_MAP_COUNT))), 0);
        }

        fill(&companion, &first, 7).unwrap();
        fill(&companion, &second, 8).unwrap();
        companion.launch(&shift, &[2], &[]);
        assert_eq!(companion.read_row(&second), Ok(vec![7, 7, 7, 7, 0, 0, 0, 0]));
    });
    for log in with_each(&mut lab, "virtual,protect=none,fault=fail") {
        assert_mentions(&log, &["lost in an earlier failure"]);
    }
}

#[test]
fn bad_calls_are_refused_with_the_specifications_errors_and_change_nothing() {
    let mut lab = Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        let (image, buffer, mut host) = (context.row_image(&[3; 8]), context.zeros(4), [0_u8; 64]);
        let plane = descriptor(CL_MEM_OBJECT_IMAGE2D, [2, 2, 1]);
        let over_buffer = cl_image_desc {
            buffer: buffer.0,
            ..descriptor(CL_MEM_OBJECT_IMAGE1D_BUFFER, TWO_PIXELS)
        };
        let like = |image_width, image_row_pitch| cl_image_desc {
            image_row_pitch,
            ..descriptor(CL_MEM_OBJECT_IMAGE2D, [image_width, 2, 1])
        };
        let (copied, host) = (CL_MEM_COPY_HOST_PTR, host.as_mut_ptr());
        for (flags, described, host, expected) in [
            (0, like(0, 0), null_mut(), CL_INVALID_IMAGE_SIZE),
            (0, like(usize::MAX, 0), null_mut(), CL_INVALID_IMAGE_SIZE),
            (0, like(2, 8), null_mut(), CL_INVALID_IMAGE_DESCRIPTOR),
            (copied, like(2, 4), host, CL_INVALID_IMAGE_DESCRIPTOR),
            (copied, like(2, 9), host, CL_INVALID_IMAGE_DESCRIPTOR),
            (copied, like(2, usize::MAX / 2 - 3), host, CL_INVALID_IMAGE_DESCRIPTOR),
            (copied, like(2, 0), null_mut(), CL_INVALID_HOST_PTR),
            (0, descriptor(CL_MEM_OBJECT_BUFFER, [1; 3]), null_mut(), CL_INVALID_IMAGE_DESCRIPTOR),
            (0, over_buffer, null_mut(), CL_INVALID_IMAGE_DESCRIPTOR),
            (0, cl_image_desc { buffer: buffer.0, ..like(1, 0) }, null_mut(), CL_INVALID_OPERATION),
        ] {
            assert_eq!(context.try_image(flags, &described, host).err(), Some(expected));
        }
        let of_format = |image_channel_order, image_channel_data_type| {
            let format = cl_image_format { image_channel_order, image_channel_data_type };
            create!(clCreateImage(context.0, 0, &format, &plane, null_mut())).map(Buffer)
        };
        assert_eq!(
            of_format(CL_R, CL_UNORM_SHORT_565).err(),
            Some(CL_INVALID_IMAGE_FORMAT_DESCRIPTOR)
        );
        assert_eq!(of_format(CL_RGB, CL_FLOAT).err(), Some(CL_IMAGE_FORMAT_NOT_SUPPORTED));

        let copy = |to: &Buffer, origin: [usize; 3], region: [usize; 3]| {
            let (from, origin, region) = (ORIGIN.as_ptr(), origin.as_ptr(), region.as_ptr());
            enqueue!(&[], clEnqueueCopyImage(queue.0, image.0, to.0, from, origin, region)).err()
        };
        let floats = of_format(CL_RGBA, CL_FLOAT).unwrap();
        assert_eq!(copy(&floats, ORIGIN, [1; 3]), Some(CL_IMAGE_FORMAT_MISMATCH));
        assert_eq!(copy(&image, ORIGIN, [1; 3]), Some(CL_MEM_COPY_OVERLAP));
        assert_eq!(copy(&buffer, ORIGIN, [1; 3]), Some(CL_INVALID_MEM_OBJECT));
        for (origin, region) in
            [([2, 0, 0], [1; 3]), ([usize::MAX, 0, 0], [1; 3]), (ORIGIN, [1, 1, 0])]
        {
            assert_eq!(copy(&image, origin, region), Some(CL_INVALID_VALUE));
        }
        assert_eq!(copy(&image, [1, 0, 0], [1; 3]), None);
        assert_eq!(copy_to_image(&queue, &buffer, &image, &[]).err(), Some(CL_INVALID_VALUE));
        assert_eq!(queue.write(&image, &[0]), Err(CL_INVALID_MEM_OBJECT));
        assert_eq!(queue.map(&image, CL_MAP_READ, 0, 1, &[]), Err(CL_INVALID_MEM_OBJECT));
        assert_eq!(image.part(0, 0, 4).err(), Some(CL_INVALID_MEM_OBJECT));

        let board = context.queue(1, 0);
        assert_eq!(board.read_row(&image), Err(CL_INVALID_OPERATION));
        assert_eq!(map(&board, &image), Err(CL_INVALID_OPERATION));
        assert_eq!(fill(&board, &image, 0).err(), Some(CL_INVALID_OPERATION));
        let migrated = enqueue!(&[], clEnqueueMigrateMemObjects(board.0, 1, &image.0, 0));
        assert_eq!(migrated.unwrap().wait(), Ok(()));
        assert_eq!(context.kernel("pocl.add.i8", &[]).set(0, image.0), CL_INVALID_MEM_OBJECT);

        let program = context.compiled(SOURCE);
        let (shift, peek) = (program.kernel("shift").unwrap(), program.kernel("peek").unwrap());
        let read_only = create!(clCreateImage2D(
            context.0,
            CL_MEM_READ_ONLY,
            &mut { RGBA },
            1,
            1,
            0,
            null_mut()
        ));
        assert_eq!(shift.set(1, read_only.unwrap()), CL_INVALID_ARG_VALUE);
        assert_eq!(shift.set(0, buffer.0), CL_INVALID_MEM_OBJECT);
        assert_eq!(shift.set(0, null::<u8>()), CL_INVALID_MEM_OBJECT);
        assert_eq!(shift.set(0, 0_u8), CL_INVALID_ARG_SIZE);
        assert_eq!(peek.set(2, buffer.0), CL_INVALID_SAMPLER);
        assert_eq!(
            create!(clCreateSampler(context.0, 0, 0, CL_FILTER_NEAREST)),
            Err(CL_INVALID_VALUE)
        );
        assert_eq!(queue.read_row(&image), Ok(vec![3; 8]));
    });
    with_each(&mut lab, "virtual");
}
