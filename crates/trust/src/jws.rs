//! Reading a JWS in its compact form (RFC 7515 §7.1). `jwk.rs` says why this does not use `jsonwebtoken`.

use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::Jwk;

/// A compact JWS whose header and payload are objects. Its signature has not been checked.
#[derive(Debug)]
pub struct Jws<'a> {
    /// Its header.
    pub header: Map<String, Value>,
    /// Its payload.
    pub claims: Map<String, Value>,
    /// The text that is signed. Only the signer can vary it, which is not true of the signature.
    pub signed: &'a str,
    signature: Vec<u8>,
}

impl<'a> Jws<'a> {
    /// Returns `None` if `text` is malformed, or needs an extension.
    pub fn parse(text: &'a str) -> Option<Self> {
        let (signed, signature) = text.rsplit_once('.')?;
        let ((header, claims), signature) = (read_signed(signed)?, BASE64.decode(signature).ok()?);
        Some(Self { header, claims, signed, signature })
            .filter(|jws| !jws.header.contains_key("crit"))
    }

    /// Whether `key` made its signature.
    pub fn is_signed_by(&self, key: &Jwk) -> bool {
        let algorithm = self.header.get("alg").and_then(Value::as_str).unwrap_or_default();
        key.verifies_as(algorithm, self.signed.as_bytes(), &self.signature)
    }
}

/// Reads the header and the payload from the part of a JWS that is signed.
pub(crate) fn read_signed<H: DeserializeOwned, P: DeserializeOwned>(
    signed: &str,
) -> Option<(H, P)> {
    let (header, payload) = signed.split_once('.')?;
    Some((read_object(header)?, read_object(payload)?))
}

pub(crate) fn read_object<T: DeserializeOwned>(segment: &str) -> Option<T> {
    let json = BASE64.decode(segment).ok()?;
    // Serde would also fill a struct from an array.
    json.trim_ascii_start().starts_with(b"{").then(|| serde_json::from_slice(&json).ok())?
}
