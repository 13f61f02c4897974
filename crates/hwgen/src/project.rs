//! One image's complete sources, and its build for the rtl board.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use almacl::boards::rtl::CLOCK_MHZ;
use almacl::boards::rtl::image::{Bundle, Geometry};
use almacl_compiler::ir::Kernel;
use anyhow::{Context, Result, ensure};
use bitstream_db::{About, BitstreamEntry, Digest, RegionFiles, Served, files};
use semver::Version;

use crate::assembly::Assembly;
use crate::check::{CaseName, CheckOptions, KernelUnderTest};
use crate::compiled::{self, CompiledBitstream, CompiledKernel};
use crate::design::{Datapath, Design, LOCAL_START};
use crate::progress::Progress;
use crate::sources::{self, Source};
use crate::testbench::BuiltBitstream;
use crate::top;
use crate::verilator::{self, Toolchain, Tracing};

/// An index takes 1000 bytes of text, and a character has up to four.
const MAX_SIGNATURE_CHARACTERS: usize = 250;

/// Everything that a tool needs to build one image.
pub struct Project {
    name: String,
    contents: Contents,
    /// The RTL, in the order for a tool to read it.
    sources: Vec<Source>,
    /// A hash of the RTL. The accelerator shows it in its registers, so that a load can be verified.
    image_id: String,
}

enum Contents {
    Datapaths(Box<Design>),
    Compiled(Vec<CompiledKernel>),
}

impl Project {
    pub fn new(design: Design) -> Result<Self> {
        let Assembly { mut sources, instances } = Assembly::new(&design)?;
        // The generated modules contain the id, so they are hashed with 0 in its place.
        let digest = verilator::digest(&(&sources, top::modules(&design, &instances, "0")?));
        let image_id = format!("{digest:.32}");
        sources.extend(top::modules(&design, &instances, &image_id)?);

        let mut names = HashSet::new();
        for Source { name, .. } in &sources {
            ensure!(names.insert(name), "two source files are named {name}");
        }
        Ok(Self {
            name: design.manifest.name.clone(),
            contents: Contents::Datapaths(Box::new(design)),
            sources,
            image_id,
        })
    }

    pub fn compiled(image: CompiledBitstream) -> Self {
        let CompiledBitstream { name, kernels, sources, image_id } = image;
        Self { name, contents: Contents::Compiled(kernels), sources, image_id }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn image_id(&self) -> &str {
        &self.image_id
    }

    /// How much of its window the accelerator uses. It is 64 KiB unless it keeps large buffers on chip.
    pub fn window_size(&self) -> u64 {
        let on_chip = match &self.contents {
            Contents::Datapaths(design) => design.on_chip,
            Contents::Compiled(_) => None,
        };
        2 * on_chip.unwrap_or(0).max(LOCAL_START)
    }

    /// Writes the project to `folder`. `wrappers` are further modules, which go around the region.
    pub fn emit(&self, folder: &Path, wrappers: &[Source]) -> Result<()> {
        sources::write_with_list(folder, &[&self.sources, wrappers].concat())?;
        files::replace(&folder.join("image-id.txt"), self.image_id.as_bytes())?;
        Ok(())
    }

    /// Compiles the image for the rtl board, unless the cache has it.
    fn compile(
        &self,
        tools: &Toolchain,
        geometry: Geometry,
        waves: Option<&Path>,
        report: &dyn Fn(Progress),
    ) -> Result<Vec<u8>> {
        report(Progress::Compiling);
        let is_compiled = matches!(self.contents, Contents::Compiled(_));
        let tracing = if is_compiled && waves.is_none() { Tracing::Pins } else { Tracing::All };
        let show: &dyn Fn(&str) = &|warnings| report(Progress::ToolOutput(warnings));
        let on_warnings = self.has_foreign_sources().then_some(show);
        let region = tools.region(&self.sources, geometry.width, tracing, on_warnings)?;
        let simulator = tools.simulator(geometry)?;
        let shell_build = geometry.shell_build();
        Ok(Bundle { shell_build: shell_build.as_bytes(), simulator: &simulator, region: &region }
            .pack())
    }

    /// Whether any of its RTL is not almacl's own.
    fn has_foreign_sources(&self) -> bool {
        matches!(&self.contents, Contents::Datapaths(design) if design.manifest.folder.is_some())
    }

    /// Runs one case of a datapath's check. Returns `false` if the image has no datapath of that kernel.
    pub fn check_case(
        &self,
        tools: &Toolchain,
        geometry: Geometry,
        waves: Option<&Path>,
        case: &CaseName,
        report: &dyn Fn(Progress),
    ) -> Result<bool> {
        let Contents::Datapaths(design) = &self.contents else { return Ok(false) };
        let mut datapaths = design.datapaths.iter();
        let Some(datapath) = datapaths.find(|it| it.kernel.description.answers_to(&case.kernel))
        else {
            return Ok(false);
        };
        let outcome = self.compile(tools, geometry, waves, report).and_then(|file| {
            let built = BuiltBitstream { geometry, file: &file, image_id: &self.image_id, waves };
            let outcome =
                KernelUnderTest { design, datapath, built, report }.check_case(case.number);
            outcome.with_context(|| format!("{} failed its check", case.kernel))
        });
        report(Progress::Simulated { passed: outcome.is_ok() });
        outcome.map(|()| true)
    }

    /// Compiles the image for the rtl board, checks each kernel and measures its speed. Steps whose
    /// inputs have not changed come from the cache.
    pub fn build(
        &self,
        tools: &Toolchain,
        geometry: Geometry,
        options: CheckOptions,
        report: &dyn Fn(Progress),
    ) -> Result<BitstreamEntry<Vec<u8>>> {
        let waves = options.waves;
        let file = self.compile(tools, geometry, waves, report)?;
        let built = BuiltBitstream { geometry, file: &file, image_id: &self.image_id, waves };

        let notes =
            format!("Simulated. Its speed is counted in cycles, at a nominal {CLOCK_MHZ} MHz.");
        let mut about = About {
            notes: Some(notes),
            properties: BTreeMap::from([
                (About::IMAGE_ID.to_owned(), self.image_id.clone()),
                (About::CLOCK_MHZ.to_owned(), CLOCK_MHZ.to_string()),
            ]),
            ..About::default()
        };
        // Somebody else's datapath may have a memory that its reset does not clear.
        if !self.has_foreign_sources() {
            about.properties.insert(About::KEEPS_NO_DATA.to_owned(), true.to_string());
        }
        let kernels = match &self.contents {
            Contents::Datapaths(design) => {
                check_datapaths(design, built, options.is_quick, tools, &mut about, report)?
            }
            Contents::Compiled(kernels) => {
                check_compiled(kernels, built, tools, &mut about, report)?
            }
        };
        Ok(BitstreamEntry {
            name: self.name.clone(),
            version: Version::new(1, 0, 0),
            shell_build: geometry.shell_build(),
            bitstream: RegionFiles::Relocatable(file),
            firmware: None,
            kernels,
            about,
            programs: Vec::new(),
            yanked: None,
        })
    }
}

/// Checks and times each datapath, and gives their database entries.
fn check_datapaths(
    design: &Design,
    built: BuiltBitstream,
    is_quick: bool,
    tools: &Toolchain,
    about: &mut About,
    report: &dyn Fn(Progress),
) -> Result<Vec<Served>> {
    about.licence = design.manifest.licence.clone();
    let mut kernels = Vec::new();
    let digest = Digest::of(built.file);
    for datapath in &design.datapaths {
        let description = &datapath.kernel.description;
        let cache_key = (digest, description, env!("CARGO_PKG_VERSION"));
        let under_test = KernelUnderTest { design, datapath, built, report };
        let check = || {
            report(Progress::Checking { kernel: &description.name });
            let outcome = under_test.check(is_quick);
            outcome.with_context(|| format!("{} failed its check", description.name))
        };
        if is_quick {
            check()?;
            about.notes = Some("Simulated. It has had only the quick check.".to_owned());
            kernels.push(database_entry(datapath, None));
            continue;
        }
        // A reference model can change in ways that the cache key does not show, and waveforms
        // come only from a real run.
        if datapath.entry.new.is_some() || built.waves.is_some() {
            check()?;
        } else {
            tools.cached(&("check", cache_key), || check().map(|()| Vec::new()))?;
        }
        let cycles = tools.cached(&("speed", cache_key), || {
            Ok(format!("{:.4}", under_test.cycles_per_item()?).into_bytes())
        })?;
        let cycles = String::from_utf8(cycles)?;
        kernels.push(database_entry(datapath, Some(cycles.parse()?)));
        about.properties.insert(About::cycles_per_item(&description.name), cycles);
    }
    Ok(kernels)
}

/// Compares each compiled kernel with the interpreter, and gives their database entries.
fn check_compiled(
    kernels: &[CompiledKernel],
    built: BuiltBitstream,
    tools: &Toolchain,
    about: &mut About,
    report: &dyn Fn(Progress),
) -> Result<Vec<Served>> {
    let mut entries = Vec::new();
    let digest = Digest::of(built.file);
    for CompiledKernel { kernel, key, report: estimate, built_in } in kernels {
        if let Some(built_in) = built_in {
            let served = check_built_in(built_in, built, tools, about, report)?;
            entries.push(Served { compiled_as: Some(key.name()), ..served });
            continue;
        }
        let (name, source_name) = (key.name(), kernel.name.escape_debug().to_string());
        let check = || {
            report(Progress::Checking { kernel: &source_name });
            let compared = compiled::check(&mut built.start_for_check(&name)?, kernel)
                .with_context(|| format!("{source_name} differs from the interpreter"))?;
            Ok(compared.to_string().into_bytes())
        };
        let cache_key = ("check", digest, &name, env!("CARGO_PKG_VERSION"));
        let compared =
            if built.waves.is_some() { check()? } else { tools.cached(&cache_key, check)? };
        let summary = format!(
            "{source_name}: {} lane{}, about {} LUTs, {} launches compared with the interpreter",
            estimate.lanes,
            if estimate.lanes == 1 { "" } else { "s" },
            estimate.luts,
            String::from_utf8(compared)?
        );
        about.properties.insert(name.clone(), summary);
        // The speed of a kernel with a loop depends on its arguments.
        let items_per_second =
            estimate.per_iteration_of.is_none().then(|| items_per_second(estimate.cycles_per_item));
        let signature = Some(signature(kernel));
        entries.push(Served { items_per_second, signature, ..Served::new(&name) });
    }
    Ok(entries)
}

/// Checks and times the generated hardware of a registry kernel, and gives its database entry.
fn check_built_in(
    kernel: &almacl_kernels::Kernel,
    built: BuiltBitstream,
    tools: &Toolchain,
    about: &mut About,
    report: &dyn Fn(Progress),
) -> Result<Served> {
    let name = &kernel.description.name;
    let check = || {
        report(Progress::Checking { kernel: name });
        let outcome = compiled::built_in::check(&mut built.start_for_check(name)?, kernel);
        outcome.with_context(|| format!("{name} failed its check"))?;
        let cycles = compiled::built_in::cycles_per_item(&mut built.start_for_timing()?, kernel)?;
        Ok(format!("{cycles:.4}").into_bytes())
    };
    let cache_key =
        ("check", Digest::of(built.file), &kernel.description, env!("CARGO_PKG_VERSION"));
    let cycles = if built.waves.is_some() { check()? } else { tools.cached(&cache_key, check)? };
    let cycles = String::from_utf8(cycles)?;
    let speed = items_per_second(cycles.parse()?);
    about.properties.insert(About::cycles_per_item(name), cycles);
    Ok(Served { items_per_second: Some(speed), ..Served::new(name) })
}

/// A kernel's name and parameters, cut to what an index takes.
fn signature(kernel: &Kernel) -> String {
    let parameters = kernel.parameters.iter().map(|it| format!("{} {}", it.type_name, it.name));
    let text = format!("{}({})", kernel.name, parameters.collect::<Vec<_>>().join(", "));
    text.escape_debug().take(MAX_SIGNATURE_CHARACTERS).collect()
}

fn items_per_second(cycles_per_item: f64) -> u64 {
    (f64::from(CLOCK_MHZ) * 1e6 / cycles_per_item) as u64
}

/// What the database says of one kernel. A kernel that is not in the registry carries its description.
fn database_entry(datapath: &Datapath, cycles_per_item: Option<f64>) -> Served {
    let description = &datapath.kernel.description;
    Served {
        limits: datapath.limits(),
        items_per_second: cycles_per_item.map(items_per_second),
        description: datapath.entry.new.is_some().then(|| datapath.kernel.to_entry(false)),
        ..Served::new(&description.name)
    }
}
