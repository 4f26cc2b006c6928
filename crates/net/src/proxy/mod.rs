//! The proxies that the environment names, and the guard on an untrusted URL that goes through one.
//!
//! A proxy resolves names by itself, so the guard cannot see the address that is dialled. It resolves
//! the name first, and then makes sure that a second answer does no harm. Plain HTTP asks the proxy
//! for the address that was checked. HTTPS asks for the name, since a private host has no
//! certificate for a name that a stranger owns, and is sent nothing but the handshake.

use std::net::IpAddr;
use std::sync::Arc;

use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use url::{Host, Url};

use crate::address::is_this_machine;
use crate::error::origin;
use crate::pool::{CONNECT_TIMEOUT, ClientPool, HttpMode};
use crate::{NetError, NetErrorKind, is_loopback};

#[cfg(test)]
mod tests;

/// Which proxy, if any, carries each address. The default has none.
#[derive(Clone, Debug, Default)]
pub(crate) struct OutboundProxies(Option<Arc<Matcher>>);

/// The proxy for one scheme, with its credentials.
#[derive(Debug)]
pub(crate) struct Proxy(Intercept);

/// How one request goes through a proxy.
pub(crate) struct ProxyRoute {
    pub(crate) proxy: Proxy,
    /// What the proxy is asked for, if the URL's name is replaced with an address that was checked.
    pub(crate) pinned: Option<Url>,
}

impl OutboundProxies {
    /// Those of `HTTP_PROXY`, `HTTPS_PROXY`, `ALL_PROXY` and `NO_PROXY`, in either case.
    pub(crate) fn from_environment() -> Self {
        Self(Some(Arc::new(Matcher::from_env())))
    }

    pub(crate) fn find(&self, url: &Url, http: HttpMode) -> Option<Proxy> {
        let matcher = self.0.as_ref().filter(|_| !is_loopback(url))?;
        let proxy = Proxy(matcher.intercept(&origin(url).parse().ok()?)?);
        // An HTTP proxy reads plain requests itself, and expects them in HTTP/1.
        let is_unreadable = http == HttpMode::Http2 && url.scheme() == "http" && !proxy.is_socks();
        (!is_unreadable).then_some(proxy)
    }
}

impl Proxy {
    /// Whether the connection to the proxy itself needs CA certificates.
    pub(crate) fn uses_tls(&self) -> bool {
        self.0.uri().scheme_str() == Some("https")
    }

    fn is_socks(&self) -> bool {
        self.0.uri().scheme_str().is_some_and(|scheme| scheme.starts_with("socks"))
    }

    /// This proxy for the HTTP library, which then sends everything through it.
    pub(crate) fn for_all(&self) -> reqwest::Result<reqwest::Proxy> {
        let proxy = reqwest::Proxy::all(self.0.uri().to_string())?;
        Ok(match (self.0.basic_auth(), self.0.raw_auth()) {
            (Some(header), _) => proxy.custom_http_auth(header.clone()),
            (_, Some((user, password))) => proxy.basic_auth(user, password),
            _ => proxy,
        })
    }

    /// The route for an untrusted `url`, or none if it names this machine and so is dialled directly.
    pub(crate) async fn guard(
        self,
        url: &Url,
        pool: &ClientPool,
    ) -> Result<Option<ProxyRoute>, NetError> {
        // An address has been checked already, and there is nothing for the proxy to resolve.
        let Some(Host::Domain(name)) = url.host() else {
            return Ok(Some(ProxyRoute { proxy: self, pinned: None }));
        };
        let is_trusted = pool.egress.trusts_proxy();
        let found = tokio::time::timeout(CONNECT_TIMEOUT, pool.addresses(name)).await;
        let found = found.ok().and_then(Result::ok).unwrap_or_default();
        if found.is_empty() && !is_trusted {
            let message = format!(
                "cannot connect to {}: its name cannot be resolved, so it may be private. If only \
                 the proxy can resolve it, add the name or `proxy:*` to the egress allow list",
                origin(url)
            );
            return Err(NetError::new(NetErrorKind::Connect, message));
        }
        // The proxy may pick any of them.
        if !found.iter().all(|ip| pool.egress.admits(*ip, url.port_or_known_default())) {
            return Err(NetError::private(url));
        }
        if found.iter().copied().any(is_this_machine) {
            return Ok(None);
        }
        let needs_pin = url.scheme() == "http" && !is_trusted;
        let address = found.into_iter().min_by_key(IpAddr::is_ipv6).filter(|_| needs_pin);
        let pin = |address| {
            let mut pinned = url.clone();
            pinned.set_ip_host(address).map(|()| pinned).map_err(|()| NetError::private(url))
        };
        Ok(Some(ProxyRoute { proxy: self, pinned: address.map(pin).transpose()? }))
    }
}
