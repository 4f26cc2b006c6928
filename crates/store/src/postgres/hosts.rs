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

use super::DatabaseUrl;
use super::history::History;
use super::url::CONNECT_TIMEOUT;

pub(super) struct Hosts {
    /// At least one.
    each: Vec<Config>,
    dialler: ConfigConnectImpl<MakeRustlsConnect>,
    /// The one after the last that failed.
    first: AtomicUsize,
    /// If there is one, standbys and old primaries are passed over.
    history: Option<Arc<History>>,
}

impl Hosts {
    pub(super) fn new(
        each: Vec<Config>,
        tls: MakeRustlsConnect,
        history: Option<Arc<History>>,
    ) -> Self {
        Self { each, dialler: ConfigConnectImpl { tls }, first: AtomicUsize::new(0), history }
    }

    async fn try_host(&self, host: &Config) -> Option<(Client, JoinHandle<()>)> {
        let connecting = async {
            let found = self.dialler.connect(host).await.ok()?;
            if let Some(history) = &self.history {
                history.check(&found.0).await.ok()?;
            }
            Some(found)
        };
        let patience = host.get_connect_timeout().copied().unwrap_or(CONNECT_TIMEOUT);
        timeout(patience, connecting).await.ok().flatten()
    }
}

/// Shows `history` each of several hosts, so that even a replica which remembers nothing passes
/// over an old primary that is listed before the new one.
pub(super) async fn survey(url: &DatabaseUrl, history: &Arc<History>) {
    if let ([_, _, ..], Ok(tls)) = (url.hosts(), url.tls().connector()) {
        let hosts = Hosts::new(url.hosts().to_vec(), tls, Some(Arc::clone(history)));
        join_all(hosts.each.iter().map(|host| hosts.try_host(host))).await;
    }
}

impl Connect for Hosts {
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
            // The last gets whatever time the pool has left, and the pool's own check.
            self.dialler.connect(&self.each[at]).await
        })
    }
}
