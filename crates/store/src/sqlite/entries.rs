//! The table of entries.

use duta_engine::store::{CommitError, Entry, Leaf};
use duta_types::Timestamp;
use rusqlite::{Connection, OptionalExtension, Result, Row};

use crate::change::Outcome;

pub(super) fn post(db: &Connection, entries: &[Entry]) -> Result<Outcome> {
    let mut stored = db.prepare_cached("SELECT version FROM entries WHERE key = ?")?;
    for entry in entries {
        let version: Option<u32> = stored.query_row([&entry.key], |row| row.get(0)).optional()?;
        if version.unwrap_or(0) + 1 != entry.version {
            return Ok(Err(CommitError::Fenced));
        }
    }
    entries.iter().try_for_each(|entry| put(db, entry)).map(|()| Ok(Vec::new()))
}

pub(super) fn put(db: &Connection, entry: &Entry) -> Result<()> {
    let Entry { key, book, version, time, expires, is_open, document } = entry;
    let mut put = db.prepare_cached("REPLACE INTO entries VALUES (?, ?, ?, ?, ?, ?, ?)")?;
    put.execute((key, book, version, time.millis(), expires.millis(), is_open, document)).map(drop)
}

pub(super) fn one(db: &Connection, key: &str) -> Result<Option<Entry>> {
    db.prepare_cached("SELECT * FROM entries WHERE key = ?")?.query_row([key], entry).optional()
}

pub(super) fn page(db: &Connection, leaf: &Leaf) -> Result<Vec<Entry>> {
    let (open, (time, key)) = (if leaf.only_open { "AND open" } else { "" }, leaf.bound());
    let mut select = db.prepare_cached(&format!(
        "SELECT * FROM entries WHERE book = ? AND (time, key) < (?, ?) {open}
         ORDER BY time DESC, key DESC LIMIT ?"
    ))?;
    select.query_map((&leaf.book, time, key, leaf.limit), entry)?.collect()
}

pub(super) fn entry(row: &Row<'_>) -> Result<Entry> {
    Ok(Entry {
        key: row.get(0)?,
        book: row.get(1)?,
        version: row.get(2)?,
        time: Timestamp::from_millis(row.get(3)?),
        expires: Timestamp::from_millis(row.get(4)?),
        is_open: row.get(5)?,
        document: row.get(6)?,
    })
}
