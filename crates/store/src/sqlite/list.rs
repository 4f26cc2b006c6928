//! A page of one owner's tasks.

use duta_engine::store::{Bounded, TaskPage, TaskQuery};
use rusqlite::{Connection, Result, Row, named_params};

use super::read::{self, FoundTask, number};
use super::scopes;

/// What tasks are sorted by: status time, then key.
type SortKey = (i64, u64);

/// The part of one group's tasks that a page comes from.
struct PageBounds {
    owner: i64,
    since: i64,
    before_time: i64,
    before_key: i64,
    /// One more than a page, to learn whether another follows.
    limit: i64,
}

pub(super) fn page(db: &Connection, query: &TaskQuery, room: usize) -> Result<Bounded<TaskPage>> {
    let state = query.state.map(|state| state.number());
    let (mut sort_keys, mut total) = (Vec::new(), 0);
    for (owner, needed) in scopes::groups(db, &query.agent, &query.owner)? {
        if query.granted.as_ref().is_some_and(|granted| !granted.covers(&needed)) {
            continue;
        }
        let range = PageBounds {
            owner,
            since: query.since.map_or(i64::MIN, |since| since.millis()),
            before_time: query.after.map_or(i64::MAX, |(time, _)| time.millis()),
            before_key: query.after.map_or(i64::MAX, |(_, key)| key.cast_signed()),
            limit: query.limit as i64 + 1,
        };
        let (newest, count) = match &query.context {
            Some((context, opener)) => in_context(db, &range, state, context, *opener)?,
            None => by_state(db, &range, state)?,
        };
        sort_keys.extend(newest);
        total += count;
    }
    sort_keys.sort_unstable_by(|a, b| b.cmp(a));
    let keys = sort_keys.iter().take(query.limit).map(|(_, key)| *key);
    let found = read::find_tasks(db, keys, query.budget, query.with_artifacts)?;
    let more = found.len() < sort_keys.len();
    read::within(found.iter().map(FoundTask::size).sum(), room, || {
        let tasks = found.into_iter().map(|task| task.fetch(db)).collect::<Result<_>>()?;
        Ok(TaskPage { tasks, more, total })
    })
}

/// Reads a short range of the index for each state. One query over all states would sort them all.
fn by_state(db: &Connection, range: &PageBounds, state: Option<u8>) -> Result<(Vec<SortKey>, u64)> {
    let sql = "SELECT state, count FROM tallies WHERE owner = ?1 AND (?2 IS NULL OR state = ?2)";
    let mut tallies = db.prepare_cached(sql)?;
    let mut newest = db.prepare_cached(
        "SELECT time, key FROM tasks
         WHERE owner = :owner AND state = :state
           AND time BETWEEN :since AND :time AND (time < :time OR key < :key)
         ORDER BY time DESC, key DESC LIMIT :limit",
    )?;
    let mut count = db
        .prepare_cached("SELECT count(*) FROM tasks WHERE owner = ? AND state = ? AND time >= ?")?;
    let (mut sort_keys, mut total) = (Vec::new(), 0);
    let mut rows = tallies.query((range.owner, state))?;
    while let Some(row) = rows.next()? {
        let state: u8 = row.get(0)?;
        total += match range.since {
            i64::MIN => number(row, 1)?,
            since => count.query_row((range.owner, state, since), |row| number(row, 0))?,
        };
        let bounds = named_params! {
            ":owner": range.owner, ":state": state, ":since": range.since,
            ":time": range.before_time, ":key": range.before_key, ":limit": range.limit,
        };
        sort_keys.extend(newest.query_map(bounds, sort_key)?.collect::<Result<Vec<_>>>()?);
    }
    Ok((sort_keys, total))
}

/// The task that opened the context is found by its key, and the others by the index.
fn in_context(
    db: &Connection,
    range: &PageBounds,
    state: Option<u8>,
    context: &str,
    opener: Option<u64>,
) -> Result<(Vec<SortKey>, u64)> {
    const MATCHING: &str = "
        FROM (SELECT time, key, state FROM tasks
              WHERE key = :opener AND owner = :owner AND context = :context AND opens_context
              UNION ALL
              SELECT time, key, state FROM tasks INDEXED BY tasks_by_context
              WHERE owner = :owner AND context = :context AND NOT opens_context)
        WHERE time >= :since AND (:state IS NULL OR state = :state)";
    let opener = opener.map(u64::cast_signed);
    let filter = named_params! {
        ":opener": opener, ":owner": range.owner, ":context": context,
        ":since": range.since, ":state": state,
    };
    let mut count = db.prepare_cached(&format!("SELECT count(*) {MATCHING}"))?;
    let total = count.query_row(filter, |row| number(row, 0))?;
    let mut newest = db.prepare_cached(&format!(
        "SELECT time, key {MATCHING} AND time <= :time AND (time < :time OR key < :key)
         ORDER BY time DESC, key DESC LIMIT :limit"
    ))?;
    let bounds = named_params! { ":time": range.before_time, ":key": range.before_key, ":limit": range.limit };
    let sort_keys =
        newest.query_map(&*[filter, bounds].concat(), sort_key)?.collect::<Result<_>>()?;
    Ok((sort_keys, total))
}

fn sort_key(row: &Row<'_>) -> Result<SortKey> {
    Ok((row.get(0)?, number(row, 1)?))
}
