//! Generates the two SystemVerilog packages from the driver's constants, so that each number has one
//! source. The test fails if a package is out of date, and rewrites it when ALMACL_REWRITE=1 is set.

use std::f64::consts::TAU;
use std::path::Path;
use std::{env, fs};

use almacl::boards::rtl::WINDOW_BITS;
use almaif::wire::register::{self, at};
use almaif::wire::{Record, guard, header, queue};

use crate::design::{ADDRESS_BITS, LOCAL_START};

const NOTICE: &str = "// Written by crates/hwgen/src/packages.rs. Do not edit.";

fn almaif() -> String {
    let numbers = [
        ("AddressWidth", ADDRESS_BITS as u64),
        ("WindowBits", WINDOW_BITS.into()),
        ("LocalStart", LOCAL_START),
        ("ControlSize", register::SPACE),
        ("Version", register::VERSION.into()),
        ("RegStatus", register::STATUS),
        ("RegCycles", register::CYCLES),
        ("RegCommand", register::COMMAND),
        ("RegVersion", at::VERSION),
        ("RegCores", at::CORES),
        ("RegControlSize", at::CONTROL_SIZE),
        ("RegQueueSize", at::QUEUE_SIZE),
        ("RegQueueStart", at::QUEUE_START),
        ("RegDataSize", at::DATA_SIZE),
        ("RegDataStart", at::DATA_START),
        ("RegFeatures", at::FEATURES),
        ("RegPointerSize", at::POINTER_SIZE),
        ("RegImage", register::IMAGE_ID),
        ("RegProgress", register::PROGRESS),
        ("GuardStart", guard::START),
        ("GuardMagic", guard::MAGIC.into()),
        ("GuardWritable", guard::WRITABLE - guard::START),
        ("GuardAllowed", guard::ALLOWED - guard::START),
        ("GuardRanges", guard::RANGES - guard::START),
        ("GuardRangeCount", guard::RANGE_COUNT as u64),
        ("CommandReset", register::COMMAND_RESET.into()),
        ("CommandRun", register::COMMAND_RUN.into()),
        ("CommandPause", register::COMMAND_PAUSE.into()),
        ("FeatureBusMaster", register::FEATURE_BUS_MASTER),
        (
            "FeaturesHigh",
            (register::FEATURE_SLICES | register::FEATURE_IMAGE_ID | register::FEATURE_PROGRESS)
                >> 32,
        ),
        ("PacketSize", queue::PACKET_SIZE),
        ("PacketSignals", 4 * queue::SIGNAL_WORDS.start as u64),
        ("PacketSignalsEnd", 4 * queue::SIGNAL_WORDS.end as u64),
        ("PacketGrid", 4 * queue::GRID_WORD as u64),
        ("PacketKernel", 4 * queue::KERNEL_WORD as u64),
        ("PacketArguments", 4 * queue::ARGUMENTS_WORD as u64),
        ("PacketSlice", 4 * queue::SLICE_WORD as u64),
        ("PacketRecord", 4 * queue::RECORD_WORD as u64),
        ("QueueReadIndex", queue::READ_INDEX),
        ("HeaderInvalid", header::INVALID.into()),
        ("HeaderDispatch", header::DISPATCH.into()),
        ("HeaderBarrier", header::BARRIER_AND.into()),
        ("HeaderSliced", header::SLICED.into()),
        ("RecordStart", 4 * Record::START_WORD as u64),
        ("RecordFinish", 4 * Record::FINISH_WORD as u64),
        ("RecordSuccess", Record::SUCCESS.into()),
        ("RecordFailure", Record::FAILURE.into()),
    ];
    let mut lines = String::new();
    for (name, value) in numbers {
        lines += &format!("  localparam int {name} = 'h{value:X};\n");
    }
    format!(
        "{NOTICE}\npackage almaif_pkg;\n  // Not every design uses them all.\n  // verilator lint_off UNUSEDPARAM\n{lines}  // verilator lint_on UNUSEDPARAM\nendpackage\n"
    )
}

/// Generates `phase_pkg`. For each angle at which the phase changes, it holds the simplest vector that
/// lies between the two nearest 16-bit vectors. That vector is found by descending the Stern-Brocot tree.
fn phase() -> String {
    let direction = |step: u32| {
        let (sine, cosine) = (f64::from(step) * TAU / 255.0).sin_cos();
        let (mut below, mut above) = ((1, 0), (0, 1));
        loop {
            let (x, y): (i32, i32) = (below.0 + above.0, below.1 + above.1);
            if x.max(y) > 1 << 15 {
                return format!("    {}18'sd{x}, 18'sd{y}", if cosine < 0.0 { "-" } else { "" });
            }
            if f64::from(y) * cosine.abs() < f64::from(x) * sine {
                below = (x, y);
            } else {
                above = (x, y);
            }
        }
    };
    let directions = (1..=127).rev().map(direction).collect::<Vec<_>>().join(",\n");
    format!(
        "{NOTICE}\npackage phase_pkg;\n  // The x and y of the steps 127 down to 1.\n  localparam logic [127*36-1:0] Directions = {{\n{directions}\n  }};\nendpackage\n"
    )
}

#[test]
fn the_packages_are_up_to_date() {
    for (file, text) in [("cells/almaif_pkg.sv", almaif()), ("datapaths/phase_pkg.sv", phase())] {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../almaif-rtl").join(file);
        if env::var_os("ALMACL_REWRITE").is_some() {
            fs::write(&path, &text).unwrap();
        }
        assert!(
            fs::read_to_string(path).unwrap() == text,
            "run `ALMACL_REWRITE=1 cargo test packages` to renew {file}"
        );
    }
}
