//! Generates the two SystemVerilog packages from the driver's constants, so that each number has one
//! source. The test fails if a package is out of date, and rewrites it when ALMACL_REWRITE=1 is set.

use std::f64::consts::TAU;
use std::path::Path;
use std::{env, fs};

use almacl::boards::rtl::WINDOW_BITS;
use almaif::wire::register::{self, at};
use almaif::wire::{Record, guard, header, queue};

use crate::design::{ADDRESS_BITS, FIRMWARE_START, LOCAL_START};
use crate::isa::{FIRMWARE_SIZE, MAX_WORDS, Op, Port};

const NOTICE: &str = "// Written by crates/hwgen/src/packages.rs. Do not edit.";

fn almaif() -> String {
    let numbers = [
        ("AddressWidth", ADDRESS_BITS as u64),
        ("WindowBits", WINDOW_BITS.into()),
        ("FirmwareStart", FIRMWARE_START),
        ("FirmwareSize", FIRMWARE_SIZE as u64),
        ("LocalStart", LOCAL_START),
        ("ControlSize", register::SPACE),
        ("Version", register::VERSION.into()),
        ("RegStatus", register::STATUS),
        ("RegCounter", register::PROGRAM_COUNTER),
        ("RegCycles", register::CYCLES),
        ("RegCommand", register::COMMAND),
        ("RegVersion", at::VERSION),
        ("RegCores", at::CORES),
        ("RegControlSize", at::CONTROL_SIZE),
        ("RegConfigurationSize", at::CONFIGURATION_SIZE),
        ("RegConfigurationStart", at::CONFIGURATION_START),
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
        ("PacketRecord", 4 * queue::RECORD_WORD as u64),
        ("QueueReadIndex", queue::READ_INDEX),
        ("HeaderInvalid", header::INVALID.into()),
        ("RecordStart", 4 * Record::START_WORD as u64),
        ("RecordFinish", 4 * Record::FINISH_WORD as u64),
        ("PortBits", (2 * MAX_WORDS).ilog2().into()),
    ];
    let ports = {
        use Port::*;
        [
            Packet, Outcome, WindowLow, WindowHigh, Finish, Kernel, Run, Start, First, Last,
            ReadLast, Word, Access, Address, Bases, Words,
        ]
    };
    let ops = {
        use Op::*;
        [Add, Subtract, And, Halve, Upper, Load, In, Out, IfEqual, IfUnequal, IfBelow, IfNotBelow]
    };
    let mut lines = String::new();
    for (name, value) in numbers {
        lines += &format!("  localparam int {name} = 'h{value:X};\n");
    }
    for port in ports {
        lines += &format!("  localparam int Port{port:?} = {};\n", port as u32);
    }
    for op in ops {
        lines += &format!("  localparam logic [3:0] Op{op:?} = 4'd{};\n", op as u32);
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
