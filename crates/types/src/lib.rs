//! The A2A data model, its errors and its codecs. Nothing here does I/O.
//!
//! There is one model, that of A2A 1.0 with the fields that the draft of 1.1 adds.
//! Its serde impls read ProtoJSON and write its canonical form; they work with `serde_json` only. An empty string stands for an unset one, as in the proto.
//!
//! The `duta` crate exports most of the model. What only Duta's own crates need of those types is in
//! traits such as [`TaskExt`] and [`ErrorExt`], which `duta` does not export.

#[macro_use]
mod proto_json;

pub mod aip;
mod budget;
mod card;
mod codec;
mod error;
pub mod file_base64;
pub mod grpc;
pub mod hops;
mod json;
pub mod jsonrpc;
mod lenient;
pub mod listing;
pub mod mcp;
mod message;
mod money;
mod part;
mod protobuf;
mod push;
mod request;
mod security;
mod stream;
mod task;
mod text;
mod timeline;
mod timestamp;
mod trace;
pub mod v03;
mod wire;
pub mod x402;

pub use budget::{Budget, Incurred, requested_budget};
pub use card::{
    AgentCapabilities, AgentCard, AgentCardSignature, AgentExtension, AgentInterface,
    AgentProvider, AgentSkill, is_extension_uri,
};
pub use codec::ProtoJson;
pub use error::{Error, ErrorExt, ErrorJson, ErrorKind, ErrorKindExt};
pub use json::walk as json_text;
pub use json::{
    BySerde, EXCERPT_NOTICE, ExactJson, Json, JsonError, JsonExt, MAX_DEPTH, MAX_VALUES, Metadata,
    ObjectWriter, WriteJson, check_values, decode, decode_reply, has_lines,
    replace_lone_surrogates, shows_data, text_around, wrapped_text,
};
pub use lenient::LenientReader;
pub use message::{Artifact, Message, Role, SKILL_ID};
pub use money::Money;
pub use part::{Content, Part, essence};
pub use push::{
    AuthenticationInfo, ListTaskPushNotificationConfigsRequest,
    ListTaskPushNotificationConfigsResponse, TaskPushNotificationConfig,
    TaskPushNotificationConfigRequest,
};
pub use request::{
    CancelTaskRequest, GetExtendedAgentCardRequest, GetTaskRequest, ListTasksRequest,
    ListTasksResponse, Request, Response, SendMessageConfiguration, SendMessageRequest,
    SubscribeToTaskRequest, count_items,
};
pub use security::{
    ANY_CALLER_SCOPE, ApiKeySecurityScheme, HttpAuthSecurityScheme, MutualTlsSecurityScheme,
    OAuth2SecurityScheme, OAuthFlow, OAuthFlows, OpenIdConnectSecurityScheme, SecurityRequirement,
    SecurityScheme, StringList,
};
pub use stream::{
    SendMessageResponse, StreamError, StreamResponse, StreamResponseExt, TaskArtifactUpdateEvent,
    TaskMessageUpdateEvent, TaskStatusUpdateEvent,
};
pub use task::{
    AWAITS_APPROVAL, CONNECT_LINK, ConnectLink, Task, TaskExt, TaskState, TaskStatus, TaskStatusExt,
};
pub use text::{clip, fold_case};
pub use timeline::{Generation, TimelineEntry};
pub use timestamp::Timestamp;
pub use trace::Trace;
pub use wire::{Binding, Operation, Version, VersionExt};
