//! A program that takes turns between two kernels on one region spends little of its time on loads.

use std::path::Path;

use crate::reconfiguration::alternate;
use crate::support::assert_mentions;
use crate::support::host::*;
use crate::support::lab::{Lab, names};

const SLOW_LOADS: &str = "virtual,load-ms=100";

fn alternate_and_wait(rounds: usize) {
    let (context, queue) = Context::with_queue();
    for _ in 0..rounds {
        alternate(&context, &queue, 1);
    }
}

#[test]
fn a_pipeline_that_has_a_bundle_ends_up_in_it() {
    let mut lab = Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        let [frame, blurred, edges] = [(); 3].map(|()| context.zeros(32 * 32));
        let blur = context.kernel("almacl.gaussian3x3.u8", &[&frame, &blurred]);
        let canny = context.kernel("pocl.canny.u8", &[&blurred, &edges]);
        assert_eq!([canny.set(2, 50_u16), canny.set(3, 100_u16)], [0; 2]);
        for shade in 0..10 {
            queue.write(&frame, &[shade; 32 * 32]).unwrap();
            queue.launch(&blur, &[32, 32], &[]).wait().unwrap();
            queue.launch(&canny, &[32, 32], &[]).wait().unwrap();
            assert_eq!(queue.read(&blurred).unwrap()[16 * 32 + 16], shade);
        }
    });
    lab.boards(SLOW_LOADS).with("fallback=never").run_quietly("");
    assert_eq!(names(&lab.traced("load")), ["almacl.gaussian3x3.u8", "blur-canny"]);
}

#[test]
fn short_launches_run_on_the_cpu_instead_of_displacing_an_image_that_is_in_use() {
    let mut lab = Lab::with_program(|_| alternate_and_wait(10));
    let log = lab.boards("virtual,load-ms=500").run("");
    assert_eq!(log.lines().count(), 1);
    assert_mentions(&log, &["pocl.mul.i8 runs on the CPU: loading its image again would take"]);
    assert_eq!(names(&lab.traced("load")), ["mul", "add"]);
    let places = Vec::from_iter(lab.traced("kernel").iter().map(|it| it["args"]["ran_on"].clone()));
    assert_eq!(places, [&["board"; 2][..], &["cpu", "board"].repeat(9)].concat());
}

#[test]
fn loads_that_take_most_of_the_time_are_pointed_out_once_with_their_cure() {
    let mut lab = Lab::with_program(|_| {
        alternate_and_wait(9);
        assert_mentions(&told(), &["keep replacing each other"]);
    });
    let log = lab.boards(SLOW_LOADS).with("fallback=never").run("");
    assert_eq!((log.lines().count(), lab.traced("load").len()), (1, 18));
    assert_mentions(&log, &["add, mul", "pocl.add.i8, pocl.mul.i8", "almacl build --bundle"]);
}

#[test]
fn a_bundle_of_any_kernels_can_be_built() {
    let mut lab = Lab::with_program(|_| alternate_and_wait(3));
    lab.typed("db init db --key db.key").succeeds();
    let build = "build --shell virtual --db db --key db.key";
    lab.typed(&format!("{build} pocl.add.i8 pocl.mul.i8")).succeeds();
    lab.typed(&format!("{build} --bundle both pocl.add.i8 pocl.mul.i8")).succeeds();
    lab.set("ALMACL_DB", "db").run_quietly("");
    assert_eq!(names(&lab.traced("load")).last(), Some(&"both"));
    assert!(lab.traced("load").len() <= 2);

    for (arguments, words) in [
        ("--bundle odd", "blur-canny"),
        ("--bundle odd pocl.add.i8 pocl.add.i8", "twice"),
        ("--bundle add pocl.add.i8 pocl.mul.i8", "another name"),
    ] {
        assert_mentions(&lab.typed(&format!("{build} {arguments}")).fails(), &[words]);
    }
}

#[test]
fn a_bundle_runs_as_hardware() {
    let mut lab = Lab::with_program(|_| alternate_and_wait(3));
    lab.set("ALMACL_CACHE", Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("rtl-cache"));
    lab.typed("db init db --key db.key").succeeds();
    let build =
        "build --shell rtl --width 64 --quick --db db --key db.key --bundle both pocl.add.i8";
    lab.typed(&format!("{build} pocl.mul.i8")).succeeds();
    lab.boards("rtl,width=64,fallback=never").set("ALMACL_DB", "db").run_quietly("");
    assert_eq!(names(&lab.traced("load")), ["both"]);
    let refusal = lab.typed(&format!("{build} almacl.add.f32")).fails();
    assert_mentions(&refusal, &["only one is made from OpenCL C"]);
}
