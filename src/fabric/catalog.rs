//! Which of a board's images can take a launch.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use bitstream_db::{Blob, Fetched, Image, Limits};

use crate::boards::Board;
use crate::device::{Fault, FaultKind, Launch};
use crate::kernels::{self, Kernel, Operand, Shape};
use crate::library::{Library, Selection, Source};

/// An index into a catalog's images.
pub(super) type ImageId = usize;

pub struct Catalog {
    selection: Selection,
    /// By kernel name: each image that serves it, and the kernel's index in that image.
    serving: HashMap<String, Vec<(ImageId, usize)>>,
}

impl Catalog {
    pub(super) fn open(board: &dyn Board, library: &Library) -> Result<Self, Fault> {
        let (selection, mut serving) = (library.select(board)?, HashMap::<_, Vec<_>>::new());
        for (id, image) in selection.images.iter().enumerate() {
            for (index, kernel) in image.kernels.iter().enumerate() {
                if !selection.withheld.contains_key(&kernel.name) {
                    serving.entry(kernel.name.clone()).or_default().push((id, index));
                }
            }
        }
        Ok(Self { selection, serving })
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

    pub fn kernels(&self) -> Vec<Arc<Kernel>> {
        kernels::all()
            .filter(|kernel| self.serving.contains_key(&kernel.description.name))
            .cloned()
            .collect()
    }

    pub fn kernel(&self, name: &str) -> Result<Arc<Kernel>, Fault> {
        let absent = |message| Fault::new(FaultKind::NoImage, message);
        let kernel = kernels::by_name(name).ok_or_else(|| {
            absent(format!("no built-in kernel is named {name:?}; `almacl kernels` lists them"))
        })?;
        let name = &kernel.description.name;
        if self.serving.contains_key(name) {
            return Ok(kernel.clone());
        }
        Err(absent(self.selection.why_absent(name)))
    }

    /// The equally good images that can take a launch; never none. Exact ones come before inexact
    /// ones, and after that an earlier database before a later one.
    pub(super) fn suitable(&self, launch: &Launch) -> Result<Vec<ImageId>, Fault> {
        let name = &launch.kernel.description.name;
        let (mut able, mut refusal) = (Vec::new(), None);
        for &(id, index) in self.serving.get(name).into_iter().flatten() {
            let served = &self.images()[id].kernels[index];
            match check_limits(&served.limits, launch) {
                Ok(()) => able.push(((served.inexact, self.selection.ranks[id]), id)),
                Err(fault) => {
                    refusal = Some(fault.during(format!("no image of {name} takes this launch")))
                }
            }
        }
        let Some(&(best, _)) = able.iter().min() else {
            return Err(refusal.unwrap_or_else(|| {
                Fault::new(FaultKind::NoImage, self.selection.why_absent(name))
            }));
        };
        Ok(able.into_iter().filter(|&(grade, _)| grade == best).map(|(_, id)| id).collect())
    }

    /// The verified content of one of an image's files. It may wait for the network.
    pub(super) fn fetch(&self, image: ImageId, file: &Blob) -> Result<Fetched, Fault> {
        self.source_of(image).fetch(file).map_err(|error| Fault::new(FaultKind::NoImage, error))
    }
}

fn check_limits(limits: &Limits, launch: &Launch) -> Result<(), Fault> {
    let description = &launch.kernel.description;
    let (width, height) = (u64::from(launch.plan.grid.width), u64::from(launch.plan.grid.height));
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
    for (argument, operand) in description.arguments.iter().zip(&launch.plan.operands) {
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
