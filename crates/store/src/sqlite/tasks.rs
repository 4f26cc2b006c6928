//! Writing the rows of tasks.

use duta_engine::store::TaskHead;
use rusqlite::{Connection, Result, params};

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
