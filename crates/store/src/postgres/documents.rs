//! Documents, which the schema calls entries.

use duta_engine::store::{DocumentQuery, StoredDocument};
use duta_types::Timestamp;
use tokio_postgres::Row;

use super::error::Result;
use super::sql::{Sql, sql};

const INSERT: &str = "INSERT INTO duta_entries SELECT * FROM unnest($1, $2, $3, $4, $5, $6, $7)";

pub(super) fn one(key: &str) -> Sql<'_> {
    sql("SELECT * FROM duta_entries WHERE key = $1").bind(key)
}

pub(super) fn page(query: &DocumentQuery) -> Sql<'_> {
    let (open, (time, key)) = (if query.only_open { "AND open" } else { "" }, query.upper_bound());
    let select = format!(
        "SELECT * FROM duta_entries WHERE book = $1 AND (time, key) < ($2, $3) {open}
         ORDER BY time DESC, key DESC LIMIT $4"
    );
    sql(select).bind(&*query.collection).bind(time).bind(key).bind(i64::from(query.limit))
}

pub(super) fn insert(documents: &[StoredDocument]) -> Sql<'_> {
    with_columns(INSERT.to_owned(), documents)
}

/// Stores documents that the database has lost, except those that have a later version by now.
pub(super) fn put_back(documents: &[StoredDocument]) -> Sql<'_> {
    let replace = "
        ON CONFLICT (key) DO UPDATE SET (time, expires, version, open, document)
            = (excluded.time, excluded.expires, excluded.version, excluded.open, excluded.document)
        WHERE duta_entries.version < excluded.version";
    with_columns(format!("{INSERT} {replace}"), documents)
}

fn with_columns(statement: String, documents: &[StoredDocument]) -> Sql<'_> {
    sql(statement)
        .column(documents, |it| it.time.millis())
        .column(documents, |it| it.expires.millis())
        .column(documents, |it| it.version.cast_signed())
        .column(documents, |it| it.is_open)
        .column(documents, |it| &*it.key)
        .column(documents, |it| &*it.collection)
        .column(documents, |it| &*it.json)
}

pub(super) fn document(row: &Row) -> Result<StoredDocument> {
    Ok(StoredDocument {
        key: row.try_get("key")?,
        collection: row.try_get("book")?,
        version: row.try_get::<_, i32>("version")?.cast_unsigned(),
        time: Timestamp::from_millis(row.try_get("time")?),
        expires: Timestamp::from_millis(row.try_get("expires")?),
        is_open: row.try_get("open")?,
        json: row.try_get("document")?,
    })
}
