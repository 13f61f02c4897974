//! An urgent launch comes between the parts of a long one.

use crate::support::daemon::Daemon;
use crate::support::database::{ADD, MUL};
use crate::support::host::*;
use crate::support::lab::{Lab, names};
use crate::support::{assert_mentions, eventually};

const LONG: usize = 200_000;

/// It takes two seconds.
fn start_long_launch(context: &Context, queue: &Queue) -> (Buffer, Event) {
    let buffer = context.buffer(&vec![3; LONG]);
    let launch = queue.launch(&context.kernel(ADD.0, &[&buffer; 3]), &[LONG], &[]);
    eventually("its start", || launch.status() <= CL_RUNNING);
    (buffer, launch)
}

fn run_urgently(context: &Context, kernel: &str) {
    let (queue, buffer) = (context.queue_with_priority(1).unwrap(), context.buffer(&[2]));
    queue.launch(&context.kernel(kernel, &[&buffer; 3]), &[1], &[]);
    assert_eq!(queue.read(&buffer), Ok(vec![4]));
}

#[test]
fn a_high_priority_launch_takes_the_region_and_the_other_goes_on_after_it() {
    let mut lab = Lab::with_program(|kernel| {
        let context = Context::new();
        assert_eq!(context.queue_with_priority(3).err(), Some(CL_INVALID_VALUE));
        let queue = context.queue_with_priority(4).unwrap();
        let (buffer, long) = start_long_launch(&context, &queue);
        run_urgently(&context, kernel);
        assert_eq!(long.status(), CL_RUNNING);
        assert!(queue.read(&buffer) == Ok(vec![6; LONG]));
        assert_mentions(&told(), &["has made way in region 0"]);
    });
    for (kernel, board, loads) in [(ADD.0, "", 1), (MUL.0, "", 3), (MUL.0, ",wipe=true", 3)] {
        lab.boards(&format!("virtual,kernel-rate=100000{board}")).run(kernel);
        assert_eq!(
            (names(&lab.traced("incident")), lab.traced("load").len()),
            (vec!["preemption"], loads)
        );
    }
}

#[test]
fn it_does_so_across_a_daemons_clients() {
    let mut lab = Lab::with_program(|step| {
        let (context, queue) = Context::with_queue();
        if step == "urgent" {
            return run_urgently(&context, MUL.0);
        }
        let (buffer, _) = start_long_launch(&context, &queue);
        println!("started");
        assert!(queue.read(&buffer) == Ok(vec![6; LONG]));
        assert_mentions(&told(), &["has made way in region 0 for pocl.mul.i8"]);
    });
    let _daemon = Daemon::start(lab.boards("virtual,kernel-rate=50000"), "");
    let long = lab.start("long");
    eventually("the long launch", || long.stdout_so_far().contains("started"));
    lab.run_quietly("urgent");
    long.wait().succeeds();
}
