//! The states of a turn's driver: whether the turn is in the store, and whether its request still waits.

use std::mem::replace;

use duta_types::{Error, Task};
use tokio::sync::oneshot;

use crate::TaskId;

/// When the request of the message is answered, and with what.
pub(super) enum ReplyAt {
    /// After the first commit, with the task as it stood at the event of this number.
    FirstCommit(Box<Task>, u64),
    /// Once the task has ended or paused, with the task as it is then and this much of its history.
    Settled(Option<i32>),
}

impl ReplyAt {
    /// For a request that only needs to know that the turn is stored.
    pub(super) fn first_commit() -> Self {
        Self::FirstCommit(Box::default(), 0)
    }
}

/// Why the request gets no task from the driver.
pub(super) enum DriverError {
    /// The same message has already started this task.
    Repeat(TaskId),
    Error(Error),
}

/// The task, and the number of the last event in it.
pub(super) type DriverReply = Result<(Box<Task>, u64), DriverError>;

/// A request that has yet to be answered.
pub(super) struct WaitingRequest {
    pub(super) reply_at: ReplyAt,
    pub(super) channel: oneshot::Sender<DriverReply>,
}

/// ```text
/// MustCommit, MayDefer --commit--> Committed --reply--> Answered
///          |                                               ^
///          +--error--> Dismissed --commit, after all-------+
/// ```
pub(super) enum DriverState {
    /// The turn is not stored, and its work must not start until it is.
    MustCommit(WaitingRequest),
    /// The turn is not stored, but its work may start.
    MayDefer(WaitingRequest),
    /// The request has been given an error, since the first commit failed or is still in doubt.
    Dismissed,
    /// The turn is stored, so a commit that fails from here on is tried again.
    Committed(WaitingRequest),
    /// The turn is stored, and nobody waits for it.
    Answered,
}

impl DriverState {
    pub(super) fn is_committed(&self) -> bool {
        matches!(self, Self::Committed(_) | Self::Answered)
    }

    /// Notes that the first commit has succeeded.
    pub(super) fn mark_committed(&mut self) {
        *self = self.take_request().map_or(Self::Answered, Self::Committed);
    }

    /// Takes the request in order to answer it, unless it has been answered already.
    pub(super) fn take_request(&mut self) -> Option<WaitingRequest> {
        let next = if self.is_committed() { Self::Answered } else { Self::Dismissed };
        match replace(self, next) {
            Self::MustCommit(request) | Self::MayDefer(request) | Self::Committed(request) => {
                Some(request)
            }
            Self::Dismissed | Self::Answered => None,
        }
    }

    /// Tells the request why it gets no task, unless it has been answered already.
    pub(super) fn refuse(&mut self, reason: DriverError) {
        if let Some(request) = self.take_request() {
            let _ = request.channel.send(Err(reason));
        }
    }
}
