//! Which thread works on a board, and when.
//!
//! One at a time does. A thread that enqueues or waits does the light work itself, so that a launch
//! changes threads only at the accelerator. The board's manager does the rest: loads, moving buffers,
//! the watchdog, and everything while nobody calls. Whoever finds the board taken leaves its messages,
//! since each thread looks for those after it has let go.

use std::sync::Arc;
use std::time::Duration;

use almacl_device::{Caller, Fault};
use almacl_host::guest;
use almacl_host::sync::atomic::AtomicBool;
use almacl_host::sync::atomic::Ordering::Relaxed;
use almacl_host::sync::{Mutex, MutexGuard};

use super::background::BackgroundTask;
use super::context::BoardContext;
use super::manager::Manager;
use super::message::{Mailbox, Message};
use super::ring::WATCH;
use super::workers::WorkerPool;

/// While the application keeps calling, the manager takes no interrupts and only looks in this often.
const GRACE: Duration = Duration::from_micros(250);
/// A caller does this many rounds of others' work, and then wakes the manager.
const ROUNDS: usize = 4;

pub(super) struct EngineLock {
    pub mailbox: Arc<Mailbox>,
    site: Arc<BoardContext>,
    seat: Mutex<EngineState>,
    /// For transfers, and for kernels on the CPU.
    lanes: [WorkerPool; 2],
    /// An application's thread has been at work since the manager last looked.
    is_helped: AtomicBool,
    /// Even the light work is slow on this board, so it is all the manager's.
    is_hands_off: AtomicBool,
}

struct EngineState {
    manager: Manager,
    /// The longest that the manager may now be asleep for.
    nap: Duration,
}

impl EngineLock {
    pub(super) fn start(site: Arc<BoardContext>) -> Result<Arc<Self>, Fault> {
        let mailbox = Arc::new(Mailbox::default());
        let interrupted = mailbox.clone();
        site.board.on_interrupt(Box::new(move || interrupted.bell.ring_if_armed()));
        let desk = Arc::new(Self {
            seat: Mutex::new(EngineState {
                manager: Manager::new(site.clone(), mailbox.clone()),
                nap: Duration::ZERO,
            }),
            is_helped: AtomicBool::new(false),
            is_hands_off: AtomicBool::new(site.board.is_simulated()),
            lanes: Default::default(),
            mailbox,
            site,
        });
        let managed = desk.clone();
        guest::spawn("board", move || managed.manage()).map_err(Fault::no_thread)?;
        Ok(desk)
    }

    /// Returns whether a command has ended.
    pub(super) fn advance(self: &Arc<Self>, caller: Caller) -> bool {
        if self.is_hands_off.load(Relaxed) {
            if self.mailbox.has_messages() {
                self.mailbox.bell.ring();
            }
            return false;
        }
        if caller != Caller::Driver && !self.is_helped.load(Relaxed) {
            self.is_helped.store(true, Relaxed);
        }
        let mut has_ended = false;
        for _ in 0..ROUNDS {
            let Some(mut seat) = self.seat.try_lock() else { return has_ended };
            let ended_before = seat.manager.ended();
            let needs_manager = seat.manager.help(caller)
                || (seat.nap > GRACE
                    && seat.manager.patience().is_some_and(|patience| patience < seat.nap));
            if needs_manager {
                seat.nap = Duration::ZERO;
            }
            has_ended |= seat.manager.ended() > ended_before;
            self.leave(seat);
            if needs_manager {
                break;
            } else if !self.mailbox.has_messages() {
                return has_ended;
            }
        }
        self.mailbox.bell.ring();
        has_ended
    }

    /// Ends the manager's grace, for someone who needs a completion and will not come for it.
    pub(super) fn request_wakeup(&self) {
        self.is_helped.store(false, Relaxed);
        if !self.mailbox.bell.is_armed() {
            self.mailbox.bell.ring();
        }
    }

    fn manage(self: &Arc<Self>) {
        let mut ended_before = 0;
        loop {
            let is_helped = self.is_helped.swap(false, Relaxed);
            self.mailbox.bell.set_armed(!is_helped);
            let mut seat = self.seat.lock();
            let Some(has_more) = seat.manager.work() else {
                return self.lanes.iter().for_each(WorkerPool::close);
            };
            self.is_hands_off.store(seat.manager.is_hands_off(), Relaxed);
            // After work it stays on watch once, so that the next launch need not wake it.
            let has_worked =
                std::mem::replace(&mut ended_before, seat.manager.ended()) != ended_before;
            let nap = match seat.manager.patience() {
                _ if has_more => Some(Duration::ZERO),
                _ if is_helped => Some(GRACE),
                patience => patience.or(has_worked.then_some(WATCH)),
            };
            seat.nap = nap.unwrap_or(Duration::MAX);
            self.leave(seat);
            if !has_more && !self.mailbox.has_messages() {
                self.mailbox.bell.wait(nap);
            }
        }
    }

    fn leave(self: &Arc<Self>, mut seat: MutexGuard<'_, EngineState>) {
        let trips = seat.manager.take_departures();
        drop(seat);
        for trip in trips {
            let desk = self.clone();
            self.lanes[usize::from(trip.runs_a_kernel())].run(Box::new(move || desk.run(trip)));
        }
    }

    fn run(self: &Arc<Self>, mut trip: Box<BackgroundTask>) {
        trip.run(&*self.site.board);
        self.mailbox.post(Message::Travelled(trip));
        self.advance(Caller::Driver);
    }
}
