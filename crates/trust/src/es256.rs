//! A private key for the protocols that need a randomised signature, and compact JWSs.

use std::fmt;

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING as ES256, EcdsaKeyPair, KeyPair};
use base64::Engine as _;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD as BASE64};
use rustls_pki_types::PrivateKeyDer;
use rustls_pki_types::pem::PemObject;
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::Jwk;

/// A P-256 key that signs with ES256.
pub struct Es256Key {
    pair: EcdsaKeyPair,
    public: Jwk,
}

/// A compact JWS whose header and payload are objects. Its signature has not been checked.
#[derive(Debug)]
pub struct Jws<'a> {
    /// Its header.
    pub header: Map<String, Value>,
    /// Its payload.
    pub claims: Map<String, Value>,
    /// What is signed. Unlike the signature, nobody but the signer can vary it.
    pub signed: &'a str,
    signature: Vec<u8>,
}

impl Es256Key {
    /// A new key.
    pub fn generate() -> Self {
        Self::of(EcdsaKeyPair::generate(&ES256).expect("the system has randomness"))
    }

    /// Reads an unencrypted key in PEM, as PKCS #8 or SEC 1.
    pub fn from_pem(pem: &[u8]) -> Option<Self> {
        let document = PrivateKeyDer::from_pem_slice(pem).ok()?;
        EcdsaKeyPair::from_private_key_der(&ES256, document.secret_der()).ok().map(Self::of)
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

    fn of(pair: EcdsaKeyPair) -> Self {
        let public = Jwk::p256(pair.public_key().as_ref()).expect("it is on that curve");
        Self { pair, public }
    }

    /// The key that verifies its signatures.
    pub fn public(&self) -> &Jwk {
        &self.public
    }

    /// A compact JWS of `claims`, with this `typ`.
    #[doc(hidden)]
    pub fn sign(&self, kind: &str, claims: &impl Serialize) -> String {
        let header = json!({ "alg": "ES256", "typ": kind, "kid": self.public.id() }).to_string();
        let claims = serde_json::to_vec(claims).expect("claims always serialise");
        let signed = format!("{}.{}", BASE64.encode(header), BASE64.encode(claims));
        let signature = self.pair.sign(&SystemRandom::new(), signed.as_bytes());
        format!("{signed}.{}", BASE64.encode(signature.expect("the system has randomness")))
    }
}

impl fmt::Debug for Es256Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Es256Key({})", self.public.id())
    }
}

impl<'a> Jws<'a> {
    /// `None` if it is malformed, or needs an extension.
    pub fn parse(text: &'a str) -> Option<Self> {
        let (signed, signature) = text.rsplit_once('.')?;
        let (header, claims) = signed.split_once('.')?;
        let object = |part: &str| serde_json::from_slice(&BASE64.decode(part).ok()?).ok();
        let signature = BASE64.decode(signature).ok()?;
        let jws = Self { header: object(header)?, claims: object(claims)?, signed, signature };
        Some(jws).filter(|jws| !jws.header.contains_key("crit"))
    }

    /// Whether `key` made its signature.
    pub fn is_signed_by(&self, key: &Jwk) -> bool {
        let algorithm = self.header.get("alg").and_then(Value::as_str).unwrap_or_default();
        key.verifies_as(algorithm, self.signed.as_bytes(), &self.signature)
    }
}
