//! An operator's amendments and erasures, on a connection of their own.

use std::path::Path;
use std::time::{Duration, Instant};

use duta_trust::audit::{caller_bytes, erase_records};
use duta_trust::{KeyFile, KeyPurpose, KeyringSource};
use rusqlite::{Connection, Result, TransactionBehavior};

use super::copy::Snapshot;
use super::open::{self, DATABASE};
use super::{batch, documents, links};
use crate::maintenance::{CallerErasure, ERASE_BATCH, LOCK_TIMEOUT};
use crate::{Amendment, OpenError};

/// The pause between batches, in which a server can get the lock. SQLite has no queue for it.
const PAUSE: Duration = Duration::from_millis(25);

pub(crate) fn amend(directory: &Path, amendment: &Amendment) -> Result<bool, OpenError> {
    with_keys(directory, |db, keys| {
        let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
        if documents::put_next(&transaction, &amendment.replaced)?.is_err() {
            return Ok(false);
        }
        for key in &amendment.deleted {
            transaction.execute("DELETE FROM entries WHERE key = ?", [key])?;
        }
        if !amendment.audit.is_empty() {
            links::append(&transaction, &keys.keyring(), amendment.audit.clone())?;
        }
        transaction.commit().map(|()| true)
    })
}

pub(crate) fn erase_name(directory: &Path, caller: &str) -> Result<u64, OpenError> {
    with_keys(directory, |db, keys| {
        let spending = "DELETE FROM spending WHERE caller = ?1
                        OR ?1 = 'anonymous' AND caller GLOB 'anonymous@*'";
        db.execute(spending, [caller])?;
        let (keys, mut total, mut after) = (keys.keyring(), 0, 0);
        loop {
            // The search may take long, so it runs before the server's writer is locked out.
            let theirs = "SELECT place, records FROM links WHERE place > ? AND instr(records, ?)
                          ORDER BY place LIMIT ?";
            let found: Vec<(i64, Vec<u8>)> = (db.prepare(theirs)?)
                .query_map((after, caller_bytes(caller), ERASE_BATCH), |row| row.try_into())?
                .collect::<Result<_>>()?;
            let Some((last, _)) = found.last() else { return Ok(total) };
            after = *last;
            let key = keys.current(KeyPurpose::Audit);
            let erased = Vec::from_iter(found.iter().map(|(_, it)| erase_records(it, caller, key)));
            let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
            for ((position, records), (kept, count)) in found.iter().zip(erased) {
                let update = "UPDATE links SET records = ? WHERE place = ? AND records = ?";
                match transaction.execute(update, (kept, position, records))? {
                    // A purge or another erasure has changed this link, so it is read again.
                    0 => after = after.min(position - 1),
                    _ => total += count,
                }
            }
            transaction.commit()?;
            std::thread::sleep(PAUSE);
        }
    })
}

pub(crate) fn erase(directory: &Path, erasure: &CallerErasure) -> Result<u64, OpenError> {
    let mut total = 0;
    with_keys(directory, |db, keys| {
        loop {
            let erased = batch::erase(db, &keys.keyring(), erasure)?;
            total += erased;
            if erased < ERASE_BATCH.into() {
                return Ok(total);
            }
            std::thread::sleep(PAUSE);
        }
    })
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
            return Err(OpenError::at(directory, why));
        }
        std::thread::sleep(PAUSE);
    }
    Ok(())
}

fn connect(directory: &Path) -> Result<Connection, OpenError> {
    let path = directory.join(DATABASE);
    Snapshot::of_directory(directory)?;
    let db = Connection::open(&path).map_err(failed(directory))?;
    open::prepare(&db).and_then(|()| db.busy_timeout(LOCK_TIMEOUT)).map_err(failed(directory))?;
    Ok(db)
}

fn failed(directory: &Path) -> impl Fn(rusqlite::Error) -> OpenError {
    |error| OpenError::at(&directory.join(DATABASE), error)
}

fn with_keys<T>(
    directory: &Path,
    work: impl FnOnce(&mut Connection, &KeyFile) -> Result<T>,
) -> Result<T, OpenError> {
    let mut db = connect(directory)?;
    let keys = KeyFile::open(directory).map_err(|why| OpenError::at(directory, why))?;
    work(&mut db, &keys).map_err(failed(directory))
}
