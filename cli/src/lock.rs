//! `almacl lock`.

use std::io::Write;
use std::path::PathBuf;

use almacl::config::stored::{LockFile, VERSION};
use almacl::config::{Config, DEFAULT_LOCK};
use almacl::library::{Freshness, Pin};
use anyhow::{Result, ensure};
use bitstream_db::files;

use crate::driver::Boards;
use crate::text;

/// The pins for other machines' boards stay as they are.
pub fn run(file: Option<PathBuf>, out: &mut impl Write) -> Result<()> {
    let config = Config::load()?;
    let path = file.or(config.lock.clone()).unwrap_or(DEFAULT_LOCK.into());
    let mut before = if path.exists() { LockFile::read(&path)?.pins } else { Vec::new() };
    before.sort();
    let fabrics =
        Boards::open(&Config { lock: None, freshness: Freshness::Current, ..config })?.own()?;
    let mut pins: Vec<_> = before
        .iter()
        .filter(|pin| !fabrics.iter().any(|fabric| pin.is_for(fabric.board())))
        .cloned()
        .collect();
    for fabric in &fabrics {
        let (catalog, board) = (fabric.catalog()?, fabric.board());
        ensure!(
            !catalog.images().is_empty(),
            "no image in {} fits {}",
            catalog.source_names(),
            board.name
        );
        for (id, image) in catalog.images().iter().enumerate() {
            let source = catalog.source_of(id);
            ensure!(
                source.has_hashes(),
                "{} is in AFOCL's layout, which has no versions to pin; `almacl db import` converts it",
                source.name
            );
            pins.push(Pin::of(image, &board.shell));
        }
    }
    pins.sort();
    pins.dedup();
    let lock = LockFile { version: VERSION, pins };
    let content =
        format!("# Written by `almacl lock`.\n{}", toml_edit::ser::to_string_pretty(&lock)?);
    files::replace(&path.canonicalize().unwrap_or(path.clone()), content.as_bytes())?;
    for (sign, these, those) in [('-', &before, &lock.pins), ('+', &lock.pins, &before)] {
        let mut changed = these.iter().filter(|pin| those.binary_search(pin).is_err());
        changed.try_for_each(|pin| {
            writeln!(
                out,
                "{sign} {} {} for {}",
                pin.name.escape_debug(),
                pin.version,
                pin.shell.escape_debug()
            )
        })?;
    }
    Ok(writeln!(out, "{} pins {}.", path.display(), text::count(lock.pins.len(), "image"))?)
}
