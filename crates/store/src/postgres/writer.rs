//! The writer. It commits whatever was queued during the last commit, with no timer.
//!
//! Each transaction raises this replica's mark. If its answer is lost, the mark says whether it was
//! committed, and raising it further makes sure that it never will be. A mark that is below the last
//! acknowledged one shows that the database has lost commits, and nothing is written over that.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use duta_engine::store::{Losses, StoreError};
use duta_trust::KeyringSource;
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio::time::Instant;

use super::batch::Batch;
use super::database::{BEGIN, HOLD};
use super::journal::Journal;
use super::lease::Member;
use super::links;
use super::loss::Loss;
use super::pool::{Fault, Pool, Result};
use super::sql::sql;
use crate::chain::{self, ChainEnd, Tip};
use crate::change::{Change, Outcome, closed};

const MAX_CHANGES: usize = 1024;
const MAX_BYTES: usize = 16 << 20;
/// How often a batch is tried on a new connection.
const RECONNECTIONS: usize = 3;
const LOOK_UP_PAUSE: Duration = Duration::from_millis(100);
/// How long a write that failed for lack of room counts against the replica's health.
const DISTRESS: Duration = Duration::from_secs(5);
/// A batch that takes longer is held up, as by a lock on a table.
const STUCK: Duration = Duration::from_secs(5);

pub(super) struct Writer {
    pub(super) pool: Pool,
    member: Arc<Member>,
    queue: Mutex<Queue>,
    filled: Notify,
    distressed_until: Mutex<Instant>,
    /// When the batch that is being committed was begun.
    busy_since: Mutex<Option<Instant>>,
    /// Known from the last commit, if that went well.
    tip: Mutex<Tip>,
    losses: Mutex<Losses>,
}

/// It needs no bound of its own: a task has one commit in flight, and the engine limits tasks.
#[derive(Default)]
struct Queue {
    jobs: VecDeque<(Change, oneshot::Sender<Outcome>)>,
    closed: bool,
}

impl Writer {
    pub(super) fn new(pool: Pool, member: Arc<Member>) -> Self {
        let distressed_until = Mutex::new(Instant::now());
        let (queue, filled, busy_since, tip, losses) = Default::default();
        Self { pool, member, queue, filled, distressed_until, busy_since, tip, losses }
    }

    pub(super) async fn submit(&self, change: Change) -> Outcome {
        let (done, outcome) = oneshot::channel();
        match &mut *self.queue.lock() {
            Queue { closed: true, .. } => return Err(closed().into()),
            _ if *self.member.away.borrow() => return Err(away().into()),
            Queue { jobs, .. } => jobs.push_back((change, done)),
        }
        self.filled.notify_one();
        outcome.await.unwrap_or_else(|_| Err(closed().into()))
    }

    pub(super) fn is_distressed(&self) -> bool {
        Instant::now() < *self.distressed_until.lock()
            || self.busy_since.lock().is_some_and(|since| since.elapsed() > STUCK)
    }

    pub(super) fn losses(&self) -> Losses {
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
                () = self.member.history.suspected() => {
                    if let Err(error) = self.account_for_losses(&mut journal).await {
                        // The lease's keeper tells of an absence.
                        let why = error.to_string();
                        if !*self.member.away.borrow() && why != obstacle {
                            tracing::warn!("calls are refused until lost commits can be looked for: {why}");
                            obstacle = why;
                        }
                        tokio::time::sleep(LOOK_UP_PAUSE).await;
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
                // One write may be all that is wrong.
                Err(fault @ Fault::Statement(_)) if changes.len() > 1 && !fault.is_cut() => {
                    let mut outcomes = Vec::new();
                    for one in changes.chunks(1) {
                        let outcome = self.commit(one, &mut journal).await;
                        outcomes.extend(outcome.unwrap_or_else(|fault| self.failed(fault, 1)));
                    }
                    outcomes
                }
                Err(fault) => self.failed(fault, changes.len()),
            };
            *self.busy_since.lock() = None;
            senders.into_iter().zip(outcomes).for_each(|(done, outcome)| drop(done.send(outcome)));
        }
    }

    /// If commits may be lost, finds out, and repairs and records what it can.
    pub(super) async fn account_for_losses(&self, journal: &mut Journal) -> Result<()> {
        let history = &self.member.history;
        while let suspicions @ 1.. = history.suspicions() {
            let loss = Loss::find(&self.pool, &self.member, journal).await?;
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
            history.clear(suspicions, &loss.ends);
        }
        Ok(())
    }

    /// Waits for jobs. There are none at the end.
    async fn take(&self) -> Vec<(Change, oneshot::Sender<Outcome>)> {
        loop {
            {
                let Queue { jobs, closed } = &mut *self.queue.lock();
                if !jobs.is_empty() || *closed {
                    let mut bytes = 0;
                    let fitting = jobs.iter().take(MAX_CHANGES).take_while(|(change, _)| {
                        let has_room = bytes < MAX_BYTES;
                        bytes += size(change);
                        has_room
                    });
                    let count = fitting.count();
                    return jobs.drain(..count).collect();
                }
            }
            self.filled.notified().await;
        }
    }

    /// After an error, none of `changes` has been applied, or ever will be.
    async fn commit(&self, changes: &[&Change], journal: &mut Journal) -> Result<Vec<Outcome>> {
        let (mut cuts, mut conflicts) = (0, 0);
        loop {
            let attempt = async {
                self.account_for_losses(journal).await?;
                self.attempt(changes, None, journal).await
            };
            match attempt.await {
                Err(_) if self.member.history.suspicions() > 0 && cuts < RECONNECTIONS => cuts += 1,
                Err(fault) if fault.is_cut() && cuts < RECONNECTIONS => cuts += 1,
                // Each conflict settles at least one change.
                Err(fault) if fault.is_conflict() && conflicts <= changes.len() => conflicts += 1,
                outcomes => return outcomes,
            }
        }
    }

    async fn attempt(
        &self,
        changes: &[&Change],
        loss: Option<&Loss>,
        journal: &mut Journal,
    ) -> Result<Vec<Outcome>> {
        let (mut session, replica) = (self.pool.session().await?, self.member.number());
        journal.tried += 2;
        let (mark, history) = (journal.tried, &self.member.history);
        let chain = replica.cast_unsigned();
        let mut tip = self.tip.lock().take().filter(|(place, _)| place.chain() == chain);
        if tip.is_none() {
            tip = links::tip(&mut session, chain).await?;
        }
        let (mut batch, mut statements) = (Batch::new(replica), vec![sql(BEGIN), sql(HOLD)]);
        let (reads, lessons): (Vec<_>, Vec<_>) = batch.reads(changes).into_iter().unzip();
        if !reads.is_empty() {
            statements.extend(reads);
            let answers = session.pipeline(&std::mem::take(&mut statements)).await?;
            let learnt = answers[2..].iter().zip(lessons).try_for_each(|(rows, learn)| {
                rows.iter().try_for_each(|row| learn(&mut batch, row))
            });
            learnt.inspect_err(|_| session.discard())?;
        }
        let outcomes = Vec::from_iter(changes.iter().map(|change| batch.apply(change)));
        let applied = changes.iter().zip(&outcomes).filter(|(_, outcome)| outcome.is_ok());
        let applied = Vec::from_iter(applied.map(|(change, _)| *change));
        let mut records = Vec::from_iter(applied.iter().map(|change| change.audit())).concat();
        records.extend(loss.map(Loss::records).unwrap_or_default());
        let link = (!records.is_empty())
            .then(|| chain::extend(&tip, chain, records, &self.member.keyring()));

        // With no row to raise, the division fails the transaction.
        let raise = "WITH raised AS (UPDATE duta_marks SET mark = $3
                                     WHERE replica = $1 AND process = $2 AND mark >= $4 AND mark < $3
                                     RETURNING 1)
                     SELECT 1 / count(*) FROM raised";
        // Bound anew, since from here on it borrows the link.
        let mut statements = statements;
        let raise = sql(raise).bind(replica).bind(self.member.process);
        statements.push(raise.bind(mark).bind(history.mark()));
        statements.extend(loss.into_iter().flat_map(|loss| loss.repairs(replica)));
        statements.extend(batch.writes());
        statements.extend(link.is_some().then(|| links::insert(link.as_slice())));
        statements.push(sql("COMMIT"));
        if let Err(fault) = session.pipeline(&statements).await {
            drop(session);
            if !self.was_committed(replica, mark).await {
                return Err(fault);
            }
        }
        let added = link.as_ref().map(|(place, link)| (*place, link.checkpoint.clone()));
        let end = ChainEnd::of_tip(&added);
        history.set_mark(mark);
        end.into_iter().for_each(|end| history.observe(end));
        journal.replica = replica;
        journal.add(end.map(|end| end.hash), applied.into_iter());
        *self.tip.lock() = added.or(tip);
        Ok(outcomes)
    }

    /// Asks until it is told. It waits for the transaction, if that is still open.
    async fn was_committed(&self, replica: i16, mark: i64) -> bool {
        let settle = "UPDATE duta_marks SET mark = CASE WHEN mark = $3 THEN $3 ELSE $3 + 1 END
                      WHERE replica = $1 AND process = $2 AND mark >= $4 RETURNING mark = $3";
        loop {
            let settle = sql(settle).bind(replica).bind(self.member.process).bind(mark);
            match self.pool.query(settle.bind(self.member.history.mark())).await.as_deref() {
                Ok([row, ..]) => return row.get(0),
                // Either earlier commits are lost, and so this one is, or the number has gone to
                // another, and so has all of this replica's work.
                Ok([]) => {
                    self.member.history.suspect();
                    return false;
                }
                Err(_) => self.member.alarm.notify_one(),
            }
            for (_, done) in std::mem::take(&mut self.queue.lock().jobs) {
                let _ = done.send(Err(away().into()));
            }
            tokio::time::sleep(LOOK_UP_PAUSE).await;
        }
    }

    fn failed(&self, fault: Fault, changes: usize) -> Vec<Outcome> {
        self.member.alarm.notify_one();
        if fault.is_distress() {
            *self.distressed_until.lock() = Instant::now() + DISTRESS;
        }
        vec![Err(StoreError::from(fault).into()); changes]
    }
}

fn size(change: &Change) -> usize {
    let Change::Write(write) = change else { return 0 };
    write.head.notes.len() + write.segment.as_ref().map_or(0, |segment| segment.bytes.len())
}

pub(super) fn away() -> StoreError {
    StoreError("the database is away".to_owned())
}
