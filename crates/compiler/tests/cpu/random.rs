//! Random kernels must leave the same bytes in every implementation.

use crate::pocl::Pocl;
use crate::support::{Case, build, first_difference, load};
use almacl_compiler::cpu::CpuKernel;
use almacl_compiler::launch::{NdRange, Outcome};
use almacl_random_kernels::{Options, RandomKernel, generate};
use std::ops::Range;

/// The number of kernels that share one run of clang.
const BATCH: usize = 25;

fn case(random: &RandomKernel) -> Case {
    let wide = |sizes: [usize; 3]| sizes.map(|size| size as u64);
    let range = NdRange {
        dimensions: 3,
        global_offset: wide(random.offset),
        global_size: wide(random.global_size),
        local_size: wide(random.local_size),
    };
    Case { range, buffers: random.buffers.clone(), scalars: vec![random.scalar] }
}

/// Compares the machine code with the buffers that `reference` gives.
fn compare(
    seeds: Range<u64>,
    options: Options,
    reference: impl Fn(&RandomKernel, &CpuKernel) -> Vec<Vec<u8>>,
) {
    let mut failures = Vec::new();
    for seeds in seeds.collect::<Vec<u64>>().chunks(BATCH) {
        let batch: Vec<RandomKernel> = seeds.iter().map(|&seed| generate(seed, options)).collect();
        let kernels = build(&batch.iter().map(|random| random.source.as_str()).collect::<String>());
        assert_eq!(kernels.len(), batch.len());
        for kernel in kernels {
            let random = batch.iter().find(|random| random.name == kernel.name).unwrap();
            let kernel = load(kernel);
            let native = case(random).run(&kernel);
            assert_eq!(native.outcome, Outcome::default(), "{}", random.source);
            if let Some((buffer, byte)) =
                first_difference(&native.buffers, &reference(random, &kernel))
            {
                let size = random.local_size;
                println!(
                    "byte {byte} of buffer {buffer}, in groups of {size:?}:\n{}",
                    random.source
                );
                failures.push(random.name.clone());
            }
        }
    }
    assert!(failures.is_empty(), "these kernels gave other bytes: {failures:?}");
}

fn interpret(random: &RandomKernel, kernel: &CpuKernel) -> Vec<Vec<u8>> {
    case(random).interpret(kernel).buffers
}

fn compare_with_pocl(seeds: Range<u64>) {
    let pocl = Pocl::open();
    compare(seeds, Options::INTEGER, |random, _| pocl.run(random));
}

#[test]
fn kernels_agree_with_the_interpreter() {
    compare(0..150, Options::ALL, interpret);
}

#[test]
fn long_kernels_agree_with_the_interpreter() {
    compare(0..10, Options { statements: 150, ..Options::ALL }, interpret);
}

#[test]
fn integer_kernels_agree_with_pocl() {
    compare_with_pocl(0..12);
}

#[test]
#[ignore = "long"]
fn ten_thousand_kernels_agree_with_the_interpreter() {
    compare(150..10_150, Options::ALL, interpret);
}

#[test]
#[ignore = "long"]
fn hundreds_of_integer_kernels_agree_with_pocl() {
    compare_with_pocl(12..312);
}
