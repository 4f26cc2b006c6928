//! The connection to an upstream, which is made again when its card has changed.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use duta_client::{Client, ClientBuilderExt, ClientError, ClientErrorKind, ClientExt};
use duta_engine::Caller;
use duta_engine::telemetry::{Span, SpanKind};
use duta_trust::audit::OutboundAuditor;
use parking_lot::RwLock;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use super::address_redactor::AddressRedactor;
use super::delegation;
use super::settings::UpstreamSettings;

const FIRST_RETRY: Duration = Duration::from_millis(500);
const LONGEST_RETRY: Duration = Duration::from_secs(10);
const REFRESH_PERIOD: Duration = Duration::from_secs(60);

pub(super) struct UpstreamConnection {
    pub(super) settings: UpstreamSettings,
    current: RwLock<Option<Arc<ConnectedClient>>>,
    /// A call has failed, so the upstream may since have come back with another card.
    is_stale: AtomicBool,
    revision: AtomicU64,
    /// Changes whenever `revision` does.
    pub(super) changes: watch::Sender<()>,
}

pub(super) struct ConnectedClient {
    pub(super) client: Client,
    pub(super) addresses: AddressRedactor,
}

impl UpstreamConnection {
    pub(super) fn new(settings: UpstreamSettings) -> Self {
        Self {
            settings,
            current: RwLock::default(),
            is_stale: AtomicBool::default(),
            revision: AtomicU64::default(),
            changes: watch::Sender::default(),
        }
    }

    pub(super) fn cached(&self) -> Option<Arc<ConnectedClient>> {
        self.current.read().clone()
    }

    pub(super) fn revision(&self) -> u64 {
        self.revision.load(Ordering::Acquire)
    }

    pub(super) fn mark_stale(&self) {
        self.is_stale.store(true, Ordering::Relaxed);
    }

    pub(super) async fn connection(&self) -> Result<Arc<ConnectedClient>, ClientError> {
        match self.cached().filter(|_| !self.is_stale.load(Ordering::Relaxed)) {
            Some(connection) => Ok(connection),
            None => self.refresh().await,
        }
    }

    /// After a restart the upstream may be starting too, and a running task is worth a wait.
    pub(super) async fn connection_with_retries(
        &self,
    ) -> Result<Arc<ConnectedClient>, ClientError> {
        let started = Instant::now();
        loop {
            match self.connection().await {
                Err(_) if started.elapsed() < self.settings.reconnect_timeout => {
                    sleep(FIRST_RETRY).await
                }
                connection => return connection,
            }
        }
    }

    /// Cancels `task` at the upstream, and returns whether that worked.
    pub(super) async fn cancel(
        &self,
        task: &str,
        caller: Option<&Caller>,
        mut auditor: OutboundAuditor,
    ) -> bool {
        let mut span = Span::under(&mut auditor.trace, SpanKind::Client, "upstream cancel");
        span.set_peer(&self.settings.url);
        let canceled = async {
            let credential = self.settings.credentials.of(caller)?;
            let connection = self.connection().await?;
            let client = connection.client.with_options(|own| {
                delegation::sign_in(own.audited_by(auditor), &credential, caller)
            })?;
            Ok::<_, Box<dyn std::error::Error + Send + Sync>>(client.cancel_task(task).await?)
        };
        let canceled = span.end(canceled.await);
        if let Err(error) = &canceled {
            let error = error.to_string();
            tracing::warn!(
                agent = self.settings.agent,
                ?error,
                "the upstream did not cancel a task"
            );
        }
        canceled.is_ok()
    }

    /// Reads the upstream's card again and again, until the agent is dropped.
    pub(super) async fn refresh_periodically(upstream: Weak<Self>) {
        let mut retry = FIRST_RETRY;
        while let Some(was_down) = upstream.upgrade().map(|upstream| upstream.cached().is_none()) {
            sleep(if was_down { retry } else { REFRESH_PERIOD }).await;
            retry = LONGEST_RETRY.min(retry * 2);
            let Some(upstream) = upstream.upgrade() else { return };
            if upstream.refresh().await.is_ok() && was_down {
                tracing::info!(agent = upstream.settings.agent, "the upstream has answered");
            }
        }
    }

    async fn refresh(&self) -> Result<Arc<ConnectedClient>, ClientError> {
        let client = self.settings.client.clone().connect_afresh().await;
        let is_untrusted = |error: &ClientError| error.kind() == ClientErrorKind::UntrustedCard;
        // Each call then reads the card first, and so fails until it is trusted again.
        let client = client.inspect_err(|error| {
            _ = self.is_stale.fetch_or(is_untrusted(error), Ordering::Relaxed)
        })?;
        self.is_stale.store(false, Ordering::Relaxed);
        let mut current = self.current.write();
        // If the card is unchanged the old client is kept, with the connections that it has open.
        if let Some(same) = current.as_ref().filter(|cached| cached.client.card() == client.card())
        {
            return Ok(Arc::clone(same));
        }
        let addresses = AddressRedactor::new(&self.settings.url, client.card());
        let connection = Arc::clone(current.insert(ConnectedClient { client, addresses }.into()));
        self.revision.fetch_add(1, Ordering::Release);
        self.changes.send_replace(());
        Ok(connection)
    }
}
