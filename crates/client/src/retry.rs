//! When a call that failed is made again, and when its outcome must stay unknown.

use std::time::Duration;

use duta_types::{ErrorKind, Operation, Request};
use tokio::time::{Instant, sleep};

use crate::{ClientError, ClientErrorExt};

pub(crate) const FIRST_PAUSE: Duration = Duration::from_millis(100);

/// A failure that took longer than this is not retried, unless the agent asks for that.
const MAX_QUICK_FAILURE: Duration = Duration::from_secs(2);
const MAX_RETRIES: u32 = 2;
const MAX_REQUESTED_RETRIES: u32 = 5;

/// The waits between the tries of one call.
pub(crate) struct RetrySchedule {
    started: Instant,
    made: u32,
    retry_timeout: Duration,
}

impl RetrySchedule {
    pub(crate) fn new(retry_timeout: Duration) -> Self {
        Self { started: Instant::now(), made: 0, retry_timeout }
    }

    /// Waits until the next try is due. `false` if there is to be none.
    pub(crate) async fn wait(&mut self, error: &ClientError) -> bool {
        let (spent, pause) = (self.started.elapsed(), FIRST_PAUSE * (1 << self.made));
        let wait = match error.retry_after() {
            Some(asked) if self.made < MAX_REQUESTED_RETRIES => asked.max(pause),
            None if self.made < MAX_RETRIES && spent < MAX_QUICK_FAILURE => pause,
            _ => return false,
        };
        if !error.is_transient() || spent.saturating_add(wait) > self.retry_timeout {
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
    is_idempotent(request.operation()) || told_to_wait || error.never_ran()
}

/// The error to end the call with.
pub(crate) fn final_error(request: &Request, error: ClientError) -> ClientError {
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

/// Follows §3.3.1, where recognising a repeated message is only a MAY.
pub(crate) fn is_idempotent(operation: Operation) -> bool {
    use Operation::*;
    !matches!(operation, SendMessage | SendStreamingMessage | CreatePushConfig)
}
