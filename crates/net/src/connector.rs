//! Sending a request: the check on its address, the choice of route, and redirects.

use std::sync::Arc;
use std::time::Duration;

use http::header::{ACCEPT_ENCODING, HOST};
use http::{HeaderMap, HeaderValue, Method};
use tokio::time::{Instant, timeout};
use tower_http::decompression::Decompression;
use tower_service::Service;
use url::{Position, Url};

use crate::error::is_unprocessed;
use crate::gzip::ACCEPTED_ENCODINGS;
use crate::hooks::{CheckedHost, RequestSigner};
use crate::pool::{ClientPool, DialPolicy, HttpClient, HttpMode};
use crate::proxy::{OutboundProxies, ProxyRoute};
use crate::request::uri_of;
use crate::response::before;
use crate::tls::{self, TlsMode};
use crate::{Egress, HostLookup, NetError, NetErrorKind, Request, Response, ServerCheck, redirect};

/// How often a request is sent again that an HTTP/2 peer has said it did not act on.
const MAX_RESENDS: usize = 2;
const MAX_PROBES: usize = 5;
/// A connection that broke later than this was not turned away at its handshake.
const HANDSHAKE_TIME: Duration = Duration::from_secs(2);

/// Who supplied a URL, which decides whether it may lead to a private address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UrlSource {
    /// The operator or the user. The URL may lead anywhere.
    Operator,
    /// A caller or a remote document. The address must be public, or on the allow list.
    Untrusted,
}

/// Sends every outbound request. Clones share their connections.
#[derive(Clone, Debug)]
pub struct Connector {
    pool: Arc<ClientPool>,
    /// Takes the place of `pool` for the operator's URLs, and presents a client certificate.
    pool_with_certificate: Option<Arc<ClientPool>>,
    tls: TlsMode,
    proxies: OutboundProxies,
    signer: Option<RequestSigner>,
}

impl Connector {
    /// A connector with this allow list, and the proxies that the environment names. CA
    /// certificates are not read until they are needed.
    pub fn new(egress: Egress) -> Result<Self, NetError> {
        let pool = ClientPool::new(egress);
        pool.client(DialPolicy::Open, TlsMode::Unused, HttpMode::Http1, None).map_err(|error| {
            NetError::new(NetErrorKind::Connect, format!("cannot set up HTTP: {error}"))
        })?;
        let (pool, proxies) = (Arc::new(pool), OutboundProxies::from_environment());
        Ok(Self {
            pool,
            pool_with_certificate: None,
            tls: TlsMode::Verified,
            proxies,
            signer: None,
        })
    }

    /// Accepts any TLS certificate. For development only.
    pub fn insecure(self) -> Self {
        Self { tls: TlsMode::Unverified, ..self }
    }

    /// Trusts the CA certificates in `pem` too. `None` if it holds none, or a malformed one.
    pub fn trusting(self, pem: &[u8]) -> Option<Self> {
        let mut pool = self.pool.fork();
        pool.tls.authorities.extend(tls::certificates(pem)?);
        Some(Self { pool: Arc::new(pool), ..self })
    }

    /// Presents the certificate in `pem`, which holds its key too, to the operator's URLs only.
    /// It comes after [`trusting`](Self::trusting). `None` if either is missing, or they do not match.
    pub fn presenting(self, pem: &[u8]) -> Option<Self> {
        let mut pool = self.pool.fork();
        pool.tls.identity = Some(tls::identity(pem)?);
        Some(Self { pool_with_certificate: Some(Arc::new(pool)), ..self })
    }

    /// Finds hosts through `lookup`, and uses no proxy.
    pub fn resolving(self, lookup: Arc<dyn HostLookup>) -> Self {
        let mut pool = self.pool.fork();
        pool.lookup = Some(lookup);
        Self { pool: Arc::new(pool), ..self }.with_proxies(OutboundProxies::default())
    }

    /// Sends `host` nothing until `check` has passed its certificate, and follows none of its
    /// redirects to other hosts. It comes before [`presenting`](Self::presenting).
    pub fn checking(self, host: &str, check: Arc<dyn ServerCheck>) -> Self {
        let mut pool = self.pool.fork();
        pool.checked = Some(CheckedHost { host: host.to_owned(), check });
        Self { pool: Arc::new(pool), ..self }
    }

    /// Has `sign` add to the headers of each request for an operator's URL, each time that it is sent.
    pub fn signing(
        self,
        sign: impl Fn(&Method, &Url, &[u8], &mut HeaderMap) -> Result<(), String>
        + Send
        + Sync
        + 'static,
    ) -> Self {
        Self { signer: Some(RequestSigner(Arc::new(sign))), ..self }
    }

    /// Whether a server's certificate must lead to a trusted CA.
    pub fn verifies_certificates(&self) -> bool {
        self.tls == TlsMode::Verified
    }

    /// Whether it holds the host of `url` to a [check](Self::checking).
    pub fn checks(&self, url: &Url) -> bool {
        self.pool.checked.as_ref().is_some_and(|it| it.is(url.host_str().unwrap_or_default()))
    }

    /// The private addresses that it lets an untrusted URL name.
    pub fn egress(&self) -> &Egress {
        &self.pool.egress
    }

    pub(crate) fn with_proxies(self, proxies: OutboundProxies) -> Self {
        Self { proxies, ..self }
    }

    /// Refuses what can be refused without DNS: another scheme than HTTP and HTTPS, and a private
    /// address or `localhost` in an untrusted URL. A name that passes is checked again when it is dialled.
    pub fn check(&self, url: &Url, url_source: UrlSource) -> Result<(), NetError> {
        self.dial_policy(url, url_source).map(drop)
    }

    /// Sends `request`, and returns when the reply's headers have arrived.
    pub async fn send(
        &self,
        mut request: Request,
        mut url_source: UrlSource,
    ) -> Result<Response, NetError> {
        let deadline = request.timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        let mut response = self.send_one(&request, url_source, deadline).await?;
        let mut redirects = 0;
        while let Some(location) = request.redirect_location(&response) {
            redirects += 1;
            let target = redirect::target(&request.url, location, redirects)?;
            if self.checks(&request.url) && !self.checks(&target) {
                let why = "the host is verified, but redirects to another";
                return Err(NetError::new(NetErrorKind::Redirect, why));
            }
            if target.origin() != request.url.origin() {
                url_source = UrlSource::Untrusted;
            }
            let status = response.status();
            request.redirect(status, target);
            response = self
                .send_one(&request, url_source, deadline)
                .await
                .map_err(NetError::after_redirect)?;
            response.last_redirect = Some(status);
        }
        Ok(response)
    }

    /// A server may close a kept connection just as a request goes out on it, and nothing tells
    /// that from a request that it read and dropped. So only a repeatable one is sent again.
    async fn send_one(
        &self,
        request: &Request,
        url_source: UrlSource,
        deadline: Option<Instant>,
    ) -> Result<Response, NetError> {
        let http = match (request.http2_only, request.is_repeatable) {
            (true, _) => HttpMode::Http2,
            (false, true) => HttpMode::Http1,
            (false, false) => HttpMode::Http1RecentlyUsed,
        };
        match self.attempt(request, url_source, http, deadline).await {
            Err(error) if http == HttpMode::Http1 && error.kind() == NetErrorKind::Broken => {
                let http = HttpMode::Http1NewConnection;
                Box::pin(self.attempt(request, url_source, http, deadline)).await
            }
            outcome => outcome,
        }
    }

    async fn attempt(
        &self,
        request: &Request,
        url_source: UrlSource,
        http: HttpMode,
        deadline: Option<Instant>,
    ) -> Result<Response, NetError> {
        let url = &request.url;
        let tls = if url.scheme() == "https" { self.tls } else { TlsMode::Unused };
        let dial_policy = self.dial_policy(url, url_source)?;
        let mut uri = uri_of(url)?;
        let route = match (self.proxies.find(url, &uri, http), dial_policy) {
            (None, _) => None,
            (Some(proxy), DialPolicy::Open) => Some(ProxyRoute { proxy, pinned: None }),
            (Some(proxy), DialPolicy::Guarded { .. }) => {
                Box::pin(proxy.guard(url, &self.pool)).await?
            }
        };
        let proxy = route.as_ref().map(|route| &route.proxy);
        let pinned = route.as_ref().and_then(|route| route.pinned.as_ref());
        let failed = |error: NetError| if proxy.is_some() { error.through_proxy() } else { error };
        let pool = match (&self.pool_with_certificate, url_source) {
            (Some(with_certificate), UrlSource::Operator) => with_certificate,
            _ => &self.pool,
        };
        let client = pool.client(dial_policy, tls, http, proxy);
        let client = client.map_err(|error| failed(NetError::cannot_connect(&error, url)))?;
        if let Some(pinned) = pinned {
            uri = uri_of(pinned)?;
        }
        let (started, mut resends) = (Instant::now(), 0..MAX_RESENDS);
        let error = loop {
            let mut outgoing = request.to_http(uri.clone());
            if let (Some(RequestSigner(sign)), UrlSource::Operator) = (&self.signer, url_source) {
                sign(&request.method, url, &request.body, outgoing.headers_mut())
                    .map_err(|why| NetError::new(NetErrorKind::Connect, why))?;
            }
            if let Some(proxy) = proxy.filter(|_| tls == TlsMode::Unused) {
                proxy.authorize(outgoing.headers_mut());
            }
            let host = pinned.map(|_| &url[Position::BeforeHost..Position::AfterPort]);
            if let Some(Ok(host)) = host.map(HeaderValue::from_str) {
                outgoing.headers_mut().entry(HOST).or_insert(host);
            }
            outgoing.headers_mut().entry(ACCEPT_ENCODING).or_insert(ACCEPTED_ENCODINGS);
            match before(deadline, url, Decompression::new(&*client).call(outgoing)).await? {
                Ok(response) => return Ok(Response::new(response, url.clone(), deadline)),
                Err(error) if is_unprocessed(&error) && resends.next().is_some() => {}
                Err(error) => break failed(NetError::from_http(&error, url)),
            }
        };
        let may_hide_alert = (error.kind(), url_source)
            == (NetErrorKind::Broken, UrlSource::Operator)
            && tls != TlsMode::Unused
            && started.elapsed() < HANDSHAKE_TIME;
        if may_hide_alert
            && let Ok(client) = pool.client(dial_policy, tls, HttpMode::Http1NewConnection, proxy)
        {
            return Err(Box::pin(certificate_refusal(&client, url)).await.unwrap_or(error));
        }
        Err(error)
    }

    fn dial_policy(&self, url: &Url, url_source: UrlSource) -> Result<DialPolicy, NetError> {
        let ("http" | "https", Some(host), Some(port)) =
            (url.scheme(), url.host(), url.port_or_known_default())
        else {
            let message = format!("only http and https can be reached, not {}", url.scheme());
            return Err(NetError::new(NetErrorKind::Refused, message));
        };
        let egress = &self.pool.egress;
        // A name on the allow list is one that the operator gave.
        if url_source == UrlSource::Operator
            || url.domain().is_some_and(|name| egress.allows_name(name, port))
        {
            return Ok(DialPolicy::Open);
        }
        if !egress.admits_host(&host, port) {
            return Err(NetError::private(url));
        }
        Ok(DialPolicy::Guarded { port: egress.mentions_port(port).then_some(port) })
    }
}

/// TLS 1.3 refuses a client's certificate after the client's side of the handshake is over, and the
/// HTTP library drops an alert that comes before it has a request. In HTTP/1 that is rare, so an
/// empty request asks again.
async fn certificate_refusal(client: &HttpClient, url: &Url) -> Option<NetError> {
    let probe = Request::new(Method::OPTIONS, crate::error::origin(url).parse().ok()?);
    for _ in 0..MAX_PROBES {
        let reply = client.request(probe.to_http(uri_of(&probe.url).ok()?));
        let error = NetError::from_http(&timeout(HANDSHAKE_TIME, reply).await.ok()?.err()?, url);
        if error.kind() != NetErrorKind::Broken {
            return Some(error).filter(NetError::is_client_certificate_refused);
        }
    }
    None
}
