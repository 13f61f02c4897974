//! Why a database could not be read or changed.

use std::time::SystemTime;

use crate::error::Error;
use crate::files::FileError;
use crate::http::error::HttpError;
use crate::index::IndexError;

pub(crate) type Result<T, E = PublishError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum PublishError {
    #[error("{0} holds a database already")]
    Exists(String),
    #[error("{0} holds no database; check the address, or make one with `almacl db init`")]
    Absent(String),
    #[error(
        "{0} is published already with other content; a version never changes, so give a new one"
    )]
    Changed(String),
    #[error("expected the part {expected}, as for the shell's other images, but found {found}")]
    Part { expected: String, found: String },
    #[error(
        "{image} lacks {kernels}, which {replaced} has, so programs would lose that when they move on; if that is meant, give --drop-kernel {kernels}"
    )]
    DropsKernels { image: String, replaced: String, kernels: String },
    #[error("no image {image} is published; {similar}")]
    Unknown { image: String, similar: String },
    #[error(
        "this key is neither the root key of {database} nor a publisher's, which the root key adds with `almacl db delegate` ({cause})"
    )]
    ForeignKey { database: String, cause: IndexError },
    #[error("the files of {0} have been collected, so it cannot be restored")]
    Collected(String),
    #[error("this key has been replaced; the database is now signed by {0}")]
    Rotated(String),
    #[error("the new key has signed this database before, or is a publisher's already")]
    KeyReused,
    #[error("this is the key of the publisher {0}, and only the database's root key can do that")]
    NeedsRootKey(String),
    #[error(
        "a publisher must be able to check {0}; give the database's public key with --root-key"
    )]
    RootKeyUnknown(String),
    #[error("this key has been revoked")]
    Revoked,
    #[error(
        "the key of the publisher {name} expired at {}; the root key renews it with `almacl db delegate`",
        humantime::format_rfc3339_seconds(*at)
    )]
    KeyExpired { name: String, at: SystemTime },
    #[error("the publisher {name} may publish only {scope}, and not {outsider}")]
    OutOfScope { name: String, scope: String, outsider: String },
    #[error("{0} is not this publisher's image")]
    NotOwned(String),
    #[error("there is no publisher {0:?}; `almacl db publishers` lists them")]
    UnknownPublisher(String),
    #[error("{0}")]
    Publication(String),
    #[error("cannot get random bytes: {0}")]
    Random(getrandom::Error),
    #[error(
        "{0} ignores If-Match or sends no ETag, so two publishers could undo each other's work; publish to a folder and copy that"
    )]
    Unconditional(String),
    #[error(
        "{0}; the index has not changed, so either the server misjudges If-Match or a cache before it serves an old index"
    )]
    ConditionRefused(HttpError),
    #[error("other publishers keep changing {0}; try again")]
    Contended(String),
    #[error("cannot publish: {0}")]
    Invalid(#[from] IndexError),
    #[error(transparent)]
    Read(#[from] Error),
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Http(#[from] HttpError),
}
