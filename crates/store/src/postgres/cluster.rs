//! How replicas signal and watch each other. They poll, since `LISTEN` does not work through a pooler.

use async_trait::async_trait;
use duta_engine::store::{Cluster, LossCounts, ReplicaLease, ReplicaSignal, StoreError};

use super::columns::{self, number};
use super::sql::sql;
use super::store::Postgres;

#[async_trait]
impl Cluster for Postgres {
    fn number(&self) -> u16 {
        self.membership.number().cast_unsigned()
    }

    fn lease(&self) -> ReplicaLease {
        self.membership.lease()
    }

    fn losses(&self) -> LossCounts {
        self.writer.losses()
    }

    async fn until_unreachable(&self) {
        let _ = self.membership.unreachable.subscribe().wait_for(|unreachable| *unreachable).await;
    }

    async fn last_events(&self, keys: &[u64]) -> Result<Vec<(u64, u64)>, StoreError> {
        let select = sql("SELECT key, last FROM duta_tasks WHERE key = ANY($1)");
        let select = select.column(keys, |key| key.cast_signed());
        self.all(select, |row| Ok((number(row, "key")?, number(row, "last")?))).await
    }

    async fn send_signal(&self, key: u64, signal: &ReplicaSignal) -> Result<(), StoreError> {
        let post = "INSERT INTO duta_inbox (task, replica, owner, asker)
                    SELECT key, runner, $2, $3 FROM duta_tasks WHERE key = $1 AND runner IS NOT NULL";
        let (owner, asker) = match signal {
            ReplicaSignal::Cancel(owner, asker) => {
                (Some(owner.as_str().as_bytes()), Some(&asker[..]))
            }
            ReplicaSignal::FollowUp => (None, None),
        };
        self.query(sql(post).bind(key.cast_signed()).bind(owner).bind(asker)).await.map(drop)
    }

    async fn take_signals(&self) -> Result<Vec<(u64, ReplicaSignal)>, StoreError> {
        let take = sql("DELETE FROM duta_inbox WHERE replica = $1 RETURNING task, owner, asker");
        self.all(take.bind(self.membership.number()), |row| {
            let signal = match row.try_get("asker")? {
                Some(asker) => ReplicaSignal::Cancel(columns::owner(row)?, asker),
                None => ReplicaSignal::FollowUp,
            };
            Ok((number(row, "task")?, signal))
        })
        .await
    }
}
