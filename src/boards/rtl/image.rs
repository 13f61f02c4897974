//! The rtl shell's images. Each holds a region's compiled model, and the simulator of the shell that it
//! was built for, so that a machine needs no tools to run it.

use std::env::consts::ARCH;

use crate::boards::BoardError;

pub const SHELL: &str = "rtl";
/// Raise this when a simulator can no longer run older regions, or work with an older driver.
const SIMULATOR_VERSION: u32 = 2;
pub const MAGIC: &[u8] = b"almacl-rtl-image-1\n";

/// The parameters in which builds of the shell differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Geometry {
    /// The width of the memory bus, in bits.
    pub width: usize,
    pub channels: usize,
}

/// The parts of an image's file. In the file, each is preceded by its length in eight bytes.
pub struct Bundle<'a> {
    pub shell_build: &'a [u8],
    /// The shell's simulator, which is an executable.
    pub simulator: &'a [u8],
    /// The region's model, which is a shared library.
    pub region: &'a [u8],
}

impl Geometry {
    pub const DEFAULT: Self = Self { width: 512, channels: 1 };
    pub const WIDTHS: [(&str, usize); 4] = [("64", 64), ("128", 128), ("256", 256), ("512", 512)];
    pub const CHANNELS: [(&str, usize); 5] = [("1", 1), ("2", 2), ("4", 4), ("8", 8), ("16", 16)];

    pub fn shell_build(self) -> String {
        format!("{SIMULATOR_VERSION}-{ARCH}-{}x{}", self.width, self.channels)
    }

    pub fn of_build(shell_build: &str) -> Option<Self> {
        let mut all = Self::WIDTHS
            .into_iter()
            .flat_map(|(_, width)| Self::CHANNELS.map(|(_, channels)| Self { width, channels }));
        all.find(|geometry| geometry.shell_build() == shell_build)
    }
}

impl<'a> Bundle<'a> {
    pub fn pack(&self) -> Vec<u8> {
        let mut file = MAGIC.to_vec();
        for part in [self.shell_build, self.simulator, self.region] {
            file.extend((part.len() as u64).to_le_bytes().iter().chain(part));
        }
        file
    }

    /// Splits a file into its parts. It is `None` unless the file is a whole image.
    pub fn parse(file: &'a [u8]) -> Option<Self> {
        let mut rest = file.strip_prefix(MAGIC)?;
        let mut next_part = || {
            let (length, tail) = rest.split_first_chunk()?;
            let (part, tail) =
                tail.split_at_checked(u64::from_le_bytes(*length).try_into().ok()?)?;
            rest = tail;
            Some(part)
        };
        Some(Self { shell_build: next_part()?, simulator: next_part()?, region: next_part()? })
    }

    /// Refuses an image for another build before any of its code can run.
    pub(super) fn unpack(file: &'a [u8], shell_build: &str) -> Result<Self, BoardError> {
        let why = match Self::parse(file) {
            Some(bundle) if bundle.shell_build == shell_build.as_bytes() => return Ok(bundle),
            Some(bundle) => format!(
                "expected shell build {shell_build} but found {:.64}",
                bundle.shell_build.escape_ascii().to_string()
            ),
            None => "it is not a whole image for the shell rtl".to_owned(),
        };
        Err(BoardError::Refused(format!("the image: {why}")))
    }
}
