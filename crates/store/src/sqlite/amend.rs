//! An operator's changes to documents and to the audit trail, on a connection of their own.

use std::path::Path;

use duta_trust::audit::{caller_bytes, erase_records};
use duta_trust::{KeyFile, KeyPurpose, Keyring, KeyringSource};
use rusqlite::{Connection, Result, TransactionBehavior};

use super::erase::{PAUSE, connect, failed};
use super::{documents, links};
use crate::audit_chain::{self, OWN_CHAIN};
use crate::maintenance::ERASE_BATCH;
use crate::{Amendment, OpenError};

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
            let tip = links::tip(&transaction)?;
            let link = audit_chain::extend(&tip, OWN_CHAIN, amendment.audit.clone(), keys);
            links::insert(&transaction, &link)?;
        }
        transaction.commit().map(|()| true)
    })
}

pub(crate) fn erase_name(directory: &Path, caller: &str) -> Result<u64, OpenError> {
    with_keys(directory, |db, keys| {
        let spending = "DELETE FROM spending WHERE caller = ?1
                        OR ?1 = 'anonymous' AND caller GLOB 'anonymous@*'";
        db.execute(spending, [caller])?;
        let (mut total, mut after) = (0, 0);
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

fn with_keys<T>(
    directory: &Path,
    work: impl FnOnce(&mut Connection, &Keyring) -> Result<T>,
) -> Result<T, OpenError> {
    let mut db = connect(directory)?;
    let keys =
        KeyFile::open(directory).map_err(|why| OpenError::database(directory.display(), why))?;
    work(&mut db, &keys.keyring()).map_err(failed(directory))
}
