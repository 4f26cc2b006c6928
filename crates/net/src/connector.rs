//! Sending a request: the check on its address, the choice of route, and redirects.

use std::sync::Arc;
use std::time::{Duration, Instant};

use http::header::HOST;
use url::{Position, Url};

use crate::pool::{Http, Lookup, Pool, Route, Tls};
use crate::proxy::{Passage, Proxies};
use crate::{Egress, NetError, NetErrorKind, Request, Response, redirect};

const MAX_PROBES: usize = 5;
/// A connection that broke later than this was not turned away at its handshake.
const HANDSHAKE_TIME: Duration = Duration::from_secs(2);

/// Where an address came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trust {
    /// From the operator or the user. It may be anywhere.
    Typed,
    /// From a caller or a remote document. It must be public, or on the allow list.
    Supplied,
}

/// The only way out. Clones share their connections.
#[derive(Clone, Debug)]
pub struct Connector {
    pool: Arc<Pool>,
    /// Takes the place of `pool` for typed addresses, and shows a client certificate.
    identified: Option<Arc<Pool>>,
    tls: Tls,
    proxies: Proxies,
}

impl Connector {
    /// A connector with this allow list, and the proxies that the environment names. CA
    /// certificates are not read until they are needed.
    pub fn new(egress: Egress) -> Result<Self, NetError> {
        let pool = Pool::new(egress);
        pool.client(Route::Open, Tls::Unused, Http::One, None).map_err(|error| {
            NetError::new(NetErrorKind::Connect, format!("cannot set up HTTP: {error}"))
        })?;
        let proxies = Proxies::from_environment();
        Ok(Self { pool: Arc::new(pool), identified: None, tls: Tls::Verified, proxies })
    }

    /// Accepts any TLS certificate. For development only.
    pub fn insecure(self) -> Self {
        Self { tls: Tls::Unverified, ..self }
    }

    /// Trusts the CA certificates in `pem` too. `None` if it holds none, or a malformed one.
    pub fn trusting(self, pem: &[u8]) -> Option<Self> {
        let added = reqwest::Certificate::from_pem_bundle(pem).ok().filter(|it| !it.is_empty())?;
        let mut pool = Pool::new(Egress::clone(&self.pool.egress));
        pool.authorities = [self.pool.authorities.clone(), added].concat();
        Some(Self { pool: Arc::new(pool), ..self })
    }

    /// Shows the certificate in `pem`, which holds its key too, to typed addresses and to no others.
    /// It comes after [`trusting`](Self::trusting). `None` if either is missing, or they do not match.
    pub fn presenting(self, pem: &[u8]) -> Option<Self> {
        let mut pool = Pool::new(Egress::clone(&self.pool.egress));
        pool.authorities.clone_from(&self.pool.authorities);
        pool.identity = Some(reqwest::Identity::from_pem(pem).ok()?);
        pool.client(Route::Open, Tls::Unused, Http::One, None).ok()?;
        Some(Self { identified: Some(Arc::new(pool)), ..self })
    }

    /// Finds hosts through `lookup`, and uses no proxy. It comes after [`trusting`](Self::trusting).
    pub fn resolving(self, lookup: Arc<dyn Lookup>) -> Self {
        let mut pool = Pool::new(Egress::clone(&self.pool.egress));
        (pool.authorities, pool.lookup) = (self.pool.authorities.clone(), Some(lookup));
        Self { pool: Arc::new(pool), ..self }.through(Proxies::default())
    }

    pub(crate) fn through(self, proxies: Proxies) -> Self {
        Self { proxies, ..self }
    }

    /// Refuses what can be refused without DNS: another scheme than HTTP and HTTPS, and a supplied
    /// private address or `localhost`. A name that passes is checked again when it is dialled.
    pub fn check(&self, url: &Url, trust: Trust) -> Result<(), NetError> {
        self.route(url, trust).map(drop)
    }

    /// Sends `request`, and returns when the reply's headers have arrived.
    pub async fn send(&self, mut request: Request, mut trust: Trust) -> Result<Response, NetError> {
        let started = Instant::now();
        let mut response = self.hop(&request, trust, started).await?;
        let mut redirects = 0;
        while let Some(location) = request.redirect_location(&response) {
            redirects += 1;
            let target = redirect::target(&request.url, location, redirects)?;
            if target.origin() != request.url.origin() {
                trust = Trust::Supplied;
            }
            let status = response.status();
            request.redirect(status, target);
            response =
                self.hop(&request, trust, started).await.map_err(NetError::after_redirect)?;
            response.last_redirect = Some(status);
        }
        Ok(response)
    }

    /// A server may close a kept connection just as a request goes out on it, and nothing tells
    /// that from a request that it read and dropped. So only a repeatable one is sent again.
    async fn hop(
        &self,
        request: &Request,
        trust: Trust,
        started: Instant,
    ) -> Result<Response, NetError> {
        let http = match (request.http2_only, request.is_repeatable) {
            (true, _) => Http::Two,
            (false, true) => Http::One,
            (false, false) => Http::OneRecentlyUsed,
        };
        match self.attempt(request, trust, http, started.elapsed()).await {
            Err(error) if http == Http::One && error.kind() == NetErrorKind::Broken => {
                Box::pin(self.attempt(request, trust, Http::OneUnused, started.elapsed())).await
            }
            outcome => outcome,
        }
    }

    async fn attempt(
        &self,
        request: &Request,
        trust: Trust,
        http: Http,
        spent: Duration,
    ) -> Result<Response, NetError> {
        let Request { method, url, headers, body, timeout, .. } = request;
        let begun = Instant::now();
        let tls = if url.scheme() == "https" { self.tls } else { Tls::Unused };
        let route = self.route(url, trust)?;
        let passage = match (self.proxies.find(url, http), route) {
            (None, _) => None,
            (Some(proxy), Route::Open) => Some(Passage { proxy, pinned: None }),
            (Some(proxy), Route::Guarded { .. }) => Box::pin(proxy.guard(url, &self.pool)).await?,
        };
        let proxy = passage.as_ref().map(|passage| &passage.proxy);
        let pinned = passage.as_ref().and_then(|passage| passage.pinned.as_ref());
        let failed = |error| match NetError::from_http(error, url) {
            error if proxy.is_some() => error.through_proxy(),
            error => error,
        };
        let pool = self.identified.as_ref().filter(|_| trust == Trust::Typed).unwrap_or(&self.pool);
        let client = pool.client(route, tls, http, proxy).map_err(failed)?;
        let mut outgoing = client.request(method.clone(), pinned.unwrap_or(url).clone());
        if pinned.is_some() {
            outgoing = outgoing.header(HOST, &url[Position::BeforeHost..Position::AfterPort]);
        }
        outgoing = outgoing.headers(headers.clone());
        if !body.is_empty() {
            outgoing = outgoing.body(body.clone());
        } else if matches!(method.as_str(), "POST" | "PUT" | "PATCH") {
            // Some servers answer 411 to these methods without a length.
            outgoing = outgoing.header(http::header::CONTENT_LENGTH, 0);
        }
        if let Some(timeout) = timeout {
            outgoing = outgoing.timeout(timeout.saturating_sub(spent + begun.elapsed()));
        }
        let started = Instant::now();
        let error = match outgoing.send().await {
            Ok(inner) => {
                let unpinned = pinned.map(|_| Box::new(url.clone()));
                return Ok(Response { inner, unpinned, last_redirect: None });
            }
            Err(error) => failed(error),
        };
        let may_hide_alert = (error.kind(), trust) == (NetErrorKind::Broken, Trust::Typed)
            && tls != Tls::Unused
            && started.elapsed() < HANDSHAKE_TIME;
        if may_hide_alert && let Ok(client) = pool.client(route, tls, Http::OneUnused, proxy) {
            return Err(Box::pin(certificate_refusal(client, url)).await.unwrap_or(error));
        }
        Err(error)
    }

    fn route(&self, url: &Url, trust: Trust) -> Result<Route, NetError> {
        let ("http" | "https", Some(host), Some(port)) =
            (url.scheme(), url.host(), url.port_or_known_default())
        else {
            let message = format!("only http and https can be reached, not {}", url.scheme());
            return Err(NetError::new(NetErrorKind::Refused, message));
        };
        let egress = &self.pool.egress;
        // A name on the allow list is one that the operator typed.
        if trust == Trust::Typed || url.domain().is_some_and(|name| egress.names(name, port)) {
            return Ok(Route::Open);
        }
        if !egress.admits_host(&host, port) {
            return Err(NetError::private(url));
        }
        Ok(Route::Guarded { port: egress.mentions(port).then_some(port) })
    }
}

/// TLS 1.3 refuses a client's certificate after the client's side of the handshake is over, and the
/// HTTP library drops an alert that comes before it has a request. In HTTP/1 that is rare, so an
/// empty request asks again.
async fn certificate_refusal(client: reqwest::Client, url: &Url) -> Option<NetError> {
    for _ in 0..MAX_PROBES {
        let probe = client.request(http::Method::OPTIONS, crate::error::origin(url));
        let error = NetError::from_http(probe.timeout(HANDSHAKE_TIME).send().await.err()?, url);
        if error.kind() != NetErrorKind::Broken {
            return Some(error).filter(NetError::blames_own_certificate);
        }
    }
    None
}
