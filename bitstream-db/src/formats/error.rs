//! Why a file cannot be used as an image.

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum FormatError {
    /// The file is cut short or damaged. It holds the format's name.
    #[error("it is not a whole {0} file")]
    Incomplete(&'static str),
    /// The file may be intact, but no board loads its kind. It holds a description of that kind.
    #[error("it is {0}")]
    Unsupported(&'static str),
}
