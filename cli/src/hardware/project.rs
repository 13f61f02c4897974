//! All that a tool needs to build one image, and the image that the rtl shell's tools make of it.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use almacl::boards::rtl::CLOCK_MHZ;
use almacl::boards::rtl::image::{Bundle, Geometry};
use anyhow::{Context, Result};
use bitstream_db::{About, Bitstream, Image, Served, files};
use semver::Version;

use super::check::ImageUnderTest;
use super::design::{Datapath, Design};
use super::sources::{self, Source};
use super::verilator::{self, Toolchain};
use super::{firmware, top};

pub struct Project {
    pub design: Design,
    /// In the order for a tool to read them.
    sources: Vec<Source>,
    firmware: Vec<u8>,
    /// The hash of the RTL, which the RTL then holds.
    image_id: String,
}

impl Project {
    pub fn new(design: Design) -> Result<Self> {
        let own = sources::in_order(
            sources::folder("cells")
                .chain(sources::folder("template"))
                .chain(design.manifest.sources()?),
        );
        let image_id = format!("{:.32}", verilator::digest(&(&own, top::modules(&design, "0"))));
        let sources = [own, top::modules(&design, &image_id)].concat();
        let mut names = HashSet::new();
        sources.iter().try_for_each(|(name, _)| {
            names
                .insert(name)
                .then_some(())
                .with_context(|| format!("two source files are named {name}"))
        })?;
        Ok(Self { firmware: firmware::build(&design)?, design, sources, image_id })
    }

    pub fn image_id(&self) -> &str {
        &self.image_id
    }

    /// `wrappers` are modules around the region.
    pub fn emit(&self, folder: &Path, wrappers: &[Source]) -> Result<()> {
        emit_sources(folder, &[&self.sources, wrappers].concat())?;
        Ok(files::replace(&folder.join("firmware.bin"), &self.firmware).and_then(|()| {
            files::replace(&folder.join("image-id.txt"), self.image_id.as_bytes())
        })?)
    }

    /// Compiles, checks and measures it, as far as that has not been done before.
    pub fn build(
        &self,
        tools: &Toolchain,
        geometry: Geometry,
        waves: Option<&Path>,
        tell: &dyn Fn(&str),
    ) -> Result<Image<Vec<u8>>> {
        tell("compiling");
        let (region, simulator) =
            (tools.region(&self.sources, geometry.width)?, tools.simulator(geometry)?);
        let (shell_build, manifest) = (geometry.shell_build(), &self.design.manifest);
        let file =
            Bundle { shell_build: shell_build.as_bytes(), simulator: &simulator, region: &region }
                .pack();
        let under_test = ImageUnderTest {
            design: &self.design,
            geometry,
            file: &file,
            firmware: &self.firmware,
            image_id: &self.image_id,
            waves,
        };
        let digests = [&file, &self.firmware].map(|content| bitstream_db::Digest::of(content));
        let (mut kernels, mut properties) = (Vec::new(), BTreeMap::new());
        for datapath in &self.design.datapaths {
            let description = &datapath.kernel.description;
            let check = || {
                tell(&format!("checking {}", description.name));
                under_test
                    .check(datapath)
                    .with_context(|| format!("{} failed its check", description.name))
                    .map(|()| Vec::new())
            };
            // A reference model can change in ways that no file here shows.
            let inputs = (digests, description, env!("CARGO_PKG_VERSION"));
            if datapath.kernel.cpu.is_none() || waves.is_some() {
                check()?
            } else {
                tools.cached(&("check", inputs), check)?
            };
            let measure =
                || Ok(format!("{:.4}", under_test.cycles_per_item(datapath)?).into_bytes());
            let cycles = String::from_utf8(tools.cached(&("speed", inputs), measure)?)?;
            kernels.push(served(datapath, cycles.parse()?));
            properties.insert(About::cycles_per_item(&description.name), cycles);
        }
        properties.insert(About::IMAGE_ID.to_owned(), self.image_id.clone());
        properties.insert(About::CLOCK_MHZ.to_owned(), CLOCK_MHZ.to_string());
        let notes = Some(format!(
            "Simulated. Its speed is counted in cycles, at a nominal {CLOCK_MHZ} MHz."
        ));
        Ok(Image {
            name: manifest.name.clone(),
            version: Version::new(1, 0, 0),
            shell_build,
            bitstream: Bitstream::Relocatable(file),
            firmware: Some(self.firmware.clone()),
            kernels,
            about: About {
                licence: manifest.licence.clone(),
                notes,
                properties,
                ..About::default()
            },
            yanked: None,
        })
    }
}

/// `files.txt` lists the modules in their order.
pub fn emit_sources(folder: &Path, sources: &[Source]) -> Result<()> {
    let list = sources::modules(sources).map(|name| format!("{name}\n")).collect();
    verilator::write_all(folder, sources.iter().cloned().chain([("files.txt".to_owned(), list)]))
}

fn served(datapath: &Datapath, cycles_per_item: f64) -> Served {
    let description = &datapath.kernel.description;
    Served {
        limits: datapath.limits(),
        items_per_second: Some((f64::from(CLOCK_MHZ) * 1e6 / cycles_per_item) as u64),
        description: datapath.kernel.cpu.is_none().then(|| serde_json::json!(description)),
        ..Served::new(&description.name)
    }
}
