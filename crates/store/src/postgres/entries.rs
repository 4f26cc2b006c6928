//! The table of entries.

use duta_engine::store::{Entry, Leaf};
use duta_types::Timestamp;
use tokio_postgres::Row;

use super::Database;
use super::pool::Result;
use super::sql::{Sql, sql};
use crate::OpenError;

const INSERT: &str = "INSERT INTO duta_entries SELECT * FROM unnest($1, $2, $3, $4, $5, $6, $7)";

pub(super) fn one(key: &str) -> Sql<'_> {
    sql("SELECT * FROM duta_entries WHERE key = $1").bind(key)
}

pub(super) fn page(leaf: &Leaf) -> Sql<'_> {
    let (open, (time, key)) = (if leaf.only_open { "AND open" } else { "" }, leaf.bound());
    let select = format!(
        "SELECT * FROM duta_entries WHERE book = $1 AND (time, key) < ($2, $3) {open}
         ORDER BY time DESC, key DESC LIMIT $4"
    );
    sql(select).bind(&*leaf.book).bind(time).bind(key).bind(i64::from(leaf.limit))
}

pub(super) fn insert(entries: &[Entry]) -> Sql<'_> {
    with_columns(INSERT.to_owned(), entries)
}

/// Adds entries that were lost, each unless it has a later version by now.
pub(super) fn put_back(entries: &[Entry]) -> Sql<'_> {
    let replace = "
        ON CONFLICT (key) DO UPDATE SET (time, expires, version, open, document)
            = (excluded.time, excluded.expires, excluded.version, excluded.open, excluded.document)
        WHERE duta_entries.version < excluded.version";
    with_columns(format!("{INSERT} {replace}"), entries)
}

fn with_columns(statement: String, entries: &[Entry]) -> Sql<'_> {
    sql(statement)
        .column(entries, |it| it.time.millis())
        .column(entries, |it| it.expires.millis())
        .column(entries, |it| it.version.cast_signed())
        .column(entries, |it| it.is_open)
        .column(entries, |it| &*it.key)
        .column(entries, |it| &*it.book)
        .column(entries, |it| &*it.document)
}

pub(super) fn entry(row: &Row) -> Result<Entry> {
    Ok(Entry {
        key: row.try_get("key")?,
        book: row.try_get("book")?,
        version: row.try_get::<_, i32>("version")?.cast_unsigned(),
        time: Timestamp::from_millis(row.try_get("time")?),
        expires: Timestamp::from_millis(row.try_get("expires")?),
        is_open: row.try_get("open")?,
        document: row.try_get("document")?,
    })
}

impl Database {
    pub(crate) async fn entry(&self, key: &str) -> std::result::Result<Option<Entry>, OpenError> {
        Ok(self.select_entries(one(key)).await?.pop())
    }

    pub(crate) async fn entries(&self, leaf: &Leaf) -> std::result::Result<Vec<Entry>, OpenError> {
        self.select_entries(page(leaf)).await
    }

    async fn select_entries(&self, select: Sql<'_>) -> std::result::Result<Vec<Entry>, OpenError> {
        let rows = self.pool.query(select).await;
        rows.and_then(|rows| rows.iter().map(entry).collect()).map_err(|fault| self.failure(fault))
    }
}
