//! The programs that `almacl build` publishes with the images of their kernels, so that their users need no clang.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use almacl::recording::{RecordedBuild, RecordedSource, Recording};
use almacl_compiler::Program;
use almacl_compiler::abi::KernelKey;
use almacl_compiler::ir::Kernel;
use almacl_compiler::verilog::{Design, Target};
use anyhow::{Result, anyhow, ensure};
use bitstream_db::{BitstreamEntry, Digest, PublishedProgram};

use crate::program;

pub struct Prebuilt {
    builds: Vec<RecordedBuild>,
    /// The kernels that get hardware. Neighbours are used together.
    pub kernels: Vec<Kernel>,
}

impl Prebuilt {
    /// Takes the kernels of one file, or those of them that are named.
    pub fn of_file(path: &Path, options: &str, names: &[String]) -> Result<Self> {
        let build = program::build_for_publishing(path, options)?;
        let kernels = program::select(path, build.program.kernels().to_vec(), names)?;
        Ok(Self { builds: vec![build], kernels })
    }

    /// Takes the kernels that a recorded program launched, or else those that are named. A kernel that cannot become
    /// hardware for `target` is left to the CPU, as it would be by the driver.
    pub fn of_recording(folder: &Path, names: &[String], target: Target) -> Result<Self> {
        let Recording { builds, launched } = Recording::read(folder).map_err(|why| anyhow!(why))?;
        let path = folder.display();
        ensure!(
            !builds.is_empty(),
            "{path} holds no program that was built for a board; `almacl run --record {path} -- PROGRAM` records one"
        );
        let all = builds.iter().flat_map(|build| build.program.kernels());
        let mut kernels = Vec::new();
        if names.is_empty() {
            let by_key: HashMap<_, _> = all.map(|it| (KernelKey::of(it).name(), it)).collect();
            kernels.extend(launched.iter().filter_map(|name| Some((*by_key.get(name)?).clone())));
            ensure!(
                !kernels.is_empty(),
                "{path} holds no launch on a board; name the kernels to build"
            );
        } else {
            kernels = program::select(folder, all.cloned().collect(), names)?;
        }
        kernels.retain(|kernel| {
            let name = kernel.name.escape_debug();
            let warn =
                |why: &_| log::warn!("the kernel {name} gets no image, and runs on the CPU: {why}");
            Design::new(kernel, target).inspect_err(warn).is_ok()
        });
        ensure!(!kernels.is_empty(), "none of the kernels in {path} can become hardware");
        Ok(Self { builds, kernels })
    }

    /// Gives each image the programs that have one of its kernels. A program needs to be found even if none of its
    /// kernels has an image, so the first image also gets all the others.
    pub fn add_to(&self, images: &mut [BitstreamEntry<Vec<u8>>], includes_source: bool) {
        for RecordedBuild { program, source } in &self.builds {
            let Some(source) = source else { continue };
            let fingerprint = match &source.fingerprint {
                Ok(fingerprint) => *fingerprint,
                Err(why) => {
                    log::warn!(
                        "users need the same clang to build {}, since {why}",
                        describe(program)
                    );
                    continue;
                }
            };
            let published = PublishedProgram {
                fingerprint,
                binary: program.clone().without_folders().to_binary(),
                source: includes_source.then(|| listing(source)),
            };
            let names: HashSet<_> =
                program.kernels().iter().map(|it| KernelKey::of(it).name()).collect();
            let has_kernel =
                |image: &BitstreamEntry<_>| image.kernels.iter().any(|it| names.contains(&it.name));
            let has_no_image = !images.iter().any(has_kernel);
            for (index, image) in images.iter_mut().enumerate() {
                if has_kernel(image) || (has_no_image && index == 0) {
                    image.programs.push(published.clone());
                }
            }
        }
        images.iter_mut().for_each(rename);
    }
}

/// An image's name covers its sources. Otherwise an image of the same kernels from another source would be a new
/// version of this one, and the users of this source would lose its program.
fn rename(image: &mut BitstreamEntry<Vec<u8>>) {
    if image.programs.is_empty() {
        return;
    }
    let sources = String::from_iter(image.programs.iter().map(|it| it.fingerprint.to_string()));
    image.name += &format!("-{:.16}", Digest::of(sources.as_bytes()));
}

/// The text that `--include-source` publishes.
fn listing(source: &RecordedSource) -> Vec<u8> {
    let options = format!("// Built with the options {:?}.\n", source.options);
    [options.as_bytes(), &source.text, b"\n", &source.included].concat()
}

fn describe(program: &Program) -> String {
    match program.kernels().first() {
        Some(kernel) => format!("the source of {}", kernel.name.escape_debug()),
        None => "a source that is linked with others".to_owned(),
    }
}
