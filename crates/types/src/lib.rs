//! The A2A data model, its errors and its codecs. No I/O.
//!
//! There is one model, that of A2A 1.0. Its serde impls read ProtoJSON and write its canonical form;
//! they work with `serde_json` only. An empty string stands for an unset one, as in the proto.

#[macro_use]
mod proto_json;

mod budget;
mod card;
mod codec;
mod error;
pub mod grpc;
pub mod hops;
mod json;
pub mod jsonrpc;
mod lenient;
pub mod mcp;
mod message;
mod money;
mod part;
pub mod protobuf;
mod push;
mod request;
mod security;
mod stream;
mod task;
mod text;
mod timestamp;
mod trace;
pub mod v03;
mod wire;
pub mod x402;

pub use budget::{Budget, Incurred};
pub use card::{
    AgentCapabilities, AgentCard, AgentCardSignature, AgentExtension, AgentInterface,
    AgentProvider, AgentSkill,
};
pub use codec::ProtoJson;
pub use error::{Error, ErrorKind};
#[doc(hidden)]
pub use json::{BySerde, MAX_VALUES, Members, WriteJson, check_values, replace_lone_surrogates};
pub use json::{Exact, Json, JsonError, MAX_DEPTH, Metadata, decode, decode_reply};
#[doc(hidden)]
pub use lenient::LenientReader;
pub use message::{Artifact, Message, Role, SKILL_ID};
pub use money::Money;
#[doc(hidden)]
pub use part::essence;
pub use part::{Content, Part};
pub use push::{
    AuthenticationInfo, ListTaskPushNotificationConfigsRequest,
    ListTaskPushNotificationConfigsResponse, TaskPushNotificationConfig,
    TaskPushNotificationConfigRequest,
};
pub use request::{
    CancelTaskRequest, GetExtendedAgentCardRequest, GetTaskRequest, ListTasksRequest,
    ListTasksResponse, Request, Response, SendMessageConfiguration, SendMessageRequest,
    SubscribeToTaskRequest,
};
pub use security::{
    ApiKeySecurityScheme, HttpAuthSecurityScheme, MutualTlsSecurityScheme, OAuth2SecurityScheme,
    OAuthFlow, OAuthFlows, OpenIdConnectSecurityScheme, SecurityRequirement, SecurityScheme,
    StringList,
};
pub use stream::{
    SendMessageResponse, StreamResponse, TaskArtifactUpdateEvent, TaskStatusUpdateEvent,
};
pub use task::{Task, TaskState, TaskStatus};
#[doc(hidden)]
pub use text::{clip, fold_case};
pub use timestamp::Timestamp;
pub use trace::Trace;
pub use wire::{Binding, Operation, Version};
