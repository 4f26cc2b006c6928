//! Idempotency keys, which the schema calls claims, and finding one by its digest.
//!
//! Digests are random, so an index that took each key as it came would rewrite a whole page for
//! each. Instead a key is appended to its table, and is at first found through a backlog in memory.
//! Once the backlog is large, its keys are added to the index in order, a few with each commit and
//! many to a page.

use std::collections::BTreeSet;

use duta_engine::TaskId;
use duta_engine::store::IdempotencyKey;
use duta_types::Timestamp;
use parking_lot::Mutex;
use rusqlite::{Connection, OptionalExtension, Result, Row, params};

use super::read;

/// How many keys wait before they are indexed. A start has to read about this many.
const MAX_BACKLOG: usize = 1 << 16;
/// A commit indexes twice as many keys as it adds, and at least this many.
const MIN_INDEXED: usize = 128;

/// A key's entry in the index: the start of its digest, and its row.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct IndexEntry {
    prefix: i32,
    serial: i64,
}

/// The committed keys that the index may lack. Only the server adds keys, so this is complete.
#[derive(Default)]
pub(super) struct UnindexedKeys(Mutex<Backlog>);

#[derive(Default)]
struct Backlog {
    entries: BTreeSet<IndexEntry>,
    last_serial: i64,
    pass: Option<IndexPass>,
}

/// One pass through the index in order, which adds the keys with serials up to `upto`.
#[derive(Clone, Copy)]
struct IndexPass {
    upto: i64,
    /// The entry to add next, or `None` once the pass has ended.
    next: Option<IndexEntry>,
}

/// What one transaction does to the keys. The backlog changes only once it is confirmed.
pub(super) struct KeyTransaction<'a> {
    unindexed: &'a UnindexedKeys,
    added: BTreeSet<IndexEntry>,
    pass: Option<IndexPass>,
}

impl UnindexedKeys {
    pub(super) fn read(db: &Connection) -> Result<Self> {
        let indexed: i64 = db.query_row("SELECT serial FROM claims_filed", [], |row| row.get(0))?;
        let mut later = db.prepare("SELECT digest, serial FROM claims WHERE serial > ?")?;
        let entries: BTreeSet<_> = later.query_map([indexed], entry)?.collect::<Result<_>>()?;
        let last_serial = entries.iter().map(|entry| entry.serial).max().unwrap_or(indexed);
        Ok(Self(Mutex::new(Backlog { entries, last_serial, pass: None })))
    }

    /// The task that holds the key with this digest. `db` must not have begun to read, or its
    /// snapshot could miss a key that has since moved from the backlog to the index.
    pub(super) fn key_holder(
        &self,
        db: &Connection,
        digest: &[u8; 32],
        now: Timestamp,
    ) -> Result<Option<TaskId>> {
        let serials = serials(&self.0.lock().entries, digest);
        if let Some(holder) = holder_among(db, serials, digest, now)? {
            return Ok(Some(holder));
        }
        let sql = "SELECT task, secret FROM claims_by_digest CROSS JOIN claims USING (serial)
                   WHERE prefix = ? AND digest = ? AND expires > ?";
        let wanted = params![prefix(digest), digest, now.millis()];
        db.prepare_cached(sql)?.query_row(wanted, read::id).optional()
    }

    pub(super) fn begin(&self) -> KeyTransaction<'_> {
        KeyTransaction { unindexed: self, added: BTreeSet::new(), pass: None }
    }
}

impl KeyTransaction<'_> {
    pub(super) fn key_holder(&self, db: &Connection, digest: &[u8; 32]) -> Result<Option<TaskId>> {
        let now = Timestamp::now();
        match holder_among(db, serials(&self.added, digest), digest, now)? {
            None => self.unindexed.key_holder(db, digest, now),
            holder => Ok(holder),
        }
    }

    pub(super) fn insert(
        &mut self,
        db: &Connection,
        key: &IdempotencyKey,
        task: &TaskId,
    ) -> Result<()> {
        let serial = self.unindexed.0.lock().last_serial + self.added.len() as i64 + 1;
        let row = (serial, key.digest, task.key.cast_signed(), task.secret, key.expires.millis());
        db.prepare_cached("INSERT INTO claims VALUES (?, ?, ?, ?, ?)")?.execute(row)?;
        self.added.insert(IndexEntry { prefix: prefix(&key.digest), serial });
        Ok(())
    }

    /// Makes the key with this digest expire at once, if `task` holds it.
    pub(super) fn release(&self, db: &Connection, digest: &[u8; 32], task: &TaskId) -> Result<()> {
        let mut all = serials(&self.unindexed.0.lock().entries, digest);
        all.extend(serials(&self.added, digest));
        let mut indexed =
            db.prepare_cached("SELECT serial FROM claims_by_digest WHERE prefix = ?")?;
        for serial in indexed.query_map([prefix(digest)], |row| row.get(0))? {
            all.push(serial?);
        }
        let sql = "UPDATE claims SET expires = 0 WHERE serial = ? AND digest = ? AND task = ?";
        let mut expire = db.prepare_cached(sql)?;
        let key = task.key.cast_signed();
        all.into_iter().try_for_each(|serial| expire.execute((serial, digest, key)).map(drop))
    }

    /// Deletes keys that have expired.
    pub(super) fn purge(&self, db: &Connection, entries: &[IndexEntry]) -> Result<()> {
        let mut delete_key = db.prepare_cached("DELETE FROM claims WHERE serial = ?")?;
        let mut delete_entry =
            db.prepare_cached("DELETE FROM claims_by_digest WHERE prefix = ? AND serial = ?")?;
        for entry in entries {
            delete_key.execute([entry.serial])?;
            delete_entry.execute((entry.prefix, entry.serial))?;
            // The key has expired, so it can leave the backlog even if this is rolled back.
            self.unindexed.0.lock().entries.remove(entry);
        }
        Ok(())
    }

    /// Indexes this transaction's share of the backlog.
    pub(super) fn index_some(&mut self, db: &Connection) -> Result<()> {
        let backlog = self.unindexed.0.lock();
        let first = IndexPass { upto: backlog.last_serial, next: backlog.entries.first().copied() };
        let due = backlog.pass.or((backlog.entries.len() >= MAX_BACKLOG).then_some(first));
        let Some(IndexPass { upto, next: Some(from) }) = due.filter(|_| !self.added.is_empty())
        else {
            return Ok(());
        };
        let mut rest = backlog.entries.range(from..).filter(|entry| entry.serial <= upto).copied();
        let share = Vec::from_iter(rest.by_ref().take(MIN_INDEXED.max(2 * self.added.len())));
        let pass = IndexPass { upto, next: rest.next() };
        drop(backlog);
        self.pass = Some(pass);
        add_to_index(db, share, pass)
    }

    /// Indexes all the keys that were added. The store must have had none before.
    pub(super) fn index_all(self, db: &Connection) -> Result<()> {
        let upto = self.added.len() as i64;
        add_to_index(db, self.added, IndexPass { upto, next: None })
    }

    /// Updates the backlog, once the transaction has been committed.
    pub(super) fn confirm(self) {
        let mut backlog = self.unindexed.0.lock();
        backlog.last_serial += self.added.len() as i64;
        backlog.entries.extend(self.added);
        backlog.pass = self.pass.or(backlog.pass);
        if let Some(IndexPass { upto, .. }) = backlog.pass.take_if(|pass| pass.next.is_none()) {
            backlog.entries.retain(|entry| entry.serial > upto);
        }
    }
}

pub(super) fn expired(db: &Connection, now: Timestamp, limit: usize) -> Result<Vec<IndexEntry>> {
    let sql = "SELECT digest, serial FROM claims WHERE expires <= ? LIMIT ?";
    db.prepare_cached(sql)?.query_map([now.millis(), limit as i64], entry)?.collect()
}

/// A pass that a restart has cut short is made again, so an entry may be in the index already.
fn add_to_index(
    db: &Connection,
    entries: impl IntoIterator<Item = IndexEntry>,
    pass: IndexPass,
) -> Result<()> {
    let mut insert = db.prepare_cached("INSERT OR IGNORE INTO claims_by_digest VALUES (?, ?)")?;
    for entry in entries {
        insert.execute((entry.prefix, entry.serial))?;
    }
    if pass.next.is_none() {
        db.execute("UPDATE claims_filed SET serial = ?", [pass.upto])?;
    }
    Ok(())
}

fn holder_among(
    db: &Connection,
    serials: Vec<i64>,
    digest: &[u8; 32],
    now: Timestamp,
) -> Result<Option<TaskId>> {
    let sql = "SELECT task, secret FROM claims WHERE serial = ? AND digest = ? AND expires > ?";
    let holder = |serial| {
        let wanted = params![serial, digest, now.millis()];
        db.prepare_cached(sql)?.query_row(wanted, read::id).optional()
    };
    serials.into_iter().find_map(|serial: i64| holder(serial).transpose()).transpose()
}

fn serials(entries: &BTreeSet<IndexEntry>, digest: &[u8; 32]) -> Vec<i64> {
    let prefix = prefix(digest);
    let later = entries.range(IndexEntry { prefix, serial: 0 }..);
    later.take_while(|entry| entry.prefix == prefix).map(|entry| entry.serial).collect()
}

fn entry(row: &Row<'_>) -> Result<IndexEntry> {
    Ok(IndexEntry { prefix: prefix(&row.get(0)?), serial: row.get(1)? })
}

fn prefix(&[a, b, c, d, ..]: &[u8; 32]) -> i32 {
    i32::from_be_bytes([a, b, c, d])
}
