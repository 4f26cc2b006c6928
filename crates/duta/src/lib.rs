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
//! | Read messages yourself, stream, or ask questions | [`Agent`] |
//! | Say who may call | [`Auth`], [`Issuer`], [`Policy`] |
//! | Mount agents in an axum application | [`Server::service`] |
//! | Extend the protocol | [`Extension`] |
//! | Call an agent | [`Client`] |
//!
//! The features `client`, `server` and `payments` are on by default. With `client` alone, no server or
//! database is built.

#[cfg(feature = "server")]
mod server;
#[cfg(feature = "server")]
mod signals;

#[cfg(feature = "client")]
pub use duta_client::{
    Client, ClientBuilder, ClientError, ClientErrorKind, Events, Notification, OAuth, WebhookError,
    WebhookReceiver,
};
#[cfg(feature = "server")]
pub use duta_engine::{
    Agent, ArtifactWriter, Caller, Failure, Hints, Incoming, Outcome, Plan, Policy, Profile,
    Released, SkillProfile, TaskLimits, Turn,
};
pub use duta_net::{EgressRule, EgressRuleError};
#[cfg(feature = "payments")]
pub use duta_pay::{PayError, ap2, x402};
#[cfg(feature = "server")]
pub use duta_server::{
    ApiKey, Auth, Body, Extension, HostCaller, Issuer, Rate, RateError, RequestLimits, Service,
    SettingsError, Signer, Tls,
};
#[cfg(feature = "server")]
pub use duta_sources::{LinkError, Skill, Skills};
#[cfg(feature = "server")]
pub use duta_store::{DatabaseUrl, DatabaseUrlError, OpenError};
#[cfg(feature = "server")]
pub use duta_trust::{KeyringError, Rule, RuleError};
#[cfg(feature = "server")]
pub use server::{BoundServer, Server, ServerError};

/// The protocol's data model. An empty string stands for an unset one, as in its proto.
pub mod types {
    pub use duta_types::{
        AgentCapabilities, AgentCard, AgentCardSignature, AgentExtension, AgentInterface,
        AgentProvider, AgentSkill, ApiKeySecurityScheme, Artifact, AuthenticationInfo, Binding,
        Budget, CancelTaskRequest, Content, Error, ErrorKind, GetTaskRequest,
        HttpAuthSecurityScheme, Json, JsonError, ListTaskPushNotificationConfigsRequest,
        ListTaskPushNotificationConfigsResponse, ListTasksRequest, ListTasksResponse, Message,
        Metadata, Money, MutualTlsSecurityScheme, OAuth2SecurityScheme, OAuthFlow, OAuthFlows,
        OpenIdConnectSecurityScheme, Part, Role, SecurityRequirement, SecurityScheme,
        SendMessageConfiguration, SendMessageRequest, SendMessageResponse, StreamResponse,
        StringList, SubscribeToTaskRequest, Task, TaskArtifactUpdateEvent,
        TaskPushNotificationConfig, TaskState, TaskStatus, TaskStatusUpdateEvent, Timestamp,
        Version,
    };
}

/// Has the manual's Rust compiled.
#[cfg(doctest)]
#[doc = include_str!("../../../README.md")]
#[doc = include_str!("../../../docs/guides/write-in-rust.md")]
struct Manual;
