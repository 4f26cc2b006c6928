//! Copying the rows of a damaged database that can still be read, table by table.
//!
//! A walk along a table ends at the first bad page, but a search by row id can land beyond it. Only
//! SQLite itself reads the file, so no row that was deleted can come back from free space.

use std::collections::{BTreeMap, BTreeSet};
use std::error::Error;
use std::path::Path;

use rusqlite::types::ValueRef;
use rusqlite::{Connection, ErrorCode, Params, Result, Row, params_from_iter};

/// What was seen of one table.
#[derive(Default)]
pub(super) struct TableScan {
    /// The ids of the table's rows, readable or not, as far as the table and its indexes show them.
    pub(super) rows: BTreeSet<i64>,
    /// Whether one walk went through the whole table.
    pub(super) is_whole: bool,
    /// Whether `rows` is complete, because a walk went through the whole table or a whole index.
    pub(super) is_counted: bool,
}

/// Gives the empty database `to` the schema of `from`, and those of its rows that can be read.
pub(super) fn copy(from: &Connection, to: &Connection) -> Result<BTreeMap<String, TableScan>> {
    for statement in texts(from, "SELECT sql FROM sqlite_schema WHERE sql NOT NULL", [])? {
        to.execute_batch(&statement)?;
    }
    for pragma in ["application_id", "user_version"] {
        let value: i64 = from.pragma_query_value(None, pragma, |row| row.get(0))?;
        to.pragma_update(None, pragma, value)?;
    }
    let mut all = BTreeMap::<_, TableScan>::new();
    let tables = "SELECT name FROM sqlite_schema WHERE type = 'table' ORDER BY rowid";
    for table in texts(from, tables, [])? {
        // The links have no index. Their positions are close to tasks' keys, so those keys serve as
        // places to start from.
        let tasks = all.get("tasks").filter(|_| table == "links");
        let hints = tasks.map(|tasks| tasks.rows.clone()).unwrap_or_default();
        let scanned = copy_table(from, to, &table, hints)?;
        all.insert(table, scanned);
    }
    // A task cannot be saved without its owner, so owners are also recovered from their index.
    let index = "sqlite_autoindex_owners_1";
    let columns = texts(to, "SELECT name FROM pragma_index_info(?)", [index])?.join(", ");
    let owners = format!("SELECT id, 0, {columns} FROM owners INDEXED BY {index}");
    copy_rows(from, &owners, [], to, &format!("owners (id, anonymous, {columns})"))?;
    Ok(all)
}

fn copy_table(
    from: &Connection,
    to: &Connection,
    table: &str,
    mut hints: BTreeSet<i64>,
) -> Result<TableScan> {
    if to.prepare(&format!("SELECT rowid FROM {table}")).is_err() {
        let is_whole = copy_rows(from, &format!("SELECT * FROM {table}"), [], to, table)?;
        return Ok(TableScan { rows: BTreeSet::new(), is_whole, is_counted: is_whole });
    }
    let (mut indexed, mut is_index_whole) = (BTreeSet::new(), false);
    for index in texts(to, "SELECT name FROM pragma_index_list(?) WHERE NOT partial", [table])? {
        let (found, has_ended) =
            ids(from, &format!("SELECT rowid FROM {table} INDEXED BY {index}"), []);
        indexed.extend(found);
        is_index_whole |= has_ended;
    }
    hints.extend(&indexed);
    let (mut rows, is_whole) = find_rows(from, table, hints);
    if !is_whole {
        rows.extend(&indexed);
    }
    let select = format!("SELECT * FROM {table} WHERE rowid = ?");
    for id in &rows {
        copy_rows(from, &select, [id], to, table)?;
    }
    // A damaged page may give ids that no row ever had.
    let rows = if !is_whole && is_index_whole { indexed } else { rows };
    Ok(TableScan { rows, is_whole, is_counted: is_whole || is_index_whole })
}

/// Adds to `to` the rows of `tables` on the orphaned pages of `from`, using a copy at `scratch`.
///
/// Orphans lie below a damaged page, so no search of their table can reach them. In the copy, each
/// is made the root of each damaged table in turn. A page of another table yields values of the wrong
/// types, which the strict tables refuse.
pub(super) fn copy_orphans(
    from: &Connection,
    scratch: &Path,
    to: &Connection,
    tables: &[&str],
) -> Result<(), Box<dyn Error>> {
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

/// Walks both ways from each of the `starts`, and from ever further beyond each bad page. Returns
/// the row ids, and whether one walk went through the whole table in order.
fn find_rows(db: &Connection, table: &str, mut starts: BTreeSet<i64>) -> (BTreeSet<i64>, bool) {
    let select = |rest| format!("SELECT rowid FROM {table} NOT INDEXED WHERE {rest}");
    let onward = select("rowid >= ? ORDER BY rowid");
    let back = select("rowid > ? AND rowid < ? ORDER BY rowid DESC");
    let beyond = |id: i64| (0..63).filter_map(move |power| id.checked_add(1 << power));
    starts.extend(beyond(0).chain([i64::MIN, i64::MAX]));
    let (mut rows, mut reached) = (BTreeSet::new(), None);
    while let Some(start) = starts.pop_first() {
        if reached >= Some(start) {
            continue;
        }
        rows.extend(ids(db, &back, [reached.unwrap_or(i64::MIN), start]).0);
        let (found, has_ended) = ids(db, &onward, [start]);
        rows.extend(&found);
        if has_ended {
            return (rows, start == i64::MIN && found.is_sorted());
        }
        reached = Some(found.last().map_or(start, |last| start.max(*last)));
        starts.extend(found.last().into_iter().flat_map(|last| beyond(*last)));
    }
    (rows, false)
}

/// The row ids that a query gives before it fails, and whether it came to its end.
fn ids(db: &Connection, select: &str, params: impl Params) -> (Vec<i64>, bool) {
    let mut found = Vec::new();
    let walk = || {
        let mut select = db.prepare_cached(select)?;
        select.query_map(params, |row| row.get(0))?.try_for_each(|id| id.map(|id| found.push(id)))
    };
    let has_ended = walk().is_ok();
    (found, has_ended)
}

/// Returns whether every row could be read. Only a failure to write is an error.
fn copy_rows(
    from: &Connection,
    select: &str,
    params: impl Params,
    to: &Connection,
    target: &str,
) -> Result<bool> {
    let Ok(mut select) = from.prepare_cached(select) else { return Ok(false) };
    let columns = select.column_count();
    let places = vec!["?"; columns].join(", ");
    let mut insert =
        to.prepare_cached(&format!("INSERT OR IGNORE INTO {target} VALUES ({places})"))?;
    let Ok(mut rows) = select.query(params) else { return Ok(false) };
    let mut is_whole = true;
    loop {
        let row = match rows.next() {
            Ok(Some(row)) => row,
            Ok(None) => return Ok(is_whole),
            Err(_) => return Ok(false),
        };
        match values(row, columns).map(|values| insert.execute(params_from_iter(values))) {
            Some(Ok(_)) => {}
            Some(Err(error)) if !is_wrong_type(&error) => return Err(error),
            _ => is_whole = false,
        }
    }
}

fn values<'a>(row: &'a Row<'_>, columns: usize) -> Option<Vec<ValueRef<'a>>> {
    let value = |at| match row.get_ref(at).ok()? {
        ValueRef::Text(text) if str::from_utf8(text).is_err() => None,
        value => Some(value),
    };
    (0..columns).map(value).collect()
}

/// Whether a value is not of its column's type.
fn is_wrong_type(error: &rusqlite::Error) -> bool {
    let code = error.sqlite_error_code();
    matches!(code, Some(ErrorCode::ConstraintViolation | ErrorCode::TypeMismatch))
}

fn texts(db: &Connection, select: &str, params: impl Params) -> Result<Vec<String>> {
    db.prepare(select)?.query_map(params, |row| row.get(0))?.collect()
}
