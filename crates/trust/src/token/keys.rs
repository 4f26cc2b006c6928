//! The public keys of an issuer of tokens.

use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use serde::Deserialize;
use serde_json::Value;

use super::{JwtHeader, TokenError};
use crate::{Jwk, JwkExt};

/// A token with no key id is tried against every key, so the number of keys is limited.
const MAX_KEYS: usize = 100;

/// The keys of a JWK Set that can verify a token.
#[derive(PartialEq)]
pub struct IssuerKeys(Vec<Jwk>);

#[derive(Deserialize)]
struct KeySetDocument {
    keys: Vec<Value>,
}

impl IssuerKeys {
    /// Reads a JWK Set or a SPIFFE bundle. Keys of other kinds or uses are passed over (RFC 7517 §5).
    pub fn read(json: &[u8]) -> Option<Self> {
        let keys = serde_json::from_slice::<KeySetDocument>(json).ok()?.keys.into_iter();
        let usable = keys.filter_map(|mut key| {
            let members = key.as_object_mut()?;
            let usage = members.remove("use").unwrap_or_default();
            let operations = members.get("key_ops").and_then(Value::as_array);
            let signs = (usage.is_null() || usage == "sig" || usage == "jwt-svid")
                && operations.is_none_or(|all| all.iter().any(|it| it == "verify"));
            Jwk::deserialize(key).ok().filter(|key| signs && key.is_public_key())
        });
        Some(Self(usable.take(MAX_KEYS).collect()))
    }

    pub(super) fn verify(
        &self,
        JwtHeader { alg, kid, .. }: &JwtHeader,
        signed: &str,
        signature: &str,
    ) -> Result<(), TokenError> {
        let signature = BASE64.decode(signature).unwrap_or_default();
        let mut error = TokenError::UnknownKey;
        for key in self.0.iter().filter(|key| kid.as_ref().is_none_or(|kid| key.id() == kid)) {
            if key.is_meant_for(alg) && key.verifies_as(alg, signed.as_bytes(), &signature) {
                return Ok(());
            }
            error = if key.is_short() { TokenError::ShortKey } else { TokenError::Signature };
        }
        Err(error)
    }
}

#[cfg(test)]
mod tests {
    use aws_lc_rs::rand::SystemRandom;
    use aws_lc_rs::rsa::{KeyPair, KeySize};
    use aws_lc_rs::signature::{KeyPair as _, RSA_PKCS1_SHA256};
    use base64::prelude::BASE64_URL_SAFE;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_key_serves_as_issuers_write_it_but_not_against_its_stated_use() {
        let (pair, mut signature) = (KeyPair::generate(KeySize::Rsa2048).unwrap(), [0; 256]);
        pair.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), b"signed", &mut signature).unwrap();
        let n = pair.public_key().modulus().big_endian_without_leading_zero();
        let header = JwtHeader { alg: "RS256".to_owned(), kid: None, typ: None, crit: None };
        for (member, value, outcome) in [
            ("n", json!(BASE64_URL_SAFE.encode([&[0], n].concat())), Ok(())),
            ("crv", Value::Null, Ok(())),
            ("key_ops", json!(["verify"]), Ok(())),
            ("key_ops", json!(["encrypt"]), Err(TokenError::UnknownKey)),
            ("use", json!("enc"), Err(TokenError::UnknownKey)),
            ("n", json!(BASE64.encode(&n[..128])), Err(TokenError::ShortKey)),
        ] {
            let mut key = json!({ "kty": "RSA", "n": BASE64.encode(n), "e": "AQAB" });
            key[member] = value;
            let keys = IssuerKeys::read(json!({ "keys": [key] }).to_string().as_bytes()).unwrap();
            assert_eq!(keys.verify(&header, "signed", &BASE64.encode(signature)), outcome, "{key}");
        }
    }
}
