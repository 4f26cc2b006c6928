//! Public keys, as JSON Web Keys (RFC 7517).

use aws_lc_rs::signature::{ED25519, UnparsedPublicKey};
use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// A public key. One of a type that is not known verifies nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Jwk {
    kty: String,
    crv: String,
    x: String,
    kid: String,
    alg: String,
    #[serde(rename = "use")]
    usage: String,
}

/// The document at `/.well-known/jwks.json`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct JwkSet {
    /// The keys.
    pub keys: Vec<Jwk>,
}

impl Jwk {
    /// An Ed25519 key, whose id is its thumbprint (RFC 7638).
    pub(crate) fn ed25519(public: &[u8]) -> Self {
        let x = BASE64_URL_SAFE_NO_PAD.encode(public);
        let members = format!(r#"{{"crv":"Ed25519","kty":"OKP","x":"{x}"}}"#);
        Self {
            kty: "OKP".to_owned(),
            crv: "Ed25519".to_owned(),
            x,
            kid: BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(members)),
            alg: "EdDSA".to_owned(),
            usage: "sig".to_owned(),
        }
    }

    /// Its `kid`.
    pub fn id(&self) -> &str {
        &self.kid
    }

    pub(crate) fn verifies(&self, message: &[u8], signature: &[u8]) -> bool {
        (self.kty.as_str(), self.crv.as_str()) == ("OKP", "Ed25519")
            && BASE64_URL_SAFE_NO_PAD.decode(&self.x).is_ok_and(|public| {
                UnparsedPublicKey::new(&ED25519, public).verify(message, signature).is_ok()
            })
    }
}

impl JwkSet {
    /// The key with this `kid`.
    pub fn find(&self, id: &str) -> Option<&Jwk> {
        self.keys.iter().find(|key| key.kid == id)
    }
}
