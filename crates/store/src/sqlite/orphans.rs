//! Reading orphaned pages: those below a damaged page, which no search of their table can reach.
//!
//! In a copy of the file, each orphan is made the root of each damaged table in turn. A page of
//! another table yields values of the wrong types, which the strict tables refuse.

use std::error::Error;
use std::path::Path;

use rusqlite::{Connection, Result};

use super::scan::copy_rows;

/// Adds to `to` the rows of `tables` on the orphaned pages of `from`, using a copy at `scratch`.
pub(super) fn copy(
    from: &Connection,
    scratch: &Path,
    to: &Connection,
    tables: &[&str],
) -> std::result::Result<(), Box<dyn Error>> {
    let pages = if tables.is_empty() { Vec::new() } else { unreached_pages(from) };
    let Some(path) = from.path().filter(|_| !pages.is_empty()) else { return Ok(()) };
    std::fs::copy(path, scratch)?;
    let wal = format!("{path}-wal");
    if Path::new(&wal).exists() {
        std::fs::copy(wal, format!("{}-wal", scratch.display()))?;
    }
    let db = Connection::open(scratch)?;
    for (table, page) in tables.iter().flat_map(|table| pages.iter().map(move |it| (table, it))) {
        if set_root(&db, table, *page).is_ok() {
            copy_rows(&db, &format!("SELECT * FROM {table} NOT INDEXED"), [], to, table)?;
        }
    }
    Ok(())
}

/// The pages that are in no table and not free. If the list of free pages is damaged there are
/// none, since a free page may hold rows that were deleted.
fn unreached_pages(db: &Connection) -> Vec<u32> {
    let problems =
        db.query_row("PRAGMA quick_check(2000000000)", [], |row| row.get::<_, String>(0));
    let problems =
        problems.ok().filter(|problems| !problems.contains("Freelist")).unwrap_or_default();
    let page = |line: &str| line.strip_prefix("Page ")?.strip_suffix(": never used")?.parse().ok();
    problems.lines().filter_map(page).collect()
}

fn set_root(db: &Connection, table: &str, page: u32) -> Result<()> {
    db.execute_batch("PRAGMA writable_schema = ON; PRAGMA synchronous = OFF")?;
    db.execute("UPDATE sqlite_schema SET rootpage = ? WHERE name = ?", (page, table))?;
    db.flush_prepared_statement_cache();
    db.execute_batch("PRAGMA writable_schema = RESET; PRAGMA writable_schema = ON")
}
