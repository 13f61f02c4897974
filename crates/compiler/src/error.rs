//! Why a program could not be built or loaded.

/// Which of OpenCL's error codes a failure calls for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// `CL_INVALID_BUILD_OPTIONS`, `CL_INVALID_COMPILER_OPTIONS` or `CL_INVALID_LINKER_OPTIONS`.
    InvalidOptions,
    /// The bytes are not a program binary (`CL_INVALID_BINARY`) or not SPIR-V (`CL_INVALID_VALUE`), or an input of a
    /// link is an executable (`CL_INVALID_OPERATION`).
    InvalidInput,
    /// The program has an error, uses an unsupported feature, or passes a limit.
    Failed,
    /// Clang or the SPIR-V translator is not installed.
    NoCompiler,
    /// A process could not be started, or a temporary file could not be written.
    Resources,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", log.trim_end())]
pub struct BuildError {
    pub kind: ErrorKind,
    /// The whole build log, in lines.
    pub log: String,
}

impl BuildError {
    pub(crate) fn new(kind: ErrorKind, message: impl std::fmt::Display) -> BuildError {
        BuildError { kind, log: format!("error: {message}\n") }
    }

    pub(crate) fn failed(message: impl std::fmt::Display) -> BuildError {
        BuildError::new(ErrorKind::Failed, message)
    }
}
