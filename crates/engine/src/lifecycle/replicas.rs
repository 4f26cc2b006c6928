//! Acting as one agent with other replicas: hearing of their commits, and signalling their turns.
//!
//! It is all polling, which any connection pooler passes, and a replica with nothing to hear is silent.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use duta_types::Error;
use tokio::time::{Instant, sleep};

use super::Engine;
use crate::audit::Cause;
use crate::store::{Cluster, LossCounts, ReplicaLease, ReplicaSignal, StoreError, TaskHead};

const POLL: Duration = Duration::from_millis(20);
const SLOWEST_POLL: Duration = Duration::from_secs(1);
/// How long a turn on another replica gets to heed a signal.
const PATIENCE: Duration = Duration::from_secs(1);

impl Engine {
    pub(crate) fn cluster(&self) -> Option<&dyn Cluster> {
        self.0.store.cluster()
    }

    /// What the database has lost since this engine started.
    #[doc(hidden)]
    pub fn losses(&self) -> LossCounts {
        self.cluster().map(Cluster::losses).unwrap_or_default()
    }

    /// What work that starts now may run under. A lone server needs none.
    pub(crate) fn lease(&self) -> Option<ReplicaLease> {
        self.cluster().map(Cluster::lease)
    }

    pub(super) fn listen_to_replicas(&self) {
        self.repeat(self.0.closed.clone(), async |engine| {
            let start = Instant::now();
            let _ = engine.hear_commits().await;
            // Many thousands of streams are heard less often, rather than take the database's time.
            (start.elapsed() * 8).clamp(POLL, SLOWEST_POLL)
        });
        self.repeat(self.0.closed.clone(), async |engine| {
            let _ = engine.heed_signals().await;
            POLL
        });
    }

    /// Tells this replica's readers of what others have added to their tasks.
    async fn hear_commits(&self) -> Result<(), StoreError> {
        let watched = self.0.cells.watched_from_afar();
        let Some(cluster) = self.cluster().filter(|_| !watched.is_empty()) else { return Ok(()) };
        let lasts: HashMap<_, _> = cluster.last_events(&watched).await?.into_iter().collect();
        for key in watched {
            // The readers of a task that was erased then look, and find that.
            let last = lasts.get(&key).copied().unwrap_or(u64::MAX);
            self.0.cells.find(key).inspect(|cell| cell.hear(last));
        }
        Ok(())
    }

    async fn heed_signals(&self) -> Result<(), StoreError> {
        let Some(cluster) = self.cluster().filter(|_| !self.0.running.is_empty()) else {
            return Ok(());
        };
        for (key, signal) in cluster.take_signals().await? {
            match (self.0.cells.find(key), signal) {
                (Some(cell), ReplicaSignal::FollowUp) => cell.knock(),
                (Some(cell), ReplicaSignal::Cancel(owner, by))
                    if let Some(by) = Cause::decode_cancel(&by) =>
                {
                    tokio::spawn(Arc::clone(&cell).writer_after_cancel(owner, by));
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Signals a turn that runs on another replica, and returns whether it has soon ended.
    pub(super) async fn signal(
        &self,
        head: &TaskHead,
        signal: ReplicaSignal,
    ) -> Result<bool, Error> {
        let Some(cluster) = self.cluster().filter(|_| head.running) else { return Ok(false) };
        cluster.send_signal(head.id.key, &signal).await?;
        let deadline = Instant::now() + PATIENCE;
        while Instant::now() < deadline {
            if self.0.store.head(head.id.key).await?.is_none_or(|head| !head.running) {
                return Ok(true);
            }
            sleep(POLL / 2).await;
        }
        Ok(false)
    }
}
