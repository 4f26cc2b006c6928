//! Works with other replicas: learns of their commits, and signals the turns that they run.
//!
//! All of it is polling, which works through any connection pooler. A replica with no readers and
//! no turns sends no queries.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use duta_types::Error;
use tokio::time::{Instant, sleep};

use super::Engine;
use crate::audit::AuditCause;
use crate::store::{Cluster, LossCounts, ReplicaLease, ReplicaSignal, StoreError, TaskHead};

const POLL_INTERVAL: Duration = Duration::from_millis(20);
const MAX_POLL_INTERVAL: Duration = Duration::from_secs(1);
/// How long a turn on another replica gets to act on a signal.
const SIGNAL_TIMEOUT: Duration = Duration::from_secs(1);

impl Engine {
    pub(crate) fn cluster(&self) -> Option<&dyn Cluster> {
        self.0.store.cluster()
    }

    /// What the database has lost since this engine started.
    pub fn losses(&self) -> LossCounts {
        self.cluster().map(Cluster::losses).unwrap_or_default()
    }

    /// The lease that work which starts now runs under. A lone server needs none.
    pub(crate) fn lease(&self) -> Option<ReplicaLease> {
        self.cluster().map(Cluster::lease)
    }

    pub(super) fn start_polling_replicas(&self) {
        self.run_periodically(self.0.closed.clone(), async |engine| {
            let start = Instant::now();
            let _ = engine.poll_remote_commits().await;
            // With many thousands of streams, polling slows down so as not to load the database.
            (start.elapsed() * 8).clamp(POLL_INTERVAL, MAX_POLL_INTERVAL)
        });
        self.run_periodically(self.0.closed.clone(), async |engine| {
            let _ = engine.poll_signals().await;
            POLL_INTERVAL
        });
    }

    /// Tells this replica's readers of the events that other replicas have added to their tasks.
    async fn poll_remote_commits(&self) -> Result<(), StoreError> {
        let watched = self.0.live_tasks.watched_without_writer();
        let Some(cluster) = self.cluster().filter(|_| !watched.is_empty()) else { return Ok(()) };
        let lasts: HashMap<_, _> = cluster.last_events(&watched).await?.into_iter().collect();
        for key in watched {
            // A missing task was erased. This number makes its readers ask the store, and find that
            // out.
            let last = lasts.get(&key).copied().unwrap_or(u64::MAX);
            self.0.live_tasks.find(key).inspect(|live| live.note_remote_commit(last));
        }
        Ok(())
    }

    async fn poll_signals(&self) -> Result<(), StoreError> {
        let Some(cluster) = self.cluster().filter(|_| self.0.running.total() > 0) else {
            return Ok(());
        };
        for (key, signal) in cluster.take_signals().await? {
            match (self.0.live_tasks.find(key), signal) {
                (Some(live), ReplicaSignal::FollowUp) => live.notify_follow_up(),
                (Some(live), ReplicaSignal::Cancel(owner, by))
                    if let Some(by) = AuditCause::decode_cancel(&by) =>
                {
                    tokio::spawn(Arc::clone(&live).writer_after_cancel(owner, by));
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Signals a turn that runs on another replica, and returns whether the turn ended in time.
    pub(super) async fn signal(
        &self,
        head: &TaskHead,
        signal: ReplicaSignal,
    ) -> Result<bool, Error> {
        let Some(cluster) = self.cluster().filter(|_| head.running) else { return Ok(false) };
        cluster.send_signal(head.id.key, &signal).await?;
        let deadline = Instant::now() + SIGNAL_TIMEOUT;
        while Instant::now() < deadline {
            if self.0.store.head(head.id.key).await?.is_none_or(|head| !head.running) {
                return Ok(true);
            }
            sleep(POLL_INTERVAL / 2).await;
        }
        Ok(false)
    }
}
