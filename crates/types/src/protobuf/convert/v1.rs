//! Reads and writes the messages of A2A 1.0 and 1.1, which have the shapes of the model.

use super::{Convert, DefaultIfAbsent, decode_reply, decode_request, encode, field, invalid};
use crate::grpc::framing::{write_encoded_frame, write_frame};
use crate::part::NEEDS_CONTENT;
use crate::protobuf::MessageType;
use crate::protobuf::empty_parts::PartNumbers;
use crate::protobuf::schema::v1::{self as proto, PartContent, TimelineKind};
use crate::protobuf::schema::well_known::Empty;
use crate::{self as model, AgentCard, Content, Error, Operation, Request, Response};

const CARD: MessageType = MessageType::of::<proto::AgentCard>();
const PARTS: PartNumbers = PartNumbers { message: 2, parts: 5, content: 1..=4 };

#[rustfmt::skip]
pub(crate) fn read_request(operation: Operation, message: &[u8]) -> Result<Request, Error> {
    use {Operation as O, Request as R, decode_request as decode};
    match operation {
        O::SendMessage          => read_send(message).map(R::SendMessage),
        O::SendStreamingMessage => read_send(message).map(R::SendStreamingMessage),
        O::GetTask              => decode::<proto::GetTaskRequest, _>(message).map(R::GetTask),
        O::ListTasks            => decode::<proto::ListTasksRequest, _>(message).map(R::ListTasks),
        O::CancelTask           => decode::<proto::CancelTaskRequest, _>(message).map(R::CancelTask),
        O::SubscribeToTask      => decode::<proto::SubscribeToTaskRequest, _>(message).map(R::SubscribeToTask),
        O::CreatePushConfig     => decode::<proto::TaskPushNotificationConfig, _>(message).map(R::CreatePushConfig),
        O::GetPushConfig        => decode::<proto::GetTaskPushNotificationConfigRequest, _>(message).map(R::GetPushConfig),
        O::ListPushConfigs      => decode::<proto::ListTaskPushNotificationConfigsRequest, _>(message).map(R::ListPushConfigs),
        O::DeletePushConfig     => decode::<proto::DeleteTaskPushNotificationConfigRequest, _>(message).map(R::DeletePushConfig),
        O::GetExtendedAgentCard => decode::<proto::GetExtendedAgentCardRequest, _>(message).map(R::GetExtendedAgentCard),
    }
}

fn read_send(message: &[u8]) -> Result<model::SendMessageRequest, Error> {
    match PARTS.find_empty_part(message) {
        Some(index) => Err(Error::field(format!("message.parts[{index}]"), NEEDS_CONTENT)),
        None => decode_request::<proto::SendMessageRequest, _>(message),
    }
}

#[rustfmt::skip]
pub(crate) fn write_request(out: &mut Vec<u8>, request: Request) -> Result<(), Error> {
    use Request as R;
    match request {
        R::SendMessage(params) | R::SendStreamingMessage(params) => encode::<proto::SendMessageRequest, _>(out, params),
        R::GetTask(params)              => encode::<proto::GetTaskRequest, _>(out, params),
        R::ListTasks(params)            => encode::<proto::ListTasksRequest, _>(out, params),
        R::CancelTask(params)           => encode::<proto::CancelTaskRequest, _>(out, params),
        R::SubscribeToTask(params)      => encode::<proto::SubscribeToTaskRequest, _>(out, params),
        R::CreatePushConfig(params)     => encode::<proto::TaskPushNotificationConfig, _>(out, params),
        R::GetPushConfig(params)        => encode::<proto::GetTaskPushNotificationConfigRequest, _>(out, params),
        R::ListPushConfigs(params)      => encode::<proto::ListTaskPushNotificationConfigsRequest, _>(out, params),
        R::DeletePushConfig(params)     => encode::<proto::DeleteTaskPushNotificationConfigRequest, _>(out, params),
        R::GetExtendedAgentCard(params) => encode::<proto::GetExtendedAgentCardRequest, _>(out, params),
    }
}

pub(crate) fn read_response(operation: Operation, message: &[u8]) -> Result<Response, Error> {
    match operation {
        Operation::SendMessage | Operation::SendStreamingMessage => {
            decode_reply::<proto::SendMessageResponse, _>(message).map(Response::Sent)
        }
        Operation::GetTask | Operation::CancelTask | Operation::SubscribeToTask => {
            decode_reply::<proto::Task, _>(message).map(Response::Task)
        }
        Operation::ListTasks => {
            decode_reply::<proto::ListTasksResponse, _>(message).map(Response::Tasks)
        }
        Operation::CreatePushConfig | Operation::GetPushConfig => {
            decode_reply::<proto::TaskPushNotificationConfig, _>(message).map(Response::PushConfig)
        }
        Operation::ListPushConfigs => {
            decode_reply::<proto::ListTaskPushNotificationConfigsResponse, _>(message)
                .map(Response::PushConfigs)
        }
        Operation::DeletePushConfig => Ok(Response::Empty {}),
        // Cards have one reader, which takes the JSON of either version.
        Operation::GetExtendedAgentCard => {
            AgentCard::from_json(&CARD.to_json(message)?).map(|card| Response::Card(card.into()))
        }
    }
}

pub(crate) fn write_response(out: &mut Vec<u8>, response: Response) -> Result<(), Error> {
    match response {
        Response::Sent(sent) => encode::<proto::SendMessageResponse, _>(out, sent),
        Response::Task(task) => encode::<proto::Task, _>(out, task),
        Response::Tasks(page) => encode::<proto::ListTasksResponse, _>(out, page),
        Response::PushConfig(config) => encode::<proto::TaskPushNotificationConfig, _>(out, config),
        Response::PushConfigs(page) => {
            encode::<proto::ListTaskPushNotificationConfigsResponse, _>(out, page)
        }
        Response::Empty {} => write_frame(out, &Empty {}),
        Response::Card(card) => write_encoded_frame(out, &CARD.encode(&card)?),
    }
}

pub(crate) fn read_event(message: &[u8]) -> Result<model::StreamResponse, Error> {
    decode_reply::<proto::StreamResponse, _>(message)
}

pub(crate) fn write_event(out: &mut Vec<u8>, event: model::StreamResponse) -> Result<(), Error> {
    encode::<proto::StreamResponse, _>(out, event)
}

same_fields! {
    SendMessageRequest = model::SendMessageRequest { tenant, message, configuration, metadata, artifact_updates }
    SendMessageConfiguration = model::SendMessageConfiguration {
        accepted_output_modes, task_push_notification_config, history_length, return_immediately,
        if_generation_match, timeline_length
    }
    GetTaskRequest = model::GetTaskRequest { tenant, id, history_length, current_generation, timeline_length }
    ListTasksRequest = model::ListTasksRequest {
        tenant, context_id, status, page_size, page_token, history_length, status_timestamp_after, include_artifacts,
        timeline_length
    }
    ListTasksResponse = model::ListTasksResponse { tasks, next_page_token, page_size, total_size }
    CancelTaskRequest = model::CancelTaskRequest { tenant, id, metadata }
    SubscribeToTaskRequest = model::SubscribeToTaskRequest { tenant, id, last_seen_generation }
    GetExtendedAgentCardRequest = model::GetExtendedAgentCardRequest { tenant }

    Task = model::Task { id, context_id, status, artifacts, history, metadata, generation, timeline, updated_at, created_at }
    TaskStatus = model::TaskStatus { state, message, timestamp }
    Message = model::Message { message_id, context_id, task_id, role, parts, metadata, extensions, reference_task_ids }
    Artifact = model::Artifact {
        artifact_id, name, description, parts, metadata, extensions, start_generation, end_generation, role, updated_at
    }
    TaskStatusUpdateEvent = model::TaskStatusUpdateEvent { task_id, context_id, status, metadata, generation, timestamp }
    TaskArtifactUpdateEvent = model::TaskArtifactUpdateEvent { task_id, context_id, artifact, append, last_chunk, metadata, generation }
    TaskMessageUpdateEvent = model::TaskMessageUpdateEvent { task_id, context_id, message, metadata, generation, timestamp }
    StreamError = model::StreamError { task_id, code, message, reference_id, metadata }

    TaskPushNotificationConfig = model::TaskPushNotificationConfig { tenant, id, task_id, url, token, authentication, protocol_version }
    AuthenticationInfo = model::AuthenticationInfo { scheme, credentials }
    GetTaskPushNotificationConfigRequest = model::TaskPushNotificationConfigRequest { tenant, task_id, id }
    DeleteTaskPushNotificationConfigRequest = model::TaskPushNotificationConfigRequest { tenant, task_id, id }
    ListTaskPushNotificationConfigsRequest = model::ListTaskPushNotificationConfigsRequest { tenant, task_id, page_size, page_token }
    ListTaskPushNotificationConfigsResponse = model::ListTaskPushNotificationConfigsResponse { configs, next_page_token }
}

same_variants!(
    SendMessageResponse(SendPayload) =
        model::SendMessageResponse { Task: "task", Message: "message" }
);
same_variants!(
    StreamResponse(StreamPayload) = model::StreamResponse {
        Task: "task",
        Message: "message",
        StatusUpdate: "statusUpdate",
        ArtifactUpdate: "artifactUpdate",
        MessageUpdate: "messageUpdate",
        Error: "error",
    }
);

impl DefaultIfAbsent for model::TaskStatus {}
impl DefaultIfAbsent for model::Message {}
impl DefaultIfAbsent for model::Artifact {}

impl DefaultIfAbsent for model::SendMessageConfiguration {
    fn is_omitted(&self) -> bool {
        *self == Self::default()
    }
}

impl Convert<model::Part> for proto::Part {
    fn from_model(part: model::Part) -> Result<Self, Error> {
        let model::Part { content, metadata, filename, media_type } = part;
        let content = Some(match content {
            Content::Text(text) => PartContent::Text(text),
            Content::Raw(bytes) => PartContent::Raw(bytes),
            Content::Url(url) => PartContent::Url(url),
            Content::Data(data) => PartContent::Data(Convert::from_model(data)?),
        });
        Ok(Self { content, metadata: Convert::from_model(metadata)?, filename, media_type })
    }

    fn into_model(self, levels: usize) -> Result<model::Part, Error> {
        let Self { content, metadata, filename, media_type } = self;
        let content = match content.ok_or_else(|| invalid(NEEDS_CONTENT))? {
            PartContent::Text(text) => Content::Text(text),
            PartContent::Raw(bytes) => Content::Raw(bytes),
            PartContent::Url(url) => Content::Url(url),
            PartContent::Data(data) => Content::Data(field(data, "data", levels)?),
        };
        let metadata = field(metadata, "metadata", levels)?;
        Ok(model::Part { content, metadata, filename, media_type })
    }
}

impl Convert<model::TimelineEntry> for proto::TimelineEntry {
    fn from_model(entry: model::TimelineEntry) -> Result<Self, Error> {
        let model::TimelineEntry { message, status, generation, timestamp } = entry;
        let entry = match (message, status) {
            (Some(message), _) => Some(TimelineKind::Message(Convert::from_model(message)?)),
            (_, Some(status)) => Some(TimelineKind::Status(Convert::from_model(status)?)),
            (None, None) => None,
        };
        Ok(Self { entry, generation: generation.to_int64(), timestamp: timestamp.map(Into::into) })
    }

    fn into_model(self, levels: usize) -> Result<model::TimelineEntry, Error> {
        let mut entry = model::TimelineEntry {
            generation: field(self.generation, "generation", levels)?,
            timestamp: field(self.timestamp, "timestamp", levels)?,
            ..Default::default()
        };
        match self.entry {
            Some(TimelineKind::Message(it)) => entry.message = Some(field(it, "message", levels)?),
            Some(TimelineKind::Status(it)) => entry.status = Some(field(it, "status", levels)?),
            None => {}
        }
        Ok(entry)
    }
}
