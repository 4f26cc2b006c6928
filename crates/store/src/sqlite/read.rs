//! Reading single tasks.

use std::sync::LazyLock;

use bytes::Bytes;
use duta_engine::store::{Fence, Segment, StoredTask, TaskHead};
use duta_engine::{Owner, Scopes, TaskId};
use duta_types::{TaskState, Timestamp};
use rusqlite::{Connection, OptionalExtension, Result, Row};

/// Selects tasks' heads. It also works on format 1, whose owners have no scopes, because a copy
/// reads an old store without migrating it.
pub(super) const HEADS: &str = "
    SELECT key, secret, agent, name, context, opens_context, state, time, last, epoch, running,
           notes, packed, frozen, owners.*
    FROM tasks JOIN owners ON owners.id = tasks.owner";

pub(super) fn task(db: &Connection, id: TaskId) -> Result<Option<StoredTask>> {
    let found = row(db, id.key)?.filter(|stored| stored.head.id == id);
    found.map(|stored| with_log(db, stored)).transpose()
}

/// A task's head, with no more of its log than is packed in its row.
pub(super) fn row(db: &Connection, key: u64) -> Result<Option<StoredTask>> {
    static SELECT: LazyLock<String> = LazyLock::new(|| format!("{HEADS} WHERE key = ?"));
    let found = db.prepare_cached(&SELECT)?.query_row([key.cast_signed()], head).optional()?;
    Ok(found.map(|(head, packed)| {
        let segments = Vec::from_iter(packed.map(|bytes| Segment { first: 1, bytes }));
        StoredTask { head, segments }
    }))
}

/// Reads a row of [`HEADS`].
pub(super) fn head(row: &Row<'_>) -> Result<(TaskHead, Option<Bytes>)> {
    let scopes = row.get_ref(18).map_or(Ok(Scopes::UNLISTED), |it| it.as_str())?;
    let head = TaskHead {
        id: id(row)?,
        agent: row.get(2)?,
        owner: Owner::from_stored(row.get_ref(3)?.as_str()?),
        scopes: Scopes::from_stored(scopes),
        context: row.get(4)?,
        opens_context: row.get(5)?,
        state: state(row, 6)?,
        time: Timestamp::from_millis(row.get(7)?),
        last: number(row, 8)?,
        epoch: row.get(9)?,
        running: row.get(10)?,
        awaits_approval: row.get(13)?,
        notes: row.get(11)?,
    };
    Ok((head, row.get_ref(12)?.as_blob_or_null()?.map(Bytes::copy_from_slice)))
}

/// Completes the log of a [`row`].
fn with_log(db: &Connection, mut stored: StoredTask) -> Result<StoredTask> {
    stored.segments.extend(unpacked(db, stored.head.id.key, 0, usize::MAX)?);
    Ok(stored)
}

pub(super) fn segments(
    db: &Connection,
    key: u64,
    after: u64,
    budget: usize,
) -> Result<Vec<Segment>> {
    let mut segments = unpacked(db, key, after, budget)?;
    if segments.first().is_none_or(|next| next.first > after + 1)
        && let Some(row) = row(db, key)?.filter(|row| row.head.last > after)
    {
        segments.splice(..0, row.segments);
    }
    Ok(segments)
}

pub(super) fn unpacked(
    db: &Connection,
    key: u64,
    after: u64,
    mut budget: usize,
) -> Result<Vec<Segment>> {
    let sql = "SELECT first, events FROM segments WHERE task = ? AND last > ? ORDER BY last";
    let mut select = db.prepare_cached(sql)?;
    let mut rows = select.query([key.cast_signed(), after.cast_signed()])?;
    let mut segments = Vec::new();
    while let Some(row) = rows.next()? {
        let bytes = row.get_ref(1)?.as_blob()?;
        segments.push(Segment { first: number(row, 0)?, bytes: Bytes::copy_from_slice(bytes) });
        budget = budget.saturating_sub(bytes.len());
        if budget == 0 {
            break;
        }
    }
    Ok(segments)
}

/// The tasks with these keys, and no more once their logs reach `budget` bytes.
pub(super) fn tasks(
    db: &Connection,
    keys: impl IntoIterator<Item = u64>,
    mut budget: usize,
) -> Result<Vec<StoredTask>> {
    let mut tasks = Vec::new();
    for key in keys {
        let Some(row) = row(db, key)? else { continue };
        let stored = with_log(db, row)?;
        budget =
            budget.saturating_sub(stored.segments.iter().map(|segment| segment.bytes.len()).sum());
        tasks.push(stored);
        if budget == 0 {
            break;
        }
    }
    Ok(tasks)
}

pub(super) fn running(db: &Connection) -> Result<Vec<(TaskId, Fence)>> {
    let sql = "SELECT key, secret, epoch, last FROM tasks INDEXED BY tasks_running WHERE running";
    let fenced =
        |row: &Row<'_>| Ok((id(row)?, Fence { epoch: row.get(2)?, last: number(row, 3)? }));
    db.prepare(sql)?.query_map([], fenced)?.collect()
}

pub(super) fn awaiting_approval(
    db: &Connection,
    limit: usize,
    mut budget: usize,
) -> Result<Vec<TaskHead>> {
    let sql = "SELECT key FROM tasks INDEXED BY tasks_frozen WHERE frozen ORDER BY time LIMIT ?";
    let mut heads = Vec::new();
    for key in db.prepare_cached(sql)?.query_map([limit as i64], |row| number(row, 0))? {
        let Some(StoredTask { head, .. }) = row(db, key?)? else { continue };
        budget = budget.saturating_sub(head.notes.len());
        heads.push(head);
        if budget == 0 {
            break;
        }
    }
    Ok(heads)
}

pub(super) fn last_key(db: &Connection) -> Result<u64> {
    db.query_row("SELECT coalesce(max(key), 0) FROM tasks", [], |row| number(row, 0))
}

/// The id in a row's first two columns.
pub(super) fn id(row: &Row<'_>) -> Result<TaskId> {
    Ok(TaskId { key: number(row, 0)?, secret: row.get(1)? })
}

pub(super) fn number(row: &Row<'_>, column: usize) -> Result<u64> {
    row.get(column).map(i64::cast_unsigned)
}

pub(super) fn state(row: &Row<'_>, column: usize) -> Result<TaskState> {
    Ok(TaskState::from_number(row.get::<_, u8>(column)?).unwrap_or_default())
}
