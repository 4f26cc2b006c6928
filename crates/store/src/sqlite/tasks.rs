//! Writing the rows of tasks and of their segments.

use duta_engine::store::TaskHead;
use rusqlite::{Connection, Result, params};

use crate::rows::SegmentRow;

pub(super) fn insert(
    db: &Connection,
    head: &TaskHead,
    group: i64,
    packed: Option<&[u8]>,
) -> Result<()> {
    let sql = "INSERT INTO tasks VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
    db.prepare_cached(sql)?.execute(params![
        head.id.key.cast_signed(),
        head.id.secret,
        group,
        head.context,
        head.opens_context,
        head.state.number(),
        head.time.millis(),
        head.last.cast_signed(),
        head.epoch,
        head.running,
        head.awaits_approval,
        head.notes,
        packed,
    ])?;
    Ok(())
}

pub(super) fn update(db: &Connection, head: &TaskHead, group: i64) -> Result<()> {
    let sql = "UPDATE tasks SET (owner, state, time, last, epoch, running, frozen, notes)
                   = (?, ?, ?, ?, ?, ?, ?, ?)
               WHERE key = ?";
    db.prepare_cached(sql)?.execute(params![
        group,
        head.state.number(),
        head.time.millis(),
        head.last.cast_signed(),
        head.epoch,
        head.running,
        head.awaits_approval,
        head.notes,
        head.id.key.cast_signed(),
    ])?;
    Ok(())
}

pub(super) fn append(db: &Connection, row: &SegmentRow) -> Result<()> {
    let mut insert = db.prepare_cached("INSERT INTO segments VALUES (?, ?, ?, ?)")?;
    let [task, first, last] = [row.task, row.segment.first, row.last].map(u64::cast_signed);
    insert.execute((task, first, last, &*row.segment.bytes)).map(drop)
}
