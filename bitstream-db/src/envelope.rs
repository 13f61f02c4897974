//! The DSSE envelope around the root index (secure-systems-lab/dsse, protocol 1.0).

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE};
use ed25519_dalek::Signature;
use serde::{Deserialize, Serialize};

use crate::key::PublicKey;

const PAYLOAD_TYPE: &str = "application/vnd.almacl.index+json";
/// Each signature costs a hash of the whole payload.
const MAX_SIGNATURES: usize = 16;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Envelope {
    payload_type: String,
    payload: String,
    signatures: Vec<Signed>,
}

#[derive(Serialize, Deserialize)]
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

/// Returns the payload. Without a key, signatures are not looked at.
pub(crate) fn open(file: &[u8], key: Option<&PublicKey>) -> Result<Vec<u8>, EnvelopeError> {
    let malformed = |why: &str| EnvelopeError::Malformed(why.to_owned());
    let envelope: Envelope =
        serde_json::from_slice(file).map_err(|error| malformed(&error.to_string()))?;
    if envelope.payload_type != PAYLOAD_TYPE {
        return Err(malformed(&format!("its payload type is not {PAYLOAD_TYPE}")));
    }
    if envelope.signatures.len() > MAX_SIGNATURES {
        return Err(malformed(&format!("it has more than {MAX_SIGNATURES} signatures")));
    }
    let payload =
        decode(&envelope.payload).ok_or_else(|| malformed("its payload is not base64"))?;
    let Some(key) = key else { return Ok(payload) };

    let message = signed_message(PAYLOAD_TYPE, &payload);
    let trusted = (envelope.signatures.iter())
        .filter_map(|signed| Signature::from_slice(&decode(&signed.sig)?).ok())
        .any(|signature| key.0.verify_strict(&message, &signature).is_ok());
    if trusted {
        return Ok(payload);
    }
    let found = match envelope.signatures.first().map(|signed| signed.keyid.parse::<PublicKey>()) {
        None => "none".to_owned(),
        Some(Ok(other)) if other != *key => format!("one by {other}"),
        Some(_) => "one that does not match the content".to_owned(),
    };
    Err(EnvelopeError::Untrusted { expected: key.to_string(), found })
}

#[cfg(feature = "publish")]
pub(crate) fn seal(payload: &[u8], key: &ed25519_dalek::SigningKey) -> serde_json::Result<Vec<u8>> {
    use ed25519_dalek::Signer;

    let signature = key.sign(&signed_message(PAYLOAD_TYPE, payload));
    serde_json::to_vec_pretty(&Envelope {
        payload_type: PAYLOAD_TYPE.to_owned(),
        payload: STANDARD.encode(payload),
        signatures: vec![Signed {
            keyid: PublicKey(key.verifying_key()).to_string(),
            sig: STANDARD.encode(signature.to_bytes()),
        }],
    })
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
