//! Checking an export, a line at a time.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;

use duta_types::Timestamp;
use sha2::{Digest, Sha256};

use super::erased::ErasedRecord;
use super::export::{ExportLine, FORMAT, seal_statement};
use super::gap::LOSE_AUDIT;
use super::link::signer;
use super::record::{RecordFields, is_record};
use super::{AuditFilter, AuditLink, Checkpoint, Gap, Hash, LossReason, PURGE, UNAUDITED};

/// Why an export proves nothing.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct AuditError(pub(super) String);

/// What an export has been found to prove.
#[derive(Debug, Default)]
pub struct VerifiedExport {
    /// How many records it has.
    pub records: u64,
    /// How many more records have been erased, each under the server's signature.
    pub erased: u64,
    /// How many checkpoints it has.
    pub checkpoints: u64,
    /// The last checkpoint of each chain.
    pub chains: BTreeMap<u16, Checkpoint>,
    /// The filter that it was exported with.
    pub filter: AuditFilter,
    /// The time before which records were purged, if any were.
    pub purged_before: Option<Timestamp>,
    /// When a server last started with the trail switched off, if one did.
    pub unaudited: Option<Timestamp>,
    /// The links that it says were lost.
    pub gaps: Vec<(Gap, LossReason)>,
    /// The hashes that were expected, and whose checkpoints it says were lost in a failover.
    pub lost_checkpoints: Vec<Hash>,
    /// The id of the key that sealed it.
    pub key: String,
}

/// Takes an export's lines, and says what they prove.
#[derive(Default)]
pub struct ExportVerifier {
    pins: Vec<String>,
    /// The hashes of checkpoints that are yet to come.
    expected: Vec<Hash>,
    /// The keys that the opening names, once it has come.
    listed_keys: Option<BTreeSet<String>>,
    read: Sha256,
    /// The hashes of the records since the last checkpoint.
    pending: Vec<Hash>,
    /// The latest checkpoint that has no records.
    emptied: Option<Checkpoint>,
    /// Where links are missing that no record has accounted for yet: the number of the first, and
    /// the checkpoint that follows the last.
    holes: Vec<(u64, Checkpoint)>,
    proof: VerifiedExport,
}

impl ExportVerifier {
    /// If there are `pins`, the seal must be by a key with one of these ids. There must be a
    /// checkpoint with each of the `expected` hashes.
    pub fn new(pins: Vec<String>, expected: Vec<Hash>) -> Self {
        Self { pins, expected, ..Self::default() }
    }

    pub(super) fn take_link(&mut self, link: &AuditLink) -> Result<(), AuditError> {
        link.lines().for_each(|line| self.record(line));
        self.link(link.checkpoint.clone(), Vec::new()).map_err(AuditError)
    }

    /// Ends the check of a store's own links. Only the last of each chain has its signature checked,
    /// which is enough for their records.
    pub(super) fn finish_links(self) -> Result<VerifiedExport, AuditError> {
        for last in self.proof.chains.values() {
            self.check_signer(last).map_err(AuditError)?;
        }
        self.final_checks()
    }

    /// Takes the next line, without its end.
    pub fn take(&mut self, line: &[u8]) -> Result<(), AuditError> {
        let is_record = is_record(line);
        let parsed = if is_record { None } else { serde_json::from_slice(line).ok() };
        match (parsed, self.listed_keys.is_some()) {
            _ if !self.proof.key.is_empty() => Err("something follows the seal".to_owned()),
            (Some(ExportLine::Export { format: FORMAT, filter, keys, .. }), false) => {
                (self.proof.filter, self.listed_keys) = (filter, Some(BTreeSet::from_iter(keys)));
                Ok(())
            }
            (Some(ExportLine::Export { format, .. }), false) => {
                Err(format!("it has format {format}, and this release reads {FORMAT}"))
            }
            (_, false) => Err("it does not open as `duta audit export` writes".to_owned()),
            (Some(ExportLine::Checkpoint { checkpoint, withheld }), _) => {
                self.check_signer(&checkpoint).and_then(|()| self.link(checkpoint, withheld))
            }
            (Some(ExportLine::Seal { digest, key, signature }), _) => {
                self.seal(digest, &key, &signature)
            }
            _ if is_record => {
                self.record(line);
                Ok(())
            }
            _ => Err("a line is not as `duta audit export` writes it".to_owned()),
        }
        .map_err(AuditError)?;
        self.read.update(line);
        self.read.update(b"\n");
        Ok(())
    }

    /// Checks what only the whole export can show, and returns what it proves.
    pub fn finish(self) -> Result<VerifiedExport, AuditError> {
        if self.proof.key.is_empty() {
            return Err(AuditError("it has no seal, so its end is missing".to_owned()));
        }
        self.final_checks()
    }

    fn final_checks(mut self) -> Result<VerifiedExport, AuditError> {
        self.check_holes().map_err(AuditError)?;
        let gaps = &self.proof.gaps;
        let failovers = || gaps.iter().filter(|(_, reason)| *reason == LossReason::Failover);
        let is_accounted_for = |hash| failovers().any(|(gap, _)| gap.hashes.contains(hash));
        if let Some(hash) = self.expected.iter().find(|hash| !is_accounted_for(*hash)) {
            let or_lost = if gaps.is_empty() { "" } else { ", or lost in a gap that it records" };
            return Err(AuditError(format!(
                "it has no checkpoint {hash}: that was cut, or purged since{or_lost}"
            )));
        }
        self.proof.lost_checkpoints = take(&mut self.expected);
        let is_purged = |emptied: &Checkpoint| Some(emptied.time) < self.proof.purged_before;
        match self.emptied.as_ref().filter(|emptied| !is_purged(emptied)) {
            Some(emptied) => Err(AuditError(format!(
                "the records up to {} are gone, and no purge accounts for them",
                describe(emptied)
            ))),
            None => Ok(self.proof),
        }
    }

    fn record(&mut self, line: &[u8]) {
        // An erased record that no key of the server's has signed counts as a record that was changed.
        let is_signed = |record: &ErasedRecord| record.signer().is_some_and(|key| self.knows(&key));
        if let Some(record) = ErasedRecord::read(line).filter(is_signed) {
            self.pending.push(record.erased);
            self.proof.erased += 1;
            return;
        }
        self.pending.push(Hash::of(line));
        self.proof.records += 1;
        let fields: RecordFields<'_> = serde_json::from_slice(line).unwrap_or_default();
        if fields.operation == PURGE {
            self.proof.purged_before = self.proof.purged_before.max(fields.before);
        } else if fields.operation == UNAUDITED {
            self.proof.unaudited = Some(fields.time);
        } else if let Some(gap) = fields.gap.filter(|_| fields.operation == LOSE_AUDIT) {
            self.holes.retain(|(first, next)| {
                (gap.chain, gap.first, gap.last, gap.next)
                    != (next.chain, *first, next.number - 1, Some(next.hash()))
            });
            if !self.proof.gaps.iter_mut().any(|(known, _)| known.merge(&gap)) {
                self.proof.gaps.push((gap, LossReason::named(&fields.reason)));
            }
        }
    }

    fn check_holes(&self) -> Result<(), String> {
        self.holes.first().map_or(Ok(()), |(first, next)| {
            Err(format!("checkpoint {first} is missing or out of order, before {}", describe(next)))
        })
    }

    fn check_signer(&self, checkpoint: &Checkpoint) -> Result<(), String> {
        let at = || describe(checkpoint);
        let key = checkpoint.signer().ok_or_else(|| format!("{} has been changed", at()))?;
        if !self.knows(&key) {
            return Err(format!("{} is signed by {key}, which is none of the server's keys", at()));
        }
        Ok(())
    }

    /// Whether the key with this id is one of the server's.
    fn knows(&self, key: &str) -> bool {
        self.listed_keys.iter().flatten().chain(&self.pins).any(|known| known == key)
    }

    fn link(&mut self, checkpoint: Checkpoint, withheld: Vec<Option<Hash>>) -> Result<(), String> {
        let at = || describe(&checkpoint);
        let (is_whole, last) =
            (self.proof.filter.is_empty(), self.proof.chains.get(&checkpoint.chain));
        let is_emptied = is_whole && last.is_none() && self.pending.is_empty();
        let next = last.map_or(1, |last| last.number + 1);
        if checkpoint.number < next {
            return Err(format!("{} is repeated or out of order", at()));
        } else if checkpoint.number == next {
            if checkpoint.previous != last.map(Checkpoint::hash).unwrap_or_default() {
                return Err(format!("{} does not follow the one before it", at()));
            }
        } else if is_whole && !is_emptied {
            // No later checkpoint vouches for the checkpoint before the gap.
            last.map(|last| self.check_signer(last)).transpose()?;
            self.holes.push((next, checkpoint.clone()));
        }
        if is_whole && !withheld.is_empty() {
            return Err(format!("records are withheld from {}, though there is no filter", at()));
        }
        let mut shown = take(&mut self.pending).into_iter();
        let mut hashes =
            Vec::from_iter(withheld.into_iter().flat_map(|it| it.or_else(|| shown.next())));
        hashes.extend(shown);
        if is_emptied {
            let latest = self.emptied.take().filter(|other| other.time > checkpoint.time);
            self.emptied = latest.or_else(|| Some(checkpoint.clone()));
        } else if Hash::of_all(hashes) != checkpoint.digest {
            return Err(format!("a record of {} has been changed, added, removed or moved", at()));
        }
        self.expected.retain(|hash| *hash != checkpoint.hash());
        self.proof.checkpoints += 1;
        self.proof.chains.insert(checkpoint.chain, checkpoint);
        Ok(())
    }

    fn seal(&mut self, digest: Hash, x: &str, signature: &str) -> Result<(), String> {
        self.check_holes()?;
        let key =
            signer(x, &seal_statement(digest), signature).ok_or("the seal has been changed")?;
        if !self.pins.is_empty() && !self.pins.contains(&key) {
            return Err(format!(
                "it is sealed by {key}, which is not the key that you named. \
                 A server's audit key is not its card's; its jwks.json has both"
            ));
        } else if !self.pending.is_empty() {
            return Err("its last records have no checkpoint".to_owned());
        } else if digest != Hash(self.read.clone().finalize().into()) {
            return Err(
                "lines have been changed, added, removed or moved since it was sealed".into()
            );
        }
        self.proof.key = key;
        Ok(())
    }
}

pub(super) fn describe(Checkpoint { chain, number, time, .. }: &Checkpoint) -> String {
    format!("checkpoint {number} of chain {chain} ({time})")
}
