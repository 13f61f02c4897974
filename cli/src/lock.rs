//! `almacl lock`.

use std::io::Write;
use std::path::PathBuf;

use almacl::Fabric;
use almacl::config::stored::{self, LockFile, VERSION};
use almacl::config::{Config, DEFAULT_LOCK};
use almacl::library::{Freshness, Pin, Target};
use anyhow::{Result, ensure};
use bitstream_db::files;

use crate::driver::Boards;
use crate::text;

/// Pins the images that this machine's boards would use now. The pins for other boards stay as they are.
pub fn run(file: Option<PathBuf>, out: &mut impl Write) -> Result<()> {
    let config = Config::load()?;
    let path = file.or(config.lock.clone()).unwrap_or(DEFAULT_LOCK.into());
    let mut old_pins =
        if stored::is_present(&path) { LockFile::read(&path)?.pins } else { Vec::new() };
    old_pins.sort();

    let unlocked = Config { lock: None, freshness: Freshness::Current, ..config };
    let fabrics = Boards::open(&unlocked)?.own()?;
    let mut pins = old_pins.clone();
    for fabric in &fabrics {
        let target = Target::of(fabric.board(), false);
        pins.retain(|pin| !pin.is_for(&target));
    }
    for fabric in &fabrics {
        pins.extend(current_pins(fabric)?);
    }
    pins.sort();
    pins.dedup();

    let lock = LockFile { version: VERSION, pins };
    let content =
        format!("# Written by `almacl lock`.\n{}", toml_edit::ser::to_string_pretty(&lock)?);
    files::replace(&path.canonicalize().unwrap_or(path.clone()), content.as_bytes())?;
    print_difference('-', &old_pins, &lock.pins, out)?;
    print_difference('+', &lock.pins, &old_pins, out)?;
    Ok(writeln!(out, "{} pins {}.", path.display(), text::count(lock.pins.len(), "image"))?)
}

fn current_pins(fabric: &Fabric) -> Result<Vec<Pin>> {
    let catalog = fabric.catalog()?;
    let board = fabric.board();
    ensure!(
        !catalog.images().is_empty(),
        "no image in {} fits {}",
        catalog.source_names(),
        board.name
    );
    let mut pins = Vec::new();
    for (id, image) in catalog.images().iter().enumerate() {
        let source = catalog.source_of(id);
        ensure!(
            source.has_hashes(),
            "{} is in AFOCL's layout, which has no versions to pin; `almacl db import` converts it",
            source.name
        );
        pins.push(Pin::of(image, &board.shell));
    }
    Ok(pins)
}

/// Prints each of `pins` that is not among `others`, which are sorted.
fn print_difference(sign: char, pins: &[Pin], others: &[Pin], out: &mut impl Write) -> Result<()> {
    for pin in pins {
        if others.binary_search(pin).is_err() {
            let Pin { name, version, shell, .. } = pin;
            writeln!(out, "{sign} {} {version} for {}", name.escape_debug(), shell.escape_debug())?;
        }
    }
    Ok(())
}
