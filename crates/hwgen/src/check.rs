//! Runs a built image on the rtl board, to compare its kernels with their references and to time them.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use almacl::boards::rtl::image::Geometry;
use almacl::boards::{self, Board, Spec};
use almacl_device::ALIGNMENT;
use almacl_kernels::{Argument, Extent, Kind, Shape};
use almaif::Accelerator;
use almaif::wire::{self, register};
use anyhow::{Context, Result, ensure};

use crate::cases::{self, Case};
use crate::design::{Datapath, Design};
use crate::progress::Progress;
use crate::reference;

/// The byte that fills the space around the buffers, so that a stray write shows.
const GUARD_BYTE: u8 = 0x5A;
/// The size of the larger of the two launches that are timed, if the memory allows it.
const TIMED_ITEMS: u32 = 1 << 16;

/// A built image, ready to load.
pub struct ImageUnderTest<'a> {
    pub design: &'a Design,
    pub geometry: Geometry,
    pub file: &'a [u8],
    pub firmware: &'a [u8],
    pub image_id: &'a str,
    /// A folder for waveforms.
    pub waves: Option<&'a Path>,
}

/// A simulated board with the image loaded and started.
struct Testbench {
    board: Arc<dyn Board>,
    accelerator: Accelerator,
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

impl ImageUnderTest<'_> {
    /// Compares one kernel with its reference. Each case runs once whole and once in slices, under
    /// random back-pressure.
    pub fn check(&self, datapath: &Datapath, report: &dyn Fn(Progress)) -> Result<()> {
        let description = &datapath.kernel.description;
        let mut spec = self.spec("stall=30,latency=20")?;
        if let Some(folder) = self.waves {
            spec.set("waves", &folder.join(&description.name).to_string_lossy());
        }
        let mut bench = self.bench(&spec)?;
        let model_folder = self.design.manifest.folder.clone().unwrap_or_default();
        let mut rng = fastrand::Rng::with_seed(description.id);
        for case in cases::varied(description, &datapath.limits(), bench.most_items(datapath)) {
            let after = reference::expected(datapath, &model_folder, &case, report)?;
            let items = case.grid.items() as u32;
            let mut cuts = vec![0, rng.u32(..items), rng.u32(..items), items];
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
                let result = bench.run(datapath, &case, &before, cuts).context(context.clone())?;
                expected.compare(&result.memory, &description.arguments).context(context)?;
            }
        }
        Ok(())
    }

    /// Measures the cycles that each further item takes, with the board's default memory. It times two
    /// launches of different sizes, so that the fixed cost of a launch cancels out.
    pub fn cycles_per_item(&self, datapath: &Datapath) -> Result<f64> {
        let mut bench = self.bench(&self.spec("")?)?;
        let most_items = bench.most_items(datapath).min(TIMED_ITEMS);
        let mut time = |items| -> Result<(f64, f64)> {
            let case = cases::timed(&datapath.kernel.description, &datapath.limits(), items);
            let layout = MemoryLayout::new(datapath, &case.arguments, 0);
            let result = bench.run(datapath, &case, &layout, &[])?;
            Ok((case.grid.items() as f64, result.cycles as f64))
        };
        let (small_items, small_cycles) = time(most_items / 4)?;
        let (large_items, large_cycles) = time(most_items)?;
        let slope = (large_cycles - small_cycles) / (large_items - small_items);
        Ok(slope.max(1.0 / datapath.lanes as f64))
    }

    fn spec(&self, options: &str) -> Result<Spec> {
        let Geometry { width, channels } = self.geometry;
        Ok(format!("rtl,width={width},channels={channels},{options}").parse()?)
    }

    fn bench(&self, spec: &Spec) -> Result<Testbench> {
        let board = boards::open(&spec.kind, &mut spec.options())?;
        let accelerator =
            Accelerator::start(board.clone(), 0, &board.load(0, self.file)?[0], self.firmware)?;
        accelerator.check_image(self.image_id)?;
        accelerator.allow_all_memory()?;
        Ok(Testbench { board, accelerator })
    }
}

impl Testbench {
    /// The largest launch whose buffers fit. Only on-chip memory sets a limit, and half of it is left
    /// for small buffers and guard bytes.
    fn most_items(&self, datapath: &Datapath) -> u32 {
        let Some(local) = self.accelerator.local_memory() else { return u32::MAX };
        let streams = datapath.kernel.description.arguments.iter().filter(|it| is_per_item(it));
        let bytes_per_item: usize = streams.map(|argument| argument.element.size()).sum();
        ((local.end - local.start) / 2 / bytes_per_item.max(1) as u64) as u32
    }

    /// Runs a launch as the slices between consecutive `cuts`, or whole if there are no cuts.
    fn run(
        &mut self,
        datapath: &Datapath,
        case: &Case,
        layout: &MemoryLayout,
        cuts: &[u32],
    ) -> Result<LaunchResult> {
        let description = &datapath.kernel.description;
        let local = self.accelerator.local_memory();
        let room = local.clone().unwrap_or(self.board.info().memory.clone());
        let base = room.start.next_multiple_of(ALIGNMENT);
        let mut memory = layout.bytes.clone();
        ensure!(base + memory.len() as u64 <= room.end, "its buffers do not fit in its memory");
        if local.is_some() {
            self.accelerator.write_local(base, &memory)?;
        } else {
            self.board.write_memory(base, &memory)?;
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
        let arguments = self.accelerator.encode(arguments)?;
        let slices = if cuts.is_empty() {
            vec![None]
        } else {
            cuts.windows(2).map(|ends| Some(ends[0]..ends[1])).collect()
        };
        let mut cycles = 0;
        for slice in slices {
            ensure!(self.accelerator.has_room()?, "it did not free its ring");
            self.accelerator.dispatch(description.id, case.grid, slice, &arguments)?;
            cycles += self.await_completion(200_000 + 1000 * case.grid.items())?;
        }

        if local.is_some() {
            self.accelerator.read_local(base, &mut memory)?;
        } else {
            self.board.read_memory(base, &mut memory)?;
        }
        Ok(LaunchResult { memory, cycles })
    }

    /// Waits for the packet to complete, and returns the cycles that it took. The deadline is in
    /// simulated cycles, so that it is the same on any machine.
    fn await_completion(&mut self, most_cycles: u64) -> Result<u64> {
        let start = self.now()?;
        let mut pause = Duration::from_micros(500);
        loop {
            if let Some(completion) = self.accelerator.poll(true)? {
                ensure!(
                    completion.succeeded,
                    "it ended with a failure, as after an access outside memory"
                );
                return Ok(completion.cycles.unwrap_or(0));
            }
            ensure!(
                self.now()?.saturating_sub(start) < most_cycles,
                "it did not finish in {most_cycles} cycles; a datapath must give a group for each that it takes"
            );
            thread::sleep(pause);
            pause = (pause * 2).min(Duration::from_millis(20));
        }
    }

    /// Reads the accelerator's cycle counter.
    fn now(&self) -> Result<u64> {
        let mut words = [0; 2];
        self.board.read_window(0, register::CYCLES, &mut words)?;
        Ok(wire::join(&words))
    }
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
