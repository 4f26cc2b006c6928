//! What each caller has spent of each day's quota.

use rusqlite::{Connection, OptionalExtension, Result};

use super::read::number;

pub(super) fn get(db: &Connection, day: i64, caller: &str) -> Result<u64> {
    let mut select =
        db.prepare_cached("SELECT amount FROM spending WHERE day = ? AND caller = ?")?;
    Ok(select.query_row((day, caller), |row| number(row, 0)).optional()?.unwrap_or(0))
}

pub(super) fn set(db: &Connection, day: i64, caller: &str, amount: u64) -> Result<()> {
    let sql = "INSERT INTO spending VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET amount = ?3";
    db.prepare_cached(sql)?.execute((day, caller, amount.cast_signed())).map(drop)
}

pub(super) fn delete_before(db: &Connection, day: i64) -> Result<()> {
    db.execute("DELETE FROM spending WHERE day < ?", [day]).map(drop)
}
