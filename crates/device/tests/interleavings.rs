//! The smallest device that can be made of a `Combiner` and `PendingCommands`, under shuttle, which runs
//! its threads in many orders. It has no thread of its own, so a message or a delivery that is left
//! behind shows as a command that never ends.

use std::sync::Arc;

use almacl_device::{
    Command, CommandId, Completion, CompletionSink, FailureReported, Fault, FaultKind, Outcome,
    PendingCommands, Priority,
};
use almacl_host::sync::atomic::AtomicBool;
use almacl_host::sync::atomic::Ordering::SeqCst;
use almacl_host::sync::{Combiner, Mutex};
use shuttle::scheduler::{PctScheduler, RandomScheduler};
use shuttle::{Config, Runner, thread};

const ORDERS: usize = 5000;

enum Message {
    /// The work says whether the command fails.
    Submit(Command<bool>),
    FailureReported(CommandId),
}

impl From<FailureReported> for Message {
    fn from(FailureReported(id): FailureReported) -> Self {
        Self::FailureReported(id)
    }
}

#[derive(Default)]
struct State {
    table: PendingCommands<Box<dyn CompletionSink>>,
    ended: Vec<CommandId>,
}

/// What the runtime would keep.
#[derive(Default)]
struct Observed {
    /// The newest command of the in-order queue, until its sink has been called.
    tail: Option<CommandId>,
    outcomes: Vec<(CommandId, Option<FaultKind>)>,
}

struct Rig {
    device: Combiner<State, Message, Completion>,
    observed: Mutex<Observed>,
    is_in_a_sink: AtomicBool,
}

struct Sink {
    rig: Arc<Rig>,
    id: CommandId,
    /// How many more commands this one sets off, each from the sink of the last.
    successors: usize,
}

impl CompletionSink for Sink {
    fn ended(self: Box<Self>, outcome: Outcome) {
        assert!(!self.rig.is_in_a_sink.swap(true, SeqCst), "two sinks run at once");
        let mut observed = self.rig.observed.lock();
        observed.tail.take_if(|tail| *tail == self.id);
        observed.outcomes.push((self.id, outcome.err().map(|fault| fault.kind)));
        drop(observed);
        // This would deadlock if the device's lock were held.
        assert!(!self.rig.device.lock().unlock() || self.rig.advance());
        if self.successors > 0 {
            self.rig.enqueue(false, self.successors - 1);
        }
        self.rig.is_in_a_sink.store(false, SeqCst);
    }
}

impl Rig {
    /// Returns the command's id, and its leader's.
    fn enqueue(self: &Arc<Self>, fails: bool, successors: usize) -> (CommandId, Option<CommandId>) {
        let mut observed = self.observed.lock();
        let id = CommandId::issue();
        let after = observed.tail.replace(id);
        self.device.post(Message::Submit(Command {
            id,
            after,
            work: fails,
            is_strict: false,
            is_timed: false,
            priority: Priority::default(),
            share: None,
            sink: Box::new(Sink { rig: self.clone(), id, successors }),
        }));
        drop(observed);
        assert!(self.advance());
        (id, after)
    }

    /// Ends each command as soon as it arrives. Returns true if it has left no work undone.
    fn advance(&self) -> bool {
        !self.device.combine(usize::MAX, |round| {
            for message in round.messages.drain(..) {
                match message {
                    Message::FailureReported(id) => round.state.table.forget_failure(id),
                    Message::Submit(Command { id, after, work: fails, sink, .. }) => {
                        round.state.table.insert(id, after, sink);
                        let outcome =
                            if fails { Err(Fault::new(FaultKind::Failed, "")) } else { Ok(None) };
                        let ended = round.state.table.remove(id, outcome).unwrap();
                        round.state.ended.push(id);
                        round.outbox.push(Completion {
                            id,
                            sink: ended.value,
                            outcome: ended.outcome,
                        });
                    }
                }
            }
        })
    }

    fn fault_of(&self, id: CommandId) -> Option<FaultKind> {
        self.observed.lock().outcomes.iter().find(|(ended, _)| *ended == id).unwrap().1
    }
}

/// Runs a program that submits `count` commands, and checks that all were reported in order.
fn explore(count: usize, program: fn(&Arc<Rig>)) {
    let run = move || {
        let rig = Arc::new(Rig {
            device: Combiner::new(State::default()),
            observed: Mutex::default(),
            is_in_a_sink: AtomicBool::new(false),
        });
        program(&rig);
        let reported = Vec::from_iter(rig.observed.lock().outcomes.iter().map(|&(id, _)| id));
        assert_eq!(reported.len(), count);
        assert!(!rig.device.has_work());
        let state = rig.device.lock();
        assert_eq!(reported, state.ended);
        assert_eq!(state.table.remembered_failures(), 0);
    };
    let mut config = Config::new();
    config.silence_warnings = true;
    config.failure_persistence = shuttle::FailurePersistence::None;
    Runner::new(RandomScheduler::new_from_seed(1, ORDERS), config.clone()).run(run);
    Runner::new(PctScheduler::new_from_seed(2, 4, ORDERS), config).run(run);
}

#[test]
fn interleavings_leave_no_message_or_delivery_behind() {
    // The longest chain outlasts the batches that one unlock delivers.
    explore(1 + 2 + 12, |rig| {
        let threads = [0, 1, 11].map(|successors| {
            let rig = rig.clone();
            thread::spawn(move || rig.enqueue(false, successors))
        });
        for thread in threads {
            thread.join().unwrap();
        }
    });
}

#[test]
fn interleavings_cancel_exactly_the_followers_of_a_failure() {
    explore(4, |rig| {
        let other = rig.clone();
        let other = thread::spawn(move || [(); 3].map(|()| other.enqueue(false, 0)));
        let (failure, _) = rig.enqueue(true, 0);
        for (id, leader) in other.join().unwrap() {
            let follows_a_failure = leader.is_some_and(|leader| rig.fault_of(leader).is_some());
            assert_eq!(rig.fault_of(id), follows_a_failure.then_some(FaultKind::Cancelled));
        }
        assert_eq!(rig.fault_of(failure), Some(FaultKind::Failed));
    });
}
