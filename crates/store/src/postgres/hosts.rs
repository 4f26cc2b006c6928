//! Finding the host that answers, among the several that a URL may list.
//!
//! `tokio-postgres` limits only the TCP handshake, and always starts with the first host. So one that
//! accepts connections and then hangs would hide all the others.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use deadpool_postgres::{ConfigConnectImpl, Connect};
use futures_util::future::{BoxFuture, join_all};
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_postgres::{Client, Config, Error};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::history::DatabaseHistory;
use super::url::{CONNECT_TIMEOUT, DatabaseUrl};

pub(super) struct HostConnector {
    /// A configuration for each host. There is at least one.
    each: Vec<Config>,
    connector: ConfigConnectImpl<MakeRustlsConnect>,
    /// The host to try first, which is the one after the last that failed.
    first: AtomicUsize,
    /// With a history, standbys and old primaries are skipped.
    history: Option<Arc<DatabaseHistory>>,
}

impl HostConnector {
    pub(super) fn new(
        each: Vec<Config>,
        tls: MakeRustlsConnect,
        history: Option<Arc<DatabaseHistory>>,
    ) -> Self {
        Self { each, connector: ConfigConnectImpl { tls }, first: AtomicUsize::new(0), history }
    }

    async fn try_host(&self, host: &Config) -> Option<(Client, JoinHandle<()>)> {
        let connecting = async {
            let found = self.connector.connect(host).await.ok()?;
            if let Some(history) = &self.history {
                history.check(&found.0).await.ok()?;
            }
            Some(found)
        };
        let time_limit = host.get_connect_timeout().copied().unwrap_or(CONNECT_TIMEOUT);
        timeout(time_limit, connecting).await.ok().flatten()
    }
}

/// Checks each of several hosts against `history`, so that even a replica which remembers nothing
/// skips an old primary that is listed before the new one.
pub(super) async fn check_all(url: &DatabaseUrl, history: &Arc<DatabaseHistory>) {
    if let ([_, _, ..], Ok(tls)) = (url.hosts(), url.tls().connector()) {
        let hosts = HostConnector::new(url.hosts().to_vec(), tls, Some(Arc::clone(history)));
        join_all(hosts.each.iter().map(|host| hosts.try_host(host))).await;
    }
}

impl Connect for HostConnector {
    fn connect(&self, _: &Config) -> BoxFuture<'_, Result<(Client, JoinHandle<()>), Error>> {
        Box::pin(async move {
            let mut at = self.first.load(Relaxed);
            for _ in 1..self.each.len() {
                if let Some(found) = self.try_host(&self.each[at]).await {
                    return Ok(found);
                }
                at = (at + 1) % self.each.len();
                self.first.store(at, Relaxed);
            }
            // The last host gets whatever time the pool has left, and the pool checks it.
            self.connector.connect(&self.each[at]).await
        })
    }
}
