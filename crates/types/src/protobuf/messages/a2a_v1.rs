//! `lf.a2a.v1`: A2A 1.0.

use super::shared::*;
use super::well_known::{Empty, Struct, Timestamp, Value};
use super::*;

/// The service.
#[rustfmt::skip]
pub static FILE: File = File {
    name: "lf/a2a/v1/a2a.proto",
    package: "lf.a2a.v1",
    service: "A2AService",
    methods: &[
        Method("SendMessage", &SendMessageRequest, &SendMessageResponse, Unary),
        Method("SendStreamingMessage", &SendMessageRequest, &StreamResponse, Streamed),
        Method("GetTask", &GetTaskRequest, &Task, Unary),
        Method("ListTasks", &ListTasksRequest, &ListTasksResponse, Unary),
        Method("CancelTask", &CancelTaskRequest, &Task, Unary),
        Method("SubscribeToTask", &SubscribeToTaskRequest, &StreamResponse, Streamed),
        Method("CreateTaskPushNotificationConfig", &TaskPushNotificationConfig, &TaskPushNotificationConfig, Unary),
        Method("GetTaskPushNotificationConfig", &GetTaskPushNotificationConfigRequest, &TaskPushNotificationConfig, Unary),
        Method("ListTaskPushNotificationConfigs", &ListTaskPushNotificationConfigsRequest, &ListTaskPushNotificationConfigsResponse, Unary),
        Method("DeleteTaskPushNotificationConfig", &DeleteTaskPushNotificationConfigRequest, &Empty, Unary),
        Method("GetExtendedAgentCard", &GetExtendedAgentCardRequest, &AgentCard, Unary),
    ],
    types: &[],
};

static TaskState: Type = Type {
    name: "TaskState",
    kind: Kind::Enum(&[
        "TASK_STATE_UNSPECIFIED",
        "TASK_STATE_SUBMITTED",
        "TASK_STATE_WORKING",
        "TASK_STATE_COMPLETED",
        "TASK_STATE_FAILED",
        "TASK_STATE_CANCELED",
        "TASK_STATE_INPUT_REQUIRED",
        "TASK_STATE_REJECTED",
        "TASK_STATE_AUTH_REQUIRED",
    ]),
};

messages! {
    SendMessageRequest { 1 tenant: STRING, 2 message: Message, 3 configuration: SendMessageConfiguration, 4 metadata: Struct }
    SendMessageConfiguration {
        1 accepted_output_modes: STRING [Repeated],
        2 task_push_notification_config: TaskPushNotificationConfig,
        3 history_length: INT32 [Optional],
        4 return_immediately: BOOL,
    }
    SendMessageResponse { 1 task: Task [OneOf("payload")], 2 message: Message [OneOf("payload")] }
    GetTaskRequest { 1 tenant: STRING, 2 id: STRING, 3 history_length: INT32 [Optional] }
    ListTasksRequest {
        1 tenant: STRING,
        2 context_id: STRING,
        3 status: TaskState,
        4 page_size: INT32 [Optional],
        5 page_token: STRING,
        6 history_length: INT32 [Optional],
        7 status_timestamp_after: Timestamp,
        8 include_artifacts: BOOL [Optional],
    }
    ListTasksResponse { 1 tasks: Task [Repeated], 2 next_page_token: STRING, 3 page_size: INT32, 4 total_size: INT32 }
    CancelTaskRequest { 1 tenant: STRING, 2 id: STRING, 3 metadata: Struct }
    SubscribeToTaskRequest { 1 tenant: STRING, 2 id: STRING }

    Task {
        1 id: STRING,
        2 context_id: STRING,
        3 status: TaskStatus,
        4 artifacts: Artifact [Repeated],
        5 history: Message [Repeated],
        6 metadata: Struct,
    }
    TaskStatus { 1 state: TaskState, 2 message: Message, 3 timestamp: Timestamp }
    Message {
        1 message_id: STRING,
        2 context_id: STRING,
        3 task_id: STRING,
        4 role: Role,
        5 parts: Part [Repeated],
        6 metadata: Struct,
        7 extensions: STRING [Repeated],
        8 reference_task_ids: STRING [Repeated],
    }
    Artifact {
        1 artifact_id: STRING,
        2 name: STRING,
        3 description: STRING,
        4 parts: Part [Repeated],
        5 metadata: Struct,
        6 extensions: STRING [Repeated],
    }
    Part {
        1 text: STRING [OneOf("content")],
        2 raw: BYTES [OneOf("content")],
        3 url: STRING [OneOf("content")],
        4 data: Value [OneOf("content")],
        5 metadata: Struct,
        6 filename: STRING,
        7 media_type: STRING,
    }

    StreamResponse {
        1 task: Task [OneOf("payload")],
        2 message: Message [OneOf("payload")],
        3 status_update: TaskStatusUpdateEvent [OneOf("payload")],
        4 artifact_update: TaskArtifactUpdateEvent [OneOf("payload")],
    }
    TaskStatusUpdateEvent { 1 task_id: STRING, 2 context_id: STRING, 3 status: TaskStatus, 4 metadata: Struct }
    TaskArtifactUpdateEvent {
        1 task_id: STRING,
        2 context_id: STRING,
        3 artifact: Artifact,
        4 append: BOOL,
        5 last_chunk: BOOL,
        6 metadata: Struct,
    }

    TaskPushNotificationConfig {
        1 tenant: STRING,
        2 id: STRING,
        3 task_id: STRING,
        4 url: STRING,
        5 token: STRING,
        6 authentication: AuthenticationInfo,
    }
    AuthenticationInfo { 1 scheme: STRING, 2 credentials: STRING }
    GetTaskPushNotificationConfigRequest { 1 tenant: STRING, 2 task_id: STRING, 3 id: STRING }
    DeleteTaskPushNotificationConfigRequest { 1 tenant: STRING, 2 task_id: STRING, 3 id: STRING }
    ListTaskPushNotificationConfigsRequest { 1 task_id: STRING, 2 page_size: INT32, 3 page_token: STRING, 4 tenant: STRING }
    ListTaskPushNotificationConfigsResponse { 1 configs: TaskPushNotificationConfig [Repeated], 2 next_page_token: STRING }

    GetExtendedAgentCardRequest { 1 tenant: STRING }
    AgentCard {
        1 name: STRING,
        2 description: STRING,
        3 supported_interfaces: AgentInterface [Repeated],
        4 provider: AgentProvider,
        5 version: STRING,
        6 documentation_url: STRING [Optional],
        7 capabilities: AgentCapabilities,
        8 security_schemes: SecurityScheme [Map],
        9 security_requirements: SecurityRequirement [Repeated],
        10 default_input_modes: STRING [Repeated],
        11 default_output_modes: STRING [Repeated],
        12 skills: AgentSkill [Repeated],
        13 signatures: AgentCardSignature [Repeated],
        14 icon_url: STRING [Optional],
    }
    AgentInterface { 1 url: STRING, 2 protocol_binding: STRING, 3 tenant: STRING, 4 protocol_version: STRING }
    AgentCapabilities {
        1 streaming: BOOL [Optional],
        2 push_notifications: BOOL [Optional],
        3 extensions: AgentExtension [Repeated],
        4 extended_agent_card: BOOL [Optional],
    }
    AgentSkill {
        1 id: STRING,
        2 name: STRING,
        3 description: STRING,
        4 tags: STRING [Repeated],
        5 examples: STRING [Repeated],
        6 input_modes: STRING [Repeated],
        7 output_modes: STRING [Repeated],
        8 security_requirements: SecurityRequirement [Repeated],
    }

    SecurityRequirement { 1 schemes: StringList [Map] }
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
        5 device_code: DeviceCodeOAuthFlow [OneOf("flow")],
    }
    AuthorizationCodeOAuthFlow {
        1 authorization_url: STRING,
        2 token_url: STRING,
        3 refresh_url: STRING,
        4 scopes: STRING [Map],
        5 pkce_required: BOOL,
    }
    DeviceCodeOAuthFlow { 1 device_authorization_url: STRING, 2 token_url: STRING, 3 refresh_url: STRING, 4 scopes: STRING [Map] }
}
