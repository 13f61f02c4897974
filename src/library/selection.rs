//! The images that one board gets, and the kernels that they offer.
//!
//! The choice has two steps. First the images are chosen: the newest that fit the board, or those that
//! a lock file pins. Then their kernels are gathered, each with the images that may run it. The driver
//! and the catalogue both make the choice here, so that they cannot disagree.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use almacl_kernels::{self as registry, Kernel};
use bitstream_db::{BitstreamEntry, Served};
use rustc_hash::FxHashMap;

use super::lock::Lock;
use super::offer::{Candidate, Offer, Preference, is_compiled, kernel_of};
use super::programs::PublishedPrograms;
use super::source::Source;
use super::target::Target;

#[derive(Default)]
pub struct Selection {
    /// The databases, in order of priority.
    sources: Vec<Arc<Source>>,
    images: Vec<BitstreamEntry>,
    /// For each image, the index of its source.
    source_indexes: Vec<usize>,
    /// The registry's kernels in its order, and then those that the databases describe.
    offers: Vec<Offer>,
    /// The index of each offer, by the kernel's name.
    offer_indexes: FxHashMap<String, usize>,
    /// The images of each compiled kernel, best first, by the name under which they list it.
    compiled: FxHashMap<String, Vec<Candidate>>,
    programs: Arc<PublishedPrograms>,
    /// By kernel name: why a pinned image of it cannot be had. No other image may replace it.
    broken_pins: HashMap<String, String>,
    /// By kernel name: why a chosen image's entry for it was refused.
    refused_entries: HashMap<String, String>,
    /// By kernel name: why an image of it was not chosen.
    skipped_images: HashMap<String, String>,
    lock_name: Option<String>,
}

impl Selection {
    /// Chooses from each source the newest version of each image that fits and is not yanked.
    pub fn newest(sources: Vec<Arc<Source>>, target: &Target) -> Self {
        let mut selection = Self { sources: sources.clone(), ..Self::default() };
        for (source_index, source) in sources.iter().enumerate() {
            let mut newest = BTreeMap::<&str, &BitstreamEntry>::new();
            let mut superseded = Vec::new();
            for image in source.images() {
                if let Some(why) = target.why_unfit(image).or_else(|| why_yanked(image)) {
                    for kernel in &image.kernels {
                        selection.skipped_images.insert(kernel.name.clone(), why.clone());
                    }
                } else if let Some(other) = newest.get_mut(&*image.name) {
                    let is_newer = image.precedence() > other.precedence();
                    superseded.push(if is_newer { std::mem::replace(other, image) } else { image });
                } else {
                    newest.insert(&image.name, image);
                }
            }
            for old in superseded {
                selection.note_dropped_kernels(old, newest[&*old.name]);
            }
            for image in newest.into_values() {
                selection.add_image(source_index, image);
            }
        }
        selection.gather_offers(target);
        selection
    }

    /// Chooses the images that `lock` pins for the board, from whichever source has them.
    pub fn pinned(sources: Vec<Arc<Source>>, target: &Target, lock: &Lock) -> Self {
        let path = lock.path.display();
        let mut selection =
            Self { sources: sources.clone(), lock_name: Some(path.to_string()), ..Self::default() };
        let mut by_version = HashMap::<_, Vec<_>>::new();
        for (source_index, source) in sources.iter().enumerate() {
            for image in source.images() {
                if source.has_hashes() && target.why_unfit(image).is_none() {
                    let key = (&image.name, &image.version);
                    by_version.entry(key).or_default().push((source_index, image));
                }
            }
        }
        for pin in &lock.pins {
            if !pin.is_for(target) {
                let why = format!(
                    "it has one for build {} of the shell {:?}, and this is build {} of {:?}",
                    pin.shell_build, pin.shell, target.shell_build, target.shell
                );
                for kernel in &pin.kernels {
                    selection.skipped_images.insert(kernel.clone(), why.clone());
                }
                continue;
            }
            let same_version = by_version.get(&(&pin.name, &pin.version));
            let mut images = same_version.into_iter().flatten();
            if let Some(&(source_index, image)) = images.find(|(_, it)| it.digest() == pin.sha256) {
                if let Some(why) = why_yanked(image) {
                    log::warn!("{why}; it is used because {path} pins it");
                }
                selection.add_image(source_index, image);
                continue;
            }
            let problem = if same_version.is_some() {
                "its files are not the pinned ones"
            } else {
                "no database has it for this board"
            };
            let why =
                format!("{path} pins {} {}, but {problem}", pin.name.escape_debug(), pin.version);
            for kernel in &pin.kernels {
                selection.broken_pins.insert(kernel.clone(), why.clone());
            }
        }
        selection.gather_offers(target);
        selection
    }

    pub fn images(&self) -> &[BitstreamEntry] {
        &self.images
    }

    /// The source of the image with this index.
    pub fn source_of(&self, image: usize) -> &Arc<Source> {
        &self.sources[self.source_indexes[image]]
    }

    pub fn source_names(&self) -> String {
        self.sources.iter().map(|source| &*source.name).collect::<Vec<_>>().join(", ")
    }

    /// For each image that the lock file pins and that cannot be had, why not.
    pub fn broken_pins(&self) -> BTreeSet<&String> {
        self.broken_pins.values().collect()
    }

    /// The registry's kernels in its order, and then those that the databases describe.
    pub fn offers(&self) -> &[Offer] {
        &self.offers
    }

    /// Finds a kernel by its name or its alias. The error says why it is not on offer.
    pub fn offer(&self, name: &str) -> Result<&Offer, String> {
        if let Some(&index) = self.offer_indexes.get(name) {
            return Ok(&self.offers[index]);
        }
        let by_alias = self.offers.iter().find(|offer| offer.kernel.description.answers_to(name));
        by_alias.ok_or_else(|| self.why_absent(name))
    }

    /// The offer of exactly this kernel. Another board's database may describe a different kernel by
    /// the same name, and that one is not on offer here.
    pub fn offer_of(&self, kernel: &Kernel) -> Result<&Offer, String> {
        let name = &kernel.description.name;
        let offer = self.offer(name)?;
        if !offer.kernel.is_same_as(kernel) {
            return Err(format!("in {}, {name} is a different kernel", self.source_names()));
        }
        Ok(offer)
    }

    /// The images that list a compiled kernel by this name, best first. The error is that of a broken pin.
    pub fn compiled(&self, name: &str) -> Result<&[Candidate], String> {
        match self.broken_pins.get(name) {
            Some(why) => Err(why.clone()),
            None => Ok(self.compiled.get(name).map_or(&[], Vec::as_slice)),
        }
    }

    /// Every image of every compiled kernel, in no order.
    pub fn all_compiled(&self) -> impl Iterator<Item = &Candidate> {
        self.compiled.values().flatten()
    }

    /// The programs that come with the chosen images.
    pub fn programs(&self) -> &Arc<PublishedPrograms> {
        &self.programs
    }

    /// A candidate's entry for its kernel, which holds its limits and its speed.
    pub fn served(&self, candidate: &Candidate) -> &Served {
        &self.images[candidate.image].kernels[candidate.entry]
    }

    fn why_absent(&self, name: &str) -> String {
        let known = registry::by_name(name);
        let name = known.map_or(name, |kernel| &kernel.description.name);
        if let Some(why) = self.broken_pins.get(name).or(self.refused_entries.get(name)) {
            return format!("{name} is not on offer: {why}");
        }
        let skipped = self.skipped_images.get(name);
        if known.is_none() && skipped.is_none() {
            return format!("no built-in kernel is named {name:?}; `almacl kernels` lists them");
        }
        if let Some(lock) = &self.lock_name {
            let detail = skipped.map(|why| format!(" ({why})")).unwrap_or_default();
            return format!(
                "{lock} pins no image of {name} for this board{detail}; `almacl lock` renews it"
            );
        }
        let have = if self.sources.len() == 1 { "has" } else { "have" };
        let absent = format!("{} {have} no image of {name}", self.source_names());
        match skipped {
            Some(why) => format!("{absent} that this board can use: {why}"),
            None => absent,
        }
    }

    fn add_image(&mut self, source_index: usize, image: &BitstreamEntry) {
        self.images.push(image.clone());
        self.source_indexes.push(source_index);
    }

    /// Records the kernels that an old version of an image has, and the newest version lacks.
    fn note_dropped_kernels(&mut self, old: &BitstreamEntry, newest: &BitstreamEntry) {
        for kernel in &old.kernels {
            if newest.kernels.iter().all(|kept| kept.name != kernel.name) {
                let why = format!("{} {} no longer has it", newest.name, newest.version);
                self.skipped_images.insert(kernel.name.clone(), why);
            }
        }
    }

    /// Lists the chosen images' kernels, each with the images that may run it.
    fn gather_offers(&mut self, target: &Target) {
        // Where descriptions of one name differ, the first database's newest image decides.
        let mut order: Vec<_> = (0..self.images.len()).collect();
        order.sort_by_key(|&it| (self.source_indexes[it], Reverse(self.images[it].precedence())));

        let mut offers = Vec::new();
        let mut indexes = HashMap::new();
        let mut programs = PublishedPrograms::default();
        for image in order {
            programs.add(self.source_of(image), &self.images[image]);
            for (entry, served) in self.images[image].kernels.iter().enumerate() {
                let database = self.source_indexes[image];
                let preference = Preference { is_inexact: served.inexact, database };
                let candidate = Candidate { image, entry, preference };
                if is_compiled(served) {
                    if !served.inexact {
                        self.compiled.entry(served.name.clone()).or_default().push(candidate);
                    }
                    continue;
                }
                let kernel = match self.usable_kernel(image, served) {
                    Ok(Some(kernel)) => kernel,
                    Ok(None) => continue,
                    Err(why) => {
                        self.refused_entries.insert(served.name.clone(), why);
                        continue;
                    }
                };
                let index = *indexes.entry(kernel.description.name.clone()).or_insert(offers.len());
                if index == offers.len() {
                    offers.push(Offer { kernel: kernel.clone(), candidates: Vec::new() });
                }
                let offer = &mut offers[index];
                if offer.kernel.is_same_as(&kernel) && (target.allow_inexact || !served.inexact) {
                    offer.candidates.push(candidate);
                }
            }
        }

        offers.sort_by_cached_key(|offer| {
            let place = registry::all().position(|known| Arc::ptr_eq(known, &offer.kernel));
            place.unwrap_or(usize::MAX)
        });
        for (index, offer) in offers.iter_mut().enumerate() {
            // A bundle is listed after the kernel's own image.
            offer.candidates.sort_by_key(|it| (it.preference, self.images[it.image].kernels.len()));
            self.offer_indexes.insert(offer.kernel.description.name.clone(), index);
        }
        self.offers = offers;
        self.programs = Arc::new(programs);
    }

    /// The kernel of one of an image's entries. It is `None` if the entry is to be passed over without
    /// a reason of its own.
    fn usable_kernel(&self, image: usize, served: &Served) -> Result<Option<Arc<Kernel>>, String> {
        if self.broken_pins.contains_key(&served.name) {
            return Ok(None);
        }
        // Only the registry's names mean the same in every database. A lock file names exact files.
        if let Some(unreadable) = &self.source_of(image).outranked_by_unreadable
            && registry::by_name(&served.name).is_none()
            && self.lock_name.is_none()
        {
            return Err(format!(
                "{unreadable} has priority and cannot be read, and it may have a different kernel \
                 of that name"
            ));
        }
        kernel_of(served).map_err(|why| {
            format!("the database's description of {} is refused: {why}", served.name)
        })
    }
}

fn why_yanked(image: &BitstreamEntry) -> Option<String> {
    let reason = image.yanked.as_ref()?;
    Some(format!("{} {} is yanked ({reason})", image.name, image.version))
}
