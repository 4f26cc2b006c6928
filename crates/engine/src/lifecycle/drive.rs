//! The writer of a running turn: it polls the agent, commits what it emits, and answers the request.

use std::any::Any;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use duta_types::{Error, ErrorExt, ErrorKind, Part, TaskState, Timestamp};
use futures_util::FutureExt;
use futures_util::future::maybe_done;
use tokio::sync::{Notify, oneshot};
use tokio::time::{Instant, sleep};
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::concurrency::ConcurrencyPermit;
use super::driver_state::{DriverError, DriverReply, DriverState, ReplyAt, WaitingRequest};
use super::live_task::TaskWriter;
use super::pending_reply::PendingReply;
use super::supervise::{WorkEnd, supervise};
use super::{Engine, in_doubt, not_found, stopping};
use crate::agent::Outbox;
use crate::audit::AuditCause;
use crate::log::{TaskStateMachine, TaskTooLarge, TurnEnd};
use crate::overload::{Offload, Reservation, SourceCall, Ticket, TurnMeter, offload_if_large};
use crate::store::{
    Cluster, CommitError, IdempotencyKey, QuotaCharge, ReplicaLease, TaskWrite, WebhookRegistration,
};
use crate::telemetry::Span;
use crate::{AgentCall, AnyAgent, Owner, Turn};

/// How long a blocking, read-only turn may put off its first commit, in the hope of needing only one.
/// A kill within this time leaves no record of the call, so it must stay short.
const MAX_DEFERRAL: Duration = Duration::from_millis(5);
const RETRY_PAUSE: Duration = Duration::from_millis(250);
const END_TURN: &str = "EndTurn";
const STORE_FAILING: &str = "the task store is failing";

/// A turn that has been started in its state machine, and has yet to be committed and run.
pub(super) struct PreparedTurn {
    pub(super) writer: TaskWriter,
    pub(super) machine: Box<TaskStateMachine>,
    pub(super) cause: AuditCause,
    pub(super) reservations: TurnReservations,
    /// `None` if the state machine already holds the whole turn, or another replica is to run it.
    pub(super) work: Option<TurnWork>,
    pub(super) start: TurnStart,
    pub(super) reply_at: ReplyAt,
}

/// The agent's part of a turn.
pub(super) struct TurnWork {
    pub(super) agent: AnyAgent,
    pub(super) call: Box<AgentCall>,
    pub(super) carried: Option<Box<dyn Any + Send + Sync>>,
}

/// What a turn takes for itself as it starts. The last three go into its first commit.
#[derive(Default)]
pub(super) struct TurnReservations {
    pub(super) permit: Option<ConcurrencyPermit>,
    pub(super) source: Option<SourceCall>,
    /// Counts the turn among its caller's tasks at that source.
    pub(super) source_task: Option<Ticket<Owner>>,
    pub(super) idempotency_key: Option<IdempotencyKey>,
    pub(super) charge: Option<QuotaCharge>,
    pub(super) webhook: Option<Box<WebhookRegistration>>,
}

impl TurnReservations {
    pub(super) fn with_permit(permit: ConcurrencyPermit) -> Self {
        Self { permit: Some(permit), ..Self::default() }
    }

    /// Takes a slot at the turn's source if one is free, and says whether the turn must wait for one.
    pub(super) fn must_queue(&self) -> bool {
        self.source.as_ref().is_some_and(|source| !source.try_start())
    }
}

/// The order of a turn's work and its first commit.
pub(super) enum TurnStart {
    /// The work starts once the turn is stored.
    CommitFirst,
    /// The work has no effects and is not charged, so it may start before the turn is stored.
    WorkFirst,
    /// Another process had stored the turn. The takeover, with its count of reruns, is committed
    /// before the work can crash again.
    Recovered,
}

struct Driver {
    engine: Engine,
    writer: TaskWriter,
    machine: Box<TaskStateMachine>,
    /// The cause of the first commit, and after that commit the cause of the turn's end.
    cause: AuditCause,
    reservations: TurnReservations,
    lease: Option<ReplicaLease>,
    state: DriverState,
}

/// The turn cannot be recorded, and the request has been told so.
struct TurnLost;

impl Engine {
    /// Starts a turn, which goes on whether or not the reply is awaited.
    pub(super) fn drive(&self, turn: PreparedTurn) -> impl Future<Output = DriverReply> + use<> {
        let PreparedTurn { writer, machine, cause, reservations, work, start, reply_at } = turn;
        let runs_inline =
            matches!((&start, &reply_at), (TurnStart::WorkFirst, ReplyAt::Settled(_)));
        let (channel, reply) = oneshot::channel();
        let request = WaitingRequest { reply_at, channel };
        let state = match start {
            TurnStart::CommitFirst => DriverState::MustCommit(request),
            TurnStart::WorkFirst => DriverState::MayDefer(request),
            TurnStart::Recovered => DriverState::Committed(request),
        };
        let (engine, lease) = (self.clone(), self.lease());
        let driver =
            Box::new(Driver { engine, writer, machine, cause, reservations, lease, state });
        let running = Offload::new(driver.run(work, self.0.writers.token()).boxed());
        let driver = if runs_inline {
            Some(running)
        } else {
            tokio::spawn(running);
            None
        };
        PendingReply { driver, reply }
            .map(|reply| reply.unwrap_or_else(|| Err(DriverError::Error(stopping()))))
    }
}

impl Driver {
    async fn run(mut self: Box<Self>, work: Option<TurnWork>, _writing: TaskTrackerToken) {
        let caller = work.as_ref().map(|work| work.call.caller.clone());
        let memory = work.as_ref().map(|work| self.engine.reservation(&work.call));
        let started = work.as_ref().map(|_| Instant::now());
        let bulkhead = self.reservations.source.as_ref().map(SourceCall::bulkhead);
        if let Some((work, memory)) = work.zip(memory.as_ref()) {
            if self.run_agent(work, memory).await.is_err() {
                return;
            }
            memory.cover_now(self.machine.size());
        }
        // The turn's places are given back first, so that a caller who sees the end can start another.
        let TurnReservations { permit, source, source_task, .. } = &mut self.reservations;
        (*permit, *source, *source_task) = (None, None, None);
        if self.commit().await.is_err() {
            return;
        }
        let (head, took) = (self.machine.head(), started.map(|started| started.elapsed()));
        self.engine.0.metrics.breakdown.count_turn(head, self.machine.skill(), bulkhead, took);
        self.engine.start_release(&mut self.machine, caller);
        self.finish();
    }

    /// Answers the request if it still waits, and keeps a long task in memory for its next turn.
    fn finish(self: Box<Self>) {
        let Self { engine, writer: _writer, mut machine, mut state, .. } = *self;
        let (last, idle_tasks) = (machine.head().last, &engine.0.idle_tasks);
        let is_kept = idle_tasks.is_worth_keeping(&machine);
        if let Some(WaitingRequest { reply_at, channel }) = state.take_request() {
            let answer = match reply_at {
                ReplyAt::FirstCommit(task, number) => Ok((task, number)),
                ReplyAt::Settled(_) if machine.head().running => {
                    Err(unfinished(&machine, "the server had to stop the work"))
                }
                ReplyAt::Settled(length) if is_kept => Ok((machine.to_task(length).into(), last)),
                ReplyAt::Settled(length) => Ok((machine.take_task(length).into(), last)),
            };
            let _ = channel.send(answer);
        }
        if is_kept {
            idle_tasks.keep(machine);
        }
    }

    /// Runs the agent, and leaves the turn's end in the state machine. Commits here are boxed, so that
    /// the future of a turn which needs none of them stays small.
    async fn run_agent(&mut self, work: TurnWork, memory: &Reservation) -> Result<(), TurnLost> {
        offload_if_large(self.machine.message().parts.iter().map(Part::size).sum()).await;
        if !matches!(self.state, DriverState::MayDefer(_)) {
            let would_run_twice =
                self.machine.is_new() && self.reservations.idempotency_key.is_none();
            Box::pin(self.commit()).await?;
            // The caller was told to retry, but the commit landed after all. With no idempotency key
            // to recognise that retry, running now would do the work twice.
            if would_run_twice && matches!(self.state, DriverState::Answered) {
                let reason = "The caller was told to send the message again, so it was not run.";
                self.machine.end(TurnEnd::Refused(reason.to_owned()), Timestamp::now());
                return Ok(());
            }
            self.reply_if_due();
        }
        let (engine, live) = (self.engine.clone(), Arc::clone(self.writer.live_task()));
        let source = self.reservations.source.take().map(Arc::new);
        if self.machine.is_queued() {
            let (source, lease) = (source.as_deref(), self.lease.as_ref());
            let waited = engine.wait_in_queue(&live, &self.machine, &work, source, lease);
            if let Err(end) = Box::pin(waited).await {
                self.end_turn(end);
                return Ok(());
            }
            // Until this is stored, a restart would take it that the work has not begun.
            self.machine.set_queued(false, Timestamp::now());
            Box::pin(self.commit()).await?;
        }
        let outbox = Arc::new(Outbox::new(self.machine.protection()));
        let mut turn = Turn {
            engine: engine.clone(),
            call: work.call,
            context: self.machine.turn_context(),
            carried: work.carried,
            outbox: Arc::clone(&outbox),
            meter: Arc::new(TurnMeter::new(memory.clone())),
            source: source.clone(),
        };
        let span = Span::of_turn(&mut turn, &self.machine);
        let (lease, abort) = (self.lease.clone(), Notify::new());
        let mut agent =
            pin!(maybe_done(supervise(&engine, &live, work.agent, turn, lease.as_ref(), &abort)));
        let end = loop {
            let commit_due = async {
                match &self.state {
                    DriverState::Committed(_) | DriverState::Answered => {
                        outbox.filled().await;
                        // The agent waits for the outbox meanwhile, so its output waits for memory.
                        memory.cover(self.machine.size() + outbox.bytes()).await;
                        offload_if_large(outbox.bytes()).await;
                    }
                    DriverState::MayDefer(WaitingRequest {
                        reply_at: ReplyAt::Settled(_), ..
                    }) => {
                        sleep(MAX_DEFERRAL).await;
                    }
                    _ => {}
                }
            };
            tokio::select! {
                biased;
                () = &mut agent => {}
                () = commit_due => {}
                () = engine.0.handing_over.cancelled(), if self.can_hand_over(&outbox) => {
                    // The agent may have done more since the condition was checked.
                    if self.can_hand_over(&outbox) {
                        abort.notify_one();
                        (&mut agent).await;
                    }
                }
            }
            let end = agent.as_mut().take_output();
            if let Err(too_large) = self.record_emissions(&outbox) {
                if end.is_none() {
                    abort.notify_one();
                    (&mut agent).await;
                }
                let reason = format!("The work was stopped: {too_large}.");
                break WorkEnd::Ended(TurnEnd::Stopped(reason));
            }
            if let Some(end) = end {
                break end;
            }
            // The agent works on while the disk syncs.
            let mut commit = Box::pin(self.commit());
            tokio::select! {
                biased;
                committed = &mut commit => committed?,
                () = &mut agent => (&mut commit).await?,
            }
            drop(commit);
            outbox.confirm();
            self.reply_if_due();
        };
        let cause = match &end {
            WorkEnd::Failed(failure) => failure.cause.clone(),
            _ => None,
        };
        self.end_turn(end);
        if self.machine.head().state == TaskState::Failed {
            self.keep_cause(cause.unwrap_or_else(|| outbox.cause()), source.as_deref());
        }
        span.end_turn(&self.machine);
        Ok(())
    }

    /// Stores, for the operator, where the failed turn's call went and the `cause` that it gave.
    fn keep_cause(&mut self, cause: String, source: Option<&SourceCall>) {
        let address = source.map(|source| format!("Source: {}", source.bulkhead().address()));
        let lines = Vec::from_iter(address.into_iter().chain([cause]).filter(|it| !it.is_empty()));
        if !lines.is_empty() {
            self.machine.set_cause(&lines.join("\n"));
        }
    }

    /// Whether a drain may stop the turn early, since the next process would go on with it.
    fn can_hand_over(&self, outbox: &Outbox) -> bool {
        self.state.is_committed()
            && self.machine.rerunnable().is_some_and(|run| run.read_only || run.job.is_some())
            && outbox.can_hand_over()
    }

    fn record_emissions(&mut self, outbox: &Outbox) -> Result<(), TaskTooLarge> {
        let now = Timestamp::now();
        outbox.take().into_iter().try_for_each(|emission| self.machine.emit(emission, now))
    }

    fn end_turn(&mut self, end: WorkEnd) {
        let end = match end {
            WorkEnd::Ended(end) => end,
            WorkEnd::Failed(failure) => {
                self.machine.log_context().within(|| failure.log_cause());
                match failure.had_no_effect {
                    true => TurnEnd::FailedWithoutEffect(failure.reason),
                    false => TurnEnd::Failed(failure.reason),
                }
            }
            WorkEnd::Canceled(cause) => {
                self.cause = AuditCause { skill: self.cause.skill.take(), ..cause };
                TurnEnd::Canceled { by_operator: self.cause.operator.is_some() }
            }
            // The turn stays marked as running, so that recovery picks it up.
            WorkEnd::Interrupted if self.machine.rerunnable().is_some() => return,
            WorkEnd::Interrupted => return self.machine.abandon(Timestamp::now()),
        };
        let stays_here = matches!(&end, TurnEnd::Returned(outcome) if outcome.stays_here);
        self.machine.set_home(self.engine.cluster().filter(|_| stays_here).map(Cluster::number));
        self.machine.end(end, Timestamp::now());
    }

    /// Answers the request in mid-turn, if it need not wait longer. Every change must be committed.
    fn reply_if_due(&mut self) {
        let head = self.machine.head();
        let is_due = matches!(&self.state, DriverState::Committed(request)
            if matches!(request.reply_at, ReplyAt::FirstCommit(..)) || head.state.is_settled());
        if is_due && let Some(WaitingRequest { reply_at, channel }) = self.state.take_request() {
            let _ = channel.send(Ok(match reply_at {
                ReplyAt::FirstCommit(task, number) => (task, number),
                ReplyAt::Settled(length) => (self.machine.to_task(length).into(), head.last),
            }));
        }
    }

    async fn commit(&mut self) -> Result<(), TurnLost> {
        let mut write = Box::new(self.machine.take_write());
        write.idempotency_key = self.reservations.idempotency_key.take();
        write.charge = self.reservations.charge.take();
        write.webhook = self.reservations.webhook.take();
        // Only a turn's first commit and its end are audited.
        if self.cause.operation != END_TURN || !write.head.running {
            write.audit = self.engine.audit_record_of_change(&self.cause, &self.machine);
            (self.cause.operation, self.cause.operator) = (END_TURN, None);
        }
        if write.fence.is_none() && !write.head.state.is_terminal() {
            write.max_waiting = Some(self.engine.limits().max_waiting);
        }
        if self.state.is_committed() {
            return Box::pin(self.commit_with_retries(write)).await;
        }
        let reason = match self.commit_once(write).await {
            Ok(()) => {
                self.state.mark_committed();
                return Ok(());
            }
            Err(CommitError::KeyHeld(first)) => DriverError::Repeat(first),
            Err(error) => DriverError::Error(self.engine.commit_error(error)),
        };
        self.state.refuse(reason);
        Err(TurnLost)
    }

    /// Commits events of a stored turn, however long that takes. The work may have had effects, so its
    /// result must not be lost to a disk that is full for a while.
    async fn commit_with_retries(&mut self, write: Box<TaskWrite>) -> Result<(), TurnLost> {
        loop {
            match self.commit_once(write.clone()).await {
                Ok(()) => return Ok(()),
                Err(CommitError::Failed(_)) => {
                    self.state.refuse(unfinished(&self.machine, STORE_FAILING))
                }
                Err(error) => {
                    let context = self.machine.log_context();
                    context.within(|| tracing::debug!(%error, "a turn was given up"));
                    self.give_up(write.head.last).await;
                    return Err(TurnLost);
                }
            }
            let pause = self.engine.0.halted.run_until_cancelled(sleep(RETRY_PAUSE));
            pause.await.ok_or(TurnLost)?;
        }
    }

    /// Tells the request that another writer has the task. If the task was erased, its readers learn it too.
    async fn give_up(&mut self, last: u64) {
        if let Ok(None) = self.engine.0.store.head(self.machine.head().id.key).await {
            self.writer.live_task().note_remote_commit(last + 1);
            self.state.refuse(DriverError::Error(not_found()));
        }
        self.state.refuse(unfinished(&self.machine, "another replica has taken over"));
    }

    /// Commits `write`. The driver waits for as long as the outcome is in doubt, but the request gets an
    /// error as soon as the store cannot be reached.
    async fn commit_once(&mut self, write: Box<TaskWrite>) -> Result<(), CommitError> {
        let copies = self.machine.take_copies(&write);
        let mut commit = pin!(self.writer.commit(&self.engine, write, copies));
        tokio::select! {
            biased;
            committed = &mut commit => return committed,
            () = self.engine.store_unreachable() => {}
        }
        self.state.refuse(match self.state.is_committed() {
            true => unfinished(&self.machine, STORE_FAILING),
            false => DriverError::Error(in_doubt()),
        });
        commit.await
    }
}

fn unfinished(machine: &TaskStateMachine, why: &str) -> DriverError {
    let id = machine.head().id;
    let message = format!("{why}. Task {id} was accepted: ask for it later with GetTask");
    let error = Error::new(ErrorKind::Unavailable, message).with_accepted_task(&id.to_string());
    DriverError::Error(error.with_retry_after(Duration::from_secs(5)))
}
