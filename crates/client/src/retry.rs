//! When a call that failed is made again, and when its outcome must stay unknown.

use std::time::Duration;

use duta_types::{ErrorKind, Request};
use tokio::time::{Instant, sleep};

use crate::ClientError;

pub(crate) const FIRST_PAUSE: Duration = Duration::from_millis(100);

/// A failure that took longer than this is no passing one, and is not waited for again.
const QUICK: Duration = Duration::from_secs(2);
const MAX_UNASKED: u32 = 2;
const MAX_ASKED: u32 = 5;

/// The waits between the tries of one call.
pub(crate) struct Retries {
    started: Instant,
    made: u32,
    patience: Duration,
}

impl Retries {
    pub(crate) fn new(patience: Duration) -> Self {
        Self { started: Instant::now(), made: 0, patience }
    }

    /// Waits until the next try is due. `false` if there is to be none.
    pub(crate) async fn wait(&mut self, error: &ClientError) -> bool {
        let (spent, pause) = (self.started.elapsed(), FIRST_PAUSE * (1 << self.made));
        let wait = match error.retry_after() {
            Some(asked) if self.made < MAX_ASKED => asked.max(pause),
            None if self.made < MAX_UNASKED && spent < QUICK => pause,
            _ => return false,
        };
        if !error.is_transient() || spent.saturating_add(wait) > self.patience {
            return false;
        }
        match error.retry_after() {
            Some(_) => tracing::warn!("{error}; trying again in {wait:.1?}, as the agent asks"),
            None => tracing::debug!(%error, "trying again"),
        }
        self.made += 1;
        sleep(wait).await;
        true
    }
}

/// Whether `request` cannot take effect twice if it is made again after `error`.
///
/// A 503 is no proof, with `Retry-After` or without: gateways send it for a connection that broke,
/// and agents for a task that they accepted and could not finish storing.
pub(crate) fn may_repeat(request: &Request, error: &ClientError) -> bool {
    let told_to_wait =
        error.protocol() == Some(ErrorKind::LimitExceeded) && error.retry_after().is_some();
    is_idempotent(request) || told_to_wait || error.never_ran()
}

/// The error to end the call with.
pub(crate) fn conclude(request: &Request, error: ClientError) -> ClientError {
    let refused = error.protocol() == Some(ErrorKind::LimitExceeded);
    // gRPC's deadline, which a gateway may set, passes whether or not the work has begun.
    let lost = error.is_transient()
        || error.is_unanswered()
        || error.protocol() == Some(ErrorKind::RequestTimeout);
    if may_repeat(request, &error) || refused || !lost {
        return error;
    }
    match request {
        Request::SendMessage(send) | Request::SendStreamingMessage(send) => error
            .outcome_unknown("the agent may have acted on the message")
            .of_message(&send.message.message_id),
        _ => error.outcome_unknown("the agent may have added the webhook"),
    }
}

/// As §3.3.1 has it. That an agent knows a message again is only a MAY.
fn is_idempotent(request: &Request) -> bool {
    !matches!(
        request,
        Request::SendMessage(_) | Request::SendStreamingMessage(_) | Request::CreatePushConfig(_)
    )
}
