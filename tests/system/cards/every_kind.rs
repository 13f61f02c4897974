//! What holds for every kind of card.

use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::{fs, thread};

use bitstream_db::{Access, Database, Location};
use serde_json::{Value, json};

use super::{add_and_mul, lab_with, program};
use crate::series::{joined, watch_series};
use crate::support::database::ADD;
use crate::support::host::*;
use crate::support::lab::{CONFIG, Lab};
use crate::support::twins::{Logic, PCI, Twin, take_notes};
use crate::support::{assert_mentions, eventually};

const TWINS: [Twin; 6] = [
    Twin::new("xrt", "requests"),
    Twin::new("xdma", "requests"),
    Twin::new("aws", "requests"),
    Twin::new("aws", "requests,f1"),
    Twin::new("altera", "requests"),
    Twin::new("soc", "requests,overlay"),
];

#[test]
fn a_card_that_falls_off_the_bus_or_is_reprogrammed_costs_its_buffers_and_comes_back() {
    for twin in TWINS {
        let lab = lab_with(twin);
        assert_mentions(&lab.run("reprogram"), &["something else has reprogrammed region 0"]);
        assert_mentions(&lab.run("vanish"), &["does not answer", "buffers on it are lost"]);
    }
}

#[test]
fn the_rtl_runs_behind_every_twin() {
    let mut builder = Lab::with_program(program);
    builder.set("ALMACL_CACHE", Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("rtl-cache"));
    builder.typed("db init db --key key").succeeds();
    builder.typed("build --shell rtl --db db --key key pocl.add.i8 pocl.mul.i8").succeeds();
    let database =
        Database::open(&Access::new(Location::Folder(builder.path("db"))), None, "rtl").unwrap();
    let logic = |image: &bitstream_db::BitstreamEntry| {
        let file = database.fetch(image.bitstream.files()[0]).unwrap().content;
        let kernels = vec![image.name.clone()];
        Logic { name: image.name.clone(), kernels, file, firmware: Vec::new() }
    };
    let logic = Vec::from_iter(database.images().iter().map(logic));
    for twin in TWINS {
        let mut lab = Lab::new();
        Twin { behind: "rtl", ..twin }.install(&mut lab, &logic);
        lab.with("fallback=never").run_quietly("alternate");
        assert!(
            lab.traced("kernel").iter().all(|kernel| kernel["args"]["cycles"].as_u64() > Some(100))
        );
        assert!(joined(&watch_series(&mut lab).run("series")) > 80, "{}", twin.kind);
    }
}

#[test]
fn a_second_process_waits_or_is_told_who_has_the_card() {
    let holder = |step: &str| {
        program(if step == "holds" { "works" } else { step });
        if step == "holds" {
            println!("holding");
            loop {
                thread::park();
            }
        }
    };
    for twin in TWINS {
        let mut lab = Lab::with_program(holder);
        twin.install(&mut lab, &add_and_mul());
        let first = lab.unset("ALMACL_TRACE").start("holds");
        eventually("the first launch", || first.stdout_so_far().contains("holding"));
        take_notes(&lab);

        let log = lab.boards(&format!("{},wait-ms=50", twin.line())).run("fails");
        assert_mentions(
            &log,
            &[&format!("is in use by process {}", first.id()), "waited 50 ms", "wait-ms"],
        );
        lab.typed("boards").succeeds();
        assert_eq!(take_notes(&lab), [""; 0]);

        let second = lab.boards(&format!("{},wait-ms=200000", twin.line())).start("alternate");
        eventually("the wait", || second.stderr_so_far().contains("waiting for it"));
        first.kill();
        second.wait().succeeds();
    }
}

#[test]
fn a_lock_file_that_is_a_link_is_not_followed() {
    let lab = lab_with(TWINS[1]);
    let victim = lab.write("victim", "untouched");
    std::os::unix::fs::symlink(&victim, lab.path(&format!("root/run/lock/almacl-{PCI}"))).unwrap();
    assert_mentions(&lab.run("fails"), &["run/lock/almacl-", "symbolic link"]);
    assert_eq!(fs::read(victim).unwrap(), b"untouched");
}

#[test]
fn cards_are_found_and_measured_without_a_touch_of_their_logic() {
    let expected = [
        ("xrt,index=0", json!([PCI, 41.0, null])),
        ("xdma,pci=0000:3b:00.1,shell=NAME,build=ID,memory=SIZE", json!([PCI, null, null])),
        ("aws,slot=1", json!(["0000:34:00.0", null, 37.0])),
        ("aws,slot=1", json!(["0000:34:00.0", null, 37.0])),
        ("altera,name=acla10_ref0,shell=BOARD,memory=SIZE", json!(["acla10_ref0", 48.5, null])),
        ("soc,manager=fpga0,shell=NAME", json!(["fpga0", 46.9, null])),
    ];
    for (twin, (line, readings)) in TWINS.into_iter().zip(expected) {
        let mut lab = lab_with(twin);
        let report = lab.json("boards --json");
        let (board, tenths) = (&report["boards"][0], |value: &Value| {
            value.as_f64().map(|it| (it * 10.0).round() / 10.0)
        });
        assert_eq!(json!([board["card"], tenths(&board["celsius"]), board["watts"]]), readings);
        assert_eq!((&board["shell"], &report["found"]), (&json!(twin.shell()), &json!([])));

        // With a database and no board named, those that identify themselves are used.
        let is_identified = !line.contains("shell=");
        assert_eq!(
            lab.unset("ALMACL_BOARDS").json("boards --json")["boards"][0]["configured"],
            is_identified
        );
        assert_eq!(lab.unset("ALMACL_DB").json("boards --json")["found"], json!([line]));
        assert_mentions(
            &lab.typed("doctor").succeeds().stdout,
            &[&format!("boards = [\"{line}\"]")],
        );
        assert!(take_notes(&lab).iter().all(|note| note == "open"));

        // The line works as it is printed.
        let filled = line
            .replace("NAME", "custom")
            .replace("ID", "7")
            .replace("SIZE", "32MiB")
            .replace("BOARD", "a10gx");
        lab.write(CONFIG, format!("boards = [\"{filled}\"]"));
        assert_eq!(lab.json("boards --json")["boards"][0]["card"], readings[0]);
        assert_mentions(&lab.typed("demo").fails(), &["needs a database", twin.shell()]);
    }
}

#[test]
fn an_absent_card_is_reported_and_the_other_boards_work() {
    let mut lab = Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        assert_eq!((devices().len(), context.check_doubling(&queue)), (1, Ok(())));
    });
    let cards = [
        ("xrt,library=absent.so", "absent.so: cannot open shared object file"),
        ("xrt,library=/dev/null", "/dev/null"),
        ("xdma,shell=a,build=1,memory=1GiB", "no such card"),
        ("aws,library=absent.so", "absent.so"),
        ("altera,shell=a,memory=1GiB", "no board support package has it"),
        ("soc,shell=a", "no such FPGA manager"),
    ];
    let line = cards.map(|(line, _)| line).join(" ");
    assert_mentions(&lab.boards(&format!("{line} virtual")).run(""), &cards.map(|(_, why)| why));
    assert_mentions(&lab.typed("doctor").fails(), &cards.map(|(_, why)| why));
    // The virtual board does not stand in for them.
    assert_eq!(lab.boards(&line).json("boards --json")["boards"], json!([]));
    assert_mentions(&lab.typed("selftest").fails(), &["no board is usable", "no such card"]);

    for (line, why) in [
        ("xdma,shell=a,memory=1GiB", "needs the option build"),
        ("xdma,shel=a", "\"shel\" is not an option"),
        ("soc,shell=a,regions=2", "needs the option build"),
        ("aws,window-size=3000", "a power of two"),
        ("xdma,hwicap=0x1001", "a multiple of 4"),
    ] {
        assert_mentions(&lab.boards(line).typed("boards").fails(), &[why]);
    }
}

#[test]
fn the_selftest_finds_a_flipped_bit_and_says_where() {
    let mut lab = lab_with(TWINS[1]);
    let report = lab.typed("selftest").succeeds().stdout;
    assert_mentions(
        &report,
        &["almacl 0.", "Linux", PCI, "pass  swaps", "/s to the board", "6 passed, 0 failed"],
    );
    let report = lab.set("TWIN_FAULTS", "flip").typed("selftest").fails();
    assert_mentions(
        &report,
        &[
            "pass  registers",
            "FAIL  transfers",
            "after a write to",
            "FAIL  pocl.add.i8",
            "but found",
        ],
    );
}

#[test]
fn the_selftest_runs_on_the_virtual_board_if_none_is_configured() {
    let mut lab = Lab::new();
    assert_mentions(
        &lab.unset("ALMACL_BOARDS").typed("selftest").succeeds().stdout,
        &["virtual board", &format!("{} passed", almacl_kernels::all().count() + 4)],
    );
    assert_mentions(&lab.typed("selftest 1").fails(), &["go up to 0"]);
}

/// Over PCIe each read takes about a microsecond. The few beyond one for each launch check the logic's seal.
#[test]
fn a_launch_in_a_batch_costs_one_register_read_beside_polling() {
    let mut lab = Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        let (total, ones, gate) = (context.zeros(1), context.buffer(&[1]), context.user_event());
        let add = context.kernel(ADD.0, &[&total, &ones, &total]);
        queue.launch(&add, &[1], &[]).wait().unwrap();
        let card =
            cl!(libloading::Library::new(std::env::var("TWIN_CARD_LIBRARY").unwrap())).unwrap();
        let answers = cl!(&**card.get::<*const AtomicU64>("CARD_ANSWERS").unwrap());
        queue.marker(&[&gate]);
        (0..1000).for_each(|_| drop(queue.launch(&add, &[1], &[])));
        let before = answers.load(Relaxed);
        gate.set(CL_COMPLETE);
        assert_eq!(queue.finish(), 0);
        let reads = answers.load(Relaxed) - before;
        assert!((1000..1050).contains(&reads), "{reads}");
        assert_eq!(queue.read(&total), Ok(vec![(1001 % 256) as u8]));
    });
    Twin::new("aws", "").install(&mut lab, &add_and_mul());
    lab.unset("ALMACL_TRACE").run_quietly("");
}
