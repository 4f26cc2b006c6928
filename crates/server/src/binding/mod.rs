//! The bindings, which decode and encode and decide nothing, and what they share.

mod advertise;
pub(crate) mod console;
mod grpc;
mod jsonrpc;
#[cfg(feature = "mcp")]
mod mcp;
mod report;
mod rest;
mod sse;
mod upload;
mod watch;

use std::borrow::Cow;
use std::net::IpAddr;

use bytes::Bytes;
use duta_engine::{Caller, Engine};
use duta_trust::Keys;
use duta_types::{Error, ErrorKind, Version};
use http::header::{ACCEPT, AsHeaderName, CONTENT_TYPE, ORIGIN};
use http::request::Parts;
use http::{HeaderName, HeaderValue};
use parking_lot::Mutex;

pub(crate) use advertise::{Place, advertise, needs_urls};
#[cfg(feature = "mcp")]
pub(crate) use mcp::{Catalog, InFlight};
pub(crate) use report::Report;
use upload::BodyLimit;
pub(crate) use upload::RequestBody;
pub(crate) use upload::Upload;

use crate::Site;
use crate::admission::{Entry, Venue};
use crate::extension::HEADERS;
use crate::reply::Reply;
use crate::route::Target;

pub(crate) const VERSION_HEADER: &str = "a2a-version";
/// A name that is given as text is checked anew for each request.
static VERSION_NAME: HeaderName = HeaderName::from_static(VERSION_HEADER);
/// Events that are ready together go out in one write, up to about this size.
const WRITE_BYTES: usize = 32 << 10;

/// A request for an operation, and all that it takes to answer it.
#[derive(Clone, Copy)]
pub(crate) struct Exchange<'a> {
    pub(crate) site: &'a Site,
    pub(crate) engine: &'a Engine,
    pub(crate) keys: &'a dyn Keys,
    pub(crate) head: &'a Parts,
    pub(crate) peer: Option<IpAddr>,
    /// The agent that the path names.
    pub(crate) agent: Option<&'a str>,
    /// What a repeat of the call is known by, where the protocol has no message id.
    pub(crate) idempotency_key: Option<&'a str>,
    pub(crate) report: &'a Mutex<Report>,
}

pub(crate) async fn serve(
    exchange: Exchange<'_>,
    target: Target<'_>,
    upload: Upload<impl RequestBody>,
) -> Reply {
    let mut reply = match target {
        Target::JsonRpc => jsonrpc::serve(exchange, upload).await,
        Target::Rest(path) => rest::serve(exchange, path, upload).await,
        // Boxed, or every request's future would be as large as the largest binding's.
        Target::Grpc { service, method } => {
            Box::pin(grpc::serve(exchange, service, method, upload)).await
        }
        #[cfg(feature = "mcp")]
        Target::Mcp => Box::pin(mcp::serve(exchange, upload)).await,
    };
    echo_extensions(exchange, target, &mut reply);
    exchange.end_watch(target, &mut reply);
    exchange.site.calls.count(&exchange.report.lock());
    if let Some(refusal) = exchange.refusal() {
        Box::pin(exchange.engine.refused(refusal)).await;
    }
    reply
}

/// Names the activated extensions under the version's header, and under the one that asked for them.
fn echo_extensions(exchange: Exchange<'_>, target: Target<'_>, reply: &mut Reply) {
    let uris = Some(exchange.report.lock().activated.join(", ")).filter(|uris| !uris.is_empty());
    let Some(Ok(uris)) = uris.map(HeaderValue::try_from) else { return };
    let version = match target {
        Target::JsonRpc => exchange.version().ok(),
        Target::Rest(path) => Some(path.version),
        Target::Grpc { service, .. } => grpc::version_of(service),
        #[cfg(feature = "mcp")]
        Target::Mcp => None,
    };
    for (name, its_version) in HEADERS.into_iter().zip([Version::V1_0, Version::V0_3]) {
        if version == Some(its_version) || exchange.head.headers.contains_key(name) {
            reply.headers_mut().insert(name, uris.clone());
        }
    }
}

impl<'a> Exchange<'a> {
    async fn admit(self, upload: &mut Upload<impl RequestBody>) -> Result<Caller, Error> {
        let venue = Venue { url: self.site.stated_url(), engine: self.engine };
        let Entry { caller, has_signed } =
            self.site.gate.admit(self.head, self.peer, venue).await?;
        self.report.lock().caller = Some(caller.clone());
        self.site.gate.count(&caller)?;
        if has_signed {
            upload.hold_to_digest(&self.head.headers);
        }
        Ok(caller)
    }

    /// Admits the caller, and only then reads the body.
    async fn receive(self, mut upload: Upload<impl RequestBody>) -> Result<(Caller, Bytes), Error> {
        let caller = self.admit(&mut upload).await?;
        let limits = &self.site.limits;
        let body = upload.read(BodyLimit::of(limits, &caller), limits.body_timeout).await?;
        if !body.is_empty() {
            self.check_media_type()?;
        }
        Ok((caller, body))
    }

    /// A web page can post a form or plain text anywhere without asking, so those are refused. But
    /// `curl -d` calls its JSON a form, and unlike a browser it sends no `Origin`.
    fn check_media_type(self) -> Result<(), Error> {
        let stated = header(self.head, CONTENT_TYPE).unwrap_or_default();
        let essence = duta_types::essence(&stated);
        let is = |known: &str| essence.eq_ignore_ascii_case(known);
        let unlabelled = is("") || is("application/x-www-form-urlencoded");
        if is("application/json")
            || is(rest::A2A_JSON)
            || unlabelled && !self.head.headers.contains_key(ORIGIN)
        {
            return Ok(());
        }
        let message = format!(
            "the Content-Type is {essence:?}; send application/json or application/a2a+json"
        );
        Err(Error::new(ErrorKind::UnsupportedMediaType, message))
    }

    /// The version that the request asks for, if this server speaks it. None stated means 0.3 (§3.6.2).
    fn version(self) -> Result<Version, Error> {
        let stated = stated_version(self.head);
        let version = stated.as_deref().map_or(Ok(Version::V0_3), str::parse).ok();
        version.filter(|version| self.site.versions.contains(version)).ok_or_else(|| {
            let asked = stated.map_or("0.3, which a missing header means,".to_owned(), |text| {
                format!("{text:?}")
            });
            let served: Vec<_> = self
                .site
                .versions
                .iter()
                .map(|version| format!("`A2A-Version: {version}`"))
                .collect();
            let message = format!(
                "A2A version {asked} is not served; send the header {}",
                served.join(" or ")
            );
            Error::new(ErrorKind::VersionNotSupported, message)
        })
    }

    /// For `what` names its version by itself, so that a header may only agree.
    fn check_version(self, version: Version, what: &str) -> Result<(), Error> {
        let why = if stated_version(self.head).is_some() && self.version()? != version {
            format!("send `A2A-Version: {version}` or no such header")
        } else if !self.site.versions.contains(&version) {
            "that version is not served".to_owned()
        } else {
            return Ok(());
        };
        let message = format!("{what} belongs to A2A {version}: {why}");
        Err(Error::new(ErrorKind::VersionNotSupported, message))
    }

    /// The number of the last event that a resuming subscriber has seen.
    pub(crate) fn last_event_id(self) -> Result<Option<u64>, Error> {
        let id = header(self.head, "last-event-id").map(|id| id.parse()).transpose();
        id.map_err(|_| Error::field("Last-Event-ID", "must be the id of one of the task's events"))
    }

    /// Names an extension in the reply, as one that was activated.
    pub(crate) fn activate(self, uri: &str) {
        self.report.lock().activated.push(uri.to_owned());
    }

    fn accepts(self, media_type: &str) -> bool {
        header(self.head, ACCEPT).is_some_and(|accept| accept.contains(media_type))
    }
}

/// The `A2A-Version` header, or else the query parameter.
pub(crate) fn stated_version(head: &Parts) -> Option<Cow<'_, str>> {
    header(head, &VERSION_NAME).or_else(|| {
        let mut pairs = form_urlencoded::parse(head.uri.query()?.as_bytes());
        let pair = pairs
            .find(|(name, value)| name.eq_ignore_ascii_case(VERSION_HEADER) && !value.is_empty());
        pair.map(|(_, value)| value)
    })
}

fn header(head: &Parts, name: impl AsHeaderName) -> Option<Cow<'_, str>> {
    let value = head.headers.get(name).filter(|value| !value.is_empty())?;
    Some(value.to_str().map_or_else(|_| String::from_utf8_lossy(value.as_bytes()), Cow::from))
}

/// The refusal of a 1.0 call that came as 0.3, which is what forgetting the header gives.
fn needs_version_header(what: &str) -> Error {
    let message = format!(
        "{what} belongs to A2A 1.0: add the header `A2A-Version: 1.0`. With none, a call is read as 0.3"
    );
    Error::new(ErrorKind::VersionNotSupported, message)
}
