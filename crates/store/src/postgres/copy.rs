//! Reading a database whole, and filling an empty one.

use std::pin::pin;

use duta_engine::Scopes;
use duta_engine::store::IdempotencyKey;
use duta_trust::audit::AuditLink;
use duta_types::Timestamp;
use futures_util::TryStreamExt;
use tokio::sync::mpsc::{Receiver, Sender};
use tokio_postgres::Row;
use tokio_postgres::types::Type;

use super::columns::{self, HEAD, WEBHOOK, number};
use super::database::{BEGIN, Database, NO_TIMEOUTS, format_of};
use super::error::Result;
use super::pool::PgSession;
use super::sql::sql;
use super::{documents, links, logs, usage};
use crate::OpenError;
use crate::rows::{RowChunker, RowSet, SegmentRow, SpendingRow, StoreRow};

type RowReader = fn(&Row) -> Result<StoreRow>;

/// A transaction that has filled a database. Unless it is committed, the database stays empty.
pub(crate) struct PendingImport<'a> {
    database: &'a Database,
    session: PgSession<'a>,
}

impl Database {
    /// Sends every row as of one moment, and returns the encoded keyring. It stops early if the
    /// receiver is dropped.
    pub(crate) async fn export(&self, to: Sender<RowSet>) -> Result<Option<Vec<u8>>, OpenError> {
        let tables: [(String, RowReader); 7] = [
            (format!("SELECT {HEAD}, t.packed FROM duta_tasks AS t ORDER BY key"), task),
            ("SELECT * FROM duta_segments".to_owned(), segment),
            ("SELECT * FROM duta_claims".to_owned(), idempotency_key),
            (format!("SELECT {WEBHOOK} FROM duta_webhooks AS w"), webhook),
            ("SELECT * FROM duta_spending".to_owned(), spent),
            ("SELECT * FROM duta_entries".to_owned(), |row| {
                documents::document(row).map(StoreRow::Document)
            }),
            ("SELECT * FROM duta_links".to_owned(), |row| links::link(row).map(StoreRow::Link)),
        ];
        let export = async {
            let ((mut session, keys), mut chunks) = (self.snapshot().await?, RowChunker::default());
            let is_format_1 = format_of(&mut session).await? == 1;
            if is_format_1 {
                chunks.add_format_1_marker();
            }
            for (mut select, reader) in tables {
                if is_format_1 {
                    let mark = format!("'{}'::text AS scopes", Scopes::UNLISTED);
                    select = select.replace("t.scopes", &mark);
                }
                let nothing = std::iter::empty::<(bool, Type)>();
                let mut rows = pin!(session.client()?.query_typed_raw(&select, nothing).await?);
                while let Some(row) = rows.try_next().await? {
                    if let Some(full) = chunks.add(reader(&row)?)
                        && to.send(full).await.is_err()
                    {
                        return Ok(None);
                    }
                }
            }
            let _ = to.send(chunks.rest()).await;
            session.query(&sql("COMMIT")).await?;
            Result::<_>::Ok(keys)
        };
        export.await.map_err(|error| self.failure(error))
    }

    /// Calls `begin` with the encoded keyring, and then `add` with each link as of one moment.
    pub(crate) async fn read_links<T>(
        &self,
        begin: impl FnOnce(Option<&[u8]>) -> Result<T, OpenError>,
        add: impl Fn(&mut T, AuditLink) -> Result<(), OpenError>,
    ) -> Result<T, OpenError> {
        let failed = |error| self.failure(error);
        let (session, keys) = self.snapshot().await.map_err(failed)?;
        let mut all = begin(keys.as_deref())?;
        let select = "SELECT * FROM duta_links ORDER BY place";
        let nothing = std::iter::empty::<(bool, Type)>();
        let rows = session.client().map_err(failed)?.query_typed_raw(select, nothing).await;
        let mut rows = pin!(rows.map_err(|error| failed(error.into()))?);
        while let Some(row) = rows.try_next().await.map_err(|error| failed(error.into()))? {
            add(&mut all, links::link(&row).map_err(failed)?.1)?;
        }
        Ok(all)
    }

    /// A transaction that sees one moment, and the keys as of then.
    async fn snapshot(&self) -> Result<(PgSession<'_>, Option<Vec<u8>>)> {
        let mut session = self.pool.session().await?;
        let begin = sql("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY");
        let keys = sql("SELECT document FROM duta_keys");
        let keys = session.pipeline(&[begin, sql(NO_TIMEOUTS), keys]).await?.swap_remove(2).pop();
        Ok((session, keys.map(|row| row.try_get(0)).transpose()?))
    }

    pub(crate) async fn import(
        &self,
        mut chunks: Receiver<RowSet>,
    ) -> Result<PendingImport<'_>, OpenError> {
        let failed = |error| self.failure(error);
        let mut session = self.pool.session().await.map_err(failed)?;
        let obstacle = "
            SELECT CASE
                WHEN EXISTS (SELECT FROM duta_tasks) OR EXISTS (SELECT FROM duta_claims)
                     OR EXISTS (SELECT FROM duta_entries)
                    THEN 'it has tasks already; name an empty database'
                WHEN EXISTS (SELECT FROM duta_links)
                    THEN 'it has an audit trail already; name an empty database'
                WHEN EXISTS (SELECT FROM duta_replicas WHERE expires > now())
                    THEN 'a server is using it; stop that first'
            END";
        // No replica can join until the copy is whole.
        let lock = sql("LOCK duta_replicas IN EXCLUSIVE MODE");
        let opening = [sql(BEGIN), sql(NO_TIMEOUTS), lock, sql(obstacle)];
        let checked = session.pipeline(&opening).await.map_err(failed)?.concat().pop();
        if let Some(obstacle) = checked.and_then(|row| row.get::<_, Option<String>>(0)) {
            return Err(self.failure(obstacle));
        }
        while let Some(rows) = chunks.recv().await {
            session.pipeline(&columns::insert(&rows, 0)).await.map_err(failed)?;
        }
        Ok(PendingImport { database: self, session })
    }
}

impl PendingImport<'_> {
    /// Stores the keys, builds the tallies and commits. Returns how many tasks the database has.
    pub(crate) async fn commit(mut self, keys: Option<&[u8]>) -> Result<u64, OpenError> {
        let set_keys = "INSERT INTO duta_keys (document) SELECT $1 WHERE $1 IS NOT NULL
                        ON CONFLICT (only_row) DO UPDATE SET document = excluded.document";
        let count = "INSERT INTO duta_tallies
                     SELECT holder, state, 0, count(*) FROM duta_tasks GROUP BY holder, state";
        let [clear_usage, count_usage] = usage::recount();
        let closing = [
            sql(set_keys).bind(keys),
            sql("DELETE FROM duta_tallies"),
            sql(count),
            clear_usage,
            count_usage,
            sql("ANALYZE duta_tasks, duta_segments, duta_claims, duta_webhooks, duta_links"),
            sql("SELECT count(*) AS tasks FROM duta_tasks"),
            sql("COMMIT"),
        ];
        let rows = self.session.pipeline(&closing).await.map(|answers| answers.concat());
        let tasks = rows.and_then(|rows| rows.first().map_or(Ok(0), |row| number(row, "tasks")));
        tasks.map_err(|error| self.database.failure(error))
    }
}

fn task(row: &Row) -> Result<StoreRow> {
    Ok(StoreRow::Task(columns::head(row)?, columns::packed(row)?))
}

fn segment(row: &Row) -> Result<StoreRow> {
    let (task, last) = (number(row, "task")?, number(row, "last")?);
    Ok(StoreRow::Segments(SegmentRow::split(task, last, logs::segment(row)?)))
}

fn idempotency_key(row: &Row) -> Result<StoreRow> {
    let expires = Timestamp::from_millis(row.try_get("expires")?);
    let key = IdempotencyKey { digest: columns::bytes(row, "digest")?, expires };
    Ok(StoreRow::IdempotencyKey(key, columns::id(row, "task")?))
}

fn webhook(row: &Row) -> Result<StoreRow> {
    columns::webhook(row).map(StoreRow::Webhook)
}

fn spent(row: &Row) -> Result<StoreRow> {
    let (caller, amount) = (columns::text(row, "caller")?, number(row, "amount")?);
    Ok(StoreRow::Spending(SpendingRow { day: row.try_get("day")?, caller, amount }))
}
