//! Running a turn on its sender's own Tokio task, which saves a quick one much of its cost.

use std::pin::Pin;
use std::task::{Context, Poll};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::runtime::Handle;
use tokio::sync::oneshot::{self, error::TryRecvError};

/// The answer of a driver, which is polled from here unless it is `None`. Once this is dropped,
/// whether answered or not, a driver that has more to do goes on by itself.
pub(super) struct Riding<T> {
    pub(super) driver: Option<BoxFuture<'static, ()>>,
    pub(super) answer: oneshot::Receiver<T>,
}

impl<T> Future for Riding<T> {
    type Output = Option<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<T>> {
        let Some(mut driver) = self.driver.take() else {
            return self.answer.poll_unpin(context).map(Result::ok);
        };
        if driver.poll_unpin(context).is_pending() {
            self.driver = Some(driver);
        }
        // Only the driver answers, so there is no other wake to wait for.
        match self.answer.try_recv() {
            Err(TryRecvError::Empty) => Poll::Pending,
            answer => Poll::Ready(answer.ok()),
        }
    }
}

impl<T> Drop for Riding<T> {
    fn drop(&mut self) {
        if let Some(driver) = self.driver.take()
            && let Ok(runtime) = Handle::try_current()
        {
            runtime.spawn(driver);
        }
    }
}
