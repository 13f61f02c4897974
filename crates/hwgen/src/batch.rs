//! A set of images that are built together.

use std::num::NonZero;
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use almacl::boards::regions;
use almacl::boards::rtl::image::Geometry;
use almacl_compiler::ir::Kernel;
use almacl_compiler::verilog::Target;
use almacl_kernels::alias;
use anyhow::{Context, Result, bail};
use bitstream_db::{BitstreamEntry, Cache};

use crate::area::{self, Fitted};
use crate::check::{CaseName, CheckOptions};
use crate::choice::{Choice, Group};
use crate::compiled::{CompiledBitstream, Packing};
use crate::flow::Flow;
use crate::manifest::Manifest;
use crate::progress::{OnProgress, Progress};
use crate::project::Project;
use crate::vendor::VendorBuild;
use crate::verilator::Toolchain;
use crate::{bundle, registry, sources};

/// The images to build, each with its sources already generated.
pub struct Batch {
    projects: Vec<Project>,
    geometry: Geometry,
    notes: Vec<String>,
}

impl Batch {
    /// Prepares the chosen images. With `vendor`, each gets no more lanes than fit its card.
    pub fn new(choice: Choice, geometry: Geometry, vendor: Option<&VendorBuild>) -> Result<Self> {
        let (manifests, compiled) = manifests_and_programs(choice)?;
        let mut projects = Vec::new();
        let mut notes = Vec::new();
        for mut manifest in manifests {
            for entry in &mut manifest.kernels {
                entry.lanes = entry.lanes.min(choice.most_lanes.unwrap_or(usize::MAX));
            }
            let name = manifest.name.clone();
            let context = || format!("the image {name}");
            let Fitted { design, is_narrowed } =
                area::fit(manifest, geometry.width, vendor.map(VendorBuild::region))
                    .with_context(context)?;
            if is_narrowed {
                let lanes = design.most(|datapath| datapath.lanes);
                notes.push(format!("{name}: its lanes are lowered to {lanes}, to fit the region"));
            }
            projects.push(Project::new(design).with_context(context)?);
        }
        let target = target(geometry, vendor.map(VendorBuild::flow), choice.most_lanes);
        for (name, kernels) in compiled {
            let image = CompiledBitstream::of_built_in(&name, &kernels, target);
            projects.push(Project::compiled(image.with_context(|| format!("the image {name}"))?));
        }
        Ok(Self { projects, geometry, notes })
    }

    /// Prepares images for compiled kernels. `flow` is that of a card's shell, or `None` for the rtl
    /// board.
    pub fn compiled(
        kernels: &[Kernel],
        packing: Packing,
        geometry: Geometry,
        flow: Option<&Flow>,
        most_lanes: Option<usize>,
    ) -> Result<Self> {
        let images = CompiledBitstream::plan(kernels, target(geometry, flow, most_lanes), packing)?;
        Ok(Self {
            projects: images.into_iter().map(Project::compiled).collect(),
            geometry,
            notes: Vec::new(),
        })
    }

    /// A line for each image that has lost lanes in order to fit.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    pub fn image_count(&self) -> usize {
        self.projects.len()
    }

    /// Writes each image's sources, and the shell's sources, to subfolders of `folder`.
    pub fn emit(&self, folder: &Path) -> Result<()> {
        for project in &self.projects {
            project.emit(&folder.join(project.name()), &[])?;
        }
        sources::write_with_list(&folder.join(sources::SHELL_FOLDER), &sources::shell())
    }

    /// Writes each image's project for a vendor's tools, without running them.
    pub fn emit_for_vendor(&self, vendor: &VendorBuild) -> Result<()> {
        for project in &self.projects {
            vendor.emit(project)?;
        }
        Ok(())
    }

    /// Builds and checks the images for the rtl board, on every core. It returns a result for each
    /// image, in order, since one image's failure does not stop the others.
    pub fn build(
        &self,
        cache: Option<&Cache>,
        options: CheckOptions,
        on_progress: OnProgress,
    ) -> Result<Vec<Result<BitstreamEntry<Vec<u8>>>>> {
        let tools = toolchain(cache)?;
        let results: Vec<_> = self.projects.iter().map(|_| OnceLock::new()).collect();
        let next_index = AtomicUsize::new(0);
        let worker = || {
            loop {
                let index = next_index.fetch_add(1, Ordering::Relaxed);
                let Some(project) = self.projects.get(index) else { break };
                let report = |progress: Progress| on_progress(project.name(), progress);
                let image = project.build(&tools, self.geometry, options, &report);
                report(Progress::Simulated { passed: image.is_ok() });
                results[index]
                    .get_or_init(|| image.with_context(|| format!("the image {}", project.name())));
            }
        };
        thread::scope(|scope| {
            for _ in 0..thread::available_parallelism().map_or(1, NonZero::get) {
                scope.spawn(worker);
            }
        });
        Ok(results.into_iter().filter_map(OnceLock::into_inner).collect())
    }

    /// Runs only one case of one kernel's check. `waves` is a folder for its waveforms.
    pub fn check_case(
        &self,
        cache: Option<&Cache>,
        waves: Option<&Path>,
        case: &CaseName,
        on_progress: OnProgress,
    ) -> Result<()> {
        let tools = toolchain(cache)?;
        for project in &self.projects {
            let report = |progress: Progress| on_progress(project.name(), progress);
            if project.check_case(&tools, self.geometry, waves, case, &report)? {
                return Ok(());
            }
        }
        bail!("none of these images has a datapath or a core for {:?}", case.kernel)
    }

    /// Runs a vendor's tools on each image that has passed in simulation, one after another.
    /// `simulated` is what [`Self::build`] returned.
    pub fn build_with_vendor(
        &self,
        vendor: &VendorBuild,
        simulated: Vec<Result<BitstreamEntry<Vec<u8>>>>,
        on_progress: OnProgress,
    ) -> Vec<Result<BitstreamEntry<Vec<u8>>>> {
        let mut results = Vec::new();
        for (project, simulated) in self.projects.iter().zip(simulated) {
            results.push(simulated.and_then(|image| {
                let built = vendor.build(project, image, on_progress);
                built.with_context(|| format!("the image {}", project.name()))
            }));
        }
        results
    }
}

fn target(geometry: Geometry, flow: Option<&Flow>, most_lanes: Option<usize>) -> Target {
    let region = regions::target(geometry, flow.map(|flow| &flow.region));
    most_lanes.map_or(region, |lanes| Target { most_lanes: lanes as u32, ..region })
}

/// The chosen images that have datapaths, and those whose hardware comes from OpenCL C.
fn manifests_and_programs(choice: Choice) -> Result<(Vec<Manifest>, Vec<Group>)> {
    if !choice.manifests.is_empty() {
        let read: Vec<_> =
            choice.manifests.iter().map(|path| Manifest::read(path)).collect::<Result<_>>()?;
        if choice.kernels.is_empty() {
            return Ok((read, Vec::new()));
        }
        let singles = choice.kernels.iter().map(|name| single_kernel_manifest(&read, name));
        return Ok((singles.collect::<Result<_>>()?, Vec::new()));
    }
    let own = Manifest::built_in()?;
    let (mut manifests, mut programs) = (Vec::new(), Vec::new());
    for (name, kernels) in choice.of_registry()? {
        let first = &kernels[0].description.name;
        let is_program = kernels[0].program().is_some();
        if let Some(other) = kernels.iter().find(|it| it.program().is_some() != is_program) {
            bail!(
                "{first} and {} cannot share an image, since only one is made from OpenCL C",
                other.description.name
            );
        }
        if is_program {
            // Like the other images, one with a single kernel is named after that.
            programs.push((if kernels.len() == 1 { first.clone() } else { name }, kernels));
        } else if choice.bundle.is_some() {
            let parts = kernels.iter().map(|it| single_kernel_manifest(&own, &it.description.name));
            manifests.extend(bundle::join(&name, parts.collect::<Result<_>>()?));
        } else if name == *first {
            manifests.push(single_kernel_manifest(&own, first)?);
        } else {
            let is_member = |name: &str| kernels.iter().any(|it| it.description.name == name);
            let of_family = own.iter().filter(|it| it.kernels.iter().any(|it| is_member(&it.name)));
            manifests.extend(of_family.cloned());
        }
    }
    Ok((manifests, programs))
}

fn toolchain(cache: Option<&Cache>) -> Result<Toolchain> {
    let cache =
        cache.context("this user has no home folder to keep builds in; set ALMACL_CACHE")?;
    Toolchain::find(&cache.builds())
}

/// Finds the kernel `name` in `manifests`, and returns the manifest of an image with only that kernel.
fn single_kernel_manifest(manifests: &[Manifest], name: &str) -> Result<Manifest> {
    for manifest in manifests {
        for entry in &manifest.kernels {
            if entry.name == name || alias(&entry.name) == name {
                let mut single = manifest.clone();
                single.name = entry.name.clone();
                single.kernels = vec![entry.clone()];
                return Ok(single);
            }
        }
    }
    // A name that is not even in the registry gets the error that lists the kernels.
    registry::kernel(name)?;
    bail!("no manifest has the kernel {name}")
}
