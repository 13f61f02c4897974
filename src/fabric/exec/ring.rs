//! One running accelerator, and the dispatches in its ring. It runs them in order, one at a time.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use almacl_compiler::ir::PRINT_BUFFER_SIZE;
use almacl_device::{ALIGNMENT, CommandId, Fault, FaultKind, FreeSpace, Notice, StepCounts};
use almacl_kernels::Few;
use almaif::{Accelerator, BURST, BoardError, Window};
use bitstream_db::About;

use super::checkpoint::Checkpoint;
use super::completion::{Completion, WorkOutcome};
use super::dispatch::{Blocks, Dispatch, DispatchRequest};
use super::operands::{self, Operands, Reach};
use super::record::{ExecutionRecord, Location, RingId};
use super::slice::Slice;
use super::watchdog::{Watchdog, WatchdogLimits};
use crate::fabric::bitstream::Bitstream;
use crate::fabric::context::{BoardContext, Effort};
use crate::fabric::kernel::plan::{LaunchPlan, LaunchShape, PacketTarget, Packets};
use crate::fabric::memory::error::MemoryError;
use crate::fabric::memory::manager::MemoryManager;
use crate::fabric::stopwatch::TICK;

/// Without interrupts, the pause between polls grows with the wait, between these bounds.
const SHORTEST_POLL: Duration = Duration::from_micros(10);
const LONGEST_POLL: Duration = Duration::from_millis(1);
/// The limit for a packet of an accelerator that shows progress, which may still be in an endless loop.
const LONGEST_PACKET: Duration = Duration::from_hours(1);
/// The most argument blocks of one series that are in data memory together.
const MAX_BLOCKS: u64 = 32;

static NEXT_SERIAL: AtomicU64 = AtomicU64::new(0);

pub struct Ring {
    id: RingId,
    serial: u64,
    bitstream: Arc<Bitstream>,
    context: Arc<BoardContext>,
    accelerator: Accelerator,
    reach: Reach,
    /// The data memory that is free for the argument blocks of compiled kernels.
    block_space: FreeSpace,
    clock_mhz: u64,
    /// For how many cycles a work-group of a compiled kernel may run.
    cycle_limit: u64,
    has_interrupts: bool,
    /// Whether the guard lets the accelerator reach only the buffers of the launch that it is running.
    is_confined: bool,
    needs_reload_between_users: bool,
    dispatches: VecDeque<Dispatch>,
    /// The sum of the dispatches' estimates.
    queued_time: Duration,
    /// When the last timed dispatch ended.
    free_since: Instant,
    /// Whether a dispatch has been turned away for lack of a free slot.
    awaits_slot: bool,
    /// Whether a packet has failed. The ring then takes no more, and runs those that it has.
    is_failing: bool,
    watchdog: Watchdog,
}

/// Why a ring has not taken a dispatch in good order.
pub enum SubmitError {
    /// It can take nothing until something in it has finished.
    Busy,
    Memory(MemoryError),
    /// The accelerator misbehaves, and needs recovery. With `is_in_ring`, a packet may be live, so the
    /// dispatch counts as submitted.
    Hardware {
        fault: Fault,
        is_in_ring: bool,
    },
}

/// A dispatch that was taken out of a stopped ring without having counted.
pub struct AbortedDispatch {
    /// What must run again. The steps of a series that have succeeded need not.
    pub slice: Slice,
    /// Whether it may have changed the only copy of its outputs.
    pub may_have_written: bool,
    /// The units from this one on had not begun.
    pub begun_end: u32,
    /// Whether it is the oldest in its ring that had not succeeded.
    pub is_first_failure: bool,
}

impl Ring {
    pub fn new(
        context: Arc<BoardContext>,
        id: RingId,
        window: &Window,
        bitstream: Arc<Bitstream>,
        accelerator: Accelerator,
    ) -> Self {
        let stated_clock = bitstream.entry.about.properties.get(About::CLOCK_MHZ);
        let clock_mhz = stated_clock.and_then(|rate| rate.parse().ok());
        let clock_mhz = clock_mhz.unwrap_or(context.board.info().clock_mhz.into());
        let reach = Reach::of(&accelerator, &window.banks);
        let spare_data = match reach {
            Reach::Banks(_) => accelerator.spare_data(),
            Reach::Local(_) => 0..0,
        };
        let ring = Self {
            id,
            serial: NEXT_SERIAL.fetch_add(1, Relaxed),
            block_space: FreeSpace::new(spare_data),
            clock_mhz,
            cycle_limit: context.kernel_cycle_limit(clock_mhz),
            has_interrupts: window.has_interrupts,
            is_confined: context.is_shared()
                && accelerator.is_guarded()
                && matches!(reach, Reach::Banks(_)),
            needs_reload_between_users: context.reloads_between_users(&bitstream.entry),
            bitstream,
            context,
            accelerator,
            reach,
            dispatches: VecDeque::new(),
            queued_time: Duration::ZERO,
            free_since: Instant::now(),
            awaits_slot: false,
            is_failing: false,
            watchdog: Watchdog::default(),
        };
        ring.context.note_ring(ring.takes_slices());
        ring
    }

    pub fn id(&self) -> RingId {
        self.id
    }

    pub fn bitstream(&self) -> &Arc<Bitstream> {
        &self.bitstream
    }

    pub fn accelerator(&self) -> &Accelerator {
        &self.accelerator
    }

    pub fn needs_reload_between_users(&self) -> bool {
        self.needs_reload_between_users
    }

    pub fn len(&self) -> usize {
        self.dispatches.len()
    }

    pub fn is_empty(&self) -> bool {
        self.dispatches.is_empty()
    }

    /// The job of each dispatch, oldest first.
    pub fn jobs(&self) -> impl Iterator<Item = CommandId> {
        self.dispatches.iter().map(|dispatch| dispatch.slice().job)
    }

    /// The job of the oldest dispatch that has not succeeded.
    pub fn suspect(&self) -> Option<CommandId> {
        let dispatch = self.dispatches.iter().find(|dispatch| !dispatch.has_succeeded())?;
        Some(dispatch.slice().job)
    }

    /// How long the dispatches in the ring should take together.
    pub fn queued_time(&self) -> Duration {
        self.queued_time
    }

    /// The banks that the accelerator reaches, if it is a bus master. Only such a one sees the results of
    /// the launch before it in the ring without the host's help.
    pub fn banks(&self) -> Option<&[usize]> {
        match &self.reach {
            Reach::Banks(banks) => Some(banks),
            Reach::Local(_) => None,
        }
    }

    pub fn takes_slices(&self) -> bool {
        self.banks().is_some() && self.accelerator.takes_slices()
    }

    /// How many of a launch's buffers would have to come from a bank that the accelerator cannot reach.
    pub fn bank_moves_for(&self, shape: &LaunchShape, memory: &MemoryManager) -> usize {
        let Some(banks) = self.banks() else { return 0 };
        shape.buffers.iter().filter(|buffer| memory.is_outside(buffer.memory, banks)).count()
    }

    /// How soon the ring must be polled again, even without an interrupt.
    pub fn poll_interval(&self) -> Option<Duration> {
        if self.is_empty() && !self.awaits_slot {
            None
        } else if !self.is_empty() && self.has_interrupts {
            Some(TICK)
        } else {
            Some((self.watchdog.waited() / 8).clamp(SHORTEST_POLL, LONGEST_POLL))
        }
    }

    pub fn submit(
        &mut self,
        request: DispatchRequest,
        memory: &mut MemoryManager,
        effort: Effort,
    ) -> Result<(), SubmitError> {
        let slice = &request.slice;
        self.check_room(&slice.launch)?;
        let board = &*self.context.board;
        let acquired = self.reach.acquire(slice, &self.accelerator, board, memory, effort);
        let (pointers, operands) = acquired.map_err(|error| match error {
            MemoryError::Failed(fault) if fault.kind == FaultKind::BoardLost => {
                SubmitError::Hardware { fault, is_in_ring: false }
            }
            error => SubmitError::Memory(error),
        })?;
        let packets = slice.launch.code.packets(&PacketTarget {
            ring_serial: self.serial,
            accelerator: &self.accelerator,
            bitstream: &self.bitstream,
            pointers: &pointers,
            print_buffer: operands.print_address(memory),
            cycle_limit: self.cycle_limit,
        });
        let reserved = match &packets {
            Ok(packets) => self.reserve_blocks(packets, slice).map(|blocks| (packets, blocks)),
            Err(fault) => Err(SubmitError::Memory(fault.clone().into())),
        };
        let (packets, blocks) =
            reserved.inspect_err(|_| self.reach.release(slice, &operands, memory))?;
        if let Operands::Pinned { .. } = operands {
            for (id, range) in slice.written() {
                memory.begin_board_write(id, range);
            }
        }

        let mut outcome = Ok(());
        if self.is_empty() {
            self.watchdog = Watchdog::default();
            let print_buffer = operands.print_address(memory);
            outcome =
                self.confine_to(&slice.launch.shape, &pointers, print_buffer).map_err(Fault::from);
        }
        let packet_items = self.context.policy.packet_items.filter(|_| self.takes_slices());
        let units_per_packet = match packets {
            Packets::Alike(_) => packet_items.map(|items| slice.launch.shape.units_for(items)),
            Packets::PerStep(_) => Some(1),
        };
        self.queued_time += request.estimate;
        let dispatch = Dispatch::new(request, operands, blocks, units_per_packet);
        let dispatch = self.dispatches.push_back_mut(dispatch);
        if outcome.is_ok() {
            outcome = dispatch.start(&mut self.accelerator, packets).map_err(Fault::from);
        }
        outcome.map_err(|fault| SubmitError::Hardware { fault, is_in_ring: true })
    }

    /// Whether a thread that polls without a pause should now call `poll`. In a series it waits for a burst
    /// of packets, since watching the one that is running would slow a virtual accelerator.
    pub fn is_worth_polling(&self) -> Result<bool, Fault> {
        match self.dispatches.front().map_or(0, Dispatch::packets_in_ring) / 2 {
            0 | 1 => Ok(true),
            half => Ok(self.accelerator.has_finished(half.min(BURST as u32))?),
        }
    }

    /// Reads which packets have finished. Returns whether any has, or a slot has come free.
    pub fn poll(&mut self) -> Result<bool, Fault> {
        let mut has_moved = false;
        for dispatch in self.dispatches.iter_mut().filter(|dispatch| !dispatch.is_done()) {
            has_moved |= dispatch.poll(&mut self.accelerator)?;
            self.is_failing |= dispatch.has_failed();
            if !dispatch.is_done() {
                break;
            }
        }
        if self.awaits_slot && self.accelerator.has_room()? {
            self.awaits_slot = false;
            has_moved = true;
        }
        if has_moved {
            self.watchdog = Watchdog::default();
        }
        Ok(has_moved)
    }

    /// Takes out the oldest dispatch if it has succeeded. After an error it is still in the ring.
    pub fn take_succeeded(
        &mut self,
        memory: &mut MemoryManager,
    ) -> Result<Option<Completion>, Fault> {
        let Some(dispatch) = self.dispatches.front().filter(|it| it.has_succeeded()) else {
            return Ok(None);
        };
        let mut staged_results = None;
        if let Operands::Staged(room) = &dispatch.operands {
            let results = operands::read_staged(dispatch.slice(), room.start, &self.accelerator)?;
            if !self.accelerator.is_sealed()? {
                return Err(reprogrammed(self.id.region));
            }
            staged_results = Some(results);
        }
        let mut printed = Vec::new();
        if let Some(address) = dispatch.operands.print_address(memory)
            && let Some(feedback) = dispatch.slice().launch.code.feedback()
        {
            printed = feedback.format(&operands::read_print_buffer(address, &*self.context.board)?);
        }
        if self.dispatches.len() == 1 {
            self.confine_to_nothing()?;
        }
        let Some(dispatch) = self.pop() else { return Ok(None) };
        let record = self.record_of(&dispatch);
        let steps = StepCounts {
            succeeded: dispatch.first_unfinished_unit(),
            begun: dispatch.submitted_end(),
        };
        let Dispatch { request: DispatchRequest { slice, .. }, operands, compiled, .. } = dispatch;
        let (job, units) = (slice.job, slice.units.clone());
        let (mut notices, kernel_fault) = match compiled {
            Some(compiled) => (compiled.notices, compiled.kernel_fault),
            None => (Vec::new(), None),
        };
        if !printed.is_empty() {
            notices.push(Notice::Printed(printed));
        }

        // A checkpoint that reads board memory takes over the pins.
        if memory.keeps_copies() && staged_results.is_none() && kernel_fault.is_none() {
            operands::free_print_buffer(&operands, memory);
        } else {
            self.reach.release(&slice, &operands, memory);
        }
        let outcome = if let Some(fault) = kernel_fault {
            for (id, range) in slice.written() {
                memory.mark_stale(id, range);
            }
            let name = slice.launch.launch_of(steps.succeeded).name();
            if let Some(record) = record {
                record.trace(self.context.number, name, false);
            }
            notices.extend(slice.launch.is_series().then_some(Notice::Steps(steps)));
            WorkOutcome::Failed(fault.during(format!("{name} failed")))
        } else if memory.keeps_copies() {
            let region = self.id.region;
            match Checkpoint::plan(slice, region, record, staged_results, &self.context, memory) {
                Ok(mut checkpoint) => {
                    checkpoint.notices = mem::take(&mut notices);
                    WorkOutcome::NeedsCheckpoint(Box::new(checkpoint))
                }
                Err(fault) => WorkOutcome::Failed(fault.during("a checkpoint failed")),
            }
        } else if let Some(results) = staged_results
            && let Err(fault) =
                operands::store_staged(&slice, &results, &*self.context.board, memory)
        {
            let name = slice.launch.name();
            WorkOutcome::Failed(fault.during(format!("cannot store the results of {name}")))
        } else {
            WorkOutcome::Computed(record.map(Box::new))
        };
        Ok(Some(Completion { job, units, outcome, notices }))
    }

    /// Fails once a packet has failed and the accelerator has run those behind it.
    pub fn check_for_failure(&self) -> Result<(), Fault> {
        if self.is_failing && self.dispatches.iter().all(Dispatch::is_done) {
            return Err(Fault::new(FaultKind::Failed, "the accelerator reported a failure"));
        }
        Ok(())
    }

    /// Fails if the accelerator has hung. Returns whether it is time to check that the board is there.
    pub fn watch(&mut self, now: Instant) -> Result<bool, Fault> {
        if self.is_empty() && !self.awaits_slot {
            return Ok(false);
        }
        let policy = &self.context.policy;
        let default_run = if self.accelerator.shows_progress() {
            LONGEST_PACKET
        } else {
            self.context.board.timeouts().run
        };
        let limits = WatchdogLimits {
            run: policy.run_timeout.unwrap_or(default_run),
            stall: policy.stall_timeout.unwrap_or(self.context.board.timeouts().stall),
        };
        self.watchdog.check(now, limits, || Ok(self.accelerator.progress()?))
    }

    /// Empties the ring of an accelerator that has been reset. Dispatches that had succeeded go to
    /// `completions`, unless they follow one that had not. The others are returned, in order.
    pub fn drain_after_reset(
        &mut self,
        memory: &mut MemoryManager,
        completions: &mut VecDeque<Completion>,
    ) -> Vec<AbortedDispatch> {
        // Only now that nothing moves is it certain which dispatches have finished, and which never began.
        let is_certain = self.poll().is_ok();
        let mut aborted: Vec<AbortedDispatch> = Vec::new();
        let mut may_have_begun = true;
        let mut is_first_failure = true;
        while let Some(dispatch) = self.dispatches.front() {
            let (is_done, has_succeeded) = (dispatch.is_done(), dispatch.has_succeeded());
            let leader = dispatch.request.leader;
            let follows_aborted = aborted.iter().any(|it| Some(it.slice.job) == leader);
            if !follows_aborted && let Ok(Some(completion)) = self.take_succeeded(memory) {
                completions.push_back(completion);
            } else if let Some(dispatch) = self.pop() {
                if is_done && let Some(record) = self.record_of(&dispatch) {
                    record.trace(self.context.number, dispatch.slice().launch.name(), false);
                }
                let mut units = dispatch.slice().units.clone();
                let begun_end = match (may_have_begun, is_certain) {
                    (false, _) => units.start,
                    (true, false) => dispatch.submitted_end(),
                    (true, true) => dispatch.running_end(),
                };
                let keeps_steps = dispatch.slice().launch.is_series()
                    && matches!(dispatch.operands, Operands::Pinned { .. });
                if keeps_steps && !follows_aborted && !has_succeeded {
                    units.start = dispatch.first_unfinished_unit();
                }
                let is_first_failure = !has_succeeded && mem::take(&mut is_first_failure);
                let whole = self.abort(dispatch, begun_end, is_first_failure, memory);
                aborted.push(AbortedDispatch { slice: Slice { units, ..whole.slice }, ..whole });
            }
            if is_certain && !is_done {
                may_have_begun = false;
            }
        }
        aborted
    }

    /// Empties the ring of a lost board, without touching the accelerator.
    pub fn drain_after_loss(&mut self, memory: &mut MemoryManager) -> Vec<AbortedDispatch> {
        let mut aborted = Vec::new();
        while let Some(dispatch) = self.pop() {
            // The launch that was running may have brought the board down, so the loss counts against it.
            let is_first_failure = aborted.is_empty();
            let begun_end = dispatch.submitted_end();
            aborted.push(self.abort(dispatch, begun_end, is_first_failure, memory));
        }
        aborted
    }

    /// Lets an accelerator that has been reset and drained run again.
    pub fn restart(&mut self) -> Result<(), BoardError> {
        self.awaits_slot = false;
        self.is_failing = false;
        self.confine_to_nothing()?;
        self.accelerator.restart()
    }

    fn check_room(&mut self, launch: &LaunchPlan) -> Result<(), SubmitError> {
        // The guard cannot tell whose packet is running, so launches share a confined ring only if they
        // use the same bytes. Each slice that prints has a buffer of its own for that.
        let uses_other_bytes = |last: &LaunchPlan| {
            last.shape.buffers != launch.shape.buffers || last.prints() || launch.prints()
        };
        let must_wait = self.dispatches.back().is_some_and(|last| {
            last.has_more_packets() || (self.is_confined && uses_other_bytes(&last.slice().launch))
        });
        if self.is_failing || must_wait {
            return Err(SubmitError::Busy);
        }
        let has_room = self.accelerator.has_room();
        self.awaits_slot = !matches!(has_room, Ok(true));
        match has_room {
            Ok(true) => Ok(()),
            Ok(false) => Err(SubmitError::Busy),
            Err(error) => Err(SubmitError::Hardware { fault: error.into(), is_in_ring: false }),
        }
    }

    /// Takes room in data memory for the argument blocks of a compiled kernel's packets.
    fn reserve_blocks(
        &mut self,
        packets: &Packets,
        slice: &Slice,
    ) -> Result<Option<Blocks>, SubmitError> {
        let Some(size) = packets.block_size() else { return Ok(None) };
        let capacity = self.block_space.capacity();
        if size > capacity {
            let why = format!("its arguments take {size} bytes and the accelerator has {capacity}");
            return Err(SubmitError::Memory(Fault::new(FaultKind::DeviceMemory, why).into()));
        }
        let stride = size.next_multiple_of(ALIGNMENT);
        let count = match packets {
            Packets::Alike(_) => 1,
            // Half of the room is left, so that the next series can follow without a pause.
            Packets::PerStep(_) => {
                (slice.units.len() as u64).min(capacity / 2 / stride).clamp(1, MAX_BLOCKS)
            }
        };
        let range = self.block_space.take(count * stride).ok_or(SubmitError::Busy)?;
        Ok(Some(Blocks { range, count: count as u32 }))
    }

    fn confine_to(
        &self,
        shape: &LaunchShape,
        pointers: &[u64],
        print_buffer: Option<u64>,
    ) -> Result<(), BoardError> {
        if !self.is_confined {
            return Ok(());
        }
        let mut ranges = Few::new();
        for (buffer, &pointer) in shape.buffers.iter().zip(pointers) {
            ranges.push((pointer..pointer + buffer.size(), buffer.is_output()));
        }
        ranges.extend(print_buffer.map(|start| (start..start + PRINT_BUFFER_SIZE, true)));
        self.accelerator.allow_only(&ranges)
    }

    fn confine_to_nothing(&self) -> Result<(), BoardError> {
        if self.is_confined { self.accelerator.allow_only(&[]) } else { Ok(()) }
    }

    fn pop(&mut self) -> Option<Dispatch> {
        let dispatch = self.dispatches.pop_front()?;
        self.queued_time -= dispatch.request.estimate;
        if let Some(compiled) = &dispatch.compiled {
            self.block_space.give_back(compiled.blocks.range.clone());
        }
        Some(dispatch)
    }

    /// Gives back the memory of a dispatch whose results do not count.
    fn abort(
        &mut self,
        dispatch: Dispatch,
        begun_end: u32,
        is_first_failure: bool,
        memory: &mut MemoryManager,
    ) -> AbortedDispatch {
        let Dispatch { request: DispatchRequest { slice, .. }, operands, .. } = dispatch;
        self.reach.release(&slice, &operands, memory);
        for (id, range) in slice.written() {
            memory.mark_stale(id, range);
        }
        let may_have_written = match operands {
            Operands::Pinned { has_unfilled_output, .. } => {
                !memory.keeps_copies() && (begun_end > slice.units.start || has_unfilled_output)
            }
            Operands::Staged(_) => false,
        };
        AbortedDispatch { slice, may_have_written, begun_end, is_first_failure }
    }

    /// Works out when a dispatch that has just been taken out ran, if it was timed.
    fn record_of(&mut self, dispatch: &Dispatch) -> Option<ExecutionRecord> {
        let start = self.free_since.max(dispatch.submitted_at?);
        let observed = start.elapsed();
        let cycles = dispatch.cycles();
        let nanoseconds =
            cycles.and_then(|cycles| cycles.checked_mul(1000)?.checked_div(self.clock_mhz));
        let duration = nanoseconds.map_or(observed, Duration::from_nanos).min(observed);
        self.free_since = start + duration;
        Some(ExecutionRecord {
            location: Location::Board(self.id, self.bitstream.clone()),
            span: start..self.free_since,
            busy_time: if self.context.board.is_simulated() { observed } else { duration },
            items: dispatch.slice().item_count(),
            packets: dispatch.packet_count(),
            cycles,
        })
    }
}

/// The fault for a region that no longer holds the logic that the driver loaded.
pub fn reprogrammed(region: usize) -> Fault {
    Fault::new(FaultKind::BoardLost, format!("something else has reprogrammed region {region}"))
}
