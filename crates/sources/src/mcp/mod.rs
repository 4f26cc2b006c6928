//! The `mcp` source: the tools of an MCP server as skills.
//!
//! One connection lists the tools, and carries the calls of a server that keeps no state. A server
//! that may keep state gets a further connection, or process, for each caller and context.

mod call;
mod catalogue;
mod connection;
mod content;
mod context;
mod eviction;
mod fault;
mod flight;
mod http;
mod inbox;
mod message;
mod record;
mod sessions;
mod spare;
mod sse;
mod stdio;
mod step;
mod task;
mod tool;
mod trace;
mod web;

use std::sync::Arc;
use std::time::Duration;

use ::http::HeaderMap;
use duta_engine::Profile;
use duta_net::Connector;
use duta_oauth::TokenSource;
use futures_util::future::OptionFuture;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;
use url::Url;

use crate::Skill;
use crate::exec::Program;
use catalogue::Catalogue;
pub use fault::Fault;
use sessions::Sessions;
use spare::Spare;

/// How long a server may take over anything but a tool's own work.
const PATIENCE: Duration = Duration::from_secs(30);

/// Where a server is.
pub enum Endpoint {
    /// A child process, over stdio.
    Command(Program),
    /// Streamable HTTP, or else the older HTTP+SSE.
    Http {
        /// Its address.
        url: Url,
        /// Sent with each request.
        headers: HeaderMap,
        /// For `Authorization`.
        tokens: Option<Arc<TokenSource>>,
        /// The way there.
        connector: Connector,
    },
}

/// What a server may take of Duta.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The bytes that it may send in reply to one request.
    pub max_reply: usize,
    /// How many contexts have a session at once.
    pub max_sessions: usize,
    /// How long an unused session is kept.
    pub session_timeout: Duration,
}

/// How to use a server.
pub struct Settings {
    /// Where it is.
    pub endpoint: Endpoint,
    /// Whether it keeps state between calls. By default a child does, and so does a server that
    /// gives a session id.
    pub stateful: Option<bool>,
    /// Whether a child that keeps state is started before its context is known.
    pub has_spare: bool,
    /// Its place among its agent's MCP servers, which tells its sessions from theirs in the store.
    pub position: usize,
    /// Its limits.
    pub limits: Limits,
}

/// A server, which is kept running or connected for as long as this or one of its skills lives.
pub struct Server {
    catalogue: Arc<Catalogue>,
    sessions: Arc<Sessions>,
    spare: Option<Arc<Spare>>,
    _upkeep: AbortOnDropHandle<()>,
}

/// What a server offers at present.
pub struct Tools {
    /// What it says of itself.
    pub profile: Profile,
    /// A skill for each tool.
    pub skills: Vec<Skill>,
    /// The ids of the tools that cannot be skills, and why.
    pub omitted: Vec<(String, String)>,
}

impl Server {
    /// Starts to connect, and goes on trying until it can.
    pub fn start(settings: Settings) -> Arc<Self> {
        let sessions = Arc::new(Sessions::new(settings.limits));
        let has_spare = settings.has_spare
            && settings.stateful != Some(false)
            && matches!(settings.endpoint, Endpoint::Command(_));
        let catalogue = Arc::new(Catalogue::new(settings));
        let spare = has_spare.then(|| Arc::new(Spare::new(Arc::clone(&catalogue))));
        let kept = (Arc::clone(&catalogue), Arc::clone(&sessions), spare.clone());
        let upkeep = tokio::spawn(async move {
            let spare = OptionFuture::from(kept.2.as_deref().map(Spare::keep_up));
            tokio::join!(kept.0.keep_up(), kept.1.sweep(), spare);
        });
        Arc::new(Self { catalogue, sessions, spare, _upkeep: AbortOnDropHandle::new(upkeep) })
    }

    /// What the operator knows it by. This holds no secret, but is not for callers.
    pub fn name(&self) -> String {
        self.catalogue.settings.endpoint.name()
    }

    /// Waits for the outcome of the present try to list its tools.
    pub async fn ready(&self) -> Result<(), Fault> {
        self.catalogue.settled().await.map(drop)
    }

    /// Waits until a first call would not have to wait for a process.
    pub async fn warm_up(&self) {
        if let Some(spare) = &self.spare
            && let Ok(listing) = self.catalogue.settled().await
        {
            spare.replenish(listing.handshake()).await;
        }
    }

    /// Marks each change of its tools after this call.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.catalogue.changes.subscribe()
    }

    /// The tools that it last listed, with `prefix` before each id. `None` until it has.
    pub fn tools(self: &Arc<Self>, prefix: &str) -> Option<Tools> {
        let listing = self.catalogue.listing()?;
        Some(tool::offer(self, &listing, prefix))
    }
}

impl Endpoint {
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
