//! Finding what has grown old.
//!
//! The tallies say which ranges of the index by owner and state exist, so age needs no index of its
//! own, which every commit would pay for.

use duta_engine::TaskId;
use duta_engine::store::Cutoff;
use duta_types::TaskState::{AuthRequired, Canceled, Completed, Failed, InputRequired, Rejected};
use duta_types::{TaskState, Timestamp};
use rusqlite::{Connection, Result};

use super::idempotency_keys::{self, IndexEntry};
use super::read;

/// How many rows of each kind one commit deletes, on a server that has little else to do.
const BATCH: usize = 256;
/// A busy server deletes this many times what a commit adds, since few commits include a purge.
const LOAD_FACTOR: usize = 8;
/// No further task joins a batch once its segments' rows have this many bytes for each task that the
/// batch may have, since every commit waits for it. Large objects are deleted apart.
const BYTES_PER_TASK: u64 = 8 << 10;

/// A batch of things to delete.
pub(super) struct PurgeBatch {
    pub(super) tasks: Vec<i64>,
    pub(super) idempotency_keys: Vec<IndexEntry>,
    pub(super) documents: Vec<String>,
    pub(super) now: Timestamp,
    /// The group from which to look for the next batch, if there may be one.
    pub(super) resume_at: Option<i64>,
}

impl PurgeBatch {
    pub(super) fn is_empty(&self) -> bool {
        self.tasks.is_empty() && self.idempotency_keys.is_empty() && self.documents.is_empty()
    }
}

/// Finds the next batch to purge. `load` is how many changes recent commits have had.
pub(super) fn expired(
    db: &Connection,
    from_owner: i64,
    cutoff: Cutoff,
    now: Timestamp,
    load: usize,
) -> Result<PurgeBatch> {
    let batch = BATCH.max(LOAD_FACTOR * load);
    let idempotency_keys = idempotency_keys::expired(db, now, batch)?;
    let mut lapsed = db.prepare_cached("SELECT key FROM entries WHERE expires <= ? LIMIT ?")?;
    let documents: Vec<_> =
        lapsed.query_map([now.millis(), batch as i64], |row| row.get(0))?.collect::<Result<_>>()?;
    let resume_at = (idempotency_keys.len().max(documents.len()) == batch).then_some(i64::MAX);
    let mut purge = PurgeBatch { tasks: Vec::new(), idempotency_keys, documents, now, resume_at };

    let columns = "tallies.owner, key, (SELECT coalesce(sum(length(events)), 0) FROM segments WHERE task = key)";
    let delivered =
        "AND NOT EXISTS (SELECT 1 FROM webhooks WHERE task = key AND webhooks.state = 1)";
    let mut old =
        db.prepare_cached(&older(columns, &[Completed, Failed, Canceled, Rejected], delivered))?;
    let (mut rows, mut bytes) = (old.query(bounds(from_owner, cutoff, batch))?, 0);
    while let Some(row) = rows.next()? {
        purge.tasks.push(row.get(1)?);
        bytes += read::number(row, 2)?;
        if purge.tasks.len() == batch || bytes >= BYTES_PER_TASK * batch as u64 {
            return Ok(PurgeBatch { resume_at: row.get(0)?, ..purge });
        }
    }
    Ok(purge)
}

pub(super) fn overdue(db: &Connection, cutoff: Cutoff, limit: usize) -> Result<Vec<TaskId>> {
    let mut old = db.prepare_cached(&older("key, secret", &[InputRequired, AuthRequired], ""))?;
    old.query_map(bounds(0, cutoff, limit), read::id)?.collect()
}

/// A query for `columns` of the idle tasks that have been in one of `states` since before a cutoff.
fn older(columns: &str, states: &[TaskState], also: &str) -> String {
    let states =
        states.iter().map(|state| state.number().to_string()).collect::<Vec<_>>().join(", ");
    format!(
        "SELECT {columns} FROM tallies
         CROSS JOIN owners ON owners.id = tallies.owner
         CROSS JOIN tasks ON (tasks.owner, tasks.state) = (tallies.owner, tallies.state)
         WHERE tallies.owner >= ? AND tallies.state IN ({states})
           AND time < iif(anonymous, ?, ?) AND NOT running {also}
         ORDER BY tallies.owner LIMIT ?"
    )
}

fn bounds(from_owner: i64, cutoff: Cutoff, limit: usize) -> [i64; 4] {
    [from_owner, cutoff.anonymous.millis(), cutoff.named.millis(), limit as i64]
}
