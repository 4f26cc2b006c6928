//! An export: an opening, each link's records and checkpoint, and a seal over all of those lines.

use std::io;
use std::sync::Arc;

use duta_types::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::erased::hash_of;
use super::link::sign;
use super::record::is_record;
use super::verify::place;
use super::{Checkpoint, Filter, Flaw, Hash, Link, Verifier};
use crate::{Keyring, Purpose, SigningKey};

pub(super) const FORMAT: u32 = 1;

/// A line that is no record.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Line {
    Export {
        format: u32,
        time: Timestamp,
        filter: Filter,
        /// The ids of the keys that the sealer says are or were its own.
        keys: Vec<String>,
    },
    Checkpoint {
        #[serde(flatten)]
        checkpoint: Checkpoint,
        /// If any record is withheld: the hash of each such, and null for the others.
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
pub struct Export<F> {
    out: F,
    filter: Filter,
    key: Arc<SigningKey>,
    written: Sha256,
    records: u64,
    /// Only the exporter can check what a filter leaves out, and its seal vouches for that.
    unseen: Option<Verifier>,
}

impl<F: FnMut(&[u8]) -> io::Result<()>> Export<F> {
    /// Writes the opening.
    pub fn begin(keyring: &Keyring, filter: Filter, out: F) -> io::Result<Self> {
        let (time, keys) = (Timestamp::now(), keyring.audit_keys());
        let unseen = (!filter.is_empty()).then(|| Verifier::of_links(&keys));
        let opening = Line::Export { format: FORMAT, time, filter: filter.clone(), keys };
        let key = Arc::clone(keyring.current(Purpose::Audit));
        let mut export = Self { out, filter, key, written: Sha256::new(), records: 0, unseen };
        export.say(&opening).map(|()| export)
    }

    /// Writes what the filter wants of a link, if anything.
    pub fn add(&mut self, link: Link) -> io::Result<()> {
        if !link.lines().all(is_record) {
            return Err(flawed(Flaw(format!(
                "{} has a line that is no record",
                place(&link.checkpoint)
            ))));
        }
        self.unseen.iter_mut().try_for_each(|unseen| unseen.take_link(&link)).map_err(flawed)?;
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
        self.say(&Line::Checkpoint { checkpoint: link.checkpoint, withheld })
    }

    /// Writes the seal, and returns how many records are under it.
    pub fn finish(mut self) -> io::Result<u64> {
        self.unseen.take().map(Verifier::finish_links).transpose().map_err(flawed)?;
        let digest = Hash(self.written.clone().finalize().into());
        let (key, signature) = (self.key.public().x(), sign(&self.key, &seal_statement(digest)));
        self.say(&Line::Seal { digest, key: key.to_owned(), signature }).map(|()| self.records)
    }

    fn say(&mut self, line: &Line) -> io::Result<()> {
        self.write(&serde_json::to_vec(line)?)
    }

    fn write(&mut self, line: &[u8]) -> io::Result<()> {
        self.written.update(line);
        self.written.update(b"\n");
        (self.out)(line)
    }
}

fn flawed(flaw: Flaw) -> io::Error {
    io::Error::other(format!("the trail does not verify, so it is left unsealed: {flaw}"))
}
