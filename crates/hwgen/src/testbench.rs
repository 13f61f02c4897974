//! A simulated board with a built image loaded and started.

use std::path::Path;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use almacl::boards::rtl::image::Geometry;
use almacl::boards::{self, Board, Spec};
use almaif::Accelerator;
use almaif::wire::{self, register};
use anyhow::Result;

const BACK_PRESSURE: &str = "stall=30,latency=20";

/// A built image, ready to load.
#[derive(Clone, Copy)]
pub struct BuiltBitstream<'a> {
    pub geometry: Geometry,
    pub file: &'a [u8],
    pub image_id: &'a str,
    /// A folder for waveforms.
    pub waves: Option<&'a Path>,
}

pub struct Testbench {
    pub board: Arc<dyn Board>,
    pub accelerator: Accelerator,
}

impl BuiltBitstream<'_> {
    /// Starts a board with random back-pressure, whose waveforms go to a folder named after `kernel`.
    pub fn start_for_check(&self, kernel: &str) -> Result<Testbench> {
        self.start_with_waves(kernel, BACK_PRESSURE)
    }

    /// As [`Self::start_for_check`], with another seed for the back-pressure, or with none.
    pub fn start_alone(&self, kernel: &str, seed: Option<u32>) -> Result<Testbench> {
        let options = seed.map_or(String::new(), |seed| format!("{BACK_PRESSURE},seed={seed}"));
        self.start_with_waves(kernel, &options)
    }

    fn start_with_waves(&self, kernel: &str, options: &str) -> Result<Testbench> {
        let mut spec = self.spec(options)?;
        if let Some(folder) = self.waves {
            spec.set("waves", &folder.join(kernel).to_string_lossy());
        }
        self.start(&spec)
    }

    /// Starts a board with the default memory.
    pub fn start_for_timing(&self) -> Result<Testbench> {
        self.start(&self.spec("")?)
    }

    fn spec(&self, options: &str) -> Result<Spec> {
        let Geometry { width, channels } = self.geometry;
        Ok(format!("rtl,width={width},channels={channels},{options}").parse()?)
    }

    fn start(&self, spec: &Spec) -> Result<Testbench> {
        let board = boards::open(&spec.kind, &mut spec.options())?;
        let accelerator = Accelerator::start(board.clone(), 0, &board.load(0, self.file)?[0], &[])?;
        accelerator.check_image(self.image_id)?;
        accelerator.allow_all_memory()?;
        Ok(Testbench { board, accelerator })
    }
}

impl Testbench {
    /// Calls `poll` until it gives something, or `most_cycles` have passed. The deadline is in simulated
    /// cycles, so that it is the same on any machine.
    pub fn wait<T>(
        &mut self,
        most_cycles: u64,
        mut poll: impl FnMut(&mut Accelerator) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let start = self.now()?;
        let mut pause = Duration::from_micros(500);
        loop {
            let outcome = poll(&mut self.accelerator)?;
            if outcome.is_some() || self.now()?.saturating_sub(start) >= most_cycles {
                return Ok(outcome);
            }
            thread::sleep(pause);
            pause = (pause * 2).min(Duration::from_millis(20));
        }
    }

    /// Reads the accelerator's cycle counter.
    pub fn now(&self) -> Result<u64> {
        let mut words = [0; 2];
        self.board.read_window(0, register::CYCLES, &mut words)?;
        Ok(wire::join(&words))
    }
}
