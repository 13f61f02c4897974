//! `make test-arm` runs these on arm64 and armhf too.

use std::{fs, slice};

use super::{add_and_mul, assert_noted, conforms, lab_with};
use crate::support::assert_mentions;
use crate::support::database::ADD;
use crate::support::host::*;
use crate::support::lab::Lab;
use crate::support::twins::{POOL, Twin, take_notes};
use crate::support::vendor_files::{bit, overlay};

const FAULTS: [&str; 3] = ["timeout", "all-ones", "load"];

#[test]
fn a_zynq_with_overlays_and_uio_conforms_also_under_faults() {
    assert_noted(&conforms(Twin::new("soc", "overlay"), &FAULTS), &["interrupted"]);
}

#[test]
fn a_zynqmp_with_partial_loads_and_dev_mem_conforms_also_under_faults() {
    assert_noted(&conforms(Twin::new("soc", "zynqmp,partial"), &FAULTS), &["/dev/mem"]);
}

#[test]
fn the_other_set_ups_work_and_leave_no_firmware_behind() {
    for traits in [
        "",
        "swapped",
        "zynqmp,overlay,no-interrupt",
        "overlay,partial",
        "overlay,mainline",
        "coherent",
    ] {
        let lab = lab_with(Twin::new("soc", traits));
        lab.run_quietly("alternate");
        assert_eq!(fs::read_dir(lab.path("root/lib/firmware/almacl")).unwrap().count(), 0);
        assert_eq!(
            take_notes(&lab).contains(&"interrupted".to_owned()),
            traits.starts_with("overlay,")
        );
    }
}

#[test]
fn a_map_is_the_pools_own_memory() {
    let mut lab = Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        let buffer = context.zeros(100_001);
        for round in 1..4 {
            let pointer =
                queue.map(&buffer, CL_MAP_WRITE_INVALIDATE_REGION, 0, 100_001, &[]).unwrap();
            cl!(slice::from_raw_parts_mut(pointer, 100_001)).fill(round);
            queue.unmap(&buffer, pointer).unwrap();
            queue.launch(&context.kernel(ADD.0, &[&buffer; 3]), &[100_001], &[]);
            let pointer = queue.map(&buffer, CL_MAP_READ, 3, 99_000, &[]).unwrap();
            assert!(
                cl!(slice::from_raw_parts(pointer, 99_000)).iter().all(|&byte| byte == 2 * round)
            );
            queue.unmap(&buffer, pointer).unwrap().wait().unwrap();
        }
    });
    Twin::new("soc", "overlay").install(&mut lab, &add_and_mul());
    lab.run_quietly("");
    let names = Vec::from_iter(lab.traced("transfer").iter().map(|it| it["name"].clone()));
    assert_eq!(names, [&["clear"][..], &["map", "unmap"].repeat(6)].concat());
}

#[test]
fn what_the_machine_lacks_is_named() {
    let mut lab = lab_with(Twin::new("soc", ""));
    fs::remove_file(lab.with("fallback=never").path("root/dev/mem")).unwrap();
    assert_mentions(
        &lab.run("fails"),
        &["no UIO device has 0x10000 bytes at 0x40000000", "dev/mem"],
    );
    fs::remove_file(lab.path("root/sys/class/fpga_manager/fpga0/firmware")).unwrap();
    assert_mentions(&lab.run("fails"), &["loads only by overlays"]);
    lab.write(&format!("{POOL}/sync_mode"), "5\n");
    assert_mentions(&lab.typed("doctor").fails(), &["sync_mode", "1, 2 or 3"]);
    assert_mentions(
        &lab.boards("soc,shell=a,pool=camera").typed("doctor").fails(),
        &["no u-dma-buf pool named camera"],
    );
}

#[test]
fn an_overlay_cannot_replace_the_systems_firmware() {
    let lab = lab_with(Twin::new("soc", "overlay"));
    lab.write("a.bit", bit("7z020"));
    for name in ["regulatory.db", "almacl/../regulatory.db", "almacl/..", "almacl/"] {
        lab.write("a.dtbo", overlay(&lab, name));
        let line =
            "db publish db --key key --version 2.0.0 --kernel pocl.add.i8 a.bit --overlay a.dtbo";
        assert_mentions(&lab.typed(line).fails(), &["a.dtbo", "almacl/NAME"]);
    }
}

#[test]
fn an_overlay_that_the_kernel_refused_is_not_taken_for_applied() {
    let mut lab = lab_with(Twin::new("soc", "overlay,foreign-overlay"));
    assert_mentions(&lab.with("fallback=never").run("fails"), &["did not apply the overlay"]);
}

/// The twin reports any access to logic that this process has not loaded.
#[test]
fn logic_that_a_killed_process_left_is_not_probed() {
    for traits in ["", "partial"] {
        let lab = lab_with(Twin::new("soc", traits));
        lab.write("root/run/lock/almacl-fpga0", "1");
        lab.run_quietly("works");
    }
}
