//! Erasing a caller, on a connection beside the server's.

use std::path::Path;
use std::time::{Duration, Instant};

use duta_trust::{KeyFile, KeyringSource};
use rusqlite::Connection;

use super::open::{self, DATABASE};
use super::{Snapshot, batch};
use crate::OpenError;
use crate::erase::{BATCH, Erasure, PATIENCE};

/// SQLite has no queue for its lock, so this is a server's chance to get it.
pub(super) const PAUSE: Duration = Duration::from_millis(25);

pub(crate) fn erase(directory: &Path, erasure: &Erasure) -> Result<u64, OpenError> {
    let mut db = connect(directory)?;
    let keys = KeyFile::open(directory).map_err(|why| OpenError::of(directory.display(), why))?;
    let mut total = 0;
    loop {
        let erased = batch::erase(&mut db, &keys.keyring(), erasure).map_err(failed(directory))?;
        total += erased;
        if erased < BATCH.into() {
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
    let is_held_up = || db.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0));
    while is_held_up().map_err(failed(directory))? {
        if start.elapsed() > PATIENCE {
            let why = "a long read, such as a backup, keeps old pages; run this again after it";
            return Err(OpenError::of(directory.display(), why));
        }
        std::thread::sleep(PAUSE);
    }
    Ok(())
}

pub(super) fn connect(directory: &Path) -> Result<Connection, OpenError> {
    let path = directory.join(DATABASE);
    Snapshot::of_directory(directory)?;
    let db = Connection::open(&path).map_err(failed(directory))?;
    open::prepare(&db).and_then(|()| db.busy_timeout(PATIENCE)).map_err(failed(directory))?;
    Ok(db)
}

pub(super) fn failed(directory: &Path) -> impl Fn(rusqlite::Error) -> OpenError {
    |error| OpenError::of(directory.join(DATABASE).display(), error)
}
