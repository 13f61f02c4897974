//! `almacl cache`.

use std::collections::HashSet;
use std::fs;
use std::io::Write;
use std::sync::Arc;

use almacl::config::Config;
use almacl::library::Freshness;
use almacl::{Catalog, Fabric};
use anyhow::{Context, Result, bail, ensure};
use bitstream_db::{Blob, Cache, Database};
use bytesize::ByteSize;
use clap::Subcommand;
use indicatif::ProgressBar;
use serde_json::json;

use crate::driver::Boards;
use crate::text;

#[derive(Subcommand)]
pub enum CacheCommand {
    /// List the cached files, least recently used first
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Download the images that this machine's boards would use
    Prefetch {
        /// Only the images of these kernels
        #[arg(value_name = "KERNEL")]
        kernels: Vec<String>,
    },
    /// Delete cached images, least recently used first, and what `almacl build` has compiled
    Clean {
        /// How much to leave, such as 2GiB
        #[arg(long, value_name = "SIZE", default_value = "0")]
        keep: ByteSize,
    },
}

/// A file to download.
struct Wanted<'a> {
    database: &'a Database,
    file: Blob,
    label: String,
}

impl CacheCommand {
    pub fn run(&self, out: &mut impl Write) -> Result<()> {
        let config = Config { freshness: Freshness::Current, ..Config::load()? };
        let cache = config
            .cache
            .as_ref()
            .context("this user has no home folder to keep a cache in; set ALMACL_CACHE")?;
        match self {
            Self::List { json } => list(cache, *json, out),
            Self::Prefetch { kernels } => {
                let fabrics = Boards::open(&config)?.own()?;
                let catalogs =
                    fabrics.iter().map(Fabric::catalog).collect::<Result<Vec<_>, _>>()?;
                prefetch(cache, &wanted(&fabrics, &catalogs, kernels)?, out)
            }
            Self::Clean { keep } => {
                if keep.0 == 0 && cache.builds().exists() {
                    fs::remove_dir_all(cache.builds())
                        .with_context(|| format!("cannot remove {}", cache.builds().display()))?;
                }
                Ok(writeln!(
                    out,
                    "Deleted {}.",
                    text::files(cache.trim_to(keep.0)?.iter().map(|file| file.size))
                )?)
            }
        }
    }
}

fn list(cache: &Cache, as_json: bool, out: &mut impl Write) -> Result<()> {
    let files = cache.files()?;
    let labels = cache.labels()?;
    let mut entries = Vec::new();
    let mut rows = vec![["LAST USED", "SIZE", "SHA-256", "IMAGE"].map(str::to_owned)];
    for file in &files {
        let label = labels.get(&file.sha256);
        let used = humantime::format_rfc3339_seconds(file.last_used).to_string();
        entries.push(json!({
            "sha256": file.sha256,
            "size": file.size,
            "last_used": used,
            "whole": file.is_whole,
            "image": label,
        }));
        let mut label = label.map_or("(in no cached index)", String::as_str).to_owned();
        if !file.is_whole {
            label += ", unfinished";
        }
        rows.push([used, ByteSize(file.size).to_string(), format!("{:.12}", file.sha256), label]);
    }
    if as_json {
        return Ok(writeln!(out, "{:#}", json!(entries))?);
    }
    if !files.is_empty() {
        text::table(&rows, out)?;
    }
    let total = text::files(files.iter().map(|file| file.size));
    Ok(writeln!(
        out,
        "{} holds {total}, of at most {}.",
        cache.folder().display(),
        ByteSize(cache.cap)
    )?)
}

/// The files that would come over the network, each once.
fn wanted<'a>(
    fabrics: &[Fabric],
    catalogs: &'a [Arc<Catalog>],
    names: &[String],
) -> Result<Vec<Wanted<'a>>> {
    for name in names {
        let faults: Vec<_> =
            catalogs.iter().filter_map(|catalog| catalog.kernel(name).err()).collect();
        ensure!(faults.len() < catalogs.len(), "{}", faults[0]);
    }
    let (mut wanted, mut seen) = (Vec::new(), HashSet::new());
    for (fabric, catalog) in fabrics.iter().zip(catalogs) {
        if let Some(why) = catalog.broken_pins().first().filter(|_| names.is_empty()) {
            bail!("{why}");
        }
        let asked_for = catalog.kernels().iter().filter(|kernel| {
            names.is_empty() || names.iter().any(|name| kernel.description.answers_to(name))
        });
        let mut ids: Vec<_> =
            asked_for.flat_map(|kernel| catalog.serving(kernel)).map(|(id, _)| id).collect();
        if names.is_empty() {
            ids.extend(catalog.compiled_images());
        }
        for id in ids {
            let image = &catalog.images()[id];
            let Some(database) =
                catalog.source_of(id).database().filter(|database| database.is_cached())
            else {
                continue;
            };
            let files = (0..fabric.board().regions)
                .filter_map(|region| image.bitstream.for_region(region))
                .chain(&image.firmware)
                .chain(image.programs.iter().map(|program| &program.binary));
            let label = format!("{} {}", image.name, image.version);
            wanted.extend(files.filter(|file| seen.insert(**file)).map(|&file| Wanted {
                database,
                file,
                label: label.clone(),
            }));
        }
    }
    Ok(wanted)
}

fn prefetch(cache: &Cache, wanted: &[Wanted], out: &mut impl Write) -> Result<()> {
    if wanted.is_empty() {
        return Ok(writeln!(out, "No image for these boards comes over the network.")?);
    }
    let total = wanted.iter().map(|wanted| wanted.file.size).sum();
    ensure!(
        total <= cache.cap,
        "the images take {} but the cache holds {}; name fewer kernels, or raise `cache-size` or ALMACL_CACHE_SIZE",
        ByteSize(total),
        ByteSize(cache.cap)
    );
    let bar = text::progress(
        ProgressBar::new(total),
        "{msg:32!} {wide_bar} {bytes}/{total_bytes} {bytes_per_sec} {eta}",
    );
    let outcome = download_all(wanted, &bar);
    drop(bar);
    // The cache is trimmed only now, when every wanted file counts as recently used.
    cache.trim_to(cache.cap)?;
    let downloaded = outcome?;
    let cached = wanted.len() - downloaded.len();
    Ok(writeln!(out, "Downloaded {}; {cached} cached already.", text::files(downloaded))?)
}

/// Returns the sizes of the files that were not cached yet.
fn download_all(wanted: &[Wanted], bar: &ProgressBar) -> Result<Vec<u64>> {
    let mut downloaded = Vec::new();
    let mut done = 0;
    for Wanted { database, file, label } in wanted {
        bar.set_message(label.clone());
        let is_new = database
            .prefetch(file, &|count| bar.set_position(done + count))
            .with_context(|| format!("cannot fetch {label}"))?;
        if is_new {
            downloaded.push(file.size);
        }
        done += file.size;
        bar.set_position(done);
    }
    Ok(downloaded)
}
