//! The HTTP clients behind a connector: one for each way of dialling, made on first use.
//!
//! Each client has its own connections, so a request to an untrusted URL never reuses a connection
//! that was opened without the address check.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use foldhash::HashMap;
use http_body_util::Full;
use hyper_util::client::legacy::Client;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use parking_lot::{Mutex, RwLock};
use rustix::process::{Resource, getrlimit};
use tokio_rustls::rustls;

use crate::dial::Dialer;
use crate::hooks::{CHECKED_FOR, CheckedHost};
use crate::lookup::FOR_STRANGERS;
use crate::proxy::Proxy;
use crate::resolver::{self, GuardedResolver};
use crate::tls::{TlsMode, TlsSettings};
use crate::{Egress, HostLookup};

const IDLE_TIMEOUT: Duration = Duration::from_secs(90);
/// Less than the time for which common servers keep an idle connection: 2 s in Gunicorn, and 5 s in
/// Uvicorn, Node.js and Apache.
const SHORT_IDLE_TIMEOUT: Duration = Duration::from_millis(1500);

/// How many files and sockets this process may have open.
pub fn descriptor_limit() -> usize {
    getrlimit(Resource::Nofile).current.map_or(1 << 20, |limit| limit as usize)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum DialPolicy {
    /// To any address.
    Open,
    /// It dials only the addresses that the guard admits.
    ///
    /// A resolver is not told the port, so each port that a rule mentions has a client of its own.
    Guarded { port: Option<u16> },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum HttpMode {
    /// For all but gRPC. In HTTP/2 the library keeps one connection to a host, so calls beyond the
    /// peer's limit on streams, often 100, would wait for others to end.
    Http1,
    /// HTTP/1, on a connection that the peer is unlikely to be closing for being idle.
    Http1RecentlyUsed,
    /// HTTP/1, on a new connection.
    Http1NewConnection,
    Http2,
}

pub(crate) type HttpClient = Client<Dialer, Full<Bytes>>;

#[derive(Debug)]
pub(crate) struct ClientPool {
    pub(crate) egress: Arc<Egress>,
    pub(crate) tls: TlsSettings,
    pub(crate) lookup: Option<Arc<dyn HostLookup>>,
    pub(crate) checked: Option<CheckedHost>,
    clients: RwLock<HashMap<ClientKey, Arc<HttpClient>>>,
    /// When the oldest of the clients can have been made.
    since: Mutex<Instant>,
}

/// What tells clients apart. The last field says whether it uses a proxy, of which each scheme has one.
type ClientKey = (DialPolicy, TlsMode, HttpMode, bool);

impl ClientPool {
    pub(crate) fn new(egress: Egress) -> Self {
        let (egress, tls) = (Arc::new(egress), TlsSettings::default());
        Self {
            egress,
            tls,
            lookup: None,
            checked: None,
            clients: RwLock::default(),
            since: Instant::now().into(),
        }
    }

    /// A pool with the same settings, but with no client certificate and no clients yet.
    pub(crate) fn fork(&self) -> Self {
        let tls = TlsSettings { identity: None, ..self.tls.clone() };
        let (lookup, checked) = (self.lookup.clone(), self.checked.clone());
        Self { tls, lookup, checked, ..Self::new(Egress::clone(&self.egress)) }
    }

    pub(crate) fn client(
        &self,
        dial_policy: DialPolicy,
        tls: TlsMode,
        http: HttpMode,
        proxy: Option<&Proxy>,
    ) -> Result<Arc<HttpClient>, rustls::Error> {
        let key = (dial_policy, tls, http, proxy.is_some());
        if self.checked.is_some() {
            self.drop_old_clients();
        }
        if let Some(client) = self.clients.read().get(&key) {
            return Ok(Arc::clone(client));
        }
        let client = Arc::new(build(http, self.dialer(key, proxy)?.checking(self.checked.clone())));
        Ok(Arc::clone(self.clients.write().entry(key).or_insert(client)))
    }

    /// A server that passed its check may have been revoked since.
    fn drop_old_clients(&self) {
        let mut since = self.since.lock();
        if since.elapsed() > CHECKED_FOR {
            *since = Instant::now();
            self.clients.write().clear();
        }
    }

    pub(crate) async fn addresses(&self, name: &str) -> std::io::Result<Vec<IpAddr>> {
        resolver::addresses(self.lookup.as_deref(), &FOR_STRANGERS, name).await
    }

    fn dialer(&self, key: ClientKey, proxy: Option<&Proxy>) -> Result<Dialer, rustls::Error> {
        let (dial_policy, tls, http, _) = key;
        let to_host =
            self.tls.connector(tls, if http == HttpMode::Http2 { "h2" } else { "http/1.1" })?;
        let Some(proxy) = proxy else {
            let guard = match dial_policy {
                DialPolicy::Open => None,
                DialPolicy::Guarded { port } => Some((Arc::clone(&self.egress), port)),
            };
            return Ok(Dialer::direct(
                GuardedResolver { lookup: self.lookup.clone(), guard },
                to_host,
            ));
        };
        let to_proxy = match tls {
            _ if !proxy.uses_tls() => TlsMode::Unused,
            TlsMode::Unused => TlsMode::Verified,
            mode => mode,
        };
        // The proxy's own address is one that the operator gave.
        let to_proxy = self.tls.connector(to_proxy, "http/1.1")?;
        Ok(Dialer::direct(GuardedResolver::default(), to_proxy).through(proxy.clone(), to_host))
    }
}

#[expect(clippy::disallowed_methods, reason = "this is the one place that builds a client")]
fn build(http: HttpMode, dialer: Dialer) -> HttpClient {
    let mut builder = Client::builder(TokioExecutor::new());
    builder.timer(TokioTimer::new()).pool_timer(TokioTimer::new());
    builder.pool_idle_timeout(IDLE_TIMEOUT).pool_max_idle_per_host(descriptor_limit() / 8);
    match http {
        HttpMode::Http1 => &mut builder,
        HttpMode::Http1RecentlyUsed => builder.pool_idle_timeout(SHORT_IDLE_TIMEOUT),
        HttpMode::Http1NewConnection => builder.pool_max_idle_per_host(0),
        HttpMode::Http2 => builder.http2_only(true),
    }
    .build(dialer)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{NetError, NetErrorKind};

    /// `localhost` is the one name known to resolve to a private address, and a connector refuses it
    /// before DNS. So this goes to the pool directly.
    #[tokio::test]
    async fn a_name_that_resolves_to_a_private_address_is_refused_when_dialled() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let url: url::Url = format!("http://localhost:{port}/").parse().unwrap();
        let pool =
            ClientPool::new(Egress::new([format!("127.0.0.1:{}", port - 1).parse().unwrap()]));
        let client = pool
            .client(DialPolicy::Guarded { port: None }, TlsMode::Unused, HttpMode::Http1, None)
            .unwrap();
        let error = client.get(url.as_str().parse().unwrap()).await.unwrap_err();
        let error = NetError::from_http(&error, &url);
        assert_eq!((error.kind(), error.may_have_arrived()), (NetErrorKind::Refused, false));
    }
}
