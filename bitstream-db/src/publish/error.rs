use crate::files::FileError;
use crate::http::HttpError;
use crate::index::IndexError;

#[derive(Debug, thiserror::Error)]
pub enum PublishError {
    #[error("{0} holds a database already")]
    Exists(String),
    #[error("{0} holds no database; make one with `almacl db init`")]
    Absent(String),
    #[error(
        "{0} is published already with other content; a version never changes, so give a new one"
    )]
    Changed(String),
    #[error("expected the part {expected}, as for the shell's other images, but found {found}")]
    Part { expected: String, found: String },
    #[error("no image {0} is published")]
    Unknown(String),
    #[error("the files of {0} have been collected, so it cannot be restored")]
    Collected(String),
    #[error("this key has been replaced; the database is now signed by {0}")]
    Rotated(String),
    #[error("the new key has signed this database before")]
    KeyReused,
    #[error(
        "{0} ignores If-Match or sends no ETag, so two publishers could undo each other's work; publish to a folder and copy that"
    )]
    Unconditional(String),
    #[error("other publishers keep changing {0}; try again")]
    Contended(String),
    #[error("cannot publish: {0}")]
    Invalid(#[from] IndexError),
    #[error(transparent)]
    Read(#[from] crate::Error),
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Http(#[from] HttpError),
}
