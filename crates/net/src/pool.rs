//! The HTTP clients behind a connector: one for each way of dialling, made on first use.
//!
//! Each client has its own connections, so a supplied address never rides on one that was opened
//! for a typed address and so never met the guard.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};

use crate::Egress;
use crate::address::is_localhost;
use crate::error::NoAllowedAddress;
use crate::proxy::Proxy;

pub(crate) const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Less than the time for which common servers keep an idle connection: 2 s in Gunicorn, and 5 s in
/// Uvicorn, Node.js and Apache.
const RECENTLY: Duration = Duration::from_millis(1500);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Route {
    /// To any address.
    Open,
    /// To the addresses that the guard admits.
    ///
    /// A resolver is not told the port, so each port that a rule mentions has a client of its own.
    Guarded { port: Option<u16> },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Tls {
    /// Plain HTTP, which must work on a machine that has no CA certificates.
    Unused,
    Verified,
    Unverified,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Http {
    /// For all but gRPC. In HTTP/2 the library keeps one connection to a host, so calls beyond the
    /// peer's limit on streams, often 100, would wait for others to end.
    One,
    /// The same, on a connection that the peer is unlikely to be closing for being idle.
    OneRecentlyUsed,
    /// The same, on a new connection.
    OneUnused,
    Two,
}

/// Finds a host's addresses, in place of the system's resolver.
pub trait Lookup: std::fmt::Debug + Send + Sync {
    /// All of them.
    fn addresses<'a>(&'a self, host: &'a str) -> Found<'a>;
}

/// What a [`Lookup`] comes to.
pub type Found<'a> = BoxFuture<'a, std::io::Result<Vec<IpAddr>>>;

#[derive(Debug)]
pub(crate) struct Pool {
    pub(crate) egress: Arc<Egress>,
    /// Trusted beside the system's own.
    pub(crate) authorities: Vec<reqwest::Certificate>,
    pub(crate) identity: Option<reqwest::Identity>,
    pub(crate) lookup: Option<Arc<dyn Lookup>>,
    clients: Mutex<HashMap<Kind, reqwest::Client>>,
}

/// What tells clients apart. The last says whether it uses a proxy, of which each scheme has one.
type Kind = (Route, Tls, Http, bool);

impl Pool {
    pub(crate) fn new(egress: Egress) -> Self {
        Self {
            egress: Arc::new(egress),
            authorities: Vec::new(),
            identity: None,
            lookup: None,
            clients: Mutex::default(),
        }
    }

    pub(crate) fn client(
        &self,
        route: Route,
        tls: Tls,
        http: Http,
        proxy: Option<&Proxy>,
    ) -> reqwest::Result<reqwest::Client> {
        let kind = (route, tls, http, proxy.is_some());
        if let Some(client) = self.clients.lock().get(&kind) {
            return Ok(client.clone());
        }
        let client = self.build(route, tls, http, proxy)?;
        Ok(self.clients.lock().entry(kind).or_insert(client).clone())
    }

    pub(crate) async fn addresses(&self, name: &str) -> std::io::Result<Vec<IpAddr>> {
        addresses(self.lookup.as_deref(), name).await
    }

    #[expect(clippy::disallowed_methods, reason = "this is the one place that builds a client")]
    fn build(
        &self,
        route: Route,
        tls: Tls,
        http: Http,
        proxy: Option<&Proxy>,
    ) -> reqwest::Result<reqwest::Client> {
        let builder = reqwest::Client::builder()
            .user_agent(concat!("duta/", env!("CARGO_PKG_VERSION")))
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT);
        let builder = match tls {
            Tls::Unused if !proxy.is_some_and(Proxy::uses_tls) => builder.tls_certs_only([]),
            Tls::Unused | Tls::Verified => builder.tls_certs_merge(self.authorities.clone()),
            Tls::Unverified => builder.tls_danger_accept_invalid_certs(true),
        };
        let builder = self.identity.iter().cloned().fold(builder, reqwest::ClientBuilder::identity);
        let builder = match http {
            Http::One => builder.http1_only(),
            Http::OneRecentlyUsed => builder.http1_only().pool_idle_timeout(RECENTLY),
            Http::OneUnused => builder.http1_only().pool_max_idle_per_host(0),
            Http::Two => builder.http2_prior_knowledge(),
        };
        let lookup = self.lookup.clone();
        let builder = builder.no_proxy();
        match (proxy, route) {
            // The proxy's own address is one that the operator typed.
            (Some(proxy), _) => builder.proxy(proxy.for_all()?),
            (None, Route::Open) if lookup.is_none() => builder,
            (None, Route::Open) => builder.dns_resolver(Resolver { lookup, guard: None }),
            (None, Route::Guarded { port }) => {
                builder.dns_resolver(Resolver { lookup, guard: Some((self.egress.clone(), port)) })
            }
        }
        .build()
    }
}

/// Hands the dialler only the addresses that it may dial.
#[derive(Clone)]
struct Resolver {
    lookup: Option<Arc<dyn Lookup>>,
    guard: Option<(Arc<Egress>, Option<u16>)>,
}

impl Resolve for Resolver {
    fn resolve(&self, name: Name) -> Resolving {
        let Self { lookup, guard } = self.clone();
        Box::pin(async move {
            let mut found = addresses(lookup.as_deref(), name.as_str()).await?;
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

async fn addresses(lookup: Option<&dyn Lookup>, name: &str) -> std::io::Result<Vec<IpAddr>> {
    match lookup.filter(|_| !is_localhost(name)) {
        Some(lookup) => lookup.addresses(name).await,
        None => Ok(tokio::net::lookup_host((name, 0)).await?.map(|it| it.ip()).collect()),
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
        let pool = Pool::new(Egress::new([format!("127.0.0.1:{}", port - 1).parse().unwrap()]));
        let client =
            pool.client(Route::Guarded { port: None }, Tls::Unused, Http::One, None).unwrap();
        let error = NetError::from_http(client.get(url.clone()).send().await.unwrap_err(), &url);
        assert_eq!((error.kind(), error.may_have_arrived()), (NetErrorKind::Refused, false));
    }
}
