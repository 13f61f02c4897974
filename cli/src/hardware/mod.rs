//! Images from almaif-rtl/ and from users' datapaths. `docs/hardware.md` describes what they hold.

mod check;
mod design;
mod firmware;
pub mod flow;
mod isa;
mod manifest;
#[cfg(test)]
mod packages;
mod project;
mod reference;
mod sources;
pub mod starter;
mod top;
mod verilator;

use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use almacl::boards::rtl::image::Geometry;
use almacl_kernels::alias;
use anyhow::{Context, Result};
use bitstream_db::{Cache, Image};
use design::Design;
use flow::VendorBuild;
use indicatif::{MultiProgress, ProgressBar};
use manifest::Manifest;
use project::Project;
use verilator::Toolchain;

use crate::{images, text};

/// The images to make.
pub struct Batch {
    projects: Vec<Project>,
    geometry: Geometry,
}

impl Batch {
    /// An image for each manifest, or else for each of almacl's. With `kernels`, one for each of those.
    pub fn new(paths: &[PathBuf], kernels: &[String], geometry: Geometry) -> Result<Self> {
        let mut manifests = if paths.is_empty() {
            Manifest::built_in()?
        } else {
            paths.iter().map(|path| Manifest::read(path)).collect::<Result<_>>()?
        };
        if !kernels.is_empty() {
            manifests = kernels
                .iter()
                .map(|name| single_kernel_manifest(&manifests, name))
                .collect::<Result<_>>()?;
        }
        let project = |manifest: Manifest| {
            let name = manifest.name.clone();
            Design::new(manifest, geometry.width)
                .and_then(Project::new)
                .with_context(|| format!("the image {name}"))
        };
        Ok(Self { projects: manifests.into_iter().map(project).collect::<Result<_>>()?, geometry })
    }

    /// Writes each image's sources and firmware, and the shell's sources, to folders of their own.
    pub fn emit(&self, folder: &Path) -> Result<usize> {
        self.projects.iter().try_for_each(|project| {
            project.emit(&folder.join(&project.design.manifest.name), &[])
        })?;
        project::emit_sources(&folder.join("almaif_shell"), &sources::shell())?;
        Ok(self.projects.len())
    }

    /// Writes each image's project for a vendor's tools.
    pub fn emit_for_vendor(&self, vendor: &VendorBuild) -> Result<usize> {
        self.projects.iter().try_for_each(|project| vendor.emit(project).map(drop))?;
        Ok(self.projects.len())
    }

    /// Gives the images that have passed in simulation to a vendor's tools, one after another.
    pub fn build_with_vendor(
        &self,
        vendor: &VendorBuild,
        simulated: Vec<Result<Image<Vec<u8>>>>,
    ) -> Vec<Result<Image<Vec<u8>>>> {
        let build = |(project, image): (&Project, Result<_>)| {
            vendor
                .build(project, image?)
                .with_context(|| format!("the image {}", project.design.manifest.name))
        };
        self.projects.iter().zip(simulated).map(build).collect()
    }

    /// Builds for the rtl board, on every core. One image's failure does not stop the others.
    pub fn build(
        &self,
        cache: Option<&Cache>,
        waves: Option<&Path>,
    ) -> Result<Vec<Result<Image<Vec<u8>>>>> {
        let store = cache
            .context("this user has no home folder to keep builds in; set ALMACL_CACHE")?
            .builds();
        let (tools, bars) = (Toolchain::find(&store)?, MultiProgress::new());
        let (waiting, built) =
            (Mutex::new(self.projects.iter().enumerate()), Mutex::new(Vec::new()));
        let next = || waiting.lock().ok()?.next();
        let work = || {
            while let Some((index, project)) = next() {
                let (name, start) = (&project.design.manifest.name, Instant::now());
                let bar = bars.add(
                    text::progress(ProgressBar::no_length(), "{spinner} {prefix}: {msg} {elapsed}")
                        .with_prefix(name.clone()),
                );
                bar.enable_steady_tick(Duration::from_millis(200));
                let image = project
                    .build(&tools, self.geometry, waves, &|step| bar.set_message(step.to_owned()));
                drop(bar);
                if let Ok(mut built) = built.lock() {
                    let outcome = if image.is_ok() { "passed" } else { "FAILED" };
                    bars.suspend(|| {
                        eprintln!(
                            "[{}/{}] {name} {outcome} in {:.0} s",
                            built.len() + 1,
                            self.projects.len(),
                            start.elapsed().as_secs_f64()
                        )
                    });
                    built.push((index, image.with_context(|| format!("the image {name}"))));
                }
            }
        };
        thread::scope(|scope| {
            (0..thread::available_parallelism().map_or(1, NonZero::get))
                .for_each(|_| drop(scope.spawn(work)))
        });
        let mut built = built.into_inner().unwrap_or_default();
        built.sort_by_key(|(index, _)| *index);
        Ok(built.into_iter().map(|(_, image)| image).collect())
    }
}

/// The manifest of an image with only this kernel.
fn single_kernel_manifest(manifests: &[Manifest], name: &str) -> Result<Manifest> {
    for manifest in manifests {
        if let Some(entry) = manifest
            .kernels
            .iter()
            .find(|entry| [entry.name.clone(), alias(&entry.name)].contains(&name.to_owned()))
        {
            let mut single_kernel_manifest = manifest.clone();
            (single_kernel_manifest.name, single_kernel_manifest.kernels) =
                (entry.name.clone(), vec![entry.clone()]);
            return Ok(single_kernel_manifest);
        }
    }
    images::kernel(name)?;
    anyhow::bail!("no manifest has the kernel {name}")
}
