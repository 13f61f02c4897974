//! Runs one launch of a datapath on a testbench, and tells a slow datapath from a stuck one.

use std::fmt;

use almacl_device::ALIGNMENT;
use almaif::wire;
use anyhow::{Result, bail, ensure};

use super::layout::MemoryLayout;
use crate::cases::Case;
use crate::design::Datapath;
use crate::testbench::Testbench;

/// For how many cycles a datapath may move no data, unless its manifest says otherwise. Each unit of the
/// launch's work adds some more, since a datapath may load everything before it computes.
const QUIET_CYCLES: u64 = 1 << 20;
const QUIET_CYCLES_PER_WORK: u64 = 1000;
/// A launch that keeps moving data is given up after this many times as long.
const BUSY_FACTOR: u64 = 64;
/// The cycles between two looks at the progress count.
const INTERVAL: u64 = 1 << 14;

/// Where a launch lies in its buffers, and how it is cut.
pub struct Placement {
    /// The indices between which the slices lie. There are none for a launch that runs whole.
    pub cuts: Vec<u32>,
    /// The global offset, in items.
    pub offset: usize,
}

impl fmt::Display for Placement {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.cuts.as_slice() {
            [] => write!(formatter, "in one piece")?,
            cuts => write!(formatter, "in slices cut at {cuts:?}")?,
        }
        if self.offset > 0 {
            write!(formatter, "; a global offset of {}", self.offset)?;
        }
        Ok(())
    }
}

pub struct Launcher<'a> {
    pub datapath: &'a Datapath,
    /// Is called again and again while the launch runs.
    pub report: &'a dyn Fn(),
}

/// What a launch left behind.
pub struct LaunchResult {
    pub memory: Vec<u8>,
    pub cycles: u64,
}

impl Launcher<'_> {
    /// Runs a launch as the slices between consecutive `cuts`, or whole if there are no cuts.
    pub fn run(
        &self,
        bench: &mut Testbench,
        case: &Case,
        layout: &MemoryLayout,
        cuts: &[u32],
    ) -> Result<LaunchResult> {
        let description = &self.datapath.kernel.description;
        let local = bench.accelerator.local_memory();
        let room = local.clone().unwrap_or(bench.board.info().memory.clone());
        let base = room.start.next_multiple_of(ALIGNMENT);
        let mut memory = layout.bytes.clone();
        ensure!(base + memory.len() as u64 <= room.end, "its buffers do not fit in its memory");
        if local.is_some() {
            bench.accelerator.write_local(base, &memory)?;
        } else {
            bench.board.write_memory(base, memory.as_slice().into())?;
        }

        let mut arguments = Vec::new();
        let mut allowed = Vec::new();
        for (argument, range) in description.arguments.iter().zip(&layout.ranges) {
            let addresses = base + range.start as u64..base + range.end as u64;
            if argument.access().is_some() {
                arguments.push(almaif::Argument::Pointer(addresses.start));
                allowed.push((addresses, argument.is_written()));
            } else {
                let (value, size) =
                    (wire::bits(&memory[range.clone()]), argument.element.wire_size());
                arguments.push(almaif::Argument::Scalar { value, size });
            }
        }
        for &value in &case.geometry.scalars[description.scalar_arguments().count()..] {
            arguments.push(almaif::Argument::Scalar { value, size: 4 });
        }
        // A daemon confines a launch to its buffers, so a datapath that makes its own requests is tried so.
        if local.is_none() && self.datapath.makes_requests() {
            bench.accelerator.allow_only(&allowed)?;
        }

        let arguments = bench.accelerator.encode(arguments)?;
        let slices = if cuts.is_empty() {
            vec![None]
        } else {
            cuts.windows(2).map(|ends| Some(ends[0]..ends[1])).collect()
        };
        let mut cycles = 0;
        for slice in slices {
            ensure!(bench.accelerator.has_room()?, "it did not free its ring");
            bench.accelerator.dispatch(&[almaif::Launch {
                kernel: description.id,
                space: case.grid.into(),
                slice,
                arguments: &arguments,
                block: None,
            }])?;
            let outcome = self.await_completion(bench, case.geometry.work);
            bench.accelerator.check_guard()?;
            cycles += outcome?;
        }

        if local.is_some() {
            bench.accelerator.read_local(base, &mut memory)?;
        } else {
            bench.board.read_memory(base, memory.as_mut_slice().into())?;
        }
        Ok(LaunchResult { memory, cycles })
    }

    /// Waits for the packet to complete, and returns the cycles that it took.
    fn await_completion(&self, bench: &mut Testbench, work: u64) -> Result<u64> {
        let usual_limit = QUIET_CYCLES.saturating_add(QUIET_CYCLES_PER_WORK.saturating_mul(work));
        let quiet_limit = self.datapath.entry.max_quiet_cycles.unwrap_or(usual_limit);
        let start = bench.now()?;
        let (mut progress, mut last_change) = (bench.accelerator.progress()?, start);
        loop {
            (self.report)();
            if let Some(completion) = bench.wait(INTERVAL, |it| Ok(it.poll(true)?))? {
                ensure!(
                    completion.succeeded,
                    "it ended with a failure, as after an access outside memory or with a misaligned buffer"
                );
                return Ok(completion.cycles.unwrap_or(0));
            }
            bench.accelerator.check_guard()?;
            let (count, now) = (bench.accelerator.progress()?, bench.now()?);
            if count != progress {
                (progress, last_change) = (count, now);
            }
            if now.saturating_sub(last_change) > quiet_limit {
                bail!(
                    "it did not finish, and has moved no data for {quiet_limit} cycles\n{}\n\
                     If it is only slow, raise `max-quiet-cycles` in its manifest.",
                    self.duty()
                );
            }
            let busy_limit = quiet_limit.max(usual_limit).saturating_mul(BUSY_FACTOR);
            ensure!(
                now.saturating_sub(start) <= busy_limit,
                "it did not finish in {busy_limit} cycles, though it keeps moving data\n{}",
                self.duty()
            );
        }
    }

    /// What the datapath must do for a launch to end.
    fn duty(&self) -> &'static str {
        if self.datapath.entry.core.is_some() {
            "A core must give every element of its outputs, and signal that it is done if it has `ap_done`."
        } else if self.datapath.makes_requests() {
            "A datapath must give all the words of its write requests, and then raise `done_o`."
        } else {
            "A datapath must give a group for each that it takes."
        }
    }
}
