//! The parameters of 0.3's methods.

use serde::{Deserialize, Serialize};

use super::content::Message;
use super::nullable;
use crate::{
    AuthenticationInfo, Error, Metadata, Operation, Request, SendMessageConfiguration,
    SendMessageRequest, TaskPushNotificationConfig, decode,
};

pub(crate) fn read_request(operation: Operation, json: &[u8]) -> Result<Request, Error> {
    let send = || decode::<SendParams>(json).map(Into::into);
    match operation {
        Operation::SendMessage => send().map(Request::SendMessage),
        Operation::SendStreamingMessage => send().map(Request::SendStreamingMessage),
        // The parameters of the other methods have the same JSON in both versions.
        _ => Request::decode(operation, json),
    }
}

#[derive(Serialize)]
#[serde(untagged)]
pub(crate) enum Params {
    Send(SendParams),
    Unchanged(Request),
}

impl From<Request> for Params {
    fn from(mut request: Request) -> Self {
        request.tenant_mut().clear();
        match request {
            Request::SendMessage(send) | Request::SendStreamingMessage(send) => {
                Self::Send(send.into())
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
        };
        Self { tenant: String::new(), message: message.into(), configuration, metadata }
    }
}

impl From<SendMessageRequest> for SendParams {
    fn from(
        SendMessageRequest { message, configuration, metadata, .. }: SendMessageRequest,
    ) -> Self {
        let configuration = Configuration {
            accepted_output_modes: configuration.accepted_output_modes,
            history_length: configuration.history_length,
            push_notification_config: configuration.task_push_notification_config.map(Into::into),
            blocking: Some(!configuration.return_immediately),
        };
        Self { message: message.into(), configuration, metadata }
    }
}

#[derive(Serialize, Deserialize)]
struct PushConfig {
    #[serde(default, deserialize_with = "nullable", skip_serializing_if = "String::is_empty")]
    id: String,
    url: String,
    #[serde(default, deserialize_with = "nullable", skip_serializing_if = "String::is_empty")]
    token: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    authentication: Option<Authentication>,
}

#[derive(Serialize, Deserialize)]
struct Authentication {
    schemes: Vec<String>,
    #[serde(default, deserialize_with = "nullable", skip_serializing_if = "String::is_empty")]
    credentials: String,
}

impl From<PushConfig> for TaskPushNotificationConfig {
    fn from(PushConfig { id, url, token, authentication }: PushConfig) -> Self {
        let authentication =
            authentication.map(|Authentication { schemes, credentials }| AuthenticationInfo {
                scheme: schemes.into_iter().next().unwrap_or_default(),
                credentials,
            });
        Self { id, url, token, authentication, ..Self::default() }
    }
}

impl From<TaskPushNotificationConfig> for PushConfig {
    fn from(config: TaskPushNotificationConfig) -> Self {
        let authentication =
            config.authentication.map(|AuthenticationInfo { scheme, credentials }| {
                Authentication { schemes: vec![scheme], credentials }
            });
        Self { id: config.id, url: config.url, token: config.token, authentication }
    }
}
