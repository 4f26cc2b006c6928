//! Adding to an audit chain, the same way on every database.

use duta_engine::store::{Place, StoreError};
use duta_trust::audit::{AuditLink, Checkpoint, Gap, Hash};
use duta_trust::{KeyPurpose, Keyring};
use serde::{Deserialize, Serialize};

/// The chain of a lone server, and of operators' commands.
pub(crate) const OWN_CHAIN: u16 = 0;
/// How many links one step of a purge takes.
pub(crate) const PURGE_BATCH: i64 = 256;

/// How many links one read returns, at most.
pub(crate) const MAX_PAGE: usize = 2000;

/// The last link of a chain, if it has any.
pub(crate) type Tip = Option<(Place, Checkpoint)>;

/// The last link that a chain was seen to have. A store that lacks it has lost commits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct ChainEnd {
    pub(crate) place: u64,
    pub(crate) number: u64,
    pub(crate) hash: Hash,
}

impl ChainEnd {
    pub(crate) fn of_tip(tip: &Tip) -> Option<Self> {
        let (place, last) = tip.as_ref()?;
        Some(Self { place: place.0, number: last.number, hash: last.hash() })
    }

    pub(crate) fn chain(&self) -> u16 {
        Place(self.place).chain()
    }

    /// What is lost, where `nearest` is the chain's last link up to this place, or else the later
    /// one that a purge has left.
    pub(crate) fn gap_after(&self, nearest: Tip) -> Option<Gap> {
        nearest.as_ref().is_none_or(|(place, _)| place.0 < self.place).then(|| Gap {
            chain: self.chain(),
            first: nearest.as_ref().map_or(1, |(_, kept)| kept.number + 1).min(self.number),
            last: self.number,
            after: nearest.as_ref().map(|(_, kept)| kept.time),
            until: Place(self.place).time(),
            hashes: vec![self.hash],
            next: None,
        })
    }
}

/// The link that follows `tip`.
pub(crate) fn extend(
    tip: &Tip,
    chain: u16,
    records: Vec<u8>,
    keys: &Keyring,
) -> (Place, AuditLink) {
    let place = Place::next(tip.as_ref().map(|(place, _)| *place), chain);
    let last = tip.as_ref().map(|(_, checkpoint)| checkpoint);
    (place, AuditLink::after(last, chain, place.time(), records, keys.current(KeyPurpose::Audit)))
}

/// A link's columns, but for its records. Its chain and time are in its place.
pub(crate) type Columns = (i64, i64, Vec<u8>, Vec<u8>, String, String);

pub(crate) fn checkpoint(
    (place, number, previous, digest, key, signature): Columns,
) -> Result<(Place, Checkpoint), StoreError> {
    let (place, number) = (Place(place.cast_unsigned()), number.cast_unsigned());
    let damaged = |_| StoreError(format!("the audit link of {} is damaged", place.time()));
    let hash = |bytes: Vec<u8>| bytes.try_into().map(Hash).map_err(damaged);
    let (chain, time, previous, digest) =
        (place.chain(), place.time(), hash(previous)?, hash(digest)?);
    Ok((place, Checkpoint { chain, number, time, previous, digest, key, signature }))
}
