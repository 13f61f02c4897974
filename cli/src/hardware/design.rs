//! A manifest made definite for one bus width: how each argument reaches its datapath.

use std::collections::HashSet;
use std::sync::Arc;

use almacl_kernels::{Access, Argument, Extent, Kernel, Kind, Shape};
use almaif::ARGUMENTS_SIZE;
use anyhow::{Context, Result, bail, ensure};
use bitstream_db::Limits;
use bytesize::ByteSize;

use super::isa::MAX_WORDS;
use super::manifest::{Halo, KernelEntry, Manifest};
use crate::images;

pub const ADDRESS_BITS: usize = 40;
/// Offsets in a region's window.
#[cfg(test)]
pub const FIRMWARE_START: u64 = 0x4000;
pub const LOCAL_START: u64 = 0x8_0000;
/// The first parameters of a kernel that is not element-wise, a word each.
pub const CONTEXT: [&str; 7] = ["width", "height", "items", "start", "column", "row", "is_fresh"];
/// With `_i` or `_o`, these are ports that a datapath may have whatever its arguments.
const OTHER_PORTS: &str = "clk rst in_valid in_ready out_valid out_ready inside own parameters results in_data out_data \
    access_valid access_ready access_address access_strobe access_data reply_valid reply_data";
const MAX_KERNELS: usize = 32;
const MAX_LANES: usize = 64;
const MAX_ROW: u32 = 1 << 20;
const MIN_ON_CHIP: u64 = 32 << 10;

pub struct Design {
    pub manifest: Manifest,
    /// Of the memory bus, in bits.
    pub width: usize,
    /// The size of local memory, if the buffers are there.
    pub on_chip: Option<u64>,
    pub datapaths: Vec<Datapath>,
}

pub struct Datapath {
    pub entry: KernelEntry,
    pub kernel: Arc<Kernel>,
    pub lanes: usize,
    /// For each argument.
    pub routes: Vec<Route>,
    pub readers: usize,
    pub writers: usize,
    pub parameter_words: usize,
    pub result_words: usize,
}

/// `word` is the argument's first parameter.
#[derive(Clone, Copy)]
pub enum Route {
    Reader(usize),
    Writer(usize),
    /// A scalar, or the address of a buffer with random access.
    Value {
        word: usize,
        bytes: usize,
    },
    /// A small input, of at most this size.
    Table {
        word: usize,
        bytes: usize,
    },
    /// A small output. What the slice before left of it is a parameter.
    State {
        word: usize,
        bytes: usize,
        result: usize,
    },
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
        let place = |entry: &KernelEntry| {
            Datapath::new(entry.clone(), width / 8)
                .with_context(|| format!("the kernel {}", entry.name))
        };
        let datapaths = manifest.kernels.iter().map(place).collect::<Result<Vec<_>>>()?;
        let (mut ids, mut names) = (HashSet::new(), HashSet::new());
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

    /// The most that any of its kernels has of something, and at least 1.
    pub fn most(&self, count: impl Fn(&Datapath) -> usize) -> usize {
        self.datapaths.iter().map(count).fold(1, usize::max)
    }
}

impl Datapath {
    pub fn limits(&self) -> Limits {
        Limits { max_width: self.entry.max_width.map(u64::from), ..Limits::default() }
    }

    fn new(entry: KernelEntry, bus_bytes: usize) -> Result<Self> {
        let kernel = match &entry.new {
            Some(new) => Arc::new(Kernel { description: new.describe(&entry.name)?, cpu: None }),
            None => images::kernel(&entry.name).context("it has no [kernel.new] table")?.clone(),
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
        Ok(datapath)
    }

    /// Each argument, with its route and its offset among a packet's arguments.
    pub fn arguments(&self) -> impl Iterator<Item = (&Argument, Route, usize)> + Clone {
        let arguments = self.kernel.description.arguments.iter().zip(&self.routes);
        arguments.scan(0, |next, (argument, &route)| {
            Some((argument, route, std::mem::replace(next, *next + packed_size(argument))))
        })
    }

    fn route(&mut self, argument: &Argument) -> Result<Route> {
        let (size, word) = (argument.element.size(), self.parameter_words);
        let bytes = |count: u64| usize::try_from(count).unwrap_or(usize::MAX).saturating_mul(size);
        let route = match &argument.kind {
            Kind::Scalar { .. } => Route::Value { word, bytes: size },
            _ if self.entry.random_access.contains(&argument.name) => {
                Route::Value { word, bytes: 8 }
            }
            Kind::Buffer { access, extent } => match (access, *extent) {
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
            Route::Value { bytes, .. }
            | Route::Table { bytes, .. }
            | Route::State { bytes, .. } => {
                self.parameter_words += bytes.div_ceil(4);
                self.result_words +=
                    if matches!(route, Route::State { .. }) { bytes.div_ceil(4) } else { 0 };
            }
        }
        ensure!(
            self.parameter_words <= MAX_WORDS,
            "scalars and small buffers can take {} bytes in all; a larger buffer needs `random-access`",
            4 * (MAX_WORDS - CONTEXT.len())
        );
        Ok(route)
    }

    /// Of the scalar with this index.
    pub fn largest(&self, index: usize) -> u64 {
        match &self.kernel.description.arguments[index].kind {
            Kind::Scalar { range } => *range.end(),
            Kind::Buffer { .. } => 0,
        }
    }
}

fn packed_size(argument: &Argument) -> usize {
    if argument.access().is_some() { 8 } else { argument.element.wire_size() }
}

fn check(entry: &KernelEntry, kernel: &Kernel) -> Result<()> {
    let (shape, arguments, halos) =
        (kernel.description.shape, &kernel.description.arguments, [entry.before, entry.after]);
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
        .filter(|size| size.is_power_of_two() && (MIN_ON_CHIP..=LOCAL_START).contains(size));
    size.with_context(|| {
        format!(
            "`on-chip-memory` is a power of two from {} to {}, not {text:?}",
            ByteSize(MIN_ON_CHIP),
            ByteSize(LOCAL_START)
        )
    })
}
