//! The list of databases, each with its own key and token.

use std::path::Path;
use std::time::Duration;

use bitstream_db::{Access, Location, Token};

use super::ConfigError;
use super::layers::Setting;
use super::stored::{self, DatabaseEntry};

pub const MAX_DATABASES: usize = 32;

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
    let place = |entry: DatabaseEntry| {
        Ok((locate(Setting::from_file(file, "url", entry.url.clone()))?, entry))
    };
    let mut entries = entries.into_iter().map(place).collect::<Result<Vec<_>, ConfigError>>()?;
    if let Some(named) = Setting::from_variable("ALMACL_DB")?.map(locate).transpose()? {
        let same = entries.into_iter().find(|(location, _)| location.value == named.value);
        entries = vec![(named, same.map(|(_, entry)| entry).unwrap_or_default())];
    }
    // These two are for the first database alone.
    let (mut key, mut token) =
        (Setting::from_variable("ALMACL_DB_KEY")?, Setting::from_variable("ALMACL_DB_TOKEN")?);
    let complete = |(location, entry): (Setting<Location>, DatabaseEntry)| {
        let key = key.take().or(entry.key.map(|key| Setting::from_file(file, "key", key)));
        let key = key.map(|key| key.parse(str::parse)).transpose()?.map(|key| key.value);
        if key.is_none() && !matches!(location.value, Location::Folder(_)) {
            let cure = format!(
                "the remote database {} needs its public key; set ALMACL_DB_KEY or `key`",
                location.value
            );
            return Err(ConfigError::new(location.origin, cure));
        }
        let token = match (token.take(), entry.token_file) {
            (Some(token), _) => Some(token.parse(str::parse)?.value),
            (None, path) => path
                .map(|path| read_token(&Setting::from_file(file, "token-file", path).path()))
                .transpose()?,
        };
        Ok(Access {
            location: location.value,
            key,
            token,
            s3_instance_role: entry.s3_instance_role,
            stall,
        })
    };
    entries.into_iter().map(complete).collect()
}

/// A folder's path is made absolute.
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
