//! What a build reports while it runs.

use std::path::Path;

/// A step in the building of one image.
#[derive(Clone, Copy, Debug)]
pub enum Progress<'a> {
    /// Verilator and the C++ compiler have started on it. This is each image's first step.
    Compiling,
    /// One of its kernels is being compared with its reference in simulation.
    Checking { kernel: &'a str },
    /// That comparison is at the case with this number. This is repeated while a case runs.
    Case { kernel: &'a str, number: usize, count: usize },
    /// One of its kernels is being timed. This is repeated too.
    Timing { kernel: &'a str },
    /// A reference model wrote this text to its standard error, or Verilator has these warnings.
    ToolOutput(&'a str),
    /// Its build for the simulated board has ended.
    Simulated { passed: bool },
    /// A vendor's tools have started on it, and write their output to `log`.
    RunningVendorTools { log: &'a Path },
}

/// Receives an image's name and its progress. Images are built in parallel, so several threads may
/// call it at once.
pub type OnProgress<'a> = &'a (dyn Fn(&str, Progress) + Sync);
