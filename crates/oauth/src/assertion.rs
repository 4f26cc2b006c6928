//! A client that proves who it is by a JWT which it signs, and not by a secret (RFC 7523 §2.2).

use std::fmt;

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{
    ECDSA_P256_SHA256_FIXED_SIGNING, ECDSA_P384_SHA384_FIXED_SIGNING, EcdsaKeyPair, Ed25519KeyPair,
    RSA_PKCS1_SHA256, RsaKeyPair,
};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use rustls_pki_types::pem::PemObject;
use rustls_pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::OAuthError;
use crate::token::now;

pub(crate) const ASSERTION_TYPE: &str = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";
/// An assertion is used once and at once, so this only allows for a clock that is off.
const LIFETIME_SECS: u64 = 120;

/// The private key that a client signs its assertions with.
pub struct AssertionKey {
    pair: KeyPair,
    /// The JWS header, encoded.
    header: String,
}

enum KeyPair {
    Rsa(RsaKeyPair),
    Ecdsa(EcdsaKeyPair),
    Ed25519(Ed25519KeyPair),
}

impl AssertionKey {
    /// Reads an unencrypted RSA, P-256, P-384 or Ed25519 key. `id` is the issuer's name for the key.
    ///
    /// If `pem` also has a certificate, assertions name that, as Microsoft Entra requires.
    pub fn from_pem(pem: &str, id: Option<&str>) -> Result<Self, OAuthError> {
        let key = PrivateKeyDer::from_pem_slice(pem.as_bytes()).ok();
        let (algorithm, pair) = key.and_then(|key| read(key.secret_der())).ok_or_else(|| {
            OAuthError::InvalidOption(
                "`client_key` must be the PEM text of a private key with no password: RSA of 2048 \
                 bits or more, P-256, P-384 or Ed25519. For a file, write \"${file:PATH}\""
                    .to_owned(),
            )
        })?;
        let mut header = json!({ "alg": algorithm, "typ": "JWT" });
        if let Some(id) = id {
            header["kid"] = id.into();
        }
        if let Ok(certificate) = CertificateDer::from_pem_slice(pem.as_bytes()) {
            header["x5t#S256"] = BASE64.encode(Sha256::digest(certificate)).into();
        }
        Ok(Self { pair, header: BASE64.encode(header.to_string()) })
    }

    /// A new assertion by the client `client_id`, which only `audience` will take.
    pub(crate) fn assert(&self, client_id: &str, audience: &str) -> String {
        let now = now().as_secs();
        let claims = json!({
            "iss": client_id,
            "sub": client_id,
            "aud": audience,
            "jti": BASE64.encode(rand::random::<[u8; 16]>()),
            "iat": now,
            "exp": now + LIFETIME_SECS,
        });
        let signed = format!("{}.{}", self.header, BASE64.encode(claims.to_string()));
        format!("{signed}.{}", BASE64.encode(self.sign(signed.as_bytes())))
    }

    fn sign(&self, message: &[u8]) -> Vec<u8> {
        let random = SystemRandom::new();
        let signature = match &self.pair {
            KeyPair::Rsa(pair) => {
                let mut signature = vec![0; pair.public_modulus_len()];
                pair.sign(&RSA_PKCS1_SHA256, &random, message, &mut signature).map(|()| signature)
            }
            KeyPair::Ecdsa(pair) => pair.sign(&random, message).map(|it| it.as_ref().to_vec()),
            KeyPair::Ed25519(pair) => Ok(pair.sign(message).as_ref().to_vec()),
        };
        signature.expect("the system has randomness")
    }
}

/// The key in `der`, and the name of the algorithm that it signs with.
fn read(der: &[u8]) -> Option<(&'static str, KeyPair)> {
    let ecdsa = |curve| EcdsaKeyPair::from_private_key_der(curve, der).ok().map(KeyPair::Ecdsa);
    let rsa = RsaKeyPair::from_pkcs8(der).or_else(|_| RsaKeyPair::from_der(der));
    let readings = [
        ("RS256", rsa.ok().map(KeyPair::Rsa)),
        ("ES256", ecdsa(&ECDSA_P256_SHA256_FIXED_SIGNING)),
        ("ES384", ecdsa(&ECDSA_P384_SHA384_FIXED_SIGNING)),
        ("EdDSA", Ed25519KeyPair::from_pkcs8(der).ok().map(KeyPair::Ed25519)),
    ];
    readings.into_iter().find_map(|(algorithm, pair)| Some((algorithm, pair?)))
}

impl fmt::Debug for AssertionKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AssertionKey").finish_non_exhaustive()
    }
}
