//! Webhook configurations, and the requests about them.

use std::fmt;

use crate::proto_json::Int;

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
    /// How to sign in to the receiver.
    pub authentication: Option<AuthenticationInfo>,
}

proto_message!(TaskPushNotificationConfig {
    tenant: "tenant",
    id: "id",
    task_id: "taskId",
    url: "url"[required],
    token: "token",
    authentication: "authentication",
});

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
    /// The webhook.
    pub id: String,
}

proto_message!(TaskPushNotificationConfigRequest {
    tenant: "tenant",
    task_id: "taskId"[required],
    id: "id"[required],
});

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
    page_size: "pageSize" as Int,
    page_token: "pageToken",
});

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
