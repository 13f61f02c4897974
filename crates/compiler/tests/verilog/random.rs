//! Compares the hardware of random kernels with the interpreter, under back-pressure.

use crate::bench::Image;
use crate::case::Case;
use crate::compile;
use almacl_compiler::launch::NdRange;
use almacl_compiler::verilog::Target;
use almacl_random_kernels::{Options, RandomKernel, generate};
use std::ops::Range;

/// Builds one image with a kernel for each seed.
fn check(seeds: Range<u64>, options: Options, lanes: u32, unroll: u32, bus_bits: u32) {
    let generated: Vec<RandomKernel> = seeds.map(|seed| generate(seed, options)).collect();
    let source: String = generated.iter().map(|kernel| kernel.source.as_str()).collect();
    let target = Target {
        lanes: Some(lanes),
        unroll: Some(unroll),
        bus_bits,
        luts: u64::MAX,
        ..Target::default()
    };
    let kernels = compile("random.cl", &source).into_iter().map(|kernel| (kernel, target));
    let image = Image::new(kernels.collect(), 0);
    let mut bench = image.start(12, 30);
    for kernel in generated {
        let wide = |sizes: [usize; 3]| sizes.map(|size| size as u64);
        let mut case = Case::new(NdRange {
            dimensions: 3,
            global_offset: wide(kernel.offset),
            global_size: wide(kernel.global_size),
            local_size: wide(kernel.local_size),
        });
        for buffer in &kernel.buffers {
            case = case.bytes(buffer);
        }
        bench.check(&kernel.name, case.int(kernel.scalar as i32));
    }
}

/// `ALMACL_SEEDS=FIRST..END` chooses the kernels. Each four of them share an image, and the images differ in their
/// lanes, their unrolling, their bus and whether they have floating point.
#[test]
#[ignore = "long"]
fn random_kernels_match_the_interpreter() {
    let seeds = std::env::var("ALMACL_SEEDS").unwrap_or_else(|_| "0..200".to_owned());
    let (first, end) = seeds.split_once("..").expect("ALMACL_SEEDS is like 0..200");
    let (first, end): (u64, u64) = (first.parse().unwrap(), end.parse().unwrap());
    for start in (first..end).step_by(4) {
        let (options, lanes, unroll, bus_bits) = match start / 4 % 5 {
            0 => (Options::INTEGER, 2, 2, 64),
            1 => (Options::ALL, 1, 1, 128),
            2 => (Options::INTEGER, 4, 1, 128),
            3 => (Options { doubles: false, ..Options::ALL }, 2, 1, 256),
            _ => (Options::INTEGER, 1, 2, 64),
        };
        check(start..end.min(start + 4), options, lanes, unroll, bus_bits);
        println!("the kernels up to seed {} match", end.min(start + 4) - 1);
    }
}

#[test]
fn a_few_random_kernels_match_the_interpreter() {
    check(1000..1001, Options { statements: 6, doubles: false, ..Options::ALL }, 2, 1, 64);
    check(1001..1003, Options { statements: 6, ..Options::INTEGER }, 1, 2, 64);
}
