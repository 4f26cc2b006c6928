//! API keys. Only their digests are kept.

use std::collections::HashMap;
use std::fmt;

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use duta_engine::Caller;
use duta_engine::ext::*;
use sha2::{Digest, Sha256};

use crate::SettingsError;

pub(crate) const KEY_HEADER: &str = "X-API-Key";

/// A key that signs a caller in. It is sent as `X-API-Key`, as a bearer token, or by Basic.
#[derive(Clone)]
pub struct ApiKey {
    caller: String,
    /// `None` for a key that no header could carry.
    digest: Option<[u8; 32]>,
    scopes: Vec<String>,
}

impl ApiKey {
    /// A key of fewer bytes than this counts as one that could be guessed.
    #[doc(hidden)]
    pub const LONG: usize = 16;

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

    /// Checks the key by itself, and returns its digest.
    #[doc(hidden)]
    pub fn check(&self) -> Result<[u8; 32], SettingsError> {
        // The name goes into a header and an environment variable.
        let plain = |c: char| c.is_ascii_alphanumeric() || ".@+-_".contains(c);
        if !(1..=128).contains(&self.caller.len()) || !self.caller.chars().all(plain) {
            return Err(self.refuse("a caller's name is up to 128 letters, digits and `.@+-_`"));
        }
        self.digest
            .ok_or_else(|| self.refuse("it is empty, or has a line break or a space at one end"))
    }

    fn refuse(&self, reason: &'static str) -> SettingsError {
        SettingsError::ApiKey { caller: self.caller.clone(), reason }
    }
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
pub(super) struct Keys(HashMap<[u8; 32], Caller>);

impl Keys {
    pub(super) fn new(keys: Vec<ApiKey>) -> Result<Self, SettingsError> {
        let mut callers = HashMap::new();
        for key in keys {
            if callers
                .insert(key.check()?, Caller::with_key(&key.caller, key.scopes.clone()))
                .is_some()
            {
                return Err(key.refuse("the same key is listed twice"));
            }
        }
        Ok(Self(callers))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn holders(&self) -> impl Iterator<Item = &Caller> {
        self.0.values()
    }

    /// The caller whose key has this digest, unless it goes by another name than the one stated.
    pub(super) fn holder(&self, digest: &[u8; 32], name: Option<&[u8]>) -> Option<&Caller> {
        let own_name =
            |caller: &Caller, name| caller.name().as_bytes().strip_prefix(b"key:") == Some(name);
        self.0.get(digest).filter(|caller| name.is_none_or(|name| own_name(caller, name)))
    }
}
