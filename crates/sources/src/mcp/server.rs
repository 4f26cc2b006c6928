//! One MCP server: its list of tools, its sessions and its spare process.

use std::sync::Arc;

use futures_util::future::OptionFuture;
use tokio_util::task::AbortOnDropHandle;

use super::sessions::SessionPool;
use super::settings::McpSettings;
use super::spare::SpareProcess;
use super::tool_list::ToolLister;

/// A server, which is kept running or connected for as long as this or one of its skills lives.
pub(super) struct McpServer {
    pub(super) lister: Arc<ToolLister>,
    pub(super) sessions: Arc<SessionPool>,
    pub(super) spare: Option<Arc<SpareProcess>>,
    _maintenance: AbortOnDropHandle<()>,
}

impl McpServer {
    /// Starts to connect, and goes on trying until it can.
    pub(super) fn start(settings: McpSettings) -> Arc<Self> {
        let sessions = Arc::new(SessionPool::new(settings.limits.clone()));
        // A child that has a caller's own variables cannot start before that caller is known.
        let is_alike = settings.is_child() && !settings.credentials.is_per_caller();
        let has_spare = settings.has_spare && settings.stateful != Some(false) && is_alike;
        let lister = Arc::new(ToolLister::new(settings));
        let spare = has_spare.then(|| Arc::new(SpareProcess::new(Arc::clone(&lister))));
        let maintenance = tokio::spawn({
            let (lister, sessions, spare) =
                (Arc::clone(&lister), Arc::clone(&sessions), spare.clone());
            async move {
                let spare = OptionFuture::from(spare.as_deref().map(SpareProcess::maintain));
                tokio::join!(lister.maintain(), sessions.sweep(), spare);
            }
        });
        Arc::new(Self {
            lister,
            sessions,
            spare,
            _maintenance: AbortOnDropHandle::new(maintenance),
        })
    }

    /// Waits until a first call would not have to wait for a process.
    pub(super) async fn warm_up(&self) {
        if let Some(spare) = &self.spare
            && let Ok(listing) = self.lister.settled().await
        {
            spare.replenish(listing.handshake()).await;
        }
    }
}
