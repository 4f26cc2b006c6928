//! The file `last-commit`, which says that a directory has had a store, and how far that had got.
//!
//! It is overwritten after each commit has been synced, and is not synced itself. So it may be
//! behind the store, and is ahead of it only if the store has lost commits.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use sha2::{Digest, Sha256};

use crate::chain::{ChainEnd, Tip};

const FILE_NAME: &str = "last-commit";

/// What the file says.
pub(super) enum Past {
    /// There is no file, as in a directory of an earlier release.
    Unknown,
    /// The file is empty: the first start has begun, and has not served.
    Unused,
    /// A server has used the store, whose audit chain then ended here, if that is known.
    Used(Option<ChainEnd>),
}

pub(super) struct LastCommit {
    file: File,
    /// The place of the link that the file names.
    place: u64,
}

impl Past {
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

    /// Says, durably, that the store is in use and has reached `tip`.
    pub(super) fn start(directory: &Path, tip: &Tip) -> io::Result<Self> {
        let (file, end) = (Self::create(directory)?, ChainEnd::of_tip(tip).unwrap_or_default());
        let line = line(&end);
        file.write_all_at(line.as_bytes(), 0)?;
        file.set_len(line.len() as u64)?;
        file.sync_all().map(|()| Self { file, place: end.place })
    }

    /// A failure leaves the file behind the store, which is safe.
    pub(super) fn advance(&mut self, tip: &Tip) {
        if tip.as_ref().is_some_and(|(place, _)| place.0 != self.place)
            && let Some(end) = ChainEnd::of_tip(tip)
        {
            let _ = self.file.write_all_at(line(&end).as_bytes(), 0);
            self.place = end.place;
        }
    }
}

/// It always has one length. Its checksum shows a read that overlapped a write.
fn line(ChainEnd { place, number, hash }: &ChainEnd) -> String {
    let fields = format!("{place:020} {number:020} {hash}");
    let sum = Sha256::digest(&fields);
    format!("{fields} {:08x}\n", u32::from_be_bytes([sum[0], sum[1], sum[2], sum[3]]))
}

fn parse(bytes: &[u8]) -> Option<ChainEnd> {
    let mut fields = str::from_utf8(bytes).ok()?.split(' ');
    let (place, number) = (fields.next()?.parse().ok()?, fields.next()?.parse().ok()?);
    let end = ChainEnd { place, number, hash: fields.next()?.parse().ok()? };
    (end.number > 0 && line(&end).as_bytes() == bytes).then_some(end)
}
