//! Runs a turn on its request's own Tokio task, which saves a quick turn the cost of a spawn.

use std::pin::Pin;
use std::task::{Context, Poll};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::runtime::Handle;
use tokio::sync::oneshot::{self, error::TryRecvError};

use crate::overload::Offload;

/// The future of a driver's reply. It polls the driver too, unless that has been spawned. When it
/// is dropped, a driver that has more to do is spawned.
pub(super) struct PendingReply<T> {
    pub(super) driver: Option<Offload<BoxFuture<'static, ()>>>,
    pub(super) reply: oneshot::Receiver<T>,
}

impl<T> Future for PendingReply<T> {
    type Output = Option<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<T>> {
        let Some(mut driver) = self.driver.take() else {
            return self.reply.poll_unpin(context).map(Result::ok);
        };
        if driver.poll_unpin(context).is_pending() {
            self.driver = Some(driver);
        }
        // Only the driver sends the reply, so polling the driver has registered the only waker
        // needed, unless it has moved to another thread.
        match self.reply.try_recv() {
            Err(TryRecvError::Empty) if self.driver.as_ref().is_some_and(Offload::has_moved) => {
                self.reply.poll_unpin(context).map(Result::ok)
            }
            Err(TryRecvError::Empty) => Poll::Pending,
            reply => Poll::Ready(reply.ok()),
        }
    }
}

impl<T> Drop for PendingReply<T> {
    fn drop(&mut self) {
        if let Some(driver) = self.driver.take()
            && let Ok(runtime) = Handle::try_current()
        {
            runtime.spawn(driver);
        }
    }
}
