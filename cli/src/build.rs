//! `almacl build`.

use std::io::Write;
use std::path::{Path, PathBuf};

use almacl::boards::rtl::image::{self as rtl, Geometry};
use almacl::boards::virtual_board::image as virtual_board;
use almacl::config::Config;
use anyhow::{Context, Result, ensure};
use bitstream_db::publish::Publisher;
use bitstream_db::{About, Image, Served};
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use semver::Version;

use crate::db::{Signing, publish_images};
use crate::hardware::Batch;
use crate::hardware::flow::{FLOWS, Flow, VendorBuild};
use crate::{images, text};

#[derive(Args)]
#[command(mut_arg("key", |key| key.required(false).required_unless_present("emit")))]
pub struct Build {
    /// The shell to build for: virtual, rtl, xilinx_u280_gen3x16_xdma_1 (and with _hw_emu), xdma-u200,
    /// aws-f2, pynq-z1 or a10gx
    #[arg(long, value_name = "NAME")]
    shell: String,
    /// The database: a folder, or an http://, https:// or s3:// URL
    #[arg(long, required_unless_present = "emit")]
    db: Option<String>,
    #[command(flatten)]
    signing: Option<Signing>,
    /// The images' version [default: 1.0.0, and for an image that has changed, the next patch]
    #[arg(long)]
    version: Option<Version>,
    /// Build an image for each of these kernels, rather than one for each family
    #[arg(value_name = "KERNEL")]
    kernels: Vec<String>,
    // Last, since its heading in the help covers all that follows.
    #[command(flatten)]
    hardware: Hardware,
}

#[derive(Args)]
#[command(next_help_heading = "For every shell but virtual")]
struct Hardware {
    /// Build this manifest, or the image.toml in this folder, rather than almacl's own
    #[arg(long = "manifest", value_name = "PATH")]
    manifests: Vec<PathBuf>,
    /// For rtl: the memory bus's bits [default: 512]
    #[arg(long, value_parser = one_of(Geometry::WIDTHS))]
    width: Option<usize>,
    /// For rtl: the shell's memory channels [default: 1]
    #[arg(long, value_parser = one_of(Geometry::CHANNELS))]
    channels: Option<usize>,
    /// For an Alveo card: how many accelerators an image has, each with its own banks [default: 1]
    #[arg(long, value_parser = clap::value_parser!(u8).range(1..=8))]
    instances: Option<u8>,
    /// Where a vendor's tools work, and keep what they have built [default: almacl-build/SHELL]
    #[arg(long, value_name = "DIR")]
    work: Option<PathBuf>,
    /// Write the checks' waveforms to this folder
    #[arg(long, value_name = "DIR")]
    waves: Option<PathBuf>,
    /// Only write each image's project to this folder
    #[arg(long, value_name = "DIR", conflicts_with_all = ["db", "waves", "work"])]
    emit: Option<PathBuf>,
}

impl Build {
    pub fn run(&self, out: &mut impl Write) -> Result<()> {
        let Hardware { manifests, width, channels, instances, work, waves, emit } = &self.hardware;
        let flow = Flow::named(&self.shell);
        let shell = flow.map_or(self.shell.as_str(), |flow| flow.shell);
        self.hardware.check_for(shell, flow)?;
        let geometry = Geometry {
            width: width.or(flow.map(|flow| flow.width)).unwrap_or(Geometry::DEFAULT.width),
            channels: channels.unwrap_or(Geometry::DEFAULT.channels),
        };
        let batch = (shell != virtual_board::SHELL)
            .then(|| Batch::new(manifests, &self.kernels, geometry))
            .transpose()?;
        let folder =
            emit.clone().or(work.clone()).unwrap_or_else(|| Path::new("almacl-build").join(shell));
        let vendor =
            flow.map(|flow| VendorBuild::new(flow, folder.clone(), instances.unwrap_or(1)));
        if let (Some(batch), Some(_)) = (&batch, emit) {
            let (count, rest) = match &vendor {
                Some(vendor) => (batch.emit_for_vendor(vendor)?, ", each with a build.sh,"),
                None => (batch.emit(&folder)?, " and the shell"),
            };
            return Ok(writeln!(
                out,
                "Wrote {}{rest} to {}.",
                text::count(count, "image"),
                folder.display()
            )?);
        }
        flow.map_or(Ok(()), Flow::check_tools)?;
        let (db, signing) =
            self.db.as_ref().zip(self.signing.as_ref()).context("give --db and --key")?;
        let publisher = signing.publisher(db)?;
        let published = publisher.images(shell)?;
        let mut outcomes = match &batch {
            Some(batch) => batch.build(Config::load()?.cache.as_ref(), waves.as_deref())?,
            None => images::for_virtual_board(&self.kernels)?.into_iter().map(Ok).collect(),
        };
        if let (Some(batch), Some(vendor)) = (&batch, &vendor) {
            outcomes = batch.build_with_vendor(vendor, outcomes);
        }
        let (mut passed, mut failures) = (Vec::new(), 0);
        for outcome in outcomes {
            match outcome {
                Ok(image) => passed.push(self.numbered(image, &published, &publisher)?),
                Err(error) => {
                    eprintln!("almacl: {error:#}");
                    failures += 1;
                }
            }
        }
        passed.iter().try_for_each(|image| print_speeds(image, out))?;
        if !passed.is_empty() {
            publish_images(&publisher, shell, passed, out)?;
            vendor.and_then(|it| it.advice()).map_or(Ok(()), |advice| writeln!(out, "{advice}"))?;
        }
        ensure!(failures == 0, "{} failed, and not published", text::count(failures, "image"));
        Ok(())
    }

    fn numbered(
        &self,
        image: Image<Vec<u8>>,
        published: &[Image],
        publisher: &Publisher,
    ) -> Result<Image<Vec<u8>>> {
        let same_name = published
            .iter()
            .filter(|other| (&other.name, &other.shell_build) == (&image.name, &image.shell_build));
        let version = match (&self.version, same_name.max_by_key(|other| other.precedence())) {
            (Some(version), _) => version.clone(),
            (None, None) => image.version.clone(),
            (None, Some(latest)) if publisher.holds_same(latest, &image)? => latest.version.clone(),
            (None, Some(Image { version, .. })) => {
                Version::new(version.major, version.minor, version.patch + 1)
            }
        };
        Ok(Image { version, ..image })
    }
}

impl Hardware {
    fn check_for(&self, shell: &str, flow: Option<&Flow>) -> Result<()> {
        let shells = Vec::from_iter(
            [virtual_board::SHELL, rtl::SHELL].into_iter().chain(FLOWS.iter().map(|it| it.shell)),
        );
        ensure!(
            shells.contains(&shell),
            "there is no tool flow for the shell {shell:?}; the shells are {}",
            shells.join(", ")
        );
        let is_hardware = shell != virtual_board::SHELL;
        for (option, is_given, applies) in [
            ("manifest", !self.manifests.is_empty(), is_hardware),
            ("waves", self.waves.is_some(), is_hardware),
            ("emit", self.emit.is_some(), is_hardware),
            ("width", self.width.is_some(), shell == rtl::SHELL),
            ("channels", self.channels.is_some(), shell == rtl::SHELL),
            ("work", self.work.is_some(), flow.is_some()),
            ("instances", self.instances.is_some(), flow.is_some_and(Flow::takes_instances)),
        ] {
            ensure!(applies || !is_given, "--{option} is not for the shell {shell}");
        }
        Ok(())
    }
}

fn print_speeds(image: &Image<Vec<u8>>, out: &mut impl Write) -> Result<()> {
    for Served { name, .. } in &image.kernels {
        if let Some(cycles) = image.about.properties.get(&About::cycles_per_item(name)) {
            writeln!(out, "{name}: {cycles} cycles an item")?;
        }
    }
    Ok(())
}

fn one_of<const N: usize>(
    choices: [(&'static str, usize); N],
) -> impl TypedValueParser<Value = usize> {
    PossibleValuesParser::new(choices.map(|(text, _)| text)).try_map(|text| text.parse())
}
