//! Finding the host that answers, among the several that a URL may list.
//!
//! `tokio-postgres` limits only the TCP handshake, and always starts with the first host. So one that
//! accepts connections and then hangs would hide all the others.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use deadpool_postgres::{ConfigConnectImpl, Connect};
use futures_util::future::BoxFuture;
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_postgres::{Client, Config, Error};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::url::CONNECT_TIMEOUT;

pub(super) struct Hosts {
    /// At least one.
    each: Vec<Config>,
    dialler: ConfigConnectImpl<MakeRustlsConnect>,
    /// The one after the last that failed.
    first: AtomicUsize,
}

impl Hosts {
    pub(super) fn new(each: Vec<Config>, tls: MakeRustlsConnect) -> Self {
        Self { each, dialler: ConfigConnectImpl { tls }, first: AtomicUsize::new(0) }
    }
}

impl Connect for Hosts {
    fn connect(&self, all: &Config) -> BoxFuture<'_, Result<(Client, JoinHandle<()>), Error>> {
        let patience = all.get_connect_timeout().copied().unwrap_or(CONNECT_TIMEOUT);
        Box::pin(async move {
            let mut at = self.first.load(Relaxed);
            for _ in 1..self.each.len() {
                if let Ok(Ok(found)) = timeout(patience, self.dialler.connect(&self.each[at])).await
                {
                    return Ok(found);
                }
                at = (at + 1) % self.each.len();
                self.first.store(at, Relaxed);
            }
            // The last gets whatever time the pool has left.
            self.dialler.connect(&self.each[at]).await
        })
    }
}
