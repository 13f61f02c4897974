//! The DSSE envelope around all that is signed (secure-systems-lab/dsse, protocol 1.0).

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE};
use ed25519_dalek::Signature;
use serde::{Deserialize, Serialize};

use crate::key::PublicKey;

pub(crate) const INDEX: &str = "application/vnd.almacl.index+json";
pub(crate) const ROTATION: &str = "application/vnd.almacl.rotation+json";
pub(crate) const PUBLICATION: &str = "application/vnd.almacl.publication+json";
/// The most signatures that are tried, since each costs a hash of the whole payload.
const MAX_SIGNATURES: usize = 16;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Envelope {
    payload_type: String,
    payload: String,
    signatures: Vec<Signed>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Signed {
    #[serde(default)]
    keyid: String,
    sig: String,
}

#[derive(Debug, thiserror::Error)]
pub enum EnvelopeError {
    #[error("it is not a signed almacl index: {0}")]
    Malformed(String),
    #[error("expected a signature by {expected} but found {found}")]
    Untrusted { expected: String, found: String },
}

impl Envelope {
    #[cfg(feature = "publish")]
    pub(crate) fn parse(file: &[u8]) -> Result<Self, EnvelopeError> {
        serde_json::from_slice(file).map_err(|error| EnvelopeError::Malformed(error.to_string()))
    }

    pub(crate) fn unverified(&self, payload_type: &str) -> Result<Vec<u8>, EnvelopeError> {
        if self.payload_type != payload_type {
            return Err(EnvelopeError::Malformed(format!(
                "its payload type is not {payload_type}"
            )));
        }
        decode(&self.payload)
            .ok_or_else(|| EnvelopeError::Malformed("its payload is not base64".to_owned()))
    }

    pub(crate) fn verified(
        &self,
        payload_type: &str,
        key: &PublicKey,
    ) -> Result<Vec<u8>, EnvelopeError> {
        let payload = self.unverified(payload_type)?;
        let message = signed_message(payload_type, &payload);
        for signed in self.signatures.iter().take(MAX_SIGNATURES) {
            if let Some(bytes) = decode(&signed.sig)
                && let Ok(signature) = Signature::from_slice(&bytes)
                && key.0.verify_strict(&message, &signature).is_ok()
            {
                return Ok(payload);
            }
        }
        let found = match self.claimed_signer() {
            _ if self.signatures.is_empty() => "none".to_owned(),
            Some(other) if other != *key => format!("one by {other}"),
            _ => "one that does not match the content".to_owned(),
        };
        Err(EnvelopeError::Untrusted { expected: key.to_string(), found })
    }

    /// The key that the envelope says has signed it. This is not verified.
    pub(crate) fn claimed_signer(&self) -> Option<PublicKey> {
        self.signatures.first()?.keyid.parse().ok()
    }

    #[cfg(feature = "publish")]
    pub(crate) fn seal(
        payload_type: &str,
        payload: &impl Serialize,
        key: &ed25519_dalek::SigningKey,
    ) -> serde_json::Result<Self> {
        use ed25519_dalek::Signer;

        let payload = serde_json::to_vec(payload)?;
        let signature = key.sign(&signed_message(payload_type, &payload));
        Ok(Self {
            payload_type: payload_type.to_owned(),
            payload: STANDARD.encode(payload),
            signatures: vec![Signed {
                keyid: PublicKey(key.verifying_key()).to_string(),
                sig: STANDARD.encode(signature.to_bytes()),
            }],
        })
    }
}

/// DSSE requires a verifier to take either base64 alphabet.
fn decode(text: &str) -> Option<Vec<u8>> {
    STANDARD.decode(text).or_else(|_| URL_SAFE.decode(text)).ok()
}

/// DSSE's pre-authentication encoding.
fn signed_message(payload_type: &str, payload: &[u8]) -> Vec<u8> {
    let head = format!("DSSEv1 {} {payload_type} {} ", payload_type.len(), payload.len());
    [head.as_bytes(), payload].concat()
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_signed_message_is_dsse_pae() {
        assert_eq!(super::signed_message("a/b", b"hello world"), b"DSSEv1 3 a/b 11 hello world");
    }
}
