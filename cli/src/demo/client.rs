//! The demo's OpenCL program. It knows nothing of FPGAs, databases or almacl.

use std::fs;
use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use crate::opencl::{Argument, Buffer, Loader, Session};

pub const STAGES: [&str; 4] = [
    "pocl.sobel3x3.u8",
    "pocl.phase.u8",
    "pocl.magnitude.u16",
    "pocl.oriented.nonmaxsuppression.u16",
];
const LOWER_THRESHOLD: u16 = 120;
const UPPER_THRESHOLD: u16 = 300;

#[derive(Args)]
pub struct Job {
    width: usize,
    height: usize,
    /// A file of raw grey pixels, which the edges replace
    pixels: PathBuf,
    /// Call the driver inside this command rather than the loader
    #[arg(long)]
    linked: bool,
}

impl Job {
    /// Finds the edges, and prints the name of the device that did it.
    pub fn run(&self, out: &mut impl Write) -> Result<()> {
        let mut pixels = fs::read(&self.pixels)?;
        let loader = if self.linked { Loader::Linked } else { Loader::open()? };
        let session = Session::open(&loader, 0)?;
        let plane = |element_size: usize| session.buffer(pixels.len() * element_size);
        let (picture, x, y, phase, magnitude, edges) =
            (plane(1)?, plane(2)?, plane(2)?, plane(1)?, plane(2)?, plane(1)?);

        let size = [self.width, self.height, 1];
        let thresholds = [LOWER_THRESHOLD, UPPER_THRESHOLD]
            .map(|value| Argument::Scalar(value.to_ne_bytes().into()));
        session.write(&picture, 0, &pixels)?;
        session.launch(STAGES[0], size, &buffers([&picture, &x, &y]))?;
        session.launch(STAGES[1], size, &buffers([&x, &y, &phase]))?;
        session.launch(STAGES[2], size, &buffers([&x, &y, &magnitude]))?;
        let arguments = buffers([&magnitude, &phase, &edges]).into_iter().chain(thresholds);
        session.launch(STAGES[3], size, &Vec::from_iter(arguments))?;
        session.read(&edges, 0, &mut pixels)?;

        fs::write(&self.pixels, pixels)?;
        Ok(write!(out, "{}", session.device_name()?)?)
    }
}

fn buffers<'a>(list: [&Buffer<'a>; 3]) -> [Argument<'a>; 3] {
    list.map(|buffer| Argument::Buffer(buffer.clone()))
}
