//! The rtl board: `almaif-rtl/` under Verilator, cycle by cycle, in a process of its own.
//!
//! Its images are native code. They are verified like any bitstream, and no other board runs them.

pub mod image;
mod settings;
mod simulator;

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, OnceLock};

use almacl_host::SharedMemory;
use almacl_host::{VolatileSlice, VolatileSliceMut};
use almaif::wire;
use image::{Bundle, Geometry};
use parking_lot::{Mutex, MutexGuard};
use settings::MemorySettings;
use simulator::{Request, Simulator};

use super::memory_file::memory_file;
use super::{
    Board, BoardError, BoardInfo, InterruptHandler, Options, RegisterBus, SpecError, Window,
};

/// The regions that the shell is built with. A board may use fewer.
pub const REGIONS: usize = 8;
pub const WINDOW_BITS: u32 = 20;
/// The nominal clock rate, which converts cycles to time. No FPGA has been timed at it.
pub const CLOCK_MHZ: u32 = 250;
const FIRST_WINDOW: u64 = 0x4000_0000;
const USUAL_MEMORY_BASE: u64 = 4 << 30;

pub(crate) struct RtlBoard {
    info: BoardInfo,
    /// The names and values on the simulator's command line.
    settings: Vec<(&'static str, u64)>,
    /// The first revision of the simulator that knows all those settings.
    least_revision: u8,
    waves: Option<PathBuf>,
    memory_file: File,
    memory: SharedMemory,
    interrupt: Arc<OnceLock<InterruptHandler>>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// `None` until the first load, because the simulator is part of each image.
    simulator: Option<Simulator>,
    stamps: [u128; REGIONS],
}

impl RtlBoard {
    pub fn open(options: &mut Options) -> Result<Self, SpecError> {
        let geometry = Geometry {
            width: options.choice("width", &Geometry::WIDTHS)?.unwrap_or(Geometry::DEFAULT.width),
            channels: options
                .choice("channels", &Geometry::CHANNELS)?
                .unwrap_or(Geometry::DEFAULT.channels),
        };
        let regions = options.number("regions", 1..=REGIONS as u64)?.unwrap_or(1) as usize;
        let size =
            options.size("memory", 4096..=256 << 30)?.unwrap_or(1 << 30).next_multiple_of(4096);
        let base = options.address("memory-base")?.unwrap_or(USUAL_MEMORY_BASE);
        let MemorySettings { values: mut settings, revision: least_revision } =
            MemorySettings::take_from(options, geometry.width)?;
        settings.extend([
            ("base", base),
            ("size", size),
            ("window", FIRST_WINDOW),
            ("period", (1000 / CLOCK_MHZ).into()),
        ]);
        let reserve = || {
            let file = memory_file("almacl-rtl-memory")?;
            almacl_host::without_write_signals(|| file.set_len(size))?;
            Ok((SharedMemory::of_file(&file)?, file))
        };
        let (memory, memory_file) = reserve().map_err(|cause| SpecError::no_memory(size, cause))?;
        let info = BoardInfo {
            name: "almacl simulated RTL board".to_owned(),
            shell: image::SHELL.to_owned(),
            shell_build: geometry.shell_build(),
            regions,
            memory: base..base + size,
            load_keeps_memory: true,
            address_bits: 64,
            clock_mhz: CLOCK_MHZ,
        };
        Ok(Self {
            info,
            settings,
            least_revision,
            waves: options.path("waves")?,
            memory_file,
            memory,
            interrupt: Arc::default(),
            state: Mutex::default(),
        })
    }

    /// Locks the state. If the simulator has ended, this reports once that the board is lost, and the board
    /// is then blank.
    fn state(&self) -> Result<MutexGuard<'_, State>, BoardError> {
        let mut state = self.state.lock();
        if state.simulator.as_ref().is_some_and(Simulator::has_ended) {
            return Err(state.lose());
        }
        Ok(state)
    }

    fn start_simulator(&self, program: &[u8]) -> Result<Simulator, BoardError> {
        if let Some(folder) = &self.waves {
            fs::create_dir_all(folder).map_err(|error| {
                BoardError::Refused(format!("{} for waves: {error}", folder.display()))
            })?;
        }
        let configure = |command: &mut Command| {
            command.args(
                self.settings
                    .iter()
                    .flat_map(|(name, value)| [(*name).to_owned(), value.to_string()]),
            );
            command.arg("waves").arg(self.waves.clone().unwrap_or_default());
        };
        let started =
            Simulator::start(program, configure, &self.memory_file, self.interrupt.clone());
        let mut simulator = started.map_err(|error| {
            BoardError::Refused(format!("the image: cannot start its simulator: {error}"))
        })?;
        if self.least_revision > 0 && simulator.revision()? < self.least_revision {
            let why = "its simulator is too old for the options dram and stripe; build it again";
            return Err(BoardError::Refused(format!("the image: {why}")));
        }
        Ok(simulator)
    }

    fn access_window(
        &self,
        region: usize,
        offset: u64,
        length: usize,
        request: Request,
    ) -> Result<Vec<u8>, BoardError> {
        if region >= self.info.regions
            || !offset.is_multiple_of(4)
            || offset.saturating_add(length as u64) > 1 << WINDOW_BITS
        {
            return Err(BoardError::Refused(format!(
                "an access to {length} bytes at {offset:#x} of region {region}"
            )));
        }
        self.state()?.ask(region, request)
    }
}

impl State {
    fn ask(&mut self, region: usize, request: Request) -> Result<Vec<u8>, BoardError> {
        let reply = self.simulator.as_mut().ok_or(BoardError::Lost)?.ask(region, request);
        reply.map_err(|_| self.lose())
    }

    fn lose(&mut self) -> BoardError {
        self.simulator = None;
        self.stamps.iter_mut().for_each(|stamp| *stamp += 1);
        BoardError::Lost
    }
}

impl RegisterBus for RtlBoard {
    fn read_window(&self, region: usize, offset: u64, words: &mut [u32]) -> Result<(), BoardError> {
        let request = Request::Read { offset: offset as u32, length: size_of_val(words) as u32 };
        words.copy_from_slice(&wire::words_of(&self.access_window(
            region,
            offset,
            size_of_val(words),
            request,
        )?));
        Ok(())
    }

    fn write_window(&self, region: usize, offset: u64, words: &[u32]) -> Result<(), BoardError> {
        let bytes: Vec<_> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
        self.access_window(
            region,
            offset,
            bytes.len(),
            Request::Write { offset: offset as u32, bytes: &bytes },
        )
        .map(drop)
    }
}

impl Board for RtlBoard {
    fn info(&self) -> &BoardInfo {
        &self.info
    }

    fn read_memory(&self, address: u64, bytes: VolatileSliceMut) -> Result<(), BoardError> {
        self.memory
            .read(address.wrapping_sub(self.info.memory.start), bytes)
            .ok_or_else(|| outside(address))
    }

    fn write_memory(&self, address: u64, bytes: VolatileSlice) -> Result<(), BoardError> {
        self.memory
            .write(address.wrapping_sub(self.info.memory.start), bytes)
            .ok_or_else(|| outside(address))
    }

    fn load(&self, region: usize, file: &[u8]) -> Result<Vec<Window>, BoardError> {
        let (bundle, mut state) = (Bundle::unpack(file, &self.info.shell_build)?, self.state()?);
        if state.simulator.is_none() {
            state.simulator = Some(self.start_simulator(bundle.simulator)?);
        }
        state.stamps[region] += 1;
        state.ask(region, Request::Load(bundle.region))?;
        Ok(vec![Window { has_interrupts: true, ..Window::new(1 << WINDOW_BITS) }])
    }

    fn blank(&self, region: usize) -> Result<(), BoardError> {
        self.state()?.ask(region, Request::Blank).map(drop)
    }

    fn stamp(&self, region: usize) -> Result<u128, BoardError> {
        Ok(self.state()?.stamps[region])
    }

    fn is_simulated(&self) -> bool {
        true
    }

    fn on_interrupt(&self, handler: InterruptHandler) {
        let _ = self.interrupt.set(handler);
    }
}

fn outside(address: u64) -> BoardError {
    BoardError::Refused(format!("an access at {address:#x}, outside its memory"))
}
