//! Checks a manifest, fits it to one bus width, and decides how each argument reaches its datapath.

use std::collections::HashSet;
use std::sync::Arc;

use almacl_kernels::{Access, Argument, Extent, Kernel, Kind, Shape};
use almaif::ARGUMENTS_SIZE;
use anyhow::{Context, Result, bail, ensure};
use bitstream_db::Limits;
use bytesize::ByteSize;

use crate::isa::MAX_WORDS;
use crate::manifest::{Halo, KernelEntry, Manifest};
use crate::registry;

pub const ADDRESS_BITS: usize = 40;
/// The offset of the firmware in a region's window.
#[cfg(test)]
pub const FIRMWARE_START: u64 = 0x4000;
/// The offset of local memory in a region's window. A larger local memory starts at its own size.
pub const LOCAL_START: u64 = 0x8000;
/// The inputs that tell a datapath where its slice lies. They are the first parameters, one word each.
/// An element-wise kernel does not get them.
pub const CONTEXT: [&str; 7] = ["width", "height", "items", "start", "column", "row", "is_fresh"];
/// The other names that the template uses, with `_i` or `_o`, and that an argument therefore cannot have.
const OTHER_PORTS: &str = "clk rst in_valid in_ready out_valid out_ready inside own parameters results in_data out_data \
    access_valid access_ready access_address access_strobe access_data reply_valid reply_data";
const MAX_KERNELS: usize = 32;
const MAX_LANES: usize = 64;
const MAX_ROW: u32 = 1 << 20;
const MIN_ON_CHIP: u64 = 32 << 10;
const MAX_ON_CHIP: u64 = 512 << 10;

/// One image, laid out for one bus width.
pub struct Design {
    pub manifest: Manifest,
    /// The width of the memory bus, in bits.
    pub width: usize,
    /// The size of local memory in bytes, if the image keeps its buffers there.
    pub on_chip: Option<u64>,
    pub datapaths: Vec<Datapath>,
}

/// One kernel of an image, and what it needs from the template.
pub struct Datapath {
    pub entry: KernelEntry,
    pub kernel: Arc<Kernel>,
    /// The items in a group: the manifest's number, or fewer if the bus cannot carry so many.
    pub lanes: usize,
    /// One route for each argument.
    pub routes: Vec<Route>,
    pub readers: usize,
    pub writers: usize,
    pub parameter_words: usize,
    pub result_words: usize,
}

/// How an argument reaches a datapath. `word` is the index of its first parameter word.
#[derive(Clone, Copy)]
pub enum Route {
    /// An input stream, through the DMA reader with this index.
    Reader(usize),
    /// An output stream, through the DMA writer with this index.
    Writer(usize),
    /// A scalar, or the address of a buffer with random access.
    Value { word: usize, bytes: usize },
    /// A small input of at most `bytes` bytes, which the firmware copies into the parameters.
    Table { word: usize, bytes: usize },
    /// A small output. The previous slice's value is passed in the parameters, and the new value is read
    /// from the results, starting at the word `result`.
    State { word: usize, bytes: usize, result: usize },
}

impl Design {
    pub fn new(manifest: Manifest, width: usize) -> Result<Self> {
        let is_name = manifest.name.starts_with(char::is_alphanumeric)
            && manifest.name.chars().all(|c| c.is_ascii_alphanumeric() || "._-+".contains(c));
        ensure!(
            is_name,
            "{:?} is not a valid name for an image: use letters, digits and ._-+",
            manifest.name
        );
        ensure!(
            (1..=MAX_KERNELS).contains(&manifest.kernels.len()),
            "an image has 1 to {MAX_KERNELS} kernels"
        );
        let mut datapaths = Vec::new();
        for entry in &manifest.kernels {
            let datapath = Datapath::new(entry.clone(), width / 8);
            datapaths.push(datapath.with_context(|| format!("the kernel {}", entry.name))?);
        }
        let mut ids = HashSet::new();
        let mut names = HashSet::new();
        for description in datapaths.iter().map(|datapath| &datapath.kernel.description) {
            ensure!(
                ids.insert(description.id) && names.insert(&description.name),
                "the name or the id of {} is there twice",
                description.name
            );
        }
        let on_chip = manifest.on_chip_memory.as_deref().map(on_chip_size).transpose()?;
        Ok(Self { manifest, width, on_chip, datapaths })
    }

    /// The largest `count` among the image's datapaths. It is at least 1, since RTL has no empty vectors.
    pub fn most(&self, count: impl Fn(&Datapath) -> usize) -> usize {
        self.datapaths.iter().map(count).fold(1, usize::max)
    }
}

impl Datapath {
    pub fn limits(&self) -> Limits {
        let requires = self.entry.requires.iter();
        let requires = requires.map(|it| it.with_value("lanes", self.lanes as u64)).collect();
        Limits { max_width: self.entry.max_width.map(u64::from), requires, ..Limits::default() }
    }

    fn new(entry: KernelEntry, bus_bytes: usize) -> Result<Self> {
        let kernel = match &entry.new {
            Some(new) => Arc::new(Kernel { description: new.describe(&entry.name)?, cpu: None }),
            None => registry::kernel(&entry.name).context("it has no [kernel.new] table")?.clone(),
        };
        check(&entry, &kernel)?;
        let mut datapath = Self {
            lanes: entry.lanes,
            entry,
            kernel: kernel.clone(),
            routes: Vec::new(),
            readers: 0,
            writers: 0,
            parameter_words: CONTEXT.len(),
            result_words: 0,
        };
        for argument in &kernel.description.arguments {
            let route = datapath
                .route(argument)
                .with_context(|| format!("the argument `{}`", argument.name))?;
            if let Route::Reader(_) | Route::Writer(_) = route {
                datapath.lanes = datapath.lanes.min(bus_bytes / argument.element.size());
            }
            datapath.routes.push(route);
        }
        for condition in datapath.limits().requires {
            let checked =
                condition.parse().and_then(|it| kernel.description.check_image_condition(&it));
            checked.map_err(anyhow::Error::msg).context("`requires`")?;
        }
        Ok(datapath)
    }

    /// Each argument, with its route and its offset among a packet's arguments.
    pub fn arguments(&self) -> impl Iterator<Item = (&Argument, Route, usize)> + Clone {
        let mut placed = Vec::new();
        let mut offset = 0;
        for (argument, &route) in self.kernel.description.arguments.iter().zip(&self.routes) {
            placed.push((argument, route, offset));
            offset += packed_size(argument);
        }
        placed.into_iter()
    }

    /// Chooses the next argument's route, and reserves the DMA engine or the words that it needs.
    fn route(&mut self, argument: &Argument) -> Result<Route> {
        let size = argument.element.size();
        let word = self.parameter_words;
        let bytes = |count: u64| usize::try_from(count).unwrap_or(usize::MAX).saturating_mul(size);
        let route = match &argument.kind {
            Kind::Scalar { .. } => Route::Value { word, bytes: size },
            _ if self.entry.random_access.contains(&argument.name) => {
                Route::Value { word, bytes: 8 }
            }
            Kind::Buffer { extent: Extent::PerItem, .. } if self.is_split() => {
                bail!("a stream of a kernel with a `split` needs `random-access`")
            }
            Kind::Buffer { access, extent } => match (access, extent.clone()) {
                (Access::ReadWrite, _) | (_, Extent::Sized(_) | Extent::PerIndex { .. }) => {
                    bail!("a buffer of this kind needs `random-access`")
                }
                (Access::Read, Extent::PerItem) => Route::Reader(self.readers),
                (Access::Write, Extent::PerItem) => Route::Writer(self.writers),
                (Access::Read, Extent::Fixed(count)) => Route::Table { word, bytes: bytes(count) },
                (Access::Read, Extent::CountedBy(index)) => {
                    Route::Table { word, bytes: bytes(self.largest(index)) }
                }
                (Access::Write, Extent::Fixed(count)) => {
                    Route::State { word, bytes: bytes(count), result: self.result_words }
                }
                (Access::Write, Extent::CountedBy(_)) => {
                    bail!("an output of a varying size needs `random-access`")
                }
            },
        };
        match route {
            Route::Reader(_) => self.readers += 1,
            Route::Writer(_) => self.writers += 1,
            Route::Value { bytes, .. } | Route::Table { bytes, .. } => {
                self.parameter_words += bytes.div_ceil(4);
            }
            Route::State { bytes, .. } => {
                self.parameter_words += bytes.div_ceil(4);
                self.result_words += bytes.div_ceil(4);
            }
        }
        ensure!(
            self.parameter_words <= MAX_WORDS,
            "scalars and small buffers can take {} bytes in all; a larger buffer needs `random-access`",
            4 * (MAX_WORDS - CONTEXT.len())
        );
        Ok(route)
    }

    fn is_split(&self) -> bool {
        self.kernel.description.rules.split.is_some()
    }

    /// The largest value of the scalar argument with this index.
    pub fn largest(&self, index: usize) -> u64 {
        match &self.kernel.description.arguments[index].kind {
            Kind::Scalar { range } => *range.end(),
            Kind::Buffer { .. } => 0,
        }
    }
}

/// The bytes that an argument takes among a packet's arguments.
fn packed_size(argument: &Argument) -> usize {
    if argument.access().is_some() { 8 } else { argument.element.wire_size() }
}

/// Checks that a manifest's entry makes sense for its kernel, and that the template can build it.
fn check(entry: &KernelEntry, kernel: &Kernel) -> Result<()> {
    let shape = kernel.description.shape;
    let arguments = &kernel.description.arguments;
    let halos = [entry.before, entry.after];
    ensure!(
        entry.lanes.is_power_of_two() && entry.lanes <= MAX_LANES,
        "`lanes` is a power of two, at most {MAX_LANES}"
    );
    for name in entry.parameters.keys().chain([&entry.module]) {
        let is_identifier = name.starts_with(char::is_alphabetic)
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        ensure!(
            is_identifier && name != "Lanes" && name != "MaxWidth",
            "{name:?} cannot name a module or a parameter"
        );
    }
    ensure!(
        shape == Shape::Picture
            || (entry.max_width.is_none() && halos.iter().all(|halo| halo.rows == 0)),
        "only a picture has `rows` and `max-width`"
    );
    ensure!(
        entry.max_width.is_some() || halos.iter().all(|halo| halo.rows == 0),
        "`rows` needs `max-width`, the widest row that the datapath can hold"
    );
    ensure!(
        entry.max_width.is_none_or(|width| (1..=MAX_ROW).contains(&width)),
        "`max-width` is from 1 to {MAX_ROW}"
    );
    ensure!(
        shape != Shape::ElementWise
            || (halos == [Halo::default(); 2] && entry.random_access.is_empty()),
        "an element-wise kernel has no `before`, `after` or `random-access`; make it a sequence"
    );
    for name in &entry.random_access {
        ensure!(
            arguments.iter().any(|argument| argument.name == *name && argument.access().is_some()),
            "`random-access` names {name:?}, which is not one of its buffers"
        );
    }
    for Argument { name, .. } in arguments {
        ensure!(
            !CONTEXT.into_iter().chain(OTHER_PORTS.split(' ')).any(|port| port == name),
            "`{name}` cannot name an argument, since it names one of the template's signals"
        );
    }
    ensure!(
        arguments.iter().map(packed_size).sum::<usize>() as u64 <= ARGUMENTS_SIZE,
        "its arguments take more than {ARGUMENTS_SIZE} bytes"
    );
    Ok(())
}

fn on_chip_size(text: &str) -> Result<u64> {
    let size = text
        .parse()
        .ok()
        .map(|ByteSize(size)| size)
        .filter(|size| size.is_power_of_two() && (MIN_ON_CHIP..=MAX_ON_CHIP).contains(size));
    size.with_context(|| {
        format!(
            "`on-chip-memory` is a power of two from {} to {}, not {text:?}",
            ByteSize(MIN_ON_CHIP),
            ByteSize(MAX_ON_CHIP)
        )
    })
}
