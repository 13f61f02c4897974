//! The driver as a guest: beside other drivers, at exit, across fork, and among signals.

use std::fs;
use std::path::Path;

use crate::support::assert_mentions;
use crate::support::database::{Site, adder, image};
use crate::support::lab::{COMMAND, Lab, Process, Run, driver};
use crate::support::server::Reply;

const POCL: &str = "/etc/OpenCL/vendors/pocl.icd";

fn run(lab: &Lab, program: impl AsRef<Path>, arguments: &[&str]) -> Run {
    Process::start(lab.command(program.as_ref()).args(arguments)).wait().succeeds()
}

fn run_silently(lab: &Lab, program: &Path, arguments: &[&str]) {
    let run = run(lab, program, arguments);
    assert_eq!(run.stdout + &run.stderr, "", "{arguments:?}");
}

#[test]
fn with_nothing_configured_there_is_no_platform_thread_or_output() {
    let mut lab = Lab::new();
    lab.unset("ALMACL_BOARDS").unset("ALMACL_TRACE");
    run_silently(
        &lab,
        &lab.compile("tests/c/loader.c", &["-ldl"]),
        &[driver().to_str().unwrap(), "unconfigured"],
    );
    assert!(!lab.path(".cache").exists());

    fs::copy(POCL, lab.path("vendors/pocl.icd")).unwrap();
    let beside_almacl = run(&lab, "clinfo", &["-l"]);
    fs::remove_file(lab.path("vendors/almacl.icd")).unwrap();
    assert_mentions(&beside_almacl.stdout, &["Portable Computing Language"]);
    assert_eq!(
        (beside_almacl.stdout, beside_almacl.stderr),
        (run(&lab, "clinfo", &["-l"]).stdout, String::new())
    );
}

#[test]
fn listing_devices_touches_no_database() {
    let mut lab = Lab::new();
    let site = Site::new(&mut lab, vec![adder()]);
    assert_mentions(&run(&lab, "clinfo", &["-l"]).stdout, &["virtual board"]);
    assert_eq!(site.server.requests_for("").len(), 0);
}

#[test]
fn it_works_before_and_after_another_driver() {
    let mut lab = Lab::new();
    fs::remove_file(lab.path("vendors/almacl.icd")).unwrap();
    let mut files = [fs::read(POCL).unwrap(), driver().to_str().unwrap().into()];
    let mut firsts = Vec::new();
    for _ in 0..2 {
        files.reverse();
        lab.write("vendors/a.icd", &files[0]);
        lab.write("vendors/b.icd", &files[1]);
        let report = run(lab.set("OCL_ICD_PLATFORM_SORT", "none"), "clinfo", &[]).stdout;
        assert_mentions(&report, &["almacl.wordcount.u8", "Portable Computing Language"]);
        firsts.push(report.lines().nth(1).unwrap().to_owned());
    }
    assert_ne!(firsts[0], firsts[1]);
}

#[test]
fn every_slot_is_the_drivers_own_and_only_icd_symbols_are_exported() {
    let (lab, driver) = (Lab::new(), driver());
    let driver = driver.to_str().unwrap();
    run_silently(&lab, &lab.compile("tests/c/loader.c", &["-ldl"]), &[driver, "slots"]);
    let symbols =
        |which| run(&lab, "nm", &["--dynamic", which, "--format=just-symbols", driver]).stdout;
    assert_eq!(
        symbols("--defined-only"),
        "clGetExtensionFunctionAddress\nclGetPlatformInfo\nclIcdGetPlatformIDsKHR\n"
    );
    let is_opencl =
        |symbol: &&str| symbol.starts_with("cl") && symbol[2..].starts_with(char::is_uppercase);
    assert_eq!(symbols("--undefined-only").lines().find(is_opencl), None);
    assert!(!run(&lab, "readelf", &["--dynamic", driver]).stdout.contains("libOpenCL"));
}

#[test]
fn a_program_can_end_in_any_way_a_thousand_times() {
    let mut lab = Lab::new();
    lab.unset("ALMACL_TRACE");
    let (ends, loader) =
        (lab.compile("tests/c/ends.c", &["-lOpenCL"]), lab.compile("tests/c/loader.c", &["-ldl"]));
    for round in 0..250 {
        lab.boards(["virtual", "virtual,dialect=afocl,load-ms=1"][round % 2]);
        for way in ["pending", "destructor", "fork"] {
            run_silently(
                lab.set("ALMACL_LOG", if way == "fork" { "error" } else { "warn" }),
                &ends,
                &[way, &round.to_string()],
            );
        }
        run_silently(&lab, &loader, &[driver().to_str().unwrap(), "dlclose"]);
    }
}

#[test]
fn a_forked_child_is_told_why_it_cannot_go_on_unless_it_forked_early() {
    let lab = Lab::new();
    let ends = lab.compile("tests/c/ends.c", &["-lOpenCL"]);
    assert_mentions(&run(&lab, &ends, &["fork", "0"]).stderr, &["fork before creating a context"]);
    run_silently(&lab, &ends, &["early-fork", "0"]);
    // Parent and child have a trace each.
    assert_eq!(lab.traced("kernel").len(), 5);
    let names = fs::read_dir(lab.path("")).unwrap().map(|entry| entry.unwrap().file_name());
    assert_eq!(names.filter(|name| name.to_string_lossy().starts_with("trace.json.")).count(), 1);
}

#[test]
fn signals_and_floating_point_stay_the_applications() {
    let mut lab = Lab::new();
    let program = lab.compile("tests/c/host_state.c", &["-lOpenCL", "-lm"]);
    let convolution =
        image("convolution", &[("almacl.conv2d3x3.f32", 0x101)], serde_json::json!({}));
    let site = Site::new(&mut lab, vec![convolution]);
    // The peer hangs up on the first request for everything.
    site.server.behave(|request| if request.repeat == 0 { Reply::Cut(1) } else { Reply::Honest });
    run_silently(&lab, &program, &[]);
}

#[test]
fn a_limit_on_file_sizes_never_ends_the_program() {
    let mut lab = Lab::new();
    let program = lab.compile("examples/c/add.c", &["-lOpenCL"]);
    // The limit is in bytes. It holds for regular files, so the program's output goes through pipes.
    let run_limited = |lab: &Lab, limit: u32, redirection: &str| {
        let line = format!("exec prlimit --fsize={limit} {} {redirection}", program.display());
        let output = lab.command("sh").args(["-c", &line]).output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        assert!(output.status.code().is_some(), "{}: {stderr}", output.status);
        (stdout, stderr)
    };
    let (sums, log) = run_limited(&lab, 400, "");
    assert_eq!((&*sums, log.lines().count()), ("11 22 33 44\n", 1), "{log}");
    assert_mentions(&log, &["trace.json, so the trace ends here", "File too large"]);
    let recorded = ["fetch", "load", "transfer", "kernel"].map(|kind| lab.traced(kind).len());
    assert!(recorded.iter().sum::<usize>() > 0);

    // Here even the trace's first line is refused, and so is the warning about that.
    assert_eq!(run_limited(&lab, 0, "2>log").0, "11 22 33 44\n");

    let _site = Site::new(
        lab.unset("ALMACL_TRACE"),
        vec![image("add", &[("pocl.add.i32", 1)], serde_json::json!({}))],
    );
    assert_eq!(run_limited(&lab, 100, "").0, "11 22 33 44\n");
    assert_mentions(&run_limited(lab.boards("rtl"), 100, "").1, &["File too large"]);
}

#[test]
fn the_examples_in_c_and_rust_run() {
    let mut lab = Lab::new();
    lab.unset("ALMACL_BOARDS").unset("OCL_ICD_VENDORS");
    let output =
        |program: &Path| run(&lab, COMMAND, &["run", "--", program.to_str().unwrap()]).stdout;
    assert_eq!(output(&lab.compile("examples/c/add.c", &["-lOpenCL"])), "11 22 33 44\n");
    assert_eq!(
        output(&Path::new(COMMAND).with_file_name("examples/wordcount")),
        "\"the\" occurs 3 times\n"
    );
}
