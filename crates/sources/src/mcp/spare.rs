//! A child that is started before any call needs it, so that a context's first call does not wait.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use super::Fault;
use super::catalogue::Catalogue;
use super::connection::{Connection, Handshake, Users};

/// Dropping it ends the child, whether or not that has finished starting.
type Starting = Shared<BoxFuture<'static, Result<Arc<Connection>, Fault>>>;

/// At most one child, which no call has reached.
pub(super) struct Spare {
    catalogue: Arc<Catalogue>,
    next: Mutex<Option<Starting>>,
}

impl Spare {
    pub(super) fn new(catalogue: Arc<Catalogue>) -> Self {
        Self { catalogue, next: Mutex::default() }
    }

    /// Takes the child for one context, and starts the next.
    pub(super) async fn take(&self, handshake: Handshake) -> Result<Arc<Connection>, Fault> {
        let taken = self.next.lock().replace(self.start(handshake));
        if let Some(taken) = taken
            && let Ok(connection) = taken.await
            && !connection.inbox.has_ended()
        {
            return Ok(connection);
        }
        self.start(handshake).await
    }

    /// Starts a child unless there is a live one, and waits for it. A call finds out any failure.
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
    pub(super) async fn keep_up(&self) {
        let mut listed = self.catalogue.changes_of_state();
        loop {
            if let Ok(handshake) = self.catalogue.settled().await.map(|it| it.handshake()) {
                self.replenish(handshake).await;
            }
            if listed.changed().await.is_err() {
                return;
            }
        }
    }

    fn start(&self, handshake: Handshake) -> Starting {
        let catalogue = Arc::clone(&self.catalogue);
        let opening = AbortOnDropHandle::new(tokio::spawn(async move {
            let Catalogue { settings, doubt, .. } = &*catalogue;
            Connection::open(settings, handshake, Users::NextContext, doubt).await.map(Arc::new)
        }));
        opening.map(|opened| opened.unwrap_or(Err(Fault::Broken))).boxed().shared()
    }
}
