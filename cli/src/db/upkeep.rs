//! `almacl db yank`, `gc` and `refresh`.

use std::io::Write;
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use semver::Version;

use super::place::WriteArgs;
use crate::text;

#[derive(Args)]
pub struct Yank {
    #[command(flatten)]
    target: WriteArgs,
    /// The image's name, as `almacl db list` shows it
    name: String,
    /// The version to withdraw, such as 1.2.0
    #[arg(value_parser = text::parse_version)]
    version: Version,
    /// The shell that it is published for
    #[arg(long, value_name = "NAME")]
    shell: String,
    /// What users are told
    #[arg(long, value_name = "TEXT", default_value = "no reason given")]
    reason: String,
    /// Restore the version instead
    #[arg(long, conflicts_with = "reason")]
    undo: bool,
}

#[derive(Args)]
pub struct Gc {
    #[command(flatten)]
    target: WriteArgs,
    /// Keep the files that the index has named more recently than this, such as 7d or 0s
    #[arg(long, value_name = "AGE", default_value = "1d", value_parser = humantime::parse_duration)]
    older_than: Duration,
    /// Delete the files of yanked versions too, which breaks the lock files that pin them
    #[arg(long)]
    yanked: bool,
}

#[derive(Args)]
pub struct Refresh {
    #[command(flatten)]
    target: WriteArgs,
}

impl Yank {
    pub fn run(&self, out: &mut impl Write) -> Result<()> {
        let Self { name, version, shell, .. } = self;
        let reason = (!self.undo).then_some(self.reason.as_str());
        self.target.publisher()?.yank(shell, name, version, reason)?;
        let verb = if self.undo { "Restored" } else { "Yanked" };
        Ok(writeln!(out, "{verb} {name} {version} for {shell}.")?)
    }
}

impl Gc {
    pub fn run(&self, out: &mut impl Write) -> Result<()> {
        let sizes = self.target.publisher()?.collect(self.older_than, self.yanked)?;
        Ok(writeln!(out, "Deleted {}.", text::files(sizes))?)
    }
}

impl Refresh {
    pub fn run(&self, out: &mut impl Write) -> Result<()> {
        let expiry = self.target.publisher()?.refresh()?;
        Ok(writeln!(out, "The index expires at {}.", humantime::format_rfc3339_seconds(expiry))?)
    }
}
