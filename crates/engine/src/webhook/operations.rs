//! Creates, reads, lists, deletes and retries a task's webhooks.

use std::sync::Arc;

use duta_types::{
    Error, ErrorKind, ListTaskPushNotificationConfigsRequest,
    ListTaskPushNotificationConfigsResponse, Operation, TaskPushNotificationConfig,
    TaskPushNotificationConfigRequest, Version,
};

use super::WebhookClient;
use super::settings::{WebhookSettings, public_config};
use crate::audit::AuditCause;
use crate::ext::*;
use crate::lifecycle::not_found;
use crate::log::TaskNotes;
use crate::store::{CommitError, TaskHead, Webhook, WebhookRegistration, WebhookState};
use crate::{AgentCall, Engine, TaskId};

const MAX_ID_BYTES: usize = 256;

impl Engine {
    /// Adds a webhook for a task's later events, or replaces the webhook that has the same id.
    pub async fn create_webhook(
        &self,
        call: &AgentCall,
        config: TaskPushNotificationConfig,
    ) -> Result<TaskPushNotificationConfig, Error> {
        self.webhook_client(Operation::CreatePushConfig)?;
        let task_id = config.task_id.clone();
        let head = self.find_head(call, &task_id).await?;
        let registration = self.registration(call, config, "")?;
        let others = self.0.store.webhooks(head.id.key).await?;
        let earlier = others.into_iter().find(|other| Some(&other.id) == registration.id.as_ref());
        if earlier.is_none() {
            self.0.backlog.acquire(&head.owner)?;
            self.check_disk(&head.owner)?;
        }
        let audit = self.record_webhook(Operation::CreatePushConfig, call, &head, "created");
        let replaced = earlier.map(|earlier| earlier.serial);
        let webhook = self.store_webhook(head, registration, replaced, audit, not_found).await?;
        Ok(public_config(webhook, &task_id, call))
    }

    /// Reads a webhook. With no id, it is the task's first.
    pub async fn get_webhook(
        &self,
        call: &AgentCall,
        TaskPushNotificationConfigRequest { task_id, id, .. }: TaskPushNotificationConfigRequest,
    ) -> Result<TaskPushNotificationConfig, Error> {
        let (_, all) = self.webhooks(call, &task_id, Operation::GetPushConfig).await?;
        let found = all.into_iter().find(|webhook| id.is_empty() || webhook.id == id);
        let missing = || Error::new(ErrorKind::TaskNotFound, "the task has no such webhook");
        found.map(|webhook| public_config(webhook, &task_id, call)).ok_or_else(missing)
    }

    /// Lists a task's webhooks, oldest first.
    pub async fn list_webhooks(
        &self,
        call: &AgentCall,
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
        response.configs =
            page.into_iter().map(|one| public_config(one, &request.task_id, call)).collect();
        Ok(response)
    }

    /// Deletes a webhook, if it is there.
    pub async fn delete_webhook(
        &self,
        call: &AgentCall,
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

    /// Registers a failing webhook again for an operator, as its caller could. Delivery goes on at
    /// once from the event that failed, on this replica, and the earlier sender finds its webhook gone.
    pub async fn retry_webhook(
        &self,
        task_id: &str,
        serial: u64,
        operator: Arc<str>,
    ) -> Result<(), Error> {
        if !self.has_webhooks() {
            return Err(Error::new(ErrorKind::UnsupportedOperation, "webhooks are turned off"));
        }
        let id = TaskId::parse(task_id).ok_or_else(not_failing)?;
        let head = self.head_of(id).await?.ok_or_else(not_failing)?;
        let mut all = self.0.store.webhooks(id.key).await?.into_iter();
        let failing = all.find(|webhook| webhook.serial == serial && webhook.failure.is_some());
        let Webhook { id, url, settings, .. } = failing.ok_or_else(not_failing)?;
        let registration = WebhookRegistration {
            serial: self.new_key(),
            id: Some(id),
            merges: false,
            replaces: Some(serial),
            url,
            settings,
            limit: self.limits().max_webhooks,
        };
        let cause = AuditCause::of_head("RetryWebhook", &head).by(operator);
        let trace = TaskNotes::decode(&head.notes)?.trace;
        let audit = self.audit_record(&cause, &head, trace.as_ref(), "retried");
        self.store_webhook(head, registration, Some(serial), audit, not_failing).await.map(drop)
    }

    /// Stores a registration, and starts its sender in place of that of the `replaced` webhook.
    /// `fenced` gives the error for a task or a webhook that has changed meanwhile.
    async fn store_webhook(
        &self,
        head: TaskHead,
        registration: WebhookRegistration,
        replaced: Option<u64>,
        audit: Vec<u8>,
        fenced: fn() -> Error,
    ) -> Result<Webhook, Error> {
        let (engine, serial) = (self.clone(), registration.serial);
        self.detached(async move {
            let (store, owner) = (&engine.0.store, head.owner.clone());
            let stored = store.register_webhook(head.id.key, owner, registration, audit).await;
            let webhook = stored.map_err(|error| match error {
                CommitError::Fenced => fenced(),
                error => engine.commit_error(error),
            })?;
            if let Some(replaced) = replaced.filter(|replaced| *replaced != webhook.serial) {
                engine.0.senders.stop(replaced);
            }
            if webhook.serial == serial && webhook.state == WebhookState::Due {
                engine.start_sender(&webhook, &head.owner);
            }
            Ok(webhook)
        })
        .await
    }

    /// Checks the webhook that comes with a message. Clients repeat it with each turn.
    pub(crate) fn inline_webhook(
        &self,
        call: &AgentCall,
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
        call: &AgentCall,
        config: TaskPushNotificationConfig,
        path: &str,
    ) -> Result<WebhookRegistration, Error> {
        let field = |name: &str| format!("{path}{name}");
        let (id, url) = (config.id.clone(), config.url.clone());
        let checked = self.webhook_client(Operation::CreatePushConfig)?.check(&url);
        checked.map_err(|problem| Error::field(field("url"), problem))?;
        // The id becomes a segment of a path, and of a resource name in 0.3.
        if id.len() > MAX_ID_BYTES
            || matches!(&*id, "." | "..")
            || id.contains(|c: char| c == '/' || c.is_control())
        {
            let problem = format!("must be fit for a path, and at most {MAX_ID_BYTES} bytes");
            return Err(Error::field(field("id"), problem));
        }
        let settings = WebhookSettings::new(config, call, field)?.encode();
        Ok(WebhookRegistration {
            serial: self.new_key(),
            id: Some(id).filter(|id| !id.is_empty()),
            merges: false,
            replaces: None,
            url,
            settings,
            limit: self.limits().max_webhooks,
        })
    }

    async fn webhooks(
        &self,
        call: &AgentCall,
        task_id: &str,
        operation: Operation,
    ) -> Result<(TaskHead, Vec<Webhook>), Error> {
        self.webhook_client(operation)?;
        let key = self.find_head(call, task_id).await?.id.key;
        let webhooks = self.0.store.webhooks(key).await?;
        // The task is checked again, or an anonymous caller could be shown the webhooks of whoever
        // has just adopted it.
        self.find_head(call, task_id).await.map(|head| (head, webhooks))
    }

    fn record_webhook(
        &self,
        by: Operation,
        call: &AgentCall,
        head: &TaskHead,
        outcome: &str,
    ) -> Vec<u8> {
        let trace = TaskNotes::decode(&head.notes).ok().and_then(|notes| notes.trace);
        self.audit_record(&AuditCause::call(by, call), head, trace.as_ref(), outcome)
    }

    fn webhook_client(&self, operation: Operation) -> Result<Arc<WebhookClient>, Error> {
        self.0.webhook_client.load_full().ok_or_else(|| operation.unsupported())
    }
}

fn not_failing() -> Error {
    Error::new(ErrorKind::UnsupportedOperation, "that webhook is gone, or is no longer failing")
}
