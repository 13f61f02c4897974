//! An entry of a shell's index.

use std::collections::BTreeMap;

use semver::Version;
use serde::{Deserialize, Serialize};

use crate::blob::{Blob, Digest};

pub const MAX_IMAGE_SIZE: u64 = 2 << 30;
pub const MAX_FIRMWARE_SIZE: u64 = 16 << 20;
pub(crate) const MAX_PROGRAM_SIZE: u64 = 256 << 20;
/// The shell build of an image that does not depend on one, such as a full bitstream, and of a board
/// whose vendor's runtime refuses an image that does not fit.
pub const ANY_SHELL_BUILD: &str = "any";

pub fn fits_shell_build(built_for: &str, on_board: &str) -> bool {
    built_for == on_board || [built_for, on_board].contains(&ANY_SHELL_BUILD)
}

/// One version of one accelerator for one build of a shell.
///
/// `F` stands for a file: a [`Blob`] in an index, its bytes on the way into one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BitstreamEntry<F = Blob> {
    pub name: String,
    pub version: Version,
    pub shell_build: String,
    pub bitstream: RegionFiles<F>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub firmware: Option<F>,
    pub kernels: Vec<Served>,
    #[serde(default = "Vec::new", skip_serializing_if = "Vec::is_empty")]
    pub programs: Vec<PublishedProgram<F>>,
    #[serde(default)]
    pub about: About,
    /// Why the version was withdrawn, if it was. Only a lock file can then select it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub yanked: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RegionFiles<F = Blob> {
    /// One file that fits every region.
    Relocatable(F),
    /// A file for each region that the image was built for, by region number.
    Regions(BTreeMap<usize, F>),
}

/// The result of compiling a source, which spares its users the compiler.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PublishedProgram<F = Blob> {
    /// The hash of the source, its options and the files that it includes.
    pub fingerprint: Digest,
    pub binary: F,
    /// The source as text, for people. No driver reads it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<F>,
}

/// A kernel that an image runs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Served {
    pub name: String,
    /// Results may differ from the registry's.
    #[serde(default)]
    pub inexact: bool,
    #[serde(default)]
    pub limits: Limits,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub items_per_second: Option<u64>,
    /// The kernel's arguments and the bytes that it touches, for drivers whose registry lacks it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<serde_json::Value>,
    /// For a compiled kernel, whose `name` is a hash: its name and its parameters in the source.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signature: Option<String>,
    /// For a built-in kernel whose hardware was generated from its OpenCL C: the name that this code would
    /// have as a compiled kernel. The image then takes the packets of one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub compiled_as: Option<String>,
}

/// The launches that an image can take. An absent limit does not apply.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Limits {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_width: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub width_multiple: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_height: Option<u64>,
    /// The bytes that a launch uses of each buffer must start and end at multiples of this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub buffer_alignment: Option<u64>,
    /// The most bytes that a launch may use of one buffer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_buffer_bytes: Option<u64>,
    /// The largest value of a scalar argument, by the argument's name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub max_arguments: BTreeMap<String, u64>,
    /// Conditions that a launch must meet, as expressions like those of the kernel's description.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub requires: Vec<String>,
}

/// What people and back ends may want to know of an image. None of it changes what the image does.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct About {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub part: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub licence: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub notes: Option<String>,
    /// The area that the image takes, by resource, such as `luts`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub area: BTreeMap<String, u64>,
    /// Values for the board's back end, such as the file's `format` or the name of its `ip`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub properties: BTreeMap<String, String>,
}

impl About {
    /// The property with what the image's identity registers must hold once it is loaded.
    pub const IMAGE_ID: &str = "image-id";

    /// The property that lists, between commas, the image's accelerators that are to be used. Without it, all
    /// are.
    pub const IP: &str = "ip";
    /// The property with the rate at which the image counts cycles.
    pub const CLOCK_MHZ: &str = "clock-mhz";
    /// The property with the highest rate at which that clock would meet timing.
    pub const FMAX_MHZ: &str = "fmax-mhz";
    /// The property that is `true` if no launch can read anything that an earlier one left in the image.
    pub const KEEPS_NO_DATA: &str = "keeps-no-data";

    /// The property with a kernel's measured speed.
    pub fn cycles_per_item(kernel: &str) -> String {
        format!("cycles-per-item:{kernel}")
    }
}

impl Limits {
    /// A multiple of `step` whose own multiples, as widths, meet `width_multiple` and, for buffers with an
    /// element for each item, `buffer_alignment`.
    pub fn width_step(&self, step: u64) -> u64 {
        let steps = [self.width_multiple, self.buffer_alignment];
        steps.into_iter().flatten().fold(step, least_common_multiple)
    }
}

fn least_common_multiple(a: u64, b: u64) -> u64 {
    let b = b.max(1);
    let (mut divisor, mut remainder) = (a, b);
    while remainder != 0 {
        (divisor, remainder) = (remainder, divisor % remainder);
    }
    (a / divisor).saturating_mul(b)
}

impl Served {
    /// The `compiled_as` of an image for the virtual board, which runs the code that the driver has.
    pub const ANY_CODE: &str = "any";

    /// An exact kernel with no limits.
    pub fn new(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            inexact: false,
            limits: Limits::default(),
            items_per_second: None,
            description: None,
            signature: None,
            compiled_as: None,
        }
    }
}

impl BitstreamEntry {
    /// The order of an image's versions, of which boards use the greatest. Every release comes after
    /// every pre-release, so that publishing a pre-release upgrades nobody.
    pub fn precedence(&self) -> (bool, &Version) {
        (self.version.pre.is_empty(), &self.version)
    }

    /// The name, version and shell build, which no two of a shell's images share.
    pub(crate) fn identity(&self) -> (String, Version, String) {
        (self.name.clone(), self.version.clone(), self.shell_build.clone())
    }

    /// One hash that stands for all of the image's files.
    pub fn digest(&self) -> Digest {
        Digest::of(
            self.files().map(|file| format!("{}\n", file.sha256)).collect::<String>().as_bytes(),
        )
    }
}

impl<F> RegionFiles<F> {
    pub fn for_region(&self, region: usize) -> Option<&F> {
        match self {
            Self::Relocatable(file) => Some(file),
            Self::Regions(files) => files.get(&region),
        }
    }

    pub fn files(&self) -> Vec<&F> {
        match self {
            Self::Relocatable(file) => vec![file],
            Self::Regions(files) => files.values().collect(),
        }
    }
}

impl<F> BitstreamEntry<F> {
    /// The bitstreams, then the firmware, then each program's binary and source.
    pub fn files(&self) -> impl Iterator<Item = &F> {
        let programs =
            self.programs.iter().flat_map(|it| [&it.binary].into_iter().chain(&it.source));
        self.bitstream.files().into_iter().chain(&self.firmware).chain(programs)
    }

    /// The same image with each file replaced by what `convert` makes of it.
    pub fn map_files<G, E>(
        self,
        mut convert: impl FnMut(F) -> Result<G, E>,
    ) -> Result<BitstreamEntry<G>, E> {
        let bitstream = match self.bitstream {
            RegionFiles::Relocatable(file) => RegionFiles::Relocatable(convert(file)?),
            RegionFiles::Regions(files) => RegionFiles::Regions(
                (files.into_iter())
                    .map(|(region, file)| Ok((region, convert(file)?)))
                    .collect::<Result<_, E>>()?,
            ),
        };
        let mut programs = Vec::new();
        for PublishedProgram { fingerprint, binary, source } in self.programs {
            let (binary, source) = (convert(binary)?, source.map(&mut convert).transpose()?);
            programs.push(PublishedProgram { fingerprint, binary, source });
        }
        Ok(BitstreamEntry {
            name: self.name,
            version: self.version,
            shell_build: self.shell_build,
            bitstream,
            firmware: self.firmware.map(convert).transpose()?,
            kernels: self.kernels,
            programs,
            about: self.about,
            yanked: self.yanked,
        })
    }
}
