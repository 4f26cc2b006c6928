//! API keys. Only their digests are kept.

use std::collections::HashMap;
use std::fmt;

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use duta_engine::Caller;
use duta_engine::ext::*;
use sha2::{Digest, Sha256};

use super::header::{HeaderSecret, SecretDigest};
use super::{SignInMethod, covers};
use crate::SettingsError;
use crate::name::is_plain_name;

pub(crate) const KEY_HEADER: &str = "X-API-Key";
/// A key of fewer bytes than this counts as one that could be guessed.
pub const LONG_KEY_BYTES: usize = 16;

/// A key that signs a caller in. It is sent as `X-API-Key`, as a bearer token, or by Basic.
#[derive(Clone)]
pub struct ApiKey {
    caller: String,
    /// `None` for a key that no header could carry.
    digest: Option<[u8; 32]>,
    scopes: Vec<String>,
}

impl ApiKey {
    /// The key `key`, for the caller named `caller`. A caller may have several.
    pub fn new(caller: impl Into<String>, key: &str) -> Self {
        let sendable = !key.is_empty() && key.trim() == key && !key.contains(char::is_control);
        let digest = sendable.then(|| Sha256::digest(key).into());
        Self { caller: caller.into(), digest, scopes: Vec::new() }
    }

    /// The key whose SHA-256 digest is `digest`.
    pub fn from_sha256(caller: impl Into<String>, digest: [u8; 32]) -> Self {
        Self { caller: caller.into(), digest: Some(digest), scopes: Vec::new() }
    }

    /// Makes the text of a new key, with 256 random bits.
    pub fn generate() -> String {
        format!("duta_{}", URL_SAFE_NO_PAD.encode(rand::random::<[u8; 32]>()))
    }

    /// Grants these scopes.
    pub fn scopes(self, scopes: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { scopes: scopes.into_iter().map(Into::into).collect(), ..self }
    }

    fn refuse(&self, reason: &'static str) -> SettingsError {
        SettingsError::ApiKey { caller: self.caller.clone(), reason }
    }
}

/// Checks a key by itself, and returns its digest.
pub fn check_api_key(key: &ApiKey) -> Result<[u8; 32], SettingsError> {
    if !is_plain_name(&key.caller) {
        return Err(key.refuse("a caller's name is up to 128 letters, digits and `.@+-_`"));
    }
    key.digest.ok_or_else(|| key.refuse("it is empty, or has a line break or a space at one end"))
}

impl fmt::Debug for ApiKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { caller, scopes, .. } = self;
        f.debug_struct("ApiKey")
            .field("caller", caller)
            .field("scopes", scopes)
            .finish_non_exhaustive()
    }
}

/// Callers by the digest of their key.
pub(super) struct ApiKeys(HashMap<SecretDigest, Caller>);

impl ApiKeys {
    pub(super) fn new(keys: Vec<ApiKey>) -> Result<Self, SettingsError> {
        let mut callers = HashMap::new();
        for key in keys {
            let caller = Caller::with_key(&key.caller, key.scopes.clone());
            if callers.insert(check_api_key(&key)?, caller).is_some() {
                return Err(key.refuse("the same key is listed twice"));
            }
        }
        Ok(Self(callers))
    }

    pub(super) fn contains(&self, digest: &SecretDigest) -> bool {
        self.0.contains_key(digest)
    }

    /// The caller who has this key, unless Basic authentication states another caller's name.
    pub(super) fn caller(&self, secret: &HeaderSecret) -> Option<&Caller> {
        let caller = self.0.get(&secret.digest)?;
        let is_own = |name| caller.name().as_bytes().strip_prefix(b"key:") == Some(name);
        secret.name.as_deref().is_none_or(is_own).then_some(caller)
    }
}

impl SignInMethod for ApiKeys {
    fn is_enabled(&self) -> bool {
        !self.0.is_empty()
    }

    fn hint(&self) -> String {
        "an API key as X-API-Key, or as a bearer token".to_owned()
    }

    fn still_accepts(&self, caller: &Caller) -> bool {
        self.0.values().any(|listed| covers(listed, caller))
    }
}
