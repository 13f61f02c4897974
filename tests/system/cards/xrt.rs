use std::fs;

use bitstream_db::publish::{Publisher, SigningKey};
use bitstream_db::{ANY_SHELL_BUILD, Access, BitstreamEntry, Location, RegionFiles};
use serde_json::json;

use super::{assert_noted, conforms, lab_with, program};
use crate::reconfiguration::alternate;
use crate::support::daemon::{self, Daemon};
use crate::support::database::{ADD, MUL, image};
use crate::support::host::*;
use crate::support::lab::Lab;
use crate::support::twins::{Logic, PCI, Twin, ask_twin, take_notes};
use crate::support::vendor_files::{BANK_SIZE, SHELL, Xclbin};
use crate::support::{assert_mentions, eventually};

const XRT: Twin = Twin::new("xrt", "");

fn publish(lab: &Lab, image: Xclbin, options: &str) {
    lab.write("image.xclbin", image.file());
    lab.typed(&format!("db publish db --key key --version 1.0.0 image.xclbin {options}"))
        .succeeds();
}

/// How often the twin has really programmed a card.
fn count_loads(lab: &Lab) -> usize {
    take_notes(lab).iter().filter(|note| *note == "load").count()
}

#[test]
fn conforms_also_under_faults() {
    assert_noted(&conforms(XRT, &["timeout", "all-ones", "load"]), &["bank 16"]);
}

#[test]
fn instances_share_launches_and_buffers_follow_them_between_banks() {
    let mut lab = Lab::with_program(|_| {
        let context = Context::new();
        let (queue, gate) = (context.queue(0, OUT_OF_ORDER), context.user_event());
        let buffers = Vec::from_iter((0..12).map(|byte| context.buffer(&vec![byte; 1 << 20])));
        for buffer in &buffers {
            queue.launch(&context.kernel(ADD.0, &[buffer; 3]), &[1 << 20], &[&gate]);
        }
        gate.set(CL_COMPLETE);
        queue.barrier(&[]);
        // Each sum takes buffers from wherever they are.
        for pair in buffers.windows(2) {
            queue.launch(&context.kernel(ADD.0, &[&pair[0], &pair[1], &pair[1]]), &[1 << 20], &[]);
            queue.barrier(&[]);
        }
        for (buffer, n) in buffers.iter().zip(0..) {
            assert!(queue.read(buffer) == Ok(vec![n * (n + 1); 1 << 20]));
        }
    });
    XRT.install(&mut lab, &[]);
    let (logic, instances) =
        (Logic::of("", &[ADD]).file, [("a:a_1", &[1][..]), ("a:a_2", &[5]), ("a:a_3", &[9, 10])]);
    publish(&lab, Xclbin { instances: &instances, ..Xclbin::of(&logic) }, "--kernel pocl.add.i8");
    lab.run_quietly("");
    let kernels = lab.traced("kernel");
    assert!(
        (0..3).all(|instance| kernels.iter().any(|kernel| kernel["args"]["instance"] == instance))
    );
    assert_noted(&take_notes(&lab), &["bank 1", "bank 5", "bank 16"]);
}

#[test]
fn buffers_that_outgrow_a_bank_take_turns_and_a_launch_that_does_fails_alone() {
    let mut lab = Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        let size = BANK_SIZE as usize / 3;
        let buffers = [1, 2, 3, 4].map(|byte| context.buffer(&vec![byte; size + 4096]));
        buffers
            .iter()
            .for_each(|it| drop(queue.launch(&context.kernel(ADD.0, &[it; 3]), &[size], &[])));
        let launch = queue.launch(&context.kernel(ADD.0, &buffers.each_ref()[..3]), &[size], &[]);
        assert_eq!(
            (launch.wait().is_err(), launch.status()),
            (true, CL_MEM_OBJECT_ALLOCATION_FAILURE)
        );
        let last_bytes = buffers.map(|it| queue.read(&it).map(|bytes| bytes[size - 1]));
        assert_eq!(last_bytes, [Ok(2), Ok(4), Err(CL_OUT_OF_RESOURCES), Ok(8)]);
    });
    XRT.install(&mut lab, &[]);
    publish(
        &lab,
        Xclbin { instances: &[("a:a_1", &[7])], ..Xclbin::of(&Logic::of("", &[ADD]).file) },
        "--kernel pocl.add.i8",
    );
    assert_mentions(&lab.with("fallback=never").run(""), &["do not fit on the board together"]);
}

/// As AFOCL publishes it: 4-byte pointers, windows from 0x40000000, firmware, and IPs named after their
/// folders. Its Canny image has several such IPs, each with its own firmware.
#[test]
fn an_afocl_folder_runs_as_it_is_and_imported() {
    let mut lab = Lab::with_program(program);
    Twin { behind: "virtual,dialect=afocl", ..XRT }.install(&mut lab, &[]);
    let instances = [("vec_add:vec_add_1", &[0][..]), ("vec_mul:vec_mul_1", &[0])];
    let file =
        Xclbin { instances: &instances, ..Xclbin::of(&Logic::of("", &[ADD, MUL]).file) }.file();
    let accelerators = [("vec_add", ADD), ("vec_mul", MUL)].map(|(name, kernel)| {
        let home = format!("afocl/overlay_alveou280/accelerators/{name}");
        lab.write(&format!("{home}/{name}.xclbin"), &file);
        lab.write(&format!("{home}/firmwares/{name}.img"), Logic::of("", &[kernel]).firmware);
        json!({ "name": name, "filename": format!("{name}.xclbin"), "firmwares": [{ "filename": format!("{name}.img"), "builtin-kernels": [kernel.1] }] })
    });
    let manifest = json!({ "device": "alveou280", "external-memory": "0x0000,0x10000000", "accelerators": accelerators });
    lab.write("afocl/overlay_alveou280/db.json", manifest.to_string());
    lab.typed("db import db --key key --from afocl").succeeds();
    // Only hashes show that the two files are one image.
    for (database, loads) in [("afocl", 12), ("db", 1)] {
        lab.set("ALMACL_DB", database).boards("xrt,run-timeout-ms=20000").run_quietly("alternate");
        let instances =
            Vec::from_iter(lab.traced("kernel").iter().map(|it| it["args"]["instance"].clone()));
        assert_eq!((lab.traced("load").len(), json!(instances)), (loads, json!([1, 0].repeat(6))));
    }
}

#[test]
fn an_emulated_card_takes_only_emulation_images_and_says_what_it_is() {
    let mut lab = lab_with(Twin::new("xrt", "emulated"));
    lab.set("XCL_EMULATION_MODE", "hw_emu").run_quietly("alternate");
    assert_mentions(
        &lab.typed("boards").succeeds().stdout,
        &["(emulated)", &format!("{SHELL}_hw_emu")],
    );

    let mut card = Lab::new();
    XRT.install(&mut card, &[]);
    assert_mentions(&card.set("ALMACL_DB", lab.path("db")).run("not-offered"), &[SHELL, "_hw_emu"]);
}

#[test]
fn an_image_that_does_not_fit_is_refused_by_name() {
    let logic = Logic::of("", &[ADD]).file;
    for (image, traits, why) in [
        (Xclbin { window_size: 0x8000, ..Xclbin::of(&logic) }, "", "within the window"),
        (Xclbin { window_size: 1 << 20, ..Xclbin::of(&logic) }, "", "XRT 2.14 to 2.17"),
        (Xclbin::of(&logic), "in-use", "another program is using the card"),
    ] {
        let mut lab = Lab::with_program(program);
        Twin::new("xrt", traits).install(&mut lab, &[]);
        publish(&lab, image, "--kernel pocl.add.i8");
        assert_mentions(&lab.run("fails"), &[why]);
        let line =
            "db publish db --key key --version 2.0.0 image.xclbin --kernel pocl.add.i8 --ip a:b";
        assert_mentions(&lab.typed(line).fails(), &["has no IP a:b"]);
    }
}

/// `db publish` refuses these, but a database may have them from another publisher.
#[test]
fn an_image_without_registers_is_refused_by_name() {
    let logic = Logic::of("", &[ADD]).file;
    for (xclbin, why) in [
        (Xclbin { mode: 5, ..Xclbin::of(&logic) }, "software emulation"),
        (Xclbin { instances: &[], ..Xclbin::of(&logic) }, "expected an IP"),
    ] {
        let mut lab = Lab::with_program(program);
        XRT.install(&mut lab, &[]);
        let entry = BitstreamEntry {
            shell_build: ANY_SHELL_BUILD.to_owned(),
            bitstream: RegionFiles::Relocatable(xclbin.file()),
            ..image("adder", &[ADD], json!({}))
        };
        let key = SigningKey::read(&lab.path("key")).unwrap();
        let publisher = Publisher::new(&Access::new(Location::Folder(lab.path("db"))), key, None);
        publisher.publish(SHELL, vec![entry]).unwrap();
        assert_mentions(&lab.run("fails"), &[why]);
    }
}

#[test]
fn several_cards_are_several_devices_and_a_broken_one_is_left_out() {
    let mut lab = Lab::with_program(|count| {
        let context = Context::new();
        assert_eq!(devices().len().to_string(), count);
        (0..devices().len()).for_each(|device| alternate(&context, &context.queue(device, 0), 3));
        // XRT would crash on this at exit.
        let kept: &Buffer = Box::leak(Box::new(context.buffer(&[1])));
        context.queue(0, 0).launch(&context.kernel(ADD.0, &[kept; 3]), &[1], &[]).wait().unwrap();
    });
    Twin::new("xrt", "two-cards").install(&mut lab, &super::add_and_mul());
    lab.boards("auto").run_quietly("2");
    lab.boards("xrt,pci=3c:00.1 auto,wait-ms=5").run_quietly("2");
    assert_mentions(
        &lab.boards(&format!("xrt xrt,pci={PCI} xrt,index=2")).run("1"),
        &["named twice", "not among the 2 cards"],
    );

    lab.write(&format!("root/sys/bus/pci/devices/{PCI}/xmc.u.1/xmc_fpga_temp"), "55\n");
    lab.write(&format!("root/sys/bus/pci/devices/{PCI}/xmc.u.1/xmc_power"), "31500000\n");
    assert_mentions(&lab.typed("boards").succeeds().stdout, &["55.0 °C", "31.5 W"]);

    lab.set("TWIN_TRAITS", "two-cards,first-is-broken");
    assert_mentions(
        &lab.boards("auto").run("1"),
        &["xrt,index=0 is left out", "xrtDeviceOpen failed"],
    );
    lab.boards("xrt,pci=3c:00.1").run_quietly("1");
}

/// Were a symbol missing, that would be the cause given.
#[test]
fn the_real_library_has_every_symbol_and_is_silent_without_a_card() {
    let mut lab = Lab::with_program(|_| {
        let shim = cl!(libloading::Library::new("libxrt_core.so.2")).unwrap();
        assert!(cl!(shim.get::<fn()>("xclIPName2Index")).is_ok());
        std::mem::forget(shim);
    });
    lab.run_quietly("");
    let run = lab.boards("xrt,index=200").typed("boards").succeeds();
    assert_mentions(&run.stdout, &["it is not among the"]);
    assert_eq!(
        (run.stdout.lines().next().map(|line| line.starts_with("Warning")), &*run.stderr),
        (Some(true), "")
    );
}

/// XRT 2.13, and 2.18 and later. The images here have windows of 1 MiB, which the others refuse.
#[test]
fn releases_without_a_limit_on_windows_conform_also_under_faults() {
    conforms(Twin::new("xrt", "large-windows"), &["timeout", "all-ones", "load"]);
}

#[test]
fn a_buffer_can_span_a_group_of_banks() {
    let mut lab = Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        let size = BANK_SIZE as usize + 4096;
        let buffer = context.buffer(&vec![3; size]);
        queue.launch(&context.kernel(ADD.0, &[&buffer; 3]), &[size], &[]).wait().unwrap();
        assert!(queue.read(&buffer) == Ok(vec![6; size]));
    });
    XRT.install(&mut lab, &super::add_and_mul());
    lab.boards("xrt,memory=64MiB,fallback=never").run_quietly("");
}

#[test]
fn a_launch_runs_during_a_transfer() {
    let mut lab = Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        // This launch gives the buffer its place on the card.
        let large = context.zeros(2 << 20);
        queue.launch(&context.kernel(ADD.0, &[&large; 3]), &[64], &[]).wait().unwrap();
        ask_twin("slow-dma");
        let bytes = vec![1_u8; 2 << 20];
        let (other, source) = (context.queue(0, 0), bytes.as_ptr().cast());
        let write =
            enqueue!(&[], clEnqueueWriteBuffer(other.0, large.0, 0, 0, bytes.len(), source))
                .unwrap();
        ok!(clFlush(other.0));
        eventually("the transfer", || {
            fs::read_to_string("root/notes").unwrap().contains("transferring")
        });
        assert_eq!(context.check_doubling(&queue), Ok(()));
        write.wait().unwrap();
    });
    Twin::new("xrt", "requests").install(&mut lab, &super::add_and_mul());
    lab.with("fallback=never").run_quietly("");
}

#[test]
fn a_status_query_does_not_stop_the_emulator() {
    let mut lab = lab_with(Twin::new("xrt", "emulated"));
    let daemon = Daemon::start(lab.set("XCL_EMULATION_MODE", "hw_emu"), "");
    for _ in 0..2 {
        lab.run_quietly("works");
        assert_eq!(daemon::status(&lab)["boards"][0]["celsius"], 41.0);
    }
    daemon.stop();
    assert_eq!(count_loads(&lab), 1);
}

#[test]
fn a_hung_image_is_loaded_again_although_xrt_knows_its_uuid() {
    let mut lab = lab_with(Twin::new("xrt", "requests"));
    // Otherwise the CPU may finish the program before the load has begun.
    assert_mentions(&lab.with("fallback=never").run("vanish"), &["does not answer"]);
    assert_eq!(count_loads(&lab), 2);
}
