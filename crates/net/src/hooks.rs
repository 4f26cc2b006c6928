//! What a connector can be told to do beyond TLS and HTTP: check a server, and sign a request.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use http::{HeaderMap, Method};
use tokio_rustls::rustls::pki_types::CertificateDer;
use url::Url;

/// How long connections to a checked host are used for new requests. Each new one is checked again.
pub(crate) const CHECKED_FOR: Duration = Duration::from_secs(60);

/// Decides whether a server may be sent anything, once TLS has accepted its certificate.
pub trait ServerCheck: fmt::Debug + Send + Sync {
    /// `chain` is what the server at `port` presented, with its own certificate first. It is never empty.
    fn check<'a>(
        &'a self,
        port: u16,
        chain: &'a [CertificateDer<'static>],
    ) -> BoxFuture<'a, Result<(), String>>;
}

/// A host that is held to a [`ServerCheck`] on all of its ports.
#[derive(Clone, Debug)]
pub(crate) struct CheckedHost {
    pub(crate) host: String,
    pub(crate) check: Arc<dyn ServerCheck>,
}

impl CheckedHost {
    pub(crate) fn is(&self, host: &str) -> bool {
        host.trim_end_matches('.').eq_ignore_ascii_case(self.host.trim_end_matches('.'))
    }
}

/// A [`ServerCheck`]'s refusal. Its type identifies it under the errors that wrap it.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct ServerRefused(pub(crate) String);

type SignFn = dyn Fn(&Method, &Url, &[u8], &mut HeaderMap) -> Result<(), String> + Send + Sync;

/// Adds a proof to each request, given its method, URL and body.
#[derive(Clone)]
pub(crate) struct RequestSigner(pub(crate) Arc<SignFn>);

impl fmt::Debug for RequestSigner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("RequestSigner")
    }
}
