//! What replicas need of each other, all by polling.

use async_trait::async_trait;
use duta_engine::store::{Cluster, Lease, Losses, Signal, StoreError};

use super::Postgres;
use super::columns::{self, number};
use super::sql::{Sql, sql};

#[async_trait]
impl Cluster for Postgres {
    fn number(&self) -> u16 {
        self.member.number().cast_unsigned()
    }

    fn lease(&self) -> Lease {
        self.member.lease()
    }

    fn losses(&self) -> Losses {
        self.writer.losses()
    }

    async fn away(&self) {
        let _ = self.member.away.subscribe().wait_for(|away| *away).await;
    }

    async fn lasts(&self, keys: &[u64]) -> Result<Vec<(u64, u64)>, StoreError> {
        let select = sql("SELECT key, last FROM duta_tasks WHERE key = ANY($1)");
        let select = select.column(keys, |key| key.cast_signed());
        self.all(select, |row| Ok((number(row, "key")?, number(row, "last")?))).await
    }

    async fn post(&self, key: u64, signal: &Signal) -> Result<(), StoreError> {
        let post = "INSERT INTO duta_inbox (task, replica, owner, asker)
                    SELECT key, runner, $2, $3 FROM duta_tasks WHERE key = $1 AND runner IS NOT NULL";
        let (owner, asker) = match signal {
            Signal::Cancel(owner, asker) => (Some(owner.as_str().as_bytes()), Some(&asker[..])),
            Signal::Knock => (None, None),
        };
        self.query(sql(post).bind(key.cast_signed()).bind(owner).bind(asker)).await.map(drop)
    }

    async fn collect(&self) -> Result<Vec<(u64, Signal)>, StoreError> {
        let take = sql("DELETE FROM duta_inbox WHERE replica = $1 RETURNING task, owner, asker");
        self.all(take.bind(self.member.number()), |row| {
            let signal = match row.try_get("asker")? {
                Some(asker) => Signal::Cancel(columns::owner(row)?, asker),
                None => Signal::Knock,
            };
            Ok((number(row, "task")?, signal))
        })
        .await
    }
}

/// Takes the due webhooks of replicas that have lapsed. Their leases are locked meanwhile, so one
/// that comes back either keeps its webhooks or finds them gone.
pub(super) fn adopt_webhooks(replica: i16) -> Sql<'static> {
    let adopt = "
        UPDATE duta_webhooks SET sender = $1 WHERE serial = ANY(ARRAY(
            SELECT serial FROM duta_webhooks WHERE sender = ANY(ARRAY(
                SELECT number FROM duta_replicas
                WHERE expires < now() AND EXISTS (SELECT FROM duta_webhooks WHERE sender = number)
                FOR SHARE SKIP LOCKED))
            FOR UPDATE SKIP LOCKED))";
    sql(adopt).bind(replica)
}
