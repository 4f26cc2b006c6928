//! Tasks that wait for a person's approval. No call of the protocol's leads here.

use std::sync::Arc;

use duta_types::{Error, ErrorKind, Json, Timestamp};
use serde::{Deserialize, Serialize};

use super::cell::Writer;
use super::drive::{Answer, Driver, Refusal};
use super::rules::Clearance;
use super::{Engine, parse_id, stopping};
use crate::audit::Cause;
use crate::log::{End, Frozen, Ledger, Notes, Run};
use crate::store::TaskHead;
use crate::{Caller, TaskId};

/// Inputs can be large, so a list is cut short once it has this many bytes of them.
const LIST_BYTES: usize = 16 << 20;
const LIST_LENGTH: usize = 1000;

/// A call that waits for approval.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Approval {
    /// Its task.
    pub task_id: String,
    /// The agent.
    pub agent: Arc<str>,
    /// The skill, if the agent has named one.
    pub skill: Option<Arc<str>>,
    /// Who asks.
    pub caller: String,
    /// The agents that act for the caller.
    pub actors: Vec<String>,
    /// Since when it waits.
    pub time: Timestamp,
    /// Exactly what a grant lets run.
    pub input: Json,
    /// The metadata, extensions and labels that came with it, by which an agent may pick its action.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sent_with: Option<Json>,
}

impl Engine {
    /// The calls that have waited longest.
    pub async fn approvals(&self) -> Result<Vec<Approval>, Error> {
        let heads = self.0.store.awaiting_approval(LIST_LENGTH, LIST_BYTES).await?;
        Ok(heads.into_iter().filter_map(describe).collect())
    }

    /// Lets the call run, once, if its agent still reads it as the input that was shown, and
    /// `is_admitted` says that its caller could still sign in as it did. With `since`, it must be the
    /// call that has waited from then, and no later one of the same task.
    pub async fn grant(
        &self,
        task_id: &str,
        since: Option<Timestamp>,
        is_admitted: impl FnOnce(&Caller) -> bool + Send + 'static,
    ) -> Result<(), Error> {
        let (engine, id) = (self.clone(), parse_id(task_id)?);
        self.detached(async move {
            if engine.0.draining.is_cancelled() {
                return Err(stopping());
            }
            let (writer, mut ledger) = engine.hold_frozen(id).await?;
            if since.is_some_and(|since| since != ledger.head().time) {
                let message = "that task now waits with another input; look at it again";
                return Err(Error::new(ErrorKind::UnsupportedOperation, message));
            }
            let cause = Cause::own("GrantApproval", &ledger);
            let Frozen { run, input, .. } = ledger.take_frozen().ok_or_else(not_waiting)?;
            let now = Timestamp::now();
            let planned =
                engine.plan_anew(&ledger, &run).filter(|(_, _, clearance)| match clearance {
                    Clearance::NeedsApproval(read_now) => read_now.as_str() == input,
                    // The rule has been dropped since, so the call needs no approval for what it is now.
                    Clearance::Clear => true,
                });
            let changed =
                "The agent or its rules changed while this call waited, so it was not run.";
            let lapsed = "The caller's credential was removed, or lost a scope, while this call \
                          waited, so it was not run.";
            let caller = Caller::restored(ledger.head().owner.clone(), run.grants.clone());
            let planned = if is_admitted(&caller) { planned.ok_or(changed) } else { Err(lapsed) };
            let charged = planned.map_err(str::to_owned).and_then(|(plan, work, _)| {
                Ok((ledger.account().charged(plan.policy.cost, now)?, plan.policy, work))
            });
            let (account, policy, work) = match charged {
                Ok(ready) => ready,
                Err(reason) => {
                    engine
                        .end_idle(&writer, &mut ledger, End::Refused(reason.clone()), cause)
                        .await?;
                    return Err(Error::new(ErrorKind::UnsupportedOperation, reason));
                }
            };
            let (charge, permit) = (
                engine.charge(policy.cost, now)?,
                Some(engine.0.running.readmit(&ledger.head().owner)),
            );
            ledger.set_account(account);
            ledger.start(Run { approved: true, read_only: policy.is_read_only(), ..run }, now);
            let driver =
                Driver::new(&engine, writer, ledger.into(), cause, permit).charging(charge);
            match driver.spawn(Some(work), Answer::Opening(Box::default(), 0)).await {
                Ok(_) => Ok(()),
                Err(Refusal::Error(error)) => Err(error),
                Err(Refusal::Repeat(_)) => Err(not_waiting()),
            }
        })
        .await
    }

    /// Rejects the call. Its caller is shown `reason`.
    pub async fn deny(&self, task_id: &str, reason: &str) -> Result<(), Error> {
        let (engine, id) = (self.clone(), parse_id(task_id)?);
        let reason = format!("The call was not approved. {reason}").trim_end().to_owned();
        self.detached(async move {
            let (writer, mut ledger) = engine.hold_frozen(id).await?;
            let cause = Cause::own("DenyApproval", &ledger);
            ledger.take_frozen().ok_or_else(not_waiting)?;
            engine.end_idle(&writer, &mut ledger, End::Refused(reason), cause).await
        })
        .await
    }

    async fn hold_frozen(&self, id: TaskId) -> Result<(Writer, Ledger), Error> {
        // Looked at first, since a task that is running holds its writer.
        let head = self.head_of(id).await?;
        if !head.ok_or_else(super::not_found)?.awaits_approval {
            return Err(not_waiting());
        }
        let writer = self.0.cells.get(id.key).writer();
        let writer = tokio::time::timeout(super::hold::FOLLOW_UP_PATIENCE, writer).await;
        let writer = writer.map_err(|_| not_waiting())?;
        let stored = self.0.store.load(id).await?.ok_or_else(super::not_found)?;
        Ok((writer, Ledger::restore(stored, self.0.limits.max_task_size)?))
    }
}

fn describe(head: TaskHead) -> Option<Approval> {
    let Frozen { run, input, sent_with } = *Notes::decode(&head.notes).ok()?.frozen?;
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
