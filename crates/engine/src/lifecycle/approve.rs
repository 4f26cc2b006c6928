//! Lists, grants and denies the calls that wait for an operator. No operation of the protocol leads
//! here.

use std::sync::Arc;

use duta_types::{Error, ErrorKind, Json, Timestamp};
use serde::{Deserialize, Serialize};

use super::authorize::Authorization;
use super::drive::{PreparedTurn, TurnReservations, TurnStart};
use super::driver_state::{DriverError, ReplyAt};
use super::live_task::TaskWriter;
use super::lock_task::LOCK_TIMEOUT;
use super::replan::Replanned;
use super::{Engine, not_found, parse_id, stopping};
use crate::audit::AuditCause;
use crate::ext::*;
use crate::log::{PendingApproval, TaskNotes, TaskStateMachine, TurnEnd, TurnNotes};
use crate::store::TaskHead;
use crate::{Caller, TaskId};

/// Inputs can be large, so a list is cut short once it has this many bytes of them.
const LIST_BYTES: usize = 16 << 20;
const LIST_LENGTH: usize = 1000;

const AGENT_CHANGED: &str =
    "The agent or its rules changed while this call waited, so it was not run.";
const CREDENTIAL_LAPSED: &str = "The caller's credential was removed, or lost a scope, while this call \
                                 waited, so it was not run.";

/// A call that waits for approval.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Approval {
    /// The id of the call's task.
    pub task_id: String,
    /// The agent.
    pub agent: Arc<str>,
    /// The skill, if the agent has named one.
    pub skill: Option<Arc<str>>,
    /// The caller's name.
    pub caller: String,
    /// The agents that act for the caller.
    pub actors: Vec<String>,
    /// When the call began to wait.
    pub time: Timestamp,
    /// The exact input that a grant lets run.
    pub input: Json,
    /// The metadata, extensions and part labels that came with the input, since an agent may choose
    /// its action by them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sent_with: Option<Json>,
}

impl Engine {
    /// The calls that have waited longest.
    pub async fn approvals(&self) -> Result<Vec<Approval>, Error> {
        let heads = self.0.store.awaiting_approval(LIST_LENGTH, LIST_BYTES).await?;
        Ok(heads.into_iter().filter_map(describe).collect())
    }

    /// The call that waits in this task, if one does.
    pub async fn approval(&self, task_id: &str) -> Result<Option<Approval>, Error> {
        Ok(self.head_of(parse_id(task_id)?).await?.and_then(describe))
    }

    /// Lets the call run once, provided that its agent still reads it as the input that was shown
    /// and that `has_valid_credential` is true of its caller.
    ///
    /// With `since`, the grant applies only to the call that has waited since then, and not to a
    /// later call of the same task.
    pub async fn grant(
        &self,
        task_id: &str,
        since: Option<Timestamp>,
        operator: Arc<str>,
        has_valid_credential: impl FnOnce(&Caller) -> bool + Send + 'static,
    ) -> Result<(), Error> {
        let (engine, id) = (self.clone(), parse_id(task_id)?);
        self.detached(async move {
            if engine.0.draining.is_cancelled() {
                return Err(stopping());
            }
            let (writer, mut machine) = engine.lock_for_approval(id).await?;
            if since.is_some_and(|since| since != machine.head().time) {
                let message = "that task now waits with another input; look at it again";
                return Err(Error::new(ErrorKind::UnsupportedOperation, message));
            }
            let cause = AuditCause::internal("GrantApproval", &machine).by(operator);
            let PendingApproval { run, input, target, .. } =
                machine.take_pending_approval().ok_or_else(not_waiting)?;
            let now = Timestamp::now();
            let caller = Caller::restored(machine.head().owner.clone(), run.grants.clone());
            let checked = match has_valid_credential(&caller) {
                true => engine.reauthorize(&mut machine, &run, &input, target, now),
                false => Err(CREDENTIAL_LAPSED.to_owned()),
            };
            let mut replanned = match checked {
                Ok(replanned) => replanned,
                Err(reason) => {
                    let end = TurnEnd::Refused(reason.clone());
                    engine.end_idle(&writer, &mut machine, end, cause).await?;
                    return Err(Error::new(ErrorKind::UnsupportedOperation, reason));
                }
            };
            let charge = engine.charge(replanned.plan.policy.cost, now)?;
            let memory = engine.0.memory.reservation(caller.owner());
            memory.cover_now(machine.size());
            let reservations =
                TurnReservations { charge, ..engine.readmit(&mut replanned, memory) };
            let Replanned { plan, work, .. } = replanned;
            let (read_only, queued) = (plan.policy.is_read_only(), reservations.must_queue());
            machine.start(TurnNotes { approved: true, read_only, queued, ..run }, now);
            let started = engine.drive(PreparedTurn {
                writer,
                machine: machine.into(),
                cause,
                reservations,
                work: Some(work),
                // The grant must be on disk before the work can crash.
                start: TurnStart::CommitFirst,
                reply_at: ReplyAt::first_commit(),
            });
            match started.await {
                Ok(_) => Ok(()),
                Err(DriverError::Error(error)) => Err(error),
                Err(DriverError::Repeat(_)) => Err(not_waiting()),
            }
        })
        .await
    }

    /// Rejects the call. Its caller is shown `reason`.
    pub async fn deny(&self, task_id: &str, reason: &str, operator: Arc<str>) -> Result<(), Error> {
        let (engine, id) = (self.clone(), parse_id(task_id)?);
        let reason = format!("The call was not approved. {reason}").trim_end().to_owned();
        self.detached(async move {
            let (writer, mut machine) = engine.lock_for_approval(id).await?;
            let cause = AuditCause::internal("DenyApproval", &machine).by(operator);
            machine.take_pending_approval().ok_or_else(not_waiting)?;
            engine.end_idle(&writer, &mut machine, TurnEnd::Refused(reason), cause).await
        })
        .await
    }

    /// Authorises a call whose input `approved` has been granted, and charges it to the task's budget.
    /// An error is the reason to reject the task with.
    fn reauthorize(
        &self,
        machine: &mut TaskStateMachine,
        run: &TurnNotes,
        approved: &str,
        target: Option<String>,
        now: Timestamp,
    ) -> Result<Replanned, String> {
        let replanned = self.replan(machine, run).ok_or(AGENT_CHANGED)?;
        if target.zip(replanned.plan.target.as_ref()).is_some_and(|(then, now)| then != *now) {
            return Err(AGENT_CHANGED.to_owned());
        }
        // If the rule has been dropped since, the call needs no approval, whatever its input is now.
        if let Authorization::NeedsApproval(input) = &replanned.authorization
            && input.as_str() != approved
        {
            return Err(AGENT_CHANGED.to_owned());
        }
        machine.set_account(machine.account().charged(replanned.plan.policy.cost, now)?);
        Ok(replanned)
    }

    async fn lock_for_approval(&self, id: TaskId) -> Result<(TaskWriter, TaskStateMachine), Error> {
        // The head is checked first, since a running task may hold its write lock for long.
        let head = self.head_of(id).await?;
        if !head.ok_or_else(not_found)?.awaits_approval {
            return Err(not_waiting());
        }
        let writer = self.0.live_tasks.get(id.key).writer();
        let writer = tokio::time::timeout(LOCK_TIMEOUT, writer).await;
        let writer = writer.map_err(|_| not_waiting())?;
        let stored = self.0.store.load(id).await?.ok_or_else(not_found)?;
        Ok((writer, self.restore(stored)?))
    }
}

fn describe(head: TaskHead) -> Option<Approval> {
    let PendingApproval { run, input, sent_with, .. } =
        *TaskNotes::decode(&head.notes).ok()?.pending_approval?;
    let caller = Caller::restored(head.owner, run.grants);
    Some(Approval {
        task_id: head.id.to_string(),
        agent: head.agent,
        skill: run.skill,
        caller: caller.name().to_owned(),
        actors: caller.actors().to_vec(),
        time: head.time,
        input: Json::parse(&input).ok()?,
        sent_with: sent_with.as_deref().map(Json::parse).transpose().ok()?,
    })
}

fn not_waiting() -> Error {
    Error::new(ErrorKind::UnsupportedOperation, "that task is not waiting for an approval")
}
