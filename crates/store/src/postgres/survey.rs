//! An operator's questions, over all owners.

use duta_engine::store::{Census, Found, Glimpse, Head, Search, StoreError, Webhook};
use duta_engine::{ANONYMOUS, Owner};
use duta_types::{TaskState, Timestamp};
use tokio_postgres::Row;

use super::Postgres;
use super::columns::{self, HEAD, WEBHOOK, holder_prefix, number};
use super::pool::Result;
use super::read::bounded;
use super::scopes::is_holder_of;
use super::sql::{Sql, sql};

/// Whether `t` is of the agent and the caller in the first three parameters.
const OF_OWNERS: &str = "
    t.agent = coalesce($1, t.agent)
    AND ($2 IS NULL OR CASE WHEN t.anonymous THEN $3 ELSE t.owner END = $2)";

/// One owner's tasks in one state.
type Range = (Vec<u8>, i16);

impl Postgres {
    pub(super) async fn count_all(&self) -> std::result::Result<Census, StoreError> {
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
        let counts = self.all(sql(others).bind(Census::COUNTED), counts).await?.pop();
        let (approvals, failing_webhooks) = counts.unwrap_or_default();
        Ok(Census { tasks, approvals, failing_webhooks })
    }

    pub(super) async fn find_failing(
        &self,
        before: u64,
        limit: usize,
    ) -> std::result::Result<Vec<(Webhook, Head)>, StoreError> {
        let select = format!(
            "SELECT {WEBHOOK}, {} FROM duta_webhooks AS w JOIN duta_tasks AS t ON t.key = w.task
             WHERE w.failing_since IS NOT NULL AND w.serial < $1 ORDER BY w.serial DESC LIMIT $2",
            HEAD.replace("t.notes", "''::bytea AS notes")
        );
        let select = sql(select).bind(before.cast_signed()).bind(bounded(limit));
        self.all(select, |row| Ok((columns::webhook(row)?, columns::head(row)?))).await
    }

    pub(super) async fn find_tasks(
        &self,
        search: &Search,
    ) -> std::result::Result<Found, StoreError> {
        if let Some(from) = search.merge_from() {
            let range = |row: &Row| Ok((row.try_get("holder")?, row.try_get("state")?));
            let ranges: Vec<Range> = self.all(ranges(search), range).await?;
            if ranges.len() <= search.ranges {
                return Ok(search.merged(self.all(merge(search, &ranges, from), glimpse).await?));
            }
        }
        let floor = self.all(floor(search), |row| number(row, "key")).await?.pop();
        Ok(search.swept(self.all(sweep(search, floor), glimpse).await?, floor))
    }
}

/// The ranges that the search may cover: one too many, if they are too many. A tally names its
/// owner by a digest, so only a caller with a name can be picked here.
fn ranges(search: &Search) -> Sql<'_> {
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
    sql(select).column(holders, |holder| holder).bind(state_of(search)).bind(bounded(search.ranges))
}

/// All of a range has one owner, so its first task says whether it is wanted.
fn merge<'a>(search: &'a Search, ranges: &'a [Range], (time, key): (i64, i64)) -> Sql<'a> {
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
        glimpses()
    );
    (of_owners(select, search).column(ranges, |(holder, _)| &holder[..]))
        .column(ranges, |(_, state)| *state)
        .bind(time)
        .bind(key)
        .bind(bounded(search.limit + 1))
}

/// The key at which a sweep stops.
fn floor(search: &Search) -> Sql<'static> {
    let select =
        "SELECT key FROM duta_tasks WHERE key < $1 ORDER BY key DESC LIMIT 1 OFFSET $2 - 1";
    sql(select).bind(search.sweep_from()).bind(bounded(search.reach))
}

fn sweep(search: &Search, floor: Option<u64>) -> Sql<'_> {
    // The sum keeps the planner to the order of keys.
    let select = format!(
        "{} WHERE t.key >= $4 AND t.key < $5 AND ($6 IS NULL OR t.state + 0 = $6) AND {OF_OWNERS}
           AND ($7 IS NULL OR t.context = $7 OR position($7 IN {opening}) > 0
                OR position($9 IN {opening}) > 0 OR substr(t.secret, 13) = $10 OR position($11 IN t.notes) > 0)
         ORDER BY t.key DESC LIMIT $8",
        glimpses(),
        opening = opening()
    );
    (of_owners(select, search).bind(floor.map_or(0, u64::cast_signed)))
        .bind(search.sweep_from())
        .bind(state_of(search))
        .bind(search.text.as_deref().map(str::as_bytes))
        .bind(bounded(search.limit + 1))
        .bind(search.escaped())
        .bind(search.id_tail())
        .bind(search.trace_id())
}

fn of_owners(select: String, search: &Search) -> Sql<'_> {
    // Text cannot hold a NUL, and no agent has an empty name either.
    let agent = search.agent.as_deref().map(|name| if name.contains('\0') { "" } else { name });
    let caller = search.caller.as_deref().map(str::as_bytes);
    sql(select).bind(agent).bind(caller).bind(ANONYMOUS.as_bytes())
}

fn state_of(search: &Search) -> Option<i16> {
    search.state.map(|state| state.number().into())
}

fn glimpses() -> String {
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
        Glimpse::OPENING_BYTES
    )
}

fn glimpse(row: &Row) -> Result<Glimpse> {
    Ok(Glimpse {
        id: columns::id(row, "key")?,
        agent: row.try_get::<_, &str>("agent")?.into(),
        owner: columns::owner(row)?,
        state: state(row)?,
        time: Timestamp::from_millis(row.try_get("time")?),
        awaits_approval: row.try_get("frozen")?,
        opening: row.try_get("opening")?,
    })
}

fn state(row: &Row) -> Result<TaskState> {
    let number = u8::try_from(row.try_get::<_, i16>("state")?).ok();
    Ok(number.and_then(TaskState::from_number).unwrap_or_default())
}
