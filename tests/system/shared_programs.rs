//! Programs that run their own kernels through the daemon. tests/python/test_rtl_daemon.py has real builds.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use serde_json::{Value, json};

use crate::support::daemon::{
    Daemon, TLS_FILES, TOKEN, at, make_certificate, pause_at, signal, status,
};
use crate::support::host::*;
use crate::support::lab::{COMMAND, Lab, Process, names};
use crate::support::{assert_mentions, eventually};

const USERS: [&str; 3] = ["60001", "60002", "60003"];

fn bytes_of(words: impl Iterator<Item = u32>) -> Vec<u8> {
    words.flat_map(u32::to_le_bytes).collect()
}

/// Starts a daemon that also takes `USERS` over TLS, each with `TOKEN` followed by their name. Returns the
/// remote board too.
fn start_with_tls(lab: &mut Lab, options: &str) -> (Daemon, String) {
    make_certificate(lab, "tls");
    lab.write("tokens", USERS.map(|user| format!("{user} {TOKEN}{user}\n")).concat());
    let daemon = Daemon::start(lab, &format!("--listen 127.0.0.1:0 {TLS_FILES} {options}"));
    let remote = format!("daemon,url={},ca=tls.pem", daemon.addresses[0]);
    (daemon, remote)
}

fn start_remotely(lab: &mut Lab, user: &str, step: &str) -> Process {
    lab.set("ALMACL_DAEMON_TOKEN", format!("{TOKEN}{user}")).start(step)
}

/// Neither the kernel nor its arguments fit in one frame.
fn use_every_kind_of_argument(_: &str) {
    let table = Vec::from_iter((0..5000).map(|index| (index * 7919).to_string())).join(",");
    let source = format!(
        "constant uint table[] = {{{table}}};
        typedef struct {{ uint words[240]; }} block;
        kernel void mix(global uint *out, global uint *in, global uint *none, local uint *room, block b) {{
            local uint own[64];
            size_t i = get_global_id(0), place = get_local_id(0);
            room[place] = in[i - 10] + b.words[i % 240];
            own[place] = table[i];
            barrier(CLK_LOCAL_MEM_FENCE);
            out[i - 10] = room[63 - place] + own[place ^ 1] + (none == 0);
        }}
        kernel void stray(global uchar *bytes) {{ bytes[get_global_id(0) + 128] = 9; }}"
    );
    let (context, queue) = Context::with_queue();
    let (program, out) = (context.compiled(&source), context.zeros(4 * 4096));
    let whole = context.buffer(&bytes_of(0..5000));
    let input = whole.part(0, 128, 4 * 4096).unwrap();
    let kernel = program.kernel_with("mix", &[&out, &input]);
    ok!(clSetKernelArg(kernel.0, 2, size_of::<cl_mem>(), std::ptr::null()));
    ok!(clSetKernelArg(kernel.0, 3, 256, std::ptr::null()));
    assert_eq!(kernel.set(4, std::array::from_fn::<u32, 240, _>(|it| !(it as u32) << 20)), 0);
    let launch = queue.try_launch(&kernel, [&[10], &[4096], &[64]], &[]).unwrap();
    let expected = (0..4096_u32).map(|item| {
        let shared = ((item ^ 63) + 32).wrapping_add(!(((item ^ 63) + 10) % 240) << 20);
        shared.wrapping_add(((item ^ 1) + 10) * 7919 + 1)
    });
    assert!(queue.read(&out) == Ok(bytes_of(expected)));
    assert_eq!(launch.ran_on(), "board");

    let first = whole.part(0, 0, 128).unwrap();
    assert!(queue.launch(&program.kernel_with("stray", &[&first]), &[1], &[]).wait().is_err());
    assert_mentions(&told(), &["stray", "offset 128 of argument 0 (`bytes`)"]);
    assert!(queue.read(&input) == Ok(bytes_of(32..32 + 4096)));
}

#[test]
fn a_programs_own_kernels_run_on_a_local_and_a_remote_daemons_board() {
    let mut lab = Lab::with_program(use_every_kind_of_argument);
    let (daemon, remote) = start_with_tls(lab.boards("virtual,fallback=never"), "");
    lab.run("");
    assert_eq!(names(&lab.traced("kernel")), ["mix"]);
    start_remotely(lab.boards(&remote), USERS[0], "").wait().succeeds();
    assert_mentions(&daemon.stop(), &["(60001) runs mix", "1 of mix, 1 of stray"]);
}

/// Prints several times what a ring holds.
fn print_much(step: &str) {
    const SOURCE: &str = r#"kernel void say(int round) {
        for (int line = 0; line < 3000; line++) printf("%d %d %1000d\n", round, line, 7);
    }"#;
    let (context, queue) = Context::with_queue();
    let kernel = context.compiled(SOURCE).kernel("say").unwrap();
    for round in 0..3 {
        assert_eq!(kernel.set(0, round), 0);
        queue.launch(&kernel, &[1], &[]);
    }
    assert_eq!(queue.finish() == 0, step != "refused");
}

#[test]
fn printf_reaches_a_client_whole_and_in_order_or_its_launch_fails() {
    let mut lab = Lab::with_program(print_much);
    let (_daemon, remote) =
        start_with_tls(lab.boards("virtual,synthesis-ms=500"), "--quota 60002=1MiB");
    let lines = |round| (0..3000).map(move |line| format!("{round} {line} {:>1000}\n", 7));
    let expected = String::from_iter((0..3).flat_map(lines));
    assert!(lab.start("").wait().succeeds().stdout.ends_with(&expected));

    // The launches run while the client reads nothing.
    eventually("its leaving", || status(&lab)["clients"] == json!([]));
    let stopped = start_remotely(lab.boards(&remote), USERS[0], "");
    eventually("its launches", || status(&lab)["clients"][0]["launched"] == 3);
    signal(&stopped, libc::SIGSTOP);
    eventually("their end", || status(&lab)["clients"][0]["queued"] == 0);
    signal(&stopped, libc::SIGCONT);
    assert!(stopped.wait().succeeds().stdout.ends_with(&expected));

    let refused = start_remotely(&mut lab, USERS[1], "refused").wait().succeeds();
    assert_mentions(&refused.stderr, &["printf would pass the quota of 60002"]);
}

#[test]
fn kernels_count_against_the_quota_until_they_are_released_and_a_huge_one_is_refused() {
    let mut lab = Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        let out = context.zeros(1);
        let with_table = |size: usize| {
            let source = format!(
                "constant uchar table[{size}] = {{ 5, 6 }};
                kernel void look(global uchar *out) {{ *out = table[*out]; }}"
            );
            context.compiled(&source).kernel_with("look", &[&out])
        };
        let run = |kernel: &Kernel| queue.launch(kernel, &[1], &[]).wait().is_ok();
        let first = with_table(40_000);
        assert!(run(&first));
        let second = with_table(40_001);
        assert!(!run(&second));
        assert_mentions(&told(), &["a kernel that takes", "would pass the quota"]);
        drop(first);
        queue.fill(&out, 1, &[]).wait().unwrap();
        eventually("room", || queue.fill(&out, 1, &[]).wait().is_ok() && run(&second));
        assert_eq!(queue.read(&out), Ok(vec![6]));

        assert!(queue.try_launch(&with_table(5 << 20), [&[], &[1], &[]], &[]).is_err());
        assert_mentions(&told(), &["and a daemon takes 4194304"]);
        drop(second);
        pause_at("released");
    });
    let _daemon = Daemon::start(&mut lab, "--quota 1MiB");
    let program = lab.start("");
    at(&lab, "released", || {
        eventually("the refund", || status(&lab)["boards"][0]["users"][0]["bytes"] == 4096);
    });
    program.wait().succeeds();
}

/// The step is the kernel's name and the number that it stores, or a line for the command.
fn store_a_number(step: &str) {
    if let Some(line) = step.strip_prefix("almacl ") {
        panic!("{}", Command::new("./almacl").args(line.split(' ')).exec());
    }
    let (name, number) = step.split_once(' ').unwrap();
    let source = format!(
        "kernel void {name}(global uchar *{name}_out) {{
            if (*{name}_out) printf(\"{name}\");
            *{name}_out = {number};
        }}"
    );
    let (context, queue) = Context::with_queue();
    let out = context.zeros(1);
    queue.launch(&context.compiled(&source).kernel_with(name, &[&out]), &[1], &[]);
    assert_eq!(queue.read(&out), Ok(vec![number.parse().unwrap()]));
}

/// Gives the lab a Verilator that never ends, and that takes 400 MiB when it finds the file `grow`.
fn use_endless_tool(lab: &mut Lab) {
    let script = lab.write(
        "script",
        "#!/bin/sh
        echo $$ >>tools
        until rm grow 2>/dev/null; do sleep 0.1; done
        dd if=/dev/zero bs=400M count=1 | sleep 600",
    );
    // A child writes the script, since a file that a thread here has open for writing cannot be run.
    Process::start(lab.command("install").arg("-D").arg(script).arg("bin/verilator"))
        .wait()
        .succeeds();
    let path = format!("{}:{}", lab.path("bin").display(), env::var("PATH").unwrap());
    let cache = lab.path("cache");
    lab.set("PATH", path).set("ALMACL_CACHE", cache);
}

/// Waits until this many tools have been started, and until none of them runs any longer.
fn await_end_of_tools(lab: &Lab, count: usize) {
    let tools = fs::read_to_string(lab.path("tools")).unwrap();
    assert!(tools.lines().count() >= count, "{tools}");
    let has_ended = |id| fs::read(format!("/proc/{id}/cmdline")).unwrap_or_default().is_empty();
    eventually("the tools' end", || tools.lines().all(has_ended));
}

#[test]
fn builds_are_queued_shared_limited_and_shown_only_to_those_who_asked() {
    let mut lab = Lab::with_program(store_a_number);
    use_endless_tool(&mut lab);
    let limits = "--build-time 1s --build-time 60001=1h --build-memory 60001=300MiB";
    let (daemon, remote) = start_with_tls(lab.boards("rtl,synthesis=wait"), limits);
    fs::copy(COMMAND, lab.path("almacl")).unwrap();
    lab.boards(&remote);
    let mut programs = Vec::new();
    for (user, step) in USERS.into_iter().zip(["secret_a 1", "secret_b 1", "secret_c 2"]) {
        programs.push(start_remotely(&mut lab, user, step));
        eventually("its build", || status(&lab)["builds"][programs.len() - 1]["user"] == user);
    }
    let builds = status(&lab)["builds"].as_array().unwrap().clone();
    let is_running = |build: &Value| build["seconds"].is_number();
    assert_eq!(Vec::from_iter(builds.iter().map(is_running)), [true, true, false]);
    let top = lab.start_as(60_002, "almacl top --socket almacl.sock").wait().succeeds().stdout;
    assert_mentions(&top, &["BUILD", "secret_b", "running for"]);
    assert!(!top.contains("secret_a") && !top.contains("secret_c"), "{top}");

    lab.write("grow", "");
    let logs = programs.into_iter().map(|program| program.wait().succeeds().stderr);
    for (log, limit) in logs.zip(["more than 300.0 MiB", "more than 1 s", "more than 1 s"]) {
        assert_mentions(&log, &["runs on the CPU", limit]);
    }
    await_end_of_tools(&lab, 1);
    assert_eq!(daemon.stop().matches("building an image of compiled.").count(), 3);
    let folders =
        Vec::from_iter(fs::read_dir(lab.path("cache/v1/builds/images")).unwrap().flatten());
    assert_eq!(folders.len(), 2);
    for folder in folders {
        let given_to_tools = fs::read(folder.path().join("program.bin")).unwrap();
        assert!(!String::from_utf8_lossy(&given_to_tools).contains("secret"));
    }
}

#[test]
fn a_daemon_runs_no_tool_unless_told_to_and_leaves_none_running() {
    let mut lab = Lab::with_program(store_a_number);
    use_endless_tool(&mut lab);
    let daemon = Daemon::start(lab.boards("rtl"), "");
    assert_mentions(&lab.run("store 1"), &["store runs on the CPU", "the daemon's operator can"]);
    daemon.stop();
    assert!(!lab.path("tools").exists());

    let mut command = Daemon::command(lab.boards("rtl,synthesis=wait"), "--drain-timeout 6s");
    let daemon = Daemon::run(&mut command);
    let program = lab.boards("daemon,socket=almacl.sock").start("store 1");
    eventually("the tool", || lab.path("tools").exists());
    assert_mentions(&daemon.stop(), &["the build of store for"]);
    await_end_of_tools(&lab, 1);
    let _daemon = Daemon::run(&mut command);
    assert_mentions(&program.wait().succeeds().stderr, &["runs on the CPU", "is stopping"]);
}

#[test]
fn users_who_may_not_share_a_load_take_turns_with_loads_of_their_own() {
    let mut lab = Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        while !Path::new("stop").exists() {
            context.check_doubling(&queue).unwrap();
        }
    });
    let board = "virtual,regions=1,fallback=never,reload-between-users=true";
    let (daemon, remote) = start_with_tls(lab.boards(board), "");
    lab.boards(&remote).unset("ALMACL_TRACE");
    let loads_for = |user| daemon.process.stderr_so_far().matches(&format!("for {user}")).count();
    let mut programs = Vec::from([USERS[0]; 2].map(|user| start_remotely(&mut lab, user, "")));
    eventually("both", || {
        (0..2).all(|it| status(&lab)["clients"][it]["launched"].as_u64() > Some(9))
    });
    assert_eq!(status(&lab)["boards"][0]["state"]["loads"], 1);
    programs.push(start_remotely(&mut lab, USERS[1], ""));
    eventually("several turns", || loads_for(USERS[0]) > 3 && loads_for(USERS[1]) > 3);
    lab.write("stop", "");
    programs.into_iter().for_each(|program| assert_eq!(program.wait().succeeds().stderr, ""));
}
