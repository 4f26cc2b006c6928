//! The table of segments. A read first finds its segments and their sizes, which costs no event's
//! bytes, and fetches them only if there is room.

use std::borrow::Cow;

use bytes::Bytes;
use duta_engine::Owner;
use duta_engine::store::{Segment, TaskSummary};
use rusqlite::{Connection, Result, Row, params};

use super::compression::{compress, decompress};
use super::objects;
use super::read::number;
use crate::rows::SegmentRow;

/// A segment that has been found, and not yet fetched.
pub(super) struct FoundSegment {
    row: i64,
    pub(super) first: u64,
    pub(super) size: usize,
}

/// Inserts a segment. Its events go in its row, unless they are in `object`.
pub(super) fn insert(db: &Connection, row: &SegmentRow, object: Option<i64>) -> Result<()> {
    let mut insert = db.prepare_cached("INSERT INTO segments VALUES (?, ?, ?, ?, ?, ?, ?)")?;
    let [task, first, last] = [row.task, row.segment.first, row.last].map(u64::cast_signed);
    let bytes = &*row.segment.bytes;
    let events = match object {
        Some(_) => Cow::default(),
        // The console's search looks for words in these.
        None if first == 1 && bytes.len() <= TaskSummary::OPENING_BYTES => bytes.into(),
        None => compress(bytes),
    };
    let size = (events.len() < bytes.len()).then_some(bytes.len() as i64);
    insert.execute((task, first, last, events, row.is_artifacts, object, size)).map(drop)
}

/// Inserts a segment of another store, whatever its size.
pub(super) fn import(db: &Connection, row: &SegmentRow) -> Result<()> {
    let large = Some(&*row.segment.bytes).filter(|bytes| bytes.len() > objects::PIECE);
    insert(db, row, large.map(|bytes| objects::import(db, bytes)).transpose()?)
}

/// Deletes a task's segments. Their objects become loose, to be deleted a few pieces at a time.
pub(super) fn delete_all(db: &Connection, task: i64, owner: &Owner) -> Result<()> {
    let loosen = "INSERT INTO loose_objects SELECT object, ? FROM segments WHERE task = ? AND object NOT NULL";
    db.prepare_cached(loosen)?.execute(params![owner.as_str(), task])?;
    db.prepare_cached("DELETE FROM segments WHERE task = ?")?.execute([task]).map(drop)
}

/// A task's segments that end after the event `after`, up to the one that reaches `budget` bytes.
pub(super) fn find(
    db: &Connection,
    key: u64,
    after: u64,
    mut budget: usize,
    with_artifacts: bool,
) -> Result<Vec<FoundSegment>> {
    let sql = "SELECT rowid, first, coalesce(size, length(events)) FROM segments
               WHERE task = ? AND last > ? AND (? OR NOT artifacts) ORDER BY last";
    let mut select = db.prepare_cached(sql)?;
    let mut rows = select.query((key.cast_signed(), after.cast_signed(), with_artifacts))?;
    let mut found = Vec::new();
    while let Some(row) = rows.next()? {
        let size = row.get::<_, u32>(2)? as usize;
        found.push(FoundSegment { row: row.get(0)?, first: number(row, 1)?, size });
        budget = budget.saturating_sub(size);
        if budget == 0 {
            break;
        }
    }
    Ok(found)
}

/// Adds the segments that were `found` to `log`.
pub(super) fn fetch(db: &Connection, found: &[FoundSegment], log: &mut Vec<Segment>) -> Result<()> {
    for found in found {
        let mut select = db.prepare_cached("SELECT * FROM segments WHERE rowid = ?")?;
        log.push(select.query_row([found.row], |row| segment(db, row))?);
    }
    Ok(())
}

/// All of a task's segments, in a store of any format.
pub(super) fn all(db: &Connection, key: u64) -> Result<Vec<Segment>> {
    let mut select = db.prepare_cached("SELECT * FROM segments WHERE task = ? ORDER BY last")?;
    select.query_map([key.cast_signed()], |row| segment(db, row))?.collect()
}

/// Reads a whole row of the table. In format 1, the row ends with its events.
pub(super) fn segment(db: &Connection, row: &Row<'_>) -> Result<Segment> {
    let number_at = |at| row.get_ref(at).map_or(Ok(None), |number| number.as_i64_or_null());
    let events = row.get_ref(3)?.as_blob()?;
    let bytes = match (number_at(5)?, number_at(6)?) {
        (Some(object), _) => objects::read(db, object, row.get(6)?)?,
        (None, Some(size)) => {
            let mut bytes = Vec::new();
            decompress(events, (size as usize).min(objects::PIECE), &mut bytes)?;
            bytes.into()
        }
        (None, None) => Bytes::copy_from_slice(events),
    };
    Ok(Segment { first: number(row, 1)?, bytes })
}
