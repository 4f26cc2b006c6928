//! Reading single tasks.

use std::sync::LazyLock;

use bytes::Bytes;
use duta_engine::store::{Bounded, Fence, Segment, StoredTask, TaskHead};
use duta_engine::{Owner, Scopes, TaskId};
use duta_types::{TaskState, Timestamp};
use rusqlite::{Connection, OptionalExtension, Result, Row};

use super::segments::{self, FoundSegment};

/// Selects tasks' heads. It also works on format 1, whose owners have no scopes, because a copy
/// reads an old store without migrating it.
pub(super) const HEADS: &str = "
    SELECT key, secret, agent, name, context, opens_context, state, time, last, epoch, running,
           notes, packed, frozen, owners.*
    FROM tasks JOIN owners ON owners.id = tasks.owner";

/// A task whose segments have been found, and not yet fetched.
pub(super) struct FoundTask {
    /// The head, with as much of the log as is packed in its row.
    row: StoredTask,
    rest: Vec<FoundSegment>,
}

impl FoundTask {
    fn new(db: &Connection, row: StoredTask, with_artifacts: bool) -> Result<Self> {
        Ok(Self { rest: segments::find(db, row.head.id.key, 0, usize::MAX, with_artifacts)?, row })
    }

    pub(super) fn size(&self) -> usize {
        self.row.size() + self.rest.iter().map(|found| found.size).sum::<usize>()
    }

    pub(super) fn fetch(mut self, db: &Connection) -> Result<StoredTask> {
        segments::fetch(db, &self.rest, &mut self.row.segments).map(|()| self.row)
    }
}

/// Calls `fetch` only if the `size` of what it reads fits in `room`.
pub(super) fn within<T>(
    size: usize,
    room: usize,
    fetch: impl FnOnce() -> Result<T>,
) -> Result<Bounded<T>> {
    if size > room { Ok(Bounded::Needs(size)) } else { fetch().map(Bounded::Fits) }
}

pub(super) fn task(
    db: &Connection,
    id: TaskId,
    room: usize,
) -> Result<Bounded<Option<StoredTask>>> {
    let Some(row) = row(db, id.key)?.filter(|stored| stored.head.id == id) else {
        return Ok(Bounded::Fits(None));
    };
    let found = FoundTask::new(db, row, true)?;
    within(found.size(), room, || found.fetch(db).map(Some))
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

pub(super) fn segments(
    db: &Connection,
    key: u64,
    after: u64,
    budget: usize,
    room: usize,
) -> Result<Bounded<Vec<Segment>>> {
    let (mut log, found) = (Vec::new(), segments::find(db, key, after, budget, true)?);
    if found.first().is_none_or(|next| next.first > after + 1)
        && let Some(row) = row(db, key)?.filter(|row| row.head.last > after)
    {
        log = row.segments;
    }
    let sizes = log.iter().map(|packed| packed.bytes.len()).chain(found.iter().map(|it| it.size));
    within(sizes.sum(), room, || segments::fetch(db, &found, &mut log).map(|()| log))
}

/// Finds the tasks with these keys, and no more once their logs reach `budget` bytes.
pub(super) fn find_tasks(
    db: &Connection,
    keys: impl IntoIterator<Item = u64>,
    mut budget: usize,
    with_artifacts: bool,
) -> Result<Vec<FoundTask>> {
    let mut tasks = Vec::new();
    for key in keys {
        let Some(row) = row(db, key)? else { continue };
        budget =
            budget.saturating_sub(tasks.push_mut(FoundTask::new(db, row, with_artifacts)?).size());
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
