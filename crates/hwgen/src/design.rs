//! Checks a manifest, fits it to one bus width, and decides how each argument reaches its datapath.

use std::collections::HashSet;
use std::sync::Arc;

use almacl_kernels::{Access, Argument, Description, Extent, Kernel, Kind, Shape, Term};
use almaif::ARGUMENTS_SIZE;
use anyhow::{Context, Result, bail, ensure};
use bitstream_db::Limits;
use bytesize::ByteSize;

use crate::manifest::{Halo, KernelEntry, Manifest};
use crate::{registry, sources};

pub const ADDRESS_BITS: usize = 40;
/// The offset of local memory in a region's window. A larger local memory starts at its own size.
pub const LOCAL_START: u64 = 0x8000;
const MAX_KERNELS: usize = 32;
const MAX_LANES: usize = 64;
/// The most bytes in one item of a stream.
const MAX_ITEM_BYTES: u64 = 64;
/// The most bytes in all of a kernel's small buffers.
const MAX_SMALL_BYTES: usize = 4096;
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
}

/// How an argument reaches a datapath.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Route {
    Scalar,
    /// A buffer that arrives, leaves or does both in groups of items of this many bytes.
    Stream {
        item_bytes: usize,
    },
    /// A buffer of at most this many bytes, which the datapath has in registers. If it is an output, the
    /// datapath also gets the value that the previous slice left.
    Small {
        bytes: usize,
    },
    /// A buffer of which the datapath requests rows.
    Bursts {
        reads: bool,
        writes: bool,
    },
    /// A buffer that the datapath addresses one word at a time.
    RandomAccess,
    /// A buffer of an existing core, whose ports decide how it moves.
    Core,
}

/// An argument, with its route and its offset among a packet's arguments.
#[derive(Clone, Copy)]
pub struct RoutedArgument<'a> {
    pub argument: &'a Argument,
    pub route: Route,
    pub offset: usize,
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
        // The offset in a request counts elements in 32 bits.
        let arguments = self.arguments().into_iter();
        let requested =
            arguments.filter(|it| matches!(it.route, Route::Bursts { .. } | Route::Core));
        let max_buffer_bytes =
            requested.map(|it| it.argument.element.size() as u64 * u64::from(u32::MAX)).min();
        let max_width = self.entry.max_width.map(u64::from);
        Limits { max_width, max_buffer_bytes, requires, ..Limits::default() }
    }

    fn new(entry: KernelEntry, bus_bytes: usize) -> Result<Self> {
        let kernel = match &entry.new {
            Some(new) => {
                ensure!(new.has_reference(), "[kernel.new] needs a `reference`");
                Arc::new(new.kernel(&entry.name)?)
            }
            None => registry::kernel(&entry.name).context("it has no [kernel.new] table")?.clone(),
        };
        check(&entry, &kernel)?;
        let mut routes = Vec::new();
        for argument in &kernel.description.arguments {
            let context = || format!("the argument `{}`", argument.name);
            routes.push(route(&entry, &kernel.description, argument).with_context(context)?);
        }
        let mut datapath = Self { lanes: entry.lanes, entry, kernel: kernel.clone(), routes };
        datapath.lanes = datapath.lanes.min(bus_bytes / datapath.widest_lane(bus_bytes));
        ensure!(
            4 * datapath.argument_words() as u64 <= ARGUMENTS_SIZE,
            "its arguments and derived values take more than {ARGUMENTS_SIZE} bytes"
        );
        let small_bytes = datapath.routes.iter().map(|route| match route {
            Route::Small { bytes } => *bytes,
            _ => 0,
        });
        ensure!(
            small_bytes.fold(0, usize::saturating_add) <= MAX_SMALL_BYTES,
            "small buffers can take {MAX_SMALL_BYTES} bytes in all; a larger buffer needs `burst-reads` or `burst-writes`"
        );
        for condition in datapath.limits().requires {
            let checked =
                condition.parse().and_then(|it| kernel.description.check_image_condition(&it));
            checked.map_err(anyhow::Error::msg).context("`requires`")?;
        }
        Ok(datapath)
    }

    /// The most bytes that a lane takes in a word that must fit the bus.
    fn widest_lane(&self, bus_bytes: usize) -> usize {
        let mut of_streams = 1;
        let mut of_bursts = Vec::new();
        for RoutedArgument { argument, route, .. } in self.arguments() {
            match route {
                Route::Stream { item_bytes } => {
                    of_streams = of_streams.max(lane_bytes(item_bytes, bus_bytes));
                }
                Route::Bursts { .. } => of_bursts.push(argument.element.size()),
                _ => {}
            }
        }
        // The words of the larger elements just have fewer lanes.
        of_streams.max(of_bursts.into_iter().min().unwrap_or(1))
    }

    pub fn arguments(&self) -> Vec<RoutedArgument<'_>> {
        let mut routed = Vec::new();
        let mut offset = 0;
        for (argument, &route) in self.kernel.description.arguments.iter().zip(&self.routes) {
            routed.push(RoutedArgument { argument, route, offset });
            offset += packed_size(argument);
        }
        routed
    }

    /// The 32-bit words of a packet's arguments: the kernel's own, and then its derived values.
    pub fn argument_words(&self) -> usize {
        let description = &self.kernel.description;
        let own_bytes: usize = description.arguments.iter().map(packed_size).sum();
        own_bytes / 4 + description.rules.derived.len()
    }

    pub fn has_bursts(&self) -> bool {
        self.routes.iter().any(|route| matches!(route, Route::Bursts { .. }))
    }

    /// Whether it is the datapath or the core that decides which parts of memory are read and written, and
    /// in bursts of which sizes.
    pub fn makes_requests(&self) -> bool {
        self.has_bursts() || self.entry.core.is_some()
    }

    /// The parameters of its module, on a bus of `width` bits.
    pub fn parameters(&self, width: usize) -> Vec<(String, i64)> {
        let mut parameters = Vec::new();
        if self.entry.core.is_none() {
            parameters.push(("Lanes".to_owned(), self.lanes as i64));
            parameters.extend(self.has_bursts().then(|| ("DataWidth".to_owned(), width as i64)));
            parameters.extend(self.entry.max_width.map(|it| ("MaxWidth".to_owned(), it.into())));
        }
        parameters
            .extend(self.entry.parameters.iter().map(|(name, &it)| (name.clone(), it.into())));
        parameters
    }

    /// Whether the datapath has handshakes for groups.
    pub fn has_groups(&self) -> bool {
        !self.makes_requests()
            || self.routes.iter().any(|route| matches!(route, Route::Stream { .. }))
    }
}

/// A stream's group moves as one or more words, whose size is a power of two. This is a lane's share of
/// such a word: the largest power of two that divides an item's size and fits the bus.
pub fn lane_bytes(item_bytes: usize, bus_bytes: usize) -> usize {
    (1 << item_bytes.trailing_zeros()).min(bus_bytes)
}

/// The largest value of a scalar argument.
pub fn largest(argument: &Argument) -> u64 {
    match &argument.kind {
        Kind::Scalar { range } => *range.end(),
        Kind::Buffer { .. } => 0,
    }
}

fn route(entry: &KernelEntry, description: &Description, argument: &Argument) -> Result<Route> {
    let Kind::Buffer { access, extent } = &argument.kind else { return Ok(Route::Scalar) };
    if entry.core.is_some() {
        return Ok(Route::Core);
    }
    let reads = entry.burst_reads.contains(&argument.name);
    let writes = entry.burst_writes.contains(&argument.name);
    if entry.random_access.contains(&argument.name) {
        ensure!(!reads && !writes, "it cannot have both `random-access` and bursts");
        return Ok(Route::RandomAccess);
    }
    if reads || writes {
        ensure!(access.writes() || !writes, "an input cannot be in `burst-writes`");
        ensure!(writes || !access.writes(), "an output in `burst-reads` needs `burst-writes` too");
        return Ok(Route::Bursts { reads, writes });
    }

    let size = argument.element.size() as u64;
    let bytes = |count: u64| usize::try_from(count.saturating_mul(size)).unwrap_or(usize::MAX);
    let needed_key = if access.writes() { "burst-writes" } else { "burst-reads" };
    Ok(match extent {
        Extent::PerItem => {
            ensure!(
                is_split_by_items(description),
                "since the kernel is not split along its items, it needs `{needed_key}`"
            );
            Route::Stream { item_bytes: bytes(1) }
        }
        Extent::PerIndex { length, pitch } => match (length.term(), pitch) {
            (&Term::Number(count), None) if (1..=MAX_ITEM_BYTES / size).contains(&count) => {
                Route::Stream { item_bytes: bytes(count) }
            }
            _ => bail!(
                "a stream has no pitch, and a fixed size of up to {MAX_ITEM_BYTES} bytes for each item, so it needs `{needed_key}`"
            ),
        },
        Extent::Fixed(count) => Route::Small { bytes: bytes(*count) },
        Extent::CountedBy(index) if *access == Access::Read => {
            Route::Small { bytes: bytes(largest(&description.arguments[*index])) }
        }
        Extent::CountedBy(_) | Extent::Sized(_) => {
            bail!("since its size varies, it needs `{needed_key}`")
        }
    })
}

pub fn is_split_by_items(description: &Description) -> bool {
    let split = description.rules.split.as_ref();
    split.is_none_or(|split| *split.along.term() == Term::Name("items".to_owned()))
}

/// The bytes that an argument takes among a packet's arguments.
fn packed_size(argument: &Argument) -> usize {
    if argument.access().is_some() { 8 } else { argument.element.wire_size() }
}

/// Checks that a manifest's entry makes sense for its kernel, and that the template can build it.
fn check(entry: &KernelEntry, kernel: &Kernel) -> Result<()> {
    let shape = kernel.description.shape;
    let halos = [entry.before, entry.after];
    ensure!(
        entry.lanes.is_power_of_two() && entry.lanes <= MAX_LANES,
        "`lanes` is a power of two, at most {MAX_LANES}"
    );
    for name in entry.parameters.keys().chain([&entry.module]) {
        let is_taken = entry.core.is_none() && (name == "Lanes" || name == "MaxWidth");
        ensure!(
            sources::is_identifier(name) && !is_taken,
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
    let has_halo = halos != [Halo::default(); 2];
    let addressed = [
        ("random-access", &entry.random_access),
        ("burst-reads", &entry.burst_reads),
        ("burst-writes", &entry.burst_writes),
    ];
    let is_plain = !has_halo && addressed.iter().all(|(_, names)| names.is_empty());
    ensure!(
        entry.core.is_none() || is_plain,
        "a core has no `before`, `after`, `random-access` or bursts, since its ports say what it needs"
    );
    ensure!(
        shape != Shape::ElementWise || is_plain,
        "an element-wise kernel has no `before`, `after`, `random-access` or bursts; make it a sequence"
    );
    ensure!(
        !has_halo || is_split_by_items(&kernel.description),
        "`before` and `after` count items, but the kernel is split along something else"
    );
    for (key, names) in addressed {
        for name in names {
            ensure!(
                kernel.description.buffer_arguments().any(|argument| argument.name == *name),
                "`{key}` names {name:?}, which is not one of its buffers"
            );
        }
    }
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
