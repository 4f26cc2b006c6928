//! Webhook configurations, and the requests about them.

use std::fmt;

use crate::proto_json::{Int32, OrUnset};

/// Where a task's events are posted.
#[derive(Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct TaskPushNotificationConfig {
    /// The agent, where one address serves several.
    pub tenant: String,
    /// Unique within the task.
    pub id: String,
    /// The task.
    pub task_id: String,
    /// The receiver.
    pub url: String,
    /// A secret that the receiver expects back.
    pub token: String,
    /// How to authenticate to the receiver.
    pub authentication: Option<AuthenticationInfo>,
    /// In A2A 1.1, the version in which events are posted. By default it is that of the request.
    pub protocol_version: String,
}

proto_message!(TaskPushNotificationConfig {
    tenant: "tenant",
    id: "id",
    task_id: "taskId",
    url: "url"[required],
    token: "token",
    authentication: "authentication",
    protocol_version: "protocolVersion" as OrUnset<String>,
});

impl TaskPushNotificationConfig {
    /// A webhook at `url`, for no task yet.
    pub fn new(url: impl Into<String>) -> Self {
        Self { url: url.into(), ..Self::default() }
    }
}

impl fmt::Debug for TaskPushNotificationConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TaskPushNotificationConfig")
            .field("id", &self.id)
            .field("task_id", &self.task_id)
            .field("url", &self.url)
            .finish_non_exhaustive()
    }
}

/// The `Authorization` header of a webhook.
#[derive(Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct AuthenticationInfo {
    /// Such as `Bearer`.
    pub scheme: String,
    /// What follows the scheme.
    pub credentials: String,
}

proto_message!(AuthenticationInfo { scheme: "scheme"[required], credentials: "credentials" });

impl AuthenticationInfo {
    /// The header `Authorization: SCHEME CREDENTIALS`.
    pub fn new(scheme: impl Into<String>, credentials: impl Into<String>) -> Self {
        Self { scheme: scheme.into(), credentials: credentials.into() }
    }
}

impl fmt::Debug for AuthenticationInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AuthenticationInfo").field("scheme", &self.scheme).finish_non_exhaustive()
    }
}

/// Reads or deletes one webhook. The proto has a message for each, with the same fields.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct TaskPushNotificationConfigRequest {
    /// The agent, where one address serves several.
    pub tenant: String,
    /// The task.
    pub task_id: String,
    /// The webhook. 0.3 lets a read leave it out, to mean the task's first.
    pub id: String,
}

proto_message!(TaskPushNotificationConfigRequest {
    tenant: "tenant",
    task_id: "taskId"[required],
    id: "id"[required],
});

impl TaskPushNotificationConfigRequest {
    /// A request about the webhook `id` of a task.
    pub fn new(task_id: impl Into<String>, id: impl Into<String>) -> Self {
        Self { task_id: task_id.into(), id: id.into(), ..Self::default() }
    }
}

/// Lists a task's webhooks.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct ListTaskPushNotificationConfigsRequest {
    /// The agent, where one address serves several.
    pub tenant: String,
    /// The task.
    pub task_id: String,
    /// At most this many.
    pub page_size: i32,
    /// The `next_page_token` of the page before.
    pub page_token: String,
}

proto_message!(ListTaskPushNotificationConfigsRequest {
    tenant: "tenant",
    task_id: "taskId"[required],
    page_size: "pageSize" as Int32,
    page_token: "pageToken",
});

impl From<&str> for ListTaskPushNotificationConfigsRequest {
    fn from(task_id: &str) -> Self {
        Self { task_id: task_id.to_owned(), ..Self::default() }
    }
}

/// A page of webhooks.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct ListTaskPushNotificationConfigsResponse {
    /// The webhooks.
    pub configs: Vec<TaskPushNotificationConfig>,
    /// Empty on the last page.
    pub next_page_token: String,
}

proto_message!(ListTaskPushNotificationConfigsResponse {
    configs: "configs",
    next_page_token: "nextPageToken",
});
