//! The parameters of 0.3's methods.

use serde::{Deserialize, Serialize};

use super::content::Message;
use super::nullable;
use super::push::{PushConfig, PushParams, TaskPushConfig};
use crate::{
    Error, Metadata, Operation, Request, SendMessageConfiguration, SendMessageRequest,
    TaskPushNotificationConfigRequest, decode,
};

pub(crate) fn read_request(operation: Operation, json: &[u8]) -> Result<Request, Error> {
    let send = || decode::<SendParams>(json).map(Into::into);
    let push = || {
        decode::<PushParams>(json)
            .map(|of| TaskPushNotificationConfigRequest::new(of.task_id, of.id))
    };
    match operation {
        Operation::CreatePushConfig => {
            decode::<TaskPushConfig>(json).map(|config| Request::CreatePushConfig(config.into()))
        }
        Operation::GetPushConfig => push().map(Request::GetPushConfig),
        Operation::ListPushConfigs => {
            push().map(|of| Request::ListPushConfigs(of.task_id.as_str().into()))
        }
        Operation::DeletePushConfig => push().map(Request::DeletePushConfig),
        Operation::SendMessage => send().map(Request::SendMessage),
        Operation::SendStreamingMessage => send().map(Request::SendStreamingMessage),
        // The parameters of the other methods have the same JSON in both versions.
        _ => Request::decode(operation, json),
    }
}

#[derive(Serialize)]
#[serde(untagged)]
pub(crate) enum JsonRpcParams {
    Send(SendParams),
    PushConfig(TaskPushConfig),
    Push(PushParams),
    Unchanged(Request),
}

impl From<Request> for JsonRpcParams {
    fn from(mut request: Request) -> Self {
        request.tenant_mut().clear();
        match request {
            Request::SendMessage(send) | Request::SendStreamingMessage(send) => {
                Self::Send(send.into())
            }
            Request::CreatePushConfig(config) => Self::PushConfig(config.into()),
            Request::GetPushConfig(of) | Request::DeletePushConfig(of) => {
                Self::Push(PushParams { task_id: of.task_id, id: of.id })
            }
            Request::ListPushConfigs(of) => {
                Self::Push(PushParams { task_id: of.task_id, id: String::new() })
            }
            other => Self::Unchanged(other),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct SendParams {
    message: Message,
    #[serde(default, deserialize_with = "nullable")]
    configuration: Configuration,
    #[serde(default, deserialize_with = "nullable", skip_serializing_if = "Metadata::is_empty")]
    metadata: Metadata,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Configuration {
    #[serde(deserialize_with = "nullable", skip_serializing_if = "Vec::is_empty")]
    accepted_output_modes: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    history_length: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    push_notification_config: Option<PushConfig>,
    /// 0.3 states no default and its servers differ, so this is always written.
    blocking: Option<bool>,
}

impl From<SendParams> for SendMessageRequest {
    fn from(SendParams { message, configuration, metadata }: SendParams) -> Self {
        let configuration = SendMessageConfiguration {
            accepted_output_modes: configuration.accepted_output_modes,
            task_push_notification_config: configuration.push_notification_config.map(Into::into),
            history_length: configuration.history_length,
            return_immediately: configuration.blocking == Some(false),
            ..SendMessageConfiguration::default()
        };
        Self { message: message.into(), configuration, metadata, ..Self::default() }
    }
}

impl From<SendMessageRequest> for SendParams {
    fn from(send: SendMessageRequest) -> Self {
        let SendMessageRequest { message, configuration, metadata, .. } = send;
        let configuration = Configuration {
            accepted_output_modes: configuration.accepted_output_modes,
            history_length: configuration.history_length,
            push_notification_config: configuration.task_push_notification_config.map(Into::into),
            blocking: Some(!configuration.return_immediately),
        };
        Self { message: message.into(), configuration, metadata }
    }
}
