//! Who may read and who may publish.

use std::collections::HashMap;
use std::io;
use std::path::Path;

use axum::http::HeaderMap;
use axum::http::header::AUTHORIZATION;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::blob::Digest;
use crate::files::{self, FileError, cannot};
use crate::location::Token;

const MAX_FILE_SIZE: u64 = 16 << 20;

/// A set of tokens, each with its line in their file. They are kept as hashes, so that the time of a comparison
/// reveals nothing of them.
#[derive(Default)]
pub struct Tokens(HashMap<Digest, usize>);

impl Tokens {
    /// Reads a file with one token a line. From a `#` that begins a word, the rest of the line is a comment.
    pub fn read(path: &Path) -> Result<Self, FileError> {
        let file = files::read_text(path, MAX_FILE_SIZE)?;
        let unusable = |why: String| cannot("use", path)(io::Error::other(why));
        let mut tokens = HashMap::new();
        for (line, number) in file.lines().zip(1..) {
            let words: Vec<_> =
                line.split_whitespace().take_while(|word| !word.starts_with('#')).collect();
            if !words.is_empty() {
                let Token(token) = words
                    .join(" ")
                    .parse()
                    .map_err(|error| unusable(format!("line {number}: {error}")))?;
                tokens.insert(Digest::of(token.as_bytes()), number);
            }
        }
        // An empty list would open a private database to all.
        if tokens.is_empty() {
            Err(unusable("it has no token".to_owned()))
        } else {
            Ok(Self(tokens))
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether a request presents one of the tokens.
    pub fn admit(&self, headers: &HeaderMap) -> bool {
        self.line_of(headers).is_some()
    }

    /// The line of the token that a request presents. A browser sends it as the password of basic authentication.
    pub(super) fn line_of(&self, headers: &HeaderMap) -> Option<usize> {
        let presented = || {
            let (scheme, value) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
            match scheme.to_ascii_lowercase().as_str() {
                "bearer" => Some(Digest::of(value.trim().as_bytes())),
                "basic" => Some(Digest::of(
                    STANDARD.decode(value.trim()).ok()?.splitn(2, |&byte| byte == b':').nth(1)?,
                )),
                _ => None,
            }
        };
        self.0.get(&presented()?).copied()
    }
}
