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
use crate::log::End;
use crate::store::Lease;
use crate::{AnyAgent, Span, Turn};

/// How long an agent that listens for a stop gets to clean up.
pub(super) const CLEAN_UP_TIME: Duration = Duration::from_secs(5);

/// `None` is a stop that is not the task's own doing, or an overflow. A cancel sets `canceler`.
pub(super) async fn supervise(
    engine: &Engine,
    cell: &Cell,
    agent: AnyAgent,
    turn: Turn,
    lease: Option<&Lease>,
    overflowed: &Notify,
    canceler: &OnceLock<Cause>,
) -> Option<End> {
    let (owner, outbox) = (turn.caller().owner().clone(), Arc::clone(&turn.outbox));
    let (limit, why) = time_limit(engine.0.limits.turn_timeout, turn.budget().deadline);
    let canceled = |cause| {
        let _ = canceler.set(cause);
        Some(End::Canceled)
    };
    if let Some(cause) = cell.canceler(&owner) {
        return canceled(cause);
    }
    if lease.is_some_and(|lease| !lease.is_held()) {
        return None;
    }
    let mut work = AssertUnwindSafe(agent.run(turn)).catch_unwind();
    let ended = async || {
        let end = tokio::select! {
            cause = cell.canceled(&owner) => canceled(cause),
            () = cell.knocked_while(|| outbox.can_be_set_aside()) => Some(End::SetAside),
            () = sleep(limit) => Some(match outbox.can_be_set_aside() {
                true => End::SetAside,
                false => End::Stopped(why()),
            }),
        };
        if outbox.must_finish() { std::future::pending().await } else { end }
    };
    let stopped = async || {
        tokio::select! {
            end = ended() => end,
            () = engine.0.halted.cancelled() => None,
            Some(()) = OptionFuture::from(lease.map(|lease| Box::pin(lease.lapsed()))) => None,
            () = overflowed.notified() => None,
        }
    };
    let end = tokio::select! {
        biased;
        returned = &mut work => {
            outbox.close();
            return Some(match returned {
                Ok(Ok(outcome)) => End::Returned(outcome),
                Ok(Err(failure)) => End::Failed(failure.to_string()),
                Err(_) => End::Failed("The agent failed with an internal error.".to_owned()),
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

/// How long a turn that starts now may take, and what to say once it has.
fn time_limit(timeout: Duration, deadline: Option<Timestamp>) -> (Duration, impl Fn() -> String) {
    let left = |at: Timestamp| u64::try_from(at.millis() - Timestamp::now().millis()).unwrap_or(0);
    let sooner = deadline.map(left).map(Duration::from_millis).filter(|left| *left < timeout);
    let why = move || match sooner {
        Some(_) => "The work reached the deadline in its budget, and was stopped.".to_owned(),
        None => format!(
            "The work timed out after {} (limits.turn_timeout) and was stopped.",
            Span(timeout)
        ),
    };
    (sooner.unwrap_or(timeout), why)
}
