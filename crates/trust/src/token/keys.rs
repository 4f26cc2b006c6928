//! The public keys of an issuer of tokens.

use jsonwebtoken::{Algorithm, DecodingKey};
use serde::Deserialize;
use serde_json::Value;

use super::{Header, TokenError};

/// A token with no key id is tried against each, so their number bounds its cost.
const MAX_KEYS: usize = 100;

/// The keys of a JWK Set that can verify a token.
pub struct IssuerKeys(Vec<(Members, DecodingKey)>);

#[derive(Deserialize)]
struct Document {
    keys: Vec<Value>,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default)]
struct Members {
    kid: Option<String>,
    alg: Option<String>,
    #[serde(rename = "use")]
    usage: Option<String>,
    kty: String,
    crv: String,
    n: String,
    e: String,
    x: String,
    y: String,
}

impl IssuerKeys {
    /// Reads a JWK Set or a SPIFFE bundle. Keys of other kinds or uses are passed over (RFC 7517 §5).
    pub fn read(json: &[u8]) -> Option<Self> {
        let keys = serde_json::from_slice::<Document>(json).ok()?.keys.into_iter();
        let usable = keys.filter_map(|key| {
            let members = Members::deserialize(key).ok()?;
            members.key().map(|key| (members, key))
        });
        Some(Self(usable.take(MAX_KEYS).collect()))
    }

    pub(super) fn verify(
        &self,
        header: &Header,
        signed: &str,
        signature: &str,
    ) -> Result<(), TokenError> {
        let algorithm = algorithm(&header.alg).ok_or(TokenError::Algorithm)?;
        let named = self.0.iter().filter(|(key, _)| header.kid.is_none() || key.kid == header.kid);
        let mut error = TokenError::UnknownKey;
        for (members, key) in named {
            let verify =
                || jsonwebtoken::crypto::verify(signature, signed.as_bytes(), key, algorithm);
            if members.is_for(algorithm) && verify().unwrap_or(false) {
                return Ok(());
            }
            error = TokenError::Signature;
        }
        Err(error)
    }
}

impl PartialEq for IssuerKeys {
    fn eq(&self, other: &Self) -> bool {
        self.0.iter().map(|key| &key.0).eq(other.0.iter().map(|key| &key.0))
    }
}

impl Members {
    fn key(&self) -> Option<DecodingKey> {
        if !matches!(self.usage.as_deref(), None | Some("sig" | "jwt-svid")) {
            return None;
        }
        match (&*self.kty, &*self.crv) {
            ("RSA", _) => DecodingKey::from_rsa_components(&self.n, &self.e).ok(),
            ("EC", "P-256" | "P-384") => DecodingKey::from_ec_components(&self.x, &self.y).ok(),
            ("OKP", "Ed25519") => DecodingKey::from_ed_components(&self.x).ok(),
            _ => None,
        }
    }

    /// The key decides how it is used, and the token can only agree (RFC 8725 §3.1).
    fn is_for(&self, wanted: Algorithm) -> bool {
        let fits = match wanted {
            Algorithm::ES256 => self.crv == "P-256",
            Algorithm::ES384 => self.crv == "P-384",
            Algorithm::EdDSA => self.crv == "Ed25519",
            _ => self.kty == "RSA",
        };
        fits && self.alg.as_deref().is_none_or(|stated| algorithm(stated) == Some(wanted))
    }
}

/// No HMAC: whoever can verify such a token can also make one.
pub(super) fn algorithm(name: &str) -> Option<Algorithm> {
    match name {
        "EdDSA" | "Ed25519" => Some(Algorithm::EdDSA),
        "RS256" | "RS384" | "RS512" | "PS256" | "PS384" | "PS512" | "ES256" | "ES384" => {
            name.parse().ok()
        }
        _ => None,
    }
}
