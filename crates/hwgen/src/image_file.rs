//! An image's file on its way into a database, and what it says of itself.

use std::path::Path;

use almacl::boards::rtl::image::{self as rtl, Bundle};
use almacl::boards::virtual_board::image::Descriptor;
use anyhow::{Context, Result, ensure};
use bitstream_db::formats::is_agfi;
use bitstream_db::formats::overlay::Overlay;
use bitstream_db::publish::header::{Header, Kind};
use bitstream_db::{ANY_SHELL_BUILD, MAX_IMAGE_SIZE, files};

pub struct BitstreamFile {
    pub name: String,
    pub content: Vec<u8>,
    pub header: Header,
    /// A virtual board's image also states its region and its kernels.
    pub descriptor: Option<Descriptor>,
}

impl BitstreamFile {
    /// Reads a file, and refuses it unless it is of a kind that some board loads. In place of a path,
    /// an AGFI id stands for a file that holds it.
    pub fn read(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        let is_id = (name.starts_with("agfi-") || name.starts_with("afi-")) && !path.exists();
        let mut content = if is_id {
            ensure!(
                is_agfi(name.as_bytes()),
                "{name} is neither a file nor a global image id, which is agfi- and 17 hexadecimal digits"
            );
            name.clone().into_bytes()
        } else {
            files::read_whole(path, MAX_IMAGE_SIZE)?
        };
        if let Ok(text) = str::from_utf8(&content) {
            let text = text.trim_start_matches('\u{FEFF}').trim();
            if is_agfi(text.as_bytes()) {
                content = text.into();
            }
        }
        let descriptor = serde_json::from_slice::<Descriptor>(&content).ok();
        let header = if let Some(descriptor) = &descriptor {
            Header {
                shell: Some(descriptor.shell.clone()),
                shell_build: Some(descriptor.shell_build.clone()),
                ..Header::new(Kind::VirtualDescriptor, "virtual")
            }
        } else if content.starts_with(rtl::MAGIC) {
            ensure!(Bundle::parse(&content).is_some(), "{name}: it is not a whole rtl image");
            Header::new(Kind::RtlImage, "raw")
        } else {
            Header::read(&content).with_context(|| name.clone())?
        };
        Ok(Self { name, content, header, descriptor })
    }

    /// Refuses an image for the rtl board that was built for another build of its shell.
    pub fn check_rtl_build(&self, shell_build: &str) -> Result<()> {
        if let Some(bundle) = Bundle::parse(&self.content) {
            ensure!(
                shell_build == ANY_SHELL_BUILD || shell_build.as_bytes() == bundle.shell_build,
                "--shell-build gives {shell_build}, but {} is for {:.64}",
                self.name,
                bundle.shell_build.escape_ascii().to_string()
            );
        }
        Ok(())
    }

    /// Puts a device-tree overlay before the bitstream, for an SoC to load it by.
    pub fn add_overlay(&mut self, path: &Path) -> Result<()> {
        let tree = files::read_whole(path, MAX_IMAGE_SIZE)?;
        let name = path.display();
        ensure!(
            self.header.kind == Kind::AmdBitstream && !self.header.has_overlay,
            "{} cannot take an overlay; only a plain .bit or .bin file can",
            self.name
        );
        let (overlay, _) = Overlay::split(&tree).with_context(|| name.to_string())?;
        let overlay = overlay.with_context(|| format!("{name} is not a compiled overlay"))?;
        self.content = [overlay.tree, &self.content].concat();
        self.header.has_overlay = true;
        Ok(())
    }

    /// Puts a clearing bitstream after the module's. Both must be .bit files, since only a header says
    /// where the first one ends.
    pub fn add_clearing(&mut self, path: &Path) -> Result<()> {
        let clearing = Self::read(path)?;
        ensure!(
            [self.header.format, clearing.header.format] == ["bit"; 2],
            "{} and {} must be .bit files",
            self.name,
            clearing.name
        );
        self.content.extend(clearing.content);
        self.header.has_clearing = true;
        Ok(())
    }

    /// Whether the format is one that is loaded into a card's only region.
    pub fn fills_the_card(&self) -> bool {
        matches!(self.header.kind, Kind::Xclbin | Kind::Aocx | Kind::Agfi | Kind::Ecp5Bitstream)
    }
}

/// The value that the option and the files' headers agree on, if any states one.
pub fn agreed(
    option: &str,
    given: Option<&str>,
    files: &[BitstreamFile],
    field: impl Fn(&Header) -> &Option<String>,
    is_same: impl Fn(&str, &str) -> bool,
) -> Result<Option<String>> {
    let stated = files.iter().filter_map(|file| {
        Some((field(&file.header).as_deref()?, format!("the header of {}", file.name)))
    });
    let claims: Vec<_> =
        given.map(|value| (value, format!("--{option}"))).into_iter().chain(stated).collect();
    let Some((value, origin)) = claims.first() else { return Ok(None) };
    for (other, other_origin) in &claims {
        ensure!(
            is_same(value, other),
            "{origin} gives the {} {value}, but {other_origin} gives {other}",
            option.replace('-', " ")
        );
    }
    Ok(Some((*value).to_owned()))
}
