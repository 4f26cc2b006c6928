//! The error of a server that is set up wrongly.

use std::net::SocketAddr;
use std::path::PathBuf;

const WAYS_TO_OPEN: &str = "Either add an API key (`duta key create NAME`, then `[[auth.api_keys]]`) \
    or an issuer (`[[auth.issuers]]`), set `auth.front` if a platform in front signs callers in, \
    or let anyone use the public skills (`--public`, or `public = true` under `[auth]`)";

/// Why a server cannot run as it was set up.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SettingsError {
    /// The server would listen beyond loopback, and nothing says who may call.
    #[error(
        "{0} can be reached from other machines, but no `auth` says who may call. {WAYS_TO_OPEN}, \
         or listen on 127.0.0.1"
    )]
    Exposed(SocketAddr),
    /// The server has a public URL, and nothing says who may call.
    #[error(
        "`public_url` is set, but no `auth` says who may call. {WAYS_TO_OPEN}, or leave it out"
    )]
    Advertised,
    /// This setting would let others in, with nothing said about who may call.
    #[error("{0} lets others in, but no `auth` says who may call. {WAYS_TO_OPEN}, or leave it out")]
    Unguarded(&'static str),
    /// A trusted proxy is neither an IP address nor a CIDR block.
    #[error("the trusted proxy {0:?} must be an IP address or a CIDR block, like \"10.0.0.0/8\"")]
    TrustedProxy(String),
    /// A CORS origin is malformed.
    #[error(
        "the CORS origin {0:?} must be like \"https://app.example.com\", with no path, or \"*\""
    )]
    CorsOrigin(String),
    /// A certificate or its key cannot be used.
    #[error("cannot use {} for TLS: {reason}", path.display())]
    Tls {
        /// The file.
        path: PathBuf,
        /// Why the file cannot be used.
        reason: String,
    },
    /// An extension's URI cannot be used.
    #[error("the extension {0:?} is declared twice, or its URI has a comma or a space")]
    Extension(String),
    /// The public URL is malformed.
    #[error(
        "`public_url` must be like \"https://agents.example.com\", with no user, query or fragment"
    )]
    PublicUrl,
    /// An agent's name cannot be used.
    #[error("an agent cannot be named {name:?}: {reason}")]
    AgentName {
        /// The name.
        name: String,
        /// Why the name cannot be used.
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
    /// `root` names an agent that does not exist.
    #[error("`root` is {0:?}, but there is no such agent")]
    UnknownRoot(String),
    /// No version is served.
    #[error("`versions` must list one or more of \"1.0\", \"1.1\" and \"0.3\"")]
    NoVersions,
    /// An issuer or a workload cannot be used, or two ways to sign in do not go together.
    #[error("{0}")]
    Auth(String),
    /// An API key cannot be used.
    #[error("the API key of {caller:?} cannot be used: {reason}")]
    ApiKey {
        /// The name of the key's holder.
        caller: String,
        /// Why the key cannot be used.
        reason: &'static str,
    },
}
