//! The demo's OpenCL program. It knows nothing of FPGAs, databases or almacl.

use std::fs;
use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use crate::opencl::Argument::{Buffer, Short};
use crate::opencl::{Loader, Session};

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
    /// Prints the device's name.
    pub fn run(&self, out: &mut impl Write) -> Result<()> {
        let mut pixels = fs::read(&self.pixels)?;
        let loader = if self.linked { Loader::Linked } else { Loader::open()? };
        let session = Session::open(&loader)?;
        let plane = |element_size: usize| session.buffer(pixels.len() * element_size);
        let (picture, x, y, phase, magnitude, edges) =
            (plane(1)?, plane(2)?, plane(2)?, plane(1)?, plane(2)?, plane(1)?);

        let size = [self.width, self.height];
        session.write(picture, &pixels)?;
        session.launch(STAGES[0], size, &[picture, x, y].map(Buffer))?;
        session.launch(STAGES[1], size, &[x, y, phase].map(Buffer))?;
        session.launch(STAGES[2], size, &[x, y, magnitude].map(Buffer))?;
        let arguments = [
            Buffer(magnitude),
            Buffer(phase),
            Buffer(edges),
            Short(LOWER_THRESHOLD),
            Short(UPPER_THRESHOLD),
        ];
        session.launch(STAGES[3], size, &arguments)?;
        session.read(edges, &mut pixels)?;

        fs::write(&self.pixels, pixels)?;
        Ok(write!(out, "{}", session.device_name()?)?)
    }
}
