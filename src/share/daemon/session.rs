//! One client's use of one board.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use almacl_device::{Caller, CommandId, CompletionSink, Device, Fault, FaultKind, Notice, Outcome};
use almacl_host::sync::spin_until;
use almacl_kernels::{Few, Kernel};
use parking_lot::Mutex;

use super::accounts::{Account, Allocation};
use super::checks::{Checked, Denial, Validator};
use crate::fabric::{Command, Work};
use crate::share::channel::Channel;
use crate::share::protocol::{self, MAX_BODY, Reply, Request, Serial, WINDOW};
use crate::share::status::{ClientStatus, LaunchStatus};

/// A sound client hears of a failure before it can have sent this many more requests.
const REMEMBERED_FAILURES: usize = 4 * WINDOW;
const LISTED_LAUNCHES: usize = 8;

pub(super) struct Session {
    pub id: u64,
    pub peer: String,
    pub board: usize,
    pub account: Arc<Account>,
    channel: Channel,
    began: Instant,
    /// Whoever holds it may send.
    state: Mutex<State>,
    is_over: AtomicBool,
}

#[derive(Default)]
struct State {
    pending: BTreeMap<Serial, Pending>,
    failed: VecDeque<Serial>,
    last: Option<Serial>,
    ended: u64,
    /// By kernel name.
    launched: BTreeMap<String, u64>,
    /// Why the daemon has ended the session, if it has.
    farewell: Option<String>,
}

struct Pending {
    ticket: CommandId,
    kernel: Option<Arc<Kernel>>,
    is_running: bool,
}

pub(super) enum SessionEnd {
    Left,
    Dismissed(String),
    CutOff(String),
}

impl Session {
    pub(super) fn new(
        id: u64,
        peer: String,
        board: usize,
        account: Arc<Account>,
        channel: Channel,
    ) -> Self {
        Self {
            id,
            peer,
            board,
            account,
            channel,
            began: Instant::now(),
            state: Mutex::default(),
            is_over: AtomicBool::new(false),
        }
    }

    /// Serves the client until it goes, and then stops what it has left behind.
    pub(super) fn run(self: &Arc<Self>, kernels: Vec<Arc<Kernel>>) -> SessionEnd {
        let mut scope = Validator::new(self.account.clone(), kernels, self.channel.arena());
        let Err(why) = almacl_host::guest::contain(|| self.serve(&mut scope)).flatten();
        let parting = match self.state.lock().farewell.clone() {
            Some(farewell) => SessionEnd::Dismissed(farewell),
            None if why == Channel::GONE => SessionEnd::Left,
            None => SessionEnd::CutOff(why.clone()),
        };
        self.dismiss(format!("it has cut this client off, as {why}"));
        self.abort(None, "its client has gone");
        parting
    }

    /// Ends the session from any thread.
    pub(super) fn dismiss(&self, why: String) {
        let mut state = self.state.lock();
        self.say_farewell(&mut state, why);
    }

    /// Fails one pending launch, or every command. Returns whether there was any.
    pub(super) fn abort(&self, launch: Option<Serial>, why: &str) -> bool {
        let state = self.state.lock();
        let chosen = state.pending.iter().filter(|&(serial, pending)| {
            launch.is_none_or(|launch| launch == *serial && pending.kernel.is_some())
        });
        let count = chosen
            .inspect(|(_, pending)| {
                self.account.fabric.cancel(pending.ticket, Fault::new(FaultKind::Failed, why))
            })
            .count();
        drop(state);
        self.account.fabric.advance(Caller::Driver);
        count > 0
    }

    pub(super) fn status(&self) -> ClientStatus {
        let state = self.state.lock();
        let launches =
            state.pending.iter().filter_map(|(&id, Pending { kernel, is_running, .. })| {
                Some(LaunchStatus {
                    id,
                    kernel: kernel.as_ref()?.description.name.clone(),
                    is_running: *is_running,
                })
            });
        ClientStatus {
            id: self.id,
            user: self.account.share.user.clone(),
            peer: self.peer.clone(),
            board: self.board,
            queued: state.pending.len(),
            launched: state.launched.values().sum(),
            launches: launches.take(LISTED_LAUNCHES).collect(),
        }
    }

    pub(super) fn launched(&self) -> BTreeMap<String, u64> {
        self.state.lock().launched.clone()
    }

    fn serve(self: &Arc<Self>, scope: &mut Validator) -> Result<std::convert::Infallible, String> {
        let (fabric, mut room) = (&self.account.fabric, [0; MAX_BODY]);
        loop {
            while let Some((body, _)) = self.channel.receive(&mut room)? {
                self.take(protocol::decode(body)?, scope)?;
                fabric.advance(Caller::Enqueuing);
                if self.is_over.load(Relaxed) {
                    return Err(Channel::GONE.to_owned());
                }
            }
            let state = self.state.lock();
            let (ended, is_busy) = (state.ended, !state.pending.is_empty());
            drop(state);
            let has_moved =
                || is_busy && fabric.advance(Caller::Waiting) && self.state.lock().ended > ended;
            if spin_until(|| self.channel.has_frame() || has_moved()) {
                continue;
            } else if is_busy {
                fabric.request_wakeup();
            }
            self.channel.set_armed(true);
            if !self.channel.has_frame() {
                self.channel.sleep(None, None)?;
            }
            self.channel.set_armed(false);
        }
    }

    /// An error is a breach of the protocol.
    fn take(self: &Arc<Self>, request: Request, scope: &mut Validator) -> Result<(), String> {
        let Request { serial, after, priority, is_timed, action } = request;
        // Declared before the lock, since memory must not be freed under that.
        let mut checked = scope.check(action);
        let mut state = self.state.lock();
        if state.last.replace(serial).is_some_and(|last| last >= serial) {
            return Err("its requests are out of order".to_owned());
        } else if state.pending.len() >= WINDOW {
            return Err(format!("it has more than {WINDOW} requests unanswered"));
        }
        let leader = after.and_then(|after| Some(state.pending.get(&after)?.ticket));
        let has_failed =
            leader.is_none() && after.is_some_and(|after| state.failed.contains(&after));
        let ready = match &mut checked {
            Err(Denial::Breach(why)) => return Err(std::mem::take(why)),
            _ if has_failed => Err(Fault::cancelled()),
            Err(Denial::Fault(fault)) => Err(fault.clone()),
            Ok(checked) => Ok(checked.take()),
        };
        let Ok(Some(Checked { work, holdings, cargo })) = ready else {
            self.answer(&mut state, serial, ready.map(|_| None), 0..0);
            return Ok(());
        };
        let (ticket, mut kernel) = (CommandId::issue(), None);
        if let Work::Launch(launch) = &work {
            let name = &kernel.insert(launch.kernel.clone()).description.name;
            if state.launched.get_mut(name).map(|count| *count += 1).is_none() {
                log::info!("client {} ({}) runs {name}", self.id, self.account.share.user);
                state.launched.insert(name.clone(), 1);
            }
        }
        state.pending.insert(serial, Pending { ticket, kernel, is_running: false });
        let sink = Box::new(ReplySink {
            session: self.clone(),
            serial,
            is_timed,
            cargo,
            _holdings: holdings,
        });
        let share = Some(self.account.share.clone());
        self.account.fabric.submit(Command {
            id: ticket,
            after: leader,
            work,
            is_timed,
            priority,
            share,
            sink,
        });
        Ok(())
    }

    fn answer(&self, state: &mut State, serial: Serial, outcome: Outcome, cargo: Range<u64>) {
        let into_session = |moment: Instant| (moment - self.began).as_nanos() as u64;
        if outcome.is_err() {
            state.failed.truncate(REMEMBERED_FAILURES);
            state.failed.push_front(serial);
        }
        let (cargo, outcome) = match outcome {
            Ok(span) => (cargo, Ok(span.map(|span| [span.start, span.end].map(into_session)))),
            Err(Fault { kind, message }) => {
                (0..0, Err(Fault { kind, message: protocol::clip(message) }))
            }
        };
        state.ended += 1;
        match self.channel.send(&Reply::Ended(serial, outcome), cargo) {
            Ok(()) => self.channel.ring(),
            Err(why) => self.say_farewell(state, format!("it has cut this client off, as {why}")),
        }
    }

    fn say_farewell(&self, state: &mut State, why: String) {
        if state.farewell.is_none() {
            let _ = self.channel.send(&Reply::Farewell(protocol::clip(why.clone())), 0..0);
            state.farewell = Some(why);
            self.is_over.store(true, Relaxed);
            self.channel.hang_up();
        }
    }
}

/// It keeps what its command uses: the buffers, and through the session the arena.
struct ReplySink {
    session: Arc<Session>,
    serial: Serial,
    is_timed: bool,
    cargo: Range<u64>,
    _holdings: Few<Arc<Allocation>>,
}

impl CompletionSink for ReplySink {
    fn started(&self) {
        let mut state = self.session.state.lock();
        let is_news = |pending: &mut Pending| {
            pending.kernel.is_some() && !std::mem::replace(&mut pending.is_running, true)
        };
        // It is not worth a wake-up.
        if state.pending.get_mut(&self.serial).is_some_and(is_news)
            && !self.session.channel.is_half_full()
        {
            let _ = self.session.channel.send(&Reply::Started(self.serial), 0..0);
        }
    }

    fn notice(&self, notice: Notice) {
        let (channel, _state) = (&self.session.channel, self.session.state.lock());
        let notice = match notice {
            Notice::Incident(_) if channel.is_half_full() => return,
            Notice::Incident(sentence) => Notice::Incident(protocol::clip(sentence)),
            other => other,
        };
        let _ = channel.send(&Reply::Notice(self.serial, notice), 0..0);
        channel.ring();
    }

    fn ended(self: Box<Self>, outcome: Outcome) {
        let mut state = self.session.state.lock();
        state.pending.remove(&self.serial);
        self.session.answer(
            &mut state,
            self.serial,
            outcome.map(|span| span.filter(|_| self.is_timed)),
            self.cargo.clone(),
        );
    }
}
