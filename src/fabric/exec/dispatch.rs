//! A slice in an accelerator's ring. It has one packet, unless the option `slice-items` limits their size or
//! it is part of a series, whose steps have one each.

use std::ops::Range;
use std::time::{Duration, Instant};

use almacl_compiler::abi::Report;
use almacl_device::{CommandId, Fault, Notice};
use almaif::{Accelerator, AlmaifError, BURST, Launch};
use smallvec::SmallVec;

use super::operands::Operands;
use super::record::sum_of_cycles;
use super::slice::Slice;
use crate::fabric::kernel::plan::Packets;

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

/// Room in the accelerator's data memory for `count` argument blocks, which the packets take in turn. Each
/// leaves its report in its block, so no more than that many are in the ring at a time.
pub struct Blocks {
    pub range: Range<u64>,
    pub count: u32,
}

/// What only the dispatch of a compiled kernel has.
pub struct CompiledDispatch {
    pub blocks: Blocks,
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
    /// Kept only if there can be more than one.
    packets: Option<Box<Packets>>,
    packets_submitted: u32,
    packets_done: u32,
    /// The packets that were done before the first that failed, or whose kernel was at fault.
    packets_succeeded: u32,
    has_failed: bool,
    cycles: Option<u64>,
}

impl Dispatch {
    pub fn new(
        request: DispatchRequest,
        operands: Operands,
        blocks: Option<Blocks>,
        units_per_packet: Option<u32>,
    ) -> Self {
        Self {
            submitted_at: (request.is_timed || !request.estimate.is_zero()).then(Instant::now),
            next_unit: request.slice.units.start,
            request,
            operands,
            compiled: blocks.map(|blocks| {
                Box::new(CompiledDispatch { blocks, notices: Vec::new(), kernel_fault: None })
            }),
            units_per_packet,
            packets: None,
            packets_succeeded: 0,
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

    pub fn packets_in_ring(&self) -> u32 {
        self.packets_submitted - self.packets_done
    }

    /// The cycles that the finished packets took, if the accelerator counts them.
    pub fn cycles(&self) -> Option<u64> {
        self.cycles
    }

    /// Whether it has packets that have yet to enter the ring.
    pub fn has_more_packets(&self) -> bool {
        self.next_unit < self.slice().units.end && self.packets_succeeded == self.packets_done
    }

    /// The first unit that is in no packet.
    pub fn submitted_end(&self) -> u32 {
        self.next_unit
    }

    /// The end of the units in the packets that are done, and in the one that may be running.
    pub fn running_end(&self) -> u32 {
        self.end_of_packets(self.packets_done + 1)
    }

    /// The first unit that has not succeeded, with all those before it.
    pub fn first_unfinished_unit(&self) -> u32 {
        self.end_of_packets(self.packets_succeeded)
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

    /// Submits as many packets as the ring has room for. `poll` submits the rest.
    pub fn start(
        &mut self,
        accelerator: &mut Accelerator,
        packets: &Packets,
    ) -> Result<(), AlmaifError> {
        self.packets = self.units_per_packet.map(|_| Box::new(packets.clone()));
        self.submit(accelerator, packets)
    }

    /// Collects finished packets and submits more. It must be the oldest dispatch that is not done.
    /// Returns whether a packet has finished.
    pub fn poll(&mut self, accelerator: &mut Accelerator) -> Result<bool, AlmaifError> {
        let done_before = self.packets_done;
        while self.packets_done < self.packets_submitted
            && let Some(completion) = accelerator.poll(self.request.is_timed)?
        {
            let number = self.packets_done;
            self.packets_done += 1;
            self.cycles = sum_of_cycles(self.cycles, completion.cycles);
            let is_kernel_at_fault =
                self.read_report(accelerator, number).inspect_err(|_| self.has_failed = true)?;
            self.has_failed |= !completion.succeeded && !is_kernel_at_fault;
            if completion.succeeded && !is_kernel_at_fault && self.packets_succeeded == number {
                self.packets_succeeded += 1;
            }
        }
        if let Some(packets) = self.packets.take() {
            let submitted = self.submit(accelerator, &packets);
            self.packets = Some(packets);
            submitted?;
        }
        Ok(self.packets_done > done_before)
    }

    fn end_of_packets(&self, count: u32) -> u32 {
        let units = count.saturating_mul(self.units_per_packet.unwrap_or(u32::MAX));
        self.slice().units.start.saturating_add(units).min(self.next_unit)
    }

    fn submit(
        &mut self,
        accelerator: &mut Accelerator,
        packets: &Packets,
    ) -> Result<(), AlmaifError> {
        // AFOCL's firmware, which takes no slices, may start a packet before the last has finished.
        let most_in_ring = match &self.compiled {
            _ if !accelerator.takes_slices() => 1,
            Some(compiled) => compiled.blocks.count,
            None => u32::MAX,
        };
        while self.has_more_packets() {
            let room = accelerator.room()?.min(most_in_ring - self.packets_in_ring()) as usize;
            let mut launches = SmallVec::<[Launch; BURST]>::new();
            while self.has_more_packets() && launches.len() < room.min(BURST) {
                launches.push(self.next_packet(packets));
            }
            if launches.is_empty() {
                break;
            }
            accelerator.dispatch(&launches)?;
        }
        Ok(())
    }

    /// Counts the next packet as submitted.
    fn next_packet<'a>(&mut self, packets: &'a Packets) -> Launch<'a> {
        let packet = packets.of_unit(self.next_unit);
        let pointer = self.compiled.as_ref().map(|it| it.blocks.of_packet(self.packets_submitted));
        let longest_end = self.next_unit.saturating_add(self.units_per_packet.unwrap_or(u32::MAX));
        let units = self.next_unit..longest_end.min(self.slice().units.end);
        self.next_unit = units.end;
        self.packets_submitted += 1;
        let is_sliced = matches!(packets, Packets::Alike(_))
            && (self.units_per_packet.is_some() || !self.slice().is_whole());
        Launch {
            kernel: packet.kernel_id,
            space: packet.space,
            slice: is_sliced.then(|| packet.slice_scale.apply(units)),
            arguments: &packet.arguments,
            block: packet.block.as_deref().zip(pointer),
        }
    }

    /// Reads the report of a compiled kernel's packet. Returns whether it shows the kernel at fault.
    fn read_report(&mut self, accelerator: &Accelerator, number: u32) -> Result<bool, AlmaifError> {
        let unit = self.end_of_packets(number);
        let has_block = self.packets.as_ref().is_none_or(|it| it.of_unit(unit).block.is_some());
        let feedback = self.request.slice.launch.launch_of(unit).code.feedback();
        let (Some(compiled), Some(feedback), true) = (&mut self.compiled, feedback, has_block)
        else {
            return Ok(false);
        };
        let mut bytes = [0; Report::SIZE];
        accelerator.read_local(compiled.blocks.of_packet(number), &mut bytes)?;
        let report = Report::decode(&bytes).ok_or_else(|| AlmaifError::Reply {
            what: "a report with the code",
            found: format!("{:02x?}", &bytes[..4]),
            expected: "0 to 3",
        })?;
        let Err(fault) = feedback.check_report(report, &mut compiled.notices) else {
            return Ok(false);
        };
        compiled.kernel_fault.get_or_insert(fault);
        Ok(true)
    }
}

impl Blocks {
    fn of_packet(&self, number: u32) -> u64 {
        let stride = (self.range.end - self.range.start) / u64::from(self.count);
        self.range.start + stride * u64::from(number % self.count)
    }
}
