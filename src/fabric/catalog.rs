//! Which of a board's images can take a launch.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use almacl_device::{Fault, FaultKind, MemoryId};
use almacl_kernels::{self as kernels, Description, Kernel, Operand, Plan, Shape};
use bitstream_db::{Blob, Fetched, Image, Limits, Served};
use rustc_hash::FxHashMap;
use serde_json::json;
use smallvec::SmallVec;

use crate::boards::Board;
use crate::library::{Library, Selection, Source};

/// An index into a catalog's images.
pub type ImageId = usize;

pub struct Catalog {
    selection: Selection,
    /// The registry's kernels in its order, and then those that the databases describe.
    kernels: Vec<Arc<Kernel>>,
    /// By kernel name.
    serving: FxHashMap<String, Offer>,
    /// By kernel name: what is wrong with its description.
    unusable: HashMap<String, String>,
    /// The kernels of the images that are left out for being inexact.
    inexact: BTreeSet<String>,
    /// For each region: how many images have a file for it.
    fitting: Vec<usize>,
}

struct Offer {
    kernel: Arc<Kernel>,
    /// Each image that serves it, and the kernel's index in that image.
    images: Vec<(ImageId, usize)>,
    /// Those that a launch within every limit gets.
    likeliest: Arc<[ImageId]>,
}

impl Catalog {
    pub(super) fn open(
        board: &dyn Board,
        library: &Library,
        must_be_exact: bool,
    ) -> Result<Self, Fault> {
        let selection = library.select(board)?;
        let (mut serving, mut unusable, mut described) =
            (FxHashMap::default(), HashMap::new(), Vec::new());
        let mut inexact = BTreeSet::new();
        // Where descriptions differ, the earliest database's newest image decides.
        let mut order: Vec<_> = selection.images.iter().enumerate().collect();
        order.sort_by_key(|&(id, image)| (selection.ranks[id], Reverse(image.precedence())));
        for (id, image) in order {
            for (index, served) in image
                .kernels
                .iter()
                .enumerate()
                .filter(|(_, served)| !selection.withheld.contains_key(&served.name))
            {
                if served.inexact && must_be_exact {
                    inexact.insert(served.name.clone());
                    continue;
                }
                let kernel = match kernel_of(served) {
                    Ok(Some(kernel)) => kernel,
                    Ok(None) => continue,
                    Err(why) => {
                        unusable.insert(served.name.clone(), why);
                        continue;
                    }
                };
                let offer = serving.entry(kernel.description.name.clone()).or_insert_with(|| {
                    described
                        .extend(kernels::by_name(&served.name).is_none().then(|| kernel.clone()));
                    Offer { kernel: kernel.clone(), images: Vec::new(), likeliest: Arc::default() }
                });
                offer.images.extend(offer.kernel.is_same_as(&kernel).then_some((id, index)));
            }
        }
        for offer in serving.values_mut() {
            offer.likeliest = best_of(&selection, offer.images.iter().copied()).as_slice().into();
        }
        let known = kernels::all().filter(|kernel| serving.contains_key(&kernel.description.name));
        let count = |region| {
            selection
                .images
                .iter()
                .filter(|image| image.bitstream.for_region(region).is_some())
                .count()
        };
        Ok(Self {
            fitting: (0..board.info().regions).map(count).collect(),
            kernels: known.cloned().chain(described).collect(),
            selection,
            serving,
            unusable,
            inexact,
        })
    }

    pub fn images(&self) -> &[Image] {
        &self.selection.images
    }

    pub fn source_of(&self, image: ImageId) -> &Source {
        &self.selection.sources[self.selection.ranks[image]]
    }

    pub fn source_names(&self) -> String {
        self.selection.source_names()
    }

    /// For each image that a lock file pins and that cannot be had, why.
    pub fn broken_pins(&self) -> BTreeSet<&String> {
        self.selection.withheld.values().collect()
    }

    pub fn kernels(&self) -> &[Arc<Kernel>] {
        &self.kernels
    }

    pub fn kernel(&self, name: &str) -> Result<Arc<Kernel>, Fault> {
        let by_alias = || self.kernels.iter().find(|kernel| kernel.description.answers_to(name));
        if let Some(kernel) = self.serving.get(name).map(|offer| &offer.kernel).or_else(by_alias) {
            return Ok(kernel.clone());
        }
        let known = kernels::by_name(name).map(|kernel| kernel.description.name.as_str());
        let why = match (self.unusable.get(known.unwrap_or(name)), known) {
            (Some(why), _) => format!("the database's description of {name} is refused: {why}"),
            _ if self.inexact.contains(known.unwrap_or(name)) => {
                format!("every image of {name} is inexact, and protect=verify uses none of those")
            }
            (_, Some(name)) => self.selection.why_absent(name),
            _ if self.selection.knows_of(name) => self.selection.why_absent(name),
            _ => format!("no built-in kernel is named {name:?}; `almacl kernels` lists them"),
        };
        Err(Fault::new(FaultKind::NoImage, why))
    }

    /// The images that serve a kernel, each with its entry for it.
    pub fn serving(&self, kernel: &Kernel) -> impl Iterator<Item = (ImageId, &Served)> {
        let images = self.offer(kernel).into_iter().flat_map(|offer| &offer.images);
        images.map(|&(id, index)| (id, &self.images()[id].kernels[index]))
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
        self.offer(kernel).map_or(&[], |offer| &offer.likeliest)
    }

    /// The equally good images that can take a launch; never none.
    pub(super) fn suitable(
        &self,
        kernel: &Kernel,
        plan: &Plan<MemoryId>,
    ) -> Result<Arc<[ImageId]>, Fault> {
        let (name, mut refusal) = (&kernel.description.name, None);
        let absent = || Fault::new(FaultKind::NoImage, self.selection.why_absent(name));
        let offer = self.offer(kernel).ok_or_else(absent)?;
        let able = offer.images.iter().copied().filter(|&(id, index)| {
            let outcome =
                check_limits(&self.images()[id].kernels[index].limits, &kernel.description, plan);
            outcome.map_err(|fault| refusal = Some(fault)).is_ok()
        });
        match (best_of(&self.selection, able), refusal) {
            (best, Some(fault)) if best.is_empty() => {
                Err(fault.during(format!("no image of {name} takes this launch")))
            }
            (best, Some(_)) => Ok(best.as_slice().into()),
            (_, None) => Ok(offer.likeliest.clone()),
        }
    }

    fn offer(&self, kernel: &Kernel) -> Option<&Offer> {
        // Another device's database may describe another kernel by the same name.
        self.serving.get(&kernel.description.name).filter(|offer| offer.kernel.is_same_as(kernel))
    }

    /// The verified content of one of an image's files. It may wait for the network.
    pub(super) fn fetch(&self, image: ImageId, file: &Blob) -> Result<Fetched, Fault> {
        self.source_of(image).fetch(file).map_err(|error| Fault::new(FaultKind::NoImage, error))
    }
}

/// Exact images come before inexact ones, and after that an earlier database before a later one.
fn best_of(
    selection: &Selection,
    able: impl Iterator<Item = (ImageId, usize)>,
) -> SmallVec<[ImageId; 4]> {
    let grade = |(id, index): (ImageId, usize)| {
        ((selection.images[id].kernels[index].inexact, selection.ranks[id]), id)
    };
    let graded = SmallVec::<[_; 4]>::from_iter(able.map(grade));
    let best = graded.iter().map(|&(grade, _)| grade).min();
    graded.iter().filter(|&&(grade, _)| Some(grade) == best).map(|&(_, id)| id).collect()
}

/// The registry's kernel or the one that the entry describes; none if it is unknown to both.
pub(crate) fn kernel_of(served: &Served) -> Result<Option<Arc<Kernel>>, String> {
    let known = kernels::by_name(&served.name);
    let Some(entry) = &served.description else { return Ok(known.cloned()) };
    match (Description::from_entry(&served.name, entry), known) {
        (Ok(description), _) => Ok(Some(Arc::new(Kernel { description, cpu: None }))),
        // The registry has taken the kernel in since.
        (Err(_), Some(known)) if json!(known.description) == *entry => Ok(Some(known.clone())),
        (Err(why), _) => Err(why),
    }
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
