//! One round of work on a board, as a passing thread does it and as the manager does.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use almacl_device::{Caller, Fault};
use almacl_host::guest;

use super::background::BackgroundTask;
use super::context::BoardContext;
use super::message::{Mailbox, ManagerRequest, Message};
use super::reconfigurer::Reconfigurer;
use super::region::Region;
use super::ring::Ring;
use super::scheduler::{Effort, Scheduler};

pub(super) struct Manager {
    floor: Scheduler,
    swapper: Reconfigurer,
    mailbox: Arc<Mailbox>,
    /// Kept for its capacity.
    messages: Vec<Message>,
    /// After a panic the state is suspect, but nobody may be left waiting.
    bug: Option<Fault>,
}

impl Manager {
    pub(super) fn new(site: Arc<BoardContext>, mailbox: Arc<Mailbox>) -> Self {
        let swapper = Reconfigurer::new(&site, mailbox.clone());
        Self { floor: Scheduler::new(site), swapper, mailbox, messages: Vec::new(), bug: None }
    }

    /// Does what takes no time. Returns whether something is left that only the manager can do.
    pub(super) fn help(&mut self, caller: Caller) -> bool {
        self.contain(|this| {
            let mut has_changed = this.receive();
            // An enqueue looks for completions only if work is waiting for one.
            let is_curious = matches!(caller, Caller::Polling | Caller::Waiting);
            if !is_curious {
                this.start(Effort::Light);
            }
            if (is_curious || this.floor.jobs.has_backlog())
                && (this.floor.retire(Effort::Light) | has_changed)
            {
                has_changed = true;
                this.start(Effort::Light);
            }
            mem::take(&mut this.floor.needs_manager)
                || (has_changed && this.swapper.has_work(&this.floor))
        })
    }

    /// Does all that can be done now. Returns whether there is more, or `None` once the device is gone.
    pub(super) fn work(&mut self) -> Option<bool> {
        // Before the messages, so that the memory which one names has been allocated.
        let errands = mem::take(&mut *self.mailbox.errands.lock());
        let is_open = !errands.iter().any(|errand| matches!(errand, ManagerRequest::Close));
        let has_more = self.contain(|this| {
            this.receive();
            errands.into_iter().for_each(|errand| this.run(errand));
            this.floor.retire(Effort::Full);
            this.floor.tend_memory();
            this.start(Effort::Full);
            let has_moved = this.swapper.advance(&mut this.floor);
            this.floor.blank_idle_regions();
            this.floor.tend_memory();
            mem::take(&mut this.floor.needs_manager) || has_moved
        });
        is_open.then_some(has_more)
    }

    /// How soon the manager must look again, even if nothing wakes it.
    pub(super) fn patience(&self) -> Option<Duration> {
        let rings = self.floor.regions.iter().flat_map(Region::rings).filter_map(Ring::patience);
        rings
            .chain(self.swapper.patience(&self.floor))
            .chain(self.floor.time_to_blanking())
            .min()
            .filter(|_| self.bug.is_none())
    }

    pub(super) fn is_hands_off(&self) -> bool {
        let mut rings = self.floor.regions.iter().flat_map(Region::rings);
        self.floor.site.board.is_simulated() || rings.any(|ring| !ring.can_chain())
    }

    /// The number of commands that have ended.
    pub(super) fn ended(&self) -> u64 {
        self.floor.jobs.ended
    }

    /// The trips that are ready for a lane.
    #[expect(clippy::vec_box, reason = "each goes on to a thread, and into a message")]
    pub(super) fn take_departures(&mut self) -> Vec<Box<BackgroundTask>> {
        mem::take(&mut self.floor.departures)
    }

    fn start(&mut self, effort: Effort) {
        let (floor, keeps_memory) = (&mut self.floor, self.swapper.keeps_memory);
        if keeps_memory || !self.swapper.is_draining() {
            floor.start_transfers(effort);
            floor.start_computations(effort);
        }
        if keeps_memory || !floor.is_being_wiped() {
            floor.feed(effort, |region| self.swapper.leaves_open(region));
        }
    }

    /// Returns whether there were any messages.
    fn receive(&mut self) -> bool {
        mem::swap(&mut self.messages, &mut *self.mailbox.messages.lock());
        let (floor, has_any) = (&mut self.floor, !self.messages.is_empty());
        floor.jobs.failed.age();
        // From the back, so that a panic leaves the rest to be refused.
        self.messages.reverse();
        while let Some(message) = self.messages.pop() {
            match message {
                Message::Allocate(id, size) => floor.memory.allocate(id, size),
                Message::Free(id) => floor.memory.free(id),
                Message::EndView(id) => floor.memory.end_view(id),
                Message::Submit(command) => floor.admit(command),
                Message::Cancel(id, why) => floor.cancel(id, *why),
                Message::Travelled(trip) => floor.arrive(*trip),
            }
        }
        has_any
    }

    fn run(&mut self, errand: ManagerRequest) {
        let floor = &mut self.floor;
        match errand {
            ManagerRequest::View(id, answer) => {
                if floor.view(id).is_some_and(|span| answer.send(span).is_err()) {
                    floor.memory.end_view(id);
                }
            }
            ManagerRequest::Survey(answer) => drop(answer.send(floor.survey())),
            ManagerRequest::Expect(kernel) => self.swapper.expect(floor, &kernel),
            ManagerRequest::Preload { launch, is_first } => {
                if is_first {
                    self.swapper.foreseen.clear();
                }
                self.swapper.foreseen.push_back(launch);
            }
            ManagerRequest::Fetched(parcel, files) => self.swapper.fetched(floor, parcel, files),
            ManagerRequest::Loaded { region, outcome } => {
                self.swapper.loaded(floor, region, outcome)
            }
            ManagerRequest::Claimed(outcome) => self.swapper.claimed(floor, outcome),
            ManagerRequest::Close => {}
        }
    }

    fn contain(&mut self, work: impl FnOnce(&mut Self) -> bool) -> bool {
        if self.bug.is_none() {
            match guest::contain(|| work(self)) {
                Ok(outcome) => return outcome,
                Err(bug) => self.floor.jobs.abandon(self.bug.insert(Fault::bug(bug))),
            }
        }
        let unread = mem::take(&mut *self.mailbox.messages.lock());
        for message in self.messages.drain(..).rev().chain(unread) {
            if let (Message::Submit(command), Some(bug)) = (message, &self.bug) {
                command.sink.ended(Err(bug.clone()));
            }
        }
        false
    }
}
