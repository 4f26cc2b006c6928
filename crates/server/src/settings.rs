//! What an operator decides about a server, and what can be wrong with it.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use duta_types::Version;

use crate::{Auth, Rate, Tls};

/// How a server presents its agents, and to whom.
#[derive(Clone, Debug)]
pub struct Settings {
    /// What cards advertise. By default, the address that is listened on.
    pub public_url: Option<String>,
    /// The versions of the protocol that are served.
    pub versions: Vec<Version>,
    /// The agent at `/`. A lone agent is there by default.
    pub root: Option<String>,
    /// Who may call.
    pub auth: Auth,
    /// Bounds on requests.
    pub limits: RequestLimits,
    /// Whether callers may register webhooks.
    pub webhooks: bool,
    /// With these files, the listener speaks TLS.
    pub tls: Option<Tls>,
    /// The addresses and CIDR blocks whose forwarding headers are believed.
    pub trusted_proxies: Vec<String>,
    /// The origins of the web pages that may call, or `*`.
    pub cors_origins: Vec<String>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            public_url: None,
            versions: vec![Version::V1_0, Version::V0_3],
            root: None,
            auth: Auth::default(),
            limits: RequestLimits::default(),
            webhooks: true,
            tls: None,
            trusted_proxies: Vec::new(),
            cors_origins: Vec::new(),
        }
    }
}

/// Bounds on requests. Each field is named for its key under `[limits]`, which refusals quote.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RequestLimits {
    /// Bytes in a request's body.
    pub max_body: usize,
    /// The same, for an anonymous caller.
    pub max_anonymous_body: usize,
    /// How long a request's headers may take to arrive.
    pub header_timeout: Duration,
    /// How long its body may take.
    pub body_timeout: Duration,
    /// How long a call to an MCP tool waits for its result, before it says how to get that later.
    pub tool_wait: Duration,
    /// Anonymous calls from one address.
    pub per_ip: Vec<Rate>,
    /// Calls from one signed-in caller.
    pub per_caller: Vec<Rate>,
    /// Bad credentials from one address. Past this, none from there is even looked at.
    pub failed_sign_ins: Vec<Rate>,
    /// How long an issuer's keys serve after they were last fetched.
    pub max_key_age: Duration,
    /// The agents that a token may name as acting for its subject.
    pub max_delegation_depth: usize,
}

impl Default for RequestLimits {
    fn default() -> Self {
        let minute = Duration::from_secs(60);
        Self {
            max_body: 10 << 20,
            max_anonymous_body: 256 << 10,
            header_timeout: Duration::from_secs(10),
            body_timeout: minute,
            // Within the 60 s after which the official TypeScript client gives up.
            tool_wait: Duration::from_secs(45),
            per_ip: vec![Rate::new(120, minute)],
            per_caller: Vec::new(),
            failed_sign_ins: vec![Rate::new(30, minute)],
            max_key_age: minute * 60,
            max_delegation_depth: 8,
        }
    }
}

const WAYS_TO_OPEN: &str = "Either add an API key (`duta key create NAME`, then `[[auth.api_keys]]`) \
    or an issuer (`[[auth.issuers]]`), set `auth.front` if a platform in front signs callers in, \
    or let anyone use the public skills (`--public`, or `public = true` under `[auth]`)";

/// Why a server cannot run as it was set up.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SettingsError {
    /// It would listen beyond loopback with nothing said about who may call.
    #[error(
        "{0} can be reached from other machines, but no `auth` says who may call. {WAYS_TO_OPEN}, \
         or listen on 127.0.0.1"
    )]
    Exposed(SocketAddr),
    /// It has a public URL, with nothing said about who may call.
    #[error(
        "`public_url` is set, but no `auth` says who may call. {WAYS_TO_OPEN}, or leave it out"
    )]
    Advertised,
    /// This setting would let others in, with nothing said about who may call.
    #[error("{0} lets others in, but no `auth` says who may call. {WAYS_TO_OPEN}, or leave it out")]
    Unguarded(&'static str),
    /// A trusted proxy is no address.
    #[error("the trusted proxy {0:?} must be an IP address or a CIDR block, like \"10.0.0.0/8\"")]
    TrustedProxy(String),
    /// A CORS origin is not one.
    #[error(
        "the CORS origin {0:?} must be like \"https://app.example.com\", with no path, or \"*\""
    )]
    CorsOrigin(String),
    /// A certificate or its key cannot be used.
    #[error("cannot use {} for TLS: {reason}", path.display())]
    Tls {
        /// The file.
        path: PathBuf,
        /// Why not.
        reason: String,
    },
    /// An extension's URI cannot be used.
    #[error("the extension {0:?} is declared twice, or its URI has a comma or a space")]
    Extension(String),
    /// The public URL is not one.
    #[error(
        "`public_url` must be like \"https://agents.example.com\", with no user, query or fragment"
    )]
    PublicUrl,
    /// An agent's name cannot be used.
    #[error("an agent cannot be named {name:?}: {reason}")]
    AgentName {
        /// The name.
        name: String,
        /// Why not.
        reason: &'static str,
    },
    /// Two of an agent's skills have one id.
    #[error("the agent {agent:?} has two skills with the id {skill:?}")]
    DuplicateSkill {
        /// The agent.
        agent: String,
        /// The id.
        skill: String,
    },
    /// The root is none of the agents.
    #[error("`root` is {0:?}, but there is no such agent")]
    UnknownRoot(String),
    /// No version is served.
    #[error("`versions` must list \"1.0\", \"0.3\" or both")]
    NoVersions,
    /// An issuer or a workload cannot be used, or two ways to sign in do not go together.
    #[error("{0}")]
    Auth(String),
    /// An API key cannot be used.
    #[error("the API key of {caller:?} cannot be used: {reason}")]
    ApiKey {
        /// Whose it is.
        caller: String,
        /// Why not.
        reason: &'static str,
    },
}
