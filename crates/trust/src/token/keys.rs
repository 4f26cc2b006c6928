//! The public keys of an issuer of tokens.

use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use serde::Deserialize;
use serde_json::Value;

use super::{Header, TokenError};
use crate::Jwk;

/// A token with no key id is tried against each, so their number bounds its cost.
const MAX_KEYS: usize = 100;

/// The keys of a JWK Set that can verify a token.
#[derive(PartialEq)]
pub struct IssuerKeys(Vec<Jwk>);

#[derive(Deserialize)]
struct Document {
    keys: Vec<Value>,
}

impl IssuerKeys {
    /// Reads a JWK Set or a SPIFFE bundle. Keys of other kinds or uses are passed over (RFC 7517 §5).
    pub fn read(json: &[u8]) -> Option<Self> {
        let keys = serde_json::from_slice::<Document>(json).ok()?.keys.into_iter();
        let usable = keys.filter_map(|mut key| {
            let members = key.as_object_mut()?;
            members.retain(|_, value| !value.is_null());
            let usage = members.remove("use");
            let signs = usage.is_none_or(|usage| usage == "sig" || usage == "jwt-svid");
            Jwk::deserialize(key).ok().filter(|key| signs && key.is_public_key())
        });
        Some(Self(usable.take(MAX_KEYS).collect()))
    }

    pub(super) fn verify(
        &self,
        Header { alg, kid, .. }: &Header,
        signed: &str,
        signature: &str,
    ) -> Result<(), TokenError> {
        let signature = BASE64.decode(signature).unwrap_or_default();
        let mut error = TokenError::UnknownKey;
        for key in self.0.iter().filter(|key| kid.as_ref().is_none_or(|kid| key.id() == kid)) {
            if key.is_meant_for(alg) && key.verifies_as(alg, signed.as_bytes(), &signature) {
                return Ok(());
            }
            error = TokenError::Signature;
        }
        Err(error)
    }
}
