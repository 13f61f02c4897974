//! One setting, from its variable or else from the config file.

use std::ffi::OsString;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::{env, fmt};

use super::error::ConfigError;

/// A value, and where the user gave it.
#[derive(Clone)]
pub struct Setting<T> {
    pub value: T,
    pub origin: String,
    /// Where a relative path starts: at the file that has it, or else where the program starts.
    folder: PathBuf,
}

impl<T> Setting<T> {
    pub fn new(value: T, origin: &str) -> Self {
        Self { value, origin: origin.to_owned(), folder: PathBuf::new() }
    }

    pub(super) fn resolve(&self, path: &Path) -> PathBuf {
        let path = match (path.strip_prefix("~"), dirs::home_dir()) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => self.folder.join(path),
        };
        std::path::absolute(&path).unwrap_or(path)
    }

    pub fn from_file(file: &Path, key: &str, value: T) -> Self {
        let folder = file.parent().unwrap_or(file).to_owned();
        Self { value, origin: format!("`{key}` in {}", file.display()), folder }
    }

    pub(super) fn parse<U, E: fmt::Display>(
        self,
        parse: impl FnOnce(&T::Target) -> Result<U, E>,
    ) -> Result<Setting<U>, ConfigError>
    where
        T: Deref,
    {
        match parse(&self.value) {
            Ok(value) => Ok(Setting { value, origin: self.origin, folder: self.folder }),
            Err(error) => Err(ConfigError::new(self.origin, error)),
        }
    }
}

impl Setting<String> {
    pub(super) fn from_variable(name: &str) -> Result<Option<Self>, ConfigError> {
        let text = variable(name).map(|value| {
            value.into_string().map_err(|_| ConfigError::new(name, "it is not UTF-8"))
        });
        Ok(text.transpose()?.map(|value| Self::new(value, name)))
    }

    pub(super) fn path(&self) -> PathBuf {
        self.resolve(Path::new(&self.value))
    }
}

/// The variable if it is set, or else the file's value for the key. An empty value counts as unset.
pub(super) fn layered(
    name: &str,
    file: &Path,
    key: &str,
    stored: Option<String>,
) -> Result<Option<Setting<String>>, ConfigError> {
    let stored = stored.filter(|value| !value.trim().is_empty());
    Ok(Setting::from_variable(name)?.or(stored.map(|value| Setting::from_file(file, key, value))))
}

pub(super) fn variable(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.as_encoded_bytes().trim_ascii().is_empty())
}
