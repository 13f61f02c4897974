//! Where a database is, and how to reach it.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use url::Url;

use crate::key::PublicKey;

#[derive(Clone, Debug)]
pub struct Access {
    pub location: Location,
    /// The key that must have signed the index. A client needs one unless the database is a local folder.
    pub key: Option<PublicKey>,
    /// The token for a private web server.
    pub token: Option<Token>,
    /// Whether S3 credentials may come from the role of the EC2 instance or the container.
    pub s3_instance_role: bool,
    /// Whether S3 requests go unsigned even if there are credentials.
    pub s3_anonymous: bool,
    /// How long a server may be silent before an attempt is given up.
    pub stall: Duration,
}

/// A bearer token. It is never shown.
#[derive(Clone)]
pub struct Token(pub(crate) String);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Location {
    Folder(PathBuf),
    /// Always ends in a slash, so that file names can be joined to it.
    Web(Url),
    /// The prefix is empty or ends in a slash.
    S3 {
        bucket: String,
        prefix: String,
    },
}

#[derive(Debug, thiserror::Error)]
pub enum LocationError {
    #[error("it is empty; give a folder or a URL")]
    Empty,
    #[error("the URL is not valid: {0}")]
    Url(#[from] url::ParseError),
    #[error("{0}:// is not supported; give a folder, or an http://, https:// or s3:// URL")]
    Scheme(String),
    #[error("an S3 location is s3://BUCKET/PREFIX, with no `.` or `..` in the prefix")]
    S3,
    #[error("a token is made of printable ASCII characters, with no space; give the token alone")]
    Token,
    #[error("the token is empty")]
    EmptyToken,
}

impl Access {
    pub const DEFAULT_STALL: Duration = Duration::from_secs(10);

    pub fn new(location: Location) -> Self {
        Self {
            location,
            key: None,
            token: None,
            s3_instance_role: false,
            s3_anonymous: false,
            stall: Self::DEFAULT_STALL,
        }
    }
}

impl Location {
    /// Whether the URL holds a user name, a password or a query, any of which can grant access.
    pub fn has_secret(&self) -> bool {
        let Self::Web(url) = self else { return false };
        !url.username().is_empty() || url.password().is_some() || url.query().is_some()
    }
}

impl Token {
    /// The token's text, for sending it to its server.
    pub fn reveal(&self) -> &str {
        &self.0
    }
}

impl FromStr for Token {
    type Err = LocationError;

    fn from_str(text: &str) -> Result<Self, LocationError> {
        let token = text.trim_start_matches('\u{FEFF}').trim();
        if token.is_empty() {
            return Err(LocationError::EmptyToken);
        }
        if !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(LocationError::Token);
        }
        Ok(Self(token.to_owned()))
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Token(..)")
    }
}

impl FromStr for Location {
    type Err = LocationError;

    fn from_str(text: &str) -> Result<Self, LocationError> {
        let text = text.trim();
        if text.is_empty() {
            return Err(LocationError::Empty);
        }
        if !text.contains("://") {
            return Ok(Self::Folder(text.into()));
        }
        if let Some(path) = text.strip_prefix("s3://") {
            return parse_s3(path);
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
            Self::S3 { bucket, prefix } => write!(f, "s3://{bucket}/{prefix}"),
        }
    }
}

/// Parses what follows `s3://`.
fn parse_s3(path: &str) -> Result<Location, LocationError> {
    let parts: Vec<_> = path.split('/').filter(|part| !part.is_empty()).collect();
    let Some((bucket, folders)) = parts.split_first() else { return Err(LocationError::S3) };
    let is_bucket_name = bucket.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
    if !is_bucket_name || parts.iter().any(|part| matches!(*part, "." | "..")) {
        return Err(LocationError::S3);
    }
    let prefix = folders.iter().flat_map(|folder| [folder, "/"]).collect();
    Ok(Location::S3 { bucket: (*bucket).to_owned(), prefix })
}

/// A URL fit for a message: no user name, password or query.
fn without_secrets(url: &Url) -> String {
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
    fn an_s3_prefix_stays_within_its_bucket() {
        assert_eq!("s3://bucket//a/b".parse::<Location>().unwrap().to_string(), "s3://bucket/a/b/");
        for text in ["s3://", "s3://bucket/../other", "s3://me@host/a", "s3://.."] {
            assert!(text.parse::<Location>().is_err(), "{text}");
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
