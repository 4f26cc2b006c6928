//! The sender of one webhook. It lives while the webhook is due, and follows its stored cursor.

use std::sync::{Arc, Weak};
use std::time::Duration;

use duta_trust::webhook::idempotency_key;
use duta_types::{StreamResponse, Task, Timestamp, WriteJson, v03};
use url::Url;

use super::client::{DeliveryError, WebhookClient, WebhookRequest};
use super::limits::DeliverySemaphores;
use super::settings::WebhookSettings;
use crate::lifecycle::EngineInner;
use crate::log::{LogEvent, LogEvents, TaskView};
use crate::overload::{DescriptorUser, Offload, Reservation, descriptors};
use crate::store::{DeliveryProgress, StoreError, TaskHead, Webhook, WebhookState};
use crate::telemetry::LogContext;
use crate::{Engine, Owner};

const MIN_BACKOFF: Duration = Duration::from_millis(500);
const MAX_BACKOFF: Duration = Duration::from_secs(5 * 60);
/// After this many posts, a sender releases its permits so that other senders get a turn.
const POSTS_PER_BATCH: usize = 16;
const READ_BYTES: usize = 128 << 10;

enum NextStep {
    Continue,
    /// Try again later, and no sooner than this.
    Retry(Duration),
    Stop,
}

impl Engine {
    /// Takes over the deliveries that no live process is making.
    pub(crate) async fn resume_webhooks(&self) -> Result<(), StoreError> {
        // With webhooks turned off, the deliveries stay due for a later start.
        if !self.has_webhooks() {
            return Ok(());
        }
        for (webhook, owner) in self.0.store.due_webhooks(&self.0.senders.serials()).await? {
            self.start_sender(&webhook, &owner);
        }
        Ok(())
    }

    pub(super) fn has_webhooks(&self) -> bool {
        self.0.webhook_client.load().is_some()
    }

    pub(crate) fn start_sender(&self, webhook: &Webhook, owner: &Owner) {
        let Some(url) = Url::parse(&webhook.url).ok().filter(|_| self.has_webhooks()) else {
            return;
        };
        let Some(mut slot) = self.0.senders.reserve(webhook.serial, &self.0.closed) else { return };
        let semaphores = self.0.delivery_limits.semaphores(owner, &url);
        let counted = self.0.backlog.acquire_unchecked(owner);
        // The reference is weak, so that an engine which is dropped without a drain still closes
        // its store.
        let (inner, serial, lease) = (Arc::downgrade(&self.0), webhook.serial, self.lease());
        tokio::spawn(async move {
            let (stop, _counted) = (slot.stop(), counted);
            let sending = stop.run_until_cancelled(async {
                send_all(&inner, serial, &semaphores).await;
                while slot.is_wanted_again() {
                    send_all(&inner, serial, &semaphores).await;
                }
            });
            match lease {
                Some(lease) => lease.run_while_held(sending).await.flatten(),
                None => sending.await,
            }
        });
    }

    /// Posts the next few events. The webhook is read again first, since it may have been deleted
    /// or taken by another replica.
    async fn deliver_batch(&self, serial: u64) -> Result<NextStep, StoreError> {
        let Some(client) = self.0.webhook_client.load_full() else { return Ok(NextStep::Stop) };
        let Some((mut webhook, head)) = self.0.store.webhook(serial).await? else {
            return Ok(NextStep::Stop);
        };
        let (settings, after) = (WebhookSettings::of(&webhook), webhook.cursor);
        if let Err(failure) =
            WebhookClient::authorize(&settings, &head, &self.0.has_valid_credential)
        {
            return LogContext::stored(&head).scope(self.record_failure(&webhook, failure)).await;
        }
        let _descriptor =
            descriptors().take(&DescriptorUser::Webhooks(head.owner.clone()), 1).await;
        let memory = self.0.memory.reservation(&head.owner);
        let segments = memory
            .read(|room| self.0.store.read_within(webhook.task, after, READ_BYTES, room))
            .await?;
        let (mut reached, mut posts, log_context) = (after, 0, LogContext::stored(&head));
        for event in segments.into_iter().flat_map(|segment| LogEvents::new(segment, after)) {
            let (number, event) = event?;
            // Later events may be a new owner's, whose adoption has deleted this webhook.
            if number > head.last || posts == POSTS_PER_BATCH {
                break;
            }
            reached = number;
            let Some(body) = self.body(&head, &settings, number, event, &memory).await? else {
                continue;
            };
            let idempotency_key = idempotency_key(&head.id.to_string(), &webhook.id, number);
            let delivery =
                WebhookRequest { url: &webhook.url, settings: &settings, idempotency_key, body };
            if let Err(failure) =
                client.post(delivery, &log_context, self.limits().webhook_timeout).await
            {
                return log_context.scope(self.record_failure(&webhook, failure)).await;
            }
            posts += 1;
            // Each delivery is recorded before the next goes out, so that a crash repeats one event
            // at most.
            match self.record_progress(serial, DeliveryProgress::Reached(number)).await? {
                Some(still_due) => webhook = still_due,
                None => return Ok(NextStep::Stop),
            }
        }
        if reached == after {
            return Err(StoreError("a webhook is due, but its event is missing".to_owned()));
        }
        if reached > webhook.cursor {
            let still_due =
                self.record_progress(serial, DeliveryProgress::Reached(reached)).await?;
            return Ok(still_due.map_or(NextStep::Stop, |_| NextStep::Continue));
        }
        Ok(NextStep::Continue)
    }

    /// The body to post for an event, if any. It is the same on every attempt.
    async fn body(
        &self,
        head: &TaskHead,
        settings: &WebhookSettings,
        number: u64,
        event: LogEvent,
        memory: &Reservation,
    ) -> Result<Option<Vec<u8>>, StoreError> {
        let mut task = Task::new(head.id.to_string(), &head.context);
        let view = TaskView::of(settings.version());
        let update = match event {
            LogEvent::Message { .. } if number > 1 => {
                view.update(event, number, [&task.id, &task.context_id])
            }
            // A whole task for each chunk would cost the square of the artifact's size.
            LogEvent::Artifact { open: true, .. } if settings.whole_tasks => None,
            _ if settings.whole_tasks => {
                let stored = memory.read(|room| self.0.store.load_within(head.id, room)).await?;
                let folded = stored.map(|stored| view.task_at(stored, number));
                return Ok(folded.transpose()?.map(|(task, _)| v03::write_task(task)));
            }
            LogEvent::Message { .. } => {
                view.apply(event, number, &mut task);
                Some(StreamResponse::Task(task))
            }
            _ => view.update(event, number, [&task.id, &task.context_id]),
        };
        let mut body = Vec::new();
        Ok(update.map(|update| update.write_json(&mut body)).map(|()| body))
    }

    async fn record_failure(
        &self,
        webhook: &Webhook,
        failure: DeliveryError,
    ) -> Result<NextStep, StoreError> {
        let DeliveryError { reason, retry_after, is_final } = failure;
        let now = Timestamp::now();
        let since = webhook.failure.as_ref().map_or(now, |(since, _)| *since);
        if is_final || since.after(self.limits().webhook_retries) <= now {
            let limit = if is_final { "" } else { " (limits.webhook_retries)" };
            tracing::warn!("a webhook is given up{limit}: {reason}");
            self.record_progress(webhook.serial, DeliveryProgress::Abandoned(now, reason)).await?;
            return Ok(NextStep::Stop);
        }
        if webhook.failure.as_ref().is_none_or(|(_, earlier)| *earlier != reason) {
            tracing::info!("a webhook is to be tried again: {reason}");
            self.record_progress(webhook.serial, DeliveryProgress::Failed(now, reason)).await?;
        }
        Ok(NextStep::Retry(retry_after.unwrap_or_default()))
    }

    /// Returns the webhook if it is still there and due.
    async fn record_progress(
        &self,
        serial: u64,
        progress: DeliveryProgress,
    ) -> Result<Option<Webhook>, StoreError> {
        let webhook = self.0.store.advance_webhook(serial, progress).await?;
        Ok(webhook.filter(|webhook| webhook.state == WebhookState::Due))
    }
}

async fn send_all(inner: &Weak<EngineInner>, serial: u64, semaphores: &DeliverySemaphores) {
    let mut wait = MIN_BACKOFF;
    loop {
        let next = {
            let _permits = semaphores.acquire().await;
            let Some(engine) = inner.upgrade().map(Engine) else { return };
            // The future is boxed, so that a sender which only waits stays small.
            Offload::new(Box::pin(async move { engine.deliver_batch(serial).await })).await
        };
        match next.unwrap_or(NextStep::Retry(Duration::ZERO)) {
            NextStep::Stop => return,
            NextStep::Continue => wait = MIN_BACKOFF,
            NextStep::Retry(asked) => {
                let jittered = wait.mul_f64(rand::random_range(0.75..1.0));
                tokio::time::sleep(jittered.max(asked).min(MAX_BACKOFF)).await;
                wait = (wait * 2).min(MAX_BACKOFF);
            }
        }
    }
}
