//! The proxies that the environment names, and the guard on an untrusted URL that goes through one.
//!
//! A proxy resolves names by itself, so the guard cannot see the address that is dialled. It resolves
//! the name first, and then makes sure that a second answer does no harm. Plain HTTP asks the proxy
//! for the address that was checked. HTTPS asks for the name, since a private host has no
//! certificate for a name that a stranger owns, and is sent nothing but the handshake.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use http::header::{PROXY_AUTHORIZATION, USER_AGENT};
use http::{HeaderMap, Uri};
use hyper_util::client::legacy::connect::proxy::{SocksV4, SocksV5, Tunnel};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use tower_service::Service;
use url::{Host, Url};

use crate::address::is_this_machine;
use crate::dial::{CONNECT_TIMEOUT, Dialer, Stream, bare_host};
use crate::error::{BoxError, origin};
use crate::lookup::FOR_OPERATOR;
use crate::pool::{ClientPool, HttpMode};
use crate::request::DUTA;
use crate::{NetError, NetErrorKind, is_loopback};

#[cfg(test)]
mod tests;

/// Which proxy, if any, carries each address. The default has none.
#[derive(Clone, Debug, Default)]
pub(crate) struct OutboundProxies(Option<Arc<Matcher>>);

/// The proxy for one scheme, with its credentials.
#[derive(Clone, Debug)]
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

    pub(crate) fn find(&self, url: &Url, uri: &Uri, http: HttpMode) -> Option<Proxy> {
        let matcher = self.0.as_ref().filter(|_| !is_loopback(url))?;
        let proxy = Proxy(matcher.intercept(uri)?);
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

    pub(crate) fn is_socks(&self) -> bool {
        self.0.uri().scheme_str().is_some_and(|scheme| scheme.starts_with("socks"))
    }

    pub(crate) fn uri(&self) -> &Uri {
        self.0.uri()
    }

    /// Adds the credentials of an HTTP proxy to the `headers` of a request that it reads.
    pub(crate) fn authorize(&self, headers: &mut HeaderMap) {
        if let Some(credentials) = self.0.basic_auth() {
            headers.entry(PROXY_AUTHORIZATION).or_insert_with(|| credentials.clone());
        }
    }

    /// Opens a connection to `target` that the proxy, which `dialer` reaches, only passes on.
    pub(crate) async fn tunnel(
        &self,
        dialer: Dialer,
        target: Uri,
    ) -> Result<TokioIo<Stream>, BoxError> {
        let (proxy, scheme) = (self.uri().clone(), self.uri().scheme_str().unwrap_or_default());
        if !self.is_socks() {
            let mut headers = HeaderMap::from_iter([(USER_AGENT, DUTA)]);
            self.authorize(&mut headers);
            return Ok(Tunnel::new(proxy, dialer).with_headers(headers).call(target).await?);
        }
        let usual_port = if target.scheme_str() == Some("https") { 443 } else { 80 };
        let (host, port) = (bare_host(&target), target.port_u16().unwrap_or(usual_port));
        // Only `socks4a` and `socks5h` resolve names.
        let authority = match scheme {
            "socks4" | "socks5" => {
                let found = FOR_OPERATOR.addresses(host).await?.into_iter();
                let address = found.min_by_key(IpAddr::is_ipv6).ok_or("the name has no address")?;
                SocketAddr::new(address, port).to_string()
            }
            _ => format!("{}:{port}", target.host().unwrap_or_default()),
        };
        let target = format!("http://{authority}").parse()?;
        if scheme.starts_with("socks4") {
            return Ok(SocksV4::new(proxy, dialer).call(target).await?);
        }
        let mut socks = self
            .0
            .raw_auth()
            .into_iter()
            .fold(SocksV5::new(proxy, dialer), |socks, (user, password)| {
                socks.with_auth(user.to_owned(), password.to_owned())
            });
        Ok(socks.call(target).await?)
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
