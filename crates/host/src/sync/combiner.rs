//! A combining lock: the thread that holds it also does the work that other threads have asked for.
//!
//! 1. A thread posts a message, and then tries the lock.
//! 2. If the lock is taken, the thread goes on with its own work. It never waits.
//! 3. Otherwise it handles all the posted messages, and puts what others must hear of in an outbox.
//! 4. It unlocks, and then delivers the outbox. A delivery may post messages and take the lock again.
//! 5. It looks for messages once more, because their senders may have found the lock taken in step 2.
//!
//! Deliveries are made one at a time and in order. A thread that finds another one delivering leaves its
//! own deliveries to that thread.

use std::collections::VecDeque;
use std::mem;
use std::ops::{Deref, DerefMut};

use crate::guest;
use crate::sync::{Mutex, MutexGuard};

/// How many batches one call of `unlock` delivers. Deliveries can cause more deliveries without end, and
/// an application's thread must get back to the application.
const MAX_BATCHES: usize = 8;

/// Something that must be done in order, and with no lock held, such as reporting that a command has ended.
pub trait Delivery<M> {
    /// Makes the delivery. A message that this returns is posted afterwards.
    fn deliver(self) -> Option<M>;
}

/// Guards a state `S`, which takes messages `M` and makes deliveries `D`.
pub struct Combiner<S, M, D> {
    /// Taken before `queues` when both are held.
    locked: Mutex<Locked<S, M, D>>,
    queues: Mutex<Queues<M, D>>,
}

struct Locked<S, M, D> {
    state: S,
    messages: VecDeque<M>,
    outbox: Vec<D>,
}

/// The part that any thread may lock, and holds only for a few instructions.
struct Queues<M, D> {
    posted: VecDeque<M>,
    undelivered: Vec<D>,
    /// An empty list, which is kept so that no delivery has to allocate one.
    spare: Vec<D>,
    is_delivering: bool,
}

/// The held lock. Release it with [`CombinerGuard::unlock`]: if it is only dropped, messages and
/// deliveries wait for the next thread that takes the lock.
#[must_use]
pub struct CombinerGuard<'a, S, M, D> {
    locked: MutexGuard<'a, Locked<S, M, D>>,
    combiner: &'a Combiner<S, M, D>,
}

/// What the holder of the lock works with.
pub struct Round<'a, S, M, D> {
    pub state: &'a mut S,
    /// The messages that have been received, oldest first. Any that are left here stay for the next round.
    pub messages: &'a mut VecDeque<M>,
    /// What is delivered after the unlock, in this order.
    pub outbox: &'a mut Vec<D>,
}

impl<S, M, D: Delivery<M>> Combiner<S, M, D> {
    pub fn new(state: S) -> Self {
        Self {
            locked: Mutex::new(Locked { state, messages: VecDeque::new(), outbox: Vec::new() }),
            queues: Mutex::new(Queues {
                posted: VecDeque::new(),
                undelivered: Vec::new(),
                spare: Vec::new(),
                is_delivering: false,
            }),
        }
    }

    /// Leaves a message for the next round. This wakes nobody, so the caller must go on to try the lock,
    /// or wake a thread that will take it.
    pub fn post(&self, message: M) {
        self.queues.lock().posted.push_back(message);
    }

    /// Whether messages or deliveries are waiting for a thread to take the lock.
    pub fn has_work(&self) -> bool {
        self.queues.lock().has_work()
    }

    /// Returns `None` if another thread holds the lock. That thread will find what was posted before
    /// this call.
    pub fn try_lock(&self) -> Option<CombinerGuard<'_, S, M, D>> {
        Some(CombinerGuard { locked: self.locked.try_lock()?, combiner: self })
    }

    pub fn lock(&self) -> CombinerGuard<'_, S, M, D> {
        CombinerGuard { locked: self.locked.lock(), combiner: self }
    }

    /// Runs rounds of `work` until nothing is left or another thread has the lock. Returns true if work
    /// is still left after `max_rounds`, in which case the caller must wake a thread to do it.
    #[must_use]
    pub fn combine(&self, max_rounds: usize, mut work: impl FnMut(Round<'_, S, M, D>)) -> bool {
        for _ in 0..max_rounds {
            let Some(mut guard) = self.try_lock() else { return false };
            guard.receive();
            work(guard.parts());
            if !guard.unlock() {
                return false;
            }
        }
        true
    }
}

impl<S, M, D: Delivery<M>> CombinerGuard<'_, S, M, D> {
    /// Moves the posted messages to [`Round::messages`].
    pub fn receive(&mut self) {
        let mut queues = self.combiner.queues.lock();
        let messages = &mut self.locked.messages;
        if messages.is_empty() {
            mem::swap(messages, &mut queues.posted);
        } else {
            messages.append(&mut queues.posted);
        }
    }

    pub fn parts(&mut self) -> Round<'_, S, M, D> {
        let Locked { state, messages, outbox } = &mut *self.locked;
        Round { state, messages, outbox }
    }

    /// Releases the lock and delivers the outbox. Returns true if work is left, in which case the caller
    /// must try the lock again, or wake a thread that will take it.
    #[must_use]
    pub fn unlock(self) -> bool {
        let Self { mut locked, combiner } = self;
        let has_unread_messages = !locked.messages.is_empty();
        // The outbox joins the queue under the lock, so the next holder's deliveries come after it.
        let mut queues = combiner.queues.lock();
        queues.undelivered.append(&mut locked.outbox);
        drop(locked);

        for _ in 0..MAX_BATCHES {
            if queues.is_delivering || queues.undelivered.is_empty() {
                break;
            }
            queues.is_delivering = true;
            let spare = mem::take(&mut queues.spare);
            let mut batch = mem::replace(&mut queues.undelivered, spare);
            drop(queues);

            for delivery in batch.drain(..) {
                // A panic must not leave `is_delivering` set, which would hold up all later deliveries.
                match guest::contain(|| delivery.deliver()) {
                    Ok(Some(message)) => combiner.post(message),
                    Ok(None) => {}
                    Err(bug) => log::error!("{bug}"),
                }
            }

            queues = combiner.queues.lock();
            queues.spare = batch;
            queues.is_delivering = false;
        }
        has_unread_messages || queues.has_work()
    }
}

impl<S, M, D> Deref for CombinerGuard<'_, S, M, D> {
    type Target = S;

    fn deref(&self) -> &S {
        &self.locked.state
    }
}

impl<S, M, D> DerefMut for CombinerGuard<'_, S, M, D> {
    fn deref_mut(&mut self) -> &mut S {
        &mut self.locked.state
    }
}

impl<M, D> Queues<M, D> {
    fn has_work(&self) -> bool {
        !self.posted.is_empty() || (!self.undelivered.is_empty() && !self.is_delivering)
    }
}

#[cfg(all(test, not(feature = "shuttle")))]
mod tests {
    use std::cell::RefCell;

    use super::*;

    /// Records its number, and panics if that is zero.
    struct Record<'a>(u32, &'a RefCell<Vec<u32>>);

    impl Delivery<u32> for Record<'_> {
        fn deliver(self) -> Option<u32> {
            assert_ne!(self.0, 0);
            self.1.borrow_mut().push(self.0);
            None
        }
    }

    #[test]
    fn a_delivery_that_panics_holds_up_no_other() {
        let delivered = RefCell::new(Vec::new());
        let combiner = Combiner::new(());
        for numbers in [[1, 0, 2], [0, 3, 4]] {
            for number in numbers {
                combiner.post(number);
            }
            let has_work = combiner.combine(1, |round| {
                round.outbox.extend(round.messages.drain(..).map(|it| Record(it, &delivered)));
            });
            assert!(!has_work);
        }
        assert_eq!(*delivered.borrow(), [1, 2, 3, 4]);
    }

    #[test]
    fn messages_that_a_round_leaves_come_first_in_the_next() {
        let combiner = Combiner::<Vec<u32>, u32, Record>::new(Vec::new());
        let read_one =
            |round: Round<Vec<u32>, u32, Record>| round.state.extend(round.messages.pop_front());
        combiner.post(1);
        combiner.post(2);
        assert!(combiner.combine(1, read_one));
        combiner.post(3);
        assert!(!combiner.combine(2, read_one));
        assert_eq!(*combiner.lock(), [1, 2, 3]);
    }
}
