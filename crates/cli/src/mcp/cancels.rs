//! Telling a call that the host has canceled from one that it has left by going away. `rmcp`
//! signals both in the same way, and only the first may stop a task.

use std::collections::HashSet;
use std::sync::Arc;

use parking_lot::Mutex;
use rmcp::RoleServer;
use rmcp::model::{
    ClientJsonRpcMessage, ClientNotification, JsonRpcMessage, RequestId, ServerJsonRpcMessage,
};
use rmcp::transport::Transport;

/// The requests that the host has sent `notifications/cancelled` for.
#[derive(Clone, Default)]
pub(super) struct CanceledRequests(Arc<Mutex<HashSet<RequestId>>>);

impl CanceledRequests {
    /// Whether `request` is among them. It is then forgotten.
    pub(super) fn take(&self, request: &RequestId) -> bool {
        self.0.lock().remove(request)
    }
}

/// Notes each cancel before `rmcp` acts on it. A handler would hear of it only afterwards.
pub(super) struct CancelTracker<T>(pub(super) T, pub(super) CanceledRequests);

impl<T: Transport<RoleServer>> Transport<RoleServer> for CancelTracker<T> {
    type Error = T::Error;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = Result<(), T::Error>> + Send + 'static {
        self.0.send(message)
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        let message = self.0.receive().await?;
        match &message {
            // A cancel that came too late must not count for a later request with the same id.
            JsonRpcMessage::Request(request) => _ = self.1.take(&request.id),
            JsonRpcMessage::Notification(notice) => {
                if let ClientNotification::CancelledNotification(cancel) = &notice.notification {
                    self.1.0.lock().extend(cancel.params.request_id.clone());
                }
            }
            _ => {}
        }
        Some(message)
    }

    async fn close(&mut self) -> Result<(), T::Error> {
        self.0.close().await
    }
}
