//! Why a request got no whole answer, and whether the peer can have acted on it.

use std::error::Error;
use std::io::{self, ErrorKind::TimedOut};

use h2::Reason;
use hyper_util::client::legacy;
use url::Url;

use crate::hooks::ServerRefused;

const CA_AS_LEAF: &str = "its certificate is marked as a CA's, which a server's own may not be. Make it \
    again with `openssl req -x509 -addext basicConstraints=critical,CA:FALSE -addext subjectAltName=DNS:HOST`";

/// The TLS alerts with which a server turns down a client's certificate (RFC 8446 §6.2).
const CERTIFICATE_ALERTS: [&str; 8] = [
    "BadCertificate",
    "UnsupportedCertificate",
    "CertificateRevoked",
    "CertificateExpired",
    "CertificateUnknown",
    "CertificateRequired",
    "UnknownCA",
    "DecryptError",
];

pub(crate) type BoxError = Box<dyn Error + Send + Sync>;

/// What kind of thing went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum NetErrorKind {
    /// The address is not HTTP, or is untrusted and is neither public nor allowed.
    Refused,
    /// DNS, the connection or TLS failed.
    Connect,
    /// The request's time ran out.
    Timeout,
    /// The connection broke, or what came over it was not valid.
    Broken,
    /// The body is larger than its limit.
    TooLarge,
    /// A redirect could not be followed.
    Redirect,
}

/// A failed request. Of its URL it shows the origin only, since the rest may hold a secret.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct NetError {
    kind: NetErrorKind,
    message: String,
    may_have_arrived: bool,
    is_bad_server_certificate: bool,
    has_failed_server_check: bool,
    is_client_certificate_refused: bool,
}

/// The resolver's refusal. Its type identifies it under the errors that wrap it.
#[derive(Debug, thiserror::Error)]
#[error("no address is public or allowed")]
pub(crate) struct NoAllowedAddress;

impl NetError {
    /// Its kind.
    pub fn kind(&self) -> NetErrorKind {
        self.kind
    }

    /// Whether the peer can have received the request. If not, it is safe to send again.
    pub fn may_have_arrived(&self) -> bool {
        self.may_have_arrived
    }

    /// Whether the peer's TLS certificate was refused.
    pub fn is_bad_server_certificate(&self) -> bool {
        self.is_bad_server_certificate
    }

    /// Whether a [`ServerCheck`](crate::ServerCheck) refused a certificate that TLS had accepted.
    pub fn has_failed_server_check(&self) -> bool {
        self.has_failed_server_check
    }

    /// Whether the peer refused the client certificate, or the lack of one.
    pub fn is_client_certificate_refused(&self) -> bool {
        self.is_client_certificate_refused
    }

    pub(crate) fn new(kind: NetErrorKind, message: impl Into<String>) -> Self {
        let may_have_arrived = !matches!(kind, NetErrorKind::Refused | NetErrorKind::Connect);
        Self {
            kind,
            message: message.into(),
            may_have_arrived,
            is_bad_server_certificate: false,
            has_failed_server_check: false,
            is_client_certificate_refused: false,
        }
    }

    pub(crate) fn private(url: &Url) -> Self {
        let why = "is not a public address, and is not on the egress allow list";
        Self::new(NetErrorKind::Refused, format!("{} {why}", origin(url)))
    }

    pub(crate) fn from_http(error: &(dyn Error + 'static), url: &Url) -> Self {
        let cause = causes(error).last().unwrap_or(error);
        let origin = origin(url);
        if cause.is::<NoAllowedAddress>() {
            Self::private(url)
        } else if cause.is::<ServerRefused>() {
            let message = format!("{origin} is refused: {cause}");
            Self { has_failed_server_check: true, ..Self::new(NetErrorKind::Connect, message) }
        } else if let Some(alert) = certificate_alert(&cause.to_string()) {
            // In TLS 1.3 this comes after the request has left, but the server has read none of it.
            let message = match alert {
                "CertificateRequired" => format!("{origin} needs a client certificate"),
                _ => format!("{origin} refused the client certificate (TLS alert {alert})"),
            };
            Self {
                is_client_certificate_refused: true,
                ..Self::new(NetErrorKind::Connect, message)
            }
        } else if error.downcast_ref().is_some_and(legacy::Error::is_connect) {
            Self::cannot_connect(cause, url)
        } else if cause.downcast_ref().is_some_and(|it: &io::Error| it.kind() == TimedOut) {
            Self::timeout(url)
        } else {
            Self::new(NetErrorKind::Broken, format!("the reply from {origin} broke off: {cause}"))
        }
    }

    pub(crate) fn cannot_connect(cause: &dyn Error, url: &Url) -> Self {
        // The TLS library's error is inside an `io::Error` that hides it, so its message is matched.
        let cause = cause.to_string();
        let why = match &*cause {
            cause if cause.contains("CaUsedAsEndEntity") => CA_AS_LEAF,
            cause if cause.contains("InvalidContentType") => "it does not speak TLS; try http://",
            cause => cause,
        };
        let message = format!("cannot connect to {}: {why}", origin(url));
        Self {
            is_bad_server_certificate: cause.starts_with("invalid peer certificate"),
            ..Self::new(NetErrorKind::Connect, message)
        }
    }

    pub(crate) fn timeout(url: &Url) -> Self {
        Self::new(NetErrorKind::Timeout, format!("{} did not answer in time", origin(url)))
    }

    /// Says that a proxy was used, and not which, since callers may read this.
    pub(crate) fn through_proxy(self) -> Self {
        match self.kind {
            NetErrorKind::Connect => {
                Self { message: format!("{self} (through the proxy)"), ..self }
            }
            _ => self,
        }
    }

    /// The peer that redirected has seen the request, whatever became of the next hop.
    pub(crate) fn after_redirect(self) -> Self {
        Self { message: format!("after a redirect, {self}"), may_have_arrived: true, ..self }
    }
}

/// Whether an HTTP/2 peer has said that it did not act on the request (RFC 9113 §8.7).
pub(crate) fn is_unprocessed(error: &(dyn Error + 'static)) -> bool {
    causes(error).filter_map(<dyn Error>::downcast_ref).any(|error: &h2::Error| {
        let reason = if error.is_go_away() { Reason::NO_ERROR } else { Reason::REFUSED_STREAM };
        error.is_remote() && error.reason() == Some(reason)
    })
}

fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}

fn certificate_alert(cause: &str) -> Option<&'static str> {
    let (_, alert) = cause.split_once("received fatal alert: ")?;
    CERTIFICATE_ALERTS.into_iter().find(|known| *known == alert)
}

pub(crate) fn origin(url: &Url) -> String {
    url.origin().ascii_serialization()
}
