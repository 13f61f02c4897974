//! Chains of commands reach a remote board without waiting for its replies.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use crate::support::command_buffer::CommandBuffer;
use crate::support::daemon::{Daemon, TLS_FILES, TOKEN, at, make_certificate, pause_at, status};
use crate::support::database::ADD;
use crate::support::eventually;
use crate::support::host::*;
use crate::support::lab::Lab;

/// With a new buffer each, this many launches still fit in the protocol's window.
const LAUNCHES: usize = 100;
const PATTERNS: [&str; 7] =
    ["event", "earlier-event", "two-queues", "marker", "new-buffer", "migration", "replay"];

/// Forwards connections to `target`. Replies wait for as long as `gate` is locked.
fn start_proxy(target: String, gate: Arc<Mutex<()>>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let forward = |mut from: TcpStream, mut to: TcpStream, gate: Arc<Mutex<()>>| {
        thread::spawn(move || {
            let mut bytes = [0; 1 << 16];
            while let Ok(count @ 1..) = from.read(&mut bytes) {
                drop(gate.lock());
                let _ = to.write_all(&bytes[..count]);
            }
            let _ = to.shutdown(Shutdown::Both);
        });
    };
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let daemon = TcpStream::connect(&target).unwrap();
            forward(client.try_clone().unwrap(), daemon.try_clone().unwrap(), Arc::default());
            forward(daemon, client, gate.clone());
        }
    });
    address
}

/// Adds 1 to a counter `LAUNCHES` times, in one of the `PATTERNS`.
fn count_up(pattern: &str, context: &Context, counter: &Buffer) {
    let properties = if pattern == "event" { OUT_OF_ORDER } else { 0 };
    let queues = [(); 2].map(|()| context.queue(0, properties));
    let queue = &queues[0];
    let one = context.buffer(&[1]);
    let add = context.kernel(ADD.0, &[counter, &one, counter]);
    let replayed = CommandBuffer::new(queue);
    replayed.launch(&add, 1);
    replayed.finalize();
    pause_at(&format!("{pattern}-ready"));

    let mut events = vec![queue.launch(&add, &[1], &[])];
    for round in 1..LAUNCHES {
        let previous = &events[round - 1];
        let event = match pattern {
            "event" => queue.launch(&add, &[1], &[previous]),
            "earlier-event" => queue.launch(&add, &[1], &[&events[round / 2], previous]),
            "two-queues" => queues[round % 2].launch(&add, &[1], &[previous]),
            "marker" => {
                queue.launch(&add, &[1], &[&queue.marker(&[]), &queue.barrier(&[previous])])
            }
            "replay" => replayed.enqueue(queue, &[previous]).unwrap(),
            _ => {
                let term = context.buffer(&[1]);
                if pattern == "migration" {
                    enqueue!(&[], clEnqueueMigrateMemObjects(queue.0, 1, &term.0, 0)).unwrap();
                }
                queue.launch(&context.kernel(ADD.0, &[counter, &term, counter]), &[1], &[])
            }
        };
        events.push(event);
    }
    events[LAUNCHES - 1].wait().unwrap();
}

#[test]
fn a_chain_of_commands_runs_while_every_reply_is_held_back() {
    let mut lab = Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        for pattern in PATTERNS {
            let counter = context.zeros(1);
            count_up(pattern, &context, &counter);
            assert_eq!(queue.read(&counter), Ok(vec![LAUNCHES as u8]), "{pattern}");
            drop(counter);
            // The requests that free the buffers must not be left to take up the window.
            queue.read(&context.zeros(1)).unwrap();
        }
    });
    make_certificate(&lab, "tls");
    lab.write("tokens", format!("ada {TOKEN}"));
    let daemon = Daemon::start(&mut lab, &format!("--listen 127.0.0.1:0 {TLS_FILES}"));
    let gate = Arc::<Mutex<()>>::default();
    let proxy = start_proxy(daemon.addresses[0]["tls://".len()..].to_owned(), gate.clone());
    lab.boards(&format!("daemon,url=tls://{proxy},ca=tls.pem")).set("ALMACL_DAEMON_TOKEN", TOKEN);

    let program = lab.start("");
    for (done, pattern) in PATTERNS.iter().enumerate() {
        let _held = at(&lab, &format!("{pattern}-ready"), || gate.lock().unwrap());
        eventually(pattern, || status(&lab)["clients"][0]["launched"] == (done + 1) * LAUNCHES);
    }
    assert_eq!(program.wait().succeeds().stderr, "");
}

#[test]
fn a_launch_that_is_sent_before_its_event_fails_does_not_run() {
    let mut lab = Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        let (numbers, other_queue) = (context.buffer(&[3; 100]), context.queue(0, 0));
        let (scratch, gate) = (context.zeros(100), context.user_event());
        let failing = queue.launch(&context.kernel(ADD.0, &[&scratch; 3]), &[100], &[&gate]);
        let doubling =
            other_queue.launch(&context.kernel(ADD.0, &[&numbers; 3]), &[100], &[&failing]);
        gate.set(CL_COMPLETE);
        assert_eq!((doubling.wait().is_err(), doubling.status()), (true, DEPENDENCY_FAILED));
        assert_eq!(other_queue.read(&numbers), Ok(vec![3; 100]));
    });
    let _daemon = Daemon::start(lab.boards("virtual,fault=fail,load-ms=20"), "");
    lab.run("");
}

#[test]
fn a_small_buffer_that_the_quota_refuses_never_passes_for_zeros() {
    let mut lab = Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        let (large, small) = (context.zeros(1_000_000), context.buffer(&[7; 60_000]));
        queue.fill(&large, 1, &[]).wait().unwrap();
        assert_eq!(queue.read(&small), Err(CL_MEM_OBJECT_ALLOCATION_FAILURE));
        drop(large);
        assert_eq!(queue.read(&small), Ok(vec![7; 60_000]));
    });
    let _daemon = Daemon::start(&mut lab, "--quota 1MiB");
    assert!(lab.run("").contains("would pass the quota"));
}
