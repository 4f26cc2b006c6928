//! The operator's queries, which span all owners.

use async_trait::async_trait;
use duta_engine::store::{
    AdminQueries, SearchPage, StoreCounts, StoreError, TaskHead, TaskSearch, TaskSummary, Webhook,
};
use duta_engine::{ANONYMOUS, Owner};
use duta_types::Timestamp;
use tokio_postgres::Row;

use super::columns::{self, HEAD, WEBHOOK, holder_prefix, number, state};
use super::error::Result;
use super::read;
use super::scopes::is_holder_of;
use super::sql::{Sql, bounded, sql};
use super::store::Postgres;

/// Whether `t` is of the agent and the caller in the first three parameters.
const OF_OWNERS: &str = "
    t.agent = coalesce($1, t.agent)
    AND ($2 IS NULL OR CASE WHEN t.anonymous THEN $3 ELSE t.owner END = $2)";

/// One owner's tasks in one state.
type IndexRange = (Vec<u8>, i16);

#[async_trait]
impl AdminQueries for Postgres {
    async fn counts(&self) -> Result<StoreCounts, StoreError> {
        let tallies = "SELECT state, sum(count)::bigint AS count FROM duta_tallies
                       GROUP BY state HAVING sum(count) > 0 ORDER BY state";
        let tasks = self.all(sql(tallies), |row| Ok((state(row)?, number(row, "count")?))).await?;
        // The order keeps the planner to the small indexes, whatever it believes of the tables.
        let others = "
            SELECT (SELECT count(*) FROM (
                        SELECT FROM duta_tasks WHERE frozen ORDER BY time LIMIT $1) AS t) AS approvals,
                   (SELECT count(*) FROM (
                        SELECT FROM duta_webhooks WHERE failing_since IS NOT NULL
                        ORDER BY serial LIMIT $1) AS w) AS failing";
        let counts = |row: &Row| Ok((number(row, "approvals")?, number(row, "failing")?));
        let counts = self.all(sql(others).bind(StoreCounts::MAX_COUNTED), counts).await?.pop();
        let (approvals, failing_webhooks) = counts.unwrap_or_default();
        Ok(StoreCounts { tasks, approvals, failing_webhooks })
    }

    async fn failing_webhooks(
        &self,
        before: u64,
        limit: usize,
    ) -> Result<Vec<(Webhook, TaskHead)>, StoreError> {
        let select = format!(
            "SELECT {WEBHOOK}, {} FROM duta_webhooks AS w JOIN duta_tasks AS t ON t.key = w.task
             WHERE w.failing_since IS NOT NULL AND w.serial < $1 ORDER BY w.serial DESC LIMIT $2",
            HEAD.replace("t.notes", "''::bytea AS notes")
        );
        let select = sql(select).bind(before.cast_signed()).bind(bounded(limit));
        self.all(select, |row| Ok((columns::webhook(row)?, columns::head(row)?))).await
    }

    async fn search(&self, search: TaskSearch) -> Result<SearchPage, StoreError> {
        let search = &search;
        if let Some(from) = search.merge_from() {
            let range = |row: &Row| Ok((row.try_get("holder")?, row.try_get("state")?));
            let ranges: Vec<IndexRange> = self.all(ranges(search), range).await?;
            if ranges.len() <= search.max_ranges {
                let tasks = self.all(merge(search, &ranges, from), summary).await?;
                return Ok(search.merged_page(tasks));
            }
        }
        let floor = self.all(floor(search), |row| number(row, "key")).await?.pop();
        Ok(search.scanned_page(self.all(scan(search, floor), summary).await?, floor))
    }

    async fn awaiting_approval(
        &self,
        limit: usize,
        budget: usize,
    ) -> Result<Vec<TaskHead>, StoreError> {
        self.all(read::awaiting_approval(limit, budget), columns::head).await
    }
}

/// The ranges that the search may cover, with one over the limit if they are too many. A tally
/// names its owner by a digest, so only a caller with a name can be filtered here.
fn ranges(search: &TaskSearch) -> Sql<'_> {
    let owner = search.caller.as_deref().filter(|name| *name != ANONYMOUS).map(Owner::from_stored);
    let agents = search.agent.as_ref().map_or(&search.agents[..], std::slice::from_ref);
    let holders =
        owner.iter().flat_map(|owner| agents.iter().map(|agent| holder_prefix(agent, owner)));
    let of_owner =
        owner.as_ref().map(|_| format!("JOIN unnest($1) AS prefix ON {}", is_holder_of("prefix")));
    let select = format!(
        "SELECT holder, state FROM duta_tallies {} WHERE state = coalesce($2, state)
         GROUP BY holder, state HAVING sum(count) > 0 LIMIT $3 + 1",
        of_owner.unwrap_or_default()
    );
    sql(select)
        .column(holders, |holder| holder)
        .bind(state_of(search))
        .bind(bounded(search.max_ranges))
}

/// All tasks of a range have one owner, so its first task shows whether the range is wanted.
fn merge<'a>(search: &'a TaskSearch, ranges: &'a [IndexRange], (time, key): (i64, i64)) -> Sql<'a> {
    const IN_RANGE: &str = "FROM duta_tasks AS t WHERE t.holder = r.holder AND t.state = r.state";
    const NEWEST: &str = "ORDER BY time DESC, key DESC";
    let select = format!(
        "{} WHERE t.key = ANY(ARRAY(
             SELECT key FROM unnest($4, $5) AS r (holder, state), LATERAL (
                 SELECT time, key {IN_RANGE} AND time <= $6 AND (time, key) < ($6, $7) {NEWEST} LIMIT $8
             ) AS newest
             WHERE (SELECT {OF_OWNERS} {IN_RANGE} {NEWEST} LIMIT 1)
             {NEWEST} LIMIT $8))
         {NEWEST}",
        select_summaries()
    );
    (of_owners(select, search).column(ranges, |(holder, _)| &holder[..]))
        .column(ranges, |(_, state)| *state)
        .bind(time)
        .bind(key)
        .bind(bounded(search.limit + 1))
}

/// The key at which a scan stops.
fn floor(search: &TaskSearch) -> Sql<'static> {
    let select =
        "SELECT key FROM duta_tasks WHERE key < $1 ORDER BY key DESC LIMIT 1 OFFSET $2 - 1";
    sql(select).bind(search.scan_from()).bind(bounded(search.max_scanned))
}

fn scan(search: &TaskSearch, floor: Option<u64>) -> Sql<'_> {
    // Adding zero keeps the planner from using another index than the key's.
    let select = format!(
        "{} WHERE t.key >= $4 AND t.key < $5 AND ($6 IS NULL OR t.state + 0 = $6) AND {OF_OWNERS}
           AND ($12 IS NULL OR substr(t.notes, 1, length($12)) = $12)
           AND ($7 IS NULL OR t.context = $7 OR position($7 IN {opening}) > 0
                OR position($9 IN {opening}) > 0 OR substr(t.secret, 13) = $10 OR position($11 IN t.notes) > 0)
         ORDER BY t.key DESC LIMIT $8",
        select_summaries(),
        opening = opening()
    );
    (of_owners(select, search).bind(floor.map_or(0, u64::cast_signed)))
        .bind(search.scan_from())
        .bind(state_of(search))
        .bind(search.text.as_deref().map(str::as_bytes))
        .bind(bounded(search.limit + 1))
        .bind(search.json_escaped())
        .bind(search.id_tail())
        .bind(search.trace_id())
        .bind(search.notes_prefix())
}

fn of_owners(select: String, search: &TaskSearch) -> Sql<'_> {
    // SQL text cannot hold a NUL. The empty name stands in for such a name, since it matches no
    // agent either.
    let agent = search.agent.as_deref().map(|name| if name.contains('\0') { "" } else { name });
    let caller = search.caller.as_deref().map(str::as_bytes);
    sql(select).bind(agent).bind(caller).bind(ANONYMOUS.as_bytes())
}

fn state_of(search: &TaskSearch) -> Option<i16> {
    search.state.map(|state| state.number().into())
}

fn select_summaries() -> String {
    format!(
        "SELECT t.key, t.secret, t.agent, t.owner, t.state, t.time, t.frozen, {} AS opening
         FROM duta_tasks AS t",
        opening()
    )
}

fn opening() -> String {
    format!(
        "coalesce(t.packed, (SELECT CASE WHEN length(events) <= {} THEN events END
                             FROM duta_segments AS s WHERE s.task = t.key ORDER BY s.last LIMIT 1))",
        TaskSummary::OPENING_BYTES
    )
}

fn summary(row: &Row) -> Result<TaskSummary> {
    Ok(TaskSummary {
        id: columns::id(row, "key")?,
        agent: row.try_get::<_, &str>("agent")?.into(),
        owner: columns::owner(row)?,
        state: state(row)?,
        time: Timestamp::from_millis(row.try_get("time")?),
        awaits_approval: row.try_get("frozen")?,
        opening: row.try_get("opening")?,
    })
}
