//! Seeded random commands on every type of image, against arrays of pixels. Two companions share the
//! images, so their pixels also move between devices in every shape.

use std::ptr::null_mut;

use fastrand::Rng;

use crate::support::COMPANIONS;
use crate::support::host::*;
use crate::support::images::descriptor;
use crate::support::lab::Lab;

const STEPS: usize = 150;

/// Each type of image, with its size, its kernel, and the axis along which its slice pitch counts.
const TYPES: [(u32, [usize; 3], &str, Option<usize>); 6] = [
    (CL_MEM_OBJECT_IMAGE1D, [7, 1, 1], "flip_image1d_t", None),
    (CL_MEM_OBJECT_IMAGE1D_BUFFER, [7, 1, 1], "flip_image1d_buffer_t", None),
    (CL_MEM_OBJECT_IMAGE1D_ARRAY, [5, 3, 1], "flip_image1d_array_t", Some(1)),
    (CL_MEM_OBJECT_IMAGE2D, [5, 4, 1], "flip_image2d_t", None),
    (CL_MEM_OBJECT_IMAGE2D_ARRAY, [3, 4, 2], "flip_image2d_array_t", Some(2)),
    (CL_MEM_OBJECT_IMAGE3D, [3, 2, 4], "flip_image3d_t", Some(2)),
];

const SOURCE: &str = "
    #pragma OPENCL EXTENSION cl_khr_3d_image_writes : enable
    #define FLIP(type, at) kernel void flip_##type(read_only type from, write_only type to) { \\
        int x = get_global_id(0), y = get_global_id(1), z = get_global_id(2); \\
        write_imageui(to, at, 255 - read_imageui(from, at)); }
    FLIP(image1d_t, x)
    FLIP(image1d_buffer_t, x)
    FLIP(image1d_array_t, ((int2)(x, y)))
    FLIP(image2d_t, ((int2)(x, y)))
    FLIP(image2d_array_t, ((int4)(x, y, z, 0)))
    FLIP(image3d_t, ((int4)(x, y, z, 0)))";

/// The index of each pixel of a box, where these are the pixels between rows and between slices.
fn indices(origin: [usize; 3], region: [usize; 3], [row, slice]: [usize; 2]) -> Vec<usize> {
    let mut all = Vec::new();
    for z in origin[2]..origin[2] + region[2] {
        for y in origin[1]..origin[1] + region[1] {
            all.extend((origin[0]..origin[0] + region[0]).map(|x| x + y * row + z * slice));
        }
    }
    all
}

/// A box of pixels in the host's memory, with random padding and contents.
struct HostBox {
    pixels: Vec<u32>,
    indices: Vec<usize>,
    /// In bytes, as OpenCL takes them.
    pitches: [usize; 2],
}

struct Model {
    image: Buffer,
    pixels: Vec<u32>,
    /// The image may use this in place, so it is dropped later.
    _host: HostBox,
}

struct Trial {
    rng: Rng,
    image_type: u32,
    size: [usize; 3],
    slice_axis: Option<usize>,
}

impl Trial {
    fn origin_for(&mut self, region: [usize; 3]) -> [usize; 3] {
        [0, 1, 2].map(|axis| self.rng.usize(..=self.size[axis] - region[axis]))
    }

    fn in_image(&self, origin: [usize; 3], region: [usize; 3]) -> Vec<usize> {
        indices(origin, region, [self.size[0], self.size[0] * self.size[1]])
    }

    /// The indices of a box at the start of host memory that has these pitches in bytes.
    fn on_host(&self, region: [usize; 3], [row, slice]: [usize; 2]) -> Vec<usize> {
        let second = if self.slice_axis == Some(1) { slice } else { row };
        indices([0; 3], region, [second / 4, slice / 4])
    }

    fn host_box(&mut self, region: [usize; 3]) -> HostBox {
        let row = 4 * (region[0] + self.rng.usize(..2));
        let rows = if self.slice_axis == Some(1) { 1 } else { region[1] };
        let slice = if self.slice_axis.is_some() { row * (rows + self.rng.usize(..2)) } else { 0 };
        let pixels = Vec::from_iter((0..200).map(|_| self.rng.u32(..)));
        HostBox { pixels, indices: self.on_host(region, [row, slice]), pitches: [row, slice] }
    }

    fn model(&mut self, context: &Context, flags: u64) -> Model {
        let (mut host, mut described) =
            (self.host_box(self.size), descriptor(self.image_type, self.size));
        let given = |&index: &usize| if flags == 0 { 0 } else { host.pixels[index] };
        let pixels = host.indices.iter().map(given).collect();
        let start = if flags == 0 { null_mut() } else { host.pixels.as_mut_ptr().cast() };
        let image = if self.image_type == CL_MEM_OBJECT_IMAGE1D_BUFFER {
            let buffer = context.try_buffer(flags, 64, start).unwrap();
            described.buffer = buffer.0;
            context.try_image(0, &described, null_mut())
        } else {
            if flags != 0 {
                [described.image_row_pitch, described.image_slice_pitch] = host.pitches;
            }
            context.try_image(flags, &described, start)
        };
        Model { image: image.unwrap(), pixels, _host: host }
    }

    #[rustfmt::skip]
    fn check(&mut self, queue: &Queue, model: &Model, origin: [usize; 3], region: [usize; 3]) {
        let mut host = self.host_box(region);
        let mut expected = host.pixels.clone();
        for (&to, from) in host.indices.iter().zip(self.in_image(origin, region)) {
            expected[to] = model.pixels[from];
        }
        enqueue!(&[], clEnqueueReadImage(
            queue.0, model.image.0, CL_TRUE, origin.as_ptr(), region.as_ptr(),
            host.pitches[0], host.pitches[1], host.pixels.as_mut_ptr().cast()
        )).unwrap();
        assert_eq!(host.pixels, expected, "{region:?} at {origin:?}");
    }

    /// One random command that changes `target`, or only looks at it.
    #[rustfmt::skip]
    fn step(&mut self, context: &Context, queue: &Queue, flip: &Kernel, source: &Model, target: &mut Model) {
        let region = self.size.map(|size| self.rng.usize(1..=size + 1).min(size));
        let (from, to) = (self.origin_for(region), self.origin_for(region));
        let (read, written) = (self.in_image(from, region), self.in_image(to, region));
        let mut values = Vec::from_iter(read.iter().map(|&index| source.pixels[index]));
        let image = target.image.0;
        match self.rng.usize(..8) {
            0 => {
                let host = self.host_box(region);
                values = host.indices.iter().map(|&index| host.pixels[index]).collect();
                enqueue!(&[], clEnqueueWriteImage(
                    queue.0, image, CL_TRUE, to.as_ptr(), region.as_ptr(),
                    host.pitches[0], host.pitches[1], host.pixels.as_ptr().cast()
                )).unwrap();
            }
            // PoCL 3.1 crashes when it fills a 1D buffer image, also on its own.
            1 if self.image_type != CL_MEM_OBJECT_IMAGE1D_BUFFER => {
                values.fill(self.rng.u32(..));
                let color = values[0].to_ne_bytes().map(u32::from);
                enqueue!(&[], clEnqueueFillImage(
                    queue.0, image, color.as_ptr().cast(), to.as_ptr(), region.as_ptr()
                )).unwrap();
            }
            2 => {
                enqueue!(&[], clEnqueueCopyImage(
                    queue.0, source.image.0, image, from.as_ptr(), to.as_ptr(), region.as_ptr()
                )).unwrap();
            }
            3 => {
                let buffer = context.zeros(128 + 8 + 4 * values.len());
                let part = buffer.part(0, 128, 8 + 4 * values.len()).unwrap();
                enqueue!(&[], clEnqueueCopyImageToBuffer(
                    queue.0, source.image.0, part.0, from.as_ptr(), region.as_ptr(), 8
                )).unwrap();
                let packed = Vec::from_iter(values.iter().flat_map(|pixel| pixel.to_ne_bytes()));
                assert_eq!(queue.read(&buffer), Ok([vec![0; 136], packed].concat()));
                enqueue!(&[], clEnqueueCopyBufferToImage(
                    queue.0, part.0, image, 8, to.as_ptr(), region.as_ptr()
                )).unwrap();
            }
            4 => {
                let flags = self.rng.choice([CL_MAP_WRITE, CL_MAP_WRITE_INVALIDATE_REGION]).unwrap();
                let (mut row, mut slice) = (0, 0);
                let mapped = create!(clEnqueueMapImage(
                    queue.0, image, CL_TRUE, flags, to.as_ptr(), region.as_ptr(), &mut row, &mut slice,
                    0, std::ptr::null(), null_mut()
                )).unwrap().cast::<u32>();
                for (at, index) in self.on_host(region, [row, slice]).into_iter().enumerate() {
                    let before = cl!(mapped.add(index).replace(values[at]));
                    assert!(flags != CL_MAP_WRITE || before == target.pixels[written[at]]);
                }
                queue.unmap(&target.image, mapped.cast()).unwrap();
            }
            5 => {
                assert_eq!([flip.set(0, source.image.0), flip.set(1, image)], [0, 0]);
                queue.try_launch(flip, [&to, &region, &[1, 1, 1]], &[]).unwrap();
                values = written.iter().map(|&index| !source.pixels[index]).collect();
            }
            6 => {
                let flags = self.rng.choice([0, CL_MIGRATE_MEM_OBJECT_HOST]).unwrap();
                enqueue!(&[], clEnqueueMigrateMemObjects(queue.0, 1, &image, flags)).unwrap();
                return;
            }
            _ => return self.check(queue, target, to, region),
        }
        for (index, value) in written.into_iter().zip(values) {
            target.pixels[index] = value;
        }
    }
}

#[test]
fn random_commands_on_every_type_of_image_match_an_array_of_pixels() {
    let mut lab = Lab::with_program(|_| {
        let context = Context::new();
        let (program, queues) = (context.compiled(SOURCE), [0, 1].map(|it| context.queue(it, 0)));
        for (image_type, size, kernel, slice_axis) in TYPES {
            let flip = program.kernel(kernel).unwrap();
            let mut trial =
                Trial { rng: Rng::with_seed(image_type.into()), image_type, size, slice_axis };
            let mut models =
                [0, CL_MEM_COPY_HOST_PTR, CL_MEM_USE_HOST_PTR].map(|it| trial.model(&context, it));
            for step in 0..STEPS {
                eprintln!("{kernel}, step {step}");
                trial.rng.shuffle(&mut models);
                let ([source, target, _], queue) = (&mut models, &queues[trial.rng.usize(..2)]);
                trial.step(&context, queue, &flip, source, target);
                assert_eq!(queue.finish(), 0);
            }
            for (model, queue) in models.iter().zip(queues.iter().cycle()) {
                trial.check(queue, model, [0; 3], size);
            }
        }
    });
    lab.boards(&format!("virtual {}", COMPANIONS.join(" "))).run("");
}
