//! `almacl db list`, `verify` and `mirror`, which need no signing key.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use bitstream_db::publish::Snapshot;
use bitstream_db::{Blob, Served};
use bytesize::ByteSize;
use clap::Args;
use indicatif::ProgressBar;
use serde_json::json;

use super::place::{Credentials, ReadArgs};
use crate::text;

#[derive(Args)]
struct Shells {
    #[command(flatten)]
    source: ReadArgs,
    /// Only these shells
    #[arg(long = "shell", value_name = "NAME", value_delimiter = ',')]
    names: Vec<String>,
}

#[derive(Args)]
pub struct List {
    #[command(flatten)]
    shells: Shells,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Args)]
pub struct Verify {
    #[command(flatten)]
    shells: Shells,
}

#[derive(Args)]
pub struct Mirror {
    #[command(flatten)]
    shells: Shells,
    /// The copy: a folder, or an http://, https:// or s3:// URL
    #[arg(long, value_name = "DB")]
    to: String,
    /// A file with the bearer token for the copy's server
    #[arg(long, value_name = "FILE")]
    to_token_file: Option<PathBuf>,
}

impl Shells {
    /// Opens the database. Returns it with the shells that were named, or else all that it has.
    fn open(&self) -> Result<(Snapshot, Vec<String>)> {
        let snapshot = self.source.open()?;
        let names = if self.names.is_empty() { snapshot.shells()? } else { self.names.clone() };
        Ok((snapshot, names))
    }
}

impl List {
    pub fn run(&self, out: &mut impl Write) -> Result<()> {
        let (snapshot, shells) = self.shells.open()?;
        let mut entries = Vec::new();
        let mut rows =
            vec![["SHELL", "BUILD", "NAME", "VERSION", "SIZE", "KERNELS"].map(str::to_owned)];
        for shell in shells {
            let mut images = snapshot.images_with_publishers(&shell)?;
            images.sort_by(|(a, _), (b, _)| (&a.name, &a.version).cmp(&(&b.name, &b.version)));
            for (image, publisher) in images {
                if self.json {
                    let mut entry = json!(image);
                    entry["shell"] = json!(shell);
                    if let Some(name) = publisher {
                        entry["publisher"] = json!(name);
                    }
                    entries.push(entry);
                    continue;
                }
                let size = ByteSize(image.files().map(|file| file.size).sum()).to_string();
                let kernels: Vec<_> = image.kernels.iter().map(name_for_people).collect();
                let yanked =
                    image.yanked.map(|reason| format!("  (yanked: {reason})")).unwrap_or_default();
                let by = publisher.map(|name| format!("  (by {name})")).unwrap_or_default();
                rows.push([
                    shell.clone(),
                    image.shell_build,
                    image.name,
                    image.version.to_string(),
                    size,
                    kernels.join(" ") + &by + &yanked,
                ]);
            }
        }
        if self.json {
            writeln!(out, "{:#}", json!(entries))?
        } else {
            text::table(&rows, out)?
        }
        Ok(())
    }
}

impl Verify {
    pub fn run(&self, out: &mut impl Write) -> Result<()> {
        let (snapshot, shells) = self.shells.open()?;
        let signer = snapshot
            .root
            .signer
            .context("the index is not signed, or does not say by which key; give --key")?;
        let (files, faults) = with_progress(|progress| snapshot.verify(&shells, progress));
        for fault in &faults {
            eprintln!("{fault}");
        }
        ensure!(
            faults.is_empty(),
            "{} has {}",
            snapshot.name(),
            text::count(faults.len(), "fault")
        );
        // A mirror of some shells looks the same as a database that has lost a shell's index.
        let absent: Vec<_> = snapshot
            .root
            .shell_names()
            .into_iter()
            .filter(|shell| !shells.contains(shell))
            .map(String::as_str)
            .collect();
        ensure!(
            absent.is_empty() || !self.shells.names.is_empty(),
            "{} lacks the index of {}; if it is a mirror of some shells, name them with --shell",
            snapshot.name(),
            absent.join(", ")
        );
        let expiry = humantime::format_rfc3339_seconds(snapshot.root.expiry());
        ensure!(
            !snapshot.root.has_expired(),
            "the files are sound, but the index expired at {expiry}; `almacl db refresh` renews it"
        );
        for publisher in &snapshot.root.delegations {
            ensure!(
                !(publisher.has_published() && publisher.has_expired()),
                "the files are sound, but the images of the publisher {} expired at {}; `almacl db publishers` shows \
                 whether its key has too",
                publisher.name,
                humantime::format_rfc3339_seconds(publisher.expiry())
            );
        }
        writeln!(
            out,
            "Sound: {} for {}.",
            text::count(files, "file"),
            text::count(shells.len(), "shell")
        )?;
        Ok(writeln!(
            out,
            "Index {} is signed by {signer} and expires at {expiry}.",
            snapshot.root.sequence
        )?)
    }
}

impl Mirror {
    pub fn run(&self, out: &mut impl Write) -> Result<()> {
        let (snapshot, shells) = self.shells.open()?;
        let credentials = Credentials {
            token_file: self.to_token_file.clone(),
            s3_instance_role: self.shells.source.credentials.s3_instance_role,
            s3_anonymous: false,
        };
        let target = credentials.access_for_writing(&self.to)?;
        let copied = with_progress(|progress| snapshot.mirror(&target, &shells, progress))?;
        Ok(writeln!(
            out,
            "Copied {} to {}, which is at index {}.",
            text::count(copied, "file"),
            target.location,
            snapshot.root.sequence
        )?)
    }
}

/// A compiled kernel is listed under a hash, and people know it by the name in its source.
fn name_for_people(kernel: &Served) -> &str {
    let in_source = kernel.signature.as_ref().and_then(|signature| signature.split('(').next());
    in_source.unwrap_or(&kernel.name)
}

fn with_progress<T>(work: impl FnOnce(&dyn Fn(&Blob)) -> T) -> T {
    let bar = text::progress(ProgressBar::no_length(), "{spinner} {bytes} {elapsed}");
    work(&|file| bar.inc(file.size))
}
