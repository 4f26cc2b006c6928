//! Statements that read tasks and webhooks. Each read is one statement, so that it sees one moment.

use duta_engine::store::{TaskPage, TaskQuery};
use duta_engine::{Scopes, TaskId};
use duta_types::Timestamp;
use tokio_postgres::Row;

use super::columns::{self, HEAD, WEBHOOK, digest, holder_prefix};
use super::error::Result;
use super::sql::{Sql, bounded, sql};
use super::{logs, scopes};

/// A task, with the bytes that it has `needed`. Its segments are left out if that is above `room`.
pub(super) fn task(id: &TaskId, room: usize) -> Sql<'_> {
    let select = format!(
        "SELECT needed, {HEAD}, {} FROM duta_tasks AS t, LATERAL (SELECT {} AS needed OFFSET 0) AS sized
         WHERE key = $1 AND secret = $2",
        logs::select("needed <= $3"),
        logs::size("true")
    );
    sql(select).bind(id.key.cast_signed()).bind(&id.secret[..]).bind(logs::room(room))
}

pub(super) fn head(key: u64) -> Sql<'static> {
    sql(format!("SELECT {HEAD} FROM duta_tasks AS t WHERE key = $1")).bind(key.cast_signed())
}

/// The packed segment ends where the first of the others begins, or else at the task's last event.
pub(super) fn segments(key: u64, after: u64, budget: usize, room: usize) -> Sql<'static> {
    let found = "
        SELECT 1::bigint AS first, packed AS events FROM duta_tasks AS t
        WHERE key = $1 AND packed IS NOT NULL AND $2 < coalesce(
            (SELECT first - 1 FROM duta_segments WHERE task = $1 ORDER BY last LIMIT 1), t.last)
        UNION ALL
        SELECT first, events FROM (
            SELECT first, events, sum(length(events)) OVER (ORDER BY last) - length(events) AS before
            FROM (SELECT * FROM duta_segments WHERE task = $1 AND last > $2 ORDER BY last LIMIT 1024) AS s
        ) AS sized WHERE before < $3";
    let select = format!(
        "SELECT needed, first, CASE WHEN needed <= $4 THEN events END AS events
         FROM (SELECT *, sum(octet_length(events)) OVER () AS needed FROM ({found}) AS found) AS summed
         ORDER BY first"
    );
    let select = sql(select).bind(key.cast_signed()).bind(after.cast_signed());
    select.bind(bounded(budget)).bind(logs::room(room))
}

pub(super) fn key_holder(digest: &[u8; 32], now: Timestamp) -> Sql<'_> {
    let select = "SELECT task, secret FROM duta_claims WHERE digest = $1 AND expires > $2";
    sql(select).bind(&digest[..]).bind(now.millis())
}

pub(super) fn unattended(replica: i16) -> Sql<'static> {
    let select = "SELECT key, secret, epoch, last FROM duta_tasks
                  WHERE runner IS NOT NULL AND runner <> ALL(ARRAY(
                      SELECT number FROM duta_replicas WHERE expires >= now() AND number <> $1))";
    sql(select).bind(replica)
}

pub(super) fn awaiting_approval(limit: usize, budget: usize) -> Sql<'static> {
    let select = format!(
        "SELECT {HEAD} FROM (
             SELECT *, sum(length(notes)) OVER (ORDER BY time, key) - length(notes) AS before
             FROM (SELECT * FROM duta_tasks WHERE frozen ORDER BY time, key LIMIT $1) AS oldest
         ) AS t WHERE before < $2 ORDER BY time, key"
    );
    sql(select).bind(bounded(limit)).bind(bounded(budget))
}

pub(super) fn webhooks(task: u64) -> Sql<'static> {
    let select =
        format!("SELECT {WEBHOOK} FROM duta_webhooks AS w WHERE task = $1 ORDER BY serial");
    sql(select).bind(task.cast_signed())
}

pub(super) fn webhook(serial: u64, replica: i16) -> Sql<'static> {
    let select = format!(
        "SELECT {WEBHOOK}, {HEAD} FROM duta_webhooks AS w JOIN duta_tasks AS t ON t.key = w.task
         WHERE w.serial = $1 AND w.sender = $2"
    );
    sql(select).bind(serial.cast_signed()).bind(replica)
}

/// Takes the due webhooks of replicas that have lapsed. Their leases are locked meanwhile, so one
/// that comes back either keeps its webhooks or finds them gone.
pub(super) fn adopt_webhooks(replica: i16) -> Sql<'static> {
    let adopt = "
        UPDATE duta_webhooks SET sender = $1 WHERE serial = ANY(ARRAY(
            SELECT serial FROM duta_webhooks WHERE sender = ANY(ARRAY(
                SELECT number FROM duta_replicas
                WHERE expires < now() AND EXISTS (SELECT FROM duta_webhooks WHERE sender = number)
                FOR SHARE SKIP LOCKED))
            FOR UPDATE SKIP LOCKED))";
    sql(adopt).bind(replica)
}

pub(super) fn due_webhooks(replica: i16, sending: &[u64]) -> Sql<'static> {
    let select = format!(
        "SELECT {WEBHOOK}, t.owner FROM duta_webhooks AS w JOIN duta_tasks AS t ON t.key = w.task
         WHERE w.sender = $1 AND w.serial NOT IN (SELECT unnest($2))"
    );
    sql(select).bind(replica).column(sending, |serial| serial.cast_signed())
}

/// A row for each task of a page, with the total and how many were found: one more than a page at
/// most. With no task, or if the bytes that are `needed` are above `room`, there is one row that has only
/// those.
pub(super) fn page(query: &TaskQuery, room: usize) -> Sql<'_> {
    const IN_RANGE: &str = "time BETWEEN $3 AND $4 AND (time, key) < ($4, $5)";
    const NEWEST: &str = "ORDER BY time DESC, key DESC LIMIT $6 + 1";
    let (found, total) = match (&query.context, query.since) {
        // The task that opened the context is found by its key, and the others by the index.
        (Some(_), _) => {
            let matching = |rest: &str| {
                format!(
                    "FROM (SELECT DISTINCT holder FROM shown) AS used, LATERAL (
                         (SELECT time, key FROM duta_tasks AS d
                          WHERE d.holder = used.holder AND joined = $8 AND state = coalesce($2, state) AND {rest})
                         UNION ALL
                         (SELECT time, key FROM (SELECT * FROM duta_tasks WHERE key = $10 OFFSET 0) AS d
                          WHERE d.holder = used.holder AND joined IS NULL AND context = $9
                            AND state = coalesce($2, state) AND {rest})) AS both_kinds"
                )
            };
            let newest = matching(&format!("{IN_RANGE} {NEWEST}"));
            let total = format!("SELECT count(*) {}", matching("time >= $3"));
            (format!("SELECT time, key {newest} {NEWEST}"), total)
        }
        // A short range of the index for each state. One query over all states would sort them all.
        (None, since) => {
            let of_each = |select: &str| format!("FROM shown, LATERAL ({select}) AS each_state");
            let tasks =
                "FROM duta_tasks AS d WHERE d.holder = shown.holder AND d.state = shown.state";
            let newest = of_each(&format!("SELECT time, key {tasks} AND {IN_RANGE} {NEWEST}"));
            let total = match since {
                None => "SELECT sum(count) FROM shown".to_owned(),
                Some(_) => {
                    let counted = of_each(&format!("SELECT count(*) {tasks} AND time >= $3"));
                    format!("SELECT sum(each_state.count) {counted}")
                }
            };
            (format!("SELECT time, key {newest} {NEWEST}"), total)
        }
    };
    let groups = scopes::groups();
    let wanted = if query.with_artifacts { "true" } else { "NOT s.artifacts" };
    let (log, size) = (logs::select(wanted), logs::size(wanted));
    let select = format!(
        "WITH shown AS MATERIALIZED (
             SELECT holder, state, count FROM ({groups}) AS own WHERE state = coalesce($2, state)
               AND ($11 IS NULL OR string_to_array(scopes, ' ') <@ string_to_array($11, ' '))),
         found AS ({found}),
         sized AS MATERIALIZED (
             SELECT key, time, (SELECT {size} FROM duta_tasks AS t WHERE t.key = page.key) AS size
             FROM (SELECT * FROM found ORDER BY time DESC, key DESC LIMIT $6) AS page),
         fitting AS (
             SELECT key, size FROM (
                 SELECT key, size, sum(size) OVER (ORDER BY time DESC, key DESC) - size AS before FROM sized
             ) AS running WHERE before < $7)
         SELECT counts.*, {HEAD}, {log}
         FROM (SELECT coalesce(({total}), 0)::bigint AS total, count(*) AS found,
                      (SELECT coalesce(sum(size), 0)::bigint FROM fitting) AS needed FROM found) AS counts
         LEFT JOIN duta_tasks AS t ON t.key = ANY(ARRAY(SELECT key FROM fitting)) AND needed <= $12
         ORDER BY t.time DESC, t.key DESC"
    );
    let (context, opener) = query.context.as_ref().map(|(id, opener)| (&**id, *opener)).unzip();
    sql(select)
        .bind(holder_prefix(&query.agent, &query.owner))
        .bind(query.state.map(|state| i16::from(state.number())))
        .bind(query.since.map_or(i64::MIN, |since| since.millis()))
        .bind(query.after.map_or(i64::MAX, |(time, _)| time.millis()))
        .bind(query.after.map_or(i64::MAX, |(_, key)| key.cast_signed()))
        .bind(bounded(query.limit))
        .bind(bounded(query.budget))
        .bind(context.map(digest))
        .bind(context.map(str::as_bytes))
        .bind(opener.flatten().map(u64::cast_signed))
        .bind(query.granted.as_ref().map(Scopes::as_str))
        .bind(logs::room(room))
}

/// Reads the rows of a [`page`].
pub(super) fn into_page(rows: &[Row]) -> Result<TaskPage> {
    let mut page = TaskPage::default();
    for row in rows {
        if row.try_get::<_, Option<i64>>("key")?.is_some() {
            page.tasks.push(logs::stored(row)?);
        }
        page.total = columns::number(row, "total")?;
        page.more = (page.tasks.len() as u64) < columns::number(row, "found")?;
    }
    Ok(page)
}
