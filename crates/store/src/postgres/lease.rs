//! This replica's number and lease, which is renewed by the database's clock. Renewals are also how
//! the replica learns that the database is unreachable or back, that it may have lost commits, and
//! that the keys have changed.

use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering};
use std::time::{Duration, SystemTime};

use duta_engine::store::{MAX_REPLICAS, ReplicaLease};
use duta_trust::{KeyPurpose, Keyring, KeyringSource};
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, timeout};

use super::error::{PgError, Result};
use super::history::DatabaseHistory;
use super::links;
use super::pool::PgPool;
use super::sql::sql;
use super::url::DatabaseUrl;
use crate::FORMAT;

/// How long the others wait before they take a silent replica's work.
const LEASE_TERM: &str = "10 seconds";
/// How long the replica itself relies on a lease, from when it asked for it. The rest of the term
/// gives its agents time to stop.
const TRUSTED_TERM: Duration = Duration::from_secs(8);
const RENEWAL_INTERVAL: Duration = Duration::from_secs(1);
const RETRY_INTERVAL: Duration = Duration::from_millis(250);
const RENEWAL_TIMEOUT: Duration = Duration::from_secs(3);

pub(super) struct Membership {
    url: DatabaseUrl,
    /// A connection of its own, so that no load can starve the lease.
    pool: PgPool,
    /// Tells this process from others that have had its number.
    pub(super) process: i64,
    pub(super) history: Arc<DatabaseHistory>,
    number: AtomicU16,
    lease: Mutex<ReplicaLease>,
    pub(super) unreachable: watch::Sender<bool>,
    /// Notified when something has failed, so that the next renewal is made at once.
    pub(super) renew_now: Notify,
    /// The encoded keyring as it was last read, and the keys in force.
    keys: Mutex<(Vec<u8>, Arc<Keyring>)>,
}

impl Membership {
    pub(super) async fn join(
        url: &DatabaseUrl,
        keys: Keyring,
        history: Arc<DatabaseHistory>,
    ) -> Result<Self> {
        let membership = Self {
            url: url.clone(),
            pool: PgPool::new(url, 1, RENEWAL_TIMEOUT, Some(&history))?,
            history,
            process: rand::random(),
            number: AtomicU16::new(0),
            lease: Mutex::new(ReplicaLease::until(Instant::now())),
            unreachable: watch::Sender::new(false),
            renew_now: Notify::new(),
            keys: Mutex::new((keys.encode(), keys.into())),
        };
        membership.take_number().await.map(|()| membership)
    }

    pub(super) fn number(&self) -> i16 {
        self.number.load(Ordering::Relaxed).cast_signed()
    }

    pub(super) fn lease(&self) -> ReplicaLease {
        self.lease.lock().clone()
    }

    /// Renews the lease for ever. While that fails, the idle connections of `others` are closed,
    /// since they are probably broken too.
    pub(super) async fn keep_renewing(&self, others: [&PgPool; 2]) {
        loop {
            let renewed = self.renew().await;
            match (self.unreachable.send_replace(renewed.is_err()), &renewed) {
                (false, Err(why)) => {
                    tracing::error!(
                        "cannot write to {}, so calls are refused, and turns stop if that lasts {TRUSTED_TERM:?}: {why}",
                        self.url
                    );
                }
                (true, Ok(())) => {
                    self.history.request_loss_check();
                    tracing::info!("{} can be written to again", self.url);
                }
                _ => {}
            }
            if renewed.is_err() {
                others.iter().for_each(|pool| pool.clear());
                tokio::time::sleep(RETRY_INTERVAL).await;
                continue;
            }
            if let Err(error) = self.end_stuck_writers().await {
                tracing::debug!(%error, "cannot look for stuck writers");
            }
            if let Err(error) = self.watch_chains().await {
                tracing::debug!(%error, "cannot read the ends of the audit chains");
            }
            let _ = timeout(RENEWAL_INTERVAL, self.renew_now.notified()).await;
        }
    }

    /// Lets the others take up this replica's work at once, and reuse its number.
    pub(super) async fn leave(&self) {
        *self.lease.lock() = ReplicaLease::until(Instant::now());
        let leave =
            "UPDATE duta_replicas SET expires = '-infinity', process = 0 WHERE process = $1";
        if !self.unreachable.send_replace(true) {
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
        let renew = sql(renew).bind(self.number()).bind(self.process).bind(LEASE_TERM);
        let Some(row) = self.pool.query(renew).await?.pop() else {
            // The number has gone to another, as it can after a long absence, or a failover has lost it.
            self.history.request_loss_check();
            return self.take_number().await;
        };
        let format = row.try_get::<_, i32>(0)?.cast_unsigned();
        if format > FORMAT {
            let why = format!("a newer release has taken it to stored format {format}");
            return Err(PgError::Unreachable(why));
        }
        self.pool.check(&self.history).await?;
        if row.try_get::<_, Option<i64>>(2)?.unwrap_or(0) < acknowledged {
            self.history.request_loss_check();
        }
        self.lease.lock().renew(asked + TRUSTED_TERM);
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
        // The ends that were seen before must first be checked against the database.
        if self.history.pending_loss_checks() == 0 {
            ends.into_iter().for_each(|end| self.history.observe(end));
        }
        Ok(())
    }

    /// Takes a replica number: one that was given back, or else an unused one, or else the one that
    /// expired longest ago. A replica that only seems dead can then still return to its number.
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
            let take =
                sql(take).bind(self.process).bind(LEASE_TERM).bind(MAX_REPLICAS.cast_signed());
            if let Some(row) = self.pool.query(take).await?.pop() {
                self.number.store(row.try_get::<_, i16>(0)?.cast_unsigned(), Ordering::Relaxed);
                *self.lease.lock() = ReplicaLease::until(asked + TRUSTED_TERM);
                return Ok(());
            }
        }
        Err(PgError::Unreachable(format!("it has {MAX_REPLICAS} live replicas, and takes no more")))
    }

    /// Ends the sessions of replicas that are paused halfway through sending a statement. Such a
    /// session is not idle, so no timeout frees the rows that it has locked.
    async fn end_stuck_writers(&self) -> Result<()> {
        let end = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity
                   WHERE application_name = 'duta writing' AND wait_event = 'ClientRead'
                     AND datname = current_database() AND usename = current_user
                     AND state_change < now() - interval '8 seconds'";
        self.pool.query(sql(end)).await.map(drop)
    }

    /// Adopts the stored keyring if it has changed. If the database has gone back to keys that were
    /// since replaced, this returns the current keyring, to be stored again.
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

impl KeyringSource for Membership {
    fn keyring(&self) -> Arc<Keyring> {
        let (_, keyring) = &mut *self.keys.lock();
        if let Some(later) = keyring.at(SystemTime::now()) {
            *keyring = later.into();
        }
        Arc::clone(keyring)
    }
}

impl std::fmt::Debug for Membership {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Membership({} of {})", self.number(), self.url)
    }
}
