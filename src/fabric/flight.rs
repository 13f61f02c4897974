//! One launch in a ring: a packet, or a packet for each of its slices.

use std::time::Instant;

use super::jobs::JobId;
use super::operands::Hold;
use crate::almaif::{Accelerator, AlmaifError, Argument, Completion};
use crate::device::Launch;
use crate::kernels::Grid;

pub(super) struct Flight {
    pub job: JobId,
    pub hold: Hold,
    pub dispatched: Instant,
    /// Of the packets that are done, taken together.
    pub completion: Completion,
    pub packets: u32,
    packets_done: u32,
    kernel: u64,
    grid: Grid,
    arguments: Vec<Argument>,
    slice_items: Option<u32>,
    items_left: u32,
}

impl Flight {
    pub(super) fn new(
        job: JobId,
        hold: Hold,
        launch: &Launch,
        arguments: Vec<Argument>,
        slice_items: Option<u32>,
    ) -> Self {
        Self {
            job,
            hold,
            dispatched: Instant::now(),
            completion: Completion { succeeded: true, cycles: Some(0) },
            packets: 0,
            packets_done: 0,
            kernel: launch.kernel.description.id,
            grid: launch.plan.grid,
            arguments,
            slice_items,
            items_left: launch.plan.grid.items() as u32,
        }
    }

    /// Whether there are slices that have yet to enter the ring.
    pub(super) fn has_more(&self) -> bool {
        self.items_left > 0 && self.completion.succeeded
    }

    pub(super) fn is_done(&self) -> bool {
        !self.has_more() && self.packets_done == self.packets
    }

    /// Submits as many packets as there is room for.
    pub(super) fn dispatch(&mut self, accelerator: &mut Accelerator) -> Result<(), AlmaifError> {
        while self.has_more() && accelerator.has_room()? {
            let first = self.grid.items() as u32 - self.items_left;
            let count = self.items_left.min(self.slice_items.unwrap_or(u32::MAX));
            (self.items_left, self.packets) = (self.items_left - count, self.packets + 1);
            let slice = self.slice_items.map(|_| first..first + count);
            accelerator.dispatch(self.kernel, self.grid, slice, &self.arguments)?;
        }
        Ok(())
    }

    /// For the oldest flight that is not done. Returns whether a packet has completed.
    pub(super) fn advance(&mut self, accelerator: &mut Accelerator) -> Result<bool, AlmaifError> {
        let before = self.packets_done;
        while self.packets_done < self.packets
            && let Some(Completion { succeeded, cycles }) = accelerator.poll()?
        {
            self.packets_done += 1;
            self.completion.succeeded &= succeeded;
            self.completion.cycles =
                self.completion.cycles.zip(cycles).map(|(sum, cycles)| sum.saturating_add(cycles));
        }
        self.dispatch(accelerator)?;
        Ok(self.packets_done > before)
    }
}
