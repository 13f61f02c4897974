//! `almacl synthesize`, which the driver runs to get an image of a compiled kernel.

use std::fs::{self, File};
use std::num::NonZero;
use std::path::PathBuf;
use std::{process, thread};

use almacl::boards::rtl::image::{self as rtl, Geometry};
use almacl::config::Config;
use almacl::library::built;
use almacl_hwgen::{Batch, CheckOptions, Flow, Packing, VendorBuild};
use anyhow::{Context, Result, bail};
use bitstream_db::Cache;
use clap::Args;

use crate::program;

/// One build keeps about this many cores busy.
const CORES_PER_BUILD: usize = 4;

#[derive(Args)]
pub struct Synthesize {
    /// A program binary, SPIR-V or OpenCL C
    file: PathBuf,
    #[arg(long, value_name = "NAME", default_value = rtl::SHELL)]
    shell: String,
    /// For rtl: the build of the shell, which names its bus
    #[arg(long, value_name = "BUILD", default_value_t = Geometry::DEFAULT.shell_build())]
    shell_build: String,
    /// The folder for the image's files, and for image.json, which describes it
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Do not wait for this user's other builds, because the caller queues them
    #[arg(long)]
    at_once: bool,
}

impl Synthesize {
    pub fn run(&self) -> Result<()> {
        restore_signals();
        let flow = Flow::named(&self.shell);
        let geometry = match flow {
            Some(flow) => {
                flow.check_tools()?;
                Geometry { width: flow.region.width, ..Geometry::DEFAULT }
            }
            None if self.shell == rtl::SHELL => Geometry::of_build(&self.shell_build)
                .with_context(|| {
                    format!("this release has no build {} of rtl", self.shell_build)
                })?,
            None => bail!("there is no tool flow for the shell {:?}", self.shell),
        };
        let kernels = program::kernels(&self.file, "", &[])?;
        let batch = Batch::compiled(&kernels, Packing::OneImage, geometry, flow, None)?;
        fs::create_dir_all(&self.out)
            .with_context(|| format!("cannot make {}", self.out.display()))?;

        let cache = Config::load()?.cache;
        let _turn = cache.as_ref().filter(|_| !self.at_once).map(wait_for_turn).transpose()?;
        let mut images = batch.build(cache.as_ref(), CheckOptions::default(), &|_, _| {})?;
        if let Some(flow) = flow {
            // Another program may have asked for the same image, and the tools work in its folder.
            let lock = File::open(&self.out)?;
            lock.lock()?;
            let vendor = VendorBuild::new(flow, self.out.join("work"), 1);
            images = batch.build_with_vendor(&vendor, images, &|_, _| {});
        }
        Ok(built::write(&self.out, images.pop().context("there is no image")??)?)
    }
}

/// A program may ask for many images at once. Each build holds one of a few locks, so that the others wait.
fn wait_for_turn(cache: &Cache) -> Result<File> {
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    let number = process::id() as usize % cores.div_ceil(CORES_PER_BUILD);
    let path = cache.builds().join(format!("synthesis-{number}.lock"));
    let take = || {
        fs::create_dir_all(cache.builds())?;
        let file = File::create(&path)?;
        file.lock().map(|()| file)
    };
    take().with_context(|| format!("cannot lock {}", path.display()))
}

/// This process inherits the driver's blocked signals. It may also inherit an ignored `SIGCHLD` from the
/// application, which would hide the exit status of each tool.
#[expect(unsafe_code)]
fn restore_signals() {
    // SAFETY: zeros are an empty set of signals, the old mask may be null, and no handler is installed.
    unsafe {
        let none = std::mem::zeroed();
        libc::pthread_sigmask(libc::SIG_SETMASK, &none, std::ptr::null_mut());
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
    }
}
