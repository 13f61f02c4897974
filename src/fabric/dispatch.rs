//! A launch, or a part of one, in a ring: a packet, or a packet for each of its slices.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use almaif::{Accelerator, AlmaifError, Arguments, Completion};

use super::jobs::JobId;
use super::operands::Hold;
use super::run_queue::QueueId;
use crate::fabric::work::Launch;

/// What a ring is asked to run.
pub(super) struct DispatchRequest {
    pub job: JobId,
    pub line: QueueId,
    pub launch: Arc<Launch>,
    pub items: Range<u32>,
    /// Whether it is one of a division's, even if it has all the items.
    pub is_part: bool,
    /// Whether its cycles are wanted, which cost reads.
    pub is_timed: bool,
    /// Zero unless launches run in parts.
    pub estimate: Duration,
}

pub(super) struct Dispatch {
    pub order: DispatchRequest,
    pub hold: Hold,
    /// Only if it is timed or has an estimate, since the clock is slow to read.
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

impl Dispatch {
    pub(super) fn new(order: DispatchRequest, hold: Hold, slice_items: Option<u32>) -> Self {
        Self {
            hold,
            next_item: order.items.start,
            dispatched: (order.is_timed || !order.estimate.is_zero()).then(Instant::now),
            order,
            completion: Completion { succeeded: true, cycles: Some(0) },
            packets: 0,
            packets_done: 0,
            arguments: None,
            slice_items,
        }
    }

    pub(super) fn has_succeeded(&self) -> bool {
        self.is_done() && self.completion.succeeded
    }

    /// Whether there are slices that have yet to enter the ring.
    pub(super) fn has_more(&self) -> bool {
        self.next_item < self.order.items.end && self.completion.succeeded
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
        let grid = self.order.launch.plan.grid;
        while self.has_more() && accelerator.has_room()? {
            let end = self
                .order
                .items
                .end
                .min(self.next_item.saturating_add(self.slice_items.unwrap_or(u32::MAX)));
            let items = std::mem::replace(&mut self.next_item, end)..end;
            let slice =
                (self.slice_items.is_some() || items.len() as u64 != grid.items()).then_some(items);
            self.packets += 1;
            accelerator.dispatch(
                self.order.launch.kernel.description.id,
                grid,
                slice,
                arguments,
            )?;
        }
        self.arguments = self.has_more().then(|| arguments.clone().into());
        Ok(())
    }

    /// For the oldest flight that is not done. Returns whether a packet has completed.
    pub(super) fn advance(&mut self, accelerator: &mut Accelerator) -> Result<bool, AlmaifError> {
        let before = self.packets_done;
        while self.packets_done < self.packets
            && let Some(Completion { succeeded, cycles }) = accelerator.poll(self.order.is_timed)?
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
