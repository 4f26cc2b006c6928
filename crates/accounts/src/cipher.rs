//! Encrypts what is stored of an account, with AES-256-GCM.

use std::fmt;

use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use aws_lc_rs::hkdf::{HKDF_SHA256, Salt};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::AccountError;

/// A key is not stretched as a password would be, so it must be long and random.
const MIN_KEY_CHARS: usize = 32;

/// The operator's keys. The first encrypts, and each of them decrypts.
pub struct EncryptionKeys(Vec<EncryptionKey>);

struct EncryptionKey {
    /// Tells this key from others, and says nothing of it.
    id: String,
    aead: LessSafeKey,
}

/// An encrypted value. A change here is a change of the stored format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Encrypted {
    key: String,
    /// The nonce, the ciphertext and the tag, in Base64.
    data: String,
}

impl EncryptionKeys {
    /// Derives a key from each text. The error says what is wrong with them.
    pub fn new(texts: &[String]) -> Result<Self, String> {
        let keys = texts.iter().map(|text| text.trim());
        if texts.is_empty() || keys.clone().any(|text| text.chars().count() < MIN_KEY_CHARS) {
            return Err(format!(
                "accounts' tokens are stored encrypted, so `encryption_key` must be a random text of \
                 at least {MIN_KEY_CHARS} characters. Make one with `openssl rand -base64 32`, and \
                 keep it apart from the store and its backups"
            ));
        }
        Ok(Self(keys.map(EncryptionKey::derive).collect()))
    }

    /// Encrypts `value` for the document with the key `place`. It cannot be moved to another.
    pub(crate) fn encrypt(&self, place: &str, value: &impl Serialize) -> Encrypted {
        let (key, nonce) = (&self.0[0], rand::random::<[u8; NONCE_LEN]>());
        let mut bytes = serde_json::to_vec(value).expect("strings always serialise");
        key.aead
            .seal_in_place_append_tag(Nonce::from(&nonce), Aad::from(place), &mut bytes)
            .expect("the value is far below the cipher's limit");
        Encrypted { key: key.id.clone(), data: BASE64_STANDARD.encode([&nonce, &*bytes].concat()) }
    }

    pub(crate) fn decrypt<T: DeserializeOwned>(
        &self,
        place: &str,
        encrypted: &Encrypted,
    ) -> Result<T, AccountError> {
        let decrypted = || {
            let key = self.0.iter().find(|key| key.id == encrypted.key)?;
            let mut bytes = BASE64_STANDARD.decode(&encrypted.data).ok()?;
            let (nonce, rest) = bytes.split_first_chunk_mut::<NONCE_LEN>()?;
            let plain = key.aead.open_in_place(Nonce::from(&*nonce), Aad::from(place), rest);
            serde_json::from_slice(plain.ok()?).ok()
        };
        decrypted().ok_or(AccountError::WrongKey)
    }

    pub(crate) fn has_key_of(&self, encrypted: &Encrypted) -> bool {
        self.0.iter().any(|key| key.id == encrypted.key)
    }

    /// Whether `encrypted` is under the key that encrypts now.
    pub(crate) fn is_current(&self, encrypted: &Encrypted) -> bool {
        self.0[0].id == encrypted.key
    }
}

impl EncryptionKey {
    fn derive(text: &str) -> Self {
        let secret = Salt::new(HKDF_SHA256, b"duta accounts").extract(text.as_bytes());
        let expand = |purpose: &[u8]| {
            let mut bytes = [0; 32];
            let filled = secret.expand(&[purpose], HKDF_SHA256).and_then(|it| it.fill(&mut bytes));
            filled.map(|()| bytes).expect("this is the length of one hash")
        };
        let key = UnboundKey::new(&AES_256_GCM, &expand(b"key")).expect("it has 256 bits");
        Self { id: hex::encode(&expand(b"id")[..8]), aead: LessSafeKey::new(key) }
    }
}

impl fmt::Debug for EncryptionKeys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EncryptionKeys").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn keys(letters: &str) -> EncryptionKeys {
        EncryptionKeys::new(&Vec::from_iter(letters.chars().map(|it| it.to_string().repeat(32))))
            .unwrap()
    }

    #[test]
    fn a_value_opens_only_with_its_key_and_in_its_own_place() {
        let encrypted = keys("a").encrypt("accounts/acme", &"token");
        let open = |keys: EncryptionKeys, place| keys.decrypt::<String>(place, &encrypted).ok();
        assert_eq!(open(keys("ba"), "accounts/acme").as_deref(), Some("token"));
        assert_eq!(open(keys("b"), "accounts/acme"), None);
        assert_eq!(open(keys("a"), "accounts/globex"), None);
    }
}
