//! Documents, which the schema calls entries.

use duta_engine::store::{DocumentQuery, StoredDocument};
use duta_types::Timestamp;
use rusqlite::{Connection, OptionalExtension, Result, Row, params};

use crate::change::ChangeResult;
use crate::rules;

/// Stores all of `documents` if each is the next version of its key, and otherwise none.
pub(super) fn put_next(db: &Connection, documents: &[StoredDocument]) -> Result<ChangeResult> {
    let mut select = db.prepare_cached("SELECT version FROM entries WHERE key = ?")?;
    let stored =
        documents.iter().map(|it| select.query_row([&it.key], |row| row.get(0)).optional());
    match rules::check_versions(documents, stored.collect::<Result<Vec<_>>>()?) {
        Ok(()) => documents.iter().try_for_each(|it| put(db, it)).map(|()| Ok(Vec::new())),
        Err(refusal) => Ok(Err(refusal)),
    }
}

pub(super) fn put(db: &Connection, document: &StoredDocument) -> Result<()> {
    db.prepare_cached("REPLACE INTO entries VALUES (?, ?, ?, ?, ?, ?, ?)")?.execute(params![
        document.key,
        document.collection,
        document.version,
        document.time.millis(),
        document.expires.millis(),
        document.is_open,
        document.json,
    ])?;
    Ok(())
}

pub(super) fn one(db: &Connection, key: &str) -> Result<Option<StoredDocument>> {
    db.prepare_cached("SELECT * FROM entries WHERE key = ?")?.query_row([key], document).optional()
}

pub(super) fn page(db: &Connection, query: &DocumentQuery) -> Result<Vec<StoredDocument>> {
    let (open, (time, key)) = (if query.only_open { "AND open" } else { "" }, query.upper_bound());
    let mut select = db.prepare_cached(&format!(
        "SELECT * FROM entries WHERE book = ? AND (time, key) < (?, ?) {open}
         ORDER BY time DESC, key DESC LIMIT ?"
    ))?;
    select.query_map((&query.collection, time, key, query.limit), document)?.collect()
}

pub(super) fn document(row: &Row<'_>) -> Result<StoredDocument> {
    Ok(StoredDocument {
        key: row.get(0)?,
        collection: row.get(1)?,
        version: row.get(2)?,
        time: Timestamp::from_millis(row.get(3)?),
        expires: Timestamp::from_millis(row.get(4)?),
        is_open: row.get(5)?,
        json: row.get(6)?,
    })
}
