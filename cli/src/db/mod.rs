//! `almacl db`.

mod delegate;
mod inspect;
mod key_source;
mod keys;
mod loadable;
mod offer;
mod place;
mod publish;
mod serve;
mod subscribe;
mod upkeep;

use std::io::Write;

use anyhow::Result;
use clap::Subcommand;
pub use place::Signing;
pub use publish::{Dropping, publish_images};

#[derive(Subcommand)]
pub enum Db {
    /// Use a database on this machine
    Add(subscribe::Add),
    /// Stop using a database on this machine
    Remove(subscribe::Remove),
    /// Make an empty database and its signing key, and print the public key
    Init(keys::Init),
    /// Publish an image: an xclbin, a .bit or .bin, an aocx, or an AWS AGFI id
    Publish(Box<publish::Publish>),
    /// Publish the images of a folder in AFOCL's layout
    Import(publish::Import),
    /// List a database's images
    List(inspect::List),
    /// Check a database's signature and every file
    Verify(inspect::Verify),
    /// Withdraw a version, so that only lock files select it
    Yank(upkeep::Yank),
    /// Delete the files that the index has not named for a day
    Gc(upkeep::Gc),
    /// Renew the index's expiry, or with a publisher's key that of its images
    Refresh(upkeep::Refresh),
    /// Hand a database over to a new signing key, and print its public key
    RotateKey(keys::Rotate),
    /// Make a signing key for a publisher, and print its public key
    Keygen(keys::Keygen),
    /// Let a publisher's key publish for some shells or names, until it expires
    Delegate(delegate::Delegate),
    /// Revoke a publisher's key, and withdraw its images
    Revoke(delegate::Revoke),
    /// List the publishers, with their scopes and expiries
    Publishers(delegate::Publishers),
    /// Copy a database, or some shells of it, with its signature
    Mirror(inspect::Mirror),
    /// Serve a database and its catalogue over HTTP
    Serve(serve::Serve),
    /// Write a database's catalogue as static pages
    Catalogue(serve::Export),
}

impl Db {
    pub fn run(self, out: &mut impl Write) -> Result<()> {
        match self {
            Self::Add(add) => add.run(out),
            Self::Remove(remove) => remove.run(out),
            Self::Init(init) => init.run(out),
            Self::Publish(publish) => publish.run(out),
            Self::Import(import) => import.run(out),
            Self::List(list) => list.run(out),
            Self::Verify(verify) => verify.run(out),
            Self::Yank(yank) => yank.run(out),
            Self::Gc(gc) => gc.run(out),
            Self::Refresh(refresh) => refresh.run(out),
            Self::RotateKey(rotate) => rotate.run(out),
            Self::Keygen(keygen) => keygen.run(out),
            Self::Delegate(delegate) => delegate.run(out),
            Self::Revoke(revoke) => revoke.run(out),
            Self::Publishers(publishers) => publishers.run(out),
            Self::Mirror(mirror) => mirror.run(out),
            Self::Serve(serve) => serve.run(out),
            Self::Catalogue(export) => export.run(out),
        }
    }
}
