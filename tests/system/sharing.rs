//! Programs that share boards through the daemon. tests/python/test_daemon.py has the hostile ones.

use std::net::TcpStream;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;
use std::{fs, thread};

use fastrand::Rng;
use serde_json::{Value, json};

use crate::model;
use crate::support::daemon::{Daemon, TLS_FILES, TOKEN, make_certificate, signal, status};
use crate::support::database::{ADD, MUL, Site, adder, image, release, use_adder};
use crate::support::host::*;
use crate::support::lab::{COMMAND, Lab, names};
use crate::support::{KINDS_OF_BOARD, assert_mentions, eventually};

#[test]
fn a_daemons_boards_equal_the_model() {
    let mut lab = Lab::with_program(model::run_seeds);
    let daemon =
        Daemon::start(lab.boards(&(KINDS_OF_BOARD.join(" ") + " virtual,protect=checkpoint")), "");
    model::check_log(&lab.run("0..10"));
    assert!(
        (0..7).all(|board| lab
            .traced("kernel")
            .iter()
            .any(|kernel| kernel["args"]["board"] == board))
    );
    model::check_log(&lab.boards("daemon,socket=almacl.sock,board=1 virtual").run("10..20"));
    assert_mentions(
        &daemon.process.stderr_so_far(),
        &["runs pocl.add.i32", "into region 0 for ", "has left, having launched"],
    );
}

/// Transfers that take many pieces, and host memory that one command fills for the next.
fn move_much(_: &str) {
    let (context, queue) = Context::with_queue();
    let (size, mut rng) = (20 << 20, Rng::with_seed(1));
    let (first, second, mut bytes, mut relay) =
        (context.zeros(size), context.zeros(size), vec![0; size], vec![0_u8; 5000]);
    rng.fill(&mut bytes);
    queue.write(&first, &bytes).unwrap();
    enqueue!(&[], clEnqueueCopyBuffer(queue.0, first.0, second.0, 0, 0, size)).unwrap();
    assert!(queue.read(&second) == Ok(bytes.clone()));
    queue.fill(&second, 7, &[]);
    let host = relay.as_mut_ptr().cast();
    enqueue!(&[], clEnqueueReadBuffer(queue.0, first.0, CL_FALSE, 0, 5000, host)).unwrap();
    enqueue!(&[], clEnqueueWriteBuffer(queue.0, second.0, CL_FALSE, 0, 5000, host)).unwrap();
    assert!(queue.read(&second) == Ok([&bytes[..5000], &vec![7; size - 5000]].concat()));
    // The write begins with the bytes that the read brings last.
    let (mut relay, tail) = (vec![0_u8; 2 * size], size - 5000);
    let (host, late) = (relay.as_mut_ptr().cast(), relay.as_ptr().wrapping_add(tail).cast());
    enqueue!(&[], clEnqueueReadBuffer(queue.0, first.0, CL_FALSE, 0, size, host)).unwrap();
    enqueue!(&[], clEnqueueWriteBuffer(queue.0, second.0, CL_FALSE, 0, size, late)).unwrap();
    assert!(queue.read(&second) == Ok([&bytes[tail..], &vec![0; tail]].concat()));
    let (mut rows, origin, region) =
        (vec![0_u8; 3 * 10_000 * 2], [0_usize; 3].as_ptr(), [3_usize, 10_000, 2].as_ptr());
    enqueue!(
        &[],
        clEnqueueReadBufferRect(
            queue.0,
            first.0,
            CL_TRUE,
            origin,
            origin,
            region,
            5,
            100_000,
            0,
            0,
            rows.as_mut_ptr().cast()
        )
    )
    .unwrap();
    assert!(
        rows.chunks(3)
            .enumerate()
            .all(|(row, found)| *found == bytes[row / 10_000 * 100_000 + row % 10_000 * 5..][..3])
    );
}

#[test]
fn a_remote_board_does_as_a_local_one_does_and_takes_a_token_and_a_certificate() {
    let mut lab = Lab::with_program(|step| match step {
        "much" => move_much(step),
        seeds => model::run_seeds(seeds),
    });
    make_certificate(&lab, "tls");
    make_certificate(&lab, "other");
    lab.write("tokens", format!("\u{FEFF}# for the laptop\r\nada {TOKEN}\r\n"));
    lab.write("token", format!("{TOKEN}\n"));
    let daemon = Daemon::start(&mut lab, &format!("--listen 127.0.0.1:0 {TLS_FILES}"));
    lab.run_quietly("much");
    let remote = format!("daemon,url={}", daemon.addresses[0]);
    model::check_log(&lab.boards(&format!("{remote},ca=tls.pem,token-file=token")).run("0..5"));
    lab.run_quietly("much");
    assert_mentions(&daemon.process.stderr_so_far(), &["(ada) is 127.0.0.1:"]);
    assert_mentions(
        &lab.typed("doctor").succeeds().stdout,
        &["of the daemon at 127.0.0.1", &format!("{} kernels", almacl_kernels::all().count())],
    );
    for (options, token, words) in [
        ("ca=tls.pem", "", "needs a token"),
        ("ca=tls.pem", "fedcba9876543210", "does not know that token"),
        ("ca=other.pem", TOKEN, "must be given as `ca`"),
    ] {
        if !token.is_empty() {
            lab.set("ALMACL_DAEMON_TOKEN", token);
        }
        assert_mentions(
            &lab.boards(&format!("{remote},{options}")).typed("doctor").fails(),
            &[words],
        );
    }
}

#[test]
fn a_boards_paths_in_a_config_file_start_at_its_folder_or_at_home() {
    let mut lab = Lab::with_program(use_adder);
    let _site = Site::new(&mut lab, vec![adder()]);
    let _daemon = Daemon::start(&mut lab, "");
    lab.unset("ALMACL_BOARDS").set("ALMACL_CONFIG", "etc/config.toml");
    lab.write("etc/my files/keep", "");
    for socket in ["my files/../../almacl.sock", "~/almacl.sock"] {
        lab.write("etc/config.toml", format!("boards = ['daemon, socket = {socket}']"));
        lab.run_quietly("works");
    }
}

#[test]
fn with_nothing_configured_the_systems_daemon_is_used_and_one_download_serves_all() {
    let mut lab = Lab::with_program(use_adder);
    let _site = Site::new(&mut lab, vec![image("add", &[ADD], json!({}))]);
    let _daemon =
        Daemon::run(lab.command(COMMAND).arg("daemon").env("ALMACL_TRACE", "daemon.json"));
    assert!(lab.path("root/run/almacl/almacl.sock").exists());
    lab.unset("ALMACL_BOARDS").unset("ALMACL_DB").unset("ALMACL_DB_KEY");
    (0..2).for_each(|_| lab.run_quietly("works"));
    assert_eq!(lab.json("kernels --json").as_array().unwrap().len(), 1);
    assert!(lab.json("boards --json")["boards"][0]["daemon"].is_string());
    fs::rename(lab.path("daemon.json"), lab.path("trace.json")).unwrap();
    assert_eq!([names(&lab.traced("fetch")), names(&lab.traced("load"))], [["add"]; 2]);
}

/// Uses five images in turn. A `crashing` one kills itself at a random moment.
fn take_part(step: &str) {
    let (role, seed) = step.split_once(' ').unwrap();
    let ((context, queue), mut rng) =
        (Context::with_queue(), Rng::with_seed(seed.parse().unwrap()));
    if role == "crashing" {
        let life = Duration::from_millis(rng.u64(..400));
        thread::spawn(move || {
            thread::sleep(life);
            cl!(libc::raise(libc::SIGKILL))
        });
    }
    for _ in (0..).take_while(|&round| round < 6 || role == "crashing") {
        let (size, byte) = (4 * rng.usize(1..400_000), rng.u8(1..100));
        let (input, output) = (context.zeros(size), context.zeros(size));
        assert!(queue.read(&output) == Ok(vec![0; size]), "a fresh buffer holds something");
        queue.write(&input, &vec![byte; size]).unwrap();
        let (name, inputs, items, expected) = match rng.u8(..5) {
            0 => (ADD.0, 2, [size, 1], 2 * byte),
            1 => (MUL.0, 2, [size, 1], byte.wrapping_mul(byte)),
            2 => ("pocl.copy.i8", 1, [size, 1], byte),
            3 => ("pocl.abs.f32", 1, [size / 4, 1], byte),
            _ => ("almacl.gaussian3x3.u8", 1, [size / 4, 4], byte),
        };
        queue.launch(
            &context.kernel(name, &[&vec![&input; inputs][..], &[&output]].concat()),
            &items,
            &[],
        );
        assert!(queue.read(&output) == Ok(vec![expected; size]), "{name} is wrong");
    }
}

#[test]
fn sixteen_processes_of_two_users_get_right_results_while_others_are_killed() {
    let mut lab = Lab::with_program(take_part);
    let daemon = Daemon::start(
        lab.boards("virtual,regions=2,load-ms=10,kernel-rate=50000000,link-rate=1GiB,memory=16MiB"),
        "",
    );
    let before = daemon.holdings();
    let start = |role: &str, seed: u32| lab.start_as(60_001 + seed % 2, &format!("{role} {seed}"));
    let healthy = Vec::from_iter((0..16).map(|seed| start("healthy", seed)));
    for wave in 0..5 {
        for crashing in Vec::from_iter((0..6).map(|seed| start("crashing", 100 + 6 * wave + seed)))
        {
            assert_eq!(crashing.wait().stderr, "");
        }
    }
    healthy.into_iter().for_each(|process| assert_eq!(process.wait().succeeds().stderr, ""));

    let is_at_rest = |board: &Value| {
        let (state, users) = (&board["state"], board["users"].as_array().unwrap());
        ["queued", "buffers", "bytes_on_board"].iter().all(|count| state[count] == 0)
            && state["regions"].as_array().unwrap().iter().all(|region| region["state"] == "idle")
            && users.len() == 2
            && users.iter().all(|user| user["bytes"] == 0)
    };
    eventually("the board's rest", || is_at_rest(&status(&lab)["boards"][0]));
    eventually("the daemon's rest", || daemon.holdings() == before);
    let after = status(&lab);
    assert_eq!((&after["clients"], &after["clients_cut_off"]), (&json!([]), &json!(0)));
    assert!(
        after["boards"][0]["state"]["incidents"]
            .as_object()
            .unwrap()
            .values()
            .all(|count| count == 0),
        "{after:#}"
    );
}

/// Starts a launch of minutes, and prints how that ends.
fn wait_long(step: &str) {
    if step == "works" {
        return use_adder(step);
    }
    let (context, queue) = Context::with_queue();
    let (input, buffer) = (context.zeros(1 << 20), context.zeros(1 << 20));
    let launch = queue.launch(&context.kernel(ADD.0, &[&input, &input, &buffer]), &[1 << 20], &[]);
    assert!(launch.wait().is_err() && queue.read(&buffer).is_err());
    println!("{} {:?} {}", launch.status(), context.check_doubling(&queue), told());
}

fn running_launch(lab: &Lab) -> (Value, Value) {
    eventually("a running launch", || {
        status(lab)["clients"][0]["launches"][0]["is_running"] == true
    });
    let client = &status(lab)["clients"][0];
    (client["id"].clone(), client["launches"][0]["id"].clone())
}

#[test]
fn the_operator_sees_and_aborts_a_launch_or_a_client() {
    let mut lab = Lab::with_program(wait_long);
    for board in ["virtual,kernel-rate=5000", "virtual,kernel-rate=5000,dialect=afocl"] {
        let _daemon = Daemon::start(lab.boards(board), "");
        let program = lab.start("");
        let (client, launch) = running_launch(&lab);
        assert_mentions(
            &lab.typed("top").succeeds().stdout,
            &["running", "add", &format!("{client}.{launch} pocl.add.i8")],
        );
        assert_mentions(
            &lab.typed(&format!("abort {client}.999")).fails(),
            &["no pending launch 999"],
        );
        lab.typed(&format!("abort {client}.{launch}")).succeeds();
        assert_mentions(
            &program.wait().succeeds().stdout,
            &["-5 Ok(())", "has aborted the launch"],
        );

        eventually("its leaving", || status(&lab)["clients"] == json!([]));
        let program = lab.start("");
        lab.typed(&format!("abort {}", running_launch(&lab).0)).succeeds();
        assert_mentions(
            &program.wait().succeeds().stdout,
            &["-2 Err(-2)", "has aborted this client"],
        );
        lab.run_quietly("works");
    }
}

#[test]
fn clients_get_errors_when_no_daemon_comes_back_in_time() {
    let mut lab = Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        let (input, output) = (context.zeros(1 << 20), context.zeros(1 << 20));
        queue.fill(&input, 1, &[]);
        let launch =
            queue.launch(&context.kernel(ADD.0, &[&input, &input, &output]), &[1 << 20], &[]);
        assert!(launch.wait().is_err());
        println!("{} {}", launch.status(), told());
    });
    for (signal_number, words) in [
        (libc::SIGKILL, ["almacl.sock", "it has gone"]),
        (libc::SIGTERM, ["-5 ", "the daemon is stopping"]),
        (libc::SIGSTOP, ["-2 ", "has not answered for 3 s"]),
    ] {
        let daemon = Daemon::start(lab.boards("virtual,kernel-rate=5000"), "--drain-timeout 0s");
        let silence = if signal_number == libc::SIGSTOP { 3000 } else { 60_000 };
        let program =
            lab.with(&format!("restart-timeout-ms=0,silence-timeout-ms={silence}")).start("");
        running_launch(&lab);
        signal(&daemon.process, signal_number);
        let run = program.wait().succeeds();
        assert_mentions(&(run.stdout + &run.stderr), &words);
        if signal_number == libc::SIGTERM {
            daemon.process.wait().succeeds();
            assert!(!lab.path("almacl.sock").exists());
        }
    }
}

#[test]
fn a_user_sees_and_aborts_only_their_own_clients() {
    let mut lab = Lab::with_program(|step| match step.strip_prefix("almacl ") {
        Some(line) => panic!("{}", Command::new("./almacl").args(line.split(' ')).exec()),
        None => wait_long(step),
    });
    let _daemon = Daemon::start(lab.boards("virtual,kernel-rate=5000"), "");
    fs::copy(COMMAND, lab.path("almacl")).unwrap();
    let program = lab.start_as(60_001, "");
    let (client, _) = running_launch(&lab);
    let top = |uid| lab.start_as(uid, "almacl top --json").wait().succeeds().stdout;
    assert_mentions(&top(60_001), &["\"60001\"", "pocl.add.i8", "process"]);
    let others = top(60_002);
    assert_mentions(&others, &["\"clients\": []", "\"users\": []", "\"image\": null"]);
    assert!(!others.contains("\"60001\"") && !others.contains("add"), "{others}");

    let abort = |uid| lab.start_as(uid, &format!("almacl abort {client}")).wait();
    let refusal = abort(60_002).fails();
    assert!(refusal.contains("60002 has no client") && !refusal.contains("60001"), "{refusal}");
    abort(60_001).succeeds();
    assert_mentions(&program.wait().succeeds().stdout, &["60001 has aborted this client"]);
}

#[test]
fn a_lock_file_holds_through_the_daemon_or_its_kernels_are_refused() {
    let mut lab = Lab::with_program(use_adder);
    let site = Site::new(&mut lab, vec![release("adder", "1.0.0")]);
    lab.set("ALMACL_DB", "db").typed("lock").succeeds();
    let mut locked = Daemon::command(&lab, "");
    let mut unlocked = Daemon::command(&lab, "");
    unlocked.env("ALMACL_LOCK", "none");
    lab.boards("daemon,socket=almacl.sock").unset("ALMACL_DB").unset("ALMACL_DB_KEY");
    let check_that_it_holds = |daemon: Daemon| {
        lab.run_quietly("works");
        assert_mentions(&lab.typed("doctor").succeeds().stdout, &["it holds on"]);
        assert_mentions(&daemon.stop(), &["adder 1.0.0"]);
    };
    check_that_it_holds(Daemon::run(&mut unlocked));

    site.publish(vec![release("adder", "2.0.0")]);
    let daemon = Daemon::run(&mut unlocked);
    for said in [lab.run("not-offered"), lab.typed("doctor").fails()] {
        assert_mentions(
            &said,
            &["almacl.lock pins adder 1.0.0, but the daemon", "has version 2.0.0"],
        );
    }
    daemon.stop();
    check_that_it_holds(Daemon::run(&mut locked));

    let _daemon = Daemon::run(&mut unlocked);
    lab.write("almacl.lock", "version = 1");
    assert_mentions(&lab.run("not-offered"), &["almacl.lock pins no image of it"]);
    assert_mentions(&lab.typed("doctor").fails(), &["it pins no image for"]);
}

#[test]
fn a_remote_program_waits_its_turn_behind_other_connections_from_its_host() {
    let mut lab = Lab::with_program(use_adder);
    make_certificate(&lab, "tls");
    lab.write("tokens", format!("ada {TOKEN}"));
    let daemon = Daemon::start(&mut lab, &format!("--listen 127.0.0.1:0 {TLS_FILES}"));
    let url = &daemon.addresses[0];
    // These take all of the host's threads in the daemon, until they time out.
    let _silent =
        Vec::from_iter((0..70).map(|_| TcpStream::connect(&url["tls://".len()..]).unwrap()));
    lab.boards(&format!("daemon,url={url},ca=tls.pem")).set("ALMACL_DAEMON_TOKEN", TOKEN);
    lab.run_quietly("works");
}

#[test]
fn a_quota_refuses_a_buffer_and_freeing_one_makes_room() {
    let mut lab = Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        let (first, second) = (context.zeros(600_000), context.zeros(600_000));
        queue.fill(&first, 1, &[]).wait().unwrap();
        assert_eq!(queue.read(&second), Err(CL_MEM_OBJECT_ALLOCATION_FAILURE));
        drop(first);
        eventually("room", || queue.read(&second) == Ok(vec![0; 600_000]));
    });
    let _daemon = Daemon::start(&mut lab, "--quota 1MiB --quota somebody=1GiB");
    assert_mentions(&lab.run(""), &["would pass the quota", "600000 of 1048576 bytes"]);
}

/// Shares are of the board's time, so they are counted in launches of one size.
#[test]
fn a_user_who_floods_gets_no_more_than_its_weight() {
    let mut lab = Lab::with_program(|step| {
        let context = Context::new();
        let (queue, buffer) = (context.queue(0, OUT_OF_ORDER), context.zeros(20_000));
        let add = context.kernel(ADD.0, &[&buffer; 3]);
        let mut backlog = std::collections::VecDeque::from_iter(
            (0..step.parse().unwrap()).map(|_| queue.launch(&add, &[20_000], &[])),
        );
        while backlog.pop_front().unwrap().wait().is_ok() {
            backlog.push_back(queue.launch(&add, &[20_000], &[]));
        }
    });
    let daemon = Daemon::start(lab.boards("virtual,kernel-rate=2000000"), "--weight 60002=3");
    lab.with("restart-timeout-ms=0");
    let programs = [(60_001, "1000"), (60_002, "20")].map(|(uid, depth)| lab.start_as(uid, depth));
    let seconds = || {
        [0, 1]
            .map(|user| status(&lab)["boards"][0]["users"][user]["seconds"].as_f64().unwrap_or(0.0))
    };
    eventually("both users", || seconds().iter().all(|&used| used > 0.3));
    let before = seconds();
    eventually("some work", || seconds()[0] > before[0] + 0.5);
    let after = seconds();
    let ratio = (after[1] - before[1]) / (after[0] - before[0]);
    assert!((2.0..4.5).contains(&ratio), "{ratio}");
    drop(daemon);
    programs.into_iter().for_each(|program| drop(program.wait().succeeds()));
}
