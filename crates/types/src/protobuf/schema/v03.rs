//! The package `a2a.v1`, which is A2A 0.3.
//!
//! Three fields are not in 0.3.0's schema, but are in that of the official SDKs for 0.3: a part's
//! `metadata`, a file's `name` and a card's `icon_url`.

use super::shared::*;
use super::*;

pub(crate) static SERVICE: RpcService = RpcService {
    name: "a2a.v1.A2AService",
    hidden: &[],
    methods: methods! {
        SendMessage: SendMessage(SendMessageRequest) -> SendMessageResponse,
        SendStreamingMessage: SendStreamingMessage(SendMessageRequest) -> StreamResponse,
        GetTask: GetTask(GetTaskRequest) -> Task,
        CancelTask: CancelTask(CancelTaskRequest) -> Task,
        TaskSubscription: SubscribeToTask(TaskSubscriptionRequest) -> StreamResponse,
        CreateTaskPushNotificationConfig: CreatePushConfig(CreateTaskPushNotificationConfigRequest) -> TaskPushNotificationConfig,
        GetTaskPushNotificationConfig: GetPushConfig(GetTaskPushNotificationConfigRequest) -> TaskPushNotificationConfig,
        ListTaskPushNotificationConfig: ListPushConfigs(ListTaskPushNotificationConfigRequest) -> ListTaskPushNotificationConfigResponse,
        DeleteTaskPushNotificationConfig: DeletePushConfig(DeleteTaskPushNotificationConfigRequest) -> Empty,
        GetAgentCard: GetExtendedAgentCard(GetAgentCardRequest) -> AgentCard,
    },
};

enumeration!(TaskState = crate::v03::proto::response::STATE_NAMES);

messages! {
    SendMessageRequest { 1 request as "message": Message, 2 configuration: SendMessageConfiguration, 3 metadata: Struct }
    SendMessageConfiguration {
        1 accepted_output_modes: repeated string,
        2 push_notification: PushNotificationConfig,
        3 history_length: int32,
        4 blocking: bool,
    }
    SendMessageResponse { oneof payload: SendPayload { 1 Task: Task, 2 Message named "msg": Message } }
    GetTaskRequest { 1 name: string, 2 history_length: int32 }
    CancelTaskRequest { 1 name: string }
    TaskSubscriptionRequest { 1 name: string }

    Task {
        1 id: string,
        2 context_id: string,
        3 status: TaskStatus,
        4 artifacts: repeated Artifact,
        5 history: repeated Message,
        6 metadata: Struct,
    }
    TaskStatus { 1 state: TaskState, 2 update as "message": Message, 3 timestamp: Timestamp }
    Message {
        1 message_id: string,
        2 context_id: string,
        3 task_id: string,
        4 role: Role,
        5 content: repeated Part,
        6 metadata: Struct,
        7 extensions: repeated string,
    }
    Artifact {
        1 artifact_id: string,
        3 name: string,
        4 description: string,
        5 parts: repeated Part,
        6 metadata: Struct,
        7 extensions: repeated string,
    }
    Part {
        oneof part: PartContent { 1 Text: string, 2 File: FilePart, 3 Data: DataPart }
        4 metadata: Struct,
    }
    FilePart {
        oneof file: FileContent { 1 FileWithUri: string, 2 FileWithBytes: bytes }
        3 mime_type: string,
        4 name: string,
    }
    DataPart { 1 data: Struct }

    StreamResponse {
        oneof payload: StreamPayload {
            1 Task: Task,
            2 Message named "msg": Message,
            3 StatusUpdate: TaskStatusUpdateEvent,
            4 ArtifactUpdate: TaskArtifactUpdateEvent,
        }
    }
    TaskStatusUpdateEvent { 1 task_id: string, 2 context_id: string, 3 status: TaskStatus, 4 r#final: bool, 5 metadata: Struct }
    TaskArtifactUpdateEvent {
        1 task_id: string,
        2 context_id: string,
        3 artifact: Artifact,
        4 append: bool,
        5 last_chunk: bool,
        6 metadata: Struct,
    }

    TaskPushNotificationConfig { 1 name: string, 2 push_notification_config: PushNotificationConfig }
    PushNotificationConfig { 1 id: string, 2 url: string, 3 token: string, 4 authentication: AuthenticationInfo }
    AuthenticationInfo { 1 schemes: repeated string, 2 credentials: string }
    CreateTaskPushNotificationConfigRequest { 1 parent: string, 2 config_id: string, 3 config: TaskPushNotificationConfig }
    GetTaskPushNotificationConfigRequest { 1 name: string }
    DeleteTaskPushNotificationConfigRequest { 1 name: string }
    ListTaskPushNotificationConfigRequest { 1 parent: string, 2 page_size: int32, 3 page_token: string }
    ListTaskPushNotificationConfigResponse { 1 configs: repeated TaskPushNotificationConfig, 2 next_page_token: string }

    GetAgentCardRequest {}
    AgentCard {
        1 name: string,
        2 description: string,
        3 url: string,
        4 provider: AgentProvider,
        5 version: string,
        6 documentation_url: string,
        7 capabilities: AgentCapabilities,
        8 security_schemes: map SecurityScheme,
        9 security: repeated Security,
        10 default_input_modes: repeated string,
        11 default_output_modes: repeated string,
        12 skills: repeated AgentSkill,
        13 supports_authenticated_extended_card: bool,
        14 preferred_transport: string,
        15 additional_interfaces: repeated AgentInterface,
        16 protocol_version: string,
        17 signatures: repeated AgentCardSignature,
        18 icon_url: string,
    }
    AgentInterface { 1 url: string, 2 transport: string }
    AgentCapabilities { 1 streaming: bool, 2 push_notifications: bool, 3 extensions: repeated AgentExtension }
    AgentSkill {
        1 id: string,
        2 name: string,
        3 description: string,
        4 tags: repeated string,
        5 examples: repeated string,
        6 input_modes: repeated string,
        7 output_modes: repeated string,
        8 security: repeated Security,
    }

    Security { 1 schemes: map StringList }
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
        }
    }
    AuthorizationCodeOAuthFlow { 1 authorization_url: string, 2 token_url: string, 3 refresh_url: string, 4 scopes: map string }
}
