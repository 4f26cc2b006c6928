//! Runs an agent's turn until it returns or has to be stopped.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use duta_net::Meter;
use duta_types::Timestamp;
use futures_util::future::{FutureExt, OptionFuture};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::Engine;
use super::live_task::LiveTask;
use crate::agent::INTERNAL_ERROR;
use crate::audit::AuditCause;
use crate::ext::*;
use crate::limits::time_until;
use crate::log::TurnEnd;
use crate::store::ReplicaLease;
use crate::{AnyAgent, Failure, HumanDuration, Protection, Turn};

/// How long an agent that listens for a stop gets to clean up.
pub(super) const CLEAN_UP_TIMEOUT: Duration = Duration::from_secs(5);

/// How an agent's work on a turn came to an end.
pub(super) enum WorkEnd {
    Ended(TurnEnd),
    Failed(Failure),
    Canceled(AuditCause),
    /// The work was stopped for a reason that is not the task's own: a shutdown, a lost lease, an
    /// erasure, or the driver's `abort`.
    Interrupted,
}

pub(super) async fn supervise(
    engine: &Engine,
    live: &LiveTask,
    agent: AnyAgent,
    turn: Turn,
    lease: Option<&ReplicaLease>,
    abort: &Notify,
) -> WorkEnd {
    let (owner, outbox) = (turn.caller().owner().clone(), Arc::clone(&turn.outbox));
    let (limit, deadline) = (engine.limits().turn_timeout, turn.budget().deadline);
    let had_job = turn.job().is_some();
    let follows_job = || had_job || outbox.follows_job();
    if let Some(cause) = live.canceler(&owner).filter(|_| outbox.protection() == Protection::None) {
        return WorkEnd::Canceled(cause);
    }
    if lease.is_some_and(|lease| !lease.is_held()) {
        return WorkEnd::Interrupted;
    }
    let (meter, source) = (Arc::clone(&turn.meter), turn.source.clone());
    let silence = || OptionFuture::from(source.as_ref().map(|it| it.silence(&meter, &outbox, 0)));
    let in_the_way = || OptionFuture::from(source.as_ref().map(|it| it.in_the_way(&meter)));
    let work = Meter::new(&meter).scope(agent.run(turn));
    let mut work = AssertUnwindSafe(Box::pin(work)).catch_unwind();
    let ended_under = async |protection| match protection {
        Protection::None => tokio::select! {
            cause = live.canceled(&owner) => WorkEnd::Canceled(cause),
            () = live.follow_up_while(|| outbox.can_be_suspended()) => WorkEnd::Ended(TurnEnd::Suspended),
            Some(why) = in_the_way() => WorkEnd::Ended(TurnEnd::Stopped(why)),
            Some(why) = silence() => WorkEnd::Ended(TurnEnd::Stopped(why)),
            why = out_of_time(limit, deadline, follows_job) => WorkEnd::Ended(match outbox.can_be_suspended() {
                true => TurnEnd::Suspended,
                false => TurnEnd::Stopped(why),
            }),
        },
        Protection::FromCaller => {
            WorkEnd::Ended(TurnEnd::Stopped(out_of_time(limit, None, follows_job).await))
        }
        Protection::Full => std::future::pending().await,
        Protection::Waiting => engine.0.draining.cancelled().map(|()| WorkEnd::Interrupted).await,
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
            () = engine.0.halted.cancelled() => WorkEnd::Interrupted,
            Some(()) = OptionFuture::from(lease.map(|lease| Box::pin(lease.lapsed()))) => WorkEnd::Interrupted,
            () = abort.notified() => WorkEnd::Interrupted,
            () = live.erased() => WorkEnd::Interrupted,
        }
    };
    let end = tokio::select! {
        biased;
        returned = &mut work => {
            return match returned.map(|returned| outbox.finish(returned)) {
                Ok(Ok(outcome)) => WorkEnd::Ended(TurnEnd::Returned(outcome)),
                Ok(Err(failure)) => WorkEnd::Failed(failure),
                Err(_panic) => {
                    outbox.close();
                    WorkEnd::Failed(Failure::new(INTERNAL_ERROR))
                }
            };
        }
        // This future is large, so it is made only for work that has to wait.
        end = async { Box::pin(stopped()).await } => end,
    };
    if outbox.close() {
        engine.0.writers.spawn(timeout(CLEAN_UP_TIMEOUT, work));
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
            let limit = HumanDuration(timeout);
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
