//! Holds the speed and the area of `targets.cl`, with the default target and 64 cycles of memory latency.

use crate::bench::{Bench, Image};
use crate::case::{Case, range};
use crate::compile;
use crate::tools::Project;
use almacl_compiler::ir::Kernel;
use almacl_compiler::verilog::{Design, Report, Target};

const ITEMS: usize = 1 << 17;

pub fn kernel(name: &str) -> Kernel {
    let mut kernels = compile("targets.cl", include_str!("targets.cl")).into_iter();
    kernels.find(|kernel| kernel.name == name).unwrap()
}

fn report(kernel: &Kernel) -> Report {
    Design::new(kernel, Target::default()).unwrap().report()
}

/// Checks a launch against the interpreter, and that it does at least `least` units of `work` in a cycle.
fn hold(name: &str, case: Case, work: usize, least: f64) {
    hold_on(&mut image(name).start(64, 0), name, case, work, least);
}

fn image(name: &str) -> Image {
    Image::new(vec![(kernel(name), Target::default())], 1)
}

fn hold_on(bench: &mut Bench, name: &str, case: Case, work: usize, least: f64) {
    let Report { lanes, unroll, luts, .. } = report(&kernel(name));
    let cycles = bench.check(name, case).cycles;
    let rate = work as f64 / cycles as f64;
    println!(
        "{name}: {rate:.2} a cycle, in {cycles} cycles, with {lanes} lanes, {unroll} copies and about {luts} LUTs"
    );
    assert!(rate >= least, "{name} does {rate} a cycle");
}

fn items() -> Case {
    Case::linear(ITEMS as u64, 256)
}

#[test]
#[ignore = "long"]
fn vector_addition_does_7_items_a_cycle() {
    hold("add", items().random(ITEMS, 1 << 30).random(ITEMS, 1 << 30).zeros(ITEMS), ITEMS, 7.0);
    let floats = items().floats(ITEMS).floats(ITEMS).alias(0, 0).int(ITEMS as i32);
    hold("add_floats", floats, ITEMS, 7.0);
}

#[test]
#[ignore = "long"]
fn vector_addition_on_one_bus_does_4_8_items_a_cycle() {
    let image = image("add");
    let mut bench = image.start(64, 0);
    bench.ask("one-bus");
    let case = items().random(ITEMS, 1 << 30).random(ITEMS, 1 << 30).zeros(ITEMS);
    hold_on(&mut bench, "add", case, ITEMS, 4.8);
}

#[test]
#[ignore = "long"]
fn an_11_tap_filter_takes_2_cycles_a_sample() {
    hold("fir", items().random(ITEMS + 10, 999).random(11, 99).zeros(ITEMS).int(11), ITEMS, 0.5);
}

#[test]
#[ignore = "long"]
fn a_3x3_convolution_does_2_pixels_a_cycle() {
    let case = Case::new(range([512, 256, 1], [32, 8, 1])).floats(ITEMS).zeros(ITEMS);
    hold("convolution", case.int(256).int(512), ITEMS, 2.0);
}

#[test]
#[ignore = "long"]
fn gemm_does_8_multiply_adds_a_cycle() {
    let case = Case::new(range([128, 128, 1], [32, 8, 1])).floats(1 << 14).floats(1 << 14);
    hold("gemm", case.floats(1 << 14).float(1.5).float(0.75).int(128), 1 << 21, 8.0);
}

#[test]
#[ignore = "long"]
fn a_tree_reduction_does_half_an_item_a_cycle() {
    hold("reduction", items().random(ITEMS, 999).zeros(ITEMS / 256).local(1024), ITEMS, 0.5);
}

#[test]
#[ignore = "long"]
fn a_histogram_does_half_an_item_a_cycle() {
    hold("histogram", items().random(ITEMS, u32::MAX).zeros(256), ITEMS, 0.5);
}

#[test]
#[ignore = "long"]
fn a_gather_from_16_mib_does_half_an_item_a_cycle() {
    let case = items().random(ITEMS, 1 << 22).random(1 << 22, u32::MAX).zeros(ITEMS);
    hold("gather", case, ITEMS, 0.5);
}

#[test]
#[ignore = "long"]
fn a_transposition_does_most_of_an_item_a_cycle() {
    let case = Case::new(range([512, 256, 1], [16, 16, 1])).floats(ITEMS).zeros(ITEMS);
    hold("transposition", case.int(256).int(512), ITEMS, 0.9);
}

#[test]
#[ignore = "long"]
fn a_matrix_times_a_vector_does_4_multiply_adds_a_cycle_in_either_layout() {
    for name in ["product_by_rows", "product_by_columns"] {
        let case = Case::linear(1024, 256).floats(1 << 20).floats(1024).floats(1024);
        hold(name, case.int(1024), 1 << 20, 4.0);
    }
}

#[test]
#[ignore = "long"]
fn a_stencil_with_clamped_edges_does_2_pixels_a_cycle() {
    let case = Case::new(range([512, 256, 1], [32, 8, 1])).random(ITEMS, 999).zeros(ITEMS);
    hold("stencil", case.int(256).int(512), ITEMS, 2.0);
}

#[test]
#[ignore = "long"]
fn an_n_body_loop_does_4_interactions_a_cycle() {
    hold("bodies", Case::linear(2048, 256).floats(4 * 2048).zeros(4 * 2048).int(64), ITEMS, 4.0);
}

#[test]
#[ignore = "long"]
fn a_divergent_loop_does_4_iterations_a_cycle() {
    let mut iterations = 0;
    for mut number in 1..=1u64 << 14 {
        while number != 1 {
            number = if number % 2 == 0 { number / 2 } else { 3 * number + 1 };
            iterations += 1;
        }
    }
    hold("collatz", Case::linear(1 << 14, 256).zeros(1 << 14), iterations, 4.0);
}

#[test]
#[ignore = "long"]
fn atomic_additions_to_one_place_take_a_cycle_each() {
    hold("atomic_sum", items().random(ITEMS, 999).zeros(1), ITEMS, 0.9);
}

/// The LUTs of a region with only this kernel, counting those that are memories.
fn synthesized_luts(name: &str) -> u64 {
    let kernel = kernel(name);
    let project = Project::new(&[(&kernel, Target::default())]);
    let cells = project.cells("synth_xilinx -noiopad -flatten -top almaif_region");
    let mut luts = 0;
    for (cell, count) in &cells {
        luts += count
            * match cell.as_str() {
                "INV" | "SRL16E" | "SRLC32E" => 1,
                "RAM32X1D" | "RAM64X1D" | "RAM128X1S" => 2,
                "RAM32M" | "RAM64M" | "RAM128X1D" | "RAM256X1S" => 4,
                "RAMB18E1" | "RAMB36E1" => 0,
                other => {
                    assert!(!other.starts_with("RAM"), "{other} is not counted");
                    u64::from(other.starts_with("LUT"))
                }
            };
    }
    println!("{name}: {luts} LUTs, estimated {}; {cells:?}", report(&kernel).luts);
    luts
}

#[test]
#[ignore = "long"]
fn vector_addition_takes_under_10000_luts() {
    assert!(synthesized_luts("add") < 10_000);
}

#[test]
fn the_report_names_the_patterns_and_the_limit() {
    let filter = report(&kernel("fir"));
    let patterns: Vec<_> =
        filter.accesses.iter().map(|it| (it.name.as_str(), it.pattern.as_str())).collect();
    assert_eq!(patterns, [("taps", "uniform"), ("samples", "consecutive"), ("out", "consecutive")]);
    assert_eq!(filter.per_iteration_of.as_deref(), Some("targets.cl:15"));

    let add = report(&kernel("add"));
    assert_eq!((add.lanes, add.cycles_per_item, add.limit), (8, 0.125, "reads on the memory bus"));
    let gather = report(&kernel("gather"));
    assert_eq!(gather.accesses[1].pattern, "scattered");
    assert_eq!(gather.limiting_line.as_deref(), Some("targets.cl:59"));

    let rows = report(&kernel("product_by_rows"));
    let patterns: Vec<_> = rows.accesses.iter().map(|it| it.pattern.as_str()).collect();
    assert_eq!((rows.lanes, rows.unroll, filter.unroll), (1, 8, 1));
    assert_eq!(patterns, ["scattered", "uniform", "accumulator", "accumulator"]);
}
