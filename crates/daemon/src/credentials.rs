//! The certificate and the tokens with which the daemon faces the network.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use bitstream_db::server::{Tls, Tokens};
use bitstream_db::{Digest, files};
use parking_lot::Mutex;
use rustls::ServerConfig;

const MAX_FILE_SIZE: u64 = 16 << 20;
const MIN_TOKEN_LENGTH: usize = 16;

/// Where the credentials are kept. The first three are for remote clients, and go together.
#[derive(Clone, Default)]
pub struct CredentialFiles {
    pub certificates: Option<PathBuf>,
    pub key: Option<PathBuf>,
    pub user_tokens: Option<PathBuf>,
    pub http_tokens: Option<PathBuf>,
}

pub(crate) struct Credentials {
    pub tls: Option<Arc<ServerConfig>>,
    /// Users by the hashes of their tokens, so that the time of a look-up says nothing of a token.
    pub users: HashMap<Digest, String>,
    /// Without these, the HTTP pages are open to all who can reach them.
    pub http_tokens: Option<Tokens>,
}

/// The credentials in force, which a reload replaces.
pub(crate) struct CurrentCredentials(Mutex<Arc<Credentials>>);

impl CurrentCredentials {
    pub(crate) fn new(credentials: Credentials) -> Self {
        Self(Mutex::new(Arc::new(credentials)))
    }

    pub(crate) fn get(&self) -> Arc<Credentials> {
        self.0.lock().clone()
    }

    pub(crate) fn replace(&self, credentials: Credentials) {
        *self.0.lock() = Arc::new(credentials);
    }
}

impl CredentialFiles {
    pub(crate) fn read(&self) -> Result<Credentials> {
        let tls = match (&self.certificates, &self.key) {
            (Some(certificates), Some(key)) => Some(Tls::read(certificates, key)?.config()),
            _ => None,
        };
        Ok(Credentials {
            tls,
            users: self.user_tokens.as_deref().map(read_users).transpose()?.unwrap_or_default(),
            http_tokens: self.http_tokens.as_deref().map(Tokens::read).transpose()?,
        })
    }
}

/// Each line has a user and a token. A word that begins with `#` starts a comment.
fn read_users(path: &Path) -> Result<HashMap<Digest, String>> {
    let text = files::read_text(path, MAX_FILE_SIZE)?;
    let mut users = HashMap::new();
    for (line, number) in text.lines().zip(1..) {
        let place = format!("{}, line {number}", path.display());
        let words: Vec<_> =
            line.split_whitespace().take_while(|word| !word.starts_with('#')).collect();
        let (user, token) = match words[..] {
            [] => continue,
            [user, token] => (user, token),
            _ => bail!("{place}: expected a user and then a token"),
        };
        ensure!(
            token.len() >= MIN_TOKEN_LENGTH && token.bytes().all(|byte| byte.is_ascii_graphic()),
            "{place}: a token is at least {MIN_TOKEN_LENGTH} printable ASCII characters"
        );
        let earlier = users.insert(Digest::of(token.as_bytes()), user.to_owned());
        ensure!(
            earlier.is_none_or(|earlier| earlier == user),
            "{place}: another user has the same token"
        );
    }
    ensure!(!users.is_empty(), "{} has no token", path.display());
    Ok(users)
}
