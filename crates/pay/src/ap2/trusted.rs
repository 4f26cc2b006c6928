//! The keys and certificates that a merchant trusts to sign a user's mandates.

use base64::Engine as _;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD as BASE64_URL};
use duta_trust::{Jwk, JwkExt, JwkSet, Jws};
use rustls_pki_types::pem::PemObject;
use rustls_pki_types::{CertificateDer, TrustAnchor, UnixTime};
use webpki::{EndEntityCert, ExtendedKeyUsageValidator, KeyPurposeIdIter};

use crate::PayError;

const MAX_CERTIFICATES: usize = 5;
/// The bytes of a P-256 key's `SubjectPublicKeyInfo` that come before its point.
const P256_PREFIX: usize = 26;

/// The keys of users, of their agents' providers or of credential issuers. By default, no key is
/// trusted.
#[derive(Clone, Debug, Default)]
pub struct Trusted {
    keys: Vec<Jwk>,
    roots: Vec<TrustAnchor<'static>>,
}

impl Trusted {
    /// Trusts this key too.
    pub fn key(mut self, key: Jwk) -> Self {
        self.keys.push(key);
        self
    }

    /// Trusts what a file has: a JWK, a JWK set, or the PEM certificates that an `x5c` may lead to.
    pub fn file(mut self, text: &str) -> Result<Self, PayError> {
        let wrong = || PayError::new("it has no JWK, JWK set or PEM certificate");
        let before = self.keys.len() + self.roots.len();
        for root in CertificateDer::pem_slice_iter(text.as_bytes()) {
            let root = root.map_err(|_| wrong())?;
            self.roots
                .push(webpki::anchor_from_trusted_cert(&root).map_err(|_| wrong())?.to_owned());
        }
        self.keys.extend(JwkSet::read(text).keys);
        (self.keys.len() + self.roots.len() > before).then_some(self).ok_or_else(wrong)
    }

    /// The trusted key that has signed `jws`.
    pub(super) fn signer(&self, jws: &Jws<'_>) -> Option<Jwk> {
        let named = jws.header.get("kid").and_then(|it| it.as_str());
        // The key's id only decides which keys are tried first.
        let (likely, others): (Vec<_>, Vec<_>) =
            self.keys.iter().partition(|it| Some(it.id()) == named);
        let certified = self.certified(jws);
        let mut keys = certified.iter().chain(likely).chain(others);
        keys.find(|key| jws.is_signed_by(key)).map(Jwk::bare)
    }

    fn certified(&self, jws: &Jws<'_>) -> Option<Jwk> {
        let chain = jws.header.get("x5c")?.as_array().filter(|it| it.len() <= MAX_CERTIFICATES)?;
        // JWS encodes certificates in base64, but AP2's own SDK encodes them in base64url.
        let der = |text: &str| {
            let unpadded = text.trim_end_matches('=');
            BASE64_STANDARD.decode(text).or_else(|_| BASE64_URL.decode(unpadded)).ok()
        };
        let chain = chain.iter().map(|it| der(it.as_str()?).map(CertificateDer::from));
        let chain: Vec<_> = chain.collect::<Option<_>>()?;
        let (leaf, between) = chain.split_first()?;
        let leaf = EndEntityCert::try_from(leaf).ok()?;
        let (algorithms, now) = (webpki::ALL_VERIFICATION_ALGS, UnixTime::now());
        leaf.verify_for_usage(algorithms, &self.roots, between, now, AnyUse, None, None).ok()?;
        Jwk::p256(leaf.subject_public_key_info().get(P256_PREFIX..)?)
    }
}

/// AP2 has no key purpose of its own, so a root must be one that certifies only such signers.
struct AnyUse;

impl ExtendedKeyUsageValidator for AnyUse {
    fn validate(&self, _: KeyPurposeIdIter<'_, '_>) -> Result<(), webpki::Error> {
        Ok(())
    }
}
