//! The built-in kernels that a board offers, with the bitstreams that the databases have for them.

use std::collections::BTreeSet;
use std::sync::Arc;

use almacl_device::{Fault, FaultKind};
use almacl_kernels::Kernel;
use bitstream_db::{BitstreamEntry, Served};
use rustc_hash::FxHashMap;

use super::bitstream::Bitstream;
use super::context::BoardContext;
use super::kernel::board_kernel::{BoardKernel, Candidate};
use super::policy::Protect;
use crate::library::{self, Offer, PublishedPrograms, Selection, Source};

/// One selection from the databases. When the board selects again, it gets a new catalog.
pub struct Catalog {
    selection: Selection,
    /// One for each of the selection's images.
    bitstreams: Vec<Arc<Bitstream>>,
    /// The selection's kernels, without those that neither a bitstream nor the CPU may run.
    kernels: Vec<Arc<Kernel>>,
    /// The same kernels by name, with the scheduler's object for each.
    by_name: FxHashMap<String, (Arc<Kernel>, Arc<BoardKernel>)>,
}

impl Catalog {
    /// What is unchanged since `previous` keeps its identity, so a loaded bitstream stays loaded. The kernels
    /// of `previous` are switched to the new selection, prepared launches included.
    pub(super) fn new(
        context: &BoardContext,
        selection: Selection,
        previous: Option<&Self>,
    ) -> Self {
        let policy = &context.policy;
        let bitstreams = bitstreams_of(&selection, previous.map_or(&[], |it| &it.bitstreams));
        let fitting = |region| bitstreams.iter().filter(|it| it.fits(region)).count();
        context.set_region_sizes((0..context.board.info().regions).map(fitting).collect());

        let mut kernels = Vec::new();
        let mut by_name = FxHashMap::default();
        for offer in selection.offers() {
            let kernel = &offer.kernel;
            let name = &kernel.description.name;
            let board_kernel = match previous.map(|previous| previous.board_kernel(kernel)) {
                Some(Ok(unchanged)) => unchanged.clone(),
                _ => BoardKernel::new(name.clone(), kernel.cpu.is_some()),
            };
            let may_use_cpu =
                policy.may_use_cpu(&board_kernel) && policy.protect != Protect::Verify;
            if !offer.candidates.is_empty() || may_use_cpu {
                board_kernel.set_candidates(candidates_of(offer, &selection, &bitstreams));
                kernels.push(kernel.clone());
                by_name.insert(name.clone(), (kernel.clone(), board_kernel));
            }
        }
        let catalog = Self { selection, bitstreams, kernels, by_name };
        for (kernel, board_kernel) in previous.iter().flat_map(|previous| previous.by_name.values())
        {
            if let Err(why) = catalog.board_kernel(kernel) {
                board_kernel.set_candidates(Err(why));
            }
        }
        catalog
    }

    pub fn images(&self) -> &[BitstreamEntry] {
        self.selection.images()
    }

    /// The database of the image with this index in [`Self::images`].
    pub fn source_of(&self, image: usize) -> &Source {
        self.selection.source_of(image)
    }

    pub fn source_names(&self) -> String {
        self.selection.source_names()
    }

    /// For each image that a lock file pins and that cannot be had, why.
    pub fn broken_pins(&self) -> BTreeSet<&String> {
        self.selection.broken_pins()
    }

    pub fn kernels(&self) -> &[Arc<Kernel>] {
        &self.kernels
    }

    /// The kernel with this name or alias, or the reason why it is not on offer.
    pub fn kernel(&self, name: &str) -> Result<Arc<Kernel>, Fault> {
        let kernel = &self.selection.offer(name).map_err(no_image)?.kernel;
        self.board_kernel(kernel).map(|_| kernel.clone())
    }

    /// The index of each image that serves a kernel, with its entry for that kernel.
    pub fn serving(&self, kernel: &Kernel) -> impl Iterator<Item = (usize, &Served)> {
        let offer = self.selection.offer_of(kernel).ok();
        let candidates = offer.into_iter().flat_map(|offer| &offer.candidates);
        candidates.map(|candidate| (candidate.image, self.selection.served(candidate)))
    }

    /// The bitstreams that list a compiled kernel by this name. An error means that a lock file pins one
    /// that cannot be had, which no other may replace.
    pub(super) fn compiled_candidates(&self, name: &str) -> Result<Vec<Candidate>, Fault> {
        let candidates = self.selection.compiled(name).map_err(no_image)?;
        Ok(ranked(candidates, &self.selection, &self.bitstreams))
    }

    /// The index of each image that serves a compiled kernel.
    pub fn compiled_images(&self) -> BTreeSet<usize> {
        self.selection.all_compiled().map(|candidate| candidate.image).collect()
    }

    pub(super) fn programs(&self) -> &Arc<PublishedPrograms> {
        self.selection.programs()
    }

    pub(super) fn bitstream(&self, image: usize) -> &Arc<Bitstream> {
        &self.bitstreams[image]
    }

    pub(super) fn board_kernel(&self, kernel: &Kernel) -> Result<&Arc<BoardKernel>, Fault> {
        match self.by_name.get(&kernel.description.name) {
            // Another device's database may describe another kernel by the same name.
            Some((own, board_kernel)) if own.is_same_as(kernel) => Ok(board_kernel),
            _ => {
                let offer = self.selection.offer_of(kernel).map_err(no_image)?;
                Err(no_image(offer.why_no_image().unwrap_or_default()))
            }
        }
    }
}

/// One for each of the selection's images. An image that is among `earlier` keeps that object.
fn bitstreams_of(selection: &Selection, earlier: &[Arc<Bitstream>]) -> Vec<Arc<Bitstream>> {
    let mut by_name = FxHashMap::<&str, Vec<_>>::default();
    for bitstream in earlier {
        by_name.entry(bitstream.name()).or_default().push(bitstream);
    }
    let mut bitstreams = Vec::new();
    for (index, entry) in selection.images().iter().enumerate() {
        let source = selection.source_of(index).clone();
        if let Some(namesakes) = by_name.get_mut(entry.name.as_str())
            && let Some(position) = namesakes.iter().position(|it| it.entry == *entry)
        {
            let unchanged = namesakes.remove(position);
            unchanged.set_source(source);
            bitstreams.push(unchanged.clone());
        } else {
            bitstreams.push(Bitstream::new(entry.clone(), source));
        }
    }
    bitstreams
}

fn candidates_of(
    offer: &Offer,
    selection: &Selection,
    bitstreams: &[Arc<Bitstream>],
) -> Result<Vec<Candidate>, Fault> {
    if let Some(why) = offer.why_no_image() {
        // Unlike `NoBitstream`, this kind lets the CPU take the launch.
        return Err(Fault::new(FaultKind::Refused, why));
    }
    Ok(ranked(&offer.candidates, selection, bitstreams))
}

/// `listed` is sorted by preference.
fn ranked(
    listed: &[library::Candidate],
    selection: &Selection,
    bitstreams: &[Arc<Bitstream>],
) -> Vec<Candidate> {
    let mut candidates = Vec::new();
    for candidate in listed {
        let served = selection.served(candidate);
        candidates.push(Candidate {
            bitstream: bitstreams[candidate.image].clone(),
            rank: listed.partition_point(|it| it.preference < candidate.preference),
            limits: served.limits.clone(),
            items_per_second: served.items_per_second,
            compiled_as: served.compiled_as.clone(),
        });
    }
    candidates
}

fn no_image(why: String) -> Fault {
    Fault::new(FaultKind::NoBitstream, why)
}
