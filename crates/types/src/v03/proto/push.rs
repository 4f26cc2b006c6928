//! Webhook configurations, and the resource names that stand for ids.

use super::message;
use crate::{AuthenticationInfo, Error, TaskPushNotificationConfig};

const WEBHOOKS: &str = "/pushNotificationConfigs";

pub(super) fn task_name(task: &str) -> String {
    format!("tasks/{task}")
}

pub(super) fn webhook_name(task: &str, id: &str) -> String {
    format!("tasks/{task}{WEBHOOKS}/{id}")
}

/// Returns the ids of the task and the webhook in a resource name. The name may be empty, because
/// on HTTP+JSON the path carries the ids.
pub(super) fn read_name(field: &str, name: &str) -> Result<(String, String), Error> {
    let ids = name.strip_prefix("tasks/").or(name.is_empty().then_some(""));
    let ids = ids.ok_or_else(|| Error::field(field, "must start with `tasks/` and a task's id"))?;
    let (task, id) = ids.split_once(WEBHOOKS).unwrap_or((ids, ""));
    Ok((task.to_owned(), id.strip_prefix('/').unwrap_or(id).to_owned()))
}

message!(NamedConfig {
    name: String = "name",
    push_notification_config: PushConfig = "pushNotificationConfig",
});

impl NamedConfig {
    pub(super) fn into_config(self) -> Result<TaskPushNotificationConfig, Error> {
        let (task_id, id) = read_name("name", &self.name)?;
        let mut config = TaskPushNotificationConfig::from(self.push_notification_config);
        if config.id.is_empty() {
            config.id = id;
        }
        Ok(TaskPushNotificationConfig { task_id, ..config })
    }
}

impl From<TaskPushNotificationConfig> for NamedConfig {
    fn from(config: TaskPushNotificationConfig) -> Self {
        let name = webhook_name(&config.task_id, &config.id);
        Self { name, push_notification_config: config.into() }
    }
}

message!(PushConfig {
    id: String = "id",
    url: String = "url",
    token: String = "token",
    authentication: Option<Authentication> = "authentication",
});

message!(Authentication {
    schemes: Vec<String> = "schemes",
    credentials: String = "credentials",
});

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
