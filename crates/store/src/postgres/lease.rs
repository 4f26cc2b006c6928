//! This replica's lease, renewed by the database's clock. The renewals are also how it learns that
//! the database is away or back, that it may have lost commits, and that the keys have changed.

use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering};
use std::time::{Duration, SystemTime};

use duta_engine::store::{Lease, MAX_REPLICAS};
use duta_trust::{KeyPurpose, Keyring, KeyringSource};
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, timeout};

use super::history::History;
use super::pool::{Fault, Pool, Result};
use super::sql::sql;
use super::{DatabaseUrl, links};
use crate::FORMAT;

/// How long the others wait before they take a silent replica's work.
const TERM: &str = "10 seconds";
/// How long the replica itself counts on, from when it asked. The rest is for its agents to stop in.
const HELD: Duration = Duration::from_secs(8);
const RENEWAL: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_millis(250);
const PATIENCE: Duration = Duration::from_secs(3);

pub(super) struct Member {
    url: DatabaseUrl,
    /// A connection of its own, so that no load can starve the lease.
    pool: Pool,
    /// Tells this process from others that have had its number.
    pub(super) process: i64,
    pub(super) history: Arc<History>,
    number: AtomicU16,
    lease: Mutex<Lease>,
    pub(super) away: watch::Sender<bool>,
    /// Something has failed, so the next renewal is to be now.
    pub(super) alarm: Notify,
    /// With the document that was last read.
    keys: Mutex<(Vec<u8>, Arc<Keyring>)>,
}

impl Member {
    pub(super) async fn join(
        url: &DatabaseUrl,
        keys: Keyring,
        history: Arc<History>,
    ) -> Result<Self> {
        let member = Self {
            url: url.clone(),
            pool: Pool::new(url, 1, PATIENCE, Some(&history))?,
            history,
            process: rand::random(),
            number: AtomicU16::new(0),
            lease: Mutex::new(Lease::until(Instant::now())),
            away: watch::Sender::new(false),
            alarm: Notify::new(),
            keys: Mutex::new((keys.encode(), keys.into())),
        };
        member.take_number().await.map(|()| member)
    }

    pub(super) fn number(&self) -> i16 {
        self.number.load(Ordering::Relaxed).cast_signed()
    }

    pub(super) fn lease(&self) -> Lease {
        self.lease.lock().clone()
    }

    /// Renews for ever. After an absence, the connections of `others` are not to be trusted.
    pub(super) async fn keep(&self, others: [&Pool; 2]) {
        loop {
            let renewed = self.renew().await;
            match (self.away.send_replace(renewed.is_err()), &renewed) {
                (false, Err(why)) => {
                    tracing::error!(
                        "cannot write to {}, so calls are refused, and turns stop if that lasts {HELD:?}: {why}",
                        self.url
                    );
                }
                (true, Ok(())) => {
                    self.history.suspect();
                    tracing::info!("{} can be written to again", self.url);
                }
                _ => {}
            }
            if renewed.is_err() {
                others.iter().for_each(|pool| pool.clear());
                tokio::time::sleep(RETRY).await;
                continue;
            }
            if let Err(error) = self.cut_off_the_stuck().await {
                tracing::debug!(%error, "cannot look for stuck writers");
            }
            if let Err(error) = self.watch_chains().await {
                tracing::debug!(%error, "cannot read the ends of the audit chains");
            }
            let _ = timeout(RENEWAL, self.alarm.notified()).await;
        }
    }

    /// Lets the others take up this replica's work at once, and reuse its number.
    pub(super) async fn leave(&self) {
        *self.lease.lock() = Lease::until(Instant::now());
        let leave =
            "UPDATE duta_replicas SET expires = '-infinity', process = 0 WHERE process = $1";
        if !self.away.send_replace(true) {
            let _ = self.pool.query(sql(leave).bind(self.process)).await;
        }
        self.pool.close();
    }

    async fn renew(&self) -> Result<()> {
        let renew = "UPDATE duta_replicas SET expires = now() + $3::interval
                     WHERE number = $1 AND process = $2
                     RETURNING (SELECT version FROM duta_format), (SELECT document FROM duta_keys),
                               (SELECT mark FROM duta_marks WHERE replica = $1)";
        let (asked, acknowledged) = (Instant::now(), self.history.mark());
        let renew = sql(renew).bind(self.number()).bind(self.process).bind(TERM);
        let Some(row) = self.pool.query(renew).await?.pop() else {
            // The number has gone to another, as it can after a long absence, or a failover has lost it.
            self.history.suspect();
            return self.take_number().await;
        };
        let format = row.try_get::<_, i32>(0)?.cast_unsigned();
        if format > FORMAT {
            let why = format!("a newer release has taken it to stored format {format}");
            return Err(Fault::Unreachable(why));
        }
        self.pool.check(&self.history).await?;
        if row.try_get::<_, Option<i64>>(2)?.unwrap_or(0) < acknowledged {
            self.history.suspect();
        }
        self.lease.lock().renew(asked + HELD);
        let stored: &[u8] = row.try_get::<_, Option<_>>(1)?.unwrap_or_default();
        if let Some(later) = self.follow_keys(stored) {
            let put_back = sql("UPDATE duta_keys SET document = $1 WHERE document = $2");
            self.pool.query(put_back.bind(later).bind(stored)).await?;
            tracing::error!("the database had lost a rotation of the keys, which is now put back");
        }
        Ok(())
    }

    /// A replica that dies with the primary cannot say what it lost, so each watches all chains.
    async fn watch_chains(&self) -> Result<()> {
        let ends = links::ends(&self.pool).await?;
        // The ends that were seen before must first be held against the database.
        if self.history.suspicions() == 0 {
            ends.into_iter().for_each(|end| self.history.observe(end));
        }
        Ok(())
    }

    /// Takes one that was given back, or else an unused one, or else the longest dead: a replica
    /// that seems dead may yet come back to its own.
    async fn take_number(&self) -> Result<()> {
        let take = "
            WITH taken AS (
                INSERT INTO duta_replicas
                SELECT free, $1, now() + $2::interval
                FROM generate_series(1, $3::integer) AS free LEFT JOIN duta_replicas ON number = free
                WHERE expires IS NULL OR expires < now()
                ORDER BY coalesce(expires, 'epoch'), free LIMIT 1
                ON CONFLICT (number) DO UPDATE SET process = $1, expires = excluded.expires
                    WHERE duta_replicas.expires < now()
                RETURNING number)
            INSERT INTO duta_marks SELECT number, $1, 0 FROM taken
            ON CONFLICT (replica) DO UPDATE SET process = $1, mark = 0
            RETURNING replica";
        // Each try that fails has lost its number to another replica.
        for _ in 0..=MAX_REPLICAS {
            let asked = Instant::now();
            let take = sql(take).bind(self.process).bind(TERM).bind(MAX_REPLICAS.cast_signed());
            if let Some(row) = self.pool.query(take).await?.pop() {
                self.number.store(row.try_get::<_, i16>(0)?.cast_unsigned(), Ordering::Relaxed);
                *self.lease.lock() = Lease::until(asked + HELD);
                return Ok(());
            }
        }
        Err(Fault::Unreachable(format!("it has {MAX_REPLICAS} live replicas, and takes no more")))
    }

    /// A replica that is paused halfway through sending a statement is not idle, so no timeout frees
    /// the rows that it has locked.
    async fn cut_off_the_stuck(&self) -> Result<()> {
        let end = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity
                   WHERE application_name = 'duta writing' AND wait_event = 'ClientRead'
                     AND datname = current_database() AND usename = current_user
                     AND state_change < now() - interval '8 seconds'";
        self.pool.query(sql(end)).await.map(drop)
    }

    /// Returns the document to store in its place, if this one has keys that were since replaced.
    fn follow_keys(&self, document: &[u8]) -> Option<Vec<u8>> {
        let (known, keyring) = &mut *self.keys.lock();
        if known != document {
            let replaced = keyring.audit_keys().split_off(1);
            let is_replaced = |keys: &Keyring| {
                replaced.iter().any(|id| id == keys.current(KeyPurpose::Audit).public().id())
            };
            match Keyring::decode(document) {
                Some((earlier, _)) if is_replaced(&earlier) => return Some(keyring.encode()),
                Some((changed, false)) => *keyring = changed.into(),
                _ => tracing::error!("the keys in duta_keys are damaged; the last good ones stay"),
            }
            *known = document.to_vec();
        }
        None
    }
}

impl KeyringSource for Member {
    fn keyring(&self) -> Arc<Keyring> {
        let (_, keyring) = &mut *self.keys.lock();
        if let Some(later) = keyring.at(SystemTime::now()) {
            *keyring = later.into();
        }
        Arc::clone(keyring)
    }
}

impl std::fmt::Debug for Member {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Member({} of {})", self.number(), self.url)
    }
}
