//! `almacl db publish` and `import`.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;

use almacl::library::afocl;
use almacl_hwgen::image_file::{BitstreamFile, agreed};
use almacl_kernels as kernels;
use anyhow::{Context, Result, bail, ensure};
use bitstream_db::formats::xclbin::{Xclbin, shell_name};
use bitstream_db::publish::Publisher;
use bitstream_db::publish::header::{Kind, same_part};
use bitstream_db::{
    ANY_SHELL_BUILD, About, BitstreamEntry, MAX_FIRMWARE_SIZE, RegionFiles, Served, files,
};
use clap::Args;
use semver::Version;

use super::loadable::{self, Destination};
use super::offer::{Offer, named_number};
use super::place::WriteArgs;

#[derive(Args)]
pub struct Publish {
    #[command(flatten)]
    target: WriteArgs,
    /// The image's file, or one for each region
    #[arg(value_name = "IMAGE", required = true)]
    files: Vec<PathBuf>,
    /// The image's version, such as 1.2.0
    #[arg(long, value_parser = crate::text::parse_version)]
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
    #[command(flatten)]
    dropping: Dropping,
}

#[derive(Args)]
pub struct Dropping {
    /// Let a new version of an image leave out these kernels, which the last version has
    #[arg(long = "drop-kernel", value_name = "KERNEL", value_delimiter = ',')]
    dropped_kernels: Vec<String>,
}

#[derive(Args)]
pub struct Import {
    #[command(flatten)]
    target: WriteArgs,
    /// The folder in AFOCL's layout
    #[arg(long, value_name = "FOLDER")]
    from: PathBuf,
    /// The images' version
    #[arg(long, default_value = "1.0.0", value_parser = crate::text::parse_version)]
    version: Version,
    /// The images' licence
    #[arg(long, alias = "license", value_name = "TEXT")]
    licence: Option<String>,
    #[command(flatten)]
    dropping: Dropping,
}

impl Dropping {
    pub fn apply_to(&self, publisher: Publisher) -> Publisher {
        let mut names = Vec::new();
        for given in &self.dropped_kernels {
            let known = kernels::by_name(given.trim());
            names.push(known.map_or(given.trim(), |kernel| &kernel.description.name).to_owned());
        }
        publisher.allow_dropping(names)
    }
}

impl Publish {
    pub fn run(&self, out: &mut impl Write) -> Result<()> {
        let publisher = self.dropping.apply_to(self.target.publisher()?);
        let kernels = self.offer.served()?;
        let files = self.read_files()?;
        for file in &files {
            check_kernels(file, &kernels)?;
        }
        let shell = self.shell(&files)?;
        let shell_build = self.shell_build(&files)?;
        let name = match (&self.name, &kernels[..]) {
            (Some(name), _) | (None, [Served { name, .. }]) => name.clone(),
            _ => bail!("an image of several kernels needs --name"),
        };
        let about = self.about(&files)?;
        let firmware = match &self.firmware {
            Some(path) => Some(files::read_whole(path, MAX_FIRMWARE_SIZE)?),
            None => None,
        };
        let bitstream = self.assign_regions(files)?;
        check_loadable(&bitstream, &shell, &shell_build)?;
        let bitstream = match bitstream {
            RegionFiles::Relocatable(file) => RegionFiles::Relocatable(file.content),
            RegionFiles::Regions(files) => RegionFiles::Regions(
                files.into_iter().map(|(region, file)| (region, file.content)).collect(),
            ),
        };
        let version = self.version.clone();
        let image = BitstreamEntry {
            name,
            version,
            shell_build,
            bitstream,
            firmware,
            kernels,
            about,
            programs: Vec::new(),
            yanked: None,
        };
        publish_images(&publisher, &shell, vec![image], out)
    }

    fn read_files(&self) -> Result<Vec<BitstreamFile>> {
        let extras = self.overlays.len() + self.clearings.len();
        ensure!(
            extras == 0 || extras == self.files.len(),
            "give one --overlay or --clearing for each file"
        );
        let mut files = Vec::new();
        for (index, path) in self.files.iter().enumerate() {
            let mut file = BitstreamFile::read(path)?;
            if let Some(overlay) = self.overlays.get(index) {
                file.add_overlay(overlay)?;
            }
            if let Some(clearing) = self.clearings.get(index) {
                file.add_clearing(clearing)?;
            }
            self.check_ips(&file)?;
            files.push(file);
        }
        Ok(files)
    }

    fn check_ips(&self, file: &BitstreamFile) -> Result<()> {
        if self.ips.is_empty() {
            return Ok(());
        }
        let BitstreamFile { name, header, .. } = file;
        ensure!(
            header.kind == Kind::Xclbin,
            "--ip is for an xclbin, and {name} is {}",
            header.kind
        );
        let instances = Xclbin::parse(&file.content)?.instances;
        let present: Vec<_> = instances.into_iter().map(|instance| instance.name).collect();
        for ip in &self.ips {
            ensure!(present.contains(ip), "{name} has no IP {ip}; it has {present:?}");
        }
        Ok(())
    }

    fn shell(&self, files: &[BitstreamFile]) -> Result<String> {
        let first = &files[0];
        let given = match &self.shell {
            // A Vitis platform's name stands for its shell.
            Some(name) if first.header.kind == Kind::Xclbin => Some(shell_name(name, false)),
            given => given.clone(),
        };
        agreed("shell", given.as_deref(), files, |header| &header.shell, str::eq)?
            .with_context(|| format!("{} does not name its shell; give --shell", first.name))
    }

    fn shell_build(&self, files: &[BitstreamFile]) -> Result<String> {
        let given = self.shell_build.as_deref();
        match agreed("shell-build", given, files, |header| &header.shell_build, str::eq)? {
            Some(build) => Ok(build),
            None if files[0].fills_the_card() => Ok(ANY_SHELL_BUILD.to_owned()),
            None => bail!(
                "{} does not name its shell build; give --shell-build, which is `any` for a full bitstream",
                files[0].name
            ),
        }
    }

    fn about(&self, files: &[BitstreamFile]) -> Result<About> {
        let mut about = About {
            part: agreed("part", self.part.as_deref(), files, |header| &header.part, same_part)?,
            licence: self.licence.clone(),
            notes: self.notes.clone(),
            ..About::default()
        };
        for text in &self.area {
            let (resource, count) = named_number(text).with_context(|| format!("--area {text}"))?;
            about.area.insert(resource.to_lowercase(), count);
        }
        let properties = &mut about.properties;
        properties.insert("format".to_owned(), files[0].header.format.to_owned());
        if let Some(id) = &self.image_id {
            properties.insert(About::IMAGE_ID.to_owned(), id.clone());
        }
        if let Some(rate) = self.clock_mhz {
            properties.insert(About::CLOCK_MHZ.to_owned(), rate.to_string());
        }
        if !self.ips.is_empty() {
            properties.insert(About::IP.to_owned(), self.ips.join(","));
        }
        Ok(about)
    }

    /// Decides which region each file is for, from the options and from the files themselves.
    fn assign_regions(&self, mut files: Vec<BitstreamFile>) -> Result<RegionFiles<BitstreamFile>> {
        let region_in = |file: &BitstreamFile| file.descriptor.as_ref().and_then(|it| it.region);
        let first = &files[0];
        let says_it_is_relocatable = first.descriptor.is_some() && region_in(first).is_none();
        if self.relocatable || (self.regions.is_empty() && says_it_is_relocatable) {
            ensure!(files.len() == 1, "a relocatable image is one file");
            ensure!(
                region_in(first).is_none(),
                "{} is for one region, so it is not relocatable",
                first.name
            );
            return Ok(RegionFiles::Relocatable(files.remove(0)));
        }
        ensure!(
            self.regions.is_empty() || self.regions.len() == files.len(),
            "give one region for each file; there are {} regions and {} files",
            self.regions.len(),
            files.len()
        );
        let format = first.header.format;
        let mut by_region = BTreeMap::new();
        for (index, file) in files.into_iter().enumerate() {
            let name = &file.name;
            ensure!(
                file.header.format == format,
                "{name} is of the format {}, but the first file is {format}",
                file.header.format
            );
            let region = match (self.regions.get(index), region_in(&file)) {
                (Some(&given), Some(own)) if given != own => {
                    bail!("{name} is not for region {given}")
                }
                (Some(&region), _) | (None, Some(region)) => region,
                (None, None) if file.fills_the_card() => 0,
                (None, None) => {
                    bail!("{name} does not name its region; give --region or --relocatable")
                }
            };
            ensure!(by_region.insert(region, file).is_none(), "two files are for region {region}");
        }
        Ok(RegionFiles::Regions(by_region))
    }
}

impl Import {
    /// Nothing is published until every file has been read and checked.
    pub fn run(&self, out: &mut impl Write) -> Result<()> {
        let publisher = self.dropping.apply_to(self.target.publisher()?);
        let from = self.from.display();
        let overlays = afocl::read(&self.from)?;
        ensure!(
            !overlays.is_empty(),
            "{from} has no subfolder with `overlay` in its name, as AFOCL's layout has"
        );
        let mut by_shell = BTreeMap::<String, Vec<_>>::new();
        for overlay in overlays {
            for mut image in overlay.images {
                if image.kernels.is_empty() {
                    log::warn!("{} is left out: the registry has none of its kernels", image.name);
                    continue;
                }
                let shell = self.complete_entry(&mut image, &overlay.shell)?;
                by_shell.entry(shell).or_default().push(image);
            }
        }
        ensure!(!by_shell.is_empty(), "{from} has no image of a kernel in the registry");
        // The images are read and published one at a time, since a folder can hold more than memory does.
        for (shell, images) in by_shell {
            for image in images {
                let image = image.map_files(|path| bitstream_db::afocl::read_file(&path))?;
                publish_images(&publisher, &shell, vec![image], out)?;
            }
        }
        Ok(())
    }

    /// Checks an image's files, and adds what its header and the options say. Returns its shell, which
    /// is `device` unless the header names one.
    fn complete_entry(&self, image: &mut BitstreamEntry<PathBuf>, device: &str) -> Result<String> {
        let file = BitstreamFile::read(image.bitstream.files()[0])?;
        if let Some(firmware) = &image.firmware {
            files::read_whole(firmware, MAX_FIRMWARE_SIZE)?;
        }
        let header = &file.header;
        if let Some(build) = &header.shell_build {
            image.shell_build.clone_from(build);
        }
        image.version = self.version.clone();
        image.about.properties.insert("format".to_owned(), header.format.to_owned());
        image.about.part.clone_from(&header.part);
        image.about.licence.clone_from(&self.licence);
        let shell = header.shell.as_deref().unwrap_or(device).to_owned();
        check_loadable(&RegionFiles::Regions([(0, file)].into()), &shell, &image.shell_build)?;
        Ok(shell)
    }
}

/// Publishes images for a shell, and prints how many were new.
pub fn publish_images(
    publisher: &Publisher,
    shell: &str,
    images: Vec<BitstreamEntry<Vec<u8>>>,
    out: &mut impl Write,
) -> Result<()> {
    let count = images.len();
    let what = match &images[..] {
        [only] => format!("{} {}", only.name, only.version),
        _ => "images".to_owned(),
    };
    let added = publisher.publish(shell, images)?;
    Ok(writeln!(out, "Published {what} for {shell}: {added} new, {} unchanged.", count - added)?)
}

fn check_loadable(
    bitstream: &RegionFiles<BitstreamFile>,
    shell: &str,
    shell_build: &str,
) -> Result<()> {
    match bitstream {
        RegionFiles::Relocatable(file) => {
            loadable::check(file, &Destination { shell, shell_build, region: None, file_count: 1 })
        }
        RegionFiles::Regions(files) => {
            let file_count = files.len();
            for (&region, file) in files {
                let region = Some(region);
                loadable::check(file, &Destination { shell, shell_build, region, file_count })?;
            }
            Ok(())
        }
    }
}

fn image_id(text: &str) -> Result<String> {
    ensure!(
        text.len() == 32 && text.chars().all(|c| c.is_ascii_hexdigit()),
        "expected 32 hexadecimal digits"
    );
    Ok(text.to_lowercase())
}

/// A virtual board's descriptor lists its kernels, and must have all that are to be published.
fn check_kernels(file: &BitstreamFile, served: &[Served]) -> Result<()> {
    let Some(descriptor) = &file.descriptor else { return Ok(()) };
    for Served { name, compiled_as, .. } in served {
        let inside =
            kernels::by_name(name).filter(|it| descriptor.kernels.contains(&it.description.id));
        let kernel =
            inside.with_context(|| format!("{} does not hold the kernel {name}", file.name))?;
        ensure!(
            kernel.program().is_none() || compiled_as.is_some(),
            "the virtual board runs {name} from its OpenCL C; give --compiled"
        );
    }
    Ok(())
}
