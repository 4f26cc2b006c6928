//! Erasing a caller, beside any replicas.

use duta_trust::Keyring;

use super::copy::UNHURRIED;
use super::database::{BEGIN, HOLD};
use super::expiry::DELETING;
use super::pool::Result;
use super::sql::sql;
use super::{Database, links};
use crate::OpenError;
use crate::chain::{self, OWN_CHAIN};
use crate::erase::{BATCH, Erasure};

impl Database {
    pub(crate) async fn erase(&self, erasure: &Erasure) -> std::result::Result<u64, OpenError> {
        let (keys, mut total, mut after) = (self.keys(None, |_| {}).await?, 0, 0);
        loop {
            let erased = match self.erase_some(erasure, &keys, after).await {
                Err(fault) if fault.is_conflict() => continue,
                erased => erased.map_err(|fault| self.failure(fault))?,
            };
            total += erased.len() as u64;
            match erased.iter().max().filter(|_| erased.len() == BATCH as usize) {
                Some(last) => after = *last,
                None => return Ok(total),
            }
        }
    }

    /// Returns the keys of the tasks that it has deleted, all of them above `after`.
    async fn erase_some(&self, erasure: &Erasure, keys: &Keyring, after: i64) -> Result<Vec<i64>> {
        // Locked first, so that the deleting sees the events of any commit that it has waited for.
        let theirs =
            "SELECT key FROM duta_tasks WHERE key > $1 AND (owner = $2 OR anonymous AND $3)
                      ORDER BY key LIMIT $4 FOR UPDATE";
        let theirs = sql(theirs).bind(after).bind(erasure.0.as_bytes());
        let theirs = theirs.bind(erasure.is_of_anonymous()).bind(i64::from(BATCH));
        // Commands share a chain, so they take turns.
        let turn = sql("SELECT FROM duta_replicas WHERE number = 0 FOR NO KEY UPDATE");
        let mut session = self.pool.session().await?;
        let opening = [sql(BEGIN), sql(UNHURRIED), sql(HOLD), turn, theirs];
        let rows = session.pipeline(&opening).await?.pop().unwrap_or_default();
        let found = Vec::from_iter(rows.iter().map(|row| row.get::<_, i64>(0)));
        let delete = format!(
            "WITH tasks AS (DELETE FROM duta_tasks WHERE key = ANY($1) RETURNING key, holder, state),
             {DELETING} SELECT"
        );
        let tip = links::tip(&mut session, OWN_CHAIN).await?;
        let link = [chain::extend(&tip, OWN_CHAIN, erasure.record(found.len() as u64), keys)];
        let delete = sql(delete).column(&found, |key| *key);
        session.pipeline(&[delete, links::insert(&link), sql("COMMIT")]).await.map(|_| found)
    }

    /// A plain `VACUUM` would only mark the space as free.
    pub(crate) async fn scrub(&self) -> std::result::Result<(), OpenError> {
        let rewrite = "VACUUM FULL duta_tasks, duta_segments, duta_webhooks";
        let scrubbed =
            async { Ok(self.pool.session().await?.client()?.batch_execute(rewrite).await?) };
        scrubbed.await.map_err(|fault: super::pool::Fault| self.failure(fault))
    }
}
