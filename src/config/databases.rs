//! The list of databases, each with its own key and token.

use std::path::Path;
use std::time::Duration;

use bitstream_db::{Access, Location, Token};

use super::error::ConfigError;
use super::layers::Setting;
use super::stored::{self, DatabaseEntry};

pub const MAX_DATABASES: usize = 32;

/// The databases in force, in order of priority.
///
/// `ALMACL_DB` replaces the file's list. It takes a key and a token from the file only if an entry
/// there is for the same place, so that no secret goes to another host.
pub(super) fn resolve(
    file: &Path,
    entries: Vec<DatabaseEntry>,
    stall: Duration,
) -> Result<Vec<Access>, ConfigError> {
    if entries.len() > MAX_DATABASES {
        return Err(ConfigError::new(
            file.display(),
            format!("there can be at most {MAX_DATABASES} databases"),
        ));
    }
    let mut located = Vec::new();
    for entry in entries {
        located.push((locate(Setting::from_file(file, "url", entry.url.clone()))?, entry));
    }
    if let Some(variable) = Setting::from_variable("ALMACL_DB")? {
        let named = locate(variable)?;
        let same_place = located.into_iter().find(|(location, _)| location.value == named.value);
        located = vec![(named, same_place.map(|(_, entry)| entry).unwrap_or_default())];
    }
    // These two variables are for the first database alone, which takes them.
    let mut key_variable = Setting::from_variable("ALMACL_DB_KEY")?;
    let mut token_variable = Setting::from_variable("ALMACL_DB_TOKEN")?;

    let mut databases = Vec::new();
    for (location, entry) in located {
        let mut access = Access::new(location.value);
        access.stall = stall;
        access.s3_instance_role = entry.s3_instance_role;
        access.s3_anonymous = entry.s3_anonymous;
        let key_in_file = entry.key.map(|key| Setting::from_file(file, "key", key));
        if let Some(key) = key_variable.take().or(key_in_file) {
            access.key = Some(key.parse(str::parse)?.value);
        } else if !matches!(access.location, Location::Folder(_)) {
            let cause = format!(
                "the remote database {} needs its public key; set ALMACL_DB_KEY or `key`",
                access.location
            );
            return Err(ConfigError::new(location.origin, cause));
        }
        if let Some(token) = token_variable.take() {
            access.token = Some(token.parse(str::parse)?.value);
        } else if let Some(path) = entry.token_file {
            access.token = Some(read_token(&Setting::from_file(file, "token-file", path).path())?);
        }
        databases.push(access);
    }
    Ok(databases)
}

/// Parses a database's place. A folder's path is made absolute.
pub fn locate(text: Setting<String>) -> Result<Setting<Location>, ConfigError> {
    let mut location = text.parse(str::parse)?;
    if let Location::Folder(path) = &location.value {
        location.value = Location::Folder(location.resolve(path));
    }
    Ok(location)
}

pub fn read_token(path: &Path) -> Result<Token, ConfigError> {
    stored::read_token_text(path)?.parse().map_err(|error| ConfigError::new(path.display(), error))
}
