//! The tallies of stored bytes, the room on the disk, and the anonymous tasks that can give way.

use std::sync::LazyLock;

use duta_engine::store::{DiskSpace, Eviction, StoreUsage, TaskHead};
use duta_engine::{Owner, TaskId};
use rusqlite::{Connection, OptionalExtension, Result, Row, params};

use super::read::{self, number};
use crate::usage::{self, ALL_ANONYMOUS, ALL_NAMED, UsageChanges};

/// The bytes that a row of `tasks` counts for. SQLite finds these lengths without the contents.
static SIZE: LazyLock<String> = LazyLock::new(|| {
    format!(
        "{} + octet_length(context) + length(notes) + coalesce(length(packed), 0)
         + (SELECT coalesce(sum(coalesce(size, length(events))), 0) FROM segments WHERE task = key)
         + (SELECT coalesce(sum(octet_length(id) + octet_length(url) + length(settings)), 0)
            FROM webhooks WHERE task = key)",
        TaskHead::OVERHEAD
    )
});

/// Adds all the bytes of the task with this key to its owner's tally, or takes them off with a `sign`
/// of -1. Returns that owner, if there is such a task.
pub(super) fn count_task(
    db: &Connection,
    changes: &mut UsageChanges,
    key: i64,
    sign: i64,
) -> Result<Option<Owner>> {
    static SELECT: LazyLock<String> = LazyLock::new(|| {
        format!("SELECT name, {} FROM tasks JOIN owners ON owners.id = owner WHERE key = ?", *SIZE)
    });
    let count = |row: &Row<'_>| {
        let owner = Owner::from_stored(row.get_ref(0)?.as_str()?);
        changes.add(&owner, sign * row.get::<_, i64>(1)?);
        Ok(owner)
    };
    db.prepare_cached(&SELECT)?.query_row([key], count).optional()
}

pub(super) fn write(db: &Connection, changes: &UsageChanges) -> Result<()> {
    let add = "INSERT INTO usage VALUES (?1, ?2) ON CONFLICT DO UPDATE SET bytes = bytes + ?2";
    let mut add = db.prepare_cached(add)?;
    for (name, change) in changes.iter() {
        add.execute(params![name, change])?;
        if change < 0 {
            db.prepare_cached("DELETE FROM usage WHERE name = ? AND bytes <= 0")?
                .execute([name])?;
        }
    }
    Ok(())
}

/// Makes the tallies anew from the tasks, after a migration or a copy.
pub(super) fn recount(db: &Connection) -> Result<()> {
    db.execute_batch(&format!(
        "DELETE FROM usage;
         WITH groups AS MATERIALIZED (
             SELECT name, anonymous, bytes FROM (
                 SELECT owner, sum({}) AS bytes FROM tasks NOT INDEXED GROUP BY owner
             ) JOIN owners ON id = owner)
         INSERT INTO usage
         SELECT name, sum(bytes) FROM groups GROUP BY name
         UNION ALL
         SELECT iif(anonymous, '{ALL_ANONYMOUS}', '{ALL_NAMED}'), sum(bytes) FROM groups GROUP BY anonymous",
        *SIZE
    ))
}

pub(super) fn of_owners(db: &Connection, owners: &[Owner]) -> Result<StoreUsage> {
    let mut select = db.prepare_cached("SELECT name, bytes FROM usage WHERE name = ?")?;
    let mut tallies = Vec::new();
    for name in usage::names(owners) {
        tallies.extend(select.query_row([name], |row| row.try_into()).optional()?);
    }
    Ok(StoreUsage { disk: disk_space(db)?, ..usage::of_tallies(tallies) })
}

pub(super) fn owners_above(db: &Connection, bytes: u64) -> Result<Vec<(Owner, u64)>> {
    let mut select = db.prepare("SELECT name, bytes FROM usage WHERE bytes >= ?")?;
    let tallies = select.query_map([bytes.cast_signed()], |row| row.try_into())?;
    Ok(usage::of_tallies(tallies.collect::<Result<_>>()?).owners)
}

/// The room on the database's disk, unless it is in memory or its file system does not say.
pub(super) fn disk_space(db: &Connection) -> Result<Option<DiskSpace>> {
    let disk = db.path().and_then(|path| rustix::fs::statvfs(path).ok());
    let Some(disk) = disk.filter(|disk| disk.f_blocks > 0) else { return Ok(None) };
    // The file never shrinks, so the room that a purge makes is inside it.
    let sql = "SELECT freelist_count * page_size FROM pragma_freelist_count, pragma_page_size";
    let reusable = db.prepare_cached(sql)?.query_row([], |row| number(row, 0))?;
    Ok(Some(DiskSpace {
        capacity: disk.f_blocks.saturating_mul(disk.f_frsize),
        free: disk.f_bavail.saturating_mul(disk.f_frsize).saturating_add(reusable),
    }))
}

pub(super) fn evictable(
    db: &Connection,
    eviction: Eviction,
    limit: usize,
) -> Result<Vec<(TaskId, u64)>> {
    let (condition, rank) = match eviction {
        Eviction::Finished => ("tallies.state IN (3, 4, 5, 7)", "0"),
        Eviction::Waiting => (
            "tallies.state IN (6, 8) AND NOT running",
            "(SELECT -bytes FROM usage WHERE name = owners.name)",
        ),
    };
    let sql = format!(
        "SELECT key, secret, {} FROM (
             SELECT key AS found, {rank} AS rank, time AS since FROM owners
             CROSS JOIN tallies ON tallies.owner = owners.id
             CROSS JOIN tasks ON (tasks.owner, tasks.state) = (tallies.owner, tallies.state)
             WHERE anonymous AND {condition} ORDER BY rank, since, found LIMIT ?
         ) CROSS JOIN tasks ON key = found ORDER BY rank, since, found",
        *SIZE
    );
    let sized = |row: &Row<'_>| Ok((read::id(row)?, number(row, 2)?));
    db.prepare_cached(&sql)?.query_map([limit as i64], sized)?.collect()
}
