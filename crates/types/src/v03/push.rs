//! Webhook configurations, which 0.3 nests inside their task's id.

use serde::{Deserialize, Serialize};

use super::nullable;
use crate::{AuthenticationInfo, TaskPushNotificationConfig};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct TaskPushConfig {
    task_id: String,
    push_notification_config: PushConfig,
}

impl From<TaskPushConfig> for TaskPushNotificationConfig {
    fn from(config: TaskPushConfig) -> Self {
        Self { task_id: config.task_id, ..config.push_notification_config.into() }
    }
}

impl From<TaskPushNotificationConfig> for TaskPushConfig {
    fn from(config: TaskPushNotificationConfig) -> Self {
        Self { task_id: config.task_id.clone(), push_notification_config: config.into() }
    }
}

/// The parameters of reading, listing and deleting.
#[derive(Serialize, Deserialize)]
pub(crate) struct PushParams {
    #[serde(rename = "id")]
    pub(super) task_id: String,
    #[serde(rename = "pushNotificationConfigId")]
    #[serde(default, deserialize_with = "nullable", skip_serializing_if = "String::is_empty")]
    pub(super) id: String,
}

#[derive(Serialize, Deserialize)]
pub(super) struct PushConfig {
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
        let authentication = authentication.map(|Authentication { schemes, credentials }| {
            AuthenticationInfo::new(schemes.into_iter().next().unwrap_or_default(), credentials)
        });
        Self { id, url, token, authentication, ..Self::default() }
    }
}

impl From<TaskPushNotificationConfig> for PushConfig {
    fn from(config: TaskPushNotificationConfig) -> Self {
        let authentication = config.authentication.map(|info| Authentication {
            schemes: vec![info.scheme],
            credentials: info.credentials,
        });
        Self { id: config.id, url: config.url, token: config.token, authentication }
    }
}
