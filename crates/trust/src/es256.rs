//! A private key for the protocols that need a randomised signature.

use std::fmt;

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING as ES256, EcdsaKeyPair, KeyPair};
use base64::Engine as _;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD as BASE64};
use rustls_pki_types::PrivateKeyDer;
use rustls_pki_types::pem::PemObject;
use serde::Serialize;
use serde_json::json;

use crate::{Jwk, JwkExt};

/// A P-256 key that signs with ES256.
pub struct Es256Key {
    pair: EcdsaKeyPair,
    public: Jwk,
}

impl Es256Key {
    /// A new key.
    pub fn generate() -> Self {
        Self::from_pair(EcdsaKeyPair::generate(&ES256).expect("the system has randomness"))
    }

    /// Reads an unencrypted key in PEM, as PKCS #8 or SEC 1.
    pub fn from_pem(pem: &[u8]) -> Option<Self> {
        let document = PrivateKeyDer::from_pem_slice(pem).ok()?;
        EcdsaKeyPair::from_private_key_der(&ES256, document.secret_der()).ok().map(Self::from_pair)
    }

    /// The private key, as PKCS #8 in PEM.
    pub fn to_pem(&self) -> String {
        let document = self.pair.to_pkcs8v1().expect("a key that is in use can be written");
        let lines = document.as_ref().chunks(48).map(|line| BASE64_STANDARD.encode(line) + "\n");
        format!(
            "-----BEGIN {0}-----\n{1}-----END {0}-----\n",
            "PRIVATE KEY",
            String::from_iter(lines)
        )
    }

    /// The key with this private `scalar` and this `point`, in SEC 1's uncompressed form.
    pub(crate) fn from_numbers(scalar: &[u8], point: &[u8]) -> Option<Self> {
        EcdsaKeyPair::from_private_key_and_public_key(&ES256, scalar, point)
            .ok()
            .map(Self::from_pair)
    }

    pub(crate) fn signature(&self, message: &[u8]) -> Vec<u8> {
        let signature = self.pair.sign(&SystemRandom::new(), message);
        signature.expect("the system has randomness").as_ref().to_vec()
    }

    fn from_pair(pair: EcdsaKeyPair) -> Self {
        let public = Jwk::p256(pair.public_key().as_ref()).expect("it is on that curve");
        Self { pair, public }
    }

    /// The key that verifies its signatures.
    pub fn public(&self) -> &Jwk {
        &self.public
    }
}

/// Internal methods of [`Es256Key`]. The `duta` crate does not export them.
pub trait Es256KeyExt {
    /// A compact JWS of `claims`, with this `typ`.
    fn sign(&self, kind: &str, claims: &impl Serialize) -> String;

    /// A compact JWS of exactly these bytes, with this `typ`.
    fn sign_payload(&self, kind: &str, payload: &[u8]) -> String;
}

impl Es256KeyExt for Es256Key {
    fn sign(&self, kind: &str, claims: &impl Serialize) -> String {
        self.sign_payload(kind, &serde_json::to_vec(claims).expect("claims always serialise"))
    }

    fn sign_payload(&self, kind: &str, payload: &[u8]) -> String {
        let header = json!({ "alg": "ES256", "typ": kind, "kid": self.public.id() }).to_string();
        let signed = format!("{}.{}", BASE64.encode(header), BASE64.encode(payload));
        format!("{signed}.{}", BASE64.encode(self.signature(signed.as_bytes())))
    }
}

impl fmt::Debug for Es256Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Es256Key({})", self.public.id())
    }
}
