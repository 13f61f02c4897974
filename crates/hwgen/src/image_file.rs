//! An image's file on its way into a database, and what it says of itself.

use std::path::Path;

use almacl::boards::virtual_board::image::Descriptor;
use anyhow::{Context, Result, ensure};
use bitstream_db::formats::bit::Bit;
use bitstream_db::formats::is_agfi;
use bitstream_db::formats::overlay::Overlay;
use bitstream_db::publish::header::Header;
use bitstream_db::{MAX_IMAGE_SIZE, files};

pub struct ImageFile {
    pub name: String,
    pub content: Vec<u8>,
    pub header: Header,
    /// A virtual board's image also states its region and its kernels.
    pub descriptor: Option<Descriptor>,
}

impl ImageFile {
    /// An AGFI id stands for a file that holds it.
    pub fn read(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        let mut content = if (name.starts_with("agfi-") || name.starts_with("afi-"))
            && !path.exists()
        {
            ensure!(
                is_agfi(name.as_bytes()),
                "{name} is neither a file nor a global image id, which is agfi- and 17 hexadecimal digits"
            );
            name.clone().into_bytes()
        } else {
            files::read_whole(path, MAX_IMAGE_SIZE)?
        };
        if let Some(id) = str::from_utf8(&content)
            .ok()
            .map(|text| text.trim_start_matches('\u{FEFF}').trim())
            .filter(|id| is_agfi(id.as_bytes()))
        {
            content = id.into();
        }
        let extension = path.extension().unwrap_or_default().to_string_lossy();
        let mut header = Header::read(&content, &extension).with_context(|| name.clone())?;
        let descriptor = serde_json::from_slice::<Descriptor>(&content).ok();
        if let Some(Descriptor { shell, shell_build, .. }) = &descriptor {
            header = Header {
                format: "virtual",
                shell: Some(shell.clone()),
                shell_build: Some(shell_build.clone()),
                part: None,
            };
        }
        Ok(Self { name, content, header, descriptor })
    }

    /// Puts a device-tree overlay before the bitstream, for an SoC to load it by.
    pub fn add_overlay(&mut self, path: &Path) -> Result<()> {
        let (tree, name) = (files::read_whole(path, MAX_IMAGE_SIZE)?, path.display());
        Bit::parse(&self.content)
            .with_context(|| format!("{} cannot take an overlay", self.name))?;
        let (overlay, _) = Overlay::split(&tree).with_context(|| name.to_string())?;
        let overlay = overlay.with_context(|| format!("{name} is not a compiled overlay"))?;
        self.content = [overlay.tree, &self.content].concat();
        Ok(())
    }

    /// Puts a clearing bitstream after the module's. Only a header could say where that one ends.
    pub fn add_clearing(&mut self, path: &Path) -> Result<()> {
        let clearing = Self::read(path)?;
        ensure!(
            [self.header.format, clearing.header.format] == ["bit"; 2],
            "{} and {} must be .bit files",
            self.name,
            clearing.name
        );
        self.content.extend(clearing.content);
        Ok(())
    }

    /// Whether the format is one that a vendor's runtime loads into a card's only region.
    pub fn fills_the_card(&self) -> bool {
        matches!(self.header.format, "xclbin" | "aocx" | "agfi")
    }
}

/// The value that the option and the files' headers agree on, if any states one.
pub fn agreed(
    option: &str,
    given: Option<&str>,
    files: &[ImageFile],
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
