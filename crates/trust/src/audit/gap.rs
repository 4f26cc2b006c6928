//! Links that a store has lost, and the record that tells such a loss from a removal.

use std::fmt;

use duta_types::Timestamp;
use serde::{Deserialize, Serialize};

use super::{AuditRecord, Hash};

/// The operation of the record that says which links are lost.
pub(super) const LOSE_AUDIT: &str = "LoseAudit";

/// A run of links that were committed to one chain and are gone.
///
/// If they were the end of the chain, it goes on from the last link that is left, and their numbers
/// are used again. Such a gap is only reported: it never accounts for a link that is missing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gap {
    /// The chain.
    pub chain: u16,
    /// The number of the first lost link.
    pub first: u64,
    /// The number of the last link that is known to be lost.
    pub last: u64,
    /// The time of the link before them, if there is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub after: Option<Timestamp>,
    /// None of them is later than this.
    pub until: Timestamp,
    /// The hashes of those of their checkpoints that are known.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hashes: Vec<Hash>,
    /// The hash of the checkpoint that follows them, if they were in the middle of the chain.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next: Option<Hash>,
}

/// How a store came to lose commits. It prints as the words that follow "lost".
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LossReason {
    /// Another database server took over, which did not have them.
    Failover,
    /// The store went back to an earlier state in any other way.
    Rollback,
    /// They could not be read from a damaged file.
    Damage,
}

impl Gap {
    /// The line of its record.
    pub fn record(&self, reason: LossReason) -> Vec<u8> {
        let (time, operation, reason) = (Timestamp::now(), LOSE_AUDIT, reason.name());
        let (outcome, gap) = ("lost", Some(self));
        AuditRecord { time, operation, outcome, reason, gap, ..AuditRecord::default() }.line()
    }

    /// Merges `other` into this gap, if it is the same gap as another replica saw it.
    pub(super) fn merge(&mut self, other: &Self) -> bool {
        let start = |gap: &Self| (gap.chain, gap.first, gap.after, gap.next);
        let is_same = start(self) == start(other);
        if is_same {
            (self.last, self.until) = (self.last.max(other.last), self.until.max(other.until));
            self.hashes.extend(&other.hashes);
        }
        is_same
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { chain, first, last, after, until, .. } = self;
        let after = after.map(|after| format!("after {after} and ")).unwrap_or_default();
        write!(f, "checkpoints {first} to {last} of chain {chain}, made {after}up to {until}")
    }
}

impl LossReason {
    /// Its name in a record.
    pub fn name(self) -> &'static str {
        match self {
            Self::Failover => "failover",
            Self::Rollback => "rollback",
            Self::Damage => "damage",
        }
    }

    pub(super) fn named(name: &str) -> Self {
        let found = [Self::Failover, Self::Damage].into_iter().find(|it| it.name() == name);
        found.unwrap_or(Self::Rollback)
    }
}

impl fmt::Display for LossReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Failover => "in a failover",
            Self::Rollback => "in a rollback",
            Self::Damage => "to damage",
        })
    }
}
