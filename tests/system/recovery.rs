//! What each level of `protect` survives, and what the program is told of it.

use serde_json::json;

use crate::support::database::{ADD, MUL, Site, image, use_adder};
use crate::support::host::*;
use crate::support::lab::{Lab, names};
use crate::support::{assert_mentions, eventually};

fn pattern(size: usize) -> Vec<u8> {
    (0..size).map(|at| (at % 251) as u8).collect()
}

/// The step is `apart` or `in-place`, then the size, and then where it must run, `fails` or `is-wrong`.
fn double(step: &str) {
    let [layout, size, place] = step.split(' ').collect::<Vec<_>>()[..] else { panic!("{step}") };
    let ((context, queue), size) = (Context::with_queue(), size.parse().unwrap());
    let (input, other) = (context.buffer(&pattern(size)), context.zeros(size));
    let output = if layout == "apart" { &other } else { &input };
    let launch = queue.launch(&context.kernel(ADD.0, &[&input, &input, output]), &[size], &[]);
    if place == "fails" {
        // The host may still have what the buffer was made with.
        assert!(
            launch.wait().is_err()
                && queue.read(output).ok().is_none_or(|bytes| bytes == pattern(size))
        );
    } else if place == "is-wrong" {
        assert_eq!(
            queue
                .read(output)
                .unwrap()
                .iter()
                .zip(pattern(size))
                .filter(|(sum, byte)| **sum != byte.wrapping_mul(2))
                .count(),
            1
        );
    } else {
        assert!(
            queue.read(output)
                == Ok(pattern(size).iter().map(|byte| byte.wrapping_mul(2)).collect())
        );
        assert!(place.split('|').any(|place| place == launch.ran_on()), "{}", launch.ran_on());
    }
    println!("told: {}", told());
}

/// Returns the incidents of a run, all of which must have reached the log and the context's callback.
fn incidents_of(lab: &mut Lab, board: &str, step: &str) -> Vec<String> {
    let run = lab.boards(&format!("virtual,{board}")).start(step).wait().succeeds();
    let incidents = lab.traced("incident");
    for incident in incidents.iter().filter(|incident| incident["name"] != "return") {
        let sentence = incident["args"]["what"].as_str().unwrap();
        assert!(
            run.stdout.contains(sentence) && run.stderr.contains(sentence),
            "{sentence}\n{}\n{}",
            run.stdout,
            run.stderr
        );
    }
    names(&incidents).into_iter().map(str::to_owned).collect()
}

#[test]
fn by_default_a_launch_runs_again_if_its_inputs_are_intact() {
    let mut lab = Lab::with_program(double);
    for (board, incident) in [
        ("fault=fail", "failure"),
        ("fault=hang", "hang"),
        ("fault=hang,dialect=afocl,run-timeout-ms=1000", "hang"),
        ("fault=fail,addressing=relative", "failure"),
    ] {
        assert_eq!(
            incidents_of(&mut lab, &format!("{board},fault-after=50000"), "apart 100000 board"),
            [incident]
        );
        assert_eq!(lab.traced("load").len(), 1, "a first failure or hang needs only a reset");
    }
    assert_eq!(
        incidents_of(&mut lab, "fault=fail,fault-after=50000", "in-place 100000 fails"),
        ["failure"]
    );
    assert_eq!(
        incidents_of(
            &mut lab,
            "fault=vanish,fault-after=50000,vanish-ms=60000",
            "apart 100000 cpu"
        ),
        ["loss", "fallback"]
    );
}

#[test]
fn launches_in_the_ring_behind_a_failure_run_again_in_order() {
    let mut lab = Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        let (ones, gate, counts) = (
            context.buffer(&[1; 100]),
            context.user_event(),
            [(); 41].map(|()| context.zeros(100)),
        );
        let (bystander, elsewhere) = (context.buffer(&[3; 100]), context.queue(0, 0));
        queue.marker(&[&gate]);
        for pair in counts.windows(2) {
            queue.launch(&context.kernel(ADD.0, &[&pair[0], &ones, &pair[1]]), &[100], &[]);
        }
        let last = queue.marker(&[]);
        gate.set(CL_COMPLETE);
        elsewhere.launch(&context.kernel(ADD.0, &[&bystander; 3]), &[100], &[&last]);
        assert_eq!(
            (queue.read(&counts[40]), elsewhere.read(&bystander)),
            (Ok(vec![40; 100]), Ok(vec![6; 100]))
        );
    });
    for fault in ["fail", "hang"] {
        lab.boards(&format!("virtual,fault={fault},fault-after=1000,kernel-rate=100000")).run("");
        assert_eq!(lab.traced("incident").len(), 1);
    }
}

#[test]
fn a_long_healthy_kernel_is_not_taken_for_a_hung_one() {
    let mut lab = Lab::with_program(double);
    assert!(incidents_of(&mut lab, "kernel-rate=1000", "in-place 3000 board").is_empty());
}

#[test]
fn an_image_that_keeps_failing_is_reloaded_then_tried_elsewhere_and_then_left_to_the_cpu() {
    let mut lab = Lab::with_program(double);
    let _site = Site::new(&mut lab, vec![image("mislabelled", &[ADD], json!({ "kernels": [13] }))]);
    let incidents = incidents_of(&mut lab, "regions=2", "apart 100 cpu");
    assert_eq!(
        incidents,
        ["failure", "failure", "set-aside", "failure", "set-aside", "failure", "fallback"]
    );
    assert_eq!(
        Vec::from_iter(lab.traced("load").iter().map(|load| load["args"]["region"].clone())),
        [0, 0, 1]
    );
    assert_eq!(lab.traced("kernel").last().unwrap()["args"]["ran_on"], "cpu");
    assert!(
        !incidents_of(&mut lab, "regions=2,fallback=never", "apart 100 fails")
            .contains(&"fallback".to_owned())
    );
}

#[test]
fn a_load_that_fails_or_never_returns_leaves_the_launch_to_another_region_or_the_cpu() {
    let mut lab = Lab::with_program(double);
    assert_eq!(
        incidents_of(&mut lab, "load-fails=1", "in-place 100 cpu"),
        ["set-aside", "fallback"]
    );
    assert_eq!(
        incidents_of(&mut lab, "regions=2,load-hangs=1,load-timeout-ms=1000", "in-place 100 board"),
        ["set-aside"]
    );
}

#[test]
fn a_launch_that_fits_no_image_runs_on_the_cpu_with_one_warning() {
    let mut lab = Lab::with_program(|step| {
        let (context, queue) = Context::with_queue();
        let buffer = context.buffer(&[1; 4096]);
        let add = context.kernel(ADD.0, &[&buffer; 3]);
        let launches = [8, 4096, 8, 4096].map(|items| queue.launch(&add, &[items], &[]));
        assert_eq!(queue.read(&buffer), Ok([vec![16; 8], vec![4; 4088]].concat()));
        assert_eq!(launches.each_ref().map(Event::ran_on), ["board", "cpu", "board", "cpu"]);
        assert_mentions(&told(), &["runs on the CPU", step]);
    });
    let log = lab.boards("virtual,addressing=relative,data-memory=8KiB").run("needs 12288 bytes");
    assert_eq!(log.lines().count(), 1);
    let mut narrow = image("narrow", &[ADD], json!({}));
    narrow.kernels[0].limits.max_width = Some(8);
    let _site = Site::new(&mut lab, vec![narrow]);
    assert_eq!(lab.boards("virtual").run("the limit is 8").lines().count(), 1);
    assert_eq!(
        Vec::from_iter(lab.traced("kernel").iter().map(|it| it["args"]["ran_on"].clone())),
        ["board", "cpu", "board", "cpu"]
    );
}

#[test]
fn an_image_that_fails_verification_is_never_covered_for() {
    let mut lab = Lab::with_program(use_adder);
    let site = Site::new(&mut lab, vec![image("foreign", &[ADD], json!({ "shell": "other" }))]);
    assert_mentions(&lab.with("protect=checkpoint").run("fails"), &["expected shell virtual"]);
    std::fs::write(site.folder.join(site.last_bitstream()), "rubbish").unwrap();
    assert_mentions(&lab.set("ALMACL_CACHE", "empty").run("fails"), &["cannot fetch"]);
}

#[test]
fn a_checkpointed_launch_in_place_resumes_where_it_was() {
    let mut lab = Lab::with_program(double);
    let paced = "protect=checkpoint,kernel-rate=10000000,fault-after=600000";
    assert_eq!(
        incidents_of(
            &mut lab,
            &format!("{paced},fault=vanish,vanish-ms=60000"),
            "in-place 1000000 board+cpu"
        ),
        ["loss", "fallback"]
    );
    let items = Vec::from_iter(
        lab.traced("kernel").iter().map(|stint| stint["args"]["items"].as_u64().unwrap()),
    );
    assert!(items[0] > 300_000 && items[0] + items[1] == 1_000_000, "{items:?}");
    assert_eq!(
        incidents_of(&mut lab, &format!("{paced},fault=hang"), "in-place 1000000 board"),
        ["hang"]
    );
    assert_eq!(
        incidents_of(
            &mut lab,
            &format!("{paced},fault=vanish,vanish-ms=60000,fallback=never"),
            "in-place 1000000 fails"
        ),
        ["loss"]
    );
}

/// The filter is slow enough on the CPU to be under way still when the board is back.
#[test]
fn work_returns_to_the_board_in_mid_launch() {
    let mut lab = Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        let (items, taps) = (24 << 20, 64_u32);
        let (ones, sums) = (context.zeros(4 * items), context.zeros(4 * items));
        queue.fill(&ones, 1, &[]);
        let filter = context.kernel("almacl.fir.i32", &[&ones, &ones, &sums]);
        filter.set(3, taps);
        let launch = queue.launch(&filter, &[items], &[]);
        let found = queue.read(&sums).unwrap();
        let square = 0x0101_0101_u32.wrapping_mul(0x0101_0101);
        assert!(
            found.as_chunks().0.iter().zip(1..).all(
                |(sum, count)| u32::from_le_bytes(*sum) == square.wrapping_mul(taps.min(count))
            )
        );
        assert_eq!(launch.ran_on(), "board+cpu");
        assert_mentions(&told(), &["the board is back"]);
    });
    lab.boards("virtual,protect=checkpoint,fault=vanish,vanish-ms=60").run("");
    assert_eq!(names(&lab.traced("incident")), ["loss", "fallback", "return"]);
    assert_eq!(
        Vec::from_iter(lab.traced("kernel").iter().map(|it| it["args"]["ran_on"].clone())),
        ["cpu", "board"]
    );
}

#[test]
fn a_chain_whose_buffers_the_program_never_saw_survives_and_the_board_is_used_again() {
    let mut lab = Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        let [twos, fours, sixteens] = [(); 3].map(|()| context.zeros(1000));
        queue.fill(&twos, 2, &[]);
        queue.launch(&context.kernel(ADD.0, &[&twos, &twos, &fours]), &[1000], &[]);
        let last = queue.launch(&context.kernel(MUL.0, &[&fours, &fours, &sixteens]), &[1000], &[]);
        assert_eq!((queue.read(&sixteens), last.ran_on()), (Ok(vec![16; 1000]), "cpu".to_owned()));
        let copy = context.kernel(ADD.0, &[&sixteens, &fours, &twos]);
        eventually("the board's return", || {
            Some(queue.launch(&copy, &[1000], &[]))
                .is_some_and(|it| it.wait().is_ok() && it.ran_on() == "board")
        });
        assert_eq!(queue.read(&twos), Ok(vec![20; 1000]));
    });
    for kind in ["wipe=false", "wipe=true,dialect=afocl", "addressing=relative"] {
        lab.boards(&format!(
            "virtual,protect=checkpoint,fault=vanish,fault-after=1000,vanish-ms=700,{kind}"
        ))
        .run("");
    }
}

#[test]
fn verify_catches_a_flipped_bit_and_sets_its_region_aside() {
    let mut lab = Lab::with_program(double);
    let corrupt = "fault=corrupt,fault-after=50000";
    lab.boards(&format!("virtual,protect=checkpoint,{corrupt}"))
        .run_quietly("apart 100000 is-wrong");
    let incidents = incidents_of(
        &mut lab,
        &format!("protect=verify,regions=2,{corrupt}"),
        "in-place 100000 board+cpu",
    );
    assert_eq!(incidents, ["mismatch", "set-aside"]);
    assert_mentions(
        lab.traced("incident")[1]["args"]["what"].as_str().unwrap(),
        &["region 0 is set aside"],
    );
    let incidents = incidents_of(
        &mut lab,
        &format!("protect=verify,fallback=never,regions=2,{corrupt}"),
        "in-place 100000 board",
    );
    assert_eq!(incidents, ["mismatch", "set-aside"]);
}

#[test]
fn a_subnormal_input_does_not_make_two_different_runs_agree() {
    let mut lab = Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        let bytes = |floats: [f32; 2]| floats.map(f32::to_le_bytes).concat();
        let (given, out) = (context.buffer(&bytes([-1e-40, -1.5])), context.zeros(8));
        queue.launch(&context.kernel("pocl.abs.f32", &[&given, &out]), &[2], &[]);
        assert_eq!(queue.read(&out), Ok(bytes([1e-40, 1.5])));
    });
    // The fault affects the second item in the first run, and then in the second.
    for after in [1, 3] {
        let board =
            format!("virtual,protect=verify,fallback=never,fault=corrupt,fault-after={after}");
        lab.boards(&board).run("");
    }
}

#[test]
fn verify_uses_no_inexact_image_and_excuses_what_the_registry_permits() {
    let mut lab = Lab::with_program(|step| {
        if step != "nans" {
            return use_adder(step);
        }
        let (context, queue) = Context::with_queue();
        let (nans, out) =
            (context.buffer(&[f32::NAN.to_le_bytes(); 9].concat()), context.zeros(36));
        queue.launch(&context.kernel("almacl.conv2d3x3.f32", &[&nans, &nans, &out]), &[3, 3], &[]);
        assert!(f32::from_le_bytes(queue.read(&out).unwrap().as_chunks().0[4]).is_nan());
    });
    // The flipped bit is in the middle pixel's payload.
    lab.boards("virtual,protect=verify,fault=corrupt,fault-after=4").run_quietly("nans");
    let mut rough = image("rough", &[ADD], json!({}));
    rough.kernels[0].inexact = true;
    let _site = Site::new(&mut lab, vec![rough]);
    assert_mentions(&lab.boards("virtual,protect=verify").run("not-offered"), &["inexact"]);
}

#[test]
fn an_idle_region_is_blanked_and_loaded_again_when_needed() {
    let mut lab = Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        let buffer = context.buffer(&[1]);
        for _ in 0..2 {
            queue.launch(&context.kernel(ADD.0, &[&buffer; 3]), &[1], &[]).wait().unwrap();
            eventually("a blank region", || {
                std::fs::read_to_string("/proc/self/fd/2").unwrap().trim_end().ends_with("is blank")
            });
        }
        assert_eq!(queue.read(&buffer), Ok(vec![4]));
    });
    lab.boards("virtual,blank-after-ms=100").set("ALMACL_LOG", "info").run("");
    assert_eq!(lab.traced("load").len(), 2);
}
