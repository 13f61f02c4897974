//! Why a client could not get what it asked a database for.

use std::time::SystemTime;

use crate::blob::BlobError;
use crate::files::FileError;
use crate::http::error::HttpError;
use crate::index::IndexError;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the database {0} is remote, so it needs a trusted key")]
    NoKey(String),
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Http(#[from] HttpError),
    #[error("the index of {database} is refused: {cause}")]
    Index { database: String, cause: IndexError },
    #[error("{file} is refused: {cause}")]
    Blob { file: String, cause: BlobError },
    #[error("the index of {database} expired at {}", humantime::format_rfc3339_seconds(*at))]
    Expired { database: String, at: SystemTime },
    #[error(
        "the index of {database} is older than one seen before: expected sequence {seen} or later \
         but found {found}"
    )]
    Older { database: String, seen: u64, found: u64 },
    #[error("expected images for shell {shell} in {database} but found {found}")]
    NoShell { database: String, shell: String, found: String },
    #[error("{0} did not answer in time")]
    Late(String),
    #[error(
        "this version has been yanked and its files deleted from {0}; a program that starts now gets the current one, unless a lock file pins this one"
    )]
    Withdrawn(String),
    #[error("{file}: {cause}")]
    Afocl { file: String, cause: String },
}

impl Error {
    /// Whether a server may have failed because it does not have the file.
    pub(crate) fn may_be_missing_file(&self) -> bool {
        matches!(self, Self::Http(error) if error.may_be_missing())
    }

    /// The error for a database that has images only for `others`.
    pub fn no_shell<'a>(
        database: &str,
        shell: &str,
        others: impl Iterator<Item = &'a String>,
    ) -> Self {
        let found = match others.map(String::as_str).collect::<Vec<_>>().join(", ") {
            none if none.is_empty() => "no shell at all".to_owned(),
            others => format!("only {others}"),
        };
        Self::NoShell { database: database.to_owned(), shell: shell.to_owned(), found }
    }
}
