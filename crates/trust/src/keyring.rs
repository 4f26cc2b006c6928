//! A server's own keys, as a document of keys by purpose. It is part of the stored format.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::{JwkSet, SigningKey};

/// Each former key adds a signature to every card, so their number is limited.
const MAX_FORMER: usize = 3;

/// What a key is for. Each purpose has its own key, so a signature is valid for one purpose only.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyPurpose {
    /// Signing cards.
    Card,
    /// Signing webhooks.
    Webhook,
    /// Signing the audit trail.
    Audit,
    /// Proving that the server is the endpoint that a DNS record names.
    Endpoint,
}

impl KeyPurpose {
    /// Every purpose.
    pub const ALL: [Self; 4] = [Self::Webhook, Self::Card, Self::Audit, Self::Endpoint];

    /// Its name in the document.
    pub fn name(self) -> &'static str {
        match self {
            Self::Card => "card",
            Self::Webhook => "webhook",
            Self::Audit => "audit",
            Self::Endpoint => "endpoint",
        }
    }
}

/// Where a running server finds its keyring.
pub trait KeyringSource: std::fmt::Debug + Send + Sync {
    /// The keys in force. It is the same `Arc` for as long as they are the same.
    fn keyring(&self) -> Arc<Keyring>;
}

/// The keys that a server signs with. It has one for every purpose, and keeps those of purposes
/// that only a later release knows.
#[derive(Clone, Debug)]
pub struct Keyring(BTreeMap<String, KeySeries>);

#[derive(Clone, Debug, Serialize, Deserialize)]
struct KeySeries {
    current: Arc<SigningKey>,
    /// The newest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    former: Vec<FormerKey>,
    /// The ids of all earlier keys, where what they signed is kept for longer than they are.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    retired: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct FormerKey {
    key: Arc<SigningKey>,
    /// The end of its overlap, in seconds since 1970.
    until: u64,
}

impl Keyring {
    /// New keys.
    pub fn generate() -> Self {
        Self::with_missing_keys(BTreeMap::new()).0
    }

    /// Reads a document, and says whether it lacked a key. If it did, store it again before use.
    pub fn decode(document: &[u8]) -> Option<(Self, bool)> {
        serde_json::from_slice(document).ok().map(Self::with_missing_keys)
    }

    /// The document, which holds the private keys.
    pub fn encode(&self) -> Vec<u8> {
        serde_json::to_vec_pretty(&self.0).expect("keys always serialise")
    }

    fn with_missing_keys(mut all: BTreeMap<String, KeySeries>) -> (Self, bool) {
        let before = all.len();
        for purpose in KeyPurpose::ALL {
            let fresh = || KeySeries {
                current: SigningKey::generate().into(),
                former: Vec::new(),
                retired: Vec::new(),
            };
            all.entry(purpose.name().to_owned()).or_insert_with(fresh);
        }
        let has_grown = all.len() > before;
        (Self(all), has_grown)
    }

    /// The newest key for `purpose`.
    pub fn current(&self, purpose: KeyPurpose) -> &Arc<SigningKey> {
        &self.0[purpose.name()].current
    }

    /// The keys that it replaced, and whose overlap had not ended at the last [`Self::at`].
    pub fn former(&self, purpose: KeyPurpose) -> impl Iterator<Item = &Arc<SigningKey>> {
        self.0[purpose.name()].former.iter().map(|former| &former.key)
    }

    /// The ids of all keys that have ever signed the audit trail, the newest first.
    pub fn audit_keys(&self) -> Vec<String> {
        let KeySeries { current, retired, .. } = &self.0[KeyPurpose::Audit.name()];
        [current.public().id().to_owned()].into_iter().chain(retired.iter().cloned()).collect()
    }

    /// The public keys.
    pub fn published(&self) -> JwkSet {
        let of = |purpose| [self.current(purpose)].into_iter().chain(self.former(purpose));
        let keys = KeyPurpose::ALL.into_iter().flat_map(of);
        JwkSet { keys: keys.map(|key| key.public().clone()).collect() }
    }

    /// Replaces every key. No older key stays in use for longer than `overlap`.
    pub fn rotate(&mut self, now: SystemTime, overlap: Duration) {
        let until = seconds(now).saturating_add(overlap.as_secs());
        for (purpose, series) in &mut self.0 {
            let key = std::mem::replace(&mut series.current, SigningKey::generate().into());
            if purpose == KeyPurpose::Audit.name() {
                series.retired.insert(0, key.public().id().to_owned());
            }
            series.former.insert(0, FormerKey { key, until });
            series.former.iter_mut().for_each(|former| former.until = former.until.min(until));
            series.former.retain(|former| former.until > seconds(now));
            series.former.truncate(MAX_FORMER);
        }
    }

    /// The keyring without the keys whose overlap has ended by `now`, if there are any.
    pub fn at(&self, now: SystemTime) -> Option<Self> {
        let lasts = |former: &FormerKey| former.until > seconds(now);
        if self.0.values().flat_map(|series| &series.former).all(lasts) {
            return None;
        }
        let mut later = self.clone();
        later.0.values_mut().for_each(|series| series.former.retain(lasts));
        Some(later)
    }
}

fn seconds(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs()
}
