//! The writer of a running turn: it polls the agent, commits what it emits, and answers the caller.

use std::any::Any;
use std::pin::pin;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use duta_types::{Error, ErrorKind, Task, Timestamp};
use futures_util::FutureExt;
use futures_util::future::maybe_done;
use tokio::sync::{Notify, oneshot};
use tokio::time::sleep;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::cell::Writer;
use super::quota::Permit;
use super::riding::Riding;
use super::supervise::supervise;
use super::{Call, Engine, in_doubt, not_found, stopping};
use crate::agent::Outbox;
use crate::audit::Cause;
use crate::log::{End, Ledger, TooLarge};
use crate::store::{
    Cluster, CommitError, IdempotencyKey, QuotaCharge, ReplicaLease, TaskWrite, WebhookRegistration,
};
use crate::telemetry::Span;
use crate::{AnyAgent, TaskId, Turn};

/// How long a blocking, read-only turn may put off its first commit, in the hope of needing only one.
/// A kill within this time leaves no record of the call, so it must stay short.
const LINGER: Duration = Duration::from_millis(5);
const RETRY_PAUSE: Duration = Duration::from_millis(250);
const END_TURN: &str = "EndTurn";
const FAILING: &str = "the task store is failing";

/// The agent's part of a turn.
pub(super) struct Work {
    pub(super) agent: AnyAgent,
    pub(super) call: Box<Call>,
    pub(super) carried: Option<Box<dyn Any + Send + Sync>>,
    /// Whether it may start before its task is stored.
    pub(super) may_defer: bool,
}

/// When the sender is answered, and with what.
pub(super) enum Answer {
    /// After the first commit, with the task as it stood at the event of this number.
    Opening(Box<Task>, u64),
    /// Once the task has ended or paused, with the task as it is then.
    Settled,
}

/// Why the sender gets no task.
pub(super) enum Refusal {
    /// The same message has already started this one.
    Repeat(TaskId),
    Error(Error),
}

pub(super) type Answered = Result<(Box<Task>, u64), Refusal>;

pub(super) struct Driver {
    engine: Engine,
    writer: Writer,
    ledger: Box<Ledger>,
    /// That of the first commit, and after it that of the turn's end.
    cause: Cause,
    permit: Option<Permit>,
    claim: Option<IdempotencyKey>,
    charge: Option<QuotaCharge>,
    webhook: Option<Box<WebhookRegistration>>,
    lease: Option<ReplicaLease>,
    /// Whether the turn is in the store. Until it is, a failed commit simply refuses the call.
    accepted: bool,
    sender: Option<(Answer, oneshot::Sender<Answered>)>,
}

/// The turn cannot be recorded, and the sender has been told.
struct Lost;

impl Driver {
    pub(super) fn new(
        engine: &Engine,
        writer: Writer,
        ledger: Box<Ledger>,
        cause: Cause,
        permit: Option<Permit>,
    ) -> Self {
        Self {
            engine: engine.clone(),
            writer,
            ledger,
            cause,
            permit,
            claim: None,
            charge: None,
            webhook: None,
            lease: engine.lease(),
            accepted: false,
            sender: None,
        }
    }

    pub(super) fn claiming(self, claim: Option<IdempotencyKey>) -> Self {
        Self { claim, ..self }
    }

    pub(super) fn charging(self, charge: Option<QuotaCharge>) -> Self {
        Self { charge, ..self }
    }

    pub(super) fn registering(self, webhook: Option<Box<WebhookRegistration>>) -> Self {
        Self { webhook, ..self }
    }

    /// For a turn that another process had accepted.
    pub(super) fn recovered(self) -> Self {
        Self { accepted: true, ..self }
    }

    /// Starts the turn, which goes on whether or not the answer is awaited. With no `work`, the
    /// ledger already holds the whole turn, or it is another replica's to run.
    pub(super) fn spawn(
        mut self,
        work: Option<Work>,
        answer: Answer,
    ) -> impl Future<Output = Answered> {
        let may_be_quick =
            matches!((&work, &answer), (Some(Work { may_defer: true, .. }), Answer::Settled));
        let (sender, receiver) = oneshot::channel();
        self.sender = Some((answer, sender));
        let token = self.engine.0.writers.token();
        let mut driver = Some(Box::new(self).drive(work, token).boxed());
        driver.take_if(|_| !may_be_quick).map(tokio::spawn);
        let answered = Riding { driver, answer: receiver };
        answered.map(|answered| answered.unwrap_or_else(|| Err(Refusal::Error(stopping()))))
    }

    async fn drive(mut self: Box<Self>, work: Option<Work>, _writing: TaskTrackerToken) {
        let caller = work.as_ref().map(|work| work.call.caller.clone());
        if let Some(work) = work
            && self.run(work).await.is_err()
        {
            return;
        }
        // Given back first, so that a caller who sees the end can at once start another.
        self.permit = None;
        if self.commit().await.is_err() {
            return;
        }
        self.engine.release(&mut self.ledger, caller);
        let Some((answer, sender)) = self.sender.take() else { return };
        let last = self.ledger.head().last;
        let _ = sender.send(match answer {
            Answer::Opening(task, number) => Ok((task, number)),
            Answer::Settled if self.ledger.head().running => {
                Err(unfinished(&self.ledger, "the server had to stop the work"))
            }
            Answer::Settled => Ok((self.ledger.into_task().into(), last)),
        });
    }

    /// Runs the agent, and leaves the turn's end in the ledger. Commits here are boxed, so that a
    /// turn which needs none of them does not carry their room.
    async fn run(&mut self, work: Work) -> Result<(), Lost> {
        if !work.may_defer {
            let is_unknown_to_repeats = self.ledger.is_new() && self.claim.is_none();
            Box::pin(self.commit()).await?;
            if is_unknown_to_repeats && self.sender.is_none() {
                let reason = "The caller was told to send the message again, so it was not run.";
                self.ledger.end(End::Refused(reason.to_owned()), Timestamp::now());
                return Ok(());
            }
            self.answer_early();
        }
        let outbox = Arc::new(Outbox::new(self.ledger.protection()));
        let (overflowed, canceler) = (Notify::new(), OnceLock::new());
        let mut overflow = None;
        let (engine, cell) = (self.engine.clone(), Arc::clone(self.writer.cell()));
        let mut turn = Turn {
            engine: engine.clone(),
            call: work.call,
            briefing: self.ledger.briefing(),
            carried: work.carried,
            outbox: Arc::clone(&outbox),
        };
        let span = Span::of_turn(&mut turn, &self.ledger);
        let lease = self.lease.clone();
        let supervised =
            supervise(&engine, &cell, work.agent, turn, lease.as_ref(), &overflowed, &canceler);
        let mut agent = pin!(maybe_done(supervised));
        let end = loop {
            let blocking = matches!(self.sender, Some((Answer::Settled, _)));
            let due = async {
                match self.accepted {
                    true => outbox.filled().await,
                    false if blocking => sleep(LINGER).await,
                    false => {}
                }
            };
            tokio::select! {
                biased;
                () = &mut agent => {}
                () = due => {}
            }
            let end = agent.as_mut().take_output();
            if overflow.is_none() {
                overflow = self.record(&outbox).err();
            }
            match end {
                Some(end) => break end,
                None if overflow.is_some() => {
                    overflowed.notify_one();
                    (&mut agent).await;
                }
                None => {
                    // The agent works on while the disk syncs.
                    let mut commit = Box::pin(self.commit());
                    tokio::select! {
                        biased;
                        committed = &mut commit => committed?,
                        () = &mut agent => commit.await?,
                    }
                    outbox.confirm();
                }
            }
            if overflow.is_none() {
                self.answer_early();
            }
        };
        let now = Timestamp::now();
        match (overflow, end) {
            (Some(error), _) => {
                self.ledger.end(End::Stopped(format!("The work was stopped: {error}.")), now)
            }
            (None, Some(end)) => {
                if let Some(cancel) = canceler.get() {
                    self.cause = Cause { skill: self.cause.skill.take(), ..cancel.clone() };
                }
                let stays = matches!(&end, End::Returned(outcome) if outcome.stays_here);
                self.ledger.set_home(engine.cluster().filter(|_| stays).map(Cluster::number));
                self.ledger.end(end, now);
            }
            (None, None) if self.ledger.rerunnable().is_some() => {}
            (None, None) => self.ledger.abandon(now),
        }
        span.end_turn(&self.ledger);
        Ok(())
    }

    fn record(&mut self, outbox: &Outbox) -> Result<(), TooLarge> {
        let now = Timestamp::now();
        outbox.take().into_iter().try_for_each(|emission| self.ledger.emit(emission, now))
    }

    /// Answers the sender in mid-turn, if it is due. All of the ledger must be committed.
    fn answer_early(&mut self) {
        let head = self.ledger.head();
        let due = |(answer, _): &mut (Answer, _)| {
            matches!(answer, Answer::Opening(..)) || head.state.is_settled()
        };
        let Some((answer, sender)) = self.sender.take_if(due) else { return };
        let _ = sender.send(Ok(match answer {
            Answer::Opening(task, number) => (task, number),
            Answer::Settled => (self.ledger.task().clone().into(), head.last),
        }));
    }

    async fn commit(&mut self) -> Result<(), Lost> {
        let mut write = Box::new(self.ledger.take_write());
        (write.idempotency_key, write.webhook) = (self.claim.take(), self.webhook.take());
        write.charge = self.charge.take();
        if self.cause.operation != END_TURN || !write.head.running {
            write.audit = self.engine.record_change(&self.cause, &self.ledger);
            self.cause.operation = END_TURN;
        }
        if write.fence.is_none() && !write.head.state.is_terminal() {
            write.max_waiting = Some(self.engine.0.limits.max_waiting);
        }
        if self.accepted {
            return Box::pin(self.persist(write)).await;
        }
        let refusal = match self.write(write).await {
            Ok(()) => {
                self.accepted = true;
                return Ok(());
            }
            Err(CommitError::KeyHeld(first)) => Refusal::Repeat(first),
            Err(error) => Refusal::Error(self.engine.refusal(error)),
        };
        self.refuse(refusal);
        Err(Lost)
    }

    /// Commits events of an accepted turn, however long that takes: the work may have had effects,
    /// so its result must not be lost to a disk that is full for a while.
    async fn persist(&mut self, write: Box<TaskWrite>) -> Result<(), Lost> {
        loop {
            match self.write(write.clone()).await {
                Ok(()) => return Ok(()),
                Err(CommitError::Failed(_)) => self.refuse(unfinished(&self.ledger, FAILING)),
                Err(error) => {
                    self.ledger.subject().within(|| tracing::debug!(%error, "a turn was given up"));
                    self.give_up(write.head.last).await;
                    return Err(Lost);
                }
            }
            let pause = self.engine.0.halted.run_until_cancelled(sleep(RETRY_PAUSE));
            pause.await.ok_or(Lost)?;
        }
    }

    /// Tells the sender that another writer has the task, or its readers too that it was erased.
    async fn give_up(&mut self, last: u64) {
        if let Ok(None) = self.engine.0.store.head(self.ledger.head().id.key).await {
            self.writer.cell().hear(last + 1);
            self.refuse(Refusal::Error(not_found()));
        }
        self.refuse(unfinished(&self.ledger, "another replica has taken over"));
    }

    /// Commits `write`. Its outcome is waited for however long it is in doubt, but not by the sender.
    async fn write(&mut self, write: Box<TaskWrite>) -> Result<(), CommitError> {
        let mut commit = pin!(self.writer.commit(&self.engine, write));
        tokio::select! {
            biased;
            committed = &mut commit => return committed,
            () = self.engine.store_away() => {}
        }
        if let Some((_, sender)) = self.sender.take() {
            let _ = sender.send(Err(match self.accepted {
                true => unfinished(&self.ledger, FAILING),
                false => Refusal::Error(in_doubt()),
            }));
        }
        commit.await
    }

    fn refuse(&mut self, refusal: Refusal) {
        if let Some((_, sender)) = self.sender.take() {
            let _ = sender.send(Err(refusal));
        }
    }
}

fn unfinished(ledger: &Ledger, why: &str) -> Refusal {
    let id = ledger.head().id;
    let message = format!("{why}. Task {id} was accepted: ask for it later with GetTask");
    let error = Error::new(ErrorKind::Unavailable, message).with_accepted_task(&id.to_string());
    Refusal::Error(error.with_retry_after(Duration::from_secs(5)))
}
