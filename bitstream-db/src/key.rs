//! Ed25519 public keys, and their text form.

use std::fmt;
use std::str::FromStr;

use ed25519_dalek::VerifyingKey;
use serde::{Deserialize, Serialize};

const PUBLIC_PREFIX: &str = "ed25519:";
pub(crate) const SECRET_PREFIX: &str = "almacl-signing-key-";

/// The key that a database's index must be signed with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct PublicKey(pub(crate) VerifyingKey);

/// Why a key cannot be read. No variant repeats the text that was given, which may be a secret pasted by
/// mistake.
#[derive(Debug, thiserror::Error)]
pub enum KeyError {
    #[error(
        "this is a secret signing key; give the public key that `almacl db init` or `db keygen` printed"
    )]
    Secret,
    #[error(
        "a public key is `{PUBLIC_PREFIX}` and 64 hexadecimal digits, as `almacl db init` prints it"
    )]
    Malformed,
}

impl FromStr for PublicKey {
    type Err = KeyError;

    fn from_str(text: &str) -> Result<Self, KeyError> {
        let text = text.trim();
        if text.starts_with(SECRET_PREFIX) {
            return Err(KeyError::Secret);
        }
        text.strip_prefix(PUBLIC_PREFIX)
            .and_then(|digits| hex::FromHex::from_hex(digits).ok())
            .and_then(|bytes| VerifyingKey::from_bytes(&bytes).ok())
            .map(Self)
            .ok_or(KeyError::Malformed)
    }
}

impl TryFrom<String> for PublicKey {
    type Error = KeyError;

    fn try_from(text: String) -> Result<Self, KeyError> {
        text.parse()
    }
}

impl From<PublicKey> for String {
    fn from(key: PublicKey) -> Self {
        key.to_string()
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{PUBLIC_PREFIX}{}", hex::encode(self.0.as_bytes()))
    }
}
