//! Work that runs outside the engine's lock, on a worker thread, and comes back as a message.

use std::mem;
use std::ops::Range;
use std::time::Instant;

use almacl_device::Fault;
use almacl_host::guest;

use super::checkpoint::{Checkpoint, Verification};
use super::cpu::CpuTask;
use super::transfer::TransferTask;
use super::workers::THREADS;
use crate::boards::Board;
use crate::fabric::memory::manager::Epoch;
use crate::fabric::memory::moves::Move;

/// The most finished slices that may wait for their checkpoints before dispatching pauses.
const MAX_CHECKPOINTS: usize = 8;

pub enum TaskKind {
    Transfer(TransferTask),
    Cpu(CpuTask),
    Checkpoint(Box<Checkpoint>),
    Move(Move),
}

pub struct BackgroundTask {
    pub kind: TaskKind,
    /// The memory's epoch when the task was planned.
    pub epoch: Epoch,
}

pub struct FinishedTask {
    pub task: BackgroundTask,
    /// When the task ran, or why it failed.
    pub outcome: Result<Range<Instant>, Fault>,
}

/// Counts the tasks that have not come back, and holds those that have no thread yet.
#[derive(Default)]
pub struct TaskTracker {
    unstarted: Vec<BackgroundTask>,
    transfers: usize,
    cpu_slices: usize,
    checkpoints: usize,
    moves: usize,
    /// How many of all those use board memory.
    on_board: usize,
}

impl BackgroundTask {
    pub fn touches_board(&self) -> bool {
        match &self.kind {
            TaskKind::Transfer(transfer) => transfer.touches_board(),
            TaskKind::Cpu(task) => task.touches_board(),
            TaskKind::Checkpoint(checkpoint) => checkpoint.touches_board(),
            TaskKind::Move(_) => true,
        }
    }

    /// Whether it runs a kernel. Such tasks have threads of their own, so that they delay no transfer.
    pub fn computes(&self) -> bool {
        match &self.kind {
            TaskKind::Transfer(_) | TaskKind::Move(_) => false,
            TaskKind::Cpu(_) => true,
            TaskKind::Checkpoint(checkpoint) => checkpoint.verification == Verification::Cpu,
        }
    }

    pub fn run(mut self, board: &dyn Board) -> FinishedTask {
        let start = Instant::now();
        let outcome = guest::contain(|| match &mut self.kind {
            TaskKind::Transfer(transfer) => transfer.run(board),
            TaskKind::Cpu(task) => task.run(board),
            TaskKind::Checkpoint(checkpoint) => checkpoint.run(board),
            TaskKind::Move(step) => Ok(step.run(board)?),
        });
        let outcome = outcome.map_err(Fault::bug).flatten().map(|()| start..Instant::now());
        FinishedTask { task: self, outcome }
    }
}

impl TaskTracker {
    /// Queues a task for a worker thread.
    pub fn spawn(&mut self, task: BackgroundTask) {
        *self.count_of(&task) += 1;
        self.on_board += usize::from(task.touches_board());
        self.unstarted.push(task);
    }

    /// The tasks to give to worker threads, once the engine's lock has been released.
    pub fn take_unstarted(&mut self) -> Vec<BackgroundTask> {
        mem::take(&mut self.unstarted)
    }

    pub fn note_finished(&mut self, task: &BackgroundTask) {
        *self.count_of(task) -= 1;
        self.on_board -= usize::from(task.touches_board());
    }

    pub fn has_room_for_transfer(&self) -> bool {
        self.transfers < THREADS
    }

    pub fn has_room_for_cpu_slice(&self) -> bool {
        self.cpu_slices < THREADS
    }

    pub fn has_room_for_checkpoint(&self) -> bool {
        self.checkpoints < MAX_CHECKPOINTS
    }

    pub fn is_using_board_memory(&self) -> bool {
        self.on_board > 0
    }

    fn count_of(&mut self, task: &BackgroundTask) -> &mut usize {
        match task.kind {
            TaskKind::Transfer(_) => &mut self.transfers,
            TaskKind::Cpu(_) => &mut self.cpu_slices,
            TaskKind::Checkpoint(_) => &mut self.checkpoints,
            TaskKind::Move(_) => &mut self.moves,
        }
    }
}
