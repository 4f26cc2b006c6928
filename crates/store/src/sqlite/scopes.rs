//! The scopes that tasks need. The table `owners` has a row for each agent, owner and set of
//! scopes, which the code calls a group. Tasks are indexed and tallied by group, so scopes cost a
//! task nothing.

use duta_engine::store::StoredTask;
use duta_engine::{Owner, Scopes};
use rusqlite::{Connection, Result, Row, named_params};

use super::read::{self, number};

/// The groups of one owner on one agent, each with the scopes that its tasks need.
pub(super) fn groups(db: &Connection, agent: &str, owner: &Owner) -> Result<Vec<(i64, Scopes)>> {
    let sql = "SELECT id, scopes FROM owners WHERE agent = ? AND name = ?";
    let group = |row: &Row<'_>| Ok((row.get(0)?, Scopes::from_stored(row.get_ref(1)?.as_str()?)));
    db.prepare_cached(sql)?.query_map([agent, owner.as_str()], group)?.collect()
}

pub(super) fn in_context(
    db: &Connection,
    agent: &str,
    owner: &Owner,
    context: &str,
    opener: Option<u64>,
) -> Result<Vec<Scopes>> {
    let sql = "SELECT scopes FROM owners WHERE agent = :agent AND name = :name AND scopes <> '' AND (
                   EXISTS (SELECT 1 FROM tasks
                           WHERE key = :opener AND owner = owners.id AND context = :context)
                   OR EXISTS (SELECT 1 FROM tasks INDEXED BY tasks_by_context
                              WHERE owner = owners.id AND context = :context AND NOT opens_context))";
    let filter = named_params! {
        ":agent": agent, ":name": owner.as_str(), ":context": context,
        ":opener": opener.map(u64::cast_signed),
    };
    let scopes = |row: &Row<'_>| Ok(Scopes::from_stored(row.get_ref(0)?.as_str()?));
    db.prepare_cached(sql)?.query_map(filter, scopes)?.collect()
}

pub(super) fn unscoped(
    db: &Connection,
    before: u64,
    limit: usize,
    budget: usize,
) -> Result<Vec<StoredTask>> {
    const MARKED: &str = "SELECT id FROM owners WHERE instr(scopes, '%un')
                          AND NOT anonymous AND name NOT IN ('local', 'front', 'console')";
    if !db.prepare(MARKED)?.exists([])? {
        return Ok(Vec::new());
    }
    // The unary plus keeps the planner from using another index than the key's.
    let sql = format!(
        "SELECT key FROM tasks WHERE key < ? AND +owner IN ({MARKED}) ORDER BY key DESC LIMIT ?"
    );
    let mut select = db.prepare(&sql)?;
    let keys = select.query_map([before.cast_signed(), limit as i64], |row| number(row, 0))?;
    let found = read::find_tasks(db, keys.collect::<Result<Vec<_>>>()?, budget, true)?;
    found.into_iter().map(|task| task.fetch(db)).collect()
}
