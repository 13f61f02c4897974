//! `almacl db serve` and `almacl db catalogue`.

use std::io::Write;
use std::net::TcpListener;
use std::path::PathBuf;

use anyhow::{Context, Result};
use bitstream_db::publish::{PublishError, Snapshot};
use bitstream_db::server::{self, Site, Tls, Tokens};
use bitstream_db::{Access, Location, files};
use clap::Args;

use super::place::{ReadArgs, locate};
use crate::catalogue::Catalogue;
use crate::text;

#[derive(Args)]
pub struct Serve {
    /// The database's folder
    dir: PathBuf,
    /// The address and port to listen on; port 0 picks a free one
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8420")]
    listen: String,
    /// Use TLS, with this PEM certificate chain
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's PEM key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Make the database private: readers need one of the tokens in this file, one a line
    #[arg(long, value_name = "FILE")]
    tokens: Option<PathBuf>,
    /// Take uploads from publishers who have one of the tokens in this file
    #[arg(long, value_name = "FILE")]
    publish_tokens: Option<PathBuf>,
    #[command(flatten)]
    catalogue: Catalogue,
}

#[derive(Args)]
pub struct Export {
    #[command(flatten)]
    source: ReadArgs,
    /// The folder for the pages; outside the database's own folder, give --url too
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    #[command(flatten)]
    catalogue: Catalogue,
}

impl Serve {
    /// Serves until a signal arrives. The URL is printed once the server is ready.
    pub fn run(self, out: &mut impl Write) -> Result<()> {
        match Snapshot::open(&Access::new(Location::Folder(self.dir.clone()))) {
            // A publisher can make the database through the server.
            Err(PublishError::Absent(_)) if self.publish_tokens.is_some() => {}
            opened => drop(opened?),
        }
        let read_tokens = |file: &Option<PathBuf>| match file {
            Some(file) => Tokens::read(file),
            None => Ok(Tokens::default()),
        };
        let readers = read_tokens(&self.tokens)?;
        let publishers = read_tokens(&self.publish_tokens)?;
        let tls = match (&self.tls_cert, &self.tls_key) {
            (Some(certificates), Some(key)) => Some(Tls::read(certificates, key)?),
            _ => None,
        };
        let listener = TcpListener::bind(&self.listen).with_context(|| {
            format!("cannot listen on {}; --listen gives another address", self.listen)
        })?;
        let address = listener.local_addr()?;
        if tls.is_none()
            && !address.ip().is_loopback()
            && !(readers.is_empty() && publishers.is_empty())
        {
            log::warn!(
                "clients send no token over plain HTTP beyond loopback; give --tls-cert, or put a proxy with TLS in front"
            );
        }
        let url = format!("{}://{address}/", if tls.is_some() { "https" } else { "http" });
        let catalogue =
            Catalogue { private: self.catalogue.private || !readers.is_empty(), ..self.catalogue };
        let site = Site {
            folder: self.dir,
            readers,
            publishers,
            pages: Some(Box::new(move |snapshot| catalogue.render(snapshot))),
        };
        server::serve(site, listener, tls, Some(&mut || drop(writeln!(out, "{url}"))))
            .context("the server failed")
    }
}

impl Export {
    pub fn run(&self, out: &mut impl Write) -> Result<()> {
        let pages =
            self.catalogue.export(&self.source.open()?, &locate(&self.source.db)?, &self.out)?;
        for (name, page) in &pages {
            files::replace(&self.out.join(name), page.as_bytes())?;
        }
        Ok(writeln!(
            out,
            "Wrote {} and {}.",
            self.out.join("index.html").display(),
            text::count(pages.len() - 1, "other file")
        )?)
    }
}
