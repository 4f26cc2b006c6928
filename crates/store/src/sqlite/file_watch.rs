//! Noticing that the database's file is deleted or replaced while it is served. SQLite would go on
//! committing to a file that no later start can find.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use rusqlite::{Error, ffi};

const INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct FileWatch {
    path: PathBuf,
    inode: u64,
    seen: Instant,
}

impl FileWatch {
    pub(super) fn of(path: PathBuf) -> io::Result<Self> {
        Ok(Self { inode: path.metadata()?.ino(), path, seen: Instant::now() })
    }

    /// Fails if the file is gone. While all is well, it looks only once per interval.
    pub(super) fn check(&mut self) -> rusqlite::Result<()> {
        if self.seen.elapsed() < INTERVAL {
            return Ok(());
        }
        if !self.path.metadata().is_ok_and(|file| file.ino() == self.inode && file.len() > 0) {
            let why = format!("{} has been deleted, emptied or replaced", self.path.display());
            return Err(Error::SqliteFailure(ffi::Error::new(ffi::SQLITE_READONLY), Some(why)));
        }
        self.seen = Instant::now();
        Ok(())
    }
}
