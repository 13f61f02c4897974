//! One client's use of one board.
//!
//! The session's thread reads requests and submits them. Replies are sent by whichever thread the board
//! ends a command on. The board may call a sink while it holds its own lock, and the sink then takes the
//! session's. So nothing that can make the board work is done under the session's lock: it is not
//! advanced, and no allocation is dropped.

use std::collections::{BTreeMap, VecDeque};
use std::convert::Infallible;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use almacl_device::{
    Caller, Command, CommandId, CompletionSink, Fault, FaultKind, Launch, MemoryId, Notice,
    Outcome, PendingCommands, Transfer,
};
use almacl_host::guest;
use almacl_host::sync::spin_until;
use almacl_kernels::{Few, Kernel};
use almacl_protocol::status::{ClientStatus, LaunchStatus};
use almacl_protocol::{
    Action, Channel, ChannelError, MAX_BODY, Reply, Request, Serial, WINDOW, shorten,
};
use bitstream_db::Digest;
use parking_lot::Mutex;

use crate::account::{Account, Allocation};
use crate::outbox::Outbox;
use crate::peer::Peer;
use crate::programs::ClientKernel;
use crate::validator::{Denial, Task, Validated, Validator};

/// A correct client hears of a failure before it can have sent this many more requests.
const REMEMBERED_FAILURES: usize = 4 * WINDOW;
/// How many of a client's launches the status lists.
const LISTED_LAUNCHES: usize = 8;
/// A client names its compiled kernels, so only this many names are counted apart, and logged.
const COUNTED_NAMES: usize = 256;
const OTHER_NAMES: &str = "further kernels";

pub(crate) struct Session {
    pub id: u64,
    pub peer: Peer,
    /// The board's index among the daemon's.
    pub board_index: usize,
    account: Arc<Account>,
    /// The only images on which its launches may run, if its client has a lock file.
    pins: Option<Arc<[Digest]>>,
    channel: Channel,
    began: Instant,
    /// Only the holder of this lock may send on the channel.
    state: Mutex<State>,
    /// The same as `state.ending.is_some()`, for the session's thread to read without the lock.
    has_ended: AtomicBool,
}

#[derive(Default)]
struct State {
    requests: PendingCommands<PendingRequest, Serial>,
    /// The failures that `requests` remembers, oldest first.
    failures: VecDeque<Serial>,
    last_serial: Option<Serial>,
    /// How many requests have been answered.
    answered: u64,
    /// How many launches there have been, by kernel name.
    launched: BTreeMap<String, u64>,
    outbox: Outbox,
    has_saved_buffers: bool,
    ending: Option<Ending>,
}

struct PendingRequest {
    command: CommandId,
    /// `None` if it is no launch.
    kernel: Option<LaunchedKernel>,
    has_started: bool,
    /// Why some of its kernel's output has been dropped.
    output_fault: Option<Fault>,
}

#[derive(Clone)]
enum LaunchedKernel {
    BuiltIn(Arc<Kernel>),
    Compiled(Arc<ClientKernel>),
}

impl LaunchedKernel {
    fn name(&self) -> &str {
        match self {
            Self::BuiltIn(kernel) => &kernel.description.name,
            Self::Compiled(kernel) => &kernel.name,
        }
    }
}

/// How a session has ended.
#[derive(Clone)]
pub(crate) enum Ending {
    ClientLeft,
    /// The daemon is stopping, and the client may come back.
    DaemonStopped,
    /// The daemon has ended it for this reason, such as an operator's abort.
    Dismissed(String),
    /// The client has broken the protocol in this way.
    CutOff(String),
}

/// What a session submits to its board.
enum Work {
    Transfer(Arc<Transfer>),
    Launch(Arc<dyn Launch>),
}

/// A request that is ready for the board.
struct Admitted {
    work: Work,
    kernel: Option<LaunchedKernel>,
    /// The part of the arena that a read fills.
    payload: Range<u64>,
}

impl Session {
    pub(crate) fn new(
        id: u64,
        peer: Peer,
        board_index: usize,
        account: Arc<Account>,
        pins: Option<Arc<[Digest]>>,
        channel: Channel,
    ) -> Self {
        Self {
            id,
            peer,
            board_index,
            account,
            pins,
            channel,
            began: Instant::now(),
            state: Mutex::default(),
            has_ended: AtomicBool::new(false),
        }
    }

    /// Serves the client until the session ends, and then stops the commands that it has left behind.
    pub(crate) fn run(self: &Arc<Self>, kernels: Vec<Arc<Kernel>>) -> Ending {
        let arena = self.channel.arena().clone();
        let mut validator = Validator::new(self.account.clone(), kernels, arena);
        let ending = match guest::contain(|| self.serve(&mut validator)) {
            Ok(Err(ChannelError::Closed)) => Ending::ClientLeft,
            Ok(Err(ChannelError::Broken(why))) | Err(why) => Ending::CutOff(why),
        };
        let ending = self.end(ending);
        self.cancel("its client has gone", |_, _| true);
        ending
    }

    /// Ends the session, from any thread, unless it has ended already. Returns how it has ended.
    pub(crate) fn end(&self, ending: Ending) -> Ending {
        self.end_locked(&mut self.state.lock(), ending)
    }

    /// Asks the client to save its buffers.
    pub(crate) fn announce_restart(&self) {
        self.send(&mut self.state.lock(), &Reply::Restarting, 0..0);
        self.channel.notify();
    }

    pub(crate) fn has_saved_buffers(&self) -> bool {
        self.state.lock().has_saved_buffers
    }

    /// Fails one pending launch, or all of them. Returns whether there was any.
    pub(crate) fn abort_launches(&self, only: Option<Serial>, why: &str) -> bool {
        self.cancel(why, |serial, request| {
            request.kernel.is_some() && only.is_none_or(|only| only == serial)
        })
    }

    pub(crate) fn status(&self) -> ClientStatus {
        let state = self.state.lock();
        let mut launches = Vec::new();
        for id in state.requests.ids() {
            let request = &state.requests[id].value;
            if let Some(kernel) = &request.kernel
                && launches.len() < LISTED_LAUNCHES
            {
                let kernel = kernel.name().to_owned();
                launches.push(LaunchStatus { id, kernel, is_running: request.has_started });
            }
        }
        ClientStatus {
            id: self.id,
            user: self.peer.user.clone(),
            peer: self.peer.origin.clone(),
            board: self.board_index,
            queued: state.requests.len(),
            launched: state.launched.values().sum(),
            launches,
        }
    }

    /// How many launches there have been, by kernel name.
    pub(crate) fn launched(&self) -> BTreeMap<String, u64> {
        self.state.lock().launched.clone()
    }

    fn serve(self: &Arc<Self>, validator: &mut Validator) -> Result<Infallible, ChannelError> {
        let device = self.account.board.device();
        let mut room = [0; MAX_BODY];
        loop {
            while let Some(frame) = self.channel.receive(&mut room)? {
                self.take_request(almacl_protocol::decode(frame.body)?, validator)?;
                device.advance(Caller::Enqueuing);
                if self.has_ended.load(Relaxed) {
                    return Err(ChannelError::Closed);
                }
            }
            let state = self.state.lock();
            let answered_before = state.answered;
            let is_busy = !state.requests.is_empty();
            drop(state);

            // Like an application's waiting thread, this one works for the board before it sleeps.
            let has_answered = || {
                is_busy
                    && device.advance(Caller::Waiting)
                    && self.state.lock().answered > answered_before
            };
            if spin_until(|| self.channel.has_frame() || has_answered()) {
                continue;
            }
            if is_busy {
                device.request_wakeup();
            }
            self.channel.set_wants_wakeup(true);
            if !self.channel.has_frame() {
                self.channel.sleep(None, None)?;
            }
            self.channel.set_wants_wakeup(false);
        }
    }

    /// Submits a request, or answers it at once. An error means that the client has broken the protocol.
    fn take_request(
        self: &Arc<Self>,
        request: Request,
        validator: &mut Validator,
    ) -> Result<(), ChannelError> {
        let Request { serial, after, is_strict, priority, is_timed, action } = request;
        if matches!(action, Action::OutputTaken) {
            self.state.lock().outbox.note_output_taken(&self.channel)?;
            self.channel.notify();
            return Ok(());
        }
        // `allocations` is declared before the lock's guard, so it is dropped after the guard.
        let (admitted, allocations) = match validator.validate(action) {
            Ok(Validated { task, allocations }) => (self.admit(task), allocations),
            Err(Denial::Fault(fault)) => (Err(fault), Few::new()),
            Err(Denial::Violation(why)) => return Err(ChannelError::Broken(why)),
        };
        let mut state = self.state.lock();
        if state.last_serial.replace(serial).is_some_and(|last| last >= serial) {
            return Err(ChannelError::broken("its requests are out of order"));
        }
        if state.requests.len() >= WINDOW {
            return Err(ChannelError::Broken(format!(
                "it has more than {WINDOW} requests unanswered"
            )));
        }

        let id = CommandId::issue();
        let record =
            PendingRequest { command: id, kernel: None, has_started: false, output_fault: None };
        let pending = state.requests.insert(serial, after, record);
        let (Ok(Some(Admitted { work, kernel, payload })), None) = (&admitted, pending.fault())
        else {
            // It needs no board, has been refused, or follows a request that has failed.
            self.answer(&mut state, serial, admitted.map(|_| None), 0..0);
            return Ok(());
        };
        pending.value.kernel.clone_from(kernel);
        let leader = pending.leader();
        if let Some(kernel) = kernel {
            self.count_launch(&mut state, kernel.name());
        }
        let payload = payload.clone();
        let sink = ReplySink { session: self.clone(), serial, is_timed, payload, allocations };
        let command = Command {
            id,
            after: leader.map(|leader| state.requests[leader].value.command),
            is_strict,
            work: (),
            is_timed,
            priority,
            share: Some(self.account.share.clone()),
            sink: Box::new(sink),
        };
        // This is done under the lock, so that the leader's sink cannot have returned yet.
        match work {
            Work::Launch(launch) => launch.submit(command),
            Work::Transfer(transfer) => {
                self.account.board.device().transfer(command.map_work(|()| transfer.clone()));
            }
        }
        Ok(())
    }

    /// Does a task that needs no command, and returns `None`; or prepares the command's work.
    fn admit(&self, task: Task) -> Result<Option<Admitted>, Fault> {
        let board = &self.account.board;
        match task {
            Task::Transfer { transfer, payload } => {
                let work = Work::Transfer(Arc::new(transfer));
                return Ok(Some(Admitted { work, kernel: None, payload }));
            }
            Task::Launch { kernel, plan } => {
                let work = Work::Launch(board.admit(kernel.clone(), plan, self.pins.as_ref())?);
                let kernel = Some(LaunchedKernel::BuiltIn(kernel));
                return Ok(Some(Admitted { work, kernel, payload: 0..0 }));
            }
            Task::LaunchCompiled { kernel, range, arguments } => {
                if let Some(launch) = kernel.prepare(&range, &arguments)? {
                    let kernel = Some(LaunchedKernel::Compiled(kernel));
                    return Ok(Some(Admitted {
                        work: Work::Launch(launch),
                        kernel,
                        payload: 0..0,
                    }));
                }
            }
            Task::Prefetch(kernel) => board.prefetch(&kernel),
            Task::BuffersSaved => self.state.lock().has_saved_buffers = true,
            Task::Nothing => {}
        }
        Ok(None)
    }

    fn count_launch(&self, state: &mut State, mut name: &str) {
        if state.launched.len() >= COUNTED_NAMES && !state.launched.contains_key(name) {
            name = OTHER_NAMES;
        }
        if let Some(count) = state.launched.get_mut(name) {
            *count += 1;
        } else {
            log::info!("client {} ({}) runs {name}", self.id, self.peer.user);
            state.launched.insert(name.to_owned(), 1);
        }
    }

    /// Asks the board to fail the chosen requests. Returns whether there were any.
    fn cancel(&self, why: &str, is_chosen: impl Fn(Serial, &PendingRequest) -> bool) -> bool {
        let state = self.state.lock();
        let mut has_any = false;
        for serial in state.requests.ids() {
            let request = &state.requests[serial].value;
            if is_chosen(serial, request) {
                self.account.board.cancel(request.command, Fault::new(FaultKind::Failed, why));
                has_any = true;
            }
        }
        drop(state);
        self.account.board.device().advance(Caller::Driver);
        has_any
    }

    fn answer(&self, state: &mut State, serial: Serial, outcome: Outcome, payload: Range<u64>) {
        let Some(ended) = state.requests.remove(serial, outcome) else { return };
        state.answered += 1;
        match ended.outcome {
            Ok(ran) => {
                let into_session = |moment: Instant| (moment - self.began).as_nanos() as u64;
                let times = ran.map(|ran| [ran.start, ran.end].map(into_session));
                self.send(state, &Reply::Ended(serial, Ok(times)), payload);
            }
            Err(Fault { kind, message }) => {
                state.failures.push_back(serial);
                if state.failures.len() > REMEMBERED_FAILURES
                    && let Some(oldest) = state.failures.pop_front()
                {
                    state.requests.forget_failure(oldest);
                }
                // A launch's start has been reported already. A transfer's matters only now.
                if ended.value.has_started && ended.value.kernel.is_none() {
                    self.send(state, &Reply::Started(serial), 0..0);
                }
                let fault = Fault { kind, message: shorten(message) };
                self.send(state, &Reply::Ended(serial, Err(fault)), 0..0);
            }
        }
        self.channel.notify();
    }

    fn send(&self, state: &mut State, reply: &Reply, payload: Range<u64>) {
        if let Err(error) = state.outbox.send(&self.channel, reply, payload) {
            self.end_locked(state, Ending::CutOff(error.to_string()));
        }
    }

    fn send_output(&self, state: &mut State, serial: Serial, text: Vec<u8>) {
        let Some(request) = state.requests.get_mut(serial) else { return };
        let charge = match state.outbox.charge_for(&text, &self.account) {
            Ok(charge) => charge,
            Err(fault) => return request.value.output_fault = Some(fault),
        };
        if let Err(error) = state.outbox.send_output(&self.channel, serial, text, charge) {
            self.end_locked(state, Ending::CutOff(error.to_string()));
        }
        self.channel.notify();
    }

    fn end_locked(&self, state: &mut State, ending: Ending) -> Ending {
        if let Some(earlier) = &state.ending {
            return earlier.clone();
        }
        let last_reply = match &ending {
            Ending::ClientLeft => None,
            Ending::DaemonStopped => Some(Reply::Disconnected("it is stopping".to_owned())),
            Ending::Dismissed(why) => Some(Reply::Dismissed(shorten(why.clone()))),
            Ending::CutOff(why) => {
                Some(Reply::Dismissed(shorten(format!("it has cut this client off, as {why}"))))
            }
        };
        if let Some(reply) = last_reply {
            let _ = self.channel.send(&reply, 0..0);
        }
        self.has_ended.store(true, Relaxed);
        self.channel.hang_up();
        state.ending.insert(ending).clone()
    }
}

/// Passes the board's reports on one command to the client.
struct ReplySink {
    session: Arc<Session>,
    serial: Serial,
    is_timed: bool,
    payload: Range<u64>,
    allocations: Few<Arc<Allocation>>,
}

impl CompletionSink for ReplySink {
    fn started(&self) {
        let mut state = self.session.state.lock();
        let Some(request) = state.requests.get_mut(self.serial) else { return };
        let is_news = !std::mem::replace(&mut request.value.has_started, true);
        if is_news && request.value.kernel.is_some() {
            // This is not worth waking the client for.
            self.session.send(&mut state, &Reply::Started(self.serial), 0..0);
        }
    }

    fn notice(&self, notice: Notice) {
        let channel = &self.session.channel;
        let mut state = self.session.state.lock();
        let notice = match notice {
            // There can be any number of incidents, and they must not crowd out the replies.
            Notice::Incident(_) if state.outbox.is_crowded(channel) => return,
            Notice::Incident(sentence) => Notice::Incident(shorten(sentence)),
            Notice::Printed(text) => {
                return self.session.send_output(&mut state, self.serial, text);
            }
            other => other,
        };
        self.session.send(&mut state, &Reply::Notice(self.serial, notice), 0..0);
        channel.notify();
    }

    fn ended(self: Box<Self>, outcome: Outcome) {
        let outcome = match outcome {
            Ok(ran) => Ok(ran.filter(|_| self.is_timed)),
            Err(fault) => Err(self.translate(fault)),
        };
        let mut state = self.session.state.lock();
        let request = state.requests.get_mut(self.serial);
        let outcome = match request.and_then(|request| request.value.output_fault.take()) {
            Some(fault) => outcome.and(Err(fault)),
            None => outcome,
        };
        self.session.answer(&mut state, self.serial, outcome, self.payload.clone());
    }
}

impl ReplySink {
    /// Puts the client's handle in a fault that names a lost memory, and refunds that memory.
    fn translate(&self, mut fault: Fault) -> Fault {
        if let FaultKind::MemoryLost(memory) = fault.kind {
            fault.kind = match self.allocations.iter().find(|it| it.memory == memory) {
                Some(allocation) => {
                    allocation.note_lost();
                    FaultKind::MemoryLost(MemoryId(allocation.handle))
                }
                None => FaultKind::BoardLost,
            };
        }
        fault
    }
}
