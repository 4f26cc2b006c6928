//! Erasing a caller, while replicas may be running.

use std::time::Instant;

use duta_engine::ErasedTask;
use duta_trust::Keyring;

use super::columns::{self, HEAD};
use super::database::{BEGIN, Database, LOCK_COMMANDS_CHAIN, LOCKING_SETTINGS, NO_TIMEOUTS};
use super::error::Result;
use super::expiry::delete_tasks;
use super::sql::sql;
use super::{documents, links, usage};
use crate::OpenError;
use crate::audit_chain::{self, OWN_CHAIN};
use crate::maintenance::{CallerErasure, ERASE_BATCH, LOCK_TIMEOUT};

const PAUSE: std::time::Duration = std::time::Duration::from_millis(500);

/// The statements that rewrite each table. Setting a column's type drops the samples that the
/// planner took of it in format 1, and resets its storage. The inbox is simply emptied, since
/// nothing relies on a signal's arrival.
const REWRITES: [&[&str]; 8] = [
    &["ALTER TABLE duta_tasks ALTER owner TYPE bytea", "CLUSTER duta_tasks USING duta_tasks_pkey"],
    &["CLUSTER duta_segments USING duta_segments_pkey"],
    &["CLUSTER duta_webhooks USING duta_webhooks_pkey"],
    &[
        "ALTER TABLE duta_entries ALTER document TYPE text",
        "CLUSTER duta_entries USING duta_entered_once",
    ],
    &[
        "ALTER TABLE duta_spending ALTER caller TYPE bytea",
        "CLUSTER duta_spending USING duta_spending_pkey",
    ],
    &[
        "ALTER TABLE duta_links ALTER records TYPE bytea",
        "ALTER TABLE duta_links ALTER records SET STORAGE EXTERNAL",
        "CLUSTER duta_links USING duta_links_pkey",
    ],
    &["CLUSTER duta_usage USING duta_counted_once"],
    &["TRUNCATE duta_inbox"],
];

impl Database {
    pub(crate) async fn erase(&self, erasure: &CallerErasure) -> Result<u64, OpenError> {
        let (keys, mut total, mut after) = (self.keys(None, |_| {}).await?, 0, 0);
        loop {
            let erased = match self.erase_some(erasure, &keys, after).await {
                Err(error) if error.is_conflict() => continue,
                erased => erased.map_err(|error| self.failure(error))?,
            };
            total += erased.len() as u64;
            match erased.iter().max().filter(|_| erased.len() == ERASE_BATCH as usize) {
                Some(last) => after = *last,
                None => return Ok(total),
            }
        }
    }

    /// Deletes one batch of the caller's tasks with keys above `after`, and returns their keys.
    async fn erase_some(
        &self,
        erasure: &CallerErasure,
        keys: &Keyring,
        after: i64,
    ) -> Result<Vec<i64>> {
        // The rows are locked first, so that the delete sees the events of any commit that it has
        // waited for.
        let theirs =
            "SELECT key FROM duta_tasks WHERE key > $1 AND (owner = $2 OR anonymous AND $3)
                      ORDER BY key LIMIT $4 FOR UPDATE";
        let theirs = sql(theirs).bind(after).bind(erasure.0.as_bytes());
        let theirs = theirs.bind(erasure.is_anonymous()).bind(i64::from(ERASE_BATCH));
        let mut session = self.pool.session().await?;
        let opening =
            [sql(BEGIN), sql(NO_TIMEOUTS), sql(LOCKING_SETTINGS), sql(LOCK_COMMANDS_CHAIN), theirs];
        let rows = session.pipeline(&opening).await?.pop().unwrap_or_default();
        let found = Vec::from_iter(rows.iter().map(|row| row.get::<_, i64>(0)));
        let unfinished = format!(
            "SELECT {HEAD} FROM duta_tasks AS t WHERE key = ANY($1) AND state NOT IN (3, 4, 5, 7)"
        );
        let mut left = Vec::new();
        for row in session.query(&sql(unfinished).column(&found, |key| *key)).await? {
            left.push(ErasedTask::document_for(&columns::head(&row)?));
        }
        let delete = format!("WITH {} SELECT", delete_tasks("$1"));
        let tip = links::tip(&mut session, OWN_CHAIN).await?;
        let link = [audit_chain::extend(&tip, OWN_CHAIN, erasure.record(found.len() as u64), keys)];
        let delete = sql(delete).column(&found, |key| *key);
        // The fold drops the tallies that have the caller's name, once its tasks are gone.
        let closing = [
            delete,
            sql(usage::FOLD),
            documents::insert(&left),
            links::insert(&link),
            sql("COMMIT"),
        ];
        session.pipeline(&closing).await?;
        drop(closing);
        Ok(found)
    }

    pub(crate) async fn scrub(&self) -> Result<(), OpenError> {
        let (failed, start) = (|error| self.failure(error), Instant::now());
        let wait = async |obstacle: &str| {
            if start.elapsed() > LOCK_TIMEOUT {
                return Err(self.failure(format!("{obstacle}; run this again after it")));
            }
            tokio::time::sleep(PAUSE).await;
            Ok(())
        };
        let now =
            self.pool.query(sql("SELECT pg_current_xact_id()::text")).await.map_err(failed)?;
        let now: String = now.first().map(|row| row.get(0)).unwrap_or_default();
        while self.pool.query(sql(IS_PAST).bind(&*now)).await.map_err(failed)?.is_empty() {
            wait("a transaction, backup or standby from before the erasure keeps its rows").await?;
        }
        for statements in REWRITES {
            while !self.rewrite(statements).await.map_err(failed)? {
                wait("a long read holds the tables").await?;
            }
        }
        Ok(())
    }

    /// Returns false if the table is in use, since every replica would queue behind a longer wait.
    /// `VACUUM FULL` does the same, but in no transaction, and skips another user's table in silence.
    async fn rewrite(&self, statements: &[&'static str]) -> Result<bool> {
        let limit = sql("SET LOCAL lock_timeout = '250ms'");
        let mut all = vec![sql(BEGIN), sql(NO_TIMEOUTS), limit];
        all.extend(statements.iter().copied().chain(["COMMIT"]).map(sql));
        match self.pool.session().await?.pipeline(&all).await {
            Err(error) if error.is_lock_timeout() || error.is_conflict() => Ok(false),
            rewritten => rewritten.map(|_| true),
        }
    }
}

/// Returns a row once no snapshot can see what was deleted before the transaction `$1`.
const IS_PAST: &str = "
    SELECT WHERE pg_snapshot_xmin(pg_current_snapshot()) > $1::xid8 AND NOT EXISTS (
        SELECT FROM (
            SELECT backend_xmin FROM pg_stat_activity WHERE datname = current_database() OR datid IS NULL
            UNION ALL SELECT xmin FROM pg_replication_slots
        ) AS horizons (oldest) WHERE age(oldest) >= age($1::xid8::xid))";
