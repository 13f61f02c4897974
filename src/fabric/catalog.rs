//! Which of a board's images can take a launch.

use std::collections::BTreeSet;
use std::sync::Arc;

use almacl_device::{Fault, FaultKind, MemoryId};
use almacl_kernels::{Description, Kernel, Operand, Plan, Shape};
use bitstream_db::{Blob, Fetched, Image, Limits, Served};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::policy::{Policy, Protect};
use crate::boards::Board;
use crate::library::{Candidate, Library, Selection, Source};

/// An index into a catalog's images.
pub type ImageId = usize;

pub struct Catalog {
    selection: Selection,
    /// The selection's kernels, without those that neither an image nor the CPU may run.
    kernels: Vec<Arc<Kernel>>,
    /// By kernel name: the images that a launch within every limit gets.
    likeliest: FxHashMap<String, Arc<[ImageId]>>,
    /// For each region: how many images have a file for it.
    fitting: Vec<usize>,
}

impl Catalog {
    pub(super) fn open(
        board: &dyn Board,
        library: &Library,
        policy: &Policy,
    ) -> Result<Self, Fault> {
        let verifies = policy.protect == Protect::Verify;
        let selection = library.select(board, policy.allow_inexact && !verifies)?;
        let mut kernels = Vec::new();
        let mut likeliest = FxHashMap::default();
        for offer in selection.offers() {
            if !offer.candidates.is_empty() || (policy.may_use_cpu(&offer.kernel) && !verifies) {
                kernels.push(offer.kernel.clone());
                let images = best_of(offer.candidates.iter()).as_slice().into();
                likeliest.insert(offer.kernel.description.name.clone(), images);
            }
        }
        let count = |region| {
            let images = selection.images().iter();
            images.filter(|image| image.bitstream.for_region(region).is_some()).count()
        };
        let fitting = (0..board.info().regions).map(count).collect();
        Ok(Self { selection, kernels, likeliest, fitting })
    }

    pub fn images(&self) -> &[Image] {
        self.selection.images()
    }

    pub fn source_of(&self, image: ImageId) -> &Source {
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

    pub fn kernel(&self, name: &str) -> Result<Arc<Kernel>, Fault> {
        let offer = self.selection.offer(name).map_err(no_image)?;
        match offer.why_no_image() {
            Some(why) if !self.likeliest.contains_key(&offer.kernel.description.name) => {
                Err(no_image(why))
            }
            _ => Ok(offer.kernel.clone()),
        }
    }

    /// The images that serve a kernel, each with its entry for it.
    pub fn serving(&self, kernel: &Kernel) -> impl Iterator<Item = (ImageId, &Served)> {
        let offer = self.selection.offer_of(kernel).ok();
        let candidates = offer.into_iter().flat_map(|offer| &offer.candidates);
        candidates.map(|candidate| (candidate.image, self.selection.served(candidate)))
    }

    /// No board says how large a region is, but a larger one fits more images.
    pub(super) fn size_of_region(&self, region: usize) -> usize {
        self.fitting[region]
    }

    /// In work-items a second, if the image states it.
    pub(super) fn speed(&self, image: ImageId, kernel: &Kernel) -> Option<u64> {
        self.serving(kernel).find(|&(id, _)| id == image)?.1.items_per_second
    }

    pub(super) fn likeliest(&self, kernel: &Kernel) -> &[ImageId] {
        match self.likeliest.get(&kernel.description.name) {
            Some(images) if self.selection.offer_of(kernel).is_ok() => images,
            _ => &[],
        }
    }

    /// The equally good images that can take a launch; never none.
    pub(super) fn suitable(
        &self,
        kernel: &Kernel,
        plan: &Plan<MemoryId>,
    ) -> Result<Arc<[ImageId]>, Fault> {
        let name = &kernel.description.name;
        let offer = self.selection.offer_of(kernel).map_err(no_image)?;
        if let Some(why) = offer.why_no_image() {
            // Unlike `NoImage`, this kind lets the CPU take the launch.
            return Err(Fault::new(FaultKind::Refused, why));
        }
        let mut refusal = None;
        let able = offer.candidates.iter().filter(|candidate| {
            let limits = &self.selection.served(candidate).limits;
            let outcome = check_limits(limits, &kernel.description, plan);
            outcome.map_err(|fault| refusal = Some(fault)).is_ok()
        });
        match (best_of(able), refusal) {
            (best, Some(fault)) if best.is_empty() => {
                Err(fault.during(format!("no image of {name} takes this launch")))
            }
            (best, Some(_)) => Ok(best.as_slice().into()),
            (_, None) => Ok(self.likeliest[name].clone()),
        }
    }

    /// The verified content of one of an image's files. It may wait for the network.
    pub(super) fn fetch(&self, image: ImageId, file: &Blob) -> Result<Fetched, Fault> {
        self.source_of(image).fetch(file).map_err(no_image)
    }
}

fn no_image(why: impl ToString) -> Fault {
    Fault::new(FaultKind::NoImage, why)
}

/// The images of the first candidate and of those that are as good. The candidates come best first.
fn best_of<'a>(candidates: impl Iterator<Item = &'a Candidate>) -> SmallVec<[ImageId; 4]> {
    let mut candidates = candidates.peekable();
    let best = candidates.peek().map(|candidate| candidate.preference);
    candidates.take_while(|it| Some(it.preference) == best).map(|it| it.image).collect()
}

fn check_limits(
    limits: &Limits,
    description: &Description,
    plan: &Plan<MemoryId>,
) -> Result<(), Fault> {
    let (width, height) = (u64::from(plan.grid.width), u64::from(plan.grid.height));
    let size = |message| Err(Fault::new(FaultKind::SizeLimit, message));
    if let Some(most) = limits.max_width.filter(|&most| width > most) {
        return size(format!("the width is {width} and the limit is {most}"));
    }
    if let Some(step) = limits.width_multiple.filter(|&step| !width.is_multiple_of(step)) {
        return size(format!("the width is {width} and must be a multiple of {step}"));
    }
    if let Some(least) =
        limits.min_height.filter(|&least| description.shape == Shape::Picture && height < least)
    {
        return size(format!("the height is {height} and must be at least {least}"));
    }
    for (argument, operand) in description.arguments.iter().zip(&plan.operands) {
        if let (Some(most), Operand::Value(value)) =
            (limits.max_arguments.get(&argument.name), operand)
            && value > most
        {
            let message = format!("`{}` is {value} and the limit is {most}", argument.name);
            return Err(Fault::new(FaultKind::ArgumentLimit, message));
        }
    }
    Ok(())
}
