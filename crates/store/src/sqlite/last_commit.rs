//! The file `last-commit`, which shows that a directory has had a store, and its last audit link.
//!
//! The file is overwritten after each commit has been synced, and is not synced itself. So it may
//! be behind the store, but it is ahead only if the store has lost commits.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use sha2::{Digest, Sha256};

use crate::audit_chain::{ChainEnd, ChainTip};

const FILE_NAME: &str = "last-commit";

/// What the file says.
pub(super) enum LastCommitState {
    /// There is no file, as in a directory of an earlier release.
    Unknown,
    /// The file is empty: the first start has begun, and has not served.
    Unused,
    /// A server has used the store, whose audit chain then ended here, if that is known.
    Used(Option<ChainEnd>),
}

pub(super) struct LastCommit {
    file: File,
    /// The position of the link that the file names.
    position: u64,
}

impl LastCommitState {
    pub(super) fn read(directory: &Path) -> io::Result<Self> {
        match std::fs::read(directory.join(FILE_NAME)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Self::Unknown),
            Ok(line) if line.is_empty() => Ok(Self::Unused),
            read => Ok(Self::Used(parse(&read?))),
        }
    }
}

impl LastCommit {
    /// Makes the file, empty, unless it is there.
    pub(super) fn create(directory: &Path) -> io::Result<File> {
        let path = directory.join(FILE_NAME);
        let file =
            File::options().write(true).create(true).truncate(false).mode(0o600).open(path)?;
        File::open(directory)?.sync_all().map(|()| file)
    }

    /// Durably records that the store is in use and has reached `tip`.
    pub(super) fn start(directory: &Path, tip: &ChainTip) -> io::Result<Self> {
        let (file, end) = (Self::create(directory)?, ChainEnd::of_tip(tip).unwrap_or_default());
        let line = line(&end);
        file.write_all_at(line.as_bytes(), 0)?;
        file.set_len(line.len() as u64)?;
        file.sync_all().map(|()| Self { file, position: end.position })
    }

    /// Records a new `tip`. A failure is ignored, since the file may safely be behind the store.
    pub(super) fn advance(&mut self, tip: &ChainTip) {
        if tip.as_ref().is_some_and(|(position, _)| position.0 != self.position)
            && let Some(end) = ChainEnd::of_tip(tip)
        {
            let _ = self.file.write_all_at(line(&end).as_bytes(), 0);
            self.position = end.position;
        }
    }
}

/// The file's content. Its length is fixed, and its checksum exposes a read during a write.
fn line(ChainEnd { position, number, hash }: &ChainEnd) -> String {
    let fields = format!("{position:020} {number:020} {hash}");
    let sum = Sha256::digest(&fields);
    format!("{fields} {:08x}\n", u32::from_be_bytes([sum[0], sum[1], sum[2], sum[3]]))
}

fn parse(bytes: &[u8]) -> Option<ChainEnd> {
    let mut fields = str::from_utf8(bytes).ok()?.split(' ');
    let (position, number) = (fields.next()?.parse().ok()?, fields.next()?.parse().ok()?);
    let end = ChainEnd { position, number, hash: fields.next()?.parse().ok()? };
    (end.number > 0 && line(&end).as_bytes() == bytes).then_some(end)
}
