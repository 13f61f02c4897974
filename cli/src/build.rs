//! `almacl build`.

use std::io::Write;
use std::path::PathBuf;

use almacl::boards::rtl::image::{self as rtl, Geometry};
use almacl::boards::virtual_board::image as virtual_board;
use almacl::config::Config;
use anyhow::{Context, Result, bail, ensure};
use bitstream_db::publish::Publisher;
use bitstream_db::{About, Image, Served};
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use semver::Version;

use crate::db::{Signing, publish_images};
use crate::hardware::Order;
use crate::{images, text};

#[derive(Args)]
#[command(mut_arg("key", |key| key.required(false).required_unless_present("emit")))]
pub struct Build {
    /// The shell to build for: virtual or rtl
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

#[derive(Args, Default, PartialEq)]
#[command(next_help_heading = "For the shell rtl")]
struct Hardware {
    /// Build this manifest, or the image.toml in this folder, rather than almacl's own
    #[arg(long = "manifest", value_name = "PATH")]
    manifests: Vec<PathBuf>,
    /// The memory bus's bits [default: 512]
    #[arg(long, value_parser = one_of(Geometry::WIDTHS))]
    width: Option<usize>,
    /// The shell's memory channels [default: 1]
    #[arg(long, value_parser = one_of(Geometry::CHANNELS))]
    channels: Option<usize>,
    /// Write the checks' waveforms to this folder
    #[arg(long, value_name = "DIR")]
    waves: Option<PathBuf>,
    /// Only write each image's sources and firmware to this folder, for other tools
    #[arg(long, value_name = "DIR", conflicts_with_all = ["db", "waves"])]
    emit: Option<PathBuf>,
}

impl Build {
    pub fn run(&self, out: &mut impl Write) -> Result<()> {
        let Hardware { manifests, width, channels, waves, emit } = &self.hardware;
        let geometry = Geometry {
            width: width.unwrap_or(Geometry::DEFAULT.width),
            channels: channels.unwrap_or(Geometry::DEFAULT.channels),
        };
        let order = match self.shell.as_str() {
            rtl::SHELL => Some(Order::new(manifests, &self.kernels, geometry)?),
            virtual_board::SHELL if self.hardware == Hardware::default() => None,
            virtual_board::SHELL => {
                bail!("--manifest, --width, --channels, --waves and --emit are for the shell rtl")
            }
            other => bail!(
                "there is no tool flow for the shell {other:?}; the shells are virtual and rtl"
            ),
        };
        if let (Some(order), Some(folder)) = (&order, emit) {
            return Ok(writeln!(
                out,
                "Wrote {} and the shell to {}.",
                text::count(order.emit(folder)?, "image"),
                folder.display()
            )?);
        }
        let (db, signing) =
            self.db.as_ref().zip(self.signing.as_ref()).context("give --db and --key")?;
        let publisher = signing.publisher(db)?;
        let published = publisher.images(&self.shell)?;
        let outcomes = match order {
            Some(order) => order.build(Config::load()?.cache.as_ref(), waves.as_deref())?,
            None => images::for_virtual_board(&self.kernels)?.into_iter().map(Ok).collect(),
        };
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
        passed.iter().try_for_each(|image| tell_speeds(image, out))?;
        if !passed.is_empty() {
            publish_images(&publisher, &self.shell, passed, out)?;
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
        let namesakes = published
            .iter()
            .filter(|other| (&other.name, &other.shell_build) == (&image.name, &image.shell_build));
        let version = match (&self.version, namesakes.max_by_key(|other| other.precedence())) {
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

fn tell_speeds(image: &Image<Vec<u8>>, out: &mut impl Write) -> Result<()> {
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
