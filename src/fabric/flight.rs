//! A launch, or a part of one, in a ring: a packet, or a packet for each of its slices.

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use super::jobs::JobId;
use super::operands::Hold;
use crate::almaif::{Accelerator, AlmaifError, Arguments, Completion};
use crate::device::Launch;

pub(super) struct Flight {
    pub job: JobId,
    pub launch: Arc<Launch>,
    pub hold: Hold,
    pub items: Range<u32>,
    /// Only if its times are wanted, since the clock and the timestamps cost reads.
    pub dispatched: Option<Instant>,
    /// Of the packets that are done, taken together.
    pub completion: Completion,
    pub packets: u32,
    packets_done: u32,
    next_item: u32,
    /// Kept only while slices have yet to enter the ring.
    arguments: Option<Box<Arguments>>,
    slice_items: Option<u32>,
}

impl Flight {
    pub(super) fn new(
        job: JobId,
        launch: Arc<Launch>,
        hold: Hold,
        items: Range<u32>,
        is_timed: bool,
        slice_items: Option<u32>,
    ) -> Self {
        Self {
            job,
            launch,
            hold,
            next_item: items.start,
            items,
            dispatched: is_timed.then(Instant::now),
            completion: Completion { succeeded: true, cycles: Some(0) },
            packets: 0,
            packets_done: 0,
            arguments: None,
            slice_items,
        }
    }

    /// Whether there are slices that have yet to enter the ring.
    pub(super) fn has_more(&self) -> bool {
        self.next_item < self.items.end && self.completion.succeeded
    }

    pub(super) fn is_done(&self) -> bool {
        !self.has_more() && self.packets_done == self.packets
    }

    /// Submits as many packets as there is room for.
    pub(super) fn dispatch(
        &mut self,
        accelerator: &mut Accelerator,
        arguments: &Arguments,
    ) -> Result<(), AlmaifError> {
        let grid = self.launch.plan.grid;
        while self.has_more() && accelerator.has_room()? {
            let end = self
                .items
                .end
                .min(self.next_item.saturating_add(self.slice_items.unwrap_or(u32::MAX)));
            let items = std::mem::replace(&mut self.next_item, end)..end;
            let slice =
                (self.slice_items.is_some() || items.len() as u64 != grid.items()).then_some(items);
            self.packets += 1;
            accelerator.dispatch(self.launch.kernel.description.id, grid, slice, arguments)?;
        }
        self.arguments = self.has_more().then(|| arguments.clone().into());
        Ok(())
    }

    /// For the oldest flight that is not done. Returns whether a packet has completed.
    pub(super) fn advance(&mut self, accelerator: &mut Accelerator) -> Result<bool, AlmaifError> {
        let before = self.packets_done;
        while self.packets_done < self.packets
            && let Some(Completion { succeeded, cycles }) =
                accelerator.poll(self.dispatched.is_some())?
        {
            self.packets_done += 1;
            self.completion.succeeded &= succeeded;
            self.completion.cycles =
                self.completion.cycles.zip(cycles).map(|(sum, cycles)| sum.saturating_add(cycles));
        }
        if let Some(arguments) = self.arguments.take() {
            self.dispatch(accelerator, &arguments)?;
        }
        Ok(self.packets_done > before)
    }
}
