//! A slice in an accelerator's ring: one packet, or several if the option `slice-items` limits them.

use std::ops::Range;
use std::time::{Duration, Instant};

use almacl_compiler::abi::Report;
use almacl_device::{CommandId, Fault, Notice};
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

/// What only the dispatch of a compiled kernel has.
pub struct CompiledDispatch {
    /// Where its argument block is in the accelerator's data memory. Each packet leaves its report
    /// there, so only one is in the ring at a time.
    pub block: Range<u64>,
    pub notices: Vec<Notice>,
    /// What the kernel has done wrong. The accelerator is sound, and goes on with other launches.
    pub kernel_fault: Option<Fault>,
}

pub struct Dispatch {
    pub request: DispatchRequest,
    pub operands: Operands,
    pub compiled: Option<Box<CompiledDispatch>>,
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
        block: Option<Range<u64>>,
        units_per_packet: Option<u32>,
    ) -> Self {
        Self {
            submitted_at: (request.is_timed || !request.estimate.is_zero()).then(Instant::now),
            next_unit: request.slice.units.start,
            request,
            operands,
            compiled: block.map(|block| {
                Box::new(CompiledDispatch { block, notices: Vec::new(), kernel_fault: None })
            }),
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
        self.next_unit < self.slice().units.end
            && !self.has_failed
            && self.compiled.as_ref().is_none_or(|compiled| compiled.kernel_fault.is_none())
    }

    pub fn is_done(&self) -> bool {
        !self.has_more_packets() && self.packets_done == self.packets_submitted
    }

    pub fn has_failed(&self) -> bool {
        self.has_failed
    }

    /// Whether the accelerator has done its part. A compiled kernel may still be at fault.
    pub fn has_succeeded(&self) -> bool {
        self.is_done() && !self.has_failed
    }

    /// Submits as many packets as the ring has room for.
    pub fn submit(
        &mut self,
        accelerator: &mut Accelerator,
        packet: &Packet,
    ) -> Result<(), AlmaifError> {
        while self.has_more_packets()
            && (self.compiled.is_none() || self.packets_done == self.packets_submitted)
            && accelerator.has_room()?
        {
            let longest_end =
                self.next_unit.saturating_add(self.units_per_packet.unwrap_or(u32::MAX));
            let units = self.next_unit..longest_end.min(self.slice().units.end);
            self.next_unit = units.end;
            self.packets_submitted += 1;
            let is_sliced = self.units_per_packet.is_some() || !self.slice().is_whole();
            let slice = is_sliced.then(|| packet.slice_scale.apply(units));
            accelerator.dispatch(packet.kernel_id, packet.space, slice, &packet.arguments)?;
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
            self.cycles = sum_of_cycles(self.cycles, completion.cycles);
            let is_kernel_at_fault =
                self.read_report(accelerator).inspect_err(|_| self.has_failed = true)?;
            self.has_failed |= !completion.succeeded && !is_kernel_at_fault;
        }
        if let Some(packet) = self.packet.take() {
            self.submit(accelerator, &packet)?;
        }
        Ok(self.packets_done > done_before)
    }

    /// Reads the report of a compiled kernel's packet. Returns whether it shows the kernel at fault.
    fn read_report(&mut self, accelerator: &Accelerator) -> Result<bool, AlmaifError> {
        let feedback = self.request.slice.launch.code.feedback();
        let (Some(compiled), Some(feedback)) = (&mut self.compiled, feedback) else {
            return Ok(false);
        };
        let mut bytes = [0; Report::SIZE];
        accelerator.read_local(compiled.block.start, &mut bytes)?;
        let report = Report::decode(&bytes).ok_or_else(|| AlmaifError::Reply {
            what: "a report with the code",
            found: format!("{:02x?}", &bytes[..4]),
            expected: "0 to 3",
        })?;
        compiled.kernel_fault = feedback.check_report(report, &mut compiled.notices).err();
        Ok(compiled.kernel_fault.is_some())
    }
}
