//! Public keys, as JSON Web Keys (RFC 7517), and checking JWS signatures with them.
//!
//! This does not use `jsonwebtoken`. Its version 12 cannot even parse a header whose algorithm is
//! `ES512` or `Ed25519`, and it refuses a key in padded base64. Tokens and cards may have all three.

use aws_lc_rs::signature::{
    self as algorithms, RsaParameters, RsaPublicKeyComponents, UnparsedPublicKey,
    VerificationAlgorithm,
};
use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use serde::{Deserialize, Deserializer, Serialize};
use sha2::{Digest, Sha256};

/// A public key. One of a type that is not known verifies nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Jwk {
    kty: String,
    #[serde(deserialize_with = "or_empty", skip_serializing_if = "String::is_empty")]
    crv: String,
    #[serde(deserialize_with = "or_empty", skip_serializing_if = "String::is_empty")]
    x: String,
    #[serde(deserialize_with = "or_empty", skip_serializing_if = "String::is_empty")]
    y: String,
    #[serde(deserialize_with = "or_empty", skip_serializing_if = "String::is_empty")]
    n: String,
    #[serde(deserialize_with = "or_empty", skip_serializing_if = "String::is_empty")]
    e: String,
    #[serde(deserialize_with = "or_empty", skip_serializing_if = "String::is_empty")]
    kid: String,
    #[serde(deserialize_with = "or_empty", skip_serializing_if = "String::is_empty")]
    alg: String,
    #[serde(
        rename = "use",
        deserialize_with = "or_empty",
        skip_serializing_if = "String::is_empty"
    )]
    usage: String,
}

/// Some libraries write `null` for the members of other types of key.
fn or_empty<'de, D: Deserializer<'de>>(member: D) -> Result<String, D::Error> {
    Option::deserialize(member).map(Option::unwrap_or_default)
}

/// The document at `/.well-known/jwks.json`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct JwkSet {
    /// The keys.
    pub keys: Vec<Jwk>,
}

/// A JWS algorithm, with the curve that its key must be on.
enum JwsAlgorithm {
    Edwards,
    Ecdsa(&'static str, &'static dyn VerificationAlgorithm),
    Rsa(&'static RsaParameters),
}

impl JwsAlgorithm {
    /// `none` and HMACs are left out, since anyone who can verify such a signature can forge one.
    fn named(name: &str) -> Option<Self> {
        Some(match name {
            "EdDSA" | "Ed25519" => Self::Edwards,
            "ES256" => Self::Ecdsa("P-256", &algorithms::ECDSA_P256_SHA256_FIXED),
            "ES384" => Self::Ecdsa("P-384", &algorithms::ECDSA_P384_SHA384_FIXED),
            "ES512" => Self::Ecdsa("P-521", &algorithms::ECDSA_P521_SHA512_FIXED),
            "RS256" => Self::Rsa(&algorithms::RSA_PKCS1_2048_8192_SHA256),
            "RS384" => Self::Rsa(&algorithms::RSA_PKCS1_2048_8192_SHA384),
            "RS512" => Self::Rsa(&algorithms::RSA_PKCS1_2048_8192_SHA512),
            "PS256" => Self::Rsa(&algorithms::RSA_PSS_2048_8192_SHA256),
            "PS384" => Self::Rsa(&algorithms::RSA_PSS_2048_8192_SHA384),
            "PS512" => Self::Rsa(&algorithms::RSA_PSS_2048_8192_SHA512),
            _ => return None,
        })
    }
}

impl Jwk {
    /// An Ed25519 key, whose id is its thumbprint.
    pub(crate) fn ed25519(public: &[u8]) -> Self {
        let (kty, crv, x) = ("OKP".to_owned(), "Ed25519".to_owned(), BASE64.encode(public));
        let bare = Self { kty, crv, x, ..Self::default() };
        Self { kid: bare.thumbprint(), alg: "EdDSA".to_owned(), usage: "sig".to_owned(), ..bare }
    }

    /// Its `kid`, which its owner chose.
    pub fn id(&self) -> &str {
        &self.kid
    }

    /// The algorithm that it says it is for, which may be none.
    pub(crate) fn algorithm(&self) -> &str {
        &self.alg
    }

    /// Its SHA-256 thumbprint (RFC 7638), which no other key can claim.
    pub fn thumbprint(&self) -> String {
        let members = serde_json_canonicalizer::to_vec(&self.bare());
        BASE64.encode(Sha256::digest(members.expect("strings always serialise")))
    }

    pub(crate) fn supports_algorithm(algorithm: &str) -> bool {
        JwsAlgorithm::named(algorithm).is_some()
    }

    /// A key that states its algorithm decides how it is used (RFC 8725 §3.1).
    pub(crate) fn is_meant_for(&self, algorithm: &str) -> bool {
        let is_edwards = |name| matches!(JwsAlgorithm::named(name), Some(JwsAlgorithm::Edwards));
        ["", algorithm].contains(&&*self.alg) || is_edwards(&self.alg) && is_edwards(algorithm)
    }

    /// Whether it is an RSA key of fewer than 2,048 bits, which verifies nothing.
    pub(crate) fn is_short(&self) -> bool {
        self.kty == "RSA" && self.n.len() * 6 < 2048
    }

    /// Whether it is an Ed25519 key that made `signature`.
    pub(crate) fn verifies(&self, message: &[u8], signature: &[u8]) -> bool {
        self.verifies_as("EdDSA", message, signature)
    }

    pub(crate) fn verifies_as(&self, algorithm: &str, message: &[u8], signature: &[u8]) -> bool {
        if !matches!(&*self.usage, "" | "sig") {
            return false;
        }
        let [x, y, n, e] = [&self.x, &self.y, &self.n, &self.e]
            .map(|text| BASE64.decode(text.trim_end_matches('=')).unwrap_or_default());
        let outcome = match (JwsAlgorithm::named(algorithm), &*self.kty) {
            (Some(JwsAlgorithm::Edwards), "OKP") if self.crv == "Ed25519" => {
                UnparsedPublicKey::new(&algorithms::ED25519, x).verify(message, signature)
            }
            (Some(JwsAlgorithm::Ecdsa(curve, algorithm)), "EC") if self.crv == curve => {
                // SEC 1's form of an uncompressed point.
                let point = [vec![4], x, y].concat();
                UnparsedPublicKey::new(algorithm, point).verify(message, signature)
            }
            (Some(JwsAlgorithm::Rsa(padding)), "RSA") => {
                // Java's integers have a byte for the sign (RFC 7518 §6.3.1.1).
                let n = n.strip_prefix(&[0]).unwrap_or(&n);
                RsaPublicKeyComponents { n, e: &e }.verify(padding, message, signature)
            }
            _ => return false,
        };
        outcome.is_ok()
    }
}

/// Internal methods of [`Jwk`]. The `duta` crate does not export them.
pub trait JwkExt: Sized {
    /// The P-256 key at this point, in SEC 1's uncompressed form. Its id is its thumbprint.
    fn p256(point: &[u8]) -> Option<Self>;

    /// The Ed25519 key that has this `x`.
    fn from_ed25519_x(x: &str) -> Option<Self>;

    /// The key itself, if it is an Ed25519 one.
    fn x(&self) -> &str;

    /// The key itself, without what its owner says about it.
    fn bare(&self) -> Self;

    /// Whether it is of a type that can verify a signature.
    fn is_public_key(&self) -> bool;

    /// Whether `text` has the form of a thumbprint.
    fn is_thumbprint(text: &str) -> bool;
}

impl JwkExt for Jwk {
    fn p256(point: &[u8]) -> Option<Self> {
        let (x, y) = point.strip_prefix(&[4]).filter(|rest| rest.len() == 64)?.split_at(32);
        let (kty, crv, x, y) = ("EC".into(), "P-256".into(), BASE64.encode(x), BASE64.encode(y));
        let bare = Self { kty, crv, x, y, ..Self::default() };
        Some(Self { kid: bare.thumbprint(), ..bare })
    }

    fn from_ed25519_x(x: &str) -> Option<Self> {
        let public = BASE64.decode(x).ok()?;
        (public.len() == 32).then(|| Self::ed25519(&public))
    }

    fn x(&self) -> &str {
        &self.x
    }

    fn bare(&self) -> Self {
        let Self { kty, crv, x, y, n, e, .. } = self.clone();
        match &*kty {
            "RSA" => Self { kty, n, e, ..Self::default() },
            "EC" => Self { kty, crv, x, y, ..Self::default() },
            _ => Self { kty, crv, x, ..Self::default() },
        }
    }

    fn is_public_key(&self) -> bool {
        matches!(&*self.kty, "RSA" | "EC" | "OKP")
    }

    fn is_thumbprint(text: &str) -> bool {
        BASE64.decode(text).is_ok_and(|digest| digest.len() == Sha256::output_size())
    }
}

impl JwkSet {
    /// The public keys in a set or in a lone JWK. Any other text has none.
    pub fn read(text: &str) -> Self {
        let set = serde_json::from_str(text).map(|set: Self| set.keys);
        let keys = set.or_else(|_| serde_json::from_str(text).map(|key| vec![key]));
        Self { keys: keys.into_iter().flatten().filter(Jwk::is_public_key).collect() }
    }

    /// The key with this `kid`.
    pub fn find(&self, id: &str) -> Option<&Jwk> {
        self.keys.iter().find(|key| key.kid == id)
    }
}
