//! Erasing a caller, on a connection of its own.

use std::path::Path;
use std::time::{Duration, Instant};

use duta_trust::{KeyFile, KeyringSource};
use rusqlite::Connection;

use super::batch;
use super::copy::Snapshot;
use super::open::{self, DATABASE};
use crate::OpenError;
use crate::maintenance::{CallerErasure, ERASE_BATCH, LOCK_TIMEOUT};

/// The pause between batches, in which a server can get the lock. SQLite has no queue for it.
pub(super) const PAUSE: Duration = Duration::from_millis(25);

pub(crate) fn erase(directory: &Path, erasure: &CallerErasure) -> Result<u64, OpenError> {
    let mut db = connect(directory)?;
    let keys =
        KeyFile::open(directory).map_err(|why| OpenError::database(directory.display(), why))?;
    let mut total = 0;
    loop {
        let erased = batch::erase(&mut db, &keys.keyring(), erasure).map_err(failed(directory))?;
        total += erased;
        if erased < ERASE_BATCH.into() {
            return Ok(total);
        }
        std::thread::sleep(PAUSE);
    }
}

/// Deleted rows, and earlier versions of any row, linger in free space and in the write-ahead log.
pub(crate) fn scrub(directory: &Path) -> Result<(), OpenError> {
    let db = connect(directory)?;
    db.execute_batch("VACUUM").map_err(failed(directory))?;
    // The checkpoint keeps writers out for as long as it waits for a reader.
    db.busy_timeout(PAUSE * 4).map_err(failed(directory))?;
    let start = Instant::now();
    let is_blocked = || db.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0));
    while is_blocked().map_err(failed(directory))? {
        if start.elapsed() > LOCK_TIMEOUT {
            let why = "a long read, such as a backup, keeps old pages; run this again after it";
            return Err(OpenError::database(directory.display(), why));
        }
        std::thread::sleep(PAUSE);
    }
    Ok(())
}

pub(super) fn connect(directory: &Path) -> Result<Connection, OpenError> {
    let path = directory.join(DATABASE);
    Snapshot::of_directory(directory)?;
    let db = Connection::open(&path).map_err(failed(directory))?;
    open::prepare(&db).and_then(|()| db.busy_timeout(LOCK_TIMEOUT)).map_err(failed(directory))?;
    Ok(db)
}

pub(super) fn failed(directory: &Path) -> impl Fn(rusqlite::Error) -> OpenError {
    |error| OpenError::database(directory.join(DATABASE).display(), error)
}
