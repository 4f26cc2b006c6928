//! A private key.

use std::fmt;

use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};

use crate::Jwk;

/// An Ed25519 key that signs.
pub struct SigningKey {
    pair: Ed25519KeyPair,
    public: Jwk,
}

impl SigningKey {
    /// A new key, as PKCS #8.
    pub(crate) fn generate() -> Vec<u8> {
        let document = Ed25519KeyPair::generate().and_then(|pair| pair.to_pkcs8v1());
        document.expect("the system has randomness").as_ref().to_vec()
    }

    pub(crate) fn from_pkcs8(der: &[u8]) -> Option<Self> {
        let pair = Ed25519KeyPair::from_pkcs8(der).ok()?;
        Some(Self { public: Jwk::ed25519(pair.public_key().as_ref()), pair })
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
