//! Programs that go on while their daemon is restarted, killed or stopped.

use std::path::Path;
use std::thread;
use std::time::Duration;

use crate::support::daemon::{
    Daemon, TLS_FILES, TOKEN, at, make_certificate, pause_at, signal, status,
};
use crate::support::database::ADD;
use crate::support::host::*;
use crate::support::lab::{Lab, Process};
use crate::support::{assert_mentions, eventually};

const CLIENTS: usize = 16;
const RESTARTS: usize = 20;
/// More than one piece of a transfer.
const LARGE: usize = 5 << 20;

/// A buffer whose bytes are only on the device, and what it holds. Its first bytes are never written.
fn only_on_the_device(context: &Context, queue: &Queue, size: usize) -> (Buffer, Vec<u8>) {
    let buffer = context.zeros(size);
    queue.fill(&buffer.part(0, 256, size - 256).unwrap(), 7, &[]);
    queue.fill(&buffer.part(0, size - 128, 128).unwrap(), 9, &[]).wait().unwrap();
    (buffer, [vec![0; 256], vec![7; size - 384], vec![9; 128]].concat())
}

/// Adds one to every byte of a buffer, again and again. A launch that is skipped or repeated shows.
struct Counter {
    sum: Buffer,
    /// A built-in kernel and a compiled one, which take turns.
    kernels: [Kernel; 2],
    _ones: Buffer,
    expected: u8,
}

impl Counter {
    const SIZE: usize = 20_000;

    fn new(context: &Context, queue: &Queue) -> Self {
        let (sum, ones) = (context.zeros(Self::SIZE), context.zeros(Self::SIZE));
        queue.fill(&ones, 1, &[]);
        queue.fill(&sum, 100, &[]);
        let source = "kernel void count(global uchar *sum) { sum[get_global_id(0)]++; }";
        let kernels = [
            context.kernel(ADD.0, &[&sum, &ones, &sum]),
            context.compiled(source).kernel_with("count", &[&sum]),
        ];
        Self { kernels, sum, _ones: ones, expected: 100 }
    }

    /// Enqueues some launches and reads the sum. An error is returned, and a wrong sum is a failure.
    fn count(&mut self, queue: &Queue, launches: u8) -> Result<(), cl_int> {
        for kernel in self.kernels.iter().cycle().take(launches.into()) {
            queue.launch(kernel, &[Self::SIZE], &[]);
        }
        self.expected = self.expected.wrapping_add(launches);
        let sum = queue.read(&self.sum)?;
        assert!(sum == [self.expected; Self::SIZE], "{} is not {}", sum[0], self.expected);
        Ok(())
    }
}

/// Counts until the file `stop` is there. In the step `kills`, it starts again after an error.
fn keep_counting(step: &str) {
    let (context, queue) = Context::with_queue();
    let (idle, idle_bytes) = only_on_the_device(&context, &queue, 4096);
    let mut counter = Counter::new(&context, &queue);
    while !Path::new("stop").exists() {
        if let Err(code) = counter.count(&queue, 5) {
            assert_eq!(step, "kills", "{code}: {}", told());
            counter = Counter::new(&context, &queue);
        }
        thread::sleep(Duration::from_millis(5));
    }
    if step == "kills" {
        assert!(queue.read(&idle).is_err(), "bytes that were lost can be read");
        counter = Counter::new(&context, &queue);
    } else {
        assert_eq!(queue.read(&idle), Ok(idle_bytes));
    }
    assert_eq!(counter.count(&queue, 5), Ok(()));
}

/// Runs the programs, and ends the daemon with `end` each time that all have launched something on it.
/// Returns their logs.
fn count_through_restarts(lab: &mut Lab, step: &str, end: fn(Daemon)) -> Vec<String> {
    // The board is slow enough that launches are under way whenever the daemon ends.
    let mut command = Daemon::command(lab.boards("virtual,kernel-rate=50000000"), "");
    let mut daemon = Daemon::start(lab, "");
    let programs: Vec<Process> =
        (0..CLIENTS).map(|_| lab.unset("ALMACL_TRACE").start(step)).collect();
    let all_have_launched = || {
        thread::sleep(Duration::from_millis(20));
        let clients = status(lab)["clients"].as_array().unwrap().clone();
        clients.iter().filter(|client| client["launched"].as_u64() > Some(5)).count() == CLIENTS
    };
    for _ in 0..RESTARTS {
        eventually("every program's launches", all_have_launched);
        end(daemon);
        daemon = Daemon::run(&mut command);
    }
    eventually("every program's launches", all_have_launched);
    lab.write("stop", "");
    programs.into_iter().map(|program| program.wait().succeeds().stderr).collect()
}

#[test]
fn sixteen_programs_notice_nothing_of_twenty_restarts() {
    let mut lab = Lab::with_program(keep_counting);
    let logs = count_through_restarts(&mut lab, "restarts", |daemon| {
        assert_eq!(daemon.stop().matches("has saved its buffers").count(), CLIENTS);
    });
    assert_eq!(logs, [""; CLIENTS]);
}

#[test]
fn sixteen_programs_get_right_results_or_errors_through_twenty_kills() {
    let mut lab = Lab::with_program(keep_counting);
    for log in count_through_restarts(&mut lab, "kills", drop) {
        assert_mentions(&log, &["the buffers that were in the daemon are lost"]);
    }
}

#[test]
fn a_launch_that_a_crash_cuts_off_runs_again_if_the_host_has_its_inputs() {
    let mut lab = Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        let (lost, _) = only_on_the_device(&context, &queue, 4096);
        let (input, output) = (context.buffer(&[21; 1 << 20]), context.zeros(1 << 20));
        queue.launch(&context.kernel(ADD.0, &[&input, &input, &output]), &[1 << 20], &[]);
        assert!(queue.read(&output) == Ok(vec![42; 1 << 20]));
        assert!(queue.read(&lost).is_err());
        queue.fill(&lost, 5, &[]);
        assert_eq!(queue.read(&lost), Ok(vec![5; 4096]));
    });
    let mut quick = Daemon::command(&lab, "");
    let slow = Daemon::start(lab.boards("virtual,kernel-rate=5000"), "");
    let program = lab.start("");
    eventually("its launch", || status(&lab)["clients"][0]["launches"][0]["is_running"] == true);
    drop(slow);
    let _daemon = Daemon::run(&mut quick);
    program.wait().succeeds();
}

#[test]
fn saved_buffers_outlast_an_absent_daemon_a_small_quota_and_a_kill() {
    let mut lab = Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        let (buffer, bytes) = only_on_the_device(&context, &queue, LARGE);
        pause_at("absent");
        assert_eq!(queue.read(&buffer).err(), Some(CL_DEVICE_NOT_AVAILABLE));
        pause_at("small-quota");
        assert_eq!(queue.read(&buffer).err(), Some(CL_MEM_OBJECT_ALLOCATION_FAILURE));
        pause_at("killed");
        assert!(queue.read(&buffer) == Ok(bytes));
    });
    let mut usual = Daemon::command(&lab, "");
    let mut with_small_quota = Daemon::command(&lab, "--quota 1MiB");
    let daemon = Daemon::start(&mut lab, "");
    let program = lab.with("restart-timeout-ms=0").set("ALMACL_LOG", "info").start("");
    at(&lab, "absent", || daemon.stop());
    let daemon = at(&lab, "small-quota", || Daemon::run(&mut with_small_quota));
    let _daemon = at(&lab, "killed", || {
        drop(daemon);
        eventually("its noticing", || program.stderr_so_far().contains("it has gone"));
        Daemon::run(&mut usual)
    });
    assert_mentions(&program.wait().succeeds().stderr, &["cannot connect", "would pass the quota"]);
}

#[test]
fn large_transfers_of_a_remote_program_go_on_through_restarts() {
    let mut lab = Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        let (source, copy) = (context.zeros(LARGE), context.zeros(LARGE));
        let (idle, idle_bytes) = only_on_the_device(&context, &queue, LARGE);
        let mut bytes = vec![0; LARGE];
        fastrand::Rng::with_seed(3).fill(&mut bytes);
        while !Path::new("stop").exists() {
            bytes.rotate_left(1);
            queue.write(&source, &bytes).unwrap();
            enqueue!(&[], clEnqueueCopyBuffer(queue.0, source.0, copy.0, 0, 0, LARGE)).unwrap();
            assert!(queue.read(&copy).unwrap() == bytes);
            context.check_doubling(&queue).unwrap();
        }
        assert!(queue.read(&idle) == Ok(idle_bytes));
    });
    make_certificate(&lab, "tls");
    lab.write("tokens", format!("ada {TOKEN}"));
    let mut daemon =
        Daemon::run(&mut Daemon::command(&lab, &format!("--listen 127.0.0.1:0 {TLS_FILES}")));
    let url = daemon.addresses[0].clone();
    let mut command =
        Daemon::command(&lab, &format!("--listen {} {TLS_FILES}", &url["tls://".len()..]));
    lab.boards(&format!("daemon,url={url},ca=tls.pem")).set("ALMACL_DAEMON_TOKEN", TOKEN);
    let program = lab.start("");
    for _ in 0..4 {
        eventually("a launch", || daemon.process.stderr_so_far().contains("runs pocl.add.i8"));
        assert_mentions(&daemon.stop(), &["has saved its buffers"]);
        daemon = Daemon::run(&mut command);
    }
    lab.write("stop", "");
    assert_eq!(program.wait().succeeds().stderr, "");
}

#[test]
fn a_daemon_that_is_stopped_and_resumed_costs_nobody_a_buffer() {
    let mut lab = Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        let (buffer, bytes) = only_on_the_device(&context, &queue, 4096);
        pause_at("stop");
        assert_eq!(queue.read(&buffer), Ok(bytes));
    });
    let daemon = Daemon::start(&mut lab, "");
    let program = lab.start("");
    at(&lab, "stop", || signal(&daemon.process, libc::SIGSTOP));
    eventually("the warning", || program.stderr_so_far().contains("has not answered for 10 s"));
    signal(&daemon.process, libc::SIGCONT);
    program.wait().succeeds();
}

#[test]
fn a_program_that_was_stopped_does_not_take_the_daemon_for_dead() {
    let mut lab = Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        let mut counter = Counter::new(&context, &queue);
        assert_eq!(counter.count(&queue, 1), Ok(()));
    });
    let daemon = Daemon::start(lab.boards("virtual,kernel-rate=10000"), "");
    let program = lab.with("silence-timeout-ms=6000").start("");
    eventually("its launch", || daemon.process.stderr_so_far().contains("runs pocl.add.i8"));
    // Both stand still, as in a suspended machine. So no reply is waiting when the program goes on.
    signal(&daemon.process, libc::SIGSTOP);
    signal(&program, libc::SIGSTOP);
    thread::sleep(Duration::from_secs(7));
    signal(&program, libc::SIGCONT);
    thread::sleep(Duration::from_millis(300));
    signal(&daemon.process, libc::SIGCONT);
    assert_eq!(program.wait().succeeds().stderr, "");
}
