//! `almacl build`, which builds images and publishes them, and `almacl new`, which starts a kernel.

use std::io::Write;
use std::path::{Path, PathBuf};

use almacl::boards::regions;
use almacl::boards::rtl::image::{self as rtl, Geometry};
use almacl::boards::virtual_board::image as virtual_board;
use almacl::config::Config;
use almacl_hwgen::{
    Batch, CaseName, CheckOptions, Choice, Flow, Packing, Progress, VendorBuild, litex, starter,
};
use anyhow::{Context, Result, bail, ensure};
use bitstream_db::publish::Publisher;
use bitstream_db::{About, BitstreamEntry, Served};
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use semver::Version;

use crate::build_progress::BuildProgress;
use crate::db::{Dropping, Signing, publish_images};
use crate::prebuilt::Prebuilt;
use crate::{shells, text};

const LANES: [(&str, usize); 5] = [("1", 1), ("2", 2), ("4", 4), ("8", 8), ("16", 16)];

#[derive(Args)]
#[command(mut_arg("key", |key| key.required(false).required_unless_present_any(["emit", "case"])))]
pub struct Build {
    /// The shell to build for: virtual, rtl, xilinx_u280_gen3x16_xdma_1 (and with _hw_emu), xdma-u200,
    /// aws-f2, pynq-z1, a10gx, or a LiteX board such as colorlight-i9
    #[arg(long, value_name = "NAME")]
    shell: String,
    /// The database: a folder, or an http://, https:// or s3:// URL
    #[arg(long, required_unless_present_any = ["emit", "case"])]
    db: Option<String>,
    #[command(flatten)]
    signing: Option<Signing>,
    /// The images' version [default: 1.0.0, and for an image that has changed, the next patch]
    #[arg(long, value_parser = text::parse_version)]
    version: Option<Version>,
    /// Build an image for each of these kernels, rather than one for each family
    #[arg(value_name = "KERNEL")]
    kernels: Vec<String>,
    /// Build only the images of these families of kernels
    #[arg(long = "family", value_name = "NAME", value_delimiter = ',', conflicts_with_all = ["manifests", "programs"])]
    families: Vec<String>,
    /// Build one image of this name with all the kernels, or with none named, one of almacl's bundles
    #[arg(long, value_name = "NAME", conflicts_with_all = ["families", "manifests", "programs"])]
    bundle: Option<String>,
    /// Build this manifest, or the image.toml in this folder, rather than almacl's own
    #[arg(long = "manifest", value_name = "PATH")]
    manifests: Vec<PathBuf>,
    #[command(flatten)]
    dropping: Dropping,
    // This must be last, since its heading in the help applies to every later option.
    #[command(flatten)]
    hardware: Hardware,
}

#[derive(Args)]
#[command(next_help_heading = "For every shell but virtual")]
struct Hardware {
    /// Build the kernels in this file of OpenCL C or SPIR-V, or those of them that are named
    #[arg(long, value_name = "FILE", conflicts_with = "manifests", group = "programs")]
    source: Option<PathBuf>,
    /// Build the kernels that a program launched under `almacl run --record DIR`, or those of its kernels that are named
    #[arg(long, value_name = "DIR", conflicts_with = "manifests", group = "programs")]
    recorded: Option<PathBuf>,
    /// Publish the OpenCL C too, and not only the compiled code
    #[arg(long, requires = "programs")]
    include_source: bool,
    /// The build options that programs give for that source, such as "-DN=128"
    #[arg(long, value_name = "TEXT", requires = "source", allow_hyphen_values = true)]
    options: Option<String>,
    /// Give no kernel more lanes than this, or more copies of a loop's body [default: as many as help and fit]
    #[arg(long, value_parser = one_of(LANES))]
    lanes: Option<usize>,
    /// For rtl: the memory bus's bits [default: 512]
    #[arg(long, value_parser = one_of(Geometry::WIDTHS))]
    width: Option<usize>,
    /// For rtl: the shell's memory channels [default: 1]
    #[arg(long, value_parser = one_of(Geometry::CHANNELS))]
    channels: Option<usize>,
    /// For an Alveo card: how many accelerators an image has, each with its own banks [default: 1]
    #[arg(long, value_parser = clap::value_parser!(u8).range(1..=8))]
    instances: Option<u8>,
    /// For a LiteX board: install LiteX, Yosys and nextpnr from PyPI into the cache, unless they are there
    #[arg(long, conflicts_with = "emit")]
    install_tools: bool,
    /// Where a vendor's tools work, and keep what they have built [default: almacl-build/SHELL]
    #[arg(long, value_name = "DIR")]
    work: Option<PathBuf>,
    /// Write the checks' waveforms to this folder
    #[arg(long, value_name = "DIR")]
    waves: Option<PathBuf>,
    /// For rtl: check each datapath on only a few small cases, and do not time it
    #[arg(long, conflicts_with_all = ["programs", "emit"])]
    quick: bool,
    /// Only run this case of a kernel's check, as a failure names it, and publish nothing
    #[arg(long, value_name = "KERNEL:N", value_parser = case_name, conflicts_with_all = ["programs", "emit", "quick"])]
    case: Option<CaseName>,
    /// Only write each image's project to this folder
    #[arg(long, value_name = "DIR", conflicts_with_all = ["db", "waves", "work"])]
    emit: Option<PathBuf>,
}

impl Build {
    pub fn run(&self, out: &mut impl Write) -> Result<()> {
        let flow = Flow::named(&self.shell);
        let shell = flow.map_or(self.shell.as_str(), |flow| flow.region.shell);
        self.hardware.check_for(shell, flow)?;
        let vendor = flow.map(|flow| self.hardware.vendor_build(flow));
        let prebuilt = self.hardware.prebuilt(&self.kernels, flow)?;
        let geometry = self.hardware.geometry(flow);
        let choice = Choice {
            manifests: &self.manifests,
            kernels: &self.kernels,
            families: &self.families,
            bundle: self.bundle.as_deref(),
            most_lanes: self.hardware.lanes,
        };
        let batch = match &prebuilt {
            Some(prebuilt) => Some(Batch::compiled(
                &prebuilt.kernels,
                Packing::FullSpeed,
                geometry,
                flow,
                self.hardware.lanes,
            )?),
            None if shell == virtual_board::SHELL => None,
            None => Some(Batch::new(choice, geometry, vendor.as_ref())?),
        };
        for note in batch.iter().flat_map(Batch::notes) {
            writeln!(out, "{note}")?;
        }
        if let (Some(batch), Some(folder)) = (&batch, &self.hardware.emit) {
            return emit(batch, vendor.as_ref(), folder, out);
        }
        if let (Some(batch), Some(case)) = (&batch, &self.hardware.case) {
            return self.hardware.check_case(batch, case, out);
        }

        // Find out about missing tools or an unusable database before a build that may take hours.
        if self.hardware.install_tools {
            litex::install_tools(|folder| {
                eprintln!("Installing the tools in {}", folder.display())
            })?;
        }
        if let Some(flow) = flow {
            flow.check_tools()?;
        }
        let (Some(db), Some(signing)) = (&self.db, &self.signing) else {
            bail!("give --db and --key");
        };
        let publisher = self.dropping.apply_to(signing.publisher(db)?);
        let published = publisher.images(shell)?;
        let outcomes = match &batch {
            Some(batch) => self.hardware.build(batch, vendor.as_ref())?,
            None => choice.virtual_images()?.into_iter().map(Ok).collect(),
        };

        let mut passed = Vec::new();
        let mut failures = 0;
        for outcome in outcomes {
            match outcome {
                Ok(image) => passed.push(image),
                Err(error) => {
                    eprintln!("almacl: {error:#}");
                    if let Some(case) = error.downcast_ref::<CaseName>() {
                        eprintln!("To run only that case:\n  {}", self.command_for(case));
                    }
                    failures += 1;
                }
            }
        }
        if let Some(prebuilt) = &prebuilt {
            prebuilt.add_to(&mut passed, self.hardware.include_source);
        }
        for image in &mut passed {
            image.version = self.version_for(image, &published, &publisher)?;
            print_speeds(image, out)?;
            print_routed(image, out)?;
        }
        let passed = self.without_yanked(passed, &published, out)?;
        if !passed.is_empty() {
            publish_images(&publisher, shell, passed, out)?;
            if let Some(instructions) = vendor.and_then(|vendor| vendor.shell_instructions()) {
                writeln!(out, "{instructions}")?;
            }
        }
        ensure!(
            failures == 0,
            "{} failed, and so did not get published",
            text::count(failures, "image")
        );
        Ok(())
    }

    /// Leaves out the images that have not changed since they were yanked, and says so.
    fn without_yanked(
        &self,
        images: Vec<BitstreamEntry<Vec<u8>>>,
        published: &[BitstreamEntry],
        out: &mut impl Write,
    ) -> Result<Vec<BitstreamEntry<Vec<u8>>>> {
        let mut kept = Vec::new();
        for image in images {
            let same = published.iter().find(|other| {
                (&other.name, &other.version, &other.shell_build)
                    == (&image.name, &image.version, &image.shell_build)
            });
            match same.and_then(|same| same.yanked.as_ref()).filter(|_| self.version.is_none()) {
                Some(reason) => {
                    let BitstreamEntry { name, version, .. } = image;
                    writeln!(
                        out,
                        "{name} {version} has not changed, and stays yanked: {reason:?}"
                    )?;
                }
                None => kept.push(image),
            }
        }
        Ok(kept)
    }

    /// The command that builds the same image, and runs one case of its check with waveforms.
    fn command_for(&self, case: &CaseName) -> String {
        let mut words = Vec::from(["almacl", "build", "--shell", &self.shell].map(str::to_owned));
        for path in &self.manifests {
            words.extend(["--manifest".to_owned(), path.to_string_lossy().into_owned()]);
        }
        let Hardware { lanes, width, channels, instances, .. } = self.hardware;
        for (option, value) in [
            ("--lanes", lanes),
            ("--width", width),
            ("--channels", channels),
            ("--instances", instances.map(usize::from)),
        ] {
            words
                .extend(value.into_iter().flat_map(|value| [option.to_owned(), value.to_string()]));
        }
        words.extend(self.kernels.iter().cloned());
        words.extend(
            ["--case", &format!("{}:{}", case.kernel, case.number), "--waves", "waves"]
                .map(str::to_owned),
        );
        // Only a NUL cannot be quoted, and no argument has one.
        shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default()
    }

    /// Chooses an image's version: that of `--version` if given, the latest published one if the image
    /// has not changed, and otherwise the next patch version.
    fn version_for(
        &self,
        image: &BitstreamEntry<Vec<u8>>,
        published: &[BitstreamEntry],
        publisher: &Publisher,
    ) -> Result<Version> {
        if let Some(version) = &self.version {
            return Ok(version.clone());
        }
        let same_name = published
            .iter()
            .filter(|other| other.name == image.name && other.shell_build == image.shell_build);
        let Some(latest) = same_name.max_by_key(|other| other.precedence()) else {
            return Ok(image.version.clone());
        };
        if publisher.holds_same(latest, image)? {
            return Ok(latest.version.clone());
        }
        Ok(Version::new(latest.version.major, latest.version.minor, latest.version.patch + 1))
    }
}

impl Hardware {
    /// The programs of `--source` or `--recorded`, if one of those is given.
    fn prebuilt(&self, names: &[String], flow: Option<&Flow>) -> Result<Option<Prebuilt>> {
        if let Some(folder) = &self.recorded {
            let target = regions::target(self.geometry(flow), flow.map(|flow| &flow.region));
            return Prebuilt::of_recording(folder, names, target).map(Some);
        }
        let options = self.options.as_deref().unwrap_or_default();
        self.source.as_ref().map(|file| Prebuilt::of_file(file, options, names)).transpose()
    }

    fn geometry(&self, flow: Option<&Flow>) -> Geometry {
        let default_width = flow.map_or(Geometry::DEFAULT.width, |flow| flow.region.width);
        Geometry {
            width: self.width.unwrap_or(default_width),
            channels: self.channels.unwrap_or(Geometry::DEFAULT.channels),
        }
    }

    fn vendor_build(&self, flow: &'static Flow) -> VendorBuild {
        let given = self.emit.clone().or(self.work.clone());
        let folder = given.unwrap_or_else(|| Path::new("almacl-build").join(flow.region.shell));
        VendorBuild::new(flow, folder, self.instances.unwrap_or(1))
    }

    fn check_case(&self, batch: &Batch, case: &CaseName, out: &mut impl Write) -> Result<()> {
        let display = BuildProgress::new(1);
        let on_progress = |image: &str, progress: Progress| display.show(image, progress);
        batch.check_case(
            Config::load()?.cache.as_ref(),
            self.waves.as_deref(),
            case,
            &on_progress,
        )?;
        Ok(writeln!(out, "{} passed its {case}.", case.kernel)?)
    }

    /// Builds and checks each image in simulation, and then with the vendor's tools if there are any.
    fn build(
        &self,
        batch: &Batch,
        vendor: Option<&VendorBuild>,
    ) -> Result<Vec<Result<BitstreamEntry<Vec<u8>>>>> {
        let display = BuildProgress::new(batch.image_count());
        let on_progress = |image: &str, progress: Progress| display.show(image, progress);
        let cache = Config::load()?.cache;
        let options = CheckOptions { waves: self.waves.as_deref(), is_quick: self.quick };
        let simulated = batch.build(cache.as_ref(), options, &on_progress)?;
        Ok(match vendor {
            Some(vendor) => batch.build_with_vendor(vendor, simulated, &on_progress),
            None => simulated,
        })
    }

    /// Refuses an unknown shell, and any option that does not apply to the shell.
    fn check_for(&self, shell: &str, flow: Option<&Flow>) -> Result<()> {
        let shells = shells::names();
        ensure!(
            shells.contains(&shell),
            "there is no tool flow for the shell {shell:?}; the shells are {}",
            shells.join(", ")
        );
        let is_hardware = shell != virtual_board::SHELL;
        for (option, is_given, applies) in [
            ("source", self.source.is_some(), is_hardware),
            ("recorded", self.recorded.is_some(), is_hardware),
            ("lanes", self.lanes.is_some(), is_hardware),
            ("waves", self.waves.is_some(), is_hardware),
            ("case", self.case.is_some(), is_hardware),
            ("quick", self.quick, shell == rtl::SHELL),
            ("emit", self.emit.is_some(), is_hardware),
            ("width", self.width.is_some(), shell == rtl::SHELL),
            ("channels", self.channels.is_some(), shell == rtl::SHELL),
            ("work", self.work.is_some(), flow.is_some()),
            ("install-tools", self.install_tools, flow.and_then(Flow::litex_shell).is_some()),
            ("instances", self.instances.is_some(), flow.is_some_and(Flow::takes_instances)),
        ] {
            let hint = if is_hardware { "" } else { "; to try it without a card, use rtl" };
            ensure!(applies || !is_given, "--{option} is not for the shell {shell}{hint}");
        }
        Ok(())
    }
}

/// `almacl new`.
pub fn new_kernel(folder: &Path, out: &mut impl Write) -> Result<()> {
    let quoted = shlex::try_quote(folder.to_str().context("its path is not UTF-8")?)?;
    let name = starter::create(folder)?;
    let has_database = Path::new("db").is_dir() && Path::new("db.key").is_file();
    let init = if has_database { "" } else { "  almacl db init db --key db.key\n" };
    writeln!(
        out,
        "Made the kernel {name}. To build it and call it:

{init}  almacl build --shell rtl --manifest {quoted} --db db --key db.key
  ALMACL_BOARDS=rtl ALMACL_DB=db almacl run -- python3 {quoted}/test.py"
    )?;
    Ok(())
}

/// Writes the images' projects for `--emit`.
fn emit(
    batch: &Batch,
    vendor: Option<&VendorBuild>,
    folder: &Path,
    out: &mut impl Write,
) -> Result<()> {
    let images = text::count(batch.image_count(), "image");
    if let Some(vendor) = vendor {
        batch.emit_for_vendor(vendor)?;
        writeln!(out, "Wrote {images}, each with a build.sh, to {}.", folder.display())?;
    } else {
        batch.emit(folder)?;
        writeln!(out, "Wrote {images} and the shell to {}.", folder.display())?;
    }
    Ok(())
}

fn print_speeds(image: &BitstreamEntry<Vec<u8>>, out: &mut impl Write) -> Result<()> {
    for Served { name, .. } in &image.kernels {
        if let Some(cycles) = image.about.properties.get(&About::cycles_per_item(name)) {
            writeln!(out, "{name}: {cycles} cycles an item")?;
        } else if let Some(summary) = image.about.properties.get(name) {
            writeln!(out, "{summary}")?;
        }
    }
    Ok(())
}

fn case_name(text: &str) -> Result<CaseName, &'static str> {
    let parts = text.rsplit_once(':').map(|(kernel, number)| (kernel, number.parse()));
    let Some((kernel, Ok(number))) = parts else {
        return Err("give a kernel and a number, as in user.glow:3");
    };
    Ok(CaseName { kernel: kernel.to_owned(), number })
}

/// Prints the area and the clock of an image whose tools have reported them.
fn print_routed(image: &BitstreamEntry<Vec<u8>>, out: &mut impl Write) -> Result<()> {
    let About { area, properties, .. } = &image.about;
    if let [Some(clock), Some(fastest)] =
        [About::CLOCK_MHZ, About::FMAX_MHZ].map(|it| properties.get(it))
    {
        let area =
            Vec::from_iter(area.iter().map(|(resource, count)| format!("{count} {resource}")));
        writeln!(
            out,
            "{}: {}; it runs at {clock} MHz, and could reach {fastest}",
            image.name,
            area.join(", ")
        )?;
    }
    Ok(())
}

/// Makes a parser that accepts only these numbers, and lists them in the help.
fn one_of<const N: usize>(
    choices: [(&'static str, usize); N],
) -> impl TypedValueParser<Value = usize> {
    PossibleValuesParser::new(choices.map(|(text, _)| text)).try_map(|text| text.parse())
}
