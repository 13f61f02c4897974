//! The images that one board gets: the newest that fit it, or those that a lock file pins.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use bitstream_db::{Image, fits_shell_build};

use super::{Lock, Source};
use crate::boards::BoardInfo;

#[derive(Default)]
pub(crate) struct Selection {
    /// In order of priority.
    pub sources: Vec<Arc<Source>>,
    pub images: Vec<Image>,
    /// The place of each image's source.
    pub ranks: Vec<usize>,
    /// By kernel name: why a pinned image of it cannot be had. No other may stand in.
    pub withheld: HashMap<String, String>,
    /// By kernel name: why an image of it was passed over.
    passed_over: HashMap<String, String>,
    lock_name: Option<String>,
}

impl Selection {
    pub(super) fn newest(sources: Vec<Arc<Source>>, board: &BoardInfo) -> Self {
        let mut selection = Self::default();
        for (rank, source) in sources.iter().enumerate() {
            let mut newest = BTreeMap::<&str, &Image>::new();
            for image in source.images() {
                if let Some(why) = misfit(image, board).or_else(|| withdrawal(image)) {
                    selection.passed_over.extend(
                        image.kernels.iter().map(|kernel| (kernel.name.clone(), why.clone())),
                    );
                } else if newest
                    .get(&*image.name)
                    .is_none_or(|other| other.precedence() < image.precedence())
                {
                    newest.insert(&image.name, image);
                }
            }
            newest.into_values().for_each(|image| selection.add(rank, image));
        }
        Self { sources, ..selection }
    }

    pub(super) fn pinned(sources: Vec<Arc<Source>>, board: &BoardInfo, lock: &Lock) -> Self {
        let mut listed = HashMap::<_, Vec<_>>::new();
        for (rank, source) in sources.iter().enumerate().filter(|(_, source)| source.has_hashes()) {
            for image in source.images().iter().filter(|image| misfit(image, board).is_none()) {
                listed.entry((&image.name, &image.version)).or_default().push((rank, image));
            }
        }
        let (mut selection, path) = (Self::default(), lock.path.display());
        for pin in lock.pins.iter().filter(|pin| pin.is_for(board)) {
            let namesakes = listed.get(&(&pin.name, &pin.version)).map_or(&[][..], Vec::as_slice);
            if let Some(&(rank, image)) =
                namesakes.iter().find(|(_, image)| image.digest() == pin.sha256)
            {
                withdrawal(image)
                    .inspect(|why| log::warn!("{why}; it is used because {path} pins it"));
                selection.add(rank, image);
            } else {
                let found = if namesakes.is_empty() {
                    "no database has it for this board"
                } else {
                    "its files are not the pinned ones"
                };
                let why =
                    format!("{path} pins {} {}, but {found}", pin.name.escape_debug(), pin.version);
                selection
                    .withheld
                    .extend(pin.kernels.iter().map(|kernel| (kernel.clone(), why.clone())));
            }
        }
        Self { sources, lock_name: Some(path.to_string()), ..selection }
    }

    pub(crate) fn source_names(&self) -> String {
        self.sources.iter().map(|source| &*source.name).collect::<Vec<_>>().join(", ")
    }

    pub(crate) fn knows_of(&self, kernel: &str) -> bool {
        self.withheld.contains_key(kernel) || self.passed_over.contains_key(kernel)
    }

    pub(crate) fn why_absent(&self, kernel: &str) -> String {
        let have = if self.sources.len() == 1 { "has" } else { "have" };
        let absent = format!("{} {have} no image of {kernel}", self.source_names());
        match (self.withheld.get(kernel), &self.lock_name, self.passed_over.get(kernel)) {
            (Some(why), ..) => format!("{kernel} is not on offer: {why}"),
            (_, Some(lock), _) => {
                format!("{lock} pins no image of {kernel} for this board; `almacl lock` renews it")
            }
            (.., Some(why)) => format!("{absent} that this board can use: {why}"),
            _ => absent,
        }
    }

    fn add(&mut self, rank: usize, image: &Image) {
        self.images.push(image.clone());
        self.ranks.push(rank);
    }
}

fn withdrawal(image: &Image) -> Option<String> {
    image
        .yanked
        .as_ref()
        .map(|reason| format!("{} {} is yanked ({reason})", image.name, image.version))
}

fn misfit(image: &Image, board: &BoardInfo) -> Option<String> {
    if !fits_shell_build(&image.shell_build, &board.shell_build) {
        return Some(format!(
            "expected shell build {} but found {}",
            board.shell_build, image.shell_build
        ));
    }
    (0..board.regions).all(|region| image.bitstream.for_region(region).is_none()).then(|| {
        format!("image {} has no file for any of its {} regions", image.name, board.regions)
    })
}
