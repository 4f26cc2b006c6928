//! Reads and writes the messages of A2A 0.3.
//!
//! They are converted to the shapes of `v03::proto`, which HTTP+JSON shares, so that what differs
//! from 1.0 is decided in one place.

use prost::Message as _;

use super::{
    Convert, DefaultIfAbsent, decode_reply, decode_request, encode, enum_value, field, invalid,
};
use crate::grpc::framing::{write_encoded_frame, write_frame};
use crate::json::MAX_REPLY_DEPTH;
use crate::proto_json::Base64;
use crate::protobuf::empty_parts::PartNumbers;
use crate::protobuf::schema::v03::{
    self as proto, FileContent, PartContent, SendPayload, StreamPayload,
};
use crate::protobuf::schema::well_known::Empty;
use crate::protobuf::{MessageType, undecodable};
use crate::v03::proto::{ProtoParams, ProtoPayload, content, push, request, response};
use crate::{AgentCard, Error, Operation, Request, Response, StreamResponse, v03};

const CARD: MessageType = MessageType::of::<proto::AgentCard>();
const PARTS: PartNumbers = PartNumbers { message: 1, parts: 5, content: 1..=3 };

#[rustfmt::skip]
pub(crate) fn read_request(operation: Operation, message: &[u8]) -> Result<Request, Error> {
    use {Operation as O, ProtoParams as P, decode_request as decode};
    let params = match operation {
        O::SendMessage | O::SendStreamingMessage => P::Send(read_send(message)?),
        O::GetTask          => P::Named(decode::<proto::GetTaskRequest, _>(message)?),
        O::CancelTask       => P::Named(decode::<proto::CancelTaskRequest, _>(message)?),
        O::SubscribeToTask  => P::Named(decode::<proto::TaskSubscriptionRequest, _>(message)?),
        O::CreatePushConfig => P::CreateConfig(decode::<proto::CreateTaskPushNotificationConfigRequest, _>(message)?),
        O::GetPushConfig    => P::Named(decode::<proto::GetTaskPushNotificationConfigRequest, _>(message)?),
        O::ListPushConfigs  => P::ListConfigs(decode::<proto::ListTaskPushNotificationConfigRequest, _>(message)?),
        O::DeletePushConfig => P::Named(decode::<proto::DeleteTaskPushNotificationConfigRequest, _>(message)?),
        O::GetExtendedAgentCard => Empty::decode(message).map(|_| P::Empty {}).map_err(undecodable)?,
        O::ListTasks        => return Err(operation.unsupported()),
    };
    params.into_request(operation)
}

fn read_send(message: &[u8]) -> Result<request::SendRequest, Error> {
    match PARTS.find_empty_part(message) {
        Some(at) => Err(Error::field(format!("message.content[{at}]"), content::NEEDS_CONTENT)),
        None => decode_request::<proto::SendMessageRequest, _>(message),
    }
}

pub(crate) fn write_request(out: &mut Vec<u8>, request: Request) -> Result<(), Error> {
    match request.try_into()? {
        ProtoParams::Send(params) => encode::<proto::SendMessageRequest, _>(out, params),
        // Every request that has only a name is encoded as this one is.
        ProtoParams::Named(params) => encode::<proto::GetTaskRequest, _>(out, params),
        ProtoParams::CreateConfig(params) => {
            encode::<proto::CreateTaskPushNotificationConfigRequest, _>(out, params)
        }
        ProtoParams::ListConfigs(params) => {
            encode::<proto::ListTaskPushNotificationConfigRequest, _>(out, params)
        }
        ProtoParams::Empty {} => write_frame(out, &Empty {}),
        ProtoParams::ListTasks(_) => Err(Operation::ListTasks.unsupported()),
    }
}

pub(crate) fn read_response(operation: Operation, message: &[u8]) -> Result<Response, Error> {
    let payload = match operation {
        Operation::SendMessage | Operation::SendStreamingMessage => {
            let sent = proto::SendMessageResponse::decode(message).map_err(undecodable)?;
            let payload = sent.payload.map(|payload| match payload {
                SendPayload::Task(task) => StreamPayload::Task(task),
                SendPayload::Message(message) => StreamPayload::Message(message),
            });
            ProtoPayload::Sent(proto::StreamResponse { payload }.into_model(MAX_REPLY_DEPTH)?)
        }
        Operation::GetTask | Operation::CancelTask | Operation::SubscribeToTask => {
            ProtoPayload::Task(decode_reply::<proto::Task, _>(message)?)
        }
        Operation::CreatePushConfig | Operation::GetPushConfig => {
            ProtoPayload::Config(decode_reply::<proto::TaskPushNotificationConfig, _>(message)?)
        }
        Operation::ListPushConfigs => ProtoPayload::Configs(decode_reply::<
            proto::ListTaskPushNotificationConfigResponse,
            _,
        >(message)?),
        Operation::DeletePushConfig => ProtoPayload::Empty {},
        Operation::GetExtendedAgentCard => {
            ProtoPayload::Card(AgentCard::from_json(&CARD.to_json(message)?)?.into())
        }
        Operation::ListTasks => return Err(operation.unsupported()),
    };
    payload.try_into()
}

pub(crate) fn write_response(out: &mut Vec<u8>, response: Response) -> Result<(), Error> {
    match response.into() {
        // A task or a message is encoded alike as the answer to a send and as an event.
        ProtoPayload::Sent(sent) => encode::<proto::StreamResponse, _>(out, sent),
        ProtoPayload::Task(task) => encode::<proto::Task, _>(out, task),
        ProtoPayload::Config(config) => encode::<proto::TaskPushNotificationConfig, _>(out, config),
        ProtoPayload::Configs(page) => {
            encode::<proto::ListTaskPushNotificationConfigResponse, _>(out, page)
        }
        ProtoPayload::Card(card) => {
            write_encoded_frame(out, &CARD.encode(&v03::proto_card(&card))?)
        }
        ProtoPayload::Empty {} => write_frame(out, &Empty {}),
        ProtoPayload::Tasks(_) => Err(Operation::ListTasks.unsupported()),
    }
}

pub(crate) fn read_event(message: &[u8]) -> Result<StreamResponse, Error> {
    decode_reply::<proto::StreamResponse, response::StreamEvent>(message).map(Into::into)
}

pub(crate) fn write_event(
    out: &mut Vec<u8>,
    event: StreamResponse,
    last: bool,
) -> Result<(), Error> {
    encode::<proto::StreamResponse, _>(out, response::StreamEvent::new(event, last))
}

same_fields! {
    SendMessageRequest = request::SendRequest { request as "message", configuration, metadata }
    SendMessageConfiguration = request::Configuration { accepted_output_modes, push_notification, history_length, blocking }
    GetTaskRequest = request::NamedRequest { name, history_length }
    CancelTaskRequest = request::NamedRequest { name; ..Default::default() }
    TaskSubscriptionRequest = request::NamedRequest { name; ..Default::default() }

    Task = response::Task { id, context_id, status, artifacts, history, metadata }
    TaskStatus = response::TaskStatus { state, update as "message", timestamp }
    Message = content::Message { message_id, context_id, task_id, role, content, metadata, extensions }
    Artifact = content::Artifact { artifact_id, name, description, parts, metadata, extensions }
    DataPart = content::DataPart { data }
    TaskStatusUpdateEvent = response::StatusUpdate { task_id, context_id, status, r#final, metadata }
    TaskArtifactUpdateEvent = response::ArtifactUpdate { task_id, context_id, artifact, append, last_chunk, metadata }

    TaskPushNotificationConfig = push::NamedConfig { name, push_notification_config }
    PushNotificationConfig = push::PushConfig { id, url, token, authentication }
    AuthenticationInfo = push::Authentication { schemes, credentials }
    CreateTaskPushNotificationConfigRequest = request::CreateConfigRequest { parent, config_id, config; ..Default::default() }
    GetTaskPushNotificationConfigRequest = request::NamedRequest { name; ..Default::default() }
    DeleteTaskPushNotificationConfigRequest = request::NamedRequest { name; ..Default::default() }
    ListTaskPushNotificationConfigRequest = request::ListConfigsRequest { parent, page_size, page_token }
    ListTaskPushNotificationConfigResponse = response::ConfigPage { configs, next_page_token }
}

same_variants!(
    StreamResponse(StreamPayload) = response::StreamEvent {
        Task: "task",
        Message: "message",
        StatusUpdate: "statusUpdate",
        ArtifactUpdate: "artifactUpdate",
    }
);

impl DefaultIfAbsent for response::TaskStatus {}
impl DefaultIfAbsent for content::Message {}
impl DefaultIfAbsent for content::Artifact {}
impl DefaultIfAbsent for push::PushConfig {}

impl Convert<response::TaskState> for i32 {
    fn from_model(state: response::TaskState) -> Result<Self, Error> {
        Self::from_model(state.0)
    }

    fn into_model(self, _: usize) -> Result<response::TaskState, Error> {
        enum_value(self)
    }
}

impl Convert<content::Part> for proto::Part {
    fn from_model(part: content::Part) -> Result<Self, Error> {
        let content::PartFields { text, file, data, metadata } = part.into();
        let (file, data): (Option<_>, Option<_>) =
            (Convert::from_model(file)?, Convert::from_model(data)?);
        let part = text
            .map(PartContent::Text)
            .or(file.map(PartContent::File))
            .or(data.map(PartContent::Data));
        Ok(Self { part, metadata: Convert::from_model(metadata)? })
    }

    fn into_model(self, levels: usize) -> Result<content::Part, Error> {
        let metadata = field(self.metadata, "metadata", levels)?;
        let mut fields = content::PartFields { metadata, ..Default::default() };
        match self.part {
            Some(PartContent::Text(text)) => fields.text = Some(text),
            Some(PartContent::File(file)) => fields.file = Some(field(file, "file", levels)?),
            Some(PartContent::Data(data)) => fields.data = Some(field(data, "data", levels)?),
            None => {}
        }
        fields.try_into().map_err(invalid)
    }
}

impl Convert<content::FilePart> for proto::FilePart {
    fn from_model(part: content::FilePart) -> Result<Self, Error> {
        let content::FilePart { file_with_uri, file_with_bytes, mime_type, name } = part;
        let bytes = file_with_bytes.map(|bytes| FileContent::FileWithBytes(bytes.0));
        Ok(Self { file: file_with_uri.map(FileContent::FileWithUri).or(bytes), mime_type, name })
    }

    fn into_model(self, _: usize) -> Result<content::FilePart, Error> {
        let (file_with_uri, file_with_bytes) = match self.file {
            Some(FileContent::FileWithUri(uri)) => (Some(uri), None),
            Some(FileContent::FileWithBytes(bytes)) => (None, Some(Base64(bytes))),
            None => (None, None),
        };
        let Self { mime_type, name, .. } = self;
        Ok(content::FilePart { file_with_uri, file_with_bytes, mime_type, name })
    }
}
