//! The requests. A number that is 0 is not stated, so a `historyLength` of 0 sets no limit.

use serde::Serialize;

use super::content::Message;
use super::message;
use super::push::{Config, NamedConfig, read_name, task_name, webhook_name};
use crate::proto_json::Int;
use crate::{
    Error, ErrorKind, GetTaskRequest, ListTaskPushNotificationConfigsRequest, ListTasksRequest,
    Metadata, Operation, Request, SendMessageConfiguration, SendMessageRequest,
    TaskPushNotificationConfig, TaskPushNotificationConfigRequest, decode,
};

message!(pub(crate) Send {
    request: Message = "message",
    configuration: Option<Configuration> = "configuration",
    metadata: Metadata = "metadata",
});

message!(pub(super) Configuration {
    accepted_output_modes: Vec<String> = "acceptedOutputModes",
    push_notification: Option<Config> = "pushNotification",
    history_length: i32 = "historyLength" as Int,
    blocking: bool = "blocking"[required],
});

message!(pub(crate) Named { name: String = "name", history_length: i32 = "historyLength" as Int });

// The proto makes the config alone the body of an HTTP request, and the specification's text the
// whole request. There are clients of each kind, so this reads both.
message!(pub(crate) Create {
    parent: String = "parent",
    config_id: String = "configId",
    config: Option<NamedConfig> = "config",
    name: String = "name",
    push_notification_config: Config = "pushNotificationConfig",
});

message!(pub(crate) ListConfigs {
    parent: String = "parent",
    page_size: i32 = "pageSize" as Int,
    page_token: String = "pageToken",
});

pub(crate) fn read_request(operation: Operation, json: &[u8]) -> Result<Request, Error> {
    let named = || {
        let Named { name, history_length } = decode(json)?;
        read_name("name", &name).map(|(task, id)| (task, id, stated(history_length)))
    };
    let webhook = || named().map(|(task, id, _)| TaskPushNotificationConfigRequest::new(task, id));
    Ok(match operation {
        Operation::SendMessage => Request::SendMessage(read_send(json)?),
        Operation::SendStreamingMessage => Request::SendStreamingMessage(read_send(json)?),
        Operation::GetTask => {
            let (id, _, history_length) = named()?;
            Request::GetTask(GetTaskRequest { id, history_length, ..Default::default() })
        }
        Operation::CancelTask => Request::CancelTask(named()?.0.as_str().into()),
        Operation::SubscribeToTask => Request::SubscribeToTask(named()?.0.as_str().into()),
        Operation::CreatePushConfig => Request::CreatePushConfig(read_create(json)?),
        Operation::GetPushConfig => Request::GetPushConfig(webhook()?),
        Operation::DeletePushConfig => Request::DeletePushConfig(webhook()?),
        Operation::ListPushConfigs => {
            let ListConfigs { parent, page_size, page_token } = decode(json)?;
            let (tenant, (task_id, _)) = (String::new(), read_name("parent", &parent)?);
            Request::ListPushConfigs(ListTaskPushNotificationConfigsRequest {
                tenant,
                task_id,
                page_size,
                page_token,
            })
        }
        // 0.3 gives the list no parameters, and 1.0's are better than none.
        Operation::ListTasks | Operation::GetExtendedAgentCard => Request::decode(operation, json)?,
    })
}

fn read_send(json: &[u8]) -> Result<SendMessageRequest, Error> {
    let Send { request, configuration, metadata } = decode(json)?;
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
        history_length: stated(configuration.history_length),
        return_immediately: !configuration.blocking,
    });
    let configuration = configuration.unwrap_or_default();
    Ok(SendMessageRequest { configuration, metadata, ..crate::Message::from(request).into() })
}

fn read_create(json: &[u8]) -> Result<TaskPushNotificationConfig, Error> {
    let Create { parent, config_id, config, name, push_notification_config } = decode(json)?;
    let mut config = config.unwrap_or(NamedConfig { name, push_notification_config }).read()?;
    if !parent.is_empty() {
        config.task_id = read_name("parent", &parent)?.0;
    }
    if !config_id.is_empty() {
        config.id = config_id;
    }
    Ok(config)
}

fn stated(number: i32) -> Option<i32> {
    (number != 0).then_some(number)
}

#[derive(Serialize)]
#[serde(untagged)]
pub(crate) enum Params {
    Send(Box<Send>),
    Named(Named),
    Create(Box<Create>),
    ListConfigs(ListConfigs),
    ListTasks(ListTasksRequest),
    Empty {},
}

impl TryFrom<Request> for Params {
    type Error = Error;

    fn try_from(request: Request) -> Result<Self, Error> {
        let named = |name| Self::Named(Named { name, history_length: 0 });
        Ok(match request {
            Request::SendMessage(send) | Request::SendStreamingMessage(send) => {
                Self::Send(Box::new(send.try_into()?))
            }
            Request::GetTask(get) => Self::Named(Named {
                name: task_name(&get.id),
                history_length: get.history_length.unwrap_or_default(),
            }),
            Request::CancelTask(cancel) => named(task_name(&cancel.id)),
            Request::SubscribeToTask(to) => named(task_name(&to.id)),
            Request::CreatePushConfig(config) => Self::Create(Box::new(Create {
                parent: task_name(&config.task_id),
                config_id: config.id.clone(),
                config: Some(config.into()),
                ..Create::default()
            })),
            Request::GetPushConfig(of) | Request::DeletePushConfig(of) => {
                named(webhook_name(&of.task_id, &of.id))
            }
            Request::ListPushConfigs(of) => Self::ListConfigs(ListConfigs {
                parent: task_name(&of.task_id),
                page_size: of.page_size,
                page_token: of.page_token,
            }),
            Request::ListTasks(list) => Self::ListTasks(list),
            Request::GetExtendedAgentCard(_) => Self::Empty {},
        })
    }
}

impl TryFrom<SendMessageRequest> for Send {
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
