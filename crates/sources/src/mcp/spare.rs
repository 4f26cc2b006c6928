//! A child that is started before any call needs it, so that a context's first call does not wait.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use super::connection::{ConnectionScope, Handshake, McpConnection};
use super::error::McpError;
use super::tool_list::ToolLister;

/// A child that is starting. Dropping it ends the child, whether or not that has finished starting.
type Starting = Shared<BoxFuture<'static, Result<Arc<McpConnection>, McpError>>>;

/// At most one child, which no call has reached.
pub(super) struct SpareProcess {
    lister: Arc<ToolLister>,
    next: Mutex<Option<Starting>>,
}

impl SpareProcess {
    pub(super) fn new(lister: Arc<ToolLister>) -> Self {
        Self { lister, next: Mutex::default() }
    }

    /// Takes the child for one context, and starts the next.
    pub(super) async fn take(&self, handshake: Handshake) -> Result<Arc<McpConnection>, McpError> {
        let taken = self.next.lock().replace(self.start(handshake));
        if let Some(taken) = taken
            && let Ok(connection) = taken.await
            && !connection.inbox.has_ended()
        {
            return Ok(connection);
        }
        self.start(handshake).await
    }

    /// Starts a child unless there is a live one, and waits for it. A failure is left for a call to report.
    pub(super) async fn replenish(&self, handshake: Handshake) {
        let is_usable = |next: &Starting| {
            let started = next.clone().now_or_never();
            started.is_none_or(|started| started.is_ok_and(|it| !it.inbox.has_ended()))
        };
        let starting = {
            let mut next = self.next.lock();
            let usable = next.take().filter(is_usable);
            next.insert(usable.unwrap_or_else(|| self.start(handshake))).clone()
        };
        drop(starting.await);
    }

    /// Replenishes it each time that the server has listed its tools, and so is known to work.
    pub(super) async fn maintain(&self) {
        let mut listed = self.lister.changes_of_state();
        loop {
            if let Ok(handshake) = self.lister.settled().await.map(|it| it.handshake()) {
                self.replenish(handshake).await;
            }
            if listed.changed().await.is_err() {
                return;
            }
        }
    }

    fn start(&self, handshake: Handshake) -> Starting {
        let lister = Arc::clone(&self.lister);
        let opening = AbortOnDropHandle::new(tokio::spawn(async move {
            lister.open(handshake, ConnectionScope::NextContext).await.map(Arc::new)
        }));
        opening.map(|opened| opened.unwrap_or(Err(McpError::Disconnected))).boxed().shared()
    }
}
