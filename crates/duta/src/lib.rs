//! Publish and call A2A (Agent2Agent) agents that are durable and secure by default.
//!
//! An agent made of functions, whose schemas come from their arguments:
//!
//! ```no_run
//! use duta::{Server, Skills};
//!
//! #[derive(serde::Deserialize, schemars::JsonSchema)]
//! struct Parcel {
//!     weight_kg: f64,
//! }
//!
//! # async fn example() -> Result<(), duta::ServerError> {
//! let agent = Skills::new("Freight desk", "Quotes freight.")
//!     .read_only("quote", "Price a parcel", async |parcel: Parcel| Ok(parcel.weight_kg * 4.5));
//! Server::new(agent).listen("127.0.0.1:9000").await
//! # }
//! ```
//!
//! | To | Start at |
//! | --- | --- |
//! | Publish functions | [`Skills`] |
//! | Publish an API, an MCP server, a command or another agent, alone or beside functions | [`Publisher`] |
//! | Serve a `duta.toml` | [`ConfigFile`] |
//! | Test an agent with no server | [`testing`] |
//! | Read messages yourself, stream, or ask questions | [`Agent`] |
//! | Say who may call | [`Auth`], [`Issuer`], [`Policy`] |
//! | Mount agents in an axum application | [`Server::service`] |
//! | Extend the protocol | [`Extension`] |
//! | Call an agent | [`Client`] |
//!
//! Every feature is on by default. To build less, set `default-features = false` and name some:
//!
//! | Feature | Gives |
//! | --- | --- |
//! | `client` | [`Client`], with no server or database |
//! | `server` | [`Server`], [`Skills`], [`Publisher`] and [`testing`], on SQLite or in memory |
//! | `postgres` | [`Server::database`] |
//! | `payments` | [`x402`] and [`ap2`] |
//! | `openapi`, `exec`, `upstream` | [`OpenApi`], [`Exec`] and [`Upstream`] |
//! | `mcp` | [`Mcp`], and the `/mcp` endpoint of each agent |
//! | `config` | [`ConfigFile`]. It turns on every feature but `client` |

#[cfg(feature = "client")]
pub use duta_client::WorkloadProof;
#[cfg(feature = "client")]
pub use duta_client::{
    Client, ClientBuilder, ClientError, ClientErrorKind, Events, Notification, OAuth, WebhookError,
    WebhookReceiver,
};
#[cfg(feature = "config")]
pub use duta_config::{ConfigError, ConfigFile};
#[cfg(feature = "server")]
pub use duta_engine::{
    Agent, ArtifactWriter, Caller, Failure, Hints, Incoming, Listing, Outcome, Plan, Policy,
    Profile, Released, SkillProfile, TaskLimits, Turn,
};
pub use duta_net::{EgressRule, EgressRuleError};
#[cfg(feature = "payments")]
pub use duta_pay::{PayError, ap2, x402};
#[cfg(feature = "server")]
pub use duta_runtime::{BoundServer, Server, ServerError};
#[cfg(feature = "server")]
pub use duta_server::{
    ApiKey, Auth, Body, Extension, HostCaller, Issuer, Rate, RateError, RequestLimits, Service,
    SettingsError, Signer, Tls, TrustDomain,
};
#[cfg(feature = "server")]
pub use duta_skills::publish::{Access, PublishError, Publisher, SkillSettings, SourceAgent};
#[cfg(feature = "server")]
pub use duta_skills::redaction::redact;
#[cfg(feature = "server")]
pub use duta_skills::{LinkError, Skill, Skills, SourceError, SourceLimits};
#[cfg(any(feature = "exec", feature = "openapi", feature = "upstream"))]
pub use duta_sources::CallerCredential;
#[cfg(feature = "exec")]
pub use duta_sources::Exec;
#[cfg(feature = "mcp")]
pub use duta_sources::Mcp;
#[cfg(feature = "openapi")]
pub use duta_sources::OpenApi;
#[cfg(feature = "upstream")]
pub use duta_sources::Upstream;
#[cfg(any(feature = "mcp", feature = "openapi", feature = "upstream"))]
pub use duta_sources::{ClientCredential, SourceOAuth};
#[cfg(feature = "server")]
pub use duta_store::OpenError;
#[cfg(feature = "postgres")]
pub use duta_store::{DatabaseUrl, DatabaseUrlError};
#[cfg(all(feature = "server", not(feature = "client")))]
pub use duta_trust::wimse::WorkloadProof;
#[cfg(feature = "server")]
pub use duta_trust::{CallExpression, KeyringError, Rule, RuleError};

/// Runs an [`Agent`] in a unit test, with no port and no file.
///
/// ```
/// use duta::Skills;
/// use duta::testing::TestAgent;
///
/// # #[tokio::main]
/// # async fn main() {
/// let skills = Skills::new("Sums", "").read_only("double", "Doubles", async |n: u32| Ok(n * 2));
/// let agent = TestAgent::start(skills).await;
/// assert_eq!(agent.send("double value=21").await.text(), "42");
/// # }
/// ```
#[cfg(feature = "server")]
pub mod testing {
    pub use duta_runtime::testing::TestAgent;
}

/// The protocol's data model. An empty string stands for an unset one, as in its proto.
pub mod types {
    pub use duta_types::{
        AgentCapabilities, AgentCard, AgentCardSignature, AgentExtension, AgentInterface,
        AgentProvider, AgentSkill, ApiKeySecurityScheme, Artifact, AuthenticationInfo, Binding,
        Budget, CancelTaskRequest, Content, Error, ErrorKind, Generation, GetTaskRequest,
        HttpAuthSecurityScheme, Json, JsonError, ListTaskPushNotificationConfigsRequest,
        ListTaskPushNotificationConfigsResponse, ListTasksRequest, ListTasksResponse, Message,
        Metadata, Money, MutualTlsSecurityScheme, OAuth2SecurityScheme, OAuthFlow, OAuthFlows,
        OpenIdConnectSecurityScheme, Part, Role, SecurityRequirement, SecurityScheme,
        SendMessageConfiguration, SendMessageRequest, SendMessageResponse, StreamError,
        StreamResponse, StringList, SubscribeToTaskRequest, Task, TaskArtifactUpdateEvent,
        TaskMessageUpdateEvent, TaskPushNotificationConfig, TaskState, TaskStatus,
        TaskStatusUpdateEvent, TimelineEntry, Timestamp, Version,
    };
}

/// Has the manual's Rust compiled.
#[cfg(doctest)]
#[doc = include_str!("../../../README.md")]
#[doc = include_str!("../../../docs/guides/write-in-rust.md")]
struct Manual;
