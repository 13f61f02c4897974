//! Keeps a board in service after a panic in its engine.
//!
//! After a panic the engine's state is suspect. The supervisor stops the accelerators, waits for every
//! background task to come back, and only then fails the pending commands, so that none ends while a
//! transfer of it may still write. The engine then starts afresh, with the buffers that it had.

use std::collections::VecDeque;
use std::mem;
use std::time::Duration;

use almacl_device::{Caller, Completion, Fault};
use almacl_host::guest;

use super::engine::Engine;
use super::exec::background::BackgroundTask;
use super::manager_queue::ManagerRequest;
use super::message::Message;

pub struct Supervisor {
    engine: Engine,
    /// The tasks that worker threads have. They are counted here, where a panic cannot upset the count.
    tasks_out: usize,
    /// The panic that is being recovered from.
    panic: Option<Fault>,
    /// What has arrived during that recovery.
    deferred_messages: VecDeque<Message>,
    /// The requests that have yet to be handled.
    requests: VecDeque<ManagerRequest>,
}

impl Supervisor {
    pub fn new(engine: Engine) -> Self {
        Self {
            engine,
            tasks_out: 0,
            panic: None,
            deferred_messages: VecDeque::new(),
            requests: VecDeque::new(),
        }
    }

    /// A round on any thread. Returns whether work is left for the manager.
    pub fn light_round(&mut self, caller: Caller, messages: &mut VecDeque<Message>) -> bool {
        let had_messages = !messages.is_empty();
        self.supervise(messages, |this| this.engine.light_round(caller, had_messages))
    }

    /// A round on the manager's thread. Returns whether there is more to do at once.
    pub fn full_round(
        &mut self,
        requests: Vec<ManagerRequest>,
        messages: &mut VecDeque<Message>,
    ) -> bool {
        self.requests.extend(requests);
        self.supervise(messages, |this| {
            while let Some(request) = this.requests.pop_front() {
                this.engine.handle_request(request);
            }
            this.engine.full_round()
        })
    }

    /// Ends a round: fills the outbox, and returns the tasks that are to be given to workers.
    pub fn finish_round(&mut self, outbox: &mut Vec<Completion>) -> Vec<BackgroundTask> {
        self.engine.drain_ended(outbox);
        let tasks = self.engine.take_unstarted_tasks();
        self.tasks_out += tasks.len();
        tasks
    }

    pub fn time_to_next_round(&self) -> Option<Duration> {
        if self.panic.is_some() { None } else { self.engine.time_to_next_round() }
    }

    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    /// Handles the messages and runs `round`, unless a panic prevents that. Returns whether the manager
    /// has more to do.
    fn supervise(
        &mut self,
        messages: &mut VecDeque<Message>,
        round: impl FnOnce(&mut Self) -> bool,
    ) -> bool {
        if self.panic.is_none() {
            let outcome = guest::contain(|| {
                while let Some(message) = messages.pop_front() {
                    if let Message::TaskFinished(_) = message {
                        self.tasks_out -= 1;
                    }
                    self.engine.handle_message(message);
                }
                round(self)
            });
            match outcome {
                Ok(has_more) => return has_more,
                Err(panic) => {
                    log::error!("{panic}; the board's pending commands fail, and it starts afresh");
                    self.panic = Some(Fault::bug(panic));
                    let _ = guest::contain(|| self.engine.halt());
                }
            }
        }
        self.continue_recovery(messages)
    }

    /// Returns whether the recovery is complete.
    fn continue_recovery(&mut self, messages: &mut VecDeque<Message>) -> bool {
        for message in messages.drain(..) {
            match message {
                Message::TaskFinished(_) => self.tasks_out -= 1,
                other => self.deferred_messages.push_back(other),
            }
        }
        let Some(panic) = self.panic.take_if(|_| self.tasks_out == 0) else { return false };
        let _ = guest::contain(|| self.engine.restart(&panic));
        *messages = mem::take(&mut self.deferred_messages);
        true
    }
}
