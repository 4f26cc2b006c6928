//! A record that has been erased. Its hash stays, so that its link still verifies, and is signed, so
//! that nobody without the key can hide a record in the same way.

use duta_types::Timestamp;
use serde::{Deserialize, Serialize};

use super::link::{lines, sign, signer};
use super::record::RecordFields;
use super::{AuditRecord, Hash};
use crate::{JwkExt, SigningKey};

/// The line that stands in the place of an erased record.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ErasedRecord {
    /// The record's time.
    time: Timestamp,
    /// The record's hash.
    pub(super) erased: Hash,
    key: String,
    signature: String,
}

impl ErasedRecord {
    pub(super) fn read(line: &[u8]) -> Option<Self> {
        serde_json::from_slice(line).ok()
    }

    /// The id of the key that it names, if that key made its signature.
    pub(super) fn signer(&self) -> Option<String> {
        signer(&self.key, &statement(self.time, self.erased), &self.signature)
    }
}

/// Whether a line stands in the place of a record.
pub fn is_erased(line: &[u8]) -> bool {
    ErasedRecord::read(line).is_some()
}

/// The hash that a line counts as in its link.
pub(super) fn hash_of(line: &[u8]) -> Hash {
    ErasedRecord::read(line).map_or_else(|| Hash::of(line), |record| record.erased)
}

/// Bytes that every record of `caller` has, for a database to find its links by.
pub fn caller_bytes(caller: &str) -> Vec<u8> {
    let blank = AuditRecord::default().line();
    let line = AuditRecord { caller, ..AuditRecord::default() }.line();
    let end = "}\n".len();
    line[blank.len() - end..line.len() - end].to_vec()
}

/// A link's `records` with those of `caller` erased, and how many those are.
pub fn erase_records(records: &[u8], caller: &str, key: &SigningKey) -> (Vec<u8>, u64) {
    let (mut kept, mut count) = (Vec::with_capacity(records.len()), 0);
    for line in lines(records) {
        match serde_json::from_slice::<RecordFields<'_>>(line) {
            Ok(RecordFields { time, caller: named, .. }) if named == caller => {
                let erased = Hash::of(line);
                let signature = sign(key, &statement(time, erased));
                let record =
                    ErasedRecord { time, erased, key: key.public().x().to_owned(), signature };
                serde_json::to_writer(&mut kept, &record).expect("a Vec takes any write");
                count += 1;
            }
            _ => kept.extend_from_slice(line),
        }
        kept.push(b'\n');
    }
    (kept, count)
}

fn statement(time: Timestamp, hash: Hash) -> String {
    format!("duta-audit-erased {time} {hash}")
}
