//! Starting transfers, and ending them.

use std::time::Instant;

use almacl_device::Transfer;

use super::{Effort, Scheduler};
use crate::fabric::background::BackgroundTask;
use crate::fabric::context::CACHED_PIECE;
use crate::fabric::transfer::{self, TransferTask};
use crate::fabric::workers::LANES;

/// Copying this much takes less time than waking a lane.
const SMALL: u64 = 32 << 10;
/// The most that a passing thread has the cache synced for.
const SMALL_MAP: u64 = 1 << 20;
/// Transfers begun in one round, so that the rings are tended between them.
const BATCH: usize = 64;

impl Scheduler {
    pub(in crate::fabric) fn start_transfers(&mut self, effort: Effort) {
        for index in 0..BATCH {
            let Some((_, transfer)) = self.jobs.next_transfer() else { return };
            if self.transferring >= LANES
                && !matches!(transfer, Transfer::Map { .. } | Transfer::Unmap { .. })
            {
                return;
            }
            // A board that was lost earlier is no fault of this transfer's. What it reads is marked.
            let _ = (0..self.regions.len()).try_for_each(|index| self.audit_unless_vouched(index));
            // A daemon's transfers come as a stream of pieces, and a lane would take their sender's core.
            let is_streamed = index == 0 && self.site.is_shared();
            if !self.start_next(effort, if is_streamed { CACHED_PIECE } else { SMALL }) {
                break;
            }
        }
        self.needs_manager = true;
    }

    /// Returns false if that is the manager's work. Up to `small` bytes are copied at once.
    fn start_next(&mut self, effort: Effort, small: u64) -> bool {
        let Some((job, transfer)) = self.jobs.next_transfer() else { return true };
        let ((name, bytes), start) = (transfer.describe(), Instant::now());
        let outcome = match transfer {
            Transfer::Map { .. } | Transfer::Unmap { .. }
                if effort == Effort::Light && bytes > SMALL_MAP =>
            {
                return false;
            }
            Transfer::Map { memory, range, discards } => self.memory.map(*memory, range, *discards),
            Transfer::Unmap { memory, written, .. } => self.memory.unmap(*memory, written),
            _ => match TransferTask::plan(job, transfer, &mut self.memory, effort) {
                Ok(Ok(route)) => {
                    self.set_out(route, bytes <= small);
                    return true;
                }
                Ok(Err(_)) => return false,
                Err(fault) => Err(fault),
            },
        };
        self.jobs.start_next_transfer();
        let outcome = outcome
            .map(|()| start..Instant::now())
            .inspect(|span| self.memory.record(name, span.clone(), bytes));
        if outcome.is_err() {
            let _ = self.audit();
        }
        self.jobs.end(job, outcome.map(Some).map_err(transfer::blame((name, bytes))));
        true
    }

    fn set_out(&mut self, mut route: TransferTask, is_small: bool) {
        self.jobs.start_next_transfer();
        self.transferring += 1;
        if is_small && (self.site.board.mappable().is_some() || !route.touches_board()) {
            route.run(&*self.site.board);
            self.end_transfer(&route);
        } else {
            self.departures.push(BackgroundTask::Transfer(route).into());
        }
    }

    pub(super) fn end_transfer(&mut self, route: &TransferTask) {
        self.transferring -= 1;
        let loss = route.touches_board().then(|| self.loss_since(route.board_losses));
        let outcome = route.arrive(&mut self.memory, loss.flatten());
        self.jobs.end(route.job, outcome);
    }
}
