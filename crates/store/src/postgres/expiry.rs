//! Finding and deleting what has grown old. Replicas may all do so at once: each skips what another
//! has locked.

use duta_engine::store::Cutoff;
use duta_types::Timestamp;

use super::error::Result;
use super::pool::PgPool;
use super::sql::{Sql, bounded, sql};
use super::usage;

/// How many rows one statement deletes: of tasks for each kind of owner, of keys, and of documents.
const BATCH: i64 = 256;
/// No further task joins a batch once it has this many bytes, or the statement could time out.
const BATCH_BYTES: i64 = 64 << 20;
const DAY_MILLIS: i64 = 24 * 60 * 60 * 1000;

/// Each kind of owner with its cutoff, from the first two parameters.
const CUTOFFS: &str = "(VALUES (false, $1), (true, $2)) AS cutoffs (of_anonymous, cutoff)";

/// The clauses of a `WITH` that delete the tasks whose keys are in the array `keys`, with their
/// segments, and correct the tallies. The clause `tasks` has a row for each.
pub(super) fn delete_tasks(keys: &str) -> String {
    format!(
        "tasks AS (DELETE FROM duta_tasks AS t WHERE key = ANY({keys})
                   RETURNING key, holder, state, owner, anonymous, {} AS size),
         logs AS (DELETE FROM duta_segments WHERE task = ANY(ARRAY(SELECT key FROM tasks))),
         usage AS ({}),
         tallies AS (
             INSERT INTO duta_tallies
             SELECT holder, state, 0, -count(*) FROM tasks GROUP BY holder, state ORDER BY holder, state
             ON CONFLICT (holder, state, replica) DO UPDATE SET count = duta_tallies.count + excluded.count)",
        usage::task_size(),
        usage::count("SELECT owner, anonymous, -size FROM tasks")
    )
}

pub(super) fn evict(keys: &[u64]) -> Sql<'static> {
    let free = "ARRAY(SELECT key FROM duta_tasks WHERE key = ANY($1) FOR UPDATE SKIP LOCKED)";
    sql(format!("WITH {} SELECT", delete_tasks(free))).column(keys, |key| key.cast_signed())
}

pub(super) fn overdue(cutoff: Cutoff, limit: usize) -> Sql<'static> {
    let select = format!(
        "SELECT key, secret FROM {CUTOFFS}, LATERAL (
             SELECT key, secret FROM duta_tasks
             WHERE state IN (6, 8) AND runner IS NULL AND anonymous = of_anonymous AND time < cutoff
             ORDER BY time LIMIT $3
         ) AS old LIMIT $3"
    );
    sql(select).bind(cutoff.named.millis()).bind(cutoff.anonymous.millis()).bind(bounded(limit))
}

/// Deletes one batch, and returns whether there may be more. After the last batch it merges the
/// replicas' tallies, and deletes old signals and spending.
pub(super) async fn purge(pool: &PgPool, cutoff: Cutoff, now: Timestamp) -> Result<bool> {
    let (size, delete) =
        (usage::task_size(), delete_tasks("ARRAY(SELECT key FROM sized WHERE before < $5)"));
    let purge = format!(
        "WITH found AS MATERIALIZED (
             SELECT key, size FROM {CUTOFFS}, LATERAL (
                 SELECT key, {size} AS size FROM duta_tasks AS t
                 WHERE state IN (3, 4, 5, 7) AND anonymous = of_anonymous AND time < cutoff
                   AND NOT EXISTS (SELECT FROM duta_webhooks AS w WHERE task = t.key AND w.state = 1)
                 ORDER BY time LIMIT $4 FOR UPDATE SKIP LOCKED) AS old),
         sized AS (SELECT key, sum(size) OVER (ORDER BY key) - size AS before FROM found),
         {delete},
         claims AS (
             DELETE FROM duta_claims WHERE digest = ANY(ARRAY(
                 SELECT digest FROM duta_claims WHERE expires <= $3
                 ORDER BY expires LIMIT $4 FOR UPDATE SKIP LOCKED))
             RETURNING 1),
         entries AS (
             DELETE FROM duta_entries WHERE key = ANY(ARRAY(
                 SELECT key FROM duta_entries WHERE expires <= $3
                 ORDER BY expires LIMIT $4 FOR UPDATE SKIP LOCKED))
             RETURNING 1)
         SELECT WHERE greatest((SELECT count(*) FROM tasks), (SELECT count(*) FROM claims),
                               (SELECT count(*) FROM entries)) >= $4
                   OR EXISTS (SELECT FROM sized WHERE before >= $5)"
    );
    let purge = sql(purge).bind(cutoff.named.millis()).bind(cutoff.anonymous.millis());
    if !pool.query(purge.bind(now.millis()).bind(BATCH).bind(BATCH_BYTES)).await?.is_empty() {
        return Ok(true);
    }
    let fold =
        "WITH folded AS (
             DELETE FROM duta_tallies WHERE ctid = ANY(ARRAY(
                 SELECT ctid FROM duta_tallies WHERE replica <> 0 OR count = 0 FOR UPDATE SKIP LOCKED))
             RETURNING *)
         INSERT INTO duta_tallies SELECT holder, state, 0, sum(count) FROM folded
         GROUP BY holder, state HAVING sum(count) <> 0 ORDER BY holder, state
         ON CONFLICT (holder, state, replica) DO UPDATE SET count = duta_tallies.count + excluded.count";
    let forget =
        "WITH signals AS (DELETE FROM duta_inbox WHERE posted < now() - interval '1 minute')
                  DELETE FROM duta_spending WHERE day < $1";
    pool.query(sql(fold)).await?;
    pool.query(sql(usage::FOLD)).await?;
    pool.query(sql(forget).bind(now.millis() / DAY_MILLIS - 1)).await.map(|_| false)
}
