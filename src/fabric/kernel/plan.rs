//! A launch as the scheduler sees it: a number of units of work, and the bytes that they touch.
//!
//! A *unit* is the smallest part of a launch that can run alone: a step along a built-in kernel's split
//! axis, which for most is one work-item, a work-group of a compiled kernel, or a step of a series.
//! A *slice* is a range of units. Spreading, preemption, checkpoints and
//! retries all follow from what a [`LaunchPlan`] says about slices, whatever the kind of kernel.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use almacl_compiler::abi::Report;
use almacl_device::{Fault, FaultKind, MemoryId, Notice};
use almacl_host::VolatileSliceMut;
use almacl_kernels::Few;
use almaif::{Accelerator, Arguments, IndexSpace};

use super::board_kernel::{BoardKernel, Candidate, Resolution};
use crate::fabric::bitstream::Bitstream;

/// The code is part of the plan and not in a box of its own, which saves each launch an allocation.
pub struct LaunchPlan<Code: ?Sized = dyn KernelCode> {
    pub kernel: Arc<BoardKernel>,
    pub shape: LaunchShape,
    /// The bitstreams that could run the launch when it was prepared.
    first_resolution: Resolution,
    pub code: Code,
}

/// The size of a launch and its use of memory.
pub struct LaunchShape {
    /// At least 1.
    pub unit_count: u32,
    /// The work-items in a unit, or the work in it if a built-in kernel states another measure.
    pub items_per_unit: u32,
    /// Whether slices must run one after another, as those of a reduction do.
    pub is_sequential: bool,
    pub buffers: Few<BufferUse>,
}

/// How a launch uses one buffer argument. Arguments may overlap.
#[derive(Clone, Debug, PartialEq)]
pub struct BufferUse {
    pub memory: MemoryId,
    /// Every byte that the launch may touch.
    pub range: Range<u64>,
    /// Whether the results depend on what the range held before the launch.
    pub is_input: bool,
    pub writes: Writes,
    /// If there are any, scattered writes stay within these parts of the range. Other commands may write the
    /// bytes between them meanwhile.
    written_parts: Option<Arc<Vec<Range<u64>>>>,
}

/// Which bytes of a buffer argument a slice writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Writes {
    Nothing,
    /// Each unit writes all of its own `bytes` bytes, which follow those of the unit before it. The last
    /// may have fewer. In a buffer that is also an input, a unit may leave some of its bytes as they are.
    PerUnit {
        bytes: u64,
    },
    /// Each slice writes the whole range, starting from what the slice before it left there.
    State,
    /// A slice may write any bytes of the range. The others keep their values.
    Scattered,
}

/// The part of a launch that depends on the kind of kernel.
pub trait KernelCode: Send + Sync {
    /// Checks that one of the kernel's bitstreams may run this launch.
    fn check_candidate(&self, candidate: &Candidate) -> Result<(), Fault>;

    fn packets(&self, target: &PacketTarget) -> Result<Packets, Fault>;

    /// The launch that a unit is, if this is a series.
    fn step(&self, _unit: u32) -> Option<&LaunchPlan> {
        None
    }

    /// The part of the launch that only a compiled kernel has.
    fn feedback(&self) -> Option<&dyn KernelFeedback> {
        None
    }

    /// Runs a slice on the CPU. `buffers` has the range of each [`BufferUse`]. The run ends early once
    /// `stop` is set. An error is final: the slice is not tried again. What the program is to hear
    /// of the run goes to `notices`.
    ///
    /// # Safety
    /// Nothing else may write the bytes that the slice reads, or use those that it writes.
    #[expect(unsafe_code)]
    unsafe fn run_on_cpu(
        &self,
        units: Range<u32>,
        buffers: &[VolatileSliceMut],
        stop: &AtomicBool,
        notices: &mut Vec<Notice>,
    ) -> Result<(), Fault>;

    fn repeatability(&self) -> Repeatability;

    /// Whether two correct runs may give these different bytes for the buffer with this index. `inputs`
    /// reads the launch's inputs, in case that depends on them.
    fn permits_difference(
        &self,
        _buffer: usize,
        _results: [&[u8]; 2],
        _inputs: &dyn Fn() -> Vec<Vec<u8>>,
    ) -> bool {
        false
    }
}

/// Reads what a compiled kernel leaves on the board beside its results.
pub trait KernelFeedback {
    /// Whether each slice needs a buffer for `printf`.
    fn prints(&self) -> bool;

    /// Turns the used part of that buffer into text.
    fn format(&self, print_buffer: &[u8]) -> Vec<u8>;

    /// Takes a packet's report. An error means that the kernel itself is at fault, and not the board.
    fn check_report(&self, report: Report, notices: &mut Vec<Notice>) -> Result<(), Fault>;
}

/// Whether two runs of a slice on sound hardware give the same results.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Repeatability {
    Always,
    /// They do unless the kernel has a race, which cannot be told from a fault.
    UnlessRacy,
    /// Its atomic operations may take effect in any order.
    Never,
}

/// The accelerator for which a packet is made, and where that finds the launch's memory.
pub struct PacketTarget<'a> {
    /// No other ring has this number, even one that a later load puts in the same place.
    pub ring_serial: u64,
    pub accelerator: &'a Accelerator,
    pub bitstream: &'a Bitstream,
    /// The start of each [`BufferUse`]'s range.
    pub pointers: &'a [u64],
    pub print_buffer: Option<u64>,
    /// For how many cycles one work-group may run.
    pub cycle_limit: u64,
}

/// What a launch puts in a ring.
#[derive(Clone)]
#[expect(clippy::large_enum_variant, reason = "a box would cost each launch an allocation")]
pub enum Packets {
    /// Its packets differ only in their slices.
    Alike(Packet),
    PerStep(Arc<StepPackets>),
}

/// The packet of each step of a series.
pub struct StepPackets {
    packets: Vec<Packet>,
    block_size: Option<u64>,
}

/// A packet without its slice.
#[derive(Clone)]
pub struct Packet {
    pub kernel_id: u64,
    pub space: IndexSpace,
    pub slice_scale: SliceScale,
    /// The arguments that lie beside the packet's record.
    pub arguments: Arguments,
    /// A compiled kernel's argument block, which starts with room for its [`Report`]. It goes to data
    /// memory, and takes the place of `arguments`.
    pub block: Option<Vec<u32>>,
}

/// Turns units into what a packet's slice counts.
#[derive(Clone, Copy)]
pub struct SliceScale {
    pub per_unit: u32,
    /// Where the last unit ends.
    pub end: u32,
}

impl Packets {
    pub fn of_unit(&self, unit: u32) -> &Packet {
        match self {
            Self::Alike(packet) => packet,
            Self::PerStep(steps) => &steps.packets[unit as usize],
        }
    }

    /// The size of the largest argument block, if any packet has one.
    pub fn block_size(&self) -> Option<u64> {
        match self {
            Self::Alike(packet) => packet.block_size(),
            Self::PerStep(steps) => steps.block_size,
        }
    }
}

impl StepPackets {
    pub fn new(packets: Vec<Packet>) -> Self {
        Self { block_size: packets.iter().filter_map(Packet::block_size).max(), packets }
    }
}

impl Packet {
    fn block_size(&self) -> Option<u64> {
        self.block.as_deref().map(|words| size_of_val(words) as u64)
    }
}

impl SliceScale {
    pub const UNITS: Self = Self { per_unit: 1, end: u32::MAX };

    pub fn apply(self, units: Range<u32>) -> Range<u32> {
        units.start * self.per_unit..units.end.saturating_mul(self.per_unit).min(self.end)
    }
}

impl LaunchPlan {
    #[inline(always)]
    pub fn new(
        kernel: Arc<BoardKernel>,
        shape: LaunchShape,
        code: impl KernelCode + 'static,
    ) -> Arc<Self> {
        let first_resolution = kernel.resolve(|candidate| code.check_candidate(candidate));
        Arc::new(LaunchPlan { kernel, shape, first_resolution, code })
    }

    pub fn name(&self) -> &str {
        &self.kernel.name
    }

    /// The launch that runs a unit: a step of a series, or else this one.
    pub fn launch_of(&self, unit: u32) -> &Self {
        self.code.step(unit).unwrap_or(self)
    }

    pub fn is_series(&self) -> bool {
        self.code.step(0).is_some()
    }

    /// Checks that a bitstream is among those that can run the launch now.
    pub fn check_bitstream(&self, bitstream: &Bitstream) -> Result<(), Fault> {
        if self.resolve().bitstreams.contains(bitstream) {
            return Ok(());
        }
        let why = format!("image {} cannot run {}", bitstream.name(), self.name());
        Err(Fault::new(FaultKind::Refused, why))
    }

    /// Whether each slice needs a buffer for `printf`.
    pub fn prints(&self) -> bool {
        self.code.feedback().is_some_and(|feedback| feedback.prints())
    }

    /// The bitstreams that can run the launch now.
    pub fn resolve(&self) -> Cow<'_, Resolution> {
        if self.kernel.is_current(&self.first_resolution) {
            Cow::Borrowed(&self.first_resolution)
        } else {
            Cow::Owned(self.kernel.resolve(|candidate| self.code.check_candidate(candidate)))
        }
    }
}

impl LaunchShape {
    pub fn all_units(&self) -> Range<u32> {
        0..self.unit_count
    }

    /// The number of work-items in a slice.
    pub fn items_in(&self, units: &Range<u32>) -> u64 {
        u64::from(units.end - units.start) * u64::from(self.items_per_unit)
    }

    /// How many whole units make up about `items` work-items; at least 1.
    pub fn units_for(&self, items: u32) -> u32 {
        (items / self.items_per_unit).max(1)
    }

    /// The bytes of each output that a slice may write.
    pub fn written_by(&self, units: &Range<u32>) -> impl Iterator<Item = (MemoryId, Range<u64>)> {
        self.buffers
            .iter()
            .flat_map(|buffer| buffer.written_by(units).map(|it| (buffer.memory, it)))
    }

    /// The inputs that the launch itself writes to.
    pub fn overwritten_inputs(&self) -> impl Iterator<Item = &BufferUse> {
        self.buffers.iter().filter(|input| {
            input.is_input
                && self.buffers.iter().any(|output| output.is_output() && output.overlaps(input))
        })
    }

    /// Whether the bytes that each slice writes are known exactly, and are no other slice's.
    pub fn has_separable_outputs(&self) -> bool {
        let is_separable = |writes| matches!(writes, Writes::Nothing | Writes::PerUnit { .. });
        self.buffers.iter().all(|buffer| is_separable(buffer.writes))
    }

    /// Whether it is unknown which bytes of some output a slice writes.
    pub fn scatters(&self) -> bool {
        self.buffers.iter().any(|buffer| buffer.writes == Writes::Scattered)
    }

    /// Whether a slice must be the only one in flight. `is_copied` says that its results are copied
    /// from one memory to another, which would undo what another slice wrote between its bytes.
    pub fn needs_exclusive_slices(&self, is_copied: bool) -> bool {
        self.is_sequential || (is_copied && !self.has_separable_outputs())
    }
}

impl BufferUse {
    pub fn new(memory: MemoryId, range: Range<u64>, is_input: bool, writes: Writes) -> Self {
        Self { memory, range, is_input, writes, written_parts: None }
    }

    /// Notes that a slice may write any bytes of this part of the range.
    pub fn scatter_into(&mut self, part: &Range<u64>) {
        let was_whole = self.writes == Writes::Scattered && self.written_parts.is_none();
        self.writes = Writes::Scattered;
        if *part == self.range {
            self.written_parts = None;
        } else if !was_whole {
            Arc::make_mut(self.written_parts.get_or_insert_default()).push(part.clone());
        }
    }

    pub fn is_output(&self) -> bool {
        self.writes != Writes::Nothing
    }

    pub fn size(&self) -> u64 {
        self.range.end - self.range.start
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.memory == other.memory
            && self.range.start < other.range.end
            && other.range.start < self.range.end
    }

    /// The bytes that a slice may write, as offsets in the memory.
    pub fn written_by(&self, units: &Range<u32>) -> impl Iterator<Item = Range<u64>> {
        let single = match self.writes {
            Writes::Nothing => None,
            Writes::PerUnit { bytes } => {
                let offset_of = |unit: u32| {
                    self.range.start + u64::from(unit).saturating_mul(bytes).min(self.size())
                };
                Some(offset_of(units.start)..offset_of(units.end))
            }
            Writes::Scattered if self.written_parts.is_some() => None,
            Writes::State | Writes::Scattered => Some(self.range.clone()),
        };
        single.into_iter().chain(self.written_parts.iter().flat_map(|parts| parts.iter().cloned()))
    }

    /// Whether a slice needs the range's present bytes, to read them or to leave some unchanged.
    pub fn is_needed_by(&self, units: &Range<u32>) -> bool {
        match self.writes {
            Writes::Nothing | Writes::PerUnit { .. } => self.is_input,
            Writes::State => self.is_input || units.start > 0,
            Writes::Scattered => true,
        }
    }
}
