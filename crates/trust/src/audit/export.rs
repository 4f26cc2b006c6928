//! An export: an opening, each link's records and checkpoint, and a seal over all of those lines.

use std::io;
use std::sync::Arc;

use duta_types::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::erased::hash_of;
use super::link::sign;
use super::record::is_record;
use super::verify::describe;
use super::{AuditError, AuditFilter, AuditLink, Checkpoint, ExportVerifier, Hash};
use crate::{JwkExt, KeyPurpose, Keyring, SigningKey};

pub(super) const FORMAT: u32 = 1;

/// A line of an export that is not a record.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum ExportLine {
    Export {
        format: u32,
        time: Timestamp,
        filter: AuditFilter,
        /// The ids of the keys that the exporting server says are or were its own.
        keys: Vec<String>,
    },
    Checkpoint {
        #[serde(flatten)]
        checkpoint: Checkpoint,
        /// If any record is withheld, this has each withheld record's hash, and null for the others.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        withheld: Vec<Option<Hash>>,
    },
    Seal {
        digest: Hash,
        key: String,
        signature: String,
    },
}

pub(super) fn seal_statement(digest: Hash) -> String {
    format!("duta-audit-export {digest}")
}

/// An export that is being written. Each line goes to `out`, without its end.
pub struct ExportWriter<F> {
    out: F,
    filter: AuditFilter,
    key: Arc<SigningKey>,
    written: Sha256,
    records: u64,
    /// Only the exporter can check what a filter leaves out, and its seal vouches for that.
    link_verifier: Option<ExportVerifier>,
}

impl<F: FnMut(&[u8]) -> io::Result<()>> ExportWriter<F> {
    /// Writes the opening.
    pub fn begin(keyring: &Keyring, filter: AuditFilter, out: F) -> io::Result<Self> {
        let (time, keys) = (Timestamp::now(), keyring.audit_keys());
        let link_verifier = (!filter.is_empty()).then(|| ExportVerifier::new(keys.clone(), vec![]));
        let opening = ExportLine::Export { format: FORMAT, time, filter: filter.clone(), keys };
        let key = Arc::clone(keyring.current(KeyPurpose::Audit));
        let mut export =
            Self { out, filter, key, written: Sha256::new(), records: 0, link_verifier };
        export.write_line(&opening).map(|()| export)
    }

    /// Writes the records of a link that pass the filter, if there are any.
    pub fn add(&mut self, link: AuditLink) -> io::Result<()> {
        if !link.lines().all(is_record) {
            let why = format!("{} has a line that is no record", describe(&link.checkpoint));
            return Err(verification_failed(AuditError(why)));
        }
        if let Some(verifier) = &mut self.link_verifier {
            verifier.take_link(&link).map_err(verification_failed)?;
        }
        let lines = Vec::from_iter(link.lines().map(|line| (line, self.filter.admits(line))));
        let wanted = lines.iter().filter(|(_, is_wanted)| *is_wanted).count();
        if wanted == 0 && !self.filter.is_empty() {
            return Ok(());
        }
        let mut withheld = Vec::new();
        for &(line, is_wanted) in &lines {
            if is_wanted {
                self.write(line)?;
            }
            if wanted < lines.len() {
                withheld.push((!is_wanted).then(|| hash_of(line)));
            }
        }
        self.records += wanted as u64;
        self.write_line(&ExportLine::Checkpoint { checkpoint: link.checkpoint, withheld })
    }

    /// Writes the seal, and returns how many records it covers.
    pub fn finish(mut self) -> io::Result<u64> {
        if let Some(verifier) = self.link_verifier.take() {
            verifier.finish_links().map_err(verification_failed)?;
        }
        let digest = Hash(self.written.clone().finalize().into());
        let (key, signature) = (self.key.public().x(), sign(&self.key, &seal_statement(digest)));
        self.write_line(&ExportLine::Seal { digest, key: key.to_owned(), signature })
            .map(|()| self.records)
    }

    fn write_line(&mut self, line: &ExportLine) -> io::Result<()> {
        self.write(&serde_json::to_vec(line)?)
    }

    fn write(&mut self, line: &[u8]) -> io::Result<()> {
        self.written.update(line);
        self.written.update(b"\n");
        (self.out)(line)
    }
}

fn verification_failed(error: AuditError) -> io::Error {
    io::Error::other(format!("the trail does not verify, so it is left unsealed: {error}"))
}
