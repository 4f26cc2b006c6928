//! Adding to an audit chain, the same way on every database.

use duta_engine::store::{AuditPosition, StoreError};
use duta_trust::audit::{AuditLink, Checkpoint, Gap, Hash};
use duta_trust::{KeyPurpose, Keyring};
use serde::{Deserialize, Serialize};

/// The number of the chain that a lone server and operators' commands write to.
pub(crate) const OWN_CHAIN: u16 = 0;
/// How many links one step of a purge takes.
pub(crate) const PURGE_BATCH: i64 = 256;

/// How many links one read returns, at most.
pub(crate) const MAX_LINKS_PER_READ: usize = 2000;

/// The last link of a chain, if it has any.
pub(crate) type ChainTip = Option<(AuditPosition, Checkpoint)>;

/// The last link that a chain was seen to have. A store that lacks it has lost commits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct ChainEnd {
    #[serde(rename = "place")]
    pub(crate) position: u64,
    pub(crate) number: u64,
    pub(crate) hash: Hash,
}

impl ChainEnd {
    pub(crate) fn of_tip(tip: &ChainTip) -> Option<Self> {
        let (position, last) = tip.as_ref()?;
        Some(Self { position: position.0, number: last.number, hash: last.hash() })
    }

    pub(crate) fn chain(&self) -> u16 {
        AuditPosition(self.position).chain()
    }

    /// The links that are missing, if any. `nearest` is the chain's last link up to this position,
    /// or else the later checkpoint that a purge has left.
    pub(crate) fn gap_after(&self, nearest: ChainTip) -> Option<Gap> {
        nearest.as_ref().is_none_or(|(position, _)| position.0 < self.position).then(|| Gap {
            chain: self.chain(),
            first: nearest.as_ref().map_or(1, |(_, kept)| kept.number + 1).min(self.number),
            last: self.number,
            after: nearest.as_ref().map(|(_, kept)| kept.time),
            until: AuditPosition(self.position).time(),
            hashes: vec![self.hash],
            next: None,
        })
    }
}

/// Signs `records` into the link that follows `tip`.
pub(crate) fn extend(
    tip: &ChainTip,
    chain: u16,
    records: Vec<u8>,
    keys: &Keyring,
) -> (AuditPosition, AuditLink) {
    let position = AuditPosition::next(tip.as_ref().map(|(position, _)| *position), chain);
    let last = tip.as_ref().map(|(_, checkpoint)| checkpoint);
    let key = keys.current(KeyPurpose::Audit);
    (position, AuditLink::after(last, chain, position.time(), records, key))
}

/// A link's columns without its records: position, number, previous hash, digest, key and
/// signature. Its chain and time are part of its position.
pub(crate) type CheckpointColumns = (i64, i64, Vec<u8>, Vec<u8>, String, String);

pub(crate) fn checkpoint(
    (position, number, previous, digest, key, signature): CheckpointColumns,
) -> Result<(AuditPosition, Checkpoint), StoreError> {
    let (position, number) = (AuditPosition(position.cast_unsigned()), number.cast_unsigned());
    let damaged = |_| StoreError(format!("the audit link of {} is damaged", position.time()));
    let hash = |bytes: Vec<u8>| bytes.try_into().map(Hash).map_err(damaged);
    let (chain, time, previous, digest) =
        (position.chain(), position.time(), hash(previous)?, hash(digest)?);
    Ok((position, Checkpoint { chain, number, time, previous, digest, key, signature }))
}
