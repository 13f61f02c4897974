//! Work that leaves the board's lock for a thread of its own, and comes back as a message.

use super::checkpoint::Checkpoint;
use super::cpu::CpuTask;
use super::transfer::TransferTask;
use crate::boards::Board;

pub(super) enum BackgroundTask {
    Transfer(TransferTask),
    CpuTask(CpuTask),
    Checkpoint(Checkpoint),
}

impl BackgroundTask {
    pub(super) fn run(&mut self, board: &dyn Board) {
        match self {
            Self::Transfer(route) => route.run(board),
            Self::CpuTask(computation) => computation.run(board),
            Self::Checkpoint(harvest) => harvest.gather(board),
        }
    }

    pub(super) fn runs_a_kernel(&self) -> bool {
        match self {
            Self::Transfer(_) => false,
            Self::CpuTask(_) => true,
            Self::Checkpoint(harvest) => harvest.runs_a_kernel(),
        }
    }
}
