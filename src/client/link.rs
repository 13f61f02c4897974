//! Decides which thread works on the tracker.
//!
//! A thread that enqueues or waits sends its own requests and reads the replies, so a command needs no
//! other thread of this process. The listener thread does that while nobody calls. It also watches that the
//! daemon answers, and begins a new session when commands are waiting for one.

use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{io, thread};

use almacl_device::{Caller, Completion};
use almacl_host::guest;
use almacl_host::sync::{Combiner, Round};
use almacl_protocol::{Action, Channel, Wakeup};
use rustix::event::{EventfdFlags, PollFd, PollFlags, eventfd, poll};

use super::address::{Attachment, Endpoint};
use super::tracker::{Message, RequestTracker};

/// A caller does this many rounds of other threads' work, and then leaves the rest to the listener.
const MAX_ROUNDS: usize = 4;
/// The listener measures the daemon's silence by counting sleeps of this length. So time during which this
/// process was stopped counts for one sleep at most.
const TICK: Duration = Duration::from_secs(1);
/// After this many ticks of silence, the user is told what the program is waiting for.
const TICKS_BEFORE_WARNING: u32 = 10;
/// How often, and how many times in a row, the listener looks for the end of a long transfer's next piece.
const POLL_PAUSE: Duration = Duration::from_micros(20);
const MAX_POLLS: usize = 4;
const SHORTEST_RETRY_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_RETRY_PAUSE: Duration = Duration::from_millis(500);

pub(super) struct Link {
    endpoint: Arc<Endpoint>,
    combiner: Combiner<State, Message, Completion>,
    /// An eventfd that wakes the listener.
    alarm: OwnedFd,
}

struct State {
    tracker: RequestTracker,
    /// Whether the listener will notice by itself that something waits for the daemon. It goes on watching
    /// until a tick finds nothing waiting, so that a stream of short commands does not wake it for each.
    is_listener_watching: bool,
    /// Whether something has waited for the daemon, with no reply, since the present tick began.
    is_tick_silent: bool,
    /// The ticks since the daemon's last reply, while something waited for it.
    silent_ticks: u32,
    /// Whether the device is gone, so that the listener can end.
    is_dropped: bool,
}

impl Link {
    /// Starts the listener. Without an attachment, the first session begins when a command needs it.
    pub(super) fn start(
        endpoint: Arc<Endpoint>,
        board: usize,
        attachment: Option<Attachment>,
    ) -> io::Result<Arc<Self>> {
        let mut tracker = RequestTracker::new(board, endpoint.name());
        if let Some(Attachment { channel, welcome }) = attachment {
            tracker.begin_session(channel, welcome);
        }
        // Cloning moves the descriptor above 2, since the application may have closed its standard streams.
        let alarm = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?.try_clone()?;
        let state = State {
            tracker,
            is_listener_watching: false,
            is_tick_silent: false,
            silent_ticks: 0,
            is_dropped: false,
        };
        let link = Arc::new(Self { endpoint, combiner: Combiner::new(state), alarm });
        let listener = link.clone();
        guest::spawn("daemon", move || listener.listen())?;
        Ok(link)
    }

    pub(super) fn post(&self, message: Message) {
        self.combiner.post(message);
    }

    /// Leaves a message to the listener, for a caller that may hold a lock which sinks take.
    pub(super) fn post_to_listener(&self, message: Message) {
        self.post(message);
        self.wake_listener();
    }

    /// Returns whether the daemon has replied to anything, or a command has ended.
    ///
    /// A caller that finds the lock taken need not ask for a wake-up itself. The holder has either asked
    /// for one, or is a waiting thread, which must call again.
    pub(super) fn advance(&self, caller: Caller) -> bool {
        let mut has_moved = false;
        let mut needs_listener = false;
        let has_work_left = self.combiner.combine(MAX_ROUNDS, |mut round| {
            has_moved |= work(&mut round, caller != Caller::Waiting);
            let state = round.state;
            if state.tracker.is_waiting() && !state.is_listener_watching {
                state.is_listener_watching = true;
                needs_listener = true;
            }
        });
        if has_work_left || needs_listener {
            self.wake_listener();
        }
        has_moved
    }

    /// Ends the session and the listener.
    pub(super) fn close(&self) {
        self.update(|state| {
            state.tracker.close("the device has been dropped");
            state.is_dropped = true;
        });
        self.wake_listener();
    }

    /// Changes the state, waiting for the lock if need be. The listener must run a round afterwards.
    fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        change(&mut self.combiner.lock())
    }

    /// The listener thread.
    fn listen(&self) {
        // Once one wait for the daemon has been in vain, later commands do not each wait as long again.
        let mut has_given_up = false;
        let mut is_polling = false;
        loop {
            let mut guard = self.combiner.lock();
            guard.receive();
            work(&mut guard.parts(), !is_polling);
            let is_streaming = guard.tracker.is_streaming();
            let is_waiting = guard.tracker.is_waiting();
            let is_dropped = guard.is_dropped;
            let channel = guard.tracker.channel().cloned();
            let is_watching = is_waiting || (guard.is_listener_watching && channel.is_some());
            guard.is_listener_watching = is_watching;
            guard.is_tick_silent = is_waiting;
            if guard.unlock() {
                continue;
            }
            // Waking this thread for each piece of a long transfer would hold up the daemon's next piece.
            let was_polling = is_polling;
            is_polling = is_streaming && channel.as_deref().is_some_and(has_reply_soon);
            if is_polling || was_polling {
                continue;
            }
            match channel {
                Some(channel) => has_given_up = !self.sleep_on(&channel, is_watching),
                None if is_waiting => has_given_up = !self.reconnect(has_given_up),
                None if is_dropped => return,
                None => {
                    let _ = poll(&mut [PollFd::new(&self.alarm, PollFlags::IN)], None);
                    self.clear_alarm();
                }
            }
        }
    }

    /// Sleeps until there is something to do. Returns false if it has given the daemon up for its silence.
    fn sleep_on(&self, channel: &Arc<Channel>, is_watching: bool) -> bool {
        let alarm = (self.alarm.as_fd(), PollFlags::IN);
        match channel.sleep(Some(alarm), is_watching.then_some(TICK)) {
            Ok(Wakeup::Woken) => self.clear_alarm(),
            Ok(Wakeup::TimedOut) => return self.update(|state| self.count_silence(state)),
            Err(error) => self.update(|state| {
                // The daemon's last frames may end requests, and may say why it has hung up.
                state.contain(|tracker| {
                    tracker.exchange();
                    tracker.end_session(&error.to_string());
                });
            }),
        }
        true
    }

    /// Returns false if the daemon has now been silent for too long.
    fn count_silence(&self, state: &mut State) -> bool {
        state.is_listener_watching = state.tracker.is_waiting();
        if !state.is_listener_watching || !state.is_tick_silent {
            state.silent_ticks = 0;
            return true;
        }
        state.silent_ticks += 1;
        let silence = TICK * state.silent_ticks;
        if silence >= self.endpoint.silence_timeout {
            let cause = format!("it has not answered for {} s", silence.as_secs());
            state.silent_ticks = 0;
            state.contain(|tracker| tracker.give_up(&tracker.describe_end(&cause)));
            return false;
        }
        if state.silent_ticks == 1 {
            // A long launch keeps a healthy daemon silent too.
            state.tracker.queue_housekeeping(Action::Ping);
        } else if state.silent_ticks == TICKS_BEFORE_WARNING {
            state.tracker.report_incident(format!(
                "the daemon at {} has not answered for {} s; commands are waiting for it",
                self.endpoint.name(),
                silence.as_secs()
            ));
        }
        true
    }

    /// Begins a new session, or fails the commands that wait for one. Returns whether there is a session.
    fn reconnect(&self, has_given_up: bool) -> bool {
        let timeout = if has_given_up { Duration::ZERO } else { self.endpoint.restart_timeout };
        let start = Instant::now();
        let mut pause = SHORTEST_RETRY_PAUSE;
        loop {
            // The last attempt begins after the time is up, even if this process was stopped meanwhile.
            let is_last = start.elapsed() >= timeout;
            match self.endpoint.attach() {
                Ok(Attachment { channel, welcome }) => {
                    self.update(|state| {
                        state.silent_ticks = 0;
                        state.contain(|tracker| tracker.begin_session(channel, welcome));
                    });
                    return true;
                }
                Err(error) if is_last || !error.is_temporary() => {
                    let why = format!("cannot use the daemon at {}: {error}", self.endpoint.name());
                    self.update(|state| state.contain(|tracker| tracker.give_up(&why)));
                    return false;
                }
                Err(_) => thread::sleep(pause),
            }
            pause = (2 * pause).min(LONGEST_RETRY_PAUSE);
        }
    }

    fn wake_listener(&self) {
        let _ = rustix::io::write(&self.alarm, &1_u64.to_ne_bytes());
    }

    fn clear_alarm(&self) {
        let _ = rustix::io::read(&self.alarm, &mut [0; 8]);
    }
}

impl State {
    /// Works on the tracker. After a panic its state is suspect, but no command may be left waiting.
    fn contain(&mut self, work: impl FnOnce(&mut RequestTracker)) {
        if let Err(bug) = guest::contain(|| work(&mut self.tracker)) {
            self.tracker.close(&bug);
        }
    }
}

fn has_reply_soon(channel: &Channel) -> bool {
    for _ in 0..MAX_POLLS {
        if channel.has_frame() {
            return true;
        }
        thread::sleep(POLL_PAUSE);
    }
    channel.has_frame()
}

/// One round of work. Returns whether the daemon has replied to anything, or a command has ended.
fn work(round: &mut Round<State, Message, Completion>, wants_wakeup: bool) -> bool {
    let mut has_heard = false;
    round.state.contain(|tracker| {
        while let Some(message) = round.messages.pop_front() {
            tracker.handle(message);
        }
        // This comes before the replies are read, so that any later one wakes the listener.
        if let Some(channel) = tracker.channel() {
            channel.set_wants_wakeup(wants_wakeup);
        }
        has_heard = tracker.exchange();
    });
    if has_heard {
        round.state.silent_ticks = 0;
        round.state.is_tick_silent = false;
    }
    round.state.tracker.take_completions(round.outbox);
    has_heard || !round.outbox.is_empty()
}
