//! The resolved settings of an upstream.

use std::sync::Arc;
use std::time::Duration;

use duta_client::ClientBuilder;
use duta_engine::overload::SourceRoute;
use duta_trust::secrets::Redactor;
use url::Url;

use crate::credentials::SourceCredentials;

/// How to reach an upstream.
pub(super) struct UpstreamSettings {
    /// Its address, or its card's.
    pub(super) url: Url,
    /// A client of it, with the credentials that its card is read with.
    pub(super) client: ClientBuilder,
    /// What each caller's requests carry.
    pub(super) credentials: Arc<SourceCredentials>,
    /// Hides those credentials in what it says.
    pub(super) redactor: Arc<Redactor>,
    /// The name of the agent that stands in front of it, for the log.
    pub(super) agent: String,
    /// How many agents may have passed a message on before this one.
    pub(super) max_hops: u32,
    /// How long a running task waits for an upstream that cannot be reached.
    pub(super) reconnect_timeout: Duration,
    pub(super) route: SourceRoute,
}
