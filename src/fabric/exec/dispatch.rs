//! A slice in an accelerator's ring: one packet, or several if the option `slice-items` limits them.

use std::time::{Duration, Instant};

use almacl_device::CommandId;
use almaif::{Accelerator, AlmaifError};

use super::operands::Operands;
use super::record::sum_of_cycles;
use super::slice::Slice;
use crate::fabric::kernel::plan::Packet;

/// What a ring is asked to run.
pub struct DispatchRequest {
    pub slice: Slice,
    /// The launch that this one follows, if that is still in the same ring.
    pub leader: Option<CommandId>,
    /// Whether its cycles are wanted, which costs register reads.
    pub is_timed: bool,
    /// How long it should take. It is zero unless the board runs short slices.
    pub estimate: Duration,
}

pub struct Dispatch {
    pub request: DispatchRequest,
    pub operands: Operands,
    /// Known only if the dispatch is timed or has an estimate, because the clock is slow to read.
    pub submitted_at: Option<Instant>,
    units_per_packet: Option<u32>,
    /// The first unit that is in no packet yet.
    next_unit: u32,
    /// Kept only while there are such units.
    packet: Option<Box<Packet>>,
    packets_submitted: u32,
    packets_done: u32,
    has_failed: bool,
    cycles: Option<u64>,
}

impl Dispatch {
    pub fn new(
        request: DispatchRequest,
        operands: Operands,
        units_per_packet: Option<u32>,
    ) -> Self {
        Self {
            submitted_at: (request.is_timed || !request.estimate.is_zero()).then(Instant::now),
            next_unit: request.slice.units.start,
            request,
            operands,
            units_per_packet,
            packet: None,
            packets_submitted: 0,
            packets_done: 0,
            has_failed: false,
            cycles: Some(0),
        }
    }

    pub fn slice(&self) -> &Slice {
        &self.request.slice
    }

    pub fn packet_count(&self) -> u32 {
        self.packets_submitted
    }

    /// The cycles that the finished packets took, if the accelerator counts them.
    pub fn cycles(&self) -> Option<u64> {
        self.cycles
    }

    /// Whether it has packets that have yet to enter the ring.
    pub fn has_more_packets(&self) -> bool {
        self.next_unit < self.slice().units.end && !self.has_failed
    }

    pub fn is_done(&self) -> bool {
        !self.has_more_packets() && self.packets_done == self.packets_submitted
    }

    pub fn has_failed(&self) -> bool {
        self.has_failed
    }

    pub fn has_succeeded(&self) -> bool {
        self.is_done() && !self.has_failed
    }

    /// Submits as many packets as the ring has room for.
    pub fn submit(
        &mut self,
        accelerator: &mut Accelerator,
        packet: &Packet,
    ) -> Result<(), AlmaifError> {
        while self.has_more_packets() && accelerator.has_room()? {
            let longest_end =
                self.next_unit.saturating_add(self.units_per_packet.unwrap_or(u32::MAX));
            let units = self.next_unit..longest_end.min(self.slice().units.end);
            self.next_unit = units.end;
            self.packets_submitted += 1;
            let is_sliced = self.units_per_packet.is_some() || !self.slice().is_whole();
            let slice = is_sliced.then_some(units);
            accelerator.dispatch(packet.kernel_id, packet.grid, slice, &packet.arguments)?;
        }
        self.packet = self.has_more_packets().then(|| Box::new(packet.clone()));
        Ok(())
    }

    /// Collects finished packets and submits more. It must be the oldest dispatch that is not done.
    /// Returns whether a packet has finished.
    pub fn poll(&mut self, accelerator: &mut Accelerator) -> Result<bool, AlmaifError> {
        let done_before = self.packets_done;
        while self.packets_done < self.packets_submitted
            && let Some(completion) = accelerator.poll(self.request.is_timed)?
        {
            self.packets_done += 1;
            self.has_failed |= !completion.succeeded;
            self.cycles = sum_of_cycles(self.cycles, completion.cycles);
        }
        if let Some(packet) = self.packet.take() {
            self.submit(accelerator, &packet)?;
        }
        Ok(self.packets_done > done_before)
    }
}
