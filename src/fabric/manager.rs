//! The thread that owns a board. All of the board's state is its alone, so none of it has a lock.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use super::floor::Floor;
use super::message::{Mailbox, Message};
use super::region::Region;
use super::ring::Ring;
use super::site::Site;
use super::swap::Swapper;
use crate::device::{Fault, FaultKind, Work};
use crate::guest;

/// Messages taken between two looks at the rings, so that a flood of commands cannot starve them.
const BATCH: usize = 256;

struct Manager {
    floor: Floor,
    swapper: Swapper,
}

pub(super) fn start(site: Arc<Site>) -> Result<Mailbox, Fault> {
    let (mailbox, inbox) = mpsc::channel();
    let (swapper, bell) = (Swapper::new(site.number, mailbox.clone()), mailbox.clone());
    let manage = move || {
        site.board.on_interrupt(Box::new(move || drop(bell.send(Message::Interrupt))));
        let mut manager = Manager { floor: Floor::new(site), swapper };
        if let Err(bug) = guest::contain(|| manager.run(&inbox)) {
            manager.refuse_everything(&inbox, &Fault::bug(bug));
        }
    };
    guest::spawn("board", manage).map_err(Fault::no_thread)?;
    Ok(mailbox)
}

impl Manager {
    fn run(&mut self, inbox: &Receiver<Message>) {
        loop {
            let first = match self.step() {
                Some(patience) => inbox.recv_timeout(patience).ok(),
                None => inbox.recv().ok(),
            };
            for message in first.into_iter().chain(inbox.try_iter().take(BATCH)) {
                self.receive(message);
            }
        }
    }

    fn receive(&mut self, message: Message) {
        let floor = &mut self.floor;
        match message {
            Message::Allocate(id, size) => floor.memory.allocate(id, size),
            Message::Free(id) => floor.memory.free(id),
            Message::View(id, answer) => {
                if let Some(span) = floor.view(id)
                    && answer.send(span).is_err()
                {
                    floor.memory.end_view(id);
                }
            }
            Message::EndView(id) => floor.memory.end_view(id),
            Message::Submit(command) => {
                let line = match (&command.work, floor.site.catalog.get()) {
                    (Work::Transfer(_), _) => Ok(Vec::new()),
                    (Work::Launch(launch), Some(catalog)) => catalog.suitable(launch),
                    (Work::Launch(_), None) => {
                        Err(Fault::new(FaultKind::NoImage, "the launch was not admitted"))
                    }
                };
                floor.jobs.add(command, line);
            }
            Message::Fetched(parcel, files) => self.swapper.fetched(floor, parcel, files),
            Message::Loaded { region, outcome } => self.swapper.loaded(floor, region, outcome),
            Message::Claimed(outcome) => self.swapper.claimed(floor, outcome),
            Message::Interrupt => {}
        }
    }

    /// Does what can be done now. Returns how soon to come back if no message does.
    fn step(&mut self) -> Option<Duration> {
        let floor = &mut self.floor;
        floor.retire();
        // A failed audit has failed all that it concerns.
        let _ = floor.audit();
        floor.transfer();
        if !floor.is_being_wiped() {
            let keeps_memory = floor.site.board.info().load_keeps_memory;
            floor.feed(|region| self.swapper.leaves_open(region, keeps_memory));
        }
        if self.swapper.advance(floor) || floor.jobs.has_transfer() {
            return Some(Duration::ZERO);
        }
        let rings = floor.regions.iter().flat_map(Region::rings);
        rings.filter_map(Ring::patience).chain(self.swapper.patience(floor)).min()
    }

    /// After a panic the state is suspect, but nobody may be left waiting.
    fn refuse_everything(&mut self, inbox: &Receiver<Message>, fault: &Fault) {
        self.floor.jobs.abandon(fault);
        for message in inbox {
            if let Message::Submit(command) = message {
                command.watcher.ended(Err(fault.clone()));
            }
        }
    }
}
