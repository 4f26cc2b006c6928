//! The package `lf.a2a.v1`, which is A2A 1.0 and, with more fields, the draft of 1.1.

use super::shared::*;
use super::*;

pub(crate) static SERVICE: RpcService =
    RpcService { name: NAME, methods: METHODS, hidden: ADDED_IN_1_1 };
pub(crate) static SERVICE_1_1: RpcService =
    RpcService { name: NAME, methods: METHODS, hidden: &[ARTIFACT_UPDATES] };

const NAME: &str = "lf.a2a.v1.A2AService";
/// Duta takes no artifacts from a caller, and declares this field only to refuse them.
const ARTIFACT_UPDATES: &str = "SendMessageRequest.artifact_updates";

#[rustfmt::skip]
const ADDED_IN_1_1: &[&str] = &[
    "TimelineEntry", "TaskMessageUpdateEvent", "StreamError",
    ARTIFACT_UPDATES,
    "SendMessageConfiguration.if_generation_match", "SendMessageConfiguration.timeline_length",
    "GetTaskRequest.current_generation", "GetTaskRequest.timeline_length",
    "ListTasksRequest.timeline_length",
    "SubscribeToTaskRequest.last_seen_generation",
    "Task.generation", "Task.timeline", "Task.updated_at", "Task.created_at",
    "Artifact.start_generation", "Artifact.end_generation", "Artifact.role", "Artifact.updated_at",
    "StreamResponse.message_update", "StreamResponse.error",
    "TaskStatusUpdateEvent.generation", "TaskStatusUpdateEvent.timestamp",
    "TaskArtifactUpdateEvent.generation",
    "TaskPushNotificationConfig.protocol_version",
];

const METHODS: &[RpcMethod] = methods! {
    SendMessage: SendMessage(SendMessageRequest) -> SendMessageResponse,
    SendStreamingMessage: SendStreamingMessage(SendMessageRequest) -> StreamResponse,
    GetTask: GetTask(GetTaskRequest) -> Task,
    ListTasks: ListTasks(ListTasksRequest) -> ListTasksResponse,
    CancelTask: CancelTask(CancelTaskRequest) -> Task,
    SubscribeToTask: SubscribeToTask(SubscribeToTaskRequest) -> StreamResponse,
    CreateTaskPushNotificationConfig: CreatePushConfig(TaskPushNotificationConfig) -> TaskPushNotificationConfig,
    GetTaskPushNotificationConfig: GetPushConfig(GetTaskPushNotificationConfigRequest) -> TaskPushNotificationConfig,
    ListTaskPushNotificationConfigs: ListPushConfigs(ListTaskPushNotificationConfigsRequest) -> ListTaskPushNotificationConfigsResponse,
    DeleteTaskPushNotificationConfig: DeletePushConfig(DeleteTaskPushNotificationConfigRequest) -> Empty,
    GetExtendedAgentCard: GetExtendedAgentCard(GetExtendedAgentCardRequest) -> AgentCard,
};

enumeration!(TaskState = crate::TaskState::NAMES);

messages! {
    SendMessageRequest {
        1 tenant: string,
        2 message: Message,
        3 configuration: SendMessageConfiguration,
        4 metadata: Struct,
        5 artifact_updates: repeated Empty,
    }
    SendMessageConfiguration {
        1 accepted_output_modes: repeated string,
        2 task_push_notification_config: TaskPushNotificationConfig,
        3 history_length: optional int32,
        4 return_immediately: bool,
        5 if_generation_match: optional int64,
        6 timeline_length: optional int32,
    }
    SendMessageResponse { oneof payload: SendPayload { 1 Task: Task, 2 Message: Message } }
    GetTaskRequest {
        1 tenant: string,
        2 id: string,
        3 history_length: optional int32,
        4 current_generation: optional int64,
        5 timeline_length: optional int32,
    }
    ListTasksRequest {
        1 tenant: string,
        2 context_id: string,
        3 status: TaskState,
        4 page_size: optional int32,
        5 page_token: string,
        6 history_length: optional int32,
        7 status_timestamp_after: Timestamp,
        8 include_artifacts: optional bool,
        9 timeline_length: optional int32,
    }
    ListTasksResponse { 1 tasks: repeated Task, 2 next_page_token: string, 3 page_size: int32, 4 total_size: int32 }
    CancelTaskRequest { 1 tenant: string, 2 id: string, 3 metadata: Struct }
    SubscribeToTaskRequest { 1 tenant: string, 2 id: string, 3 last_seen_generation: optional int64 }

    Task {
        1 id: string,
        2 context_id: string,
        3 status: TaskStatus,
        4 artifacts: repeated Artifact,
        5 history: repeated Message,
        6 metadata: Struct,
        7 generation: int64,
        8 timeline: repeated TimelineEntry,
        9 updated_at: Timestamp,
        10 created_at: Timestamp,
    }
    TimelineEntry {
        oneof entry: TimelineKind { 1 Message: Message, 2 Status: TaskStatus }
        3 generation: int64,
        4 timestamp: Timestamp,
    }
    TaskStatus { 1 state: TaskState, 2 message: Message, 3 timestamp: Timestamp }
    Message {
        1 message_id: string,
        2 context_id: string,
        3 task_id: string,
        4 role: Role,
        5 parts: repeated Part,
        6 metadata: Struct,
        7 extensions: repeated string,
        8 reference_task_ids: repeated string,
    }
    Artifact {
        1 artifact_id: string,
        2 name: string,
        3 description: string,
        4 parts: repeated Part,
        5 metadata: Struct,
        6 extensions: repeated string,
        7 start_generation: int64,
        8 end_generation: int64,
        9 role: Role,
        10 updated_at: Timestamp,
    }
    Part {
        oneof content: PartContent { 1 Text: string, 2 Raw: bytes, 3 Url: string, 4 Data: Value }
        5 metadata: Struct,
        6 filename: string,
        7 media_type: string,
    }

    StreamResponse {
        oneof payload: StreamPayload {
            1 Task: Task,
            2 Message: Message,
            3 StatusUpdate: TaskStatusUpdateEvent,
            4 ArtifactUpdate: TaskArtifactUpdateEvent,
            5 MessageUpdate: TaskMessageUpdateEvent,
            6 Error: StreamError,
        }
    }
    TaskStatusUpdateEvent {
        1 task_id: string,
        2 context_id: string,
        3 status: TaskStatus,
        4 metadata: Struct,
        5 generation: int64,
        6 timestamp: Timestamp,
    }
    TaskArtifactUpdateEvent {
        1 task_id: string,
        2 context_id: string,
        3 artifact: Artifact,
        4 append: bool,
        5 last_chunk: bool,
        6 metadata: Struct,
        7 generation: int64,
    }
    TaskMessageUpdateEvent {
        1 task_id: string,
        2 context_id: string,
        3 message: Message,
        4 metadata: Struct,
        5 generation: int64,
        6 timestamp: Timestamp,
    }
    StreamError { 1 task_id: string, 2 code: string, 3 message: string, 4 reference_id: string, 5 metadata: Struct }

    TaskPushNotificationConfig {
        1 tenant: string,
        2 id: string,
        3 task_id: string,
        4 url: string,
        5 token: string,
        6 authentication: AuthenticationInfo,
        7 protocol_version: string,
    }
    AuthenticationInfo { 1 scheme: string, 2 credentials: string }
    GetTaskPushNotificationConfigRequest { 1 tenant: string, 2 task_id: string, 3 id: string }
    DeleteTaskPushNotificationConfigRequest { 1 tenant: string, 2 task_id: string, 3 id: string }
    ListTaskPushNotificationConfigsRequest { 1 task_id: string, 2 page_size: int32, 3 page_token: string, 4 tenant: string }
    ListTaskPushNotificationConfigsResponse { 1 configs: repeated TaskPushNotificationConfig, 2 next_page_token: string }

    GetExtendedAgentCardRequest { 1 tenant: string }
    AgentCard {
        1 name: string,
        2 description: string,
        3 supported_interfaces: repeated AgentInterface,
        4 provider: AgentProvider,
        5 version: string,
        6 documentation_url: optional string,
        7 capabilities: AgentCapabilities,
        8 security_schemes: map SecurityScheme,
        9 security_requirements: repeated SecurityRequirement,
        10 default_input_modes: repeated string,
        11 default_output_modes: repeated string,
        12 skills: repeated AgentSkill,
        13 signatures: repeated AgentCardSignature,
        14 icon_url: optional string,
    }
    AgentInterface { 1 url: string, 2 protocol_binding: string, 3 tenant: string, 4 protocol_version: string }
    AgentCapabilities {
        1 streaming: optional bool,
        2 push_notifications: optional bool,
        3 extensions: repeated AgentExtension,
        4 extended_agent_card: optional bool,
    }
    AgentSkill {
        1 id: string,
        2 name: string,
        3 description: string,
        4 tags: repeated string,
        5 examples: repeated string,
        6 input_modes: repeated string,
        7 output_modes: repeated string,
        8 security_requirements: repeated SecurityRequirement,
    }

    SecurityRequirement { 1 schemes: map StringList }
    SecurityScheme {
        oneof scheme: SchemeKind {
            1 ApiKeySecurityScheme: APIKeySecurityScheme,
            2 HttpAuthSecurityScheme: HTTPAuthSecurityScheme,
            3 Oauth2SecurityScheme: OAuth2SecurityScheme,
            4 OpenIdConnectSecurityScheme: OpenIdConnectSecurityScheme,
            5 MtlsSecurityScheme: MutualTlsSecurityScheme,
        }
    }
    OAuth2SecurityScheme { 1 description: string, 2 flows: OAuthFlows, 3 oauth2_metadata_url: string }
    OAuthFlows {
        oneof flow: FlowKind {
            1 AuthorizationCode: AuthorizationCodeOAuthFlow,
            2 ClientCredentials: ClientCredentialsOAuthFlow,
            3 Implicit: ImplicitOAuthFlow,
            4 Password: PasswordOAuthFlow,
            5 DeviceCode: DeviceCodeOAuthFlow,
        }
    }
    AuthorizationCodeOAuthFlow {
        1 authorization_url: string,
        2 token_url: string,
        3 refresh_url: string,
        4 scopes: map string,
        5 pkce_required: bool,
    }
    DeviceCodeOAuthFlow { 1 device_authorization_url: string, 2 token_url: string, 3 refresh_url: string, 4 scopes: map string }
}
