//! Taking out of a salvaged copy whatever a server could not use.

use std::collections::BTreeMap;

use duta_engine::store::{Segment, is_readable};
use duta_trust::audit::{Checkpoint, Gap};
use duta_types::TaskState;
use rusqlite::{Connection, Result, Row};

use super::{documents, links, read, segments, webhooks};

/// The keys of the tasks whose events or notes cannot be read. It reads a store of any format.
pub(super) fn unreadable_tasks(db: &Connection) -> Result<Vec<i64>> {
    let select = "SELECT key, state, running, last, notes, packed, rowid FROM tasks";
    invalid_rows(db, select, |row| {
        let packed = row.get_ref(5)?.as_blob_or_null()?;
        let mut log =
            Vec::from_iter(packed.map(|bytes| Segment { first: 1, bytes: bytes.to_vec().into() }));
        log.extend(segments::all(db, read::number(row, 0)?)?);
        let Some(state) = TaskState::from_number(row.get::<_, u8>(1)?) else { return Ok(false) };
        Ok(is_readable(state, row.get(2)?, read::number(row, 3)?, row.get_ref(4)?.as_blob()?, log))
    })
}

/// For each table other than the tasks', the ids of the rows that cannot be read.
pub(super) fn unreadable_rows(db: &Connection) -> Result<[(&'static str, Vec<i64>); 3]> {
    let unreadable = |table, read: fn(&Row<'_>) -> bool| {
        let ids = invalid_rows(db, &format!("SELECT *, rowid FROM {table}"), |row| Ok(read(row)));
        ids.map(|ids| (table, ids))
    };
    Ok([
        unreadable("webhooks", |row| webhooks::webhook(row).is_ok())?,
        unreadable("entries", |row| documents::document(row).is_ok())?,
        unreadable("links", |row| links::link(row).is_ok())?,
    ])
}

/// Deletes the rows that cannot be read, and the rows that depend on them.
pub(super) fn prune(db: &Connection) -> Result<()> {
    delete(db, "tasks", unreadable_tasks(db)?)?;
    for (table, ids) in unreadable_rows(db)? {
        delete(db, table, ids)?;
    }
    db.execute_batch(
        "DELETE FROM tasks WHERE length(secret) <> 16 OR epoch NOT BETWEEN 0 AND 4294967295
                              OR owner NOT IN (SELECT id FROM owners);
         DELETE FROM segments WHERE task NOT IN (SELECT key FROM tasks);
         DELETE FROM webhooks WHERE task NOT IN (SELECT key FROM tasks);
         DELETE FROM claims WHERE length(digest) <> 32 OR length(secret) <> 16;
         DELETE FROM entries WHERE NOT json_valid(document);",
    )
}

/// Deletes the links that are not as they were signed.
pub(super) fn prune_links(db: &Connection) -> Result<()> {
    let altered =
        invalid_rows(db, "SELECT *, rowid FROM links", |row| Ok(links::link(row)?.1.is_intact()))?;
    delete(db, "links", altered)
}

/// The runs of links that are missing before another of their chain.
pub(super) fn chain_gaps(db: &Connection) -> Result<Vec<Gap>> {
    let (mut lasts, mut chain_gaps) = (BTreeMap::<u16, Checkpoint>::new(), Vec::new());
    for found in db.prepare("SELECT * FROM links ORDER BY place")?.query_map([], links::link)? {
        let (_, link) = found?;
        let (next, last) = (&link.checkpoint, lasts.get(&link.checkpoint.chain));
        let first = last.map_or(1, |last| last.number + 1);
        let follows_a_purge = last.is_none() && link.records.is_empty();
        if first < next.number && !follows_a_purge {
            chain_gaps.push(Gap {
                chain: next.chain,
                first,
                last: next.number - 1,
                after: last.map(|last| last.time),
                until: next.time,
                hashes: vec![next.previous],
                next: Some(next.hash()),
            });
        }
        lasts.insert(next.chain, link.checkpoint);
    }
    Ok(chain_gaps)
}

/// The ids of the rows that `is_valid` rejects or fails on. The id must be the last column.
fn invalid_rows(
    db: &Connection,
    select: &str,
    is_valid: impl Fn(&Row<'_>) -> Result<bool>,
) -> Result<Vec<i64>> {
    let mut select = db.prepare(select)?;
    let (id, mut found) = (select.column_count() - 1, Vec::new());
    let mut rows = select.query([])?;
    while let Some(row) = rows.next()? {
        if !is_valid(row).unwrap_or(false) {
            found.push(row.get(id)?);
        }
    }
    Ok(found)
}

fn delete(db: &Connection, table: &str, ids: Vec<i64>) -> Result<()> {
    let mut delete = db.prepare(&format!("DELETE FROM {table} WHERE rowid = ?"))?;
    ids.into_iter().try_for_each(|id| delete.execute([id]).map(drop))
}
