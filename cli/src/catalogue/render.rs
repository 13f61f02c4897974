//! The catalogue's options, and the rendering of all its pages.

use std::path::{self, Path};

use anyhow::{Context, Result, bail};
use bitstream_db::Location;
use bitstream_db::publish::{PublishError, Snapshot};
use bitstream_db::server::Pages;
use clap::Args;

use super::compiled::{self, CompiledKernels};
use super::frame::{ASSETS, Address, Frame};
use super::inventory::{Inventory, Shell};
use super::{front_page, kernel_page, shell_page};

#[derive(Args)]
pub struct Catalogue {
    /// The catalogue's heading
    #[arg(long, value_name = "TEXT", default_value = "FPGA image database")]
    pub title: String,
    /// Where users reach the database; needed for pages that are written outside its folder
    #[arg(long)]
    pub url: Option<Location>,
    /// Tell users that they need a token
    #[arg(long)]
    pub private: bool,
}

impl Catalogue {
    /// Renders the pages for a server that serves them beside the database's own files.
    pub fn render(&self, snapshot: &Snapshot) -> Result<Pages, PublishError> {
        let address = match &self.url {
            Some(url) => Address::of(url),
            None => Address::Above { levels: 0 },
        };
        self.render_with(snapshot, address)
    }

    /// Renders the pages for the folder `out`. `database` is where the snapshot was read from.
    pub fn export(&self, snapshot: &Snapshot, database: &Location, out: &Path) -> Result<Pages> {
        let address = match (&self.url, database) {
            (Some(url), _) => Address::of(url),
            (None, Location::Folder(folder)) => match depth_within(folder, out)? {
                Some(levels) => Address::Above { levels },
                None => bail!(
                    "the pages must tell users where the database is, and {} is outside its \
                     folder; give its address with --url, or write them with --out {}",
                    out.display(),
                    folder.display()
                ),
            },
            (None, remote) => Address::of(remote),
        };
        Ok(self.render_with(snapshot, address)?)
    }

    fn render_with(&self, snapshot: &Snapshot, address: Address) -> Result<Pages, PublishError> {
        let mut shells = Vec::new();
        for name in snapshot.shells()? {
            shells.push(Shell::new(snapshot.images(&name)?, name));
        }
        let inventory = Inventory::new(&shells);
        let frame =
            Frame { title: &self.title, root: &snapshot.root, address, private: self.private };

        let mut pages = Pages::new();
        for (name, content) in ASSETS {
            pages.insert(name.to_owned(), content.to_owned());
        }
        let compiled = CompiledKernels::new(&shells);
        pages.insert(
            "index.html".to_owned(),
            front_page::render(&frame, &inventory, &compiled).into(),
        );
        for (name, file) in compiled.sources() {
            // One damaged file should not take the whole catalogue away.
            let text =
                snapshot.content(&file).unwrap_or_else(|error| error.to_string().into_bytes());
            pages.insert(name, compiled::source_page(&frame, &text).into());
        }
        for kernel in inventory.kernels.values() {
            pages.insert(kernel.page(), kernel_page::render(&frame, kernel).into());
        }
        for shell in &shells {
            pages.insert(shell.page(), shell_page::render(&frame, shell).into());
        }
        Ok(pages)
    }
}

/// How many folders below `folder` the folder `out` lies, or `None` if it lies outside. `out` need not
/// exist yet.
fn depth_within(folder: &Path, out: &Path) -> Result<Option<usize>> {
    let folder =
        folder.canonicalize().with_context(|| format!("cannot find {}", folder.display()))?;
    let out = path::absolute(out)?;
    for ancestor in out.ancestors() {
        // Links and `..` can be resolved only in the part of the path that exists.
        let Ok(existing) = ancestor.canonicalize() else { continue };
        let resolved = existing.join(out.strip_prefix(ancestor)?);
        let Ok(below) = resolved.strip_prefix(&folder) else { break };
        if below.iter().all(|name| name != "..") {
            return Ok(Some(below.iter().count()));
        }
        break;
    }
    Ok(None)
}
