//! The writer, which commits whatever was queued during the last commit, with no timer.
//!
//! Each replica has a counter in the database, its mark, and each of its transactions raises that
//! mark. If the answer to a commit is lost, the stored mark shows whether the commit was made. If
//! it was not, raising the mark further makes sure that it never will be.
//!
//! A stored mark below the last acknowledged one shows that the database has lost commits. Nothing
//! more is written until that loss is recorded.

use std::sync::Arc;
use std::time::Duration;

use duta_engine::store::{LossCounts, StoreError};
use duta_trust::KeyringSource;
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio::time::Instant;

use super::batch::PostgresBatch;
use super::database::{BEGIN, LOCKING_SETTINGS};
use super::error::{PgError, Result};
use super::journal::Journal;
use super::lease::Membership;
use super::links;
use super::loss::LostCommits;
use super::pool::PgPool;
use super::sql::sql;
use crate::audit_chain::{self, ChainEnd, ChainTip};
use crate::batching::{BatchLimits, SMALL};
use crate::change::{Change, ChangeResult, closed};

const BATCH: BatchLimits = BatchLimits { small_changes: 1024, large_bytes: 2 << 20 };
/// How many times a batch is tried again on a new connection.
const MAX_RECONNECTIONS: usize = 3;
const RETRY_INTERVAL: Duration = Duration::from_millis(100);
/// How long a write that failed for lack of room counts against the replica's health.
const UNWELL_FOR: Duration = Duration::from_secs(5);
/// A batch that takes longer is held up, as by a lock on a table.
const STUCK_AFTER: Duration = Duration::from_secs(5);

pub(super) struct PostgresWriter {
    pub(super) pool: PgPool,
    membership: Arc<Membership>,
    queue: Mutex<ChangeQueue>,
    filled: Notify,
    unwell_until: Mutex<Instant>,
    /// When the batch that is being committed was begun.
    busy_since: Mutex<Option<Instant>>,
    /// The end of this replica's audit chain, if the last commit went well.
    tip: Mutex<ChainTip>,
    losses: Mutex<LossCounts>,
}

/// The queue needs no bound: a task has one commit in flight, and the engine limits tasks.
#[derive(Default)]
struct ChangeQueue {
    jobs: Vec<(Change, oneshot::Sender<ChangeResult>)>,
    /// Whether the last batch had a change that alone fills the allowance for large ones.
    was_slow: bool,
    closed: bool,
}

impl ChangeQueue {
    /// Takes the next batch. The small changes that have waited for a slow batch go on their own,
    /// so that none waits for two slow ones.
    fn take(&mut self) -> Vec<(Change, oneshot::Sender<ChangeResult>)> {
        let only_small =
            self.was_slow && self.jobs.iter().any(|(change, _)| change.size() <= SMALL);
        let limits = if only_small { BatchLimits { large_bytes: 0, ..BATCH } } else { BATCH };
        let batch = limits.take(&mut self.jobs, |(change, _)| change.size());
        self.was_slow = batch.iter().any(|(change, _)| change.size() >= BATCH.large_bytes);
        batch
    }
}

impl PostgresWriter {
    pub(super) fn new(pool: PgPool, membership: Arc<Membership>) -> Self {
        Self {
            pool,
            membership,
            queue: Mutex::default(),
            filled: Notify::new(),
            unwell_until: Mutex::new(Instant::now()),
            busy_since: Mutex::default(),
            tip: Mutex::default(),
            losses: Mutex::default(),
        }
    }

    pub(super) async fn submit(&self, change: Change) -> ChangeResult {
        let (done, outcome) = oneshot::channel();
        match &mut *self.queue.lock() {
            ChangeQueue { closed: true, .. } => return Err(closed().into()),
            _ if *self.membership.unreachable.borrow() => return Err(unreachable().into()),
            ChangeQueue { jobs, .. } => jobs.push((change, done)),
        }
        self.filled.notify_one();
        outcome.await.unwrap_or_else(|_| Err(closed().into()))
    }

    pub(super) fn is_unwell(&self) -> bool {
        Instant::now() < *self.unwell_until.lock()
            || self.busy_since.lock().is_some_and(|since| since.elapsed() > STUCK_AFTER)
    }

    pub(super) fn losses(&self) -> LossCounts {
        *self.losses.lock()
    }

    /// Has [`Self::run`] return, once it has done what is queued.
    pub(super) fn close(&self) {
        self.queue.lock().closed = true;
        self.filled.notify_one();
    }

    pub(super) async fn run(&self, mut journal: Journal) {
        let mut obstacle = String::new();
        loop {
            let jobs = tokio::select! {
                biased;
                jobs = self.take() => jobs,
                () = self.membership.history.until_loss_check_requested() => {
                    if let Err(error) = self.check_for_losses(&mut journal).await {
                        // An unreachable database is logged by the task that renews the lease.
                        let why = error.to_string();
                        if !*self.membership.unreachable.borrow() && why != obstacle {
                            tracing::warn!("calls are refused until lost commits can be looked for: {why}");
                            obstacle = why;
                        }
                        tokio::time::sleep(RETRY_INTERVAL).await;
                    }
                    continue;
                }
            };
            let (changes, senders): (Vec<_>, Vec<_>) = jobs.into_iter().unzip();
            if changes.is_empty() {
                return self.pool.close();
            }
            let changes = Vec::from_iter(&changes);
            *self.busy_since.lock() = Some(Instant::now());
            let outcomes = match self.commit(&changes, &mut journal).await {
                Ok(outcomes) => outcomes,
                // One write may be all that is wrong, so each is tried alone.
                Err(error @ PgError::Statement(_))
                    if changes.len() > 1 && !error.is_disconnect() =>
                {
                    let mut outcomes = Vec::new();
                    for one in changes.chunks(1) {
                        let outcome = self.commit(one, &mut journal).await;
                        outcomes.extend(outcome.unwrap_or_else(|error| self.failed(error, 1)));
                    }
                    outcomes
                }
                Err(error) => self.failed(error, changes.len()),
            };
            *self.busy_since.lock() = None;
            senders.into_iter().zip(outcomes).for_each(|(done, outcome)| drop(done.send(outcome)));
        }
    }

    /// If commits may be lost, finds out, and repairs and records what it can.
    pub(super) async fn check_for_losses(&self, journal: &mut Journal) -> Result<()> {
        let history = &self.membership.history;
        while let requested @ 1.. = history.pending_loss_checks() {
            let loss = LostCommits::find(&self.pool, &self.membership, journal).await?;
            if !loss.is_empty() {
                *self.tip.lock() = None;
                self.attempt(&[], Some(&loss), journal).await?;
                journal.absorb_lost();
                let losses = &mut *self.losses.lock();
                losses.commits += loss.commits.len() as u64;
                losses.tasks += loss.tasks().count() as u64;
                loss.log();
            }
            journal.lost_after = None;
            history.finish_loss_checks(requested, &loss.ends);
        }
        Ok(())
    }

    /// Waits for the next batch of jobs, which is empty once the writer is closed and done.
    async fn take(&self) -> Vec<(Change, oneshot::Sender<ChangeResult>)> {
        loop {
            {
                let mut queue = self.queue.lock();
                if !queue.jobs.is_empty() || queue.closed {
                    return queue.take();
                }
            }
            self.filled.notified().await;
        }
    }

    /// After an error, none of `changes` has been applied, or ever will be.
    async fn commit(
        &self,
        changes: &[&Change],
        journal: &mut Journal,
    ) -> Result<Vec<ChangeResult>> {
        let (mut disconnects, mut conflicts, history) = (0, 0, &self.membership.history);
        let may_pass = |error: &PgError| history.pending_loss_checks() > 0 || error.is_disconnect();
        loop {
            let attempt = async {
                self.check_for_losses(journal).await?;
                self.attempt(changes, None, journal).await
            };
            match attempt.await {
                Err(error) if may_pass(&error) && disconnects < MAX_RECONNECTIONS => {
                    disconnects += 1
                }
                // Each conflict settles at least one change.
                Err(error) if error.is_conflict() && conflicts <= changes.len() => conflicts += 1,
                outcomes => return outcomes,
            }
        }
    }

    async fn attempt(
        &self,
        changes: &[&Change],
        loss: Option<&LostCommits>,
        journal: &mut Journal,
    ) -> Result<Vec<ChangeResult>> {
        let (mut session, replica) = (self.pool.session().await?, self.membership.number());
        journal.tried += 2;
        let (mark, history) = (journal.tried, &self.membership.history);
        let chain = replica.cast_unsigned();
        let mut tip = self.tip.lock().take().filter(|(position, _)| position.chain() == chain);
        if tip.is_none() {
            tip = links::tip(&mut session, chain).await?;
        }
        let mut batch = PostgresBatch::new(replica);
        let mut statements = vec![sql(BEGIN), sql(LOCKING_SETTINGS)];
        let (reads, readers): (Vec<_>, Vec<_>) = batch.reads(changes).into_iter().unzip();
        if !reads.is_empty() {
            statements.extend(reads);
            let answers = session.pipeline(&std::mem::take(&mut statements)).await?;
            let read = answers[2..].iter().zip(readers).try_for_each(|(rows, read_fact)| {
                rows.iter().try_for_each(|row| read_fact(&mut batch, row))
            });
            read.inspect_err(|_| session.discard())?;
        }
        let outcomes = Vec::from_iter(changes.iter().map(|change| batch.apply(change)));
        let applied = changes.iter().zip(&outcomes).filter(|(_, outcome)| outcome.is_ok());
        let applied = Vec::from_iter(applied.map(|(change, _)| *change));
        let mut records = Vec::from_iter(applied.iter().map(|change| change.audit())).concat();
        records.extend(loss.map(LostCommits::records).unwrap_or_default());
        let link = (!records.is_empty())
            .then(|| audit_chain::extend(&tip, chain, records, &self.membership.keyring()));

        // With no row to raise, the division fails the transaction.
        let raise = "WITH raised AS (UPDATE duta_marks SET mark = $3
                                     WHERE replica = $1 AND process = $2 AND mark >= $4 AND mark < $3
                                     RETURNING 1)
                     SELECT 1 / count(*) FROM raised";
        // The new binding has a shorter lifetime, so that the statements can borrow the link.
        let mut statements = statements;
        let raise = sql(raise).bind(replica).bind(self.membership.process);
        statements.push(raise.bind(mark).bind(history.mark()));
        statements.extend(loss.into_iter().flat_map(|loss| loss.repairs(replica)));
        statements.extend(batch.writes());
        statements.extend(link.is_some().then(|| links::insert(link.as_slice())));
        statements.push(sql("COMMIT"));
        if let Err(error) = session.pipeline(&statements).await {
            drop(session);
            if !self.was_committed(replica, mark).await {
                return Err(error);
            }
        }
        let added = link.as_ref().map(|(position, link)| (*position, link.checkpoint.clone()));
        let end = ChainEnd::of_tip(&added);
        history.set_mark(mark);
        end.into_iter().for_each(|end| history.observe(end));
        journal.replica = replica;
        journal.add(end.map(|end| end.hash), applied.into_iter());
        *self.tip.lock() = added.or(tip);
        Ok(outcomes)
    }

    /// Finds out whether the transaction with this mark was committed, retrying until the database
    /// answers. If the transaction is still open, the query waits for it.
    async fn was_committed(&self, replica: i16, mark: i64) -> bool {
        let settle = "UPDATE duta_marks SET mark = CASE WHEN mark = $3 THEN $3 ELSE $3 + 1 END
                      WHERE replica = $1 AND process = $2 AND mark >= $4 RETURNING mark = $3";
        loop {
            let settle = sql(settle).bind(replica).bind(self.membership.process).bind(mark);
            match self.pool.query(settle.bind(self.membership.history.mark())).await.as_deref() {
                Ok([row, ..]) => return row.get(0),
                // Either earlier commits are lost, and this one with them, or another replica has
                // taken this one's number and all of its work.
                Ok([]) => {
                    self.membership.history.request_loss_check();
                    return false;
                }
                Err(_) => self.membership.renew_now.notify_one(),
            }
            for (_, done) in std::mem::take(&mut self.queue.lock().jobs) {
                let _ = done.send(Err(unreachable().into()));
            }
            tokio::time::sleep(RETRY_INTERVAL).await;
        }
    }

    fn failed(&self, error: PgError, changes: usize) -> Vec<ChangeResult> {
        self.membership.renew_now.notify_one();
        if error.is_out_of_resources() {
            *self.unwell_until.lock() = Instant::now() + UNWELL_FOR;
        }
        vec![Err(StoreError::from(error).into()); changes]
    }
}

pub(super) fn unreachable() -> StoreError {
    StoreError("the database is away".to_owned())
}
