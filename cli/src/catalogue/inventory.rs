//! What a database holds, and which of it a board gets. The driver's [`Selection`] decides the latter,
//! so the catalogue cannot disagree with the driver.

use std::collections::BTreeMap;
use std::sync::Arc;

use almacl::library::{Offer, Selection, Source, Target, is_compiled};
use almacl_kernels::{self as registry, Description};
use bitstream_db::{ANY_SHELL_BUILD, BitstreamEntry, Digest, Served};

/// The selection is made for a board with this many regions, so that an image for any region counts.
const REGIONS: usize = 64;

/// One shell of the database.
pub struct Shell {
    pub name: String,
    /// Every version of every image, newest first.
    pub images: Vec<BitstreamEntry>,
    pub builds: Vec<ShellBuild>,
}

/// What a board with one build of a shell gets.
pub struct ShellBuild {
    /// The build's name. `any` stands for every build that has no images of its own.
    pub name: String,
    pub selection: Selection,
}

/// The database's built-in kernels.
pub struct Inventory<'a> {
    pub shells: &'a [Shell],
    pub kernels: BTreeMap<&'a str, KernelListing<'a>>,
}

/// All that the database has of one kernel.
pub struct KernelListing<'a> {
    pub name: &'a str,
    /// By the shell's name.
    pub shells: BTreeMap<&'a str, OnShell<'a>>,
}

/// All that one shell has of one kernel.
pub struct OnShell<'a> {
    pub shell: &'a Shell,
    /// Every image that has the kernel, newest first, whether or not a board gets it.
    pub releases: Vec<Release<'a>>,
    /// For each build of the shell that offers the kernel, the images that may run it.
    pub choices: Vec<Choice<'a>>,
}

/// An image, and its entry for one kernel.
#[derive(Clone, Copy)]
pub struct Release<'a> {
    pub image: &'a BitstreamEntry,
    pub served: &'a Served,
}

/// The images of one kernel among which a board chooses.
pub struct Choice<'a> {
    pub build: &'a str,
    pub description: &'a Description,
    /// The image that the driver prefers. It is inexact only if all of them are.
    pub best: Release<'a>,
    pub candidates: Vec<Release<'a>>,
}

impl Shell {
    pub fn new(mut images: Vec<BitstreamEntry>, name: String) -> Self {
        images.sort_by(|a, b| b.version.cmp(&a.version));
        let mut by_build = BTreeMap::<&str, Vec<BitstreamEntry>>::new();
        for image in &images {
            by_build.entry(&image.shell_build).or_default().push(image.clone());
        }
        let for_any_build = by_build.get(ANY_SHELL_BUILD).cloned().unwrap_or_default();

        let mut builds = Vec::new();
        for (build, mut fitting) in by_build {
            if build != ANY_SHELL_BUILD {
                fitting.extend(for_any_build.iter().cloned());
            }
            // Inexact images are allowed here so that the pages can show them, marked as such.
            let target = Target {
                shell: name.clone(),
                shell_build: build.to_owned(),
                regions: REGIONS,
                allow_inexact: true,
            };
            let source = Arc::new(Source::listed("this database", fitting));
            let selection = Selection::newest(vec![source], &target);
            builds.push(ShellBuild { name: build.to_owned(), selection });
        }
        Self { name, images, builds }
    }

    pub fn page(&self) -> String {
        page_name("shell", &self.name)
    }
}

impl ShellBuild {
    /// Each image that a board with this build gets of each compiled kernel, in the order of their entries.
    pub fn compiled(&self) -> impl Iterator<Item = Release<'_>> {
        let mut candidates: Vec<_> = self.selection.all_compiled().collect();
        candidates.sort_by_key(|candidate| (candidate.image, candidate.entry));
        candidates.into_iter().map(|candidate| Release {
            image: &self.selection.images()[candidate.image],
            served: self.selection.served(candidate),
        })
    }

    /// One choice for each kernel that a board with this build is offered.
    pub fn choices<'a>(&'a self) -> impl Iterator<Item = Choice<'a>> {
        let choice = |offer: &'a Offer| {
            let mut candidates = Vec::new();
            for candidate in &offer.candidates {
                let image = &self.selection.images()[candidate.image];
                candidates.push(Release { image, served: self.selection.served(candidate) });
            }
            let description = &offer.kernel.description;
            Some(Choice { build: &self.name, description, best: *candidates.first()?, candidates })
        };
        self.selection.offers().iter().filter_map(choice)
    }
}

impl<'a> Inventory<'a> {
    pub fn new(shells: &'a [Shell]) -> Self {
        let mut inventory = Self { shells, kernels: BTreeMap::new() };
        for shell in shells {
            for image in &shell.images {
                for served in image.kernels.iter().filter(|served| !is_compiled(served)) {
                    inventory.entry(&served.name, shell).releases.push(Release { image, served });
                }
            }
            for choice in shell.builds.iter().flat_map(ShellBuild::choices) {
                inventory.entry(&choice.description.name, shell).choices.push(choice);
            }
        }
        inventory
    }

    fn entry(&mut self, name: &'a str, shell: &'a Shell) -> &mut OnShell<'a> {
        // An image may name one of the registry's kernels by its alias.
        let name = registry::by_name(name).map_or(name, |kernel| &kernel.description.name);
        let kernel =
            self.kernels.entry(name).or_insert(KernelListing { name, shells: BTreeMap::new() });
        let empty = OnShell { shell, releases: Vec::new(), choices: Vec::new() };
        kernel.shells.entry(&shell.name).or_insert(empty)
    }
}

impl<'a> KernelListing<'a> {
    pub fn page(&self) -> String {
        kernel_page_name(self.name)
    }

    pub fn choices(&self) -> impl Iterator<Item = &Choice<'a>> {
        self.shells.values().flat_map(|on_shell| &on_shell.choices)
    }

    /// Whether some board gets an image of the kernel under default settings.
    pub fn is_ready(&self) -> bool {
        self.choices().any(|choice| !choice.best.served.inexact)
    }

    /// The description in the newest image that a board gets, or else the registry's.
    pub fn description(&self) -> Option<&'a Description> {
        match self.choices().max_by_key(|choice| choice.best.image.precedence()) {
            Some(choice) => Some(choice.description),
            None => registry::by_name(self.name).map(|kernel| &kernel.description),
        }
    }
}

impl OnShell<'_> {
    /// Whether a board may run the kernel on this image.
    pub fn is_in_use(&self, image: &BitstreamEntry) -> bool {
        let mut candidates = self.choices.iter().flat_map(|choice| &choice.candidates);
        candidates.any(|candidate| is_same_image(candidate.image, image))
    }

    /// One word for why no board with this shell gets the kernel.
    pub fn absence(&self) -> &'static str {
        let is_selected = |release: &Release| {
            let mut selected = self.shell.builds.iter().flat_map(|build| build.selection.images());
            selected.any(|image| is_same_image(image, release.image))
        };
        if self.releases.iter().all(|release| release.image.yanked.is_some()) {
            "yanked"
        } else if self.releases.iter().any(is_selected) {
            "unusable"
        } else {
            "dropped"
        }
    }

    /// The driver's own sentence on why no board with this shell gets the kernel.
    pub fn why_absent(&self) -> Option<String> {
        if !self.choices.is_empty() {
            return None;
        }
        let newest = self.releases.first()?;
        let build = self.shell.builds.iter().find(|it| it.name == newest.image.shell_build)?;
        build.selection.offer(&newest.served.name).err()
    }
}

fn is_same_image(a: &BitstreamEntry, b: &BitstreamEntry) -> bool {
    a.name == b.name && a.version == b.version && a.shell_build == b.shell_build
}

pub fn kernel_page_name(kernel: &str) -> String {
    page_name("kernel", kernel)
}

/// Makes a file name that is valid in every file system and URL. A name with other characters, including
/// capitals, which some file systems do not tell apart, is replaced by its hash.
fn page_name(kind: &str, name: &str) -> String {
    if name.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '.' | '_' | '-')) {
        format!("{kind}-{name}.html")
    } else {
        format!("{kind}-{}.html", Digest::of(name.as_bytes()))
    }
}
