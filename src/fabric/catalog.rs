//! The images that fit one board, and which of them can take a launch.

use std::collections::{BTreeMap, HashMap};
use std::convert::Infallible;
use std::sync::Arc;

use bitstream_db::{Blob, Database, Digest, Fetched, Image, Limits};

use super::library::Library;
use crate::boards::{Board, BoardInfo};
use crate::device::{Fault, FaultKind, Launch};
use crate::kernels::{self, Kernel, Operand, Shape};

/// An index into a catalog's images.
pub(super) type ImageId = usize;

pub struct Catalog {
    source: Source,
    source_name: String,
    /// The newest version of each image that fits the board.
    images: Vec<Image>,
    /// By kernel name: each image that serves it, and the kernel's index in that image.
    serving: HashMap<String, Vec<(ImageId, usize)>>,
    /// By kernel name: why an image of it does not fit the board.
    misfits: HashMap<String, String>,
}

enum Source {
    Database(Arc<Database>),
    BuiltIn(HashMap<Digest, Vec<u8>>),
}

impl Catalog {
    pub(super) fn open(board: &dyn Board, library: Option<&Library>) -> Result<Self, Fault> {
        if let Some(library) = library {
            let database = library.open(&board.info().shell)?;
            let source = Source::Database(database.clone());
            return Ok(Self::new(source, library.name(), database.images(), board.info()));
        }
        let mut files = HashMap::new();
        let mut keep = |content: Vec<u8>| {
            let (sha256, size) = (Digest::of(&content), content.len() as u64);
            files.insert(sha256, content);
            Ok::<_, Infallible>(Blob { sha256, size, unpacked_size: size })
        };
        let images: Vec<_> = board
            .built_in_images()
            .into_iter()
            .flat_map(|image| image.map_files(&mut keep))
            .collect();
        Ok(Self::new(
            Source::BuiltIn(files),
            "the built-in database".to_owned(),
            &images,
            board.info(),
        ))
    }

    fn new(source: Source, source_name: String, listed: &[Image], board: &BoardInfo) -> Self {
        let (mut newest, mut misfits) = (BTreeMap::<&str, &Image>::new(), HashMap::new());
        for image in listed {
            if let Some(why) = misfit(image, board) {
                misfits
                    .extend(image.kernels.iter().map(|kernel| (kernel.name.clone(), why.clone())));
            } else if newest.get(&*image.name).is_none_or(|other| other.version < image.version) {
                newest.insert(&image.name, image);
            }
        }
        let images: Vec<_> = newest.into_values().cloned().collect();
        let mut serving = HashMap::<_, Vec<_>>::new();
        for (id, image) in images.iter().enumerate() {
            for (index, kernel) in image.kernels.iter().enumerate() {
                serving.entry(kernel.name.clone()).or_default().push((id, index));
            }
        }
        Self { source, source_name, images, serving, misfits }
    }

    pub fn images(&self) -> &[Image] {
        &self.images
    }

    pub fn source_name(&self) -> &str {
        &self.source_name
    }

    pub fn kernels(&self) -> Vec<Arc<Kernel>> {
        kernels::all()
            .filter(|kernel| self.serving.contains_key(&kernel.description.name))
            .cloned()
            .collect()
    }

    pub(super) fn kernel(&self, name: &str) -> Result<Arc<Kernel>, Fault> {
        let absent = |message| Fault::new(FaultKind::NoImage, message);
        let kernel = kernels::by_name(name).ok_or_else(|| {
            absent(format!("no built-in kernel is named {name:?}; `almacl kernels` lists them"))
        })?;
        let name = &kernel.description.name;
        if self.serving.contains_key(name) {
            return Ok(kernel.clone());
        }
        let why = self.misfits.get(name).map(|why| format!(" that fits this board: {why}"));
        Err(absent(format!(
            "{} has no image of {name}{}",
            self.source_name,
            why.unwrap_or_default()
        )))
    }

    /// The images that can take a launch, best first; never none. Inexact ones are a last resort.
    pub(super) fn suitable(&self, launch: &Launch) -> Result<Vec<ImageId>, Fault> {
        let name = &launch.kernel.description.name;
        let (mut exact, mut inexact) = (Vec::new(), Vec::new());
        let mut refusal = None;
        for &(id, index) in self.serving.get(name).into_iter().flatten() {
            let served = &self.images[id].kernels[index];
            match check_limits(&served.limits, launch) {
                Ok(()) if served.inexact => inexact.push(id),
                Ok(()) => exact.push(id),
                Err(fault) => {
                    refusal = Some(fault.during(format!("no image of {name} takes this launch")))
                }
            }
        }
        [exact, inexact].into_iter().find(|images| !images.is_empty()).ok_or_else(|| {
            refusal.unwrap_or_else(|| {
                Fault::new(FaultKind::NoImage, format!("this board has no image of {name}"))
            })
        })
    }

    /// A file's verified content. It may wait for the network.
    pub(super) fn fetch(&self, file: &Blob) -> Result<Fetched, Fault> {
        match &self.source {
            Source::Database(database) => Ok(database.fetch(file)?),
            Source::BuiltIn(files) => {
                Ok(Fetched { content: files[&file.sha256].clone(), from_cache: false })
            }
        }
    }
}

fn misfit(image: &Image, board: &BoardInfo) -> Option<String> {
    if image.shell_build != board.shell_build {
        return Some(format!(
            "expected shell build {} but found {}",
            board.shell_build, image.shell_build
        ));
    }
    (0..board.regions).all(|region| image.bitstream.for_region(region).is_none()).then(|| {
        format!("image {} has no file for any of its {} regions", image.name, board.regions)
    })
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
