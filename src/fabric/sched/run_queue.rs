//! Launches wait in one run queue for each combination of kernel, bitstreams, user and priority.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::Index;
use std::sync::Arc;
use std::time::Instant;

use almacl_device::{CommandId, Priority, Share};
use smallvec::SmallVec;

use super::cpu_detour::CpuDetour;
use super::job::{JobActivity, QueueId};
use super::slicing::ThroughputEstimate;
use crate::fabric::exec::record::{ExecutionRecord, Location};
use crate::fabric::exec::regions::Regions;
use crate::fabric::exec::ring::Ring;
use crate::fabric::kernel::board_kernel::{BitstreamSet, BoardKernel};

/// How far one step of priority puts a user ahead of its fair share, in nanoseconds of recent use.
const PRIORITY_CREDIT: i64 = 10_000_000;
/// Beyond this many queues, an empty one is reused, and forgets what it has measured.
const KEPT_QUEUES: usize = 32;
/// A queue is recent until the program has gone from one queue to another this often without using it.
const RECENT_SWITCHES: u64 = 16;

/// Decides which queue is served first: the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    /// The user's recent use of the board for its weight, less the credit for priority.
    pub standing: i64,
    pub priority: Reverse<Priority>,
}

pub struct RunQueue {
    pub kernel: Arc<BoardKernel>,
    /// With none, the queue's launches can run only on the CPU.
    pub bitstreams: BitstreamSet,
    pub share: Option<Arc<Share>>,
    pub priority: Priority,
    /// The launches that could start now. An older one has a lower id.
    runnable: BTreeSet<CommandId>,
    members: usize,
    pending: usize,
    running: usize,
    /// The launch with which `pending` last rose from 0.
    pending_since: CommandId,
    /// The value of `RunQueues::switches` when a launch last joined it.
    last_switch: u64,
    throughput: ThroughputEstimate,
    detour: CpuDetour,
    has_warned_of_fallback: bool,
}

#[derive(Default)]
pub struct RunQueues {
    queues: Vec<RunQueue>,
    runnable_transfers: BTreeSet<CommandId>,
    /// The number of jobs, transfers included, that have work which has yet to start.
    backlog: usize,
    /// How often a launch has joined another queue than the launch before it.
    switches: u64,
}

impl RunQueue {
    /// The oldest launch that could start now.
    pub fn first(&self) -> Option<CommandId> {
        self.runnable.first().copied()
    }

    /// How many launches have work that has yet to start, whether or not it could start now.
    pub fn pending(&self) -> usize {
        self.pending
    }

    /// Orders the queues that have pending launches by how long they have had them.
    pub fn pending_since(&self) -> CommandId {
        self.pending_since
    }

    /// Whether it can use a region now, or will as soon as its work in flight has finished.
    pub fn is_active(&self) -> bool {
        !self.runnable.is_empty() || (self.pending > 0 && self.running > 0)
    }

    pub fn throughput(&self) -> &ThroughputEstimate {
        &self.throughput
    }

    pub fn detour(&self) -> &CpuDetour {
        &self.detour
    }

    pub fn rank(&self, now: Instant) -> Rank {
        let recent_use = self.share.as_ref().map_or(0, |share| share.standing(now));
        Rank {
            standing: recent_use - PRIORITY_CREDIT * self.priority as i64,
            priority: Reverse(self.priority),
        }
    }

    /// Whether a ring can take its launches without a load.
    pub fn is_served_by(&self, ring: &Ring, regions: &Regions) -> bool {
        self.bitstreams.contains(ring.bitstream())
            && regions[ring.id().region].is_open_to(self.share.as_ref())
    }

    pub fn weight(&self) -> u32 {
        self.share.as_ref().map_or(1, |share| share.weight)
    }
}

impl Index<QueueId> for RunQueues {
    type Output = RunQueue;

    fn index(&self, id: QueueId) -> &RunQueue {
        &self.queues[id.0 as usize]
    }
}

impl RunQueues {
    pub fn iter(&self) -> impl Iterator<Item = (QueueId, &RunQueue)> {
        (0..).map(QueueId).zip(&self.queues)
    }

    /// The queues that have pending launches, or have had one lately.
    pub fn recent(&self) -> impl Iterator<Item = &RunQueue> {
        (self.queues.iter())
            .filter(|it| it.pending > 0 || self.switches - it.last_switch < RECENT_SWITCHES)
    }

    pub fn has_backlog(&self) -> bool {
        self.backlog > 0
    }

    pub fn first_transfer(&self) -> Option<CommandId> {
        self.runnable_transfers.first().copied()
    }

    /// The queues that have a launch that could start now: by rank, and then by that launch's age.
    pub fn runnable(&self) -> SmallVec<[QueueId; 4]> {
        let mut ids = SmallVec::<[QueueId; 4]>::new();
        for (id, queue) in self.iter() {
            if !queue.runnable.is_empty() {
                ids.push(id);
            }
        }
        if ids.len() > 1 {
            let now = Instant::now();
            ids.sort_by_cached_key(|&id| (self[id].rank(now), self[id].first()));
        }
        ids
    }

    /// Finds or makes the queue for a launch, and counts the launch as a member until `leave`.
    pub fn join(
        &mut self,
        kernel: &Arc<BoardKernel>,
        bitstreams: &BitstreamSet,
        share: Option<Arc<Share>>,
        priority: Priority,
    ) -> QueueId {
        let existing = self.queues.iter().position(|queue| {
            Arc::ptr_eq(&queue.kernel, kernel)
                && queue.priority == priority
                && queue.share.as_ref().map(Arc::as_ptr) == share.as_ref().map(Arc::as_ptr)
                && queue.bitstreams == *bitstreams
        });
        let index = existing.unwrap_or_else(|| {
            self.add(RunQueue {
                kernel: kernel.clone(),
                bitstreams: bitstreams.clone(),
                share,
                priority,
                runnable: BTreeSet::new(),
                members: 0,
                pending: 0,
                running: 0,
                pending_since: CommandId::default(),
                last_switch: 0,
                throughput: ThroughputEstimate::default(),
                detour: CpuDetour::default(),
                has_warned_of_fallback: false,
            })
        });
        let queue = &mut self.queues[index];
        queue.members += 1;
        if existing.is_none() || queue.last_switch != self.switches {
            self.switches += 1;
            queue.last_switch = self.switches;
        }
        QueueId(index as u32)
    }

    pub fn leave(&mut self, id: QueueId) {
        self.queues[id.0 as usize].members -= 1;
    }

    /// Updates the counters for a change in a job's state. Nothing else changes them.
    pub fn account(
        &mut self,
        job: CommandId,
        queue: Option<QueueId>,
        before: JobActivity,
        after: JobActivity,
    ) {
        let adjust = |count: &mut usize, was: bool, is: bool| {
            *count = *count + usize::from(is) - usize::from(was);
        };
        adjust(&mut self.backlog, before.is_pending, after.is_pending);
        let runnable = match queue {
            None => &mut self.runnable_transfers,
            Some(QueueId(index)) => {
                let queue = &mut self.queues[index as usize];
                if queue.pending == 0 {
                    queue.pending_since = job;
                }
                adjust(&mut queue.pending, before.is_pending, after.is_pending);
                adjust(&mut queue.running, before.is_running, after.is_running);
                &mut queue.runnable
            }
        };
        if after.is_runnable && !before.is_runnable {
            runnable.insert(job);
        } else if before.is_runnable && !after.is_runnable {
            runnable.remove(&job);
        }
    }

    /// Learns from a slice's time, and charges the queue's user for it if it has run on the board.
    pub fn charge(&mut self, id: QueueId, record: &ExecutionRecord) {
        let queue = &mut self.queues[id.0 as usize];
        if record.location == Location::Cpu {
            return queue.detour.note_run_on_cpu(record.items, record.busy_time);
        }
        queue.detour.note_run_on_board(record.items, record.busy_time);
        if let Some(share) = &queue.share {
            share.charge(record.busy_time, record.span.end);
        }
        queue.throughput.learn(record.items, record.busy_time);
    }

    /// Returns true only the first time that a queue's launches run on the CPU.
    pub fn take_fallback_warning(&mut self, id: QueueId) -> bool {
        !std::mem::replace(&mut self.queues[id.0 as usize].has_warned_of_fallback, true)
    }

    /// For when a lost board has returned. The queues that can use it will warn again of the next loss.
    pub fn renew_fallback_warnings(&mut self) {
        for queue in self.queues.iter_mut().filter(|queue| !queue.bitstreams.is_empty()) {
            queue.has_warned_of_fallback = false;
        }
    }

    fn add(&mut self, queue: RunQueue) -> usize {
        match (KEPT_QUEUES..self.queues.len()).find(|&index| self.queues[index].members == 0) {
            Some(index) => {
                self.queues[index] = queue;
                index
            }
            None => {
                self.queues.push(queue);
                self.queues.len() - 1
            }
        }
    }
}
