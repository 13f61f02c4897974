//! Runs a built image on the rtl board, to compare its kernels with their references and to time them.

mod launch;
mod layout;
mod mismatch;

use std::fmt;
use std::path::Path;

use almacl_kernels::{Extent, Kind, Shape};
use anyhow::{Context, Result, anyhow};

use self::launch::{Launcher, Placement};
use self::layout::MemoryLayout;
use crate::cases::{self, Case};
use crate::design::{Datapath, Design};
use crate::progress::Progress;
use crate::reference;
use crate::testbench::{BuiltBitstream, Testbench};

/// The size of the larger of the two launches that are timed, if the memory allows it.
const TIMED_ITEMS: u32 = 1 << 16;
/// A slow kernel is timed on fewer items, so that it takes about this many cycles.
const TIMED_CYCLES: u64 = 1 << 20;
/// The size of the launch that shows whether a kernel is slow, and the least that is timed.
const PROBE_ITEMS: u32 = 256;
/// A quick check runs so many of the cases that have at most so much work.
const QUICK_CASES: usize = 8;
const QUICK_WORK: u64 = 1024;
/// How many patterns of back-pressure a case meets when it runs alone.
const SEEDS: u32 = 24;

/// How the images of a build are checked.
#[derive(Clone, Copy, Default)]
pub struct CheckOptions<'a> {
    /// A folder for waveforms.
    pub waves: Option<&'a Path>,
    /// Runs only a few small cases of each datapath, and does not time it.
    pub is_quick: bool,
}

/// Names one case of one kernel's check. It is part of the error if that case fails on its own.
#[derive(Clone, Debug)]
pub struct CaseName {
    pub kernel: String,
    /// The first case is 1.
    pub number: usize,
}

impl fmt::Display for CaseName {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "case {}", self.number)
    }
}

/// One datapath of a built image.
pub struct KernelUnderTest<'a> {
    pub design: &'a Design,
    pub datapath: &'a Datapath,
    pub built: BuiltBitstream<'a>,
    pub report: &'a dyn Fn(Progress),
}

/// A case, with its expected results and the ways in which it is run.
struct Trial<'a> {
    case: &'a Case,
    number: usize,
    /// The number of cases.
    count: usize,
    /// The bytes of each argument after the launch.
    expected: Vec<Vec<u8>>,
    whole: Placement,
    sliced: Placement,
}

impl KernelUnderTest<'_> {
    /// Compares the kernel with its reference. Each case runs once whole and once in slices, under random
    /// back-pressure, and all run on the same board.
    pub fn check(&self, is_quick: bool) -> Result<()> {
        let mut bench = self.built.start_for_check(self.name())?;
        let cases = self.cases(&bench);
        let mut chosen = Vec::from_iter(0..cases.len());
        if is_quick {
            let least = cases.iter().map(|case| case.geometry.work).min().unwrap_or(0);
            chosen.retain(|&index| cases[index].geometry.work <= QUICK_WORK.max(least));
            chosen = spread(&chosen, QUICK_CASES);
        }
        for index in chosen {
            let trial = self.trial(&cases, index)?;
            for placement in [&trial.whole, &trial.sliced] {
                if let Err(error) = self.run(&mut bench, &trial, placement) {
                    drop(bench);
                    return self.explain(&trial, placement, &error);
                }
            }
        }
        Ok(())
    }

    /// Runs only the case with this number.
    pub fn check_case(&self, number: usize) -> Result<()> {
        let cases = self.cases(&self.built.start_for_timing()?);
        let index = number.checked_sub(1).filter(|&index| index < cases.len());
        let index = index.with_context(|| format!("its cases are 1 to {}", cases.len()))?;
        match self.run_alone(self.built, &self.trial(&cases, index)?)? {
            Some(failure) => Err(failure),
            None => Ok(()),
        }
    }

    /// Measures the cycles that each further item takes, with the board's default memory. It times two
    /// launches of different sizes, so that the fixed cost of a launch cancels out.
    pub fn cycles_per_item(&self) -> Result<f64> {
        let description = &self.datapath.kernel.description;
        let mut bench = self.built.start_for_timing()?;
        let most_items = self.most_items(&bench).min(TIMED_ITEMS);
        let report = || (self.report)(Progress::Timing { kernel: self.name() });
        let mut time = |items| -> Result<(u64, u64)> {
            let case = cases::timed(description, &self.datapath.limits(), items)?;
            let layout = MemoryLayout::new(description, &case.arguments, 0);
            let launcher = Launcher { datapath: self.datapath, report: &report };
            Ok((case.geometry.work, launcher.run(&mut bench, &case, &layout, &[])?.cycles))
        };
        let (probe_work, probe_cycles) = time(PROBE_ITEMS.min(most_items))?;
        // A kernel with examples is timed on its last, whatever size is asked for.
        if !description.rules.examples.is_empty() {
            return Ok(probe_cycles as f64 / probe_work as f64);
        }
        let affordable = (TIMED_CYCLES * probe_work / probe_cycles.max(1)).max(PROBE_ITEMS.into());
        let items = affordable.min(most_items.into()) as u32;
        let (small_work, small_cycles) = time(items / 4)?;
        let (large_work, large_cycles) = time(items)?;
        let slope = (large_cycles as f64 - small_cycles as f64) / (large_work - small_work) as f64;
        // No path carries more than a group, or else a beat of single bytes, in a cycle.
        let most_in_a_cycle = if self.datapath.has_groups() { self.datapath.lanes } else { 64 };
        Ok(slope.max(1.0 / most_in_a_cycle as f64))
    }

    fn name(&self) -> &str {
        &self.datapath.kernel.description.name
    }

    fn cases(&self, bench: &Testbench) -> Vec<Case> {
        let description = &self.datapath.kernel.description;
        cases::varied(description, &self.datapath.limits(), self.most_items(bench))
    }

    /// The largest launch whose buffers fit. Only on-chip memory sets a limit, and half of it is left
    /// for small buffers and guard bytes.
    fn most_items(&self, bench: &Testbench) -> u32 {
        let Some(local) = bench.accelerator.local_memory() else { return u32::MAX };
        let mut bytes_per_item = 0;
        for argument in &self.datapath.kernel.description.arguments {
            if let Kind::Buffer { extent, .. } = &argument.kind
                && !matches!(extent, Extent::Fixed(_) | Extent::CountedBy(_))
            {
                bytes_per_item += argument.element.size() as u64;
            }
        }
        ((local.end - local.start) / 2 / bytes_per_item.max(1)) as u32
    }

    /// Computes a case's expected results, and chooses its slices and offsets. Those depend only on the
    /// kernel and the case's number, so the case is the same when it runs alone.
    fn trial<'a>(&self, cases: &'a [Case], index: usize) -> Result<Trial<'a>> {
        let (case, description) = (&cases[index], &self.datapath.kernel.description);
        let folder = self.design.manifest.folder.clone().unwrap_or_default();
        let expected = reference::expected(self.datapath, &folder, case, self.report)?;

        let mut rng = fastrand::Rng::with_seed(description.id.wrapping_add(index as u64));
        let geometry = &case.geometry;
        let mut cut = || rng.u32(..geometry.step_count()) * geometry.step;
        let mut cuts = vec![0, cut(), cut(), geometry.index_count];
        cuts.sort();
        cuts.dedup();
        let has_offset = description.shape == Shape::ElementWise;
        let mut placement =
            |cuts| Placement { cuts, offset: if has_offset { rng.usize(..100) } else { 0 } };
        let (whole, sliced) = (placement(Vec::new()), placement(cuts));
        Ok(Trial { case, number: index + 1, count: cases.len(), expected, whole, sliced })
    }

    fn run(&self, bench: &mut Testbench, trial: &Trial, placement: &Placement) -> Result<()> {
        let Trial { case, number, count, .. } = *trial;
        let description = &self.datapath.kernel.description;
        let report = || (self.report)(Progress::Case { kernel: self.name(), number, count });
        let before = MemoryLayout::new(description, &case.arguments, placement.offset);
        let expected = MemoryLayout::new(description, &trial.expected, placement.offset);
        let launcher = Launcher { datapath: self.datapath, report: &report };
        let found = launcher.run(bench, case, &before, &placement.cuts)?.memory;
        mismatch::compare(description, case, &expected, &found)
    }

    /// Makes the error for a case that has failed among the others.
    fn explain(&self, trial: &Trial, placement: &Placement, error: &anyhow::Error) -> Result<()> {
        // The waveforms of the first failure are kept.
        if let Some(failure) =
            self.run_alone(BuiltBitstream { waves: None, ..self.built }, trial)?
        {
            return Err(failure);
        }
        let hint = "It passes on a freshly loaded board. So the failure needs a rare pattern of stalls, and is \
                    in the handshakes, or a register keeps something from an earlier launch.";
        let failure = self.describe(trial, placement, "random back-pressure", hint, error);
        Err(failure.context(CaseName { kernel: self.name().to_owned(), number: trial.number }))
    }

    /// Runs a case on freshly loaded boards, under ever harder conditions. Returns the first failure, since
    /// the conditions that a failure needs say much about its cause.
    fn run_alone(&self, built: BuiltBitstream, trial: &Trial) -> Result<Option<anyhow::Error>> {
        for seed in 0..=SEEDS {
            let mut bench = built.start_alone(self.name(), (seed > 0).then_some(seed))?;
            for placement in [&trial.whole, &trial.sliced] {
                let Err(error) = self.run(&mut bench, trial, placement) else { continue };
                let (pressure, hint) = if seed > 0 {
                    let hint = "It passes without back-pressure, so look at the handshakes.";
                    (format!("random back-pressure with the seed {seed}"), hint)
                } else if placement.cuts.is_empty() {
                    ("no back-pressure".to_owned(), "")
                } else {
                    let hint = "It passes in one piece, so look at what depends on the slice, and at what the \
                                reset leaves. A kernel that cannot be cut needs `split = 1`.";
                    ("no back-pressure".to_owned(), hint)
                };
                let name = CaseName { kernel: self.name().to_owned(), number: trial.number };
                let failure = self.describe(trial, placement, &pressure, hint, &error);
                return Ok(Some(failure.context(name)));
            }
        }
        Ok(None)
    }

    /// Adds a case's size, scalars and conditions to its error.
    fn describe(
        &self,
        trial: &Trial,
        placement: &Placement,
        pressure: &str,
        hint: &str,
        error: &anyhow::Error,
    ) -> anyhow::Error {
        let description = &self.datapath.kernel.description;
        let sides = trial.case.size().map(|side| side.to_string());
        let size = sides[..description.shape.dimensions().max(2)].join("x");
        let mut lines = vec![format!("at the size {size}: {error:#}")];
        let scalars = mismatch::scalars(description, trial.case);
        if !scalars.is_empty() {
            lines.push(format!("scalars: {scalars}"));
        }
        lines.push(format!("conditions: {placement}; {pressure}"));
        if !hint.is_empty() {
            lines.push(hint.to_owned());
        }
        anyhow!("{}", lines.join("\n").replace('\n', "\n  "))
    }
}

/// At most `count` of the values, evenly spaced from the first on.
fn spread(values: &[usize], count: usize) -> Vec<usize> {
    values.iter().copied().step_by(values.len().div_ceil(count).max(1)).collect()
}
