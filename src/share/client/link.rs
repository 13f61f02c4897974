//! Which thread works on a client's tracker. As on a board, whoever calls does, and a listener does when
//! nobody calls.

use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;
use std::{io, mem};

use almacl_device::{Caller, Fault, FaultKind};
use almacl_host::guest;
use parking_lot::Mutex;
use rustix::event::{EventfdFlags, PollFlags, eventfd};

use super::tracker::{Message, RequestTracker};
use crate::share::channel::{Channel, Waking};
use crate::share::protocol::{self, MAX_BODY};

/// While requests are unanswered the daemon is pinged this often, and given up after this many in vain.
const PING: Duration = Duration::from_secs(1);
const PINGS: u32 = 10;

pub(super) struct Link {
    /// The daemon's address, for messages.
    name: String,
    channel: Channel,
    messages: Mutex<Vec<Message>>,
    tracker: Mutex<RequestTracker>,
    /// The listener has a timer running, or has been told through `alarm` to start one.
    is_timing: AtomicBool,
    alarm: OwnedFd,
    has_heard: AtomicBool,
}

impl Link {
    pub(super) fn new(name: String, channel: Channel, tracker: RequestTracker) -> io::Result<Self> {
        let alarm = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?.try_clone()?;
        let (messages, is_timing, has_heard) = Default::default();
        Ok(Self {
            name,
            channel,
            messages,
            tracker: Mutex::new(tracker),
            is_timing,
            alarm,
            has_heard,
        })
    }

    pub(super) fn post(&self, message: Message) {
        self.messages.lock().push(message);
    }

    /// Returns whether anything has come of it.
    pub(super) fn advance(&self, caller: Caller) -> bool {
        // Whoever finds the tracker taken leaves its work, which each thread looks for after it has let go.
        self.channel.set_armed(caller != Caller::Waiting);
        let mut has_moved = false;
        while let Some(mut tracker) = self.tracker.try_lock() {
            has_moved |= self.work(&mut tracker);
            let is_lost = tracker.loss.is_some();
            drop(tracker);
            if self.messages.lock().is_empty()
                && (is_lost || !(self.channel.is_armed() && self.channel.has_frame()))
            {
                break;
            }
        }
        has_moved
    }

    /// The listener's life, which lasts as long as the session.
    pub(super) fn listen(&self) {
        let mut silences = 0;
        let why = loop {
            self.channel.set_armed(true);
            self.work(&mut self.tracker.lock());
            if !self.messages.lock().is_empty() {
                continue;
            }
            let patience = self.is_timing.load(SeqCst).then_some(PING);
            match self.channel.sleep(Some((self.alarm.as_fd(), PollFlags::IN)), patience) {
                Err(why) => break why,
                Ok(Waking::Woken) => drop(rustix::io::read(&self.alarm, &mut [0; 8])),
                Ok(Waking::TimedOut) => {
                    let mut tracker = self.tracker.lock();
                    silences = if self.has_heard.swap(false, SeqCst) || !tracker.is_waiting() {
                        0
                    } else {
                        silences + 1
                    };
                    self.is_timing.store(tracker.is_waiting(), SeqCst);
                    match silences {
                        1 => tracker.ping(),
                        PINGS => {
                            break format!(
                                "it has not answered for {} s",
                                (PINGS * PING).as_secs()
                            );
                        }
                        _ => {}
                    }
                }
            }
        };
        let mut tracker = self.tracker.lock();
        // What it sent last may say more.
        self.work(&mut tracker);
        self.lose(&mut tracker, &why);
        drop(tracker);
        self.advance(Caller::Driver);
    }

    pub(super) fn hang_up(&self) {
        self.channel.hang_up();
    }

    fn work(&self, tracker: &mut RequestTracker) -> bool {
        let mut has_heard = false;
        let outcome = guest::contain(|| {
            let (messages, mut room) = (mem::take(&mut *self.messages.lock()), [0; MAX_BODY]);
            tracker.read(messages);
            tracker.send(&self.channel)?;
            while tracker.loss.is_none()
                && let Some((body, _)) = self.channel.receive(&mut room)?
            {
                has_heard = true;
                tracker.hear(&self.channel, protocol::decode(body)?)?;
                tracker.send(&self.channel)?;
            }
            Ok(())
        });
        if let Err(why) = outcome.flatten() {
            self.lose(tracker, &why);
        }
        if has_heard {
            self.has_heard.store(true, SeqCst);
        }
        if tracker.is_waiting()
            && !self.is_timing.load(SeqCst)
            && !self.is_timing.swap(true, SeqCst)
        {
            let _ = rustix::io::write(&self.alarm, &1_u64.to_ne_bytes());
        }
        has_heard
    }

    fn lose(&self, tracker: &mut RequestTracker, why: &str) {
        self.channel.hang_up();
        tracker.abandon(Fault::new(
            FaultKind::BoardLost,
            format!("the session with the daemon at {} is over: {why}", self.name),
        ));
    }
}
