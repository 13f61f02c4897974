//! Scheduling that knows what a load costs. All of it is shown by counts.

use bitstream_db::BitstreamEntry;
use serde_json::json;

use crate::support::database::{ADD, MUL, Site, image};
use crate::support::eventually;
use crate::support::host::*;
use crate::support::lab::{Lab, names};

#[test]
fn a_hundred_independent_launches_of_two_images_take_at_most_three_loads() {
    let mut lab = Lab::with_program(|_| {
        let context = Context::new();
        let queue = context.queue(0, OUT_OF_ORDER);
        let (threes, results) =
            (context.buffer(&[3; 64]), Vec::from_iter((0..100).map(|_| context.zeros(64))));
        for (result, name) in results.iter().zip([ADD.0, MUL.0].iter().cycle()) {
            queue.launch(&context.kernel(name, &[&threes, &threes, result]), &[64], &[]);
        }
        assert_eq!(queue.finish(), 0);
        for (result, byte) in results.iter().zip([6, 9].into_iter().cycle()) {
            assert_eq!(queue.read(result), Ok(vec![byte; 64]));
        }
    });
    for board in ["virtual,load-ms=100", "virtual,load-ms=100,wipe=true,dialect=afocl"] {
        lab.boards(board).run_quietly("");
        assert!(lab.traced("load").len() <= 3 && lab.traced("kernel").len() == 100, "{board}");
    }
}

#[test]
fn a_flood_on_one_image_does_not_starve_another() {
    Lab::with_program(|_| {
        let (context, flooded) = Context::with_queue();
        let (buffer, other) = (context.zeros(1 << 16), context.zeros(4));
        let flood = context.kernel(MUL.0, &[&buffer; 3]);
        flooded.launch(&flood, &[1], &[]).wait().unwrap();
        let mut backlog: std::collections::VecDeque<_> =
            (0..1000).map(|_| flooded.launch(&flood, &[1 << 16], &[])).collect();
        let waiting = context.queue(0, 0).launch(&context.kernel(ADD.0, &[&other; 3]), &[4], &[]);
        // The flood never runs dry while the other launch waits.
        while waiting.status() != CL_COMPLETE {
            backlog.pop_front().unwrap().wait().unwrap();
            backlog.push_back(flooded.launch(&flood, &[1 << 16], &[]));
        }
        assert_eq!(flooded.finish(), 0);
    })
    .unset("ALMACL_TRACE")
    .run_quietly("");
}

#[test]
fn the_download_starts_with_the_first_argument() {
    let mut lab = Lab::with_program(|_| {
        let context = Context::new();
        let (_unused, buffer) = (context.kernel(MUL.0, &[]), context.zeros(4));
        let _given = context.kernel(ADD.0, &[&buffer]);
        eventually("the fetch", || {
            std::fs::read_to_string("trace.json").unwrap().contains("fetch")
        });
    });
    let _site =
        Site::new(&mut lab, vec![image("add", &[ADD], json!({})), image("mul", &[MUL], json!({}))]);
    lab.run_quietly("");
    assert_eq!((names(&lab.traced("fetch")), lab.loaded().len()), (vec!["add"], 0));
}

fn rated(
    name: &str,
    kernels: &[(&str, u32)],
    speed: u64,
    max_width: Option<u64>,
) -> BitstreamEntry<Vec<u8>> {
    let mut image = image(name, kernels, json!({ "built": name }));
    for served in &mut image.kernels {
        (served.items_per_second, served.limits.max_width) = (Some(speed), max_width);
    }
    image
}

#[test]
fn the_image_that_serves_most_launches_comes_first_and_then_the_fastest_that_fits() {
    let mut lab = Lab::with_program(|step| {
        let (context, queue) = Context::with_queue();
        let (buffer, gate) = (context.buffer(&[3; 200]), context.user_event());
        let (kernels, items, expected): (&[_], _, _) = match step {
            "narrow" => (&[ADD], 100, 6),
            "wide" => (&[ADD], 200, 6),
            _ => (&[ADD, MUL], 100, 36),
        };
        for (name, _) in kernels {
            queue.launch(&context.kernel(name, &[&buffer; 3]), &[items], &[&gate]);
        }
        gate.set(CL_COMPLETE);
        assert_eq!(queue.read(&buffer).unwrap()[items - 1], expected);
    });
    let images = vec![
        rated("slow", &[ADD], 2_000_000, None),
        rated("fastest", &[ADD], 9_000_000, Some(100)),
        rated("fast", &[ADD], 5_000_000, None),
        rated("both", &[ADD, MUL], 1_000_000, None),
    ];
    let _site = Site::new(&mut lab, images);
    for (step, chosen) in [("narrow", "fastest"), ("wide", "fast"), ("two", "both")] {
        lab.run_quietly(step);
        assert_eq!(names(&lab.traced("load")), [chosen]);
    }
}

#[test]
fn a_launch_is_spread_over_regions_only_when_that_pays() {
    let mut lab = Lab::with_program(|step| {
        let (context, queue) = Context::with_queue();
        let size = step.parse().unwrap();
        let start = Vec::from_iter((0..size).map(|at| (at % 251) as u8));
        let buffer = context.buffer(&start);
        queue.launch(&context.kernel(ADD.0, &[&buffer; 3]), &[size], &[]);
        assert!(queue.read(&buffer) == Ok(start.iter().map(|byte| byte.wrapping_mul(2)).collect()));
    });
    for (options, items, parts) in [
        ("kernel-rate=1000000", 3_000_001, 3),
        ("kernel-rate=1000000", 5_000, 1),
        ("kernel-rate=10000000,load-ms=200", 1_000_000, 1),
        ("kernel-rate=10000000,dialect=afocl", 1_000_000, 1),
    ] {
        lab.boards(&format!("virtual,regions=3,{options}")).run_quietly(&items.to_string());
        let kernels = lab.traced("kernel");
        assert_eq!((kernels.len(), lab.traced("load").len()), (parts, parts), "{options}");
        assert_eq!(
            kernels.iter().map(|part| part["args"]["items"].as_u64().unwrap()).sum::<u64>(),
            items
        );
    }
}
