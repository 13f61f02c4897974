//! Why a module is refused.

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}error: {message}", place.as_ref().map(|place| format!("{place}: ")).unwrap_or_default())]
pub struct Error {
    pub message: String,
    /// The file and the line, if they are known.
    pub place: Option<String>,
}

pub type Result<T = ()> = std::result::Result<T, Error>;

impl Error {
    pub fn new(message: impl Into<String>) -> Error {
        Error { message: message.into(), place: None }
    }

    /// The module breaks a rule of SPIR-V.
    pub fn invalid(problem: impl std::fmt::Display) -> Error {
        Error::new(format!("the SPIR-V is not valid: {problem}"))
    }

    /// The program is valid, but uses something that this compiler lacks.
    pub fn unsupported(feature: impl std::fmt::Display) -> Error {
        Error::new(format!("this device does not support {feature}"))
    }
}

impl From<String> for Error {
    fn from(message: String) -> Error {
        Error::new(message)
    }
}
