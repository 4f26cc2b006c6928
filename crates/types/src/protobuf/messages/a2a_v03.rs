//! `a2a.v1`: A2A 0.3.
//!
//! Three fields are not in 0.3.0's schema, but are in that of the official SDKs for 0.3: a part's
//! `metadata`, a file's `name` and a card's `icon_url`.

use super::shared::*;
use super::well_known::{Empty, Struct, Timestamp};
use super::*;

/// The service.
#[rustfmt::skip]
pub static FILE: File = File {
    name: "a2a/v1/a2a.proto",
    package: "a2a.v1",
    service: "A2AService",
    methods: &[
        Method("SendMessage", &SendMessageRequest, &SendMessageResponse, Unary),
        Method("SendStreamingMessage", &SendMessageRequest, &StreamResponse, Streamed),
        Method("GetTask", &GetTaskRequest, &Task, Unary),
        Method("CancelTask", &CancelTaskRequest, &Task, Unary),
        Method("TaskSubscription", &TaskSubscriptionRequest, &StreamResponse, Streamed),
        Method("CreateTaskPushNotificationConfig", &CreateTaskPushNotificationConfigRequest, &TaskPushNotificationConfig, Unary),
        Method("GetTaskPushNotificationConfig", &GetTaskPushNotificationConfigRequest, &TaskPushNotificationConfig, Unary),
        Method("ListTaskPushNotificationConfig", &ListTaskPushNotificationConfigRequest, &ListTaskPushNotificationConfigResponse, Unary),
        Method("DeleteTaskPushNotificationConfig", &DeleteTaskPushNotificationConfigRequest, &Empty, Unary),
        Method("GetAgentCard", &GetAgentCardRequest, &AgentCard, Unary),
    ],
    types: &[],
};

/// The names of the states, which have the same numbers as in 1.0.
pub(crate) const STATES: [&str; 9] = [
    "TASK_STATE_UNSPECIFIED",
    "TASK_STATE_SUBMITTED",
    "TASK_STATE_WORKING",
    "TASK_STATE_COMPLETED",
    "TASK_STATE_FAILED",
    "TASK_STATE_CANCELLED",
    "TASK_STATE_INPUT_REQUIRED",
    "TASK_STATE_REJECTED",
    "TASK_STATE_AUTH_REQUIRED",
];

static TaskState: Type = Type { name: "TaskState", kind: Kind::Enum(&STATES) };

messages! {
    SendMessageRequest { 1 request as "message": Message, 2 configuration: SendMessageConfiguration, 3 metadata: Struct }
    SendMessageConfiguration {
        1 accepted_output_modes: STRING [Repeated],
        2 push_notification: PushNotificationConfig,
        3 history_length: INT32,
        4 blocking: BOOL,
    }
    SendMessageResponse { 1 task: Task [OneOf("payload")], 2 msg as "message": Message [OneOf("payload")] }
    GetTaskRequest { 1 name: STRING, 2 history_length: INT32 }
    CancelTaskRequest { 1 name: STRING }
    TaskSubscriptionRequest { 1 name: STRING }

    Task {
        1 id: STRING,
        2 context_id: STRING,
        3 status: TaskStatus,
        4 artifacts: Artifact [Repeated],
        5 history: Message [Repeated],
        6 metadata: Struct,
    }
    TaskStatus { 1 state: TaskState, 2 update as "message": Message, 3 timestamp: Timestamp }
    Message {
        1 message_id: STRING,
        2 context_id: STRING,
        3 task_id: STRING,
        4 role: Role,
        5 content: Part [Repeated],
        6 metadata: Struct,
        7 extensions: STRING [Repeated],
    }
    Artifact {
        1 artifact_id: STRING,
        3 name: STRING,
        4 description: STRING,
        5 parts: Part [Repeated],
        6 metadata: Struct,
        7 extensions: STRING [Repeated],
    }
    Part {
        1 text: STRING [OneOf("part")],
        2 file: FilePart [OneOf("part")],
        3 data: DataPart [OneOf("part")],
        4 metadata: Struct,
    }
    FilePart {
        1 file_with_uri: STRING [OneOf("file")],
        2 file_with_bytes: BYTES [OneOf("file")],
        3 mime_type: STRING,
        4 name: STRING,
    }
    DataPart { 1 data: Struct }

    StreamResponse {
        1 task: Task [OneOf("payload")],
        2 msg as "message": Message [OneOf("payload")],
        3 status_update: TaskStatusUpdateEvent [OneOf("payload")],
        4 artifact_update: TaskArtifactUpdateEvent [OneOf("payload")],
    }
    TaskStatusUpdateEvent { 1 task_id: STRING, 2 context_id: STRING, 3 status: TaskStatus, 4 final: BOOL, 5 metadata: Struct }
    TaskArtifactUpdateEvent {
        1 task_id: STRING,
        2 context_id: STRING,
        3 artifact: Artifact,
        4 append: BOOL,
        5 last_chunk: BOOL,
        6 metadata: Struct,
    }

    TaskPushNotificationConfig { 1 name: STRING, 2 push_notification_config: PushNotificationConfig }
    PushNotificationConfig { 1 id: STRING, 2 url: STRING, 3 token: STRING, 4 authentication: AuthenticationInfo }
    AuthenticationInfo { 1 schemes: STRING [Repeated], 2 credentials: STRING }
    CreateTaskPushNotificationConfigRequest { 1 parent: STRING, 2 config_id: STRING, 3 config: TaskPushNotificationConfig }
    GetTaskPushNotificationConfigRequest { 1 name: STRING }
    DeleteTaskPushNotificationConfigRequest { 1 name: STRING }
    ListTaskPushNotificationConfigRequest { 1 parent: STRING, 2 page_size: INT32, 3 page_token: STRING }
    ListTaskPushNotificationConfigResponse { 1 configs: TaskPushNotificationConfig [Repeated], 2 next_page_token: STRING }

    GetAgentCardRequest {}
    AgentCard {
        1 name: STRING,
        2 description: STRING,
        3 url: STRING,
        4 provider: AgentProvider,
        5 version: STRING,
        6 documentation_url: STRING,
        7 capabilities: AgentCapabilities,
        8 security_schemes: SecurityScheme [Map],
        9 security: Security [Repeated],
        10 default_input_modes: STRING [Repeated],
        11 default_output_modes: STRING [Repeated],
        12 skills: AgentSkill [Repeated],
        13 supports_authenticated_extended_card: BOOL,
        14 preferred_transport: STRING,
        15 additional_interfaces: AgentInterface [Repeated],
        16 protocol_version: STRING,
        17 signatures: AgentCardSignature [Repeated],
        18 icon_url: STRING,
    }
    AgentInterface { 1 url: STRING, 2 transport: STRING }
    AgentCapabilities { 1 streaming: BOOL, 2 push_notifications: BOOL, 3 extensions: AgentExtension [Repeated] }
    AgentSkill {
        1 id: STRING,
        2 name: STRING,
        3 description: STRING,
        4 tags: STRING [Repeated],
        5 examples: STRING [Repeated],
        6 input_modes: STRING [Repeated],
        7 output_modes: STRING [Repeated],
        8 security: Security [Repeated],
    }

    Security { 1 schemes: StringList [Map] }
    SecurityScheme {
        1 api_key_security_scheme: APIKeySecurityScheme [OneOf("scheme")],
        2 http_auth_security_scheme: HTTPAuthSecurityScheme [OneOf("scheme")],
        3 oauth2_security_scheme: OAuth2SecurityScheme [OneOf("scheme")],
        4 open_id_connect_security_scheme: OpenIdConnectSecurityScheme [OneOf("scheme")],
        5 mtls_security_scheme: MutualTlsSecurityScheme [OneOf("scheme")],
    }
    OAuth2SecurityScheme { 1 description: STRING, 2 flows: OAuthFlows, 3 oauth2_metadata_url: STRING }
    OAuthFlows {
        1 authorization_code: AuthorizationCodeOAuthFlow [OneOf("flow")],
        2 client_credentials: ClientCredentialsOAuthFlow [OneOf("flow")],
        3 implicit: ImplicitOAuthFlow [OneOf("flow")],
        4 password: PasswordOAuthFlow [OneOf("flow")],
    }
    AuthorizationCodeOAuthFlow { 1 authorization_url: STRING, 2 token_url: STRING, 3 refresh_url: STRING, 4 scopes: STRING [Map] }
}
