//! Where a database is.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use url::Url;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Location {
    Folder(PathBuf),
    /// Always ends in a slash, so that file names can be joined to it.
    Web(Url),
}

#[derive(Debug, thiserror::Error)]
pub enum LocationError {
    #[error("the URL is not valid: {0}")]
    Url(#[from] url::ParseError),
    #[error("{0}:// is not supported; give a folder or an http:// or https:// URL")]
    Scheme(String),
}

impl FromStr for Location {
    type Err = LocationError;

    fn from_str(text: &str) -> Result<Self, LocationError> {
        let text = text.trim();
        if !text.contains("://") {
            return Ok(Self::Folder(text.into()));
        }
        let mut url = Url::parse(text)?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err(LocationError::Scheme(url.scheme().to_owned()));
        }
        url.set_path(&format!("{}/", url.path().trim_end_matches('/')));
        Ok(Self::Web(url))
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Folder(path) => path.display().fmt(f),
            Self::Web(url) => f.write_str(&without_secrets(url)),
        }
    }
}

/// A URL fit for a message: no user name, password or query.
pub(crate) fn without_secrets(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_slash_and_surrounding_space_do_not_matter() {
        for text in ["http://host/db", "http://host/db/", " HTTP://host/db//\r\n"] {
            assert_eq!(text.parse::<Location>().unwrap().to_string(), "http://host/db/");
        }
    }

    #[test]
    fn a_password_is_never_shown() {
        let location: Location = "https://me:hunter2@host:8443/db".parse().unwrap();
        assert_eq!(location.to_string(), "https://host:8443/db/");
    }

    #[test]
    fn another_scheme_is_named() {
        assert!("ftp://host".parse::<Location>().unwrap_err().to_string().starts_with("ftp://"));
    }
}
