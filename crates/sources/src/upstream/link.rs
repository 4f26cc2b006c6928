//! The connection to an upstream, which is made again when its card has changed.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use duta_client::{
    Client, ClientBuilder, ClientBuilderExt, ClientError, ClientErrorKind, ClientExt,
};
use duta_engine::Caller;
use duta_engine::telemetry::{Span, SpanKind};
use duta_trust::audit::OutboundAuditor;
use parking_lot::RwLock;
use tokio::time::{Instant, sleep};

use super::veil::Veil;
use super::{Options, onward};

const FIRST_RETRY: Duration = Duration::from_millis(500);
const LONGEST_RETRY: Duration = Duration::from_secs(10);
const REFRESH_PERIOD: Duration = Duration::from_secs(60);

pub(super) struct Link {
    pub(super) options: Options,
    current: RwLock<Option<Arc<Connection>>>,
    /// A call has failed, so the upstream may since have come back with another card.
    doubted: AtomicBool,
    revision: AtomicU64,
}

pub(super) struct Connection {
    pub(super) client: Client,
    pub(super) veil: Veil,
}

impl Link {
    pub(super) fn new(options: Options) -> Self {
        let (current, doubted, revision) = Default::default();
        Self { options, current, doubted, revision }
    }

    pub(super) fn known(&self) -> Option<Arc<Connection>> {
        self.current.read().clone()
    }

    pub(super) fn revision(&self) -> u64 {
        self.revision.load(Ordering::Acquire)
    }

    pub(super) fn doubt(&self) {
        self.doubted.store(true, Ordering::Relaxed);
    }

    pub(super) async fn connection(&self) -> Result<Arc<Connection>, ClientError> {
        match self.known().filter(|_| !self.doubted.load(Ordering::Relaxed)) {
            Some(connection) => Ok(connection),
            None => self.refresh().await,
        }
    }

    /// After a restart the upstream may be starting too, and a running task is worth a wait.
    pub(super) async fn connection_in_time(&self) -> Result<Arc<Connection>, ClientError> {
        let started = Instant::now();
        loop {
            match self.connection().await {
                Err(_) if started.elapsed() < self.options.patience => sleep(FIRST_RETRY).await,
                connection => return connection,
            }
        }
    }

    /// Returns whether the upstream has canceled it.
    pub(super) async fn cancel(
        &self,
        task: &str,
        caller: Option<&Caller>,
        mut witness: OutboundAuditor,
    ) -> bool {
        let mut span = Span::under(&mut witness.trace, SpanKind::Client, "upstream cancel");
        span.set_peer(&self.options.url);
        let canceled = async {
            let tokens = onward::tokens(&self.options, caller)?;
            let connection = self.connection().await?;
            let client = connection.client.with_options(|own| {
                tokens.into_iter().fold(own.audited_by(witness), ClientBuilder::tokens)
            })?;
            Ok::<_, Box<dyn std::error::Error + Send + Sync>>(client.cancel_task(task).await?)
        };
        let canceled = span.end(canceled.await);
        if let Err(error) = &canceled {
            let error = error.to_string();
            tracing::warn!(
                agent = self.options.agent,
                ?error,
                "the upstream did not cancel a task"
            );
        }
        canceled.is_ok()
    }

    /// Ends once the agent is dropped.
    pub(super) async fn keep_current(link: Weak<Self>) {
        let mut retry = FIRST_RETRY;
        while let Some(was_down) = link.upgrade().map(|link| link.known().is_none()) {
            sleep(if was_down { retry } else { REFRESH_PERIOD }).await;
            retry = LONGEST_RETRY.min(retry * 2);
            let Some(link) = link.upgrade() else { return };
            if link.refresh().await.is_ok() && was_down {
                tracing::info!(agent = link.options.agent, "the upstream has answered");
            }
        }
    }

    async fn refresh(&self) -> Result<Arc<Connection>, ClientError> {
        let client = self.options.client.clone().connect_afresh().await;
        let is_untrusted = |error: &ClientError| error.kind() == ClientErrorKind::UntrustedCard;
        // Each call then reads the card first, and so fails until it is trusted again.
        let client = client.inspect_err(|error| {
            _ = self.doubted.fetch_or(is_untrusted(error), Ordering::Relaxed)
        })?;
        self.doubted.store(false, Ordering::Relaxed);
        let mut current = self.current.write();
        // The same one is kept if it can be, with the connections that it has open.
        if let Some(same) = current.as_ref().filter(|known| known.client.card() == client.card()) {
            return Ok(Arc::clone(same));
        }
        let veil = Veil::new(&self.options.url, client.card());
        let connection = Arc::clone(current.insert(Connection { client, veil }.into()));
        self.revision.fetch_add(1, Ordering::Release);
        Ok(connection)
    }
}
