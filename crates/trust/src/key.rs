//! A private key.

use std::fmt;

use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use rustls_pki_types::PrivatePkcs8KeyDer;
use rustls_pki_types::pem::PemObject;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use crate::Jwk;

/// An Ed25519 key that signs. It is stored as PKCS #8, in base64.
pub struct SigningKey {
    pair: Ed25519KeyPair,
    public: Jwk,
}

impl SigningKey {
    pub(crate) fn generate() -> Self {
        Self::of(Ed25519KeyPair::generate().expect("the system has randomness"))
    }

    /// Reads unencrypted PKCS #8 in PEM, as `openssl genpkey -algorithm ed25519` writes it.
    pub fn from_pem(pem: &[u8]) -> Option<Self> {
        let document = PrivatePkcs8KeyDer::from_pem_slice(pem).ok()?;
        Ed25519KeyPair::from_pkcs8(document.secret_pkcs8_der()).ok().map(Self::of)
    }

    pub(crate) fn from_seed(seed: &[u8]) -> Option<Self> {
        Ed25519KeyPair::from_seed_unchecked(seed).ok().map(Self::of)
    }

    fn of(pair: Ed25519KeyPair) -> Self {
        Self { public: Jwk::ed25519(pair.public_key().as_ref()), pair }
    }

    /// The key that verifies its signatures.
    pub fn public(&self) -> &Jwk {
        &self.public
    }

    pub(crate) fn sign(&self, message: &[u8]) -> Vec<u8> {
        self.pair.sign(message).as_ref().to_vec()
    }
}

impl fmt::Debug for SigningKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SigningKey({})", self.public.id())
    }
}

impl Serialize for SigningKey {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let document = self.pair.to_pkcs8v1().map_err(ser::Error::custom)?;
        serializer.serialize_str(&BASE64_STANDARD.encode(document))
    }
}

impl<'de> Deserialize<'de> for SigningKey {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let document = BASE64_STANDARD.decode(String::deserialize(deserializer)?);
        let pair = Ed25519KeyPair::from_pkcs8(&document.map_err(de::Error::custom)?);
        pair.map(Self::of).map_err(de::Error::custom)
    }
}
