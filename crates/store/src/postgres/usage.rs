//! The tallies of stored bytes, and the anonymous tasks that can give way.

use duta_engine::Owner;
use duta_engine::store::{Eviction, TaskHead};
use tokio_postgres::Row;

use super::error::Result;
use super::sql::{Sql, bounded, sql};
use super::{columns, logs};
use crate::usage::{self, ALL_ANONYMOUS, ALL_NAMED, UsageChanges};

/// Merges the rows of each tally, and drops the tallies of nothing. It waits for no lock.
pub(super) const FOLD: &str = "
    WITH folded AS (
        DELETE FROM duta_usage WHERE ctid = ANY(ARRAY(
            SELECT ctid FROM duta_usage WHERE digest IN (
                SELECT digest FROM duta_usage GROUP BY digest HAVING count(*) > 1 OR sum(bytes) = 0)
            FOR UPDATE SKIP LOCKED))
        RETURNING *)
    INSERT INTO duta_usage (digest, name, bytes)
    SELECT digest, name, sum(bytes) FROM folded GROUP BY digest, name HAVING sum(bytes) <> 0";

/// The bytes that a row of `duta_webhooks AS w` counts for.
pub(super) const WEBHOOK_SIZE: &str =
    "octet_length(w.id) + octet_length(w.url) + octet_length(w.settings)";

/// The bytes that a row of `duta_tasks AS t` counts for.
pub(super) fn task_size() -> String {
    let (overhead, log) = (TaskHead::OVERHEAD, logs::size("true"));
    format!(
        "({overhead} + octet_length(t.context) + octet_length(t.notes) + {log}
          + (SELECT coalesce(sum({WEBHOOK_SIZE}), 0) FROM duta_webhooks AS w WHERE w.task = t.key))"
    )
}

/// A statement that adds to the tallies. The query `changes` selects an owner, whether that owner is
/// anonymous, and a number of bytes.
pub(super) fn count(changes: &str) -> String {
    format!(
        "INSERT INTO duta_usage (digest, name, bytes)
         SELECT sha256(name), name, sum(bytes) FROM ({changes} OFFSET 0) AS changes (owner, anonymous, bytes),
         LATERAL (VALUES (owner), (CASE WHEN anonymous THEN '{ALL_ANONYMOUS}'::bytea ELSE '{ALL_NAMED}' END))
             AS tallies (name)
         GROUP BY name"
    )
}

/// Makes the tallies anew from the tasks, after a migration or a copy.
pub(super) fn recount() -> [Sql<'static>; 2] {
    let all = format!("SELECT owner, anonymous, {} FROM duta_tasks AS t", task_size());
    [sql("DELETE FROM duta_usage"), sql(count(&all))]
}

pub(super) fn write(changes: &UsageChanges, replica: i16) -> Option<Sql<'_>> {
    let add = "INSERT INTO duta_usage (digest, name, bytes, replica)
               SELECT sha256(name), name, bytes, $3 FROM unnest($1, $2) AS changes (name, bytes)
               ON CONFLICT (digest, replica) DO UPDATE SET bytes = duta_usage.bytes + excluded.bytes";
    changes.iter().next()?;
    let add = sql(add).column(changes.iter(), |(name, _)| name.as_bytes());
    Some(add.column(changes.iter(), |(_, change)| change).bind(replica))
}

/// Moves the bytes of tasks that have been adopted, each given with its former owner.
pub(super) fn transfer<'a>(adopted: &[(u64, &'a Owner)]) -> Sql<'a> {
    let changes = format!(
        "SELECT sides.owner, sides.anonymous, sign * {}
         FROM unnest($1, $2, $3) AS former (key, owner, anonymous) JOIN duta_tasks AS t USING (key),
         LATERAL (VALUES (former.owner, former.anonymous, -1), (t.owner, t.anonymous, 1))
             AS sides (owner, anonymous, sign)",
        task_size()
    );
    (sql(count(&changes)).column(adopted, |(key, _)| key.cast_signed()))
        .column(adopted, |&(_, owner)| owner.as_str().as_bytes())
        .column(adopted, |(_, owner)| owner.is_anonymous())
}

pub(super) fn of_owners(owners: &[Owner]) -> Sql<'_> {
    let select = "SELECT name, sum(bytes)::bigint AS bytes FROM duta_usage
                  WHERE digest = ANY(ARRAY(SELECT sha256(unnest($1)))) GROUP BY name";
    sql(select).column(usage::names(owners), str::as_bytes)
}

pub(super) fn owners_above(bytes: u64) -> Sql<'static> {
    let select = "SELECT name, sum(bytes)::bigint AS bytes FROM duta_usage GROUP BY name HAVING sum(bytes) >= $1";
    sql(select).bind(bytes.cast_signed())
}

pub(super) fn tally(row: &Row) -> Result<(String, i64)> {
    Ok((columns::text(row, "name")?, row.try_get("bytes")?))
}

/// The conditions are those of the indexes `duta_tasks_ended` and `duta_tasks_waiting`.
pub(super) fn evictable(eviction: Eviction, limit: usize) -> Sql<'static> {
    let first = match eviction {
        Eviction::Finished => {
            "SELECT key, 0 AS held FROM duta_tasks
             WHERE state IN (3, 4, 5, 7) AND anonymous ORDER BY time LIMIT $1"
        }
        Eviction::Waiting => {
            "SELECT key, held FROM duta_tasks
             JOIN (SELECT name, sum(bytes) AS held FROM duta_usage GROUP BY name) AS u ON name = owner
             WHERE state IN (6, 8) AND runner IS NULL AND anonymous ORDER BY held DESC, time LIMIT $1"
        }
    };
    let select = format!(
        "SELECT key, secret, {} AS size FROM ({first}) AS found JOIN duta_tasks AS t USING (key)
         ORDER BY held DESC, time, key",
        task_size()
    );
    sql(select).bind(bounded(limit))
}
