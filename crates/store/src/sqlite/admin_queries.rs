//! The operator's queries, which span all owners.

use duta_engine::store::{SearchPage, StoreCounts, TaskHead, TaskSearch, TaskSummary, Webhook};
use duta_engine::{ANONYMOUS, Owner};
use duta_types::{TaskState, Timestamp};
use rusqlite::{Connection, OptionalExtension, Result, Row, named_params};

use super::read::{self, number, state};
use super::webhooks::webhook;

const OF_OWNERS: &str = "
    (:agent IS NULL OR agent = :agent)
    AND (:caller IS NULL OR CASE WHEN anonymous THEN :anonymous ELSE name END = :caller)";

pub(super) fn counts(db: &Connection) -> Result<StoreCounts> {
    let sql = "SELECT state, sum(count) FROM tallies WHERE count > 0 GROUP BY state ORDER BY state";
    let tally = |row: &Row<'_>| Ok((state(row, 0)?, number(row, 1)?));
    let count = |rows: &str| {
        let most = StoreCounts::MAX_COUNTED;
        let sql = format!("SELECT count(*) FROM (SELECT 1 FROM {rows} LIMIT {most})");
        db.prepare_cached(&sql)?.query_row([], |row| number(row, 0))
    };
    Ok(StoreCounts {
        tasks: db.prepare_cached(sql)?.query_map([], tally)?.collect::<Result<_>>()?,
        approvals: count("tasks INDEXED BY tasks_frozen WHERE frozen")?,
        failing_webhooks: count("webhooks WHERE failing_since IS NOT NULL")?,
    })
}

pub(super) fn failing_webhooks(
    db: &Connection,
    before: u64,
    limit: usize,
) -> Result<Vec<(Webhook, TaskHead)>> {
    let sql = "SELECT * FROM webhooks INDEXED BY webhooks_failing
               WHERE failing_since IS NOT NULL AND serial < ? ORDER BY serial DESC LIMIT ?";
    let mut found = Vec::new();
    for one in db.prepare_cached(sql)?.query_map((before.cast_signed(), limit as i64), webhook)? {
        let one = one?;
        if let Some(stored) = read::row(db, one.task)? {
            found.push((one, TaskHead { notes: Vec::new(), ..stored.head }));
        }
    }
    Ok(found)
}

pub(super) fn search(db: &Connection, search: &TaskSearch) -> Result<SearchPage> {
    if let Some(from) = search.merge_from()
        && let Some(ranges) = few_ranges(db, search)?
    {
        return merge(db, search, &ranges, from);
    }
    scan(db, search)
}

/// Each group and state that the search covers, unless they are too many to merge.
fn few_ranges(db: &Connection, search: &TaskSearch) -> Result<Option<Vec<(i64, u8)>>> {
    let sql = format!(
        "SELECT owner, state FROM owners CROSS JOIN tallies ON owner = id
         WHERE (:state IS NULL OR state = :state) AND {OF_OWNERS} LIMIT :limit"
    );
    let filter = named_params! {
        ":agent": search.agent, ":caller": search.caller, ":anonymous": ANONYMOUS,
        ":state": search.state.map(TaskState::number), ":limit": search.max_ranges as i64 + 1,
    };
    let mut select = db.prepare_cached(&sql)?;
    let ranges = select.query_map(filter, |row| Ok((row.get(0)?, row.get(1)?)))?;
    Ok(Some(ranges.collect::<Result<Vec<_>>>()?).filter(|all| all.len() <= search.max_ranges))
}

fn merge(
    db: &Connection,
    search: &TaskSearch,
    ranges: &[(i64, u8)],
    (time, key): (i64, i64),
) -> Result<SearchPage> {
    let mut newest = db.prepare_cached(
        "SELECT time, key FROM tasks INDEXED BY tasks_by_state
         WHERE owner = ?1 AND state = ?2 AND time <= ?3 AND (time < ?3 OR key < ?4)
         ORDER BY time DESC, key DESC LIMIT ?5",
    )?;
    let mut sort_keys: Vec<(i64, i64)> = Vec::new();
    for (owner, state) in ranges {
        let bounds = (owner, state, time, key, search.limit as i64 + 1);
        for sort_key in newest.query_map(bounds, |row| Ok((row.get(0)?, row.get(1)?)))? {
            sort_keys.push(sort_key?);
        }
    }
    sort_keys.sort_unstable_by(|a, b| b.cmp(a));
    let mut select = db.prepare_cached(&format!("{} WHERE key = ?", select_summaries()))?;
    let page =
        sort_keys.iter().take(search.limit + 1).map(|(_, key)| select.query_row([key], summary));
    Ok(search.merged_page(page.collect::<Result<_>>()?))
}

fn scan(db: &Connection, search: &TaskSearch) -> Result<SearchPage> {
    let (before, wanted) = (search.scan_from(), search.limit + 1);
    let sql = "SELECT key FROM tasks WHERE key < ? ORDER BY key DESC LIMIT 1 OFFSET ?";
    let bounds = (before, search.max_scanned as i64 - 1);
    let floor = db.prepare_cached(sql)?.query_row(bounds, |row| number(row, 0)).optional()?;
    // The unary plus keeps the planner from using another index than the key's.
    let sql = format!(
        "{} WHERE key >= :floor AND key < :before AND (:state IS NULL OR +state = :state)
           AND {OF_OWNERS} AND (:prefix IS NULL OR substr(notes, 1, length(:prefix)) = :prefix)
           AND (:text IS NULL OR +context = :text OR instr(opening, CAST(:text AS BLOB))
                OR :escaped NOT NULL AND instr(opening, :escaped)
                OR :tail NOT NULL AND substr(secret, 13) = :tail OR :trace NOT NULL AND instr(notes, :trace))
         ORDER BY key DESC LIMIT :limit",
        select_summaries()
    );
    let filter = named_params! {
        ":agent": search.agent, ":caller": search.caller, ":anonymous": ANONYMOUS,
        ":state": search.state.map(TaskState::number), ":text": search.text, ":prefix": search.notes_prefix(),
        ":escaped": search.json_escaped(), ":tail": search.id_tail(), ":trace": search.trace_id(),
        ":floor": floor.map_or(0, u64::cast_signed), ":before": before, ":limit": wanted as i64,
    };
    let tasks = db.prepare_cached(&sql)?.query_map(filter, summary)?.collect::<Result<_>>()?;
    Ok(search.scanned_page(tasks, floor))
}

fn select_summaries() -> String {
    format!(
        "SELECT key, secret, agent, name, state, time, frozen, coalesce(packed, (
             SELECT CASE WHEN size IS NULL AND length(events) <= {} THEN events END
             FROM segments WHERE task = key ORDER BY segments.last LIMIT 1)) AS opening
         FROM tasks CROSS JOIN owners ON owners.id = tasks.owner",
        TaskSummary::OPENING_BYTES
    )
}

fn summary(row: &Row<'_>) -> Result<TaskSummary> {
    Ok(TaskSummary {
        id: read::id(row)?,
        agent: row.get(2)?,
        owner: Owner::from_stored(row.get_ref(3)?.as_str()?),
        state: state(row, 4)?,
        time: Timestamp::from_millis(row.get(5)?),
        awaits_approval: row.get(6)?,
        opening: row.get(7)?,
    })
}
