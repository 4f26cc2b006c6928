//! Moves the work on a large message or result off the threads that serve everybody else.
//!
//! Parsing or encoding 30 MiB takes a tenth of a second, in which an async thread would answer
//! nobody. That work is spread over many layers, so it is not moved piece by piece. Instead the
//! whole future is polled on a blocking thread from then on, where the system can preempt it.

use std::cell::Cell;
use std::num::NonZero;
use std::panic::resume_unwind;
use std::pin::Pin;
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll, Wake, Waker, ready};
use std::thread::available_parallelism;

use futures_util::FutureExt;
use tokio::sync::{Notify, Semaphore};
use tokio::task::JoinError;
use tokio_util::task::AbortOnDropHandle;

const LARGE_BYTES: usize = 512 << 10;

/// Half of the cores work on large things. That also bounds the copies that such work makes.
static THREADS: LazyLock<Semaphore> =
    LazyLock::new(|| Semaphore::new(available_parallelism().map_or(1, NonZero::get).div_ceil(2)));

thread_local! {
    static POLLING: Cell<Polling> = const { Cell::new(Polling::Elsewhere) };
}

/// What this thread is doing.
#[derive(Clone, Copy, PartialEq)]
enum Polling {
    /// It polls no [`Offload`].
    Elsewhere,
    /// It polls one that may yet ask to be moved.
    Inline,
    /// That one has just asked.
    Asked,
    /// It is a blocking thread, and polls one that has been moved.
    Moved,
}

/// A future that goes on on blocking threads once it has called [`offload_if_large`].
pub struct Offload<F: Future> {
    inline: Option<F>,
    /// It is a task of its own, so that no thread is kept for it while nobody polls this future.
    moved: Option<AbortOnDropHandle<Result<F::Output, JoinError>>>,
}

impl<F: Future> Offload<F> {
    /// Wraps `future`, which costs it nearly nothing until it is moved.
    pub fn new(future: F) -> Self {
        Self { inline: Some(future), moved: None }
    }

    /// The future, unless it has been moved.
    pub fn get_mut(&mut self) -> Option<&mut F> {
        self.inline.as_mut()
    }

    pub(crate) fn has_moved(&self) -> bool {
        self.inline.is_none()
    }
}

/// Says that work on so many `bytes` follows. If they are many, the enclosing [`Offload`] is moved.
pub async fn offload_if_large(bytes: usize) {
    if bytes >= LARGE_BYTES && POLLING.get() == Polling::Inline {
        POLLING.set(Polling::Asked);
        tokio::task::yield_now().await;
    }
}

impl<F: Future<Output: Send> + Send + Unpin + 'static> Future for Offload<F> {
    type Output = F::Output;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<F::Output> {
        if let Some(future) = &mut self.inline {
            let (poll, state) = poll_as(Polling::Inline, future, context);
            if poll.is_ready() || state != Polling::Asked {
                return poll;
            }
            let moved = self.inline.take().map(on_blocking_threads).map(tokio::spawn);
            self.moved = moved.map(AbortOnDropHandle::new);
        }
        let Some(moved) = &mut self.moved else { return Poll::Pending };
        match ready!(moved.poll_unpin(context)).flatten().map_err(JoinError::try_into_panic) {
            Ok(output) => Poll::Ready(output),
            Err(Ok(panic)) => resume_unwind(panic),
            // The runtime is shutting down, and is about to drop this future too.
            Err(Err(_)) => {
                self.moved = None;
                Poll::Pending
            }
        }
    }
}

/// Polls `future` with this thread in `state`, and returns the state that it leaves.
fn poll_as<F: Future + Unpin>(
    state: Polling,
    future: &mut F,
    context: &mut Context<'_>,
) -> (Poll<F::Output>, Polling) {
    struct Restore(Polling);
    impl Drop for Restore {
        fn drop(&mut self) {
            POLLING.set(self.0);
        }
    }
    let _outer = Restore(POLLING.replace(state));
    (future.poll_unpin(context), POLLING.get())
}

struct Woken(Notify);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.notify_one();
    }
}

/// A thread is taken for each poll, so a future that waits holds none.
async fn on_blocking_threads<F: Future<Output: Send> + Send + Unpin + 'static>(
    mut future: F,
) -> Result<F::Output, JoinError> {
    let woken = Arc::new(Woken(Notify::new()));
    loop {
        let (thread, waker) = (THREADS.acquire().await, Waker::from(Arc::clone(&woken)));
        let polled = tokio::task::spawn_blocking(move || {
            let _thread = thread;
            (poll_as(Polling::Moved, &mut future, &mut Context::from_waker(&waker)).0, future)
        });
        match polled.await? {
            (Poll::Ready(output), _) => return Ok(output),
            (Poll::Pending, unfinished) => future = unfinished,
        }
        woken.0.notified().await;
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[tokio::test]
    async fn only_large_work_leaves_its_thread_and_it_can_still_wait_for_timers() {
        for (bytes, stays) in [(LARGE_BYTES - 1, true), (LARGE_BYTES, false)] {
            let work = async move {
                offload_if_large(bytes).await;
                tokio::time::sleep(Duration::from_millis(2)).await;
                std::thread::current().id()
            };
            assert_eq!(Offload::new(work.boxed()).await == std::thread::current().id(), stays);
        }
    }
}
