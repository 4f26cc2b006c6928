//! The requests of 0.3's proto. It cannot tell 0 from unset, so a `historyLength` of 0 sets no limit.

use serde::Serialize;

use super::content::Message;
use super::message;
use super::push::{NamedConfig, PushConfig, read_name, task_name, webhook_name};
use crate::proto_json::Int32;
use crate::{
    Error, ErrorKind, GetTaskRequest, ListTaskPushNotificationConfigsRequest, ListTasksRequest,
    Metadata, Operation, Request, SendMessageConfiguration, SendMessageRequest,
    TaskPushNotificationConfig, TaskPushNotificationConfigRequest, decode,
};

message!(SendRequest {
    request: Message = "message",
    configuration: Option<Configuration> = "configuration",
    metadata: Metadata = "metadata",
});

message!(Configuration {
    accepted_output_modes: Vec<String> = "acceptedOutputModes",
    push_notification: Option<PushConfig> = "pushNotification",
    history_length: i32 = "historyLength" as Int32,
    blocking: bool = "blocking"[required],
});

message!(NamedRequest { name: String = "name", history_length: i32 = "historyLength" as Int32 });

// The proto says that an HTTP request's body is the config alone, and the specification's text says
// that it is the whole request. Clients of both kinds exist, so this has the fields of both.
message!(CreateConfigRequest {
    parent: String = "parent",
    config_id: String = "configId",
    config: Option<NamedConfig> = "config",
    name: String = "name",
    push_notification_config: PushConfig = "pushNotificationConfig",
});

message!(ListConfigsRequest {
    parent: String = "parent",
    page_size: i32 = "pageSize" as Int32,
    page_token: String = "pageToken",
});

/// A request, in the shape that its operation has in 0.3's proto.
#[derive(Serialize)]
#[serde(untagged)]
pub(crate) enum ProtoParams {
    Send(SendRequest),
    Named(NamedRequest),
    CreateConfig(CreateConfigRequest),
    ListConfigs(ListConfigsRequest),
    ListTasks(ListTasksRequest),
    Empty {},
}

pub(crate) fn read_request(operation: Operation, json: &[u8]) -> Result<Request, Error> {
    let params = match operation {
        Operation::SendMessage | Operation::SendStreamingMessage => {
            ProtoParams::Send(decode(json)?)
        }
        Operation::GetTask
        | Operation::CancelTask
        | Operation::SubscribeToTask
        | Operation::GetPushConfig
        | Operation::DeletePushConfig => ProtoParams::Named(decode(json)?),
        Operation::CreatePushConfig => ProtoParams::CreateConfig(decode(json)?),
        Operation::ListPushConfigs => ProtoParams::ListConfigs(decode(json)?),
        // 0.3 gives the list of tasks no parameters, so it takes those of 1.0.
        Operation::ListTasks => ProtoParams::ListTasks(decode(json)?),
        Operation::GetExtendedAgentCard => return Request::decode(operation, json),
    };
    params.into_request(operation)
}

impl ProtoParams {
    /// `operation` tells apart the requests that share a shape.
    pub(crate) fn into_request(self, operation: Operation) -> Result<Request, Error> {
        Ok(match self {
            Self::Send(send) if operation.streams() => {
                Request::SendStreamingMessage(read_send(send)?)
            }
            Self::Send(send) => Request::SendMessage(read_send(send)?),
            Self::Named(named) => read_named(named, operation)?,
            Self::CreateConfig(create) => Request::CreatePushConfig(read_create(create)?),
            Self::ListConfigs(list) => {
                Request::ListPushConfigs(ListTaskPushNotificationConfigsRequest {
                    tenant: String::new(),
                    task_id: read_name("parent", &list.parent)?.0,
                    page_size: list.page_size,
                    page_token: list.page_token,
                })
            }
            Self::ListTasks(list) => Request::ListTasks(list),
            Self::Empty {} => Request::GetExtendedAgentCard(Default::default()),
        })
    }
}

fn read_named(named: NamedRequest, operation: Operation) -> Result<Request, Error> {
    let (task_id, config_id) = read_name("name", &named.name)?;
    let config = || TaskPushNotificationConfigRequest::new(&task_id, config_id);
    Ok(match operation {
        Operation::CancelTask => Request::CancelTask(task_id.as_str().into()),
        Operation::SubscribeToTask => Request::SubscribeToTask(task_id.as_str().into()),
        Operation::GetPushConfig => Request::GetPushConfig(config()),
        Operation::DeletePushConfig => Request::DeletePushConfig(config()),
        _ => {
            let history_length = nonzero(named.history_length);
            Request::GetTask(GetTaskRequest { id: task_id, history_length, ..Default::default() })
        }
    })
}

fn read_send(send: SendRequest) -> Result<SendMessageRequest, Error> {
    let SendRequest { request, configuration, metadata } = send;
    if request.content.is_empty() && request != Message::default() {
        return Err(Error::field(
            "message.content",
            "needs at least one part; in 0.3 they go here",
        ));
    }
    // A send blocks unless it is configured, and then only if the configuration says so.
    let configuration = configuration.map(|configuration| SendMessageConfiguration {
        accepted_output_modes: configuration.accepted_output_modes,
        task_push_notification_config: configuration.push_notification.map(Into::into),
        history_length: nonzero(configuration.history_length),
        return_immediately: !configuration.blocking,
        ..SendMessageConfiguration::default()
    });
    let configuration = configuration.unwrap_or_default();
    Ok(SendMessageRequest { configuration, metadata, ..crate::Message::from(request).into() })
}

fn read_create(create: CreateConfigRequest) -> Result<TaskPushNotificationConfig, Error> {
    let CreateConfigRequest { parent, config_id, config, name, push_notification_config } = create;
    let mut config =
        config.unwrap_or(NamedConfig { name, push_notification_config }).into_config()?;
    if !parent.is_empty() {
        config.task_id = read_name("parent", &parent)?.0;
    }
    if !config_id.is_empty() {
        config.id = config_id;
    }
    Ok(config)
}

fn nonzero(number: i32) -> Option<i32> {
    (number != 0).then_some(number)
}

impl TryFrom<Request> for ProtoParams {
    type Error = Error;

    fn try_from(request: Request) -> Result<Self, Error> {
        let named = |name| Self::Named(NamedRequest { name, history_length: 0 });
        Ok(match request {
            Request::SendMessage(send) | Request::SendStreamingMessage(send) => {
                Self::Send(send.try_into()?)
            }
            Request::GetTask(get) => Self::Named(NamedRequest {
                name: task_name(&get.id),
                history_length: get.history_length.unwrap_or_default(),
            }),
            Request::CancelTask(cancel) => named(task_name(&cancel.id)),
            Request::SubscribeToTask(to) => named(task_name(&to.id)),
            Request::CreatePushConfig(config) => Self::CreateConfig(CreateConfigRequest {
                parent: task_name(&config.task_id),
                config_id: config.id.clone(),
                config: Some(config.into()),
                ..CreateConfigRequest::default()
            }),
            Request::GetPushConfig(of) | Request::DeletePushConfig(of) => {
                named(webhook_name(&of.task_id, &of.id))
            }
            Request::ListPushConfigs(of) => Self::ListConfigs(ListConfigsRequest {
                parent: task_name(&of.task_id),
                page_size: of.page_size,
                page_token: of.page_token,
            }),
            Request::ListTasks(list) => Self::ListTasks(list),
            Request::GetExtendedAgentCard(_) => Self::Empty {},
        })
    }
}

impl TryFrom<SendMessageRequest> for SendRequest {
    type Error = Error;

    fn try_from(send: SendMessageRequest) -> Result<Self, Error> {
        let SendMessageRequest { message, configuration, metadata, .. } = send;
        if !message.reference_task_ids.is_empty() {
            let why = "in A2A 0.3, only JSON-RPC can carry a message's `referenceTaskIds`";
            return Err(Error::new(ErrorKind::UnsupportedOperation, why));
        }
        let configuration = Some(Configuration {
            accepted_output_modes: configuration.accepted_output_modes,
            push_notification: configuration.task_push_notification_config.map(Into::into),
            history_length: configuration.history_length.unwrap_or_default(),
            blocking: !configuration.return_immediately,
        });
        Ok(Self { request: message.into(), configuration, metadata })
    }
}
