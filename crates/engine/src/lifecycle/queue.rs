//! A turn's wait for a slot at its source. Nothing of its work has begun until that is over.

use futures_util::future::OptionFuture;

use super::Engine;
use super::live_task::LiveTask;
use super::supervise::WorkEnd;
use crate::limits::time_until;
use crate::log::{TaskStateMachine, TurnEnd};
use crate::overload::SourceCall;
use crate::store::ReplicaLease;

/// Waits until the turn of `machine` may start. The error says how it ends instead.
pub(super) async fn wait_in_queue(
    engine: &Engine,
    live: &LiveTask,
    machine: &TaskStateMachine,
    source: &SourceCall,
    lease: Option<&ReplicaLease>,
) -> Result<(), WorkEnd> {
    let stopped = |reason| WorkEnd::Ended(TurnEnd::Stopped(reason));
    let deadline = machine.account().left().deadline.map(time_until).map(tokio::time::sleep);
    tokio::select! {
        biased;
        cause = live.canceled(&machine.head().owner) => Err(WorkEnd::Canceled(cause)),
        () = engine.0.draining.cancelled() => Err(WorkEnd::Interrupted),
        Some(()) = OptionFuture::from(lease.map(ReplicaLease::lapsed)) => Err(WorkEnd::Interrupted),
        () = live.erased() => Err(WorkEnd::Interrupted),
        Some(()) = OptionFuture::from(deadline) => {
            Err(stopped("The call reached the deadline in its budget.".to_owned()))
        }
        started = source.start(engine.0.limits.turn_timeout) => started.map_err(stopped),
    }
}
