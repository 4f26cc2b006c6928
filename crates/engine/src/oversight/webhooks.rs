//! Webhooks that fail, and trying them again.

use std::sync::Arc;

use duta_types::{Error, ErrorKind, Timestamp};
use serde::Serialize;
use url::Url;

use super::caller_name;
use crate::audit::Cause;
use crate::log::Notes;
use crate::store::{CommitError, TaskHead, Webhook, WebhookRegistration, WebhookState};
use crate::{Caller, Engine, TaskId};

const PAGE_WEBHOOKS: usize = 50;

#[derive(Serialize)]
struct Page {
    webhooks: Vec<Failing>,
    next: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Failing {
    /// As text, since it is past what a double holds.
    serial: String,
    task_id: String,
    agent: Arc<str>,
    caller: String,
    /// No more of the URL, whose path or query may be a credential.
    origin: String,
    since: Timestamp,
    reason: String,
    is_given_up: bool,
    undelivered: u64,
}

impl Engine {
    /// A page of the webhooks whose last try failed, newest first, from an earlier page's `next`.
    pub async fn failing_webhooks(
        &self,
        next: Option<u64>,
    ) -> Result<impl Serialize + use<>, Error> {
        let before = next.unwrap_or(u64::MAX).min(i64::MAX.cast_unsigned());
        let mut found = self.0.store.failing_webhooks(before, PAGE_WEBHOOKS + 1).await?;
        let has_more = found.len() > PAGE_WEBHOOKS;
        found.truncate(PAGE_WEBHOOKS);
        let next = found.last().filter(|_| has_more).map(|(last, _)| last.serial.to_string());
        Ok(Page { webhooks: found.into_iter().filter_map(describe).collect(), next })
    }

    /// Sets a failing webhook anew, as its caller could. It goes on at once from the event that
    /// failed, on this replica, and whichever sender it had finds it gone.
    pub async fn retry_webhook(&self, task_id: &str, serial: u64) -> Result<(), Error> {
        if self.0.courier.is_none() {
            return Err(Error::new(ErrorKind::UnsupportedOperation, "webhooks are turned off"));
        }
        let id = TaskId::parse(task_id).ok_or_else(not_failing)?;
        let head = self.head_of(id).await?;
        let head = head.ok_or_else(not_failing)?;
        let mut all = self.0.store.webhooks(id.key).await?.into_iter();
        let failing = all.find(|one| one.serial == serial && one.failure.is_some());
        let Webhook { id, url, settings, .. } = failing.ok_or_else(not_failing)?;
        let anew = WebhookRegistration {
            serial: self.new_key(),
            id: Some(id),
            merges: false,
            replaces: Some(serial),
            url,
            settings,
            limit: self.0.limits.max_webhooks,
        };
        let caller = Caller::bare(head.owner.clone());
        let cause = Cause { operation: "RetryWebhook", caller, skill: None, trace: None };
        let trace = Notes::decode(&head.notes)?.trace;
        let audit = self.record_on(&cause, &head, trace.as_ref(), "retried");
        let engine = self.clone();
        self.detached(async move {
            let stored =
                engine.0.store.register_webhook(head.id.key, head.owner.clone(), anew, audit);
            let webhook = stored.await.map_err(|error| match error {
                CommitError::Fenced => not_failing(),
                error => engine.refusal(error),
            })?;
            if webhook.serial != serial {
                engine.0.senders.stop(serial);
                engine.start_sender(&webhook, &head.owner);
            }
            Ok(())
        })
        .await
    }
}

fn describe((webhook, head): (Webhook, TaskHead)) -> Option<Failing> {
    let (since, reason) = webhook.failure?;
    Some(Failing {
        serial: webhook.serial.to_string(),
        task_id: head.id.to_string(),
        caller: caller_name(&head.owner),
        agent: head.agent,
        origin: Url::parse(&webhook.url).ok()?.origin().ascii_serialization(),
        since,
        reason,
        is_given_up: webhook.state == WebhookState::Abandoned,
        undelivered: head.last.saturating_sub(webhook.cursor),
    })
}

fn not_failing() -> Error {
    Error::new(ErrorKind::UnsupportedOperation, "that webhook is gone, or is no longer failing")
}
