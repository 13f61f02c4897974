//! `almacl db delegate`, `revoke` and `publishers`.

use std::io::Write;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use bitstream_db::Scope;
use bitstream_db::publish::Grant;
use clap::Args;
use serde_json::json;

use super::place::{ReadArgs, WriteArgs};
use crate::{shells, text};

#[derive(Args)]
pub struct Delegate {
    #[command(flatten)]
    target: WriteArgs,
    /// The publisher's name. Give it again to renew the publisher, or to replace its scope or its key
    publisher: String,
    /// The publisher's public key, as `almacl db keygen` prints it
    #[arg(long, value_name = "KEY")]
    to: String,
    /// Only these shells; a last * stands for any ending
    #[arg(
        long = "shell",
        value_name = "NAME",
        value_delimiter = ',',
        required_unless_present = "names"
    )]
    shells: Vec<String>,
    /// Only images and kernels with these names, such as 'acme.*'; 'compiled*' covers those from OpenCL C
    #[arg(long = "name", value_name = "NAME", value_delimiter = ',')]
    names: Vec<String>,
    /// For how long the key is valid
    #[arg(long, value_name = "TIME", default_value = "180d", value_parser = humantime::parse_duration)]
    expires_in: Duration,
}

#[derive(Args)]
pub struct Revoke {
    #[command(flatten)]
    target: WriteArgs,
    /// The publisher's name, as `almacl db publishers` shows it
    publisher: String,
}

#[derive(Args)]
pub struct Publishers {
    #[command(flatten)]
    source: ReadArgs,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Delegate {
    pub fn run(&self, out: &mut impl Write) -> Result<()> {
        let or_any = |patterns: &[String]| match patterns {
            [] => vec!["*".to_owned()],
            given => given.iter().map(|pattern| pattern.trim().to_owned()).collect(),
        };
        let grant = Grant {
            name: self.publisher.clone(),
            // It is parsed here, since clap would repeat a secret key that was given by mistake.
            key: self.to.parse().context("--to")?,
            scope: Scope { shells: or_any(&self.shells), names: or_any(&self.names) },
            valid_for: self.expires_in,
        };
        let root = self.target.publisher()?.delegate(&grant)?;
        let delegation = root.delegation_to(&grant.key).context("the index lacks the publisher")?;
        let (name, scope) = (&delegation.name, &delegation.scope);
        writeln!(out, "{name} may publish {scope} until {}.", date(delegation.key_expiry()))?;
        // Images can be published for any shell, so one that is not known may still be meant.
        let known = shells::names();
        for pattern in &scope.shells {
            let alone = Scope { shells: vec![pattern.clone()], names: Vec::new() };
            if !known.iter().any(|shell| alone.has_shell(shell)) {
                writeln!(
                    out,
                    "Check the spelling of {pattern:?}, which matches none of the shells that almacl builds for: {}.",
                    known.join(", ")
                )?;
            }
        }
        if root.expiry() < delegation.key_expiry() {
            writeln!(
                out,
                "The index expires before that, at {}, and only the root key can renew it: see `almacl db refresh --valid-days`.",
                date(root.expiry())
            )?;
        }
        Ok(())
    }
}

impl Revoke {
    pub fn run(&self, out: &mut impl Write) -> Result<()> {
        self.target.publisher()?.revoke(&self.publisher)?;
        Ok(writeln!(out, "Revoked {}, and withdrew its images.", self.publisher)?)
    }
}

impl Publishers {
    pub fn run(&self, out: &mut impl Write) -> Result<()> {
        let mut entries = Vec::new();
        let titles = ["PUBLISHER", "SHELLS", "NAMES", "KEY EXPIRES", "IMAGES EXPIRE", "KEY"];
        let mut rows = vec![titles.map(str::to_owned)];
        for delegation in self.source.open()?.root.delegations {
            let key_expiry = date(delegation.key_expiry());
            let images_expiry = delegation.has_published().then(|| date(delegation.expiry()));
            let Scope { shells, names } = &delegation.scope;
            entries.push(json!({
                "name": delegation.name,
                "key": delegation.key,
                "shells": shells,
                "names": names,
                "key_expires": key_expiry,
                "images_expire": images_expiry,
            }));
            rows.push([
                delegation.name.clone(),
                shells.join(","),
                names.join(","),
                marked(delegation.key_expiry()),
                if delegation.has_published() {
                    marked(delegation.expiry())
                } else {
                    "-".to_owned()
                },
                delegation.key.to_string(),
            ]);
        }
        if self.json {
            return Ok(writeln!(out, "{:#}", json!(entries))?);
        }
        Ok(text::table(&rows, out)?)
    }
}

/// A date for the table, which says if it has passed.
fn marked(time: SystemTime) -> String {
    date(time) + if time <= SystemTime::now() { " (expired)" } else { "" }
}

fn date(time: SystemTime) -> String {
    humantime::format_rfc3339_seconds(time).to_string()
}
