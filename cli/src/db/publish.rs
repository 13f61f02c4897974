//! `almacl db publish` and `import`.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;

use almacl::library::afocl;
use almacl_hwgen::image_file::{ImageFile, agreed};
use almacl_kernels as kernels;
use anyhow::{Context, Result, bail, ensure};
use bitstream_db::formats::xclbin::{Xclbin, shell_name};
use bitstream_db::publish::Publisher;
use bitstream_db::publish::header::same_part;
use bitstream_db::{ANY_SHELL_BUILD, About, Bitstream, Image, MAX_FIRMWARE_SIZE, Served, files};
use clap::Args;
use semver::Version;

use super::offer::{Offer, named_number};
use super::place::Writing;

#[derive(Args)]
pub struct Publish {
    #[command(flatten)]
    target: Writing,
    /// The image's file, or one for each region
    #[arg(value_name = "IMAGE", required = true)]
    files: Vec<PathBuf>,
    /// The image's version, such as 1.2.0
    #[arg(long)]
    version: Version,
    /// What its versions have in common [default: its kernel's name, if it has only one]
    #[arg(long)]
    name: Option<String>,
    /// The accelerator's firmware
    #[arg(long, value_name = "FILE")]
    firmware: Option<PathBuf>,
    /// For an SoC: the device-tree overlay that loads each file
    #[arg(long = "overlay", value_name = "DTBO", conflicts_with = "clearings")]
    overlays: Vec<PathBuf>,
    /// For an UltraScale part: each file's clearing bitstream
    #[arg(long = "clearing", value_name = "BIT")]
    clearings: Vec<PathBuf>,
    /// For an xclbin: the IPs that run these kernels, as KERNEL:INSTANCE [default: all]
    #[arg(long = "ip", value_name = "NAME", value_delimiter = ',')]
    ips: Vec<String>,
    /// The rate at which it counts cycles, for profiling
    #[arg(long, value_name = "N")]
    clock_mhz: Option<u32>,
    /// The shell, unless the header names it
    #[arg(long, value_name = "NAME")]
    shell: Option<String>,
    /// The build of the shell that it fits, or `any`, unless the header names it
    #[arg(long, value_name = "ID")]
    shell_build: Option<String>,
    /// The FPGA part, unless the header names it
    #[arg(long)]
    part: Option<String>,
    /// The region that each file is for, in order
    #[arg(long = "region", value_name = "N", value_delimiter = ',')]
    regions: Vec<usize>,
    /// The one file fits every region
    #[arg(long, conflicts_with = "regions")]
    relocatable: bool,
    #[command(flatten)]
    offer: Offer,
    /// The image's licence, such as MIT
    #[arg(long, alias = "license", value_name = "TEXT")]
    licence: Option<String>,
    /// What it takes of a resource, such as luts=6500
    #[arg(long, value_name = "NAME=N", value_delimiter = ',')]
    area: Vec<String>,
    /// What its identity registers hold, in 32 hexadecimal digits; the driver checks after each load
    #[arg(long, value_name = "ID", value_parser = image_id)]
    image_id: Option<String>,
    /// A line for the catalogue
    #[arg(long, value_name = "TEXT")]
    notes: Option<String>,
}

#[derive(Args)]
pub struct Import {
    #[command(flatten)]
    target: Writing,
    /// The folder in AFOCL's layout
    #[arg(long, value_name = "FOLDER")]
    from: PathBuf,
    /// The images' version
    #[arg(long, default_value = "1.0.0")]
    version: Version,
    /// The images' licence
    #[arg(long, alias = "license", value_name = "TEXT")]
    licence: Option<String>,
}

impl Publish {
    pub fn run(&self, out: &mut impl Write) -> Result<()> {
        let (publisher, kernels) = (self.target.publisher()?, self.offer.served()?);
        let files = self.read_files()?;
        files.iter().try_for_each(|file| check_kernels(file, &kernels))?;
        let first = &files[0];
        let missing = |what: &str| {
            format!("{} does not name its {}; give --{what}", first.name, what.replace('-', " "))
        };
        // A Vitis platform's name stands for its shell.
        let shell = self.shell.clone().map(|name| {
            if first.header.format == "xclbin" { shell_name(&name, false) } else { name }
        });
        let shell = agreed("shell", shell.as_deref(), &files, |header| &header.shell, str::eq)?
            .with_context(|| missing("shell"))?;
        let shell_build = agreed(
            "shell-build",
            self.shell_build.as_deref(),
            &files,
            |header| &header.shell_build,
            str::eq,
        )?
        .or_else(|| first.fills_the_card().then(|| ANY_SHELL_BUILD.to_owned()))
        .with_context(|| missing("shell-build") + ", which is `any` for a full bitstream")?;
        let name = match (&self.name, &kernels[..]) {
            (Some(name), _) | (None, [Served { name, .. }]) => name.clone(),
            _ => bail!("an image of several kernels needs --name"),
        };
        let area = |text: &String| {
            named_number(text)
                .map(|(name, count)| (name.to_lowercase(), count))
                .with_context(|| format!("--area {text}"))
        };
        let about = About {
            part: agreed("part", self.part.as_deref(), &files, |header| &header.part, same_part)?,
            licence: self.licence.clone(),
            notes: self.notes.clone(),
            area: self.area.iter().map(area).collect::<Result<_>>()?,
            properties: [("format".to_owned(), first.header.format.to_owned())]
                .into_iter()
                .chain(self.image_id.clone().map(|id| (About::IMAGE_ID.to_owned(), id)))
                .chain(self.clock_mhz.map(|rate| (About::CLOCK_MHZ.to_owned(), rate.to_string())))
                .chain((!self.ips.is_empty()).then(|| (About::IP.to_owned(), self.ips.join(","))))
                .collect(),
        };
        let firmware = self
            .firmware
            .as_deref()
            .map(|path| files::read_whole(path, MAX_FIRMWARE_SIZE))
            .transpose()?;
        let (version, bitstream) = (self.version.clone(), self.place(files)?);
        let image =
            Image { name, version, shell_build, bitstream, firmware, kernels, about, yanked: None };
        publish_images(&publisher, &shell, vec![image], out)
    }

    fn read_files(&self) -> Result<Vec<ImageFile>> {
        let mut files =
            self.files.iter().map(|path| ImageFile::read(path)).collect::<Result<Vec<_>>>()?;
        let extras = self.overlays.len() + self.clearings.len();
        ensure!(
            extras == 0 || extras == files.len(),
            "give one --overlay or --clearing for each file"
        );
        files.iter_mut().zip(&self.overlays).try_for_each(|(file, path)| file.add_overlay(path))?;
        files
            .iter_mut()
            .zip(&self.clearings)
            .try_for_each(|(file, path)| file.add_clearing(path))?;
        for (ip, file) in self.ips.iter().flat_map(|ip| files.iter().map(move |file| (ip, file))) {
            let image = Xclbin::parse(&file.content)
                .with_context(|| format!("--ip does not fit {}", file.name))?;
            let names = Vec::from_iter(image.instances.into_iter().map(|instance| instance.name));
            ensure!(names.contains(ip), "{} has no IP {ip}; it has {names:?}", file.name);
        }
        Ok(files)
    }

    fn place(&self, mut files: Vec<ImageFile>) -> Result<Bitstream<Vec<u8>>> {
        let stated =
            |file: &ImageFile| file.descriptor.as_ref().map(|descriptor| descriptor.region);
        if self.relocatable || (self.regions.is_empty() && stated(&files[0]) == Some(None)) {
            ensure!(files.len() == 1, "a relocatable image is one file");
            ensure!(
                stated(&files[0]).flatten().is_none(),
                "{} is for one region, so it is not relocatable",
                files[0].name
            );
            return Ok(Bitstream::Relocatable(files.remove(0).content));
        }
        let counts = (self.regions.len(), files.len());
        ensure!(
            counts.0 == 0 || counts.0 == counts.1,
            "give one region for each file; there are {} regions and {} files",
            counts.0,
            counts.1
        );
        let (format, mut placed) = (files[0].header.format, BTreeMap::new());
        for (index, file) in files.into_iter().enumerate() {
            ensure!(
                file.header.format == format,
                "{} is of the format {}, but the first file is {format}",
                file.name,
                file.header.format
            );
            let own = stated(&file).flatten();
            let region =
                (self.regions.get(index).copied().or(own).or(file.fills_the_card().then_some(0)))
                    .with_context(|| {
                    format!(
                        "{} does not name its region; give --region or --relocatable",
                        file.name
                    )
                })?;
            ensure!(
                own.is_none_or(|own| own == region),
                "{} is not for region {region}",
                file.name
            );
            ensure!(
                placed.insert(region, file.content).is_none(),
                "two files are for region {region}"
            );
        }
        Ok(Bitstream::Regions(placed))
    }
}

impl Import {
    /// Nothing is published until every file has been read.
    pub fn run(&self, out: &mut impl Write) -> Result<()> {
        let (publisher, mut shells) = (self.target.publisher()?, BTreeMap::<_, Vec<_>>::new());
        let overlays = afocl::read(&self.from)?;
        ensure!(
            !overlays.is_empty(),
            "{} has no subfolder with `overlay` in its name, as AFOCL's layout has",
            self.from.display()
        );
        for overlay in overlays {
            for mut image in overlay.images {
                if image.kernels.is_empty() {
                    log::warn!("{} is left out: the registry has none of its kernels", image.name);
                    continue;
                }
                let ImageFile { header, .. } = ImageFile::read(image.bitstream.files()[0])?;
                image
                    .firmware
                    .iter()
                    .try_for_each(|path| files::read_whole(path, MAX_FIRMWARE_SIZE).map(drop))?;
                image.version = self.version.clone();
                image.shell_build = header.shell_build.unwrap_or(image.shell_build);
                image.about.properties.insert("format".to_owned(), header.format.to_owned());
                (image.about.part, image.about.licence) = (header.part, self.licence.clone());
                shells
                    .entry(header.shell.unwrap_or_else(|| overlay.shell.clone()))
                    .or_default()
                    .push(image);
            }
        }
        ensure!(
            !shells.is_empty(),
            "{} has no image of a kernel in the registry",
            self.from.display()
        );
        // One at a time, since a folder can hold more than memory does.
        for (shell, images) in shells {
            for image in images {
                publish_images(
                    &publisher,
                    &shell,
                    vec![image.map_files(|path| bitstream_db::afocl::read_file(&path))?],
                    out,
                )?;
            }
        }
        Ok(())
    }
}

pub fn publish_images(
    publisher: &Publisher,
    shell: &str,
    images: Vec<Image<Vec<u8>>>,
    out: &mut impl Write,
) -> Result<()> {
    let (count, what) = match &images[..] {
        [only] => (1, format!("{} {}", only.name, only.version)),
        all => (all.len(), "images".to_owned()),
    };
    let added = publisher.publish(shell, images)?;
    Ok(writeln!(out, "Published {what} for {shell}: {added} new, {} unchanged.", count - added)?)
}

fn image_id(text: &str) -> Result<String> {
    ensure!(
        text.len() == 32 && text.chars().all(|c| c.is_ascii_hexdigit()),
        "expected 32 hexadecimal digits"
    );
    Ok(text.to_lowercase())
}

fn check_kernels(file: &ImageFile, served: &[Served]) -> Result<()> {
    let Some(descriptor) = &file.descriptor else { return Ok(()) };
    for Served { name, .. } in served {
        let is_inside = kernels::by_name(name)
            .is_some_and(|kernel| descriptor.kernels.contains(&kernel.description.id));
        ensure!(is_inside, "{} does not hold the kernel {name}", file.name);
    }
    Ok(())
}
