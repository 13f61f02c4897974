//! A mistake in the settings.

use std::fmt;

/// Says where a setting was given, and what is wrong with it.
#[derive(Debug, thiserror::Error)]
#[error("{origin}: {cause}")]
pub struct ConfigError {
    origin: String,
    cause: String,
}

impl ConfigError {
    pub fn new(origin: impl fmt::Display, cause: impl fmt::Display) -> Self {
        Self { origin: origin.to_string(), cause: cause.to_string() }
    }
}
