//! Runs an image on the rtl board, against its references and for its speed.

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

use super::design::{Datapath, Design};
use super::reference;
use crate::cases::{self, Case};

const GUARD: u8 = 0x5A;
const TIMED_ITEMS: u32 = 1 << 14;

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

struct Testbench {
    board: Arc<dyn Board>,
    accelerator: Accelerator,
}

/// A launch's buffers side by side, between guard bytes.
struct MemoryLayout {
    bytes: Vec<u8>,
    /// Each argument's bytes; a scalar's are never looked at.
    ranges: Vec<Range<usize>>,
}

impl ImageUnderTest<'_> {
    /// Every case, whole and in slices, under random back-pressure.
    pub fn check(&self, datapath: &Datapath) -> Result<()> {
        let mut spec = self.spec("stall=30,latency=20")?;
        if let Some(folder) = self.waves {
            spec.set("waves", &folder.join(&datapath.kernel.description.name).to_string_lossy());
        }
        let mut bench = self.bench(&spec)?;
        let (description, folder) =
            (&datapath.kernel.description, self.design.manifest.folder.clone().unwrap_or_default());
        let mut rng = fastrand::Rng::with_seed(description.id);
        for case in cases::varied(description, &datapath.limits(), bench.most_items(datapath)) {
            let (after, items) =
                (reference::expected(datapath, &folder, &case)?, case.grid.items() as u32);
            let mut cuts = vec![0, rng.u32(..items), rng.u32(..items), items];
            cuts.sort();
            cuts.dedup();
            for cuts in [&[][..], &cuts] {
                let offset =
                    if description.shape == Shape::ElementWise { rng.usize(..100) } else { 0 };
                let [before, expected] = [&case.arguments, &after]
                    .map(|arguments| MemoryLayout::new(datapath, arguments, offset));
                let how = || {
                    format!(
                        "at the size {}x{}{}",
                        case.grid.width,
                        case.grid.height,
                        if cuts.is_empty() {
                            String::new()
                        } else {
                            format!(", in slices cut at {cuts:?}")
                        }
                    )
                };
                let (found, _) = bench.run(datapath, &case, &before, cuts).with_context(how)?;
                expected.compare(&found, &description.arguments).with_context(how)?;
            }
        }
        Ok(())
    }

    /// What each further item costs, in the board's usual memory.
    pub fn cycles_per_item(&self, datapath: &Datapath) -> Result<f64> {
        let mut bench = self.bench(&self.spec("")?)?;
        let most = bench.most_items(datapath).min(4 * TIMED_ITEMS);
        let mut time = |items| {
            let case = cases::timed(&datapath.kernel.description, &datapath.limits(), items);
            let (_, cycles) = bench.run(
                datapath,
                &case,
                &MemoryLayout::new(datapath, &case.arguments, 0),
                &[],
            )?;
            anyhow::Ok((case.grid.items() as f64, cycles as f64))
        };
        let (few, many) = (time(most / 4)?, time(most)?);
        Ok(((many.1 - few.1) / (many.0 - few.0)).max(1.0 / datapath.lanes as f64))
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
    fn most_items(&self, datapath: &Datapath) -> u32 {
        let Some(local) = self.accelerator.local_memory() else { return u32::MAX };
        let per_item = datapath
            .kernel
            .description
            .arguments
            .iter()
            .filter(|argument| is_per_item(argument))
            .map(|argument| argument.element.size());
        ((local.end - local.start) / 2 / per_item.sum::<usize>().max(1) as u64) as u32
    }

    /// Returns the arena's bytes afterwards, and the cycles that it took. With no cuts it runs whole.
    fn run(
        &mut self,
        datapath: &Datapath,
        case: &Case,
        layout: &MemoryLayout,
        cuts: &[u32],
    ) -> Result<(Vec<u8>, u64)> {
        let (description, local) = (&datapath.kernel.description, self.accelerator.local_memory());
        let room = local.clone().unwrap_or(self.board.info().memory.clone());
        let (base, mut bytes) = (room.start.next_multiple_of(ALIGNMENT), layout.bytes.clone());
        ensure!(base + bytes.len() as u64 <= room.end, "its buffers do not fit in its memory");
        if local.is_some() {
            self.accelerator.write_local(base, &bytes)?
        } else {
            self.board.write_memory(base, &bytes)?
        }

        let pass = |(argument, place): (&Argument, &Range<usize>)| match argument.access() {
            Some(_) => almaif::Argument::Pointer(base + place.start as u64),
            None => almaif::Argument::Scalar {
                value: wire::bits(&bytes[place.clone()]),
                size: argument.element.wire_size(),
            },
        };
        let arguments =
            self.accelerator.encode(description.arguments.iter().zip(&layout.ranges).map(pass))?;
        let mut cycles = 0;
        for slice in cuts
            .windows(2)
            .map(|ends| Some(ends[0]..ends[1]))
            .chain(cuts.is_empty().then_some(None))
        {
            ensure!(self.accelerator.has_room()?, "it did not free its ring");
            self.accelerator.dispatch(description.id, case.grid, slice, &arguments)?;
            cycles += self.await_completion(200_000 + 1000 * case.grid.items())?;
        }
        if local.is_some() {
            self.accelerator.read_local(base, &mut bytes)?
        } else {
            self.board.read_memory(base, &mut bytes)?
        }
        Ok((bytes, cycles))
    }

    /// The deadline is in simulated cycles, so that it is the same on any machine.
    fn await_completion(&mut self, most_cycles: u64) -> Result<u64> {
        let (start, mut pause) = (self.now()?, Duration::from_micros(500));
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

    fn now(&self) -> Result<u64> {
        let mut words = [0; 2];
        self.board.read_window(0, register::CYCLES, &mut words)?;
        Ok(wire::join(&words))
    }
}

impl MemoryLayout {
    /// `offset` is a global offset, in items.
    fn new(datapath: &Datapath, arguments: &[Vec<u8>], offset: usize) -> Self {
        let (mut bytes, mut ranges) = (Vec::new(), Vec::new());
        let pad = |bytes: &mut Vec<u8>| {
            bytes.resize((bytes.len() + 1).next_multiple_of(ALIGNMENT as usize), GUARD)
        };
        for (argument, content) in datapath.kernel.description.arguments.iter().zip(arguments) {
            pad(&mut bytes);
            bytes.resize(
                bytes.len()
                    + if is_per_item(argument) { offset * argument.element.size() } else { 0 },
                GUARD,
            );
            ranges.push(bytes.len()..bytes.len() + content.len());
            bytes.extend(content);
        }
        pad(&mut bytes);
        Self { bytes, ranges }
    }

    fn compare(&self, found: &[u8], arguments: &[Argument]) -> Result<()> {
        for (argument, place) in arguments.iter().zip(&self.ranges) {
            let [ours, theirs] = [&self.bytes[..], found]
                .map(|bytes| bytes[place.clone()].chunks(argument.element.size()));
            for (index, (expected, found)) in ours.zip(theirs).enumerate() {
                let show = |bytes| reference::number(argument.element, bytes);
                ensure!(
                    expected == found,
                    "expected {} in {}[{index}] but found {}",
                    show(expected),
                    argument.name,
                    show(found)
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
