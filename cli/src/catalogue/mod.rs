//! A database's catalogue: static pages, for `almacl db serve` or any web server.
//!
//! Publishers' text reaches a page only through maud, which escapes it, and each page forbids inline
//! scripts besides.

mod frame;
mod front_page;
mod kernel_page;
mod snippet;

use std::collections::BTreeMap;

use almacl_kernels::{self as kernels, Description};
use bitstream_db::publish::{PublishError, Snapshot};
use bitstream_db::server::Pages;
use bitstream_db::{Digest, Image, Location, Served};
use clap::Args;

#[derive(Args)]
pub struct Catalogue {
    /// The catalogue's heading
    #[arg(long, value_name = "TEXT", default_value = "FPGA image database")]
    pub title: String,
    /// Where users reach the database [default: where their browser finds the catalogue]
    #[arg(long)]
    pub url: Option<Location>,
    /// Tell users that they need a token
    #[arg(long)]
    pub private: bool,
}

/// All that a database has of one kernel.
struct Entry<'a> {
    name: &'a str,
    /// The registry's, or else the newest image's.
    description: Option<Description>,
    /// By shell, newest first.
    releases: BTreeMap<&'a str, Vec<(&'a Image, &'a Served)>>,
}

impl Catalogue {
    pub fn render(&self, snapshot: &Snapshot) -> Result<Pages, PublishError> {
        let shells = snapshot.shells()?;
        let mut images =
            shells.iter().map(|shell| snapshot.images(shell)).collect::<Result<Vec<_>, _>>()?;
        images.iter_mut().for_each(|images| images.sort_by(|a, b| b.version.cmp(&a.version)));
        let mut entries = BTreeMap::new();
        for (shell, image) in shells
            .iter()
            .zip(&images)
            .flat_map(|(shell, images)| images.iter().map(move |image| (shell, image)))
        {
            for served in &image.kernels {
                let entry = entries.entry(&served.name).or_insert_with(|| Entry::new(served));
                entry.releases.entry(shell).or_default().push((image, served));
            }
        }
        let entries: Vec<_> = entries.into_values().collect();
        let mut pages =
            Pages::from(frame::ASSETS.map(|(name, content)| (name.to_owned(), content.to_owned())));
        pages.insert(
            "index.html".to_owned(),
            front_page::render(self, &snapshot.root, &shells, &entries).into(),
        );
        pages.extend(
            entries.iter().map(|entry| {
                (entry.page(), kernel_page::render(self, &snapshot.root, entry).into())
            }),
        );
        Ok(pages)
    }
}

impl<'a> Entry<'a> {
    fn new(served: &'a Served) -> Self {
        let name = &served.name;
        let carried = || Description::from_entry(name, served.description.as_ref()?).ok();
        Self {
            name,
            description: kernels::by_name(name)
                .map(|kernel| kernel.description.clone())
                .or_else(carried),
            releases: BTreeMap::new(),
        }
    }

    /// A file name that every file system and URL takes as it is.
    fn page(&self) -> String {
        let is_plain =
            self.name.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '.' | '_' | '-'));
        format!(
            "kernel-{}.html",
            if is_plain {
                self.name.to_owned()
            } else {
                Digest::of(self.name.as_bytes()).to_string()
            }
        )
    }

    fn summary(&self) -> String {
        let Some(Description { summary, .. }) = &self.description else {
            return "The almacl that wrote this page does not know this kernel.".to_owned();
        };
        let mut letters = summary.chars();
        format!("{}{}.", letters.next().unwrap_or(' ').to_uppercase(), letters.as_str())
    }
}
