//! Publishers' keys, to which the root key delegates, and what each of them has signed.
//!
//! A publisher signs only the list of its own images. That *publication* lies in `index.json` beside the signed
//! root, and not inside it, so no publisher's key vouches for the root or for another publisher's images.

use std::collections::BTreeMap;
use std::fmt;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::blob::Blob;
use crate::envelope::Envelope;
use crate::expiry;
use crate::image::BitstreamEntry;
use crate::key::PublicKey;

/// A prebuilt program is found by its source and not by a name, so it can stand for any compiled kernel. It counts as
/// having this name, which only a pattern that covers all of those kernels matches.
const ANY_COMPILED_KERNEL: &str = "compiled.*";

/// The root key's statement that another key may publish.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Delegation {
    /// The publisher's name, for people.
    pub name: String,
    /// A random text that each publication repeats, so that none counts in another database that has the same key.
    pub(crate) id: String,
    pub key: PublicKey,
    /// Seconds since the Unix epoch.
    pub expires: u64,
    #[serde(flatten)]
    pub scope: Scope,
    /// The publication in force, whose signature has been checked.
    #[serde(skip)]
    pub(crate) publication: Option<Publication>,
}

/// What a publisher may publish. Each pattern is a name, or the start of a name and then `*`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Scope {
    pub shells: Vec<String>,
    /// These apply to an image's name, and to the name of each of its kernels.
    pub names: Vec<String>,
}

#[derive(Clone, Debug)]
pub(crate) struct Publication {
    pub contents: Contents,
    pub envelope: Envelope,
}

/// The payload of a publication. Its fields mean what the root's do.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Contents {
    pub format: u32,
    /// The `id` of the delegation.
    pub delegation: String,
    pub sequence: u64,
    pub expires: u64,
    pub lifetime: u64,
    pub shells: BTreeMap<String, Blob>,
}

impl Delegation {
    /// When the key expires.
    pub fn key_expiry(&self) -> SystemTime {
        expiry::time_of(self.expires)
    }

    /// From when clients take none of the publisher's images from the network: when its key or its publication expires.
    pub fn expiry(&self) -> SystemTime {
        expiry::time_of(self.contents().map_or(self.expires, |it| it.expires.min(self.expires)))
    }

    pub fn has_expired(&self) -> bool {
        self.expiry() <= SystemTime::now()
    }

    pub fn has_published(&self) -> bool {
        self.publication.is_some()
    }

    pub(crate) fn contents(&self) -> Option<&Contents> {
        self.publication.as_ref().map(|publication| &publication.contents)
    }

    /// The publisher's index of each shell that is within its scope.
    pub(crate) fn indexes(&self) -> impl Iterator<Item = (&String, &Blob)> {
        let all = self.contents().into_iter().flat_map(|contents| &contents.shells);
        all.filter(|(shell, _)| self.scope.has_shell(shell))
    }

    /// Decides between the publication that a server has just offered and the one that was accepted before. The
    /// error says why the earlier one stays in force, or none if there is none.
    ///
    /// Nobody can tell when a signature was made, so whatever arrives after the key's expiry is refused.
    pub(crate) fn accept_or_keep(&mut self, known: Option<&Self>) -> Result<(), String> {
        let known = known.and_then(|known| known.publication.as_ref());
        let why = match (self.contents(), known) {
            (None, None) => return Ok(()),
            (None, Some(_)) => "is missing".to_owned(),
            (Some(offered), Some(known)) if offered.sequence < known.contents.sequence => {
                "is older than one seen before".to_owned()
            }
            _ if self.has_expired() => {
                format!("expired at {}", humantime::format_rfc3339_seconds(self.expiry()))
            }
            _ => return Ok(()),
        };
        self.publication = known.cloned();
        Err(format!("the index of the publisher {} {why}", self.name))
    }
}

impl Scope {
    pub fn has_shell(&self, shell: &str) -> bool {
        self.shells.iter().any(|pattern| matches(pattern, shell))
    }

    /// The first of an image's names that is outside the scope, if any is.
    pub(crate) fn outsider<'a, F>(&self, image: &'a BitstreamEntry<F>) -> Option<&'a str> {
        let kernels = image.kernels.iter().map(|kernel| kernel.name.as_str());
        let programs = (!image.programs.is_empty()).then_some(ANY_COMPILED_KERNEL);
        let mut names = [image.name.as_str()].into_iter().chain(kernels).chain(programs);
        names.find(|name| !self.names.iter().any(|pattern| matches(pattern, name)))
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "the names {} for the shells {}", self.names.join(","), self.shells.join(","))
    }
}

fn matches(pattern: &str, name: &str) -> bool {
    match pattern.strip_suffix('*') {
        Some(start) => name.starts_with(start),
        None => name == pattern,
    }
}
