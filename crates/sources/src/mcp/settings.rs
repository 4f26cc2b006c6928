//! Where an MCP server is, and how it is used.

use std::sync::Arc;
use std::time::Duration;

use duta_net::Connector;
use duta_skills::SourceLimits;
use url::Url;

use crate::credentials::SourceCredentials;
use crate::exec::Program;

/// How long a server may take to answer any request other than a tool's own work.
pub(super) const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

/// How an MCP server is reached.
pub(super) enum McpEndpoint {
    /// A child process, over stdio.
    Command(Program),
    /// Streamable HTTP, or else the older HTTP+SSE.
    Http {
        url: Url,
        /// Sends the requests, through the address guard.
        connector: Connector,
    },
}

/// The resolved settings of one MCP server.
pub(super) struct McpSettings {
    pub(super) endpoint: McpEndpoint,
    pub(super) credentials: Arc<SourceCredentials>,
    /// Whether it keeps state between calls. By default a child does, and so does a server that
    /// gives a session id.
    pub(super) stateful: Option<bool>,
    /// Whether a child that keeps state is started before its context is known.
    pub(super) has_spare: bool,
    /// Its place among its agent's MCP servers, which tells its sessions from theirs in the store.
    pub(super) position: usize,
    pub(super) limits: SourceLimits,
}

impl McpSettings {
    pub(super) fn is_child(&self) -> bool {
        matches!(self.endpoint, McpEndpoint::Command(_))
    }

    /// `text` without the server's address or its credentials, which a server's errors may quote.
    pub(super) fn redact(&self, text: &str) -> String {
        /// A shorter value is too likely to be a word or a number of the text's own.
        const MIN_SECRET: usize = 6;
        let mut secrets: Vec<String> = match &self.endpoint {
            McpEndpoint::Command(program) => program.environment.values().cloned().collect(),
            McpEndpoint::Http { url, .. } => {
                let shared = self.credentials.shared();
                let values = shared.headers.values().filter_map(|value| value.to_str().ok());
                let tokens = values.filter_map(|value| value.split_whitespace().next_back());
                let authority = &url[url::Position::BeforeHost..url::Position::AfterPort];
                let places = [url.as_str(), authority].into_iter().chain(url.password());
                let query = url.query_pairs().map(|(_, value)| value.into_owned());
                tokens.chain(places).map(str::to_owned).chain(query).collect()
            }
        };
        secrets.retain(|secret| secret.len() >= MIN_SECRET);
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        secrets.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "[hidden]"))
    }
}

impl McpEndpoint {
    /// The name that the operator knows the server by. It holds no secret, but is not for callers.
    pub(super) fn name(&self) -> String {
        match self {
            Self::Http { url, .. } => url.origin().ascii_serialization(),
            Self::Command(program) => {
                program.path.file_name().unwrap_or_default().to_string_lossy().into_owned()
            }
        }
    }
}
