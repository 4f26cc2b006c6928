//! Creating, reading, listing and deleting a task's webhooks.

use duta_types::{
    Error, ErrorKind, ListTaskPushNotificationConfigsRequest,
    ListTaskPushNotificationConfigsResponse, Operation, TaskPushNotificationConfig,
    TaskPushNotificationConfigRequest, Version,
};

use super::Courier;
use super::settings::{Settings, shown};
use crate::audit::Cause;
use crate::lifecycle::not_found;
use crate::log::Notes;
use crate::store::{CommitError, TaskHead, Webhook, WebhookRegistration, WebhookState};
use crate::{Call, Engine};

const MAX_ID_BYTES: usize = 256;

impl Engine {
    /// Adds a webhook for a task's later events, or sets one anew.
    pub async fn create_webhook(
        &self,
        call: &Call,
        config: TaskPushNotificationConfig,
    ) -> Result<TaskPushNotificationConfig, Error> {
        self.courier(Operation::CreatePushConfig)?;
        let task_id = config.task_id.clone();
        let head = self.find_head(call, &task_id).await?;
        let registration = self.registration(call, config, "")?;
        let others = self.0.store.webhooks(head.id.key).await?;
        let earlier = others.into_iter().find(|other| Some(&other.id) == registration.id.as_ref());
        if earlier.is_none() {
            self.0.backlog.acquire(&head.owner)?;
        }
        let audit = self.record_webhook(Operation::CreatePushConfig, call, &head, "created");
        let engine = self.clone();
        self.detached(async move {
            let serial = registration.serial;
            let stored = engine.0.store.register_webhook(
                head.id.key,
                head.owner.clone(),
                registration,
                audit,
            );
            let webhook = stored.await.map_err(|error| match error {
                CommitError::Fenced => not_found(),
                error => engine.refusal(error),
            })?;
            if let Some(replaced) = earlier.filter(|earlier| earlier.serial != webhook.serial) {
                engine.0.senders.stop(replaced.serial);
            }
            if webhook.serial == serial && webhook.state == WebhookState::Due {
                engine.start_sender(&webhook, &head.owner);
            }
            Ok(shown(webhook, &task_id))
        })
        .await
    }

    /// Reads a webhook. With no id, it is the task's first.
    pub async fn get_webhook(
        &self,
        call: &Call,
        TaskPushNotificationConfigRequest { task_id, id, .. }: TaskPushNotificationConfigRequest,
    ) -> Result<TaskPushNotificationConfig, Error> {
        let (_, all) = self.webhooks(call, &task_id, Operation::GetPushConfig).await?;
        let found = all.into_iter().find(|webhook| id.is_empty() || webhook.id == id);
        let missing = || Error::new(ErrorKind::TaskNotFound, "the task has no such webhook");
        found.map(|webhook| shown(webhook, &task_id)).ok_or_else(missing)
    }

    /// Lists a task's webhooks, oldest first.
    pub async fn list_webhooks(
        &self,
        call: &Call,
        request: ListTaskPushNotificationConfigsRequest,
    ) -> Result<ListTaskPushNotificationConfigsResponse, Error> {
        let (_, mut page) =
            self.webhooks(call, &request.task_id, Operation::ListPushConfigs).await?;
        if !request.page_token.is_empty() {
            let from = u64::from_str_radix(&request.page_token, 16)
                .map_err(|_| Error::field("pageToken", "is not the nextPageToken of a page"))?;
            page.retain(|webhook| webhook.serial >= from);
        }
        let mut response = ListTaskPushNotificationConfigsResponse::default();
        if let Ok(size @ 1..) = usize::try_from(request.page_size)
            && let Some(next) = page.get(size)
        {
            response.next_page_token = format!("{:x}", next.serial);
            page.truncate(size);
        }
        response.configs = page.into_iter().map(|one| shown(one, &request.task_id)).collect();
        Ok(response)
    }

    /// Deletes a webhook, if it is there.
    pub async fn delete_webhook(
        &self,
        call: &Call,
        TaskPushNotificationConfigRequest { task_id, id, .. }: TaskPushNotificationConfigRequest,
    ) -> Result<(), Error> {
        let (head, all) = self.webhooks(call, &task_id, Operation::DeletePushConfig).await?;
        if let Some(webhook) = all.iter().find(|webhook| webhook.id == id) {
            let audit = self.record_webhook(Operation::DeletePushConfig, call, &head, "deleted");
            self.0.store.delete_webhook(webhook.serial, audit).await?;
            self.0.senders.stop(webhook.serial);
        }
        Ok(())
    }

    /// Checks the webhook that comes with a message. Clients repeat it with each turn.
    pub(crate) fn inline_webhook(
        &self,
        call: &Call,
        config: TaskPushNotificationConfig,
    ) -> Result<Box<WebhookRegistration>, Error> {
        let path = match call.version {
            Version::V0_3 => "configuration.pushNotificationConfig.",
            _ => "configuration.taskPushNotificationConfig.",
        };
        let registration = self.registration(call, config, path)?;
        self.0.backlog.acquire(call.caller.owner())?;
        Ok(Box::new(WebhookRegistration { merges: true, ..registration }))
    }

    fn registration(
        &self,
        call: &Call,
        config: TaskPushNotificationConfig,
        path: &str,
    ) -> Result<WebhookRegistration, Error> {
        let field = |name: &str| format!("{path}{name}");
        let (id, url) = (config.id.clone(), config.url.clone());
        let checked = self.courier(Operation::CreatePushConfig)?.check(&url);
        checked.map_err(|problem| Error::field(field("url"), problem))?;
        // It becomes a segment of a path, and of a resource name in 0.3.
        if id.len() > MAX_ID_BYTES
            || matches!(&*id, "." | "..")
            || id.contains(|c: char| c == '/' || c.is_control())
        {
            let problem = format!("must be fit for a path, and at most {MAX_ID_BYTES} bytes");
            return Err(Error::field(field("id"), problem));
        }
        let settings = Settings::new(config, call, field)?.encode();
        Ok(WebhookRegistration {
            serial: self.new_key(),
            id: Some(id).filter(|id| !id.is_empty()),
            merges: false,
            replaces: None,
            url,
            settings,
            limit: self.0.limits.max_webhooks,
        })
    }

    async fn webhooks(
        &self,
        call: &Call,
        task_id: &str,
        operation: Operation,
    ) -> Result<(TaskHead, Vec<Webhook>), Error> {
        self.courier(operation)?;
        let key = self.find_head(call, task_id).await?.id.key;
        let webhooks = self.0.store.webhooks(key).await?;
        // Or an anonymous caller could be shown those of whoever has just adopted the task.
        self.find_head(call, task_id).await.map(|head| (head, webhooks))
    }

    fn record_webhook(
        &self,
        by: Operation,
        call: &Call,
        head: &TaskHead,
        outcome: &str,
    ) -> Vec<u8> {
        let trace = Notes::decode(&head.notes).ok().and_then(|notes| notes.trace);
        self.record_on(&Cause::call(by, call), head, trace.as_ref(), outcome)
    }

    fn courier(&self, operation: Operation) -> Result<&Courier, Error> {
        self.0.courier.as_ref().ok_or_else(|| operation.unsupported())
    }
}
