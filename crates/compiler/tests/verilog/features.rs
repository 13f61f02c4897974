//! Compares the hardware of `features.cl` with the interpreter.

use crate::bench::{Bench, Image};
use crate::case::{Case, range};
use crate::compile;
use crate::tools::Project;
use almacl_compiler::abi::{BoardArgument, BoardBuffer, Report};
use almacl_compiler::ir::{Kernel, Object};
use almacl_compiler::launch::{BadAccess, NdRange};
use almacl_compiler::verilog::{self, Design, Target};
use std::sync::LazyLock;

fn target(lanes: u32, unroll: u32, bus_bits: u32) -> Target {
    Target { lanes: Some(lanes), unroll: Some(unroll), bus_bits, ..Target::default() }
}

/// The kernels with these names, or all if there are none.
fn kernels(names: &[&str]) -> Vec<Kernel> {
    let mut kernels = compile("features.cl", include_str!("features.cl"));
    kernels.retain(|kernel| names.is_empty() || names.contains(&kernel.name.as_str()));
    kernels
}

fn image(names: &[&str], target: Target) -> Image {
    Image::new(kernels(names).into_iter().map(|kernel| (kernel, target)).collect(), 0)
}

/// A narrow bus makes tokens cross lines, and caches overflow, with little data.
static IMAGE: LazyLock<Image> = LazyLock::new(|| image(&[], target(4, 1, 128)));

fn start() -> Bench<'static> {
    IMAGE.start(20, 30)
}

fn stream(range: NdRange, shift: i32, count: i32) -> Case {
    let items = range.global_size[0] as usize;
    Case::new(range).random(2 * items, 1000).random(items, 1000).zeros(items).int(shift).int(count)
}

fn check_streams(bench: &mut Bench) {
    bench.check("stream", stream(NdRange::linear(1536, 256), 0, 1536));
    bench.check("stream", stream(NdRange::linear(90, 9), 3, 83));
    bench.check("stream", stream(NdRange::linear(7, 1), -2, 100));
    // The index passes 2^31 within a token, and its extension then jumps.
    bench.check("stream", stream(NdRange::linear(32, 16), i32::MAX - 1, 32));
    let across = NdRange { global_offset: [(1 << 32) - 3, 0, 0], ..NdRange::linear(8, 8) };
    bench.check("stream", stream(across, 0, -3));
    let in_place = Case::linear(64, 16).random(128, 99).random(64, 99).alias(1, 0);
    let mut in_place = in_place.int(0).int(64);
    in_place.launch.arguments[1] = BoardArgument::Buffer(BoardBuffer::NULL);
    bench.check("stream", in_place);
}

fn check_ids(bench: &mut Bench) {
    let mut grid = range([10, 6, 4], [5, 2, 2]);
    grid.global_offset = [(1 << 32) - 2, 7, 1];
    let case = Case::new(grid).zeros(4 * 240);
    bench.check("ids", case.clone());
    bench.check_slices("ids", case, &[Some(9..12), Some(0..1), Some(1..9)]);
    bench.check("ids", Case::new(range([1, 256, 1], [1, 256, 1])).zeros(4 * 256));
}

fn check_branches(bench: &mut Bench) {
    for (items, group_size, limit) in [(70, 35, 3), (8, 8, 0)] {
        let case = Case::linear(items, group_size).random(32, u32::MAX).zeros(35).zeros(140);
        bench.check("branches", case.int(limit));
    }
}

fn check_aliases(bench: &mut Bench) {
    let first = Case::linear(24, 12).random(100, 1000);
    bench.check("aliases", first.clone().random(100, 9).random(100, 9).int(1).int(3));
    bench.check("aliases", first.clone().alias(0, 0).alias(0, 0).int(1).int(3));
    bench.check("aliases", first.clone().random(100, 9).alias(1, 0).int(4).int(2));
    // The buffers share lines, and no word.
    bench.check("aliases", first.alias(0, 4).alias(0, 4).int(2).int(3));
    // These lines have few sets in the cache, so they are evicted and fetched again.
    let far = 511 * 4;
    let sparse = Case::linear(16, 16).random(16 * far, 99).random(16 * far, 99).zeros(16 * far);
    bench.check("aliases", sparse.int(far as i32).int(3));
}

fn check_rows(bench: &mut Bench) {
    for width in [0, 1, 8, 13] {
        let words = 20 * (width + 1);
        let first = Case::linear(20, 10).random(words, 30).random(20, 99);
        bench.check("rows", first.clone().zeros(words).random(20, 99).int(width as i32));
        // Each iteration reads what the one before it wrote.
        bench.check("rows", first.clone().alias(0, 4).random(20, 99).int(width as i32));
        bench.check("rows", first.zeros(words).alias(1, 0).int(width as i32));
    }
    // The last rows are read out of bounds, and then the last accumulator is written out of bounds.
    let short = Case::linear(8, 8).random(50, 30).zeros(8).zeros(80);
    bench.check("rows", short.clone().zeros(8).int(9));
    bench.check("rows", short.zeros(7).int(9));
}

fn check_nest(bench: &mut Bench) {
    // The larger launch has more tokens than the loop has tickets.
    for (items, group_size, rounds) in [(2400, 48, 0), (66, 11, 3)] {
        let case = Case::linear(items, group_size).random(items as usize + 2, u32::MAX);
        bench.check("nest", case.zeros(items as usize).int(rounds));
    }
}

fn check_barriers(bench: &mut Bench) {
    for (group_size, groups, bytes, count) in
        [(16, 12, 64, 187), (256, 2, 20_000, 300), (1, 9, 4, 9)]
    {
        let items = group_size * groups;
        let case = Case::linear(items, group_size).random(items as usize, 999).zeros(12);
        bench.check("reduce", case.local(bytes).int(count));
    }
}

fn check_atomics(bench: &mut Bench) {
    bench.check("atomics", Case::linear(120, 30).random(120, 1000).zeros(16).zeros(5));
    bench.check("wide_atomics", Case::linear(120, 30).random(240, u32::MAX).zeros(2 * 125));
}

fn check_arrays(bench: &mut Bench) {
    bench.check("arrays", Case::linear(120, 40).random(120, 130).zeros(1024).int(5));
}

#[test]
fn streams_match_the_interpreter() {
    check_streams(&mut start());
}

#[test]
fn work_item_functions_and_slices_match_the_interpreter() {
    check_ids(&mut start());
}

#[test]
fn divergent_loops_match_the_interpreter() {
    check_branches(&mut start());
}

#[test]
fn overlapping_buffers_match_the_interpreter() {
    check_aliases(&mut start());
    check_rows(&mut start());
}

#[test]
fn unrolled_loops_match_the_interpreter() {
    let image = image(&["rows", "aliases"], target(1, 4, 128));
    let mut bench = image.start(20, 30);
    check_rows(&mut bench);
    check_aliases(&mut bench);
}

#[test]
fn values_that_bypass_steps_match_the_interpreter() {
    let kernel = &kernels(&["nest"])[0];
    let design = Design::new(kernel, target(4, 1, 128)).unwrap();
    let files = verilog::region(&[(1, &design)], 0).unwrap();
    assert!(files.iter().any(|file| file.text.contains(".HasTickets(1'b1)")));
    check_nest(&mut start());
}

#[test]
fn conversions_from_few_bits_match_the_interpreter() {
    // Every byte occurs in each position, and each type's extremes do.
    let words =
        (0..256).map(|byte| byte * 0x0101_0101).chain([0x7FFF_8000, 0x8000_7FFF, 1 << 31, 1]);
    start().check("conversions", Case::linear(260, 52).words(words).zeros(4 * 260).zeros(2 * 260));
}

#[test]
fn barriers_match_the_interpreter() {
    check_barriers(&mut start());
}

#[test]
fn atomic_operations_match_the_interpreter() {
    check_atomics(&mut start());
}

#[test]
fn arrays_and_printf_match_the_interpreter() {
    check_arrays(&mut start());
}

#[test]
#[ignore = "long"]
fn every_feature_matches_with_other_lanes_and_buses() {
    for target in [target(1, 8, 64), target(2, 2, 256), target(16, 1, 512)] {
        let image = image(&[], target);
        for mut bench in [image.start(64, 0), image.start(3, 60)] {
            check_streams(&mut bench);
            check_ids(&mut bench);
            check_branches(&mut bench);
            check_aliases(&mut bench);
            check_rows(&mut bench);
            check_nest(&mut bench);
            check_barriers(&mut bench);
            check_atomics(&mut bench);
            check_arrays(&mut bench);
        }
    }
}

#[test]
fn yosys_finds_no_latch_loop_or_undriven_wire() {
    let mut kernels = kernels(&["atomics", "arrays"]);
    kernels.extend(compile("square.cl", "kernel void square(global float *x) { x[0] *= x[0]; }"));
    let planned: Vec<_> = kernels.iter().map(|kernel| (kernel, target(2, 1, 64))).collect();
    let project = Project::new(&planned);
    let cells = project.cells("hierarchy -check -top almaif_region; proc; check -assert");
    assert!(cells["$dff"] > 100 && !cells.keys().any(|cell| cell.contains("latch")), "{cells:?}");
}

#[test]
fn a_bad_access_is_reported_with_its_place() {
    let mut bench = start();
    let bad = |object, offset: i64| BadAccess { object: Object(object), offset: offset as u64 };
    let read = bench.check("stream", stream(NdRange::linear(8, 8), 0, 8));
    assert_eq!(read.report, Report::BadRead(bad(1, 4 * i64::from(u32::MAX))));

    let short = Case::linear(8, 8).zeros(16).zeros(8).zeros(6).int(0).int(7);
    let write = bench.check("stream", short.clone());
    assert_eq!(write.report, Report::BadWrite(bad(2, 24)));
    assert!(bench.memory(short.memory.len()) == short.memory);
    check_ids(&mut bench);
}

#[test]
fn an_endless_kernel_is_stopped_by_its_limit_or_a_reset() {
    let mut bench = start();
    let mut endless = Case::linear(8, 4).zeros(9);
    endless.launch.cycle_limit = 1000;
    let completion = bench.run("spin", &endless);
    assert_eq!((completion.succeeded, completion.report), (false, Report::TimedOut));
    assert!((1000..3000).contains(&completion.cycles));

    endless.launch.cycle_limit = 0;
    let packet = bench.prepare(bench.index("spin"), &endless, None);
    bench.submit(packet);
    assert_eq!(bench.ask("run 2000"), 0);
    bench.reset();
    bench.check("spin", Case::linear(8, 4).words([1; 9]));
}

#[test]
fn a_bad_packet_or_a_bus_error_fails_without_blaming_the_kernel() {
    let mut bench = start();
    let (index, case) = (bench.index("ids"), Case::linear(12, 4).zeros(48));
    bench.load(index, &case);
    let changes: [fn(&mut [u32; 16]); 5] = [
        |packet| packet[8] += 100,
        |packet| packet[0] ^= 0b1100,
        |packet| packet[12] = 3,
        |packet| packet[13] = 0,
        |packet| packet[13] = 3,
    ];
    for change in changes {
        let mut packet = bench.prepare(index, &case, Some(1..2));
        change(&mut packet);
        let completion = bench.complete(packet);
        assert_eq!((completion.succeeded, completion.report), (false, Report::Nothing));
    }
    for fault in ["fail-read", "fail-write"] {
        bench.ask(fault);
        let completion = bench.run("stream", &stream(NdRange::linear(8, 8), 0, 8));
        assert_eq!((completion.succeeded, completion.report), (false, Report::Nothing));
    }
    bench.check("ids", case);
}
