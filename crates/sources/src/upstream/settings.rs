//! The resolved settings of an upstream.

use std::sync::Arc;
use std::time::Duration;

use duta_client::ClientBuilder;
use duta_oauth::Delegation;
use duta_trust::secrets::Redactor;
use url::Url;

/// How to reach an upstream.
pub(super) struct UpstreamSettings {
    /// Its address, or its card's.
    pub(super) url: Url,
    /// A client of it, with its credentials.
    pub(super) client: ClientBuilder,
    /// How to call it in each caller's name, if not in Duta's own.
    pub(super) delegation: Option<Arc<Delegation>>,
    /// Hides those credentials in what it says.
    pub(super) redactor: Arc<Redactor>,
    /// The name of the agent that stands in front of it, for the log.
    pub(super) agent: String,
    /// How many agents may have passed a message on before this one.
    pub(super) max_hops: u32,
    /// How long a running task waits for an upstream that cannot be reached.
    pub(super) reconnect_timeout: Duration,
}
