//! The stream of events that a caller reads.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use duta_types::StreamResponse;
use futures_util::stream::{self, BoxStream, Stream, StreamExt};

use crate::ClientError;
use crate::follow::TaskFollower;

/// The events of a task, or the one message that was the whole reply.
///
/// They end when the task ends or asks for input. A task that waits for authorisation, or that was
/// already waiting, is followed for as long as the agent keeps the stream open.
///
/// They end in [`TooLarge`](crate::ClientErrorKind::TooLarge) if the agent sends events without end.
///
/// A lost connection is resumed. Where the agent cannot replay what was missed, the whole task
/// comes again instead, so [`Task::apply`](duta_types::Task::apply) over the events is always right.
/// It also comes in place of the last update if the agent's answer is only in the task's history.
///
/// An error that the agent sends while its task works comes as a status update with the error's
/// text, and the task is followed on. An event of a kind that A2A does not have is skipped.
#[must_use]
pub struct Events(BoxStream<'static, Result<StreamResponse, ClientError>>);

impl Events {
    pub(crate) fn new(first: StreamResponse, follower: TaskFollower) -> Self {
        let rest = stream::try_unfold(follower, async |mut follower| {
            Ok(follower.next().await?.map(|event| (event, follower)))
        });
        Self(stream::iter([Ok(first)]).chain(rest).fuse().boxed())
    }

    /// The next event. Nothing follows an error. Dropping the future loses no event.
    pub async fn next(&mut self) -> Option<Result<StreamResponse, ClientError>> {
        self.0.next().await
    }
}

impl Stream for Events {
    type Item = Result<StreamResponse, ClientError>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.0.poll_next_unpin(cx)
    }
}

impl fmt::Debug for Events {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Events").finish_non_exhaustive()
    }
}
