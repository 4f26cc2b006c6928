//! Reading a database whole, and filling an empty one.

use std::pin::pin;

use duta_engine::Scopes;
use duta_engine::store::Claim;
use duta_trust::audit::AuditLink;
use duta_types::Timestamp;
use futures_util::TryStreamExt;
use tokio::sync::mpsc::{Receiver, Sender};
use tokio_postgres::Row;
use tokio_postgres::types::Type;

use super::columns::{self, HEAD, WEBHOOK, number};
use super::database::{BEGIN, format_of};
use super::pool::{Result, Session};
use super::sql::sql;
use super::{Database, entries, links};
use crate::OpenError;
use crate::rows::{Portions, Record, Rows, Spent, Unpacked};

type Reader = fn(&Row) -> Result<Record>;

/// A transaction that has filled a database. Unless it is committed, the database stays empty.
pub(crate) struct Import<'a> {
    database: &'a Database,
    session: Session<'a>,
}

impl Database {
    /// Sends every record as of one moment, or as many as are wanted, and returns the keys.
    pub(crate) async fn export(
        &self,
        to: Sender<Rows>,
    ) -> std::result::Result<Option<Vec<u8>>, OpenError> {
        let tables: [(String, Reader); 7] = [
            (format!("SELECT {HEAD}, t.packed FROM duta_tasks AS t ORDER BY key"), task),
            ("SELECT * FROM duta_segments".to_owned(), segment),
            ("SELECT * FROM duta_claims".to_owned(), claim),
            (format!("SELECT {WEBHOOK} FROM duta_webhooks AS w"), webhook),
            ("SELECT * FROM duta_spending".to_owned(), spent),
            ("SELECT * FROM duta_entries".to_owned(), |row| entries::entry(row).map(Record::Entry)),
            ("SELECT * FROM duta_links".to_owned(), |row| links::link(row).map(Record::Link)),
        ];
        let export = async {
            let ((mut session, keys), mut portions) = (self.snapshot().await?, Portions::default());
            let is_format_1 = format_of(&mut session).await? == 1;
            if is_format_1 {
                portions.mark_format_1_claims();
            }
            for (mut select, reader) in tables {
                if is_format_1 {
                    let mark = format!("'{}'::text AS scopes", Scopes::UNLISTED);
                    select = select.replace("t.scopes", &mark);
                }
                let nothing = std::iter::empty::<(bool, Type)>();
                let mut rows = pin!(session.client()?.query_typed_raw(&select, nothing).await?);
                while let Some(row) = rows.try_next().await? {
                    if let Some(full) = portions.add(reader(&row)?)
                        && to.send(full).await.is_err()
                    {
                        return Ok(None);
                    }
                }
            }
            let _ = to.send(portions.rest()).await;
            session.query(&sql("COMMIT")).await?;
            Result::Ok(keys)
        };
        export.await.map_err(|fault| self.failure(fault))
    }

    /// Folds the links, as of one moment, into what `begin` makes of the keys.
    pub(crate) async fn read_links<T>(
        &self,
        begin: impl FnOnce(Option<&[u8]>) -> std::result::Result<T, OpenError>,
        add: impl Fn(&mut T, AuditLink) -> std::result::Result<(), OpenError>,
    ) -> std::result::Result<T, OpenError> {
        let failed = |fault| self.failure(fault);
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
    async fn snapshot(&self) -> Result<(Session<'_>, Option<Vec<u8>>)> {
        let mut session = self.pool.session().await?;
        let begin = sql("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY");
        let keys = sql("SELECT document FROM duta_keys");
        let keys = session.pipeline(&[begin, sql(UNHURRIED), keys]).await?.swap_remove(2).pop();
        Ok((session, keys.map(|row| row.try_get(0)).transpose()?))
    }

    pub(crate) async fn import(
        &self,
        mut portions: Receiver<Rows>,
    ) -> std::result::Result<Import<'_>, OpenError> {
        let failed = |fault| self.failure(fault);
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
        let opening = [sql(BEGIN), sql(UNHURRIED), lock, sql(obstacle)];
        let checked = session.pipeline(&opening).await.map_err(failed)?.concat().pop();
        if let Some(obstacle) = checked.and_then(|row| row.get::<_, Option<String>>(0)) {
            return Err(self.failure(obstacle));
        }
        while let Some(rows) = portions.recv().await {
            session.pipeline(&columns::insert(&rows, 0)).await.map_err(failed)?;
        }
        Ok(Import { database: self, session })
    }
}

impl Import<'_> {
    /// Returns how many tasks the database has.
    pub(crate) async fn commit(
        mut self,
        keys: Option<&[u8]>,
    ) -> std::result::Result<u64, OpenError> {
        let set_keys = "INSERT INTO duta_keys (document) SELECT $1 WHERE $1 IS NOT NULL
                        ON CONFLICT (only_row) DO UPDATE SET document = excluded.document";
        let count = "INSERT INTO duta_tallies
                     SELECT holder, state, 0, count(*) FROM duta_tasks GROUP BY holder, state";
        let closing = [
            sql(set_keys).bind(keys),
            sql("DELETE FROM duta_tallies"),
            sql(count),
            sql("ANALYZE duta_tasks, duta_segments, duta_claims, duta_webhooks, duta_links"),
            sql("SELECT count(*) AS tasks FROM duta_tasks"),
            sql("COMMIT"),
        ];
        let tasks =
            self.session.pipeline(&closing).await.and_then(|answers| {
                answers.concat().first().map_or(Ok(0), |row| number(row, "tasks"))
            });
        tasks.map_err(|fault| self.database.failure(fault))
    }
}

/// A copy is long, and must not fall to limits that were set with short transactions in mind.
pub(super) const UNHURRIED: &str = "SELECT set_config('statement_timeout', '0', true),
                                set_config('idle_in_transaction_session_timeout', '0', true)";

fn task(row: &Row) -> Result<Record> {
    Ok(Record::Task(columns::head(row)?, columns::packed(row)?))
}

fn segment(row: &Row) -> Result<Record> {
    let (task, last) = (number(row, "task")?, number(row, "last")?);
    Ok(Record::Segment(Unpacked { task, last, segment: columns::segment(row)? }))
}

fn claim(row: &Row) -> Result<Record> {
    let expires = Timestamp::from_millis(row.try_get("expires")?);
    let claim = Claim { digest: columns::bytes(row, "digest")?, expires };
    Ok(Record::Claim(claim, columns::id(row, "task")?))
}

fn webhook(row: &Row) -> Result<Record> {
    columns::webhook(row).map(Record::Webhook)
}

fn spent(row: &Row) -> Result<Record> {
    let (caller, amount) = (columns::text(row, "caller")?, number(row, "amount")?);
    Ok(Record::Spent(Spent { day: row.try_get("day")?, caller, amount }))
}
