//! A turn's wait for a slot at its source. Nothing of its work has begun until that is over.

use std::sync::Arc;

use futures_util::future::OptionFuture;

use super::Engine;
use super::drive::TurnWork;
use super::live_task::LiveTask;
use super::supervise::WorkEnd;
use crate::limits::time_until;
use crate::log::{TaskStateMachine, TurnEnd};
use crate::overload::SourceCall;
use crate::store::ReplicaLease;

impl Engine {
    /// Waits until the turn of `machine` may start. The error says how it ends instead.
    pub(super) async fn wait_in_queue(
        &self,
        live: &LiveTask,
        machine: &TaskStateMachine,
        TurnWork { agent, call, .. }: &TurnWork,
        source: Option<&SourceCall>,
        lease: Option<&ReplicaLease>,
    ) -> Result<(), WorkEnd> {
        let stopped = |reason: &str| WorkEnd::Ended(TurnEnd::Stopped(reason.to_owned()));
        let deadline = machine.account().left().deadline.map(time_until).map(tokio::time::sleep);
        let slot = source.map(|source| source.start(self.limits().turn_timeout));
        let (revision, agents) = (agent.revision(), self.0.agents.load_full());
        tokio::select! {
            biased;
            cause = live.canceled(&machine.head().owner) => return Err(WorkEnd::Canceled(cause)),
            () = self.0.draining.cancelled() => return Err(WorkEnd::Interrupted),
            Some(()) = OptionFuture::from(lease.map(ReplicaLease::lapsed)) => return Err(WorkEnd::Interrupted),
            () = live.erased() => return Err(WorkEnd::Interrupted),
            Some(()) = OptionFuture::from(deadline) => {
                return Err(stopped("The call reached the deadline in its budget."));
            }
            started = OptionFuture::from(slot) => started.transpose().map_err(|why| stopped(&why))?,
        };
        // The wait may have been long, and an operator who takes a right away means it from then on.
        if !(self.0.has_valid_credential)(&call.caller) {
            return Err(stopped("The caller's credential was removed, or lost a scope."));
        }
        let has_changed =
            agent.revision() != revision || !Arc::ptr_eq(&agents, &self.0.agents.load());
        if has_changed && self.replan_unstarted(machine).is_none() {
            return Err(stopped("The agent or its rules changed, and no longer allow this call."));
        }
        Ok(())
    }
}
