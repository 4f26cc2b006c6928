//! Running an agent's turn until it returns or has to be stopped.

use std::panic::AssertUnwindSafe;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use duta_types::Timestamp;
use futures_util::future::{FutureExt, OptionFuture};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::Engine;
use super::cell::Cell;
use crate::audit::Cause;
use crate::limits::time_until;
use crate::log::End;
use crate::store::ReplicaLease;
use crate::{AnyAgent, Protection, Span, Turn};

/// How long an agent that listens for a stop gets to clean up.
pub(super) const CLEAN_UP_TIME: Duration = Duration::from_secs(5);

/// `None` is a stop that is not the task's own doing, or an overflow. A cancel sets `canceler`.
pub(super) async fn supervise(
    engine: &Engine,
    cell: &Cell,
    agent: AnyAgent,
    turn: Turn,
    lease: Option<&ReplicaLease>,
    overflowed: &Notify,
    canceler: &OnceLock<Cause>,
) -> Option<End> {
    let (owner, outbox) = (turn.caller().owner().clone(), Arc::clone(&turn.outbox));
    let (limit, deadline) = (engine.0.limits.turn_timeout, turn.budget().deadline);
    let had_job = turn.job().is_some();
    let follows_job = || had_job || outbox.follows_job();
    let canceled = |cause| {
        let _ = canceler.set(cause);
        Some(End::Canceled)
    };
    if let Some(cause) = cell.canceler(&owner).filter(|_| outbox.protection() == Protection::None) {
        return canceled(cause);
    }
    if lease.is_some_and(|lease| !lease.is_held()) {
        return None;
    }
    let mut work = AssertUnwindSafe(agent.run(turn)).catch_unwind();
    let ended_under = async |protection| match protection {
        Protection::None => tokio::select! {
            cause = cell.canceled(&owner) => canceled(cause),
            () = cell.knocked_while(|| outbox.can_be_set_aside()) => Some(End::SetAside),
            why = out_of_time(limit, deadline, follows_job) => Some(match outbox.can_be_set_aside() {
                true => End::SetAside,
                false => End::Stopped(why),
            }),
        },
        Protection::FromCaller => Some(End::Stopped(out_of_time(limit, None, follows_job).await)),
        Protection::Full => std::future::pending().await,
        Protection::Waiting => engine.0.draining.cancelled().map(|()| None).await,
    };
    let ended = async || loop {
        let protection = outbox.protection();
        tokio::select! {
            biased;
            () = outbox.protection_changed(protection) => {}
            end = ended_under(protection) => return end,
        }
    };
    let stopped = async || {
        tokio::select! {
            end = ended() => end,
            () = engine.0.halted.cancelled() => None,
            Some(()) = OptionFuture::from(lease.map(|lease| Box::pin(lease.lapsed()))) => None,
            () = overflowed.notified() => None,
            () = cell.erased() => None,
        }
    };
    let end = tokio::select! {
        biased;
        returned = &mut work => {
            return Some(match returned.map(|returned| outbox.finish(returned)) {
                Ok(Ok(outcome)) => End::Returned(outcome),
                Ok(Err(failure)) if failure.had_no_effect => End::FailedWithoutEffect(failure.to_string()),
                Ok(Err(failure)) => End::Failed(failure.to_string()),
                Err(_) => {
                    outbox.close();
                    End::Failed("The agent failed with an internal error.".to_owned())
                }
            });
        }
        // Made only for work that has to wait, since it is large.
        end = async { Box::pin(stopped()).await } => end,
    };
    if outbox.close() {
        engine.0.writers.spawn(timeout(CLEAN_UP_TIME, work));
    }
    end
}

/// Waits until a turn that starts now is out of time, and says why. A turn that follows a job is
/// bound by its budget's deadline alone.
async fn out_of_time(
    timeout: Duration,
    deadline: Option<Timestamp>,
    follows_job: impl Fn() -> bool,
) -> String {
    let deadline = deadline.map(time_until);
    if deadline.is_none_or(|left| left >= timeout) {
        sleep(timeout).await;
        if !follows_job() {
            let limit = Span(timeout);
            return format!(
                "The work timed out after {limit} (limits.turn_timeout) and was stopped."
            );
        }
    }
    match deadline {
        Some(left) => sleep(left.checked_sub(timeout).unwrap_or(left)).await,
        None => std::future::pending().await,
    }
    "The work reached the deadline in its budget, and was stopped.".to_owned()
}
