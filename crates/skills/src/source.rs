//! The trait that each source of skills implements, and what passes across it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use duta_engine::overload::{FairQueue, Share, SourceRoute};
use duta_engine::{AnyAgent, Caller, Owner, Profile};
use duta_net::{Connector, Egress, EgressRule};
use duta_trust::secrets::Redactor;
use futures_util::future::BoxFuture;
use futures_util::stream::{self, BoxStream, StreamExt};
use tokio::sync::watch;

use crate::Skill;
use crate::redaction::redact;

/// Where skills come from: an API, an MCP server, a command, another agent, or Rust functions.
///
/// A source only describes what it has. What is published, and to whom, is decided in
/// [`publish`](crate::publish) for all sources alike.
pub trait Source: Send + Sync + 'static {
    /// The name of this kind of source, such as `openapi`.
    fn kind(&self) -> &'static str;

    /// Reads or starts the source, and returns its skills and their later changes.
    fn load<'a>(
        &'a self,
        context: &'a LoadContext,
    ) -> BoxFuture<'a, Result<LoadedSource, SourceError>>;

    /// The change that gives this source's credentials to one that is `loaded`, and differs from it in
    /// nothing else. With `None`, the source must be loaded anew.
    fn renew_credentials(
        &self,
        _loaded: &SkillCatalog,
        _context: &LoadContext,
    ) -> Result<Option<CredentialRenewal>, SourceError> {
        Ok(None)
    }
}

/// A change of a source's credentials that has been checked, so that making it cannot fail.
pub type CredentialRenewal = Box<dyn FnOnce() + Send>;

/// The part of a source that knows which callers have a credential there.
pub trait CallerCheck: Send + Sync {
    /// The error tells `caller` why the source cannot be called for it.
    fn check(&self, caller: &Caller) -> Result<(), String>;

    /// Whether a call may have to wait for its credential, and so needs [`CallContext::deferred`](crate::CallContext::deferred).
    fn may_defer(&self) -> bool;

    /// Takes away the credentials of these callers, by the names under which they were listed.
    fn remove_callers(&self, names: &[String]);
}

/// A source that has been loaded.
pub struct LoadedSource {
    /// What the source offers now.
    pub catalog: SkillCatalog,
    /// Yields a whole new catalog each time that the skills change. `None` if they never do.
    pub updates: Option<BoxStream<'static, SkillCatalog>>,
}

/// What a source offers at one moment, before any publishing policy is applied.
#[derive(Clone)]
pub struct SkillCatalog {
    /// What an agent with only this source would say of itself.
    pub profile: Profile,
    /// The skills, each with the policy that the source itself would give it.
    pub skills: Vec<Skill>,
    /// The agent that gets each message which calls none of the published skills. It has its own
    /// policy, and must set a bookmark on each task that it leaves waiting.
    pub upstream: Option<AnyAgent>,
    /// The ids that the source cannot offer, each with the reason.
    pub omitted: Vec<(String, String)>,
    /// What the operator should know, although the source loaded.
    pub warnings: Vec<String>,
    /// The address that calls go to, if it came from a document and not from the operator.
    pub stated_address: Option<String>,
    /// Whether calls carry a credential of the operator's. If so, callers must sign in by default.
    pub has_credentials: bool,
    /// Set if each caller has a credential of its own.
    pub caller_check: Option<Arc<dyn CallerCheck>>,
    /// The bulkhead that the calls of all its skills go through.
    pub route: Option<SourceRoute>,
    /// Whether a skill with effects is published without being named.
    pub allows_writes: bool,
    /// Which of the skills the operator wants.
    pub filter: SkillFilter,
    /// Tells this source from the agent's others across restarts. It is set only if skills can appear
    /// that the operator has not listed, as in a document or on a server.
    pub origin: Option<String>,
    /// Whether the source has yet to answer, and so may have skills that are not known.
    pub is_pending: bool,
    /// Hides the source's secrets.
    pub redactor: Option<Arc<Redactor>>,
}

/// A source's `include` and `exclude`. Each entry is an exact id or a selector.
#[derive(Clone, Debug, Default)]
pub struct SkillFilter {
    /// If this is set, no other skill is published.
    pub include: Option<Vec<String>>,
    /// These are never published.
    pub exclude: Vec<String>,
}

/// What the sources of one server share while they load.
#[derive(Clone)]
pub struct LoadContext {
    /// The way out to the network, with its address guard.
    pub connector: Connector,
    /// The private addresses that the guard allows, for a source that makes its own connector.
    pub egress_allow: Vec<EgressRule>,
    /// The limits on each source.
    pub limits: SourceLimits,
    /// Bounds how many commands run at once.
    pub command_slots: FairQueue<Owner>,
    /// The environment variables and files that the configuration has read. Their names reveal secrets.
    pub variables: Arc<BTreeMap<String, String>>,
    /// Whether the skills will only be listed. A source that does not answer is then an error, and
    /// nothing is started ahead of a call.
    pub is_dry_run: bool,
    /// Its number among the agent's sources of the same kind, from 0. MCP stores its sessions under this.
    pub position: usize,
    /// Shows that a slow step is under way, until the value that it returns is dropped.
    pub show_progress: fn(String) -> Box<dyn Send>,
}

/// The limits on sources. Each has the name and the default that it has in `duta.toml`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SourceLimits {
    /// The bytes of a reply from an API, an MCP server or an upstream, decompressed. By default 32 MiB.
    pub max_reply: usize,
    /// The bytes of an OpenAPI document's files together. By default 64 MiB.
    pub max_document: usize,
    /// How long a job that an API has accepted is followed. By default 1 day.
    pub job_timeout: Duration,
    /// The commands that run at once. By default 64.
    pub max_commands: usize,
    /// The sessions or processes of one stateful MCP server. By default 32.
    pub max_sessions: usize,
    /// How long such a session is kept while it is unused. By default 15 minutes.
    pub session_timeout: Duration,
    /// How long a running task waits for an upstream that has gone away. By default 15 seconds.
    pub reconnect_timeout: Duration,
    /// How many agents may have passed a message on before an upstream gets it. By default 8.
    pub max_delegation_depth: usize,
}

/// Why a source could not be loaded. The text holds none of the source's secrets.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SourceError {
    /// One of the source's settings is wrong, or names a file that cannot be used.
    #[error("{0}")]
    Setting(String),
    /// A header cannot be sent.
    #[error("the header {name:?} {reason}")]
    Header {
        /// The caller whose own header it is, if it is not the source's.
        caller: Option<String>,
        /// The header's name.
        name: String,
        /// What is wrong with the header.
        reason: &'static str,
    },
    /// The source's document cannot be read or used.
    #[error("{0}")]
    Document(String),
    /// The source did not answer as it should, or its program is not there.
    #[error("{0}")]
    Unavailable(String),
}

impl SkillCatalog {
    /// The catalog of a source that has no credentials, and whose writes are withheld.
    pub fn new(profile: Profile, skills: Vec<Skill>) -> Self {
        Self {
            profile,
            skills,
            upstream: None,
            omitted: Vec::new(),
            warnings: Vec::new(),
            stated_address: None,
            has_credentials: false,
            caller_check: None,
            route: None,
            allows_writes: false,
            filter: SkillFilter::default(),
            origin: None,
            is_pending: false,
            redactor: None,
        }
    }

    /// The catalog of a source that has yet to answer.
    pub fn pending() -> Self {
        Self { is_pending: true, ..Self::new(Profile::new("", ""), Vec::new()) }
    }
}

impl LoadedSource {
    /// A source whose catalog is what `current` returns, now and after each of the `changes`. The
    /// `warning` is given only once.
    pub fn following(
        changes: watch::Receiver<()>,
        warning: Option<String>,
        current: impl Fn() -> SkillCatalog + Send + 'static,
    ) -> Self {
        let catalog = SkillCatalog { warnings: warning.into_iter().collect(), ..current() };
        let changes = stream::unfold(changes, |mut changes| async move {
            changes.changed().await.ok().map(|()| ((), changes))
        });
        Self { catalog, updates: Some(changes.map(move |()| current()).boxed()) }
    }
}

/// A source whose skills never change.
impl From<SkillCatalog> for LoadedSource {
    fn from(catalog: SkillCatalog) -> Self {
        Self { catalog, updates: None }
    }
}

/// What tells the source of this `kind` and [position](LoadContext::position) from its agent's others.
pub fn source_name(kind: &str, position: usize) -> Arc<str> {
    match position {
        0 => kind.into(),
        earlier => format!("{kind}-{}", earlier + 1).into(),
    }
}

impl LoadContext {
    /// A context for serving, which shows no progress.
    pub fn new(limits: SourceLimits, egress_allow: Vec<EgressRule>) -> Result<Self, SourceError> {
        let connector = Connector::new(Egress::new(egress_allow.iter().cloned()));
        Ok(Self {
            connector: connector.map_err(|error| SourceError::Setting(error.to_string()))?,
            egress_allow,
            command_slots: FairQueue::new(limits.max_commands, Share::AllIfAlone),
            limits,
            variables: Arc::default(),
            is_dry_run: false,
            position: 0,
            show_progress: |_| Box::new(()),
        })
    }
}

impl Default for SourceLimits {
    fn default() -> Self {
        Self {
            max_reply: 32 << 20,
            max_document: 64 << 20,
            job_timeout: Duration::from_hours(24),
            max_commands: 64,
            max_sessions: 32,
            session_timeout: Duration::from_mins(15),
            reconnect_timeout: Duration::from_secs(15),
            max_delegation_depth: 8,
        }
    }
}

impl SourceError {
    /// The error without any secret that its text may quote.
    pub(crate) fn redacted(self) -> Self {
        match self {
            Self::Setting(text) => Self::Setting(redact(text)),
            Self::Document(text) => Self::Document(redact(text)),
            Self::Unavailable(text) => Self::Unavailable(redact(text)),
            header @ Self::Header { .. } => header,
        }
    }
}
