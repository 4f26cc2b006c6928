//! The records of one commit, under their signed checkpoint.

use std::fmt;

use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use duta_types::Timestamp;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use sha2::{Digest, Sha256};

use crate::{Jwk, JwkExt, SigningKey};

/// A SHA-256 hash, which is written in hex.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Hash(pub [u8; 32]);

/// What a writer signs for each commit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Checkpoint {
    /// The writer's number.
    pub chain: u16,
    /// Its place in the chain, from 1.
    pub number: u64,
    /// When it was made, to the millisecond.
    pub time: Timestamp,
    /// The hash of the previous checkpoint, or zeros.
    pub previous: Hash,
    /// The hash of its records' hashes, so that any of them can be withheld.
    pub digest: Hash,
    /// The `x` of the Ed25519 key that signed it.
    pub key: String,
    /// In base64url.
    pub signature: String,
}

/// The records of one commit. A link that was purged has none.
#[derive(Clone, Debug, PartialEq)]
pub struct AuditLink {
    /// The signed checkpoint that covers the records.
    pub checkpoint: Checkpoint,
    /// The records, one on each line.
    pub records: Vec<u8>,
}

impl AuditLink {
    /// Puts `records` at the end of `chain`, whose last checkpoint is `last`.
    pub fn after(
        last: Option<&Checkpoint>,
        chain: u16,
        time: Timestamp,
        records: Vec<u8>,
        key: &SigningKey,
    ) -> Self {
        let mut checkpoint = Checkpoint {
            chain,
            number: last.map_or(1, |last| last.number + 1),
            time,
            previous: last.map(Checkpoint::hash).unwrap_or_default(),
            digest: Hash::of_all(lines(&records).map(Hash::of)),
            key: key.public().x().to_owned(),
            signature: String::new(),
        };
        checkpoint.signature = sign(key, &checkpoint.statement());
        Self { checkpoint, records }
    }

    /// Whether its checkpoint is as it was signed, and its records are those that it vouches for.
    pub fn is_intact(&self) -> bool {
        let is_purged = self.records.is_empty();
        self.checkpoint.signer().is_some()
            && (is_purged || Hash::of_all(self.lines().map(Hash::of)) == self.checkpoint.digest)
    }

    /// Its records, without their line ends.
    pub fn lines(&self) -> impl Iterator<Item = &[u8]> {
        lines(&self.records)
    }
}

pub(super) fn lines(records: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut start = 0;
    let ends = memchr::memchr_iter(b'\n', records).chain([records.len()]);
    let lines = ends.map(move |end| &records[std::mem::replace(&mut start, end + 1)..end]);
    lines.filter(|line| !line.is_empty())
}

impl Checkpoint {
    /// The hash that the next checkpoint names it by, which therefore covers its whole chain so far.
    pub fn hash(&self) -> Hash {
        Hash::of(self.statement().as_bytes())
    }

    /// The id of the key that it names, if that key made its signature.
    pub fn signer(&self) -> Option<String> {
        signer(&self.key, &self.statement(), &self.signature)
    }

    fn statement(&self) -> String {
        let Self { chain, number, time, previous, digest, key, .. } = self;
        format!("duta-audit-checkpoint {chain} {number} {time} {previous} {digest} {key}")
    }
}

pub(super) fn sign(key: &SigningKey, statement: &str) -> String {
    BASE64.encode(key.sign(statement.as_bytes()))
}

/// The id of the key with this `x`, if it made `signature`.
pub(super) fn signer(x: &str, statement: &str, signature: &str) -> Option<String> {
    let (key, signature) = (Jwk::from_ed25519_x(x)?, BASE64.decode(signature).ok()?);
    key.verifies(statement.as_bytes(), &signature).then(|| key.id().to_owned())
}

impl Hash {
    pub(super) fn of(bytes: &[u8]) -> Self {
        Self(Sha256::digest(bytes).into())
    }

    pub(super) fn of_all(hashes: impl IntoIterator<Item = Self>) -> Self {
        let all = hashes.into_iter().fold(Sha256::new(), |all, hash| all.chain_update(hash.0));
        Self(all.finalize().into())
    }
}

impl fmt::Display for Hash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

impl Serialize for Hash {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl std::str::FromStr for Hash {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        hex::FromHex::from_hex(text).map(Self).map_err(|_| "a hash is 64 hex digits")
    }
}

impl<'de> Deserialize<'de> for Hash {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}
