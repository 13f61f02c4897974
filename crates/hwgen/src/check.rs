//! Runs a built image on the rtl board, to compare its kernels with their references and to time them.

use std::ops::Range;

use almacl_device::ALIGNMENT;
use almacl_kernels::{Argument, Extent, Kind, Shape};
use almaif::wire;
use anyhow::{Context, Result, ensure};

use crate::cases::{self, Case};
use crate::design::{Datapath, Design};
use crate::progress::Progress;
use crate::reference;
use crate::testbench::{BuiltBitstream, Testbench};

/// The byte that fills the space around the buffers, so that a stray write shows.
const GUARD_BYTE: u8 = 0x5A;
/// The size of the larger of the two launches that are timed, if the memory allows it.
const TIMED_ITEMS: u32 = 1 << 16;

/// A built image of datapaths.
pub struct BitstreamUnderTest<'a> {
    pub design: &'a Design,
    pub built: BuiltBitstream<'a>,
}

/// The contents of memory for one launch: its arguments side by side, with guard bytes between them.
struct MemoryLayout {
    bytes: Vec<u8>,
    /// Where each argument lies in `bytes`. Scalars are there too, though no accelerator reads them there.
    ranges: Vec<Range<usize>>,
}

/// What a launch left behind.
struct LaunchResult {
    memory: Vec<u8>,
    cycles: u64,
}

impl BitstreamUnderTest<'_> {
    /// Compares one kernel with its reference. Each case runs once whole and once in slices, under
    /// random back-pressure.
    pub fn check(&self, datapath: &Datapath, report: &dyn Fn(Progress)) -> Result<()> {
        let description = &datapath.kernel.description;
        let mut bench = self.built.start_for_check(&description.name)?;
        let model_folder = self.design.manifest.folder.clone().unwrap_or_default();
        let mut rng = fastrand::Rng::with_seed(description.id);
        for case in cases::varied(description, &datapath.limits(), most_items(&bench, datapath)) {
            let after = reference::expected(datapath, &model_folder, &case, report)?;
            let geometry = &case.geometry;
            let mut cut = || rng.u32(..geometry.step_count()) * geometry.step;
            let mut cuts = vec![0, cut(), cut(), geometry.index_count];
            cuts.sort();
            cuts.dedup();
            for cuts in [&[][..], &cuts] {
                let offset =
                    if description.shape == Shape::ElementWise { rng.usize(..100) } else { 0 };
                let before = MemoryLayout::new(datapath, &case.arguments, offset);
                let expected = MemoryLayout::new(datapath, &after, offset);
                let mut context = format!("at the size {}x{}", case.grid.width, case.grid.height);
                if !cuts.is_empty() {
                    context += &format!(", in slices cut at {cuts:?}");
                }
                let result =
                    run(&mut bench, datapath, &case, &before, cuts).context(context.clone())?;
                expected.compare(&result.memory, &description.arguments).context(context)?;
            }
        }
        Ok(())
    }

    /// Measures the cycles that each further item takes, with the board's default memory. It times two
    /// launches of different sizes, so that the fixed cost of a launch cancels out.
    pub fn cycles_per_item(&self, datapath: &Datapath) -> Result<f64> {
        let mut bench = self.built.start_for_timing()?;
        let most_items = most_items(&bench, datapath).min(TIMED_ITEMS);
        let mut time = |items| -> Result<(f64, f64)> {
            let case = cases::timed(&datapath.kernel.description, &datapath.limits(), items)?;
            let layout = MemoryLayout::new(datapath, &case.arguments, 0);
            let result = run(&mut bench, datapath, &case, &layout, &[])?;
            Ok((case.geometry.work as f64, result.cycles as f64))
        };
        let (small_items, small_cycles) = time(most_items / 4)?;
        let (large_items, large_cycles) = time(most_items)?;
        // A kernel with examples is timed on its last, whatever size is asked for.
        if small_items == large_items {
            return Ok(large_cycles / large_items);
        }
        let slope = (large_cycles - small_cycles) / (large_items - small_items);
        Ok(slope.max(1.0 / datapath.lanes as f64))
    }
}

/// The largest launch whose buffers fit. Only on-chip memory sets a limit, and half of it is left
/// for small buffers and guard bytes.
fn most_items(bench: &Testbench, datapath: &Datapath) -> u32 {
    let Some(local) = bench.accelerator.local_memory() else { return u32::MAX };
    let streams = datapath.kernel.description.arguments.iter().filter(|it| is_per_item(it));
    let bytes_per_item: usize = streams.map(|argument| argument.element.size()).sum();
    ((local.end - local.start) / 2 / bytes_per_item.max(1) as u64) as u32
}

/// Runs a launch as the slices between consecutive `cuts`, or whole if there are no cuts.
fn run(
    bench: &mut Testbench,
    datapath: &Datapath,
    case: &Case,
    layout: &MemoryLayout,
    cuts: &[u32],
) -> Result<LaunchResult> {
    let description = &datapath.kernel.description;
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
    for (argument, range) in description.arguments.iter().zip(&layout.ranges) {
        arguments.push(match argument.access() {
            Some(_) => almaif::Argument::Pointer(base + range.start as u64),
            None => almaif::Argument::Scalar {
                value: wire::bits(&memory[range.clone()]),
                size: argument.element.wire_size(),
            },
        });
    }
    for &value in &case.geometry.scalars[description.scalar_arguments().count()..] {
        arguments.push(almaif::Argument::Scalar { value, size: 4 });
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
        bench.accelerator.dispatch(description.id, case.grid.into(), slice, &arguments)?;
        cycles += await_completion(bench, 200_000 + 1000 * case.geometry.work)?;
    }

    if local.is_some() {
        bench.accelerator.read_local(base, &mut memory)?;
    } else {
        bench.board.read_memory(base, memory.as_mut_slice().into())?;
    }
    Ok(LaunchResult { memory, cycles })
}

/// Waits for the packet to complete, and returns the cycles that it took.
fn await_completion(bench: &mut Testbench, most_cycles: u64) -> Result<u64> {
    let completion = bench.wait(most_cycles, |accelerator| Ok(accelerator.poll(true)?))?;
    let completion = completion.with_context(|| {
        format!(
            "it did not finish in {most_cycles} cycles; a datapath must give a group for each that it takes"
        )
    })?;
    ensure!(completion.succeeded, "it ended with a failure, as after an access outside memory");
    Ok(completion.cycles.unwrap_or(0))
}

impl MemoryLayout {
    /// `offset` is the launch's global offset, in items. It moves the start of each per-item buffer.
    fn new(datapath: &Datapath, arguments: &[Vec<u8>], offset: usize) -> Self {
        let mut bytes = Vec::new();
        let mut ranges = Vec::new();
        let add_guard = |bytes: &mut Vec<u8>| {
            bytes.resize((bytes.len() + 1).next_multiple_of(ALIGNMENT as usize), GUARD_BYTE);
        };
        for (argument, content) in datapath.kernel.description.arguments.iter().zip(arguments) {
            add_guard(&mut bytes);
            if is_per_item(argument) {
                bytes.resize(bytes.len() + offset * argument.element.size(), GUARD_BYTE);
            }
            ranges.push(bytes.len()..bytes.len() + content.len());
            bytes.extend(content);
        }
        add_guard(&mut bytes);
        Self { bytes, ranges }
    }

    /// Fails, naming the first element that differs, unless `found` equals this layout's bytes.
    fn compare(&self, found: &[u8], arguments: &[Argument]) -> Result<()> {
        for (argument, range) in arguments.iter().zip(&self.ranges) {
            let element = argument.element;
            let expected_elements = self.bytes[range.clone()].chunks(element.size());
            let found_elements = found[range.clone()].chunks(element.size());
            for (index, (expected, found)) in expected_elements.zip(found_elements).enumerate() {
                ensure!(
                    expected == found,
                    "expected {} in {}[{index}] but found {}",
                    reference::number(element, expected),
                    argument.name,
                    reference::number(element, found)
                );
            }
        }
        ensure!(self.bytes == found, "it wrote outside its outputs");
        Ok(())
    }
}

fn is_per_item(argument: &Argument) -> bool {
    matches!(argument.kind, Kind::Buffer { extent: Extent::PerItem, .. })
}
