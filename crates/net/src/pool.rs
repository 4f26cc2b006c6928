//! The HTTP clients behind a connector: one for each way of dialling, made on first use.
//!
//! Each client has its own connections, so a request to an untrusted URL never reuses a connection
//! that was opened without the address check.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use rustix::process::{Resource, getrlimit};

use crate::Egress;
use crate::address::is_localhost;
use crate::error::NoAllowedAddress;
use crate::lookup::{FOR_OPERATOR, FOR_STRANGERS, SystemResolver};
use crate::proxy::Proxy;

pub(crate) const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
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
pub(crate) enum TlsMode {
    /// Plain HTTP, which must work on a machine that has no CA certificates.
    Unused,
    Verified,
    Unverified,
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

/// Finds a host's addresses, in place of the system's resolver.
pub trait HostLookup: std::fmt::Debug + Send + Sync {
    /// All the addresses of `host`.
    fn addresses<'a>(&'a self, host: &'a str) -> HostAddresses<'a>;
}

/// The result of a [`HostLookup`].
pub type HostAddresses<'a> = BoxFuture<'a, std::io::Result<Vec<IpAddr>>>;

#[derive(Debug)]
pub(crate) struct ClientPool {
    pub(crate) egress: Arc<Egress>,
    /// Trusted beside the system's own.
    pub(crate) authorities: Vec<reqwest::Certificate>,
    pub(crate) identity: Option<reqwest::Identity>,
    pub(crate) lookup: Option<Arc<dyn HostLookup>>,
    clients: Mutex<HashMap<ClientKey, reqwest::Client>>,
}

/// What tells clients apart. The last field says whether it uses a proxy, of which each scheme has one.
type ClientKey = (DialPolicy, TlsMode, HttpMode, bool);

impl ClientPool {
    pub(crate) fn new(egress: Egress) -> Self {
        Self {
            egress: Arc::new(egress),
            authorities: Vec::new(),
            identity: None,
            lookup: None,
            clients: Mutex::default(),
        }
    }

    /// A pool with the same allow list and CA certificates, and with no clients yet.
    pub(crate) fn fork(&self) -> Self {
        Self { authorities: self.authorities.clone(), ..Self::new(Egress::clone(&self.egress)) }
    }

    pub(crate) fn client(
        &self,
        dial_policy: DialPolicy,
        tls: TlsMode,
        http: HttpMode,
        proxy: Option<&Proxy>,
    ) -> reqwest::Result<reqwest::Client> {
        let key = (dial_policy, tls, http, proxy.is_some());
        if let Some(client) = self.clients.lock().get(&key) {
            return Ok(client.clone());
        }
        let client = self.build(key, proxy)?;
        Ok(self.clients.lock().entry(key).or_insert(client).clone())
    }

    pub(crate) async fn addresses(&self, name: &str) -> std::io::Result<Vec<IpAddr>> {
        addresses(self.lookup.as_deref(), &FOR_STRANGERS, name).await
    }

    #[expect(clippy::disallowed_methods, reason = "this is the one place that builds a client")]
    fn build(&self, key: ClientKey, proxy: Option<&Proxy>) -> reqwest::Result<reqwest::Client> {
        let (dial_policy, tls, http, _) = key;
        let builder = reqwest::Client::builder()
            .user_agent(concat!("duta/", env!("CARGO_PKG_VERSION")))
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .pool_max_idle_per_host(descriptor_limit() / 8);
        let builder = match tls {
            TlsMode::Unused if !proxy.is_some_and(Proxy::uses_tls) => builder.tls_certs_only([]),
            TlsMode::Unused | TlsMode::Verified => {
                builder.tls_certs_merge(self.authorities.clone())
            }
            TlsMode::Unverified => builder.tls_danger_accept_invalid_certs(true),
        };
        let builder = self.identity.iter().cloned().fold(builder, reqwest::ClientBuilder::identity);
        let builder = match http {
            HttpMode::Http1 => builder.http1_only(),
            HttpMode::Http1RecentlyUsed => {
                builder.http1_only().pool_idle_timeout(SHORT_IDLE_TIMEOUT)
            }
            HttpMode::Http1NewConnection => builder.http1_only().pool_max_idle_per_host(0),
            HttpMode::Http2 => builder.http2_prior_knowledge(),
        };
        let lookup = self.lookup.clone();
        let builder = builder.no_proxy();
        match (proxy, dial_policy) {
            // The proxy's own address is one that the operator gave.
            (Some(proxy), _) => builder
                .proxy(proxy.for_all()?)
                .dns_resolver(GuardedResolver { lookup: None, guard: None }),
            (None, DialPolicy::Open) => {
                builder.dns_resolver(GuardedResolver { lookup, guard: None })
            }
            (None, DialPolicy::Guarded { port }) => builder
                .dns_resolver(GuardedResolver { lookup, guard: Some((self.egress.clone(), port)) }),
        }
        .build()
    }
}

/// A resolver that returns only the addresses that may be dialled.
#[derive(Clone)]
struct GuardedResolver {
    lookup: Option<Arc<dyn HostLookup>>,
    guard: Option<(Arc<Egress>, Option<u16>)>,
}

impl Resolve for GuardedResolver {
    fn resolve(&self, name: Name) -> Resolving {
        let Self { lookup, guard } = self.clone();
        Box::pin(async move {
            let system = if guard.is_some() { &FOR_STRANGERS } else { &FOR_OPERATOR };
            let mut found = addresses(lookup.as_deref(), system, name.as_str()).await?;
            if let Some((egress, port)) = guard {
                found.retain(|ip| egress.admits(*ip, port));
                if found.is_empty() {
                    return Err(NoAllowedAddress.into());
                }
            }
            Ok(Box::new(found.into_iter().map(|ip| SocketAddr::new(ip, 0))) as Addrs)
        })
    }
}

async fn addresses(
    lookup: Option<&dyn HostLookup>,
    system: &'static SystemResolver,
    name: &str,
) -> std::io::Result<Vec<IpAddr>> {
    match lookup.filter(|_| !is_localhost(name)) {
        Some(lookup) => lookup.addresses(name).await,
        None => system.addresses(name).await,
    }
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
        let error = NetError::from_http(client.get(url.clone()).send().await.unwrap_err(), &url);
        assert_eq!((error.kind(), error.may_have_arrived()), (NetErrorKind::Refused, false));
    }
}
