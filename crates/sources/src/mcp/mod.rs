//! The `mcp` source: the tools of an MCP server as skills.
//!
//! One connection lists the tools, and carries the calls of a server that keeps no state. A server
//! that may keep state gets a further connection, or process, for each caller and context.

mod call;
mod connection;
mod content;
mod context;
mod error;
mod eviction;
mod http_client;
mod inbox;
mod message;
mod remote_task;
mod request;
mod session_record;
mod sessions;
mod source;
mod spare;
mod sse;
mod stdio;
mod step;
mod streamable_http;
mod tool;
mod tool_list;
mod trace;

use std::sync::Arc;
use std::time::Duration;

use duta_client::oauth::Tokens;
use duta_net::Connector;
use duta_skills::{SkillCatalog, SourceLimits};
use futures_util::future::OptionFuture;
use http::HeaderMap;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;
use url::Url;

use crate::exec::Program;
use error::McpError;
use sessions::SessionPool;
pub use source::Mcp;
use spare::SpareProcess;
use tool_list::ToolLister;

/// How long a server may take to answer any request other than a tool's own work.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

/// How an MCP server is reached.
enum McpEndpoint {
    /// A child process, over stdio.
    Command(Program),
    /// Streamable HTTP, or else the older HTTP+SSE.
    Http {
        url: Url,
        /// Sent with each request.
        headers: HeaderMap,
        /// The source of the `Authorization` header, if OAuth is set up.
        tokens: Option<Arc<Tokens>>,
        /// Sends the requests, through the address guard.
        connector: Connector,
    },
}

/// The resolved settings of one MCP server.
struct McpSettings {
    endpoint: McpEndpoint,
    /// Whether it keeps state between calls. By default a child does, and so does a server that
    /// gives a session id.
    stateful: Option<bool>,
    /// Whether a child that keeps state is started before its context is known.
    has_spare: bool,
    /// Its place among its agent's MCP servers, which tells its sessions from theirs in the store.
    position: usize,
    limits: SourceLimits,
}

/// A server, which is kept running or connected for as long as this or one of its skills lives.
struct McpServer {
    lister: Arc<ToolLister>,
    sessions: Arc<SessionPool>,
    spare: Option<Arc<SpareProcess>>,
    _maintenance: AbortOnDropHandle<()>,
}

impl McpServer {
    /// Starts to connect, and goes on trying until it can.
    fn start(settings: McpSettings) -> Arc<Self> {
        let sessions = Arc::new(SessionPool::new(settings.limits.clone()));
        let has_spare = settings.has_spare
            && settings.stateful != Some(false)
            && matches!(settings.endpoint, McpEndpoint::Command(_));
        let lister = Arc::new(ToolLister::new(settings));
        let spare = has_spare.then(|| Arc::new(SpareProcess::new(Arc::clone(&lister))));
        let maintenance = tokio::spawn({
            let (lister, sessions, spare) =
                (Arc::clone(&lister), Arc::clone(&sessions), spare.clone());
            async move {
                let spare = OptionFuture::from(spare.as_deref().map(SpareProcess::maintain));
                tokio::join!(lister.maintain(), sessions.sweep(), spare);
            }
        });
        Arc::new(Self {
            lister,
            sessions,
            spare,
            _maintenance: AbortOnDropHandle::new(maintenance),
        })
    }

    /// What the operator knows it by. This holds no secret, but is not for callers.
    fn name(&self) -> String {
        self.lister.settings.endpoint.name()
    }

    /// Waits for the outcome of the present try to list its tools.
    async fn ready(&self) -> Result<(), McpError> {
        self.lister.settled().await.map(drop)
    }

    /// Waits until a first call would not have to wait for a process.
    async fn warm_up(&self) {
        if let Some(spare) = &self.spare
            && let Ok(listing) = self.lister.settled().await
        {
            spare.replenish(listing.handshake()).await;
        }
    }

    /// A receiver that changes each time that the tools do.
    fn changes(&self) -> watch::Receiver<()> {
        self.lister.changes.subscribe()
    }

    /// The tools that it last listed, with `prefix` before each id. `None` until it has.
    fn tools(self: &Arc<Self>, prefix: &str) -> Option<SkillCatalog> {
        let listing = self.lister.listing()?;
        Some(tool::catalog(self, &listing, prefix))
    }
}

impl McpEndpoint {
    fn name(&self) -> String {
        match self {
            Self::Http { url, .. } => url.origin().ascii_serialization(),
            Self::Command(program) => {
                program.path.file_name().unwrap_or_default().to_string_lossy().into_owned()
            }
        }
    }

    /// `text` without this address or its credentials, which a server's errors may quote.
    fn redact(&self, text: &str) -> String {
        /// A shorter value is too likely to be a word or a number of the text's own.
        const MIN_SECRET: usize = 6;
        let mut secrets: Vec<String> = match self {
            Self::Command(program) => program.environment.values().cloned().collect(),
            Self::Http { url, headers, .. } => {
                let values = headers.values().filter_map(|value| value.to_str().ok());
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
