//! The sender of one webhook. It lives while the webhook is due, and follows its stored cursor.

use std::sync::{Arc, Weak};
use std::time::Duration;

use duta_trust::webhook::idempotency_key;
use duta_types::{StreamResponse, Task, Timestamp, v03};
use url::Url;

use super::courier::{Courier, Letter, Undelivered};
use super::lanes::Way;
use super::settings::Settings;
use crate::lifecycle::Core;
use crate::log::{Event, Events, fold};
use crate::store::{DeliveryProgress, StoreError, TaskHead, Webhook, WebhookState};
use crate::telemetry::Subject;
use crate::{Engine, Owner};

const FIRST_WAIT: Duration = Duration::from_millis(500);
const LONGEST_WAIT: Duration = Duration::from_secs(5 * 60);
/// After so many posts, a sender lets others into its lanes.
const POSTS_PER_ROUND: usize = 16;
const READ_BYTES: usize = 128 << 10;

enum Next {
    Continue,
    /// Try again later, and no sooner than this.
    Retry(Duration),
    Stop,
}

impl Engine {
    /// Takes up the deliveries that no live process is making.
    pub(crate) async fn resume_webhooks(&self) -> Result<(), StoreError> {
        // With webhooks off, they stay due for a later start.
        if self.0.courier.is_none() {
            return Ok(());
        }
        for (webhook, owner) in self.0.store.due_webhooks(&self.0.senders.serials()).await? {
            self.start_sender(&webhook, &owner);
        }
        Ok(())
    }

    pub(crate) fn start_sender(&self, webhook: &Webhook, owner: &Owner) {
        let (Ok(url), Some(courier)) = (Url::parse(&webhook.url), self.0.courier.clone()) else {
            return;
        };
        let Some(mut post) = self.0.senders.enlist(webhook.serial, &self.0.closed) else { return };
        let (way, counted) = (self.0.lanes.way(owner, &url), self.0.backlog.readmit(owner));
        // Weak, so that an engine which is dropped without a drain still lets go of its store.
        let (core, serial, lease) = (Arc::downgrade(&self.0), webhook.serial, self.lease());
        tokio::spawn(async move {
            let (stop, _counted) = (post.stop(), counted);
            let sending = stop.run_until_cancelled(async {
                send_all(&core, &courier, serial, &way).await;
                while post.is_wanted_again() {
                    send_all(&core, &courier, serial, &way).await;
                }
            });
            match lease {
                Some(lease) => lease.run_while_held(sending).await.flatten(),
                None => sending.await,
            }
        });
    }

    /// Posts the next few events. The webhook is read anew, since it may have been deleted, or
    /// taken by another replica.
    async fn round(&self, courier: &Courier, serial: u64) -> Result<Next, StoreError> {
        let Some((mut webhook, head)) = self.0.store.webhook(serial).await? else {
            return Ok(Next::Stop);
        };
        let (settings, after) = (Settings::of(&webhook), webhook.cursor);
        if let Err(failure) = courier.authorize(&settings, &head) {
            return Subject::stored(&head).scope(self.fail(&webhook, failure)).await;
        }
        let segments = self.0.store.read(webhook.task, after, READ_BYTES).await?;
        let (mut reached, mut posts, subject) = (after, 0, Subject::stored(&head));
        for event in segments.into_iter().flat_map(|segment| Events::new(segment, after)) {
            let (number, event) = event?;
            // Later events may be a new owner's, whose adoption has deleted this webhook.
            if number > head.last || posts == POSTS_PER_ROUND {
                break;
            }
            reached = number;
            let Some(body) = self.body(&head, &settings, number, event).await? else { continue };
            let idempotency_key = idempotency_key(&head.id.to_string(), &webhook.id, number);
            let letter = Letter { url: &webhook.url, settings: &settings, idempotency_key, body };
            if let Err(failure) =
                courier.post(letter, &subject, self.0.limits.webhook_timeout).await
            {
                return subject.scope(self.fail(&webhook, failure)).await;
            }
            posts += 1;
            // Recorded before the next goes out, so that a crash repeats one event at most.
            match self.record(serial, DeliveryProgress::Reached(number)).await? {
                Some(still_due) => webhook = still_due,
                None => return Ok(Next::Stop),
            }
        }
        if reached == after {
            return Err(StoreError("a webhook is due, but its event is missing".to_owned()));
        }
        if reached > webhook.cursor {
            let still_due = self.record(serial, DeliveryProgress::Reached(reached)).await?;
            return Ok(still_due.map_or(Next::Stop, |_| Next::Continue));
        }
        Ok(Next::Continue)
    }

    /// What is posted for an event, if anything. It is the same on every try.
    async fn body(
        &self,
        head: &TaskHead,
        settings: &Settings,
        number: u64,
        event: Event,
    ) -> Result<Option<Vec<u8>>, StoreError> {
        let mut task = Task::new(head.id.to_string(), &head.context);
        let update = match event {
            Event::Message { .. } if number > 1 => None,
            // A whole task for each chunk would cost the square of the artifact's size.
            Event::Artifact { open: true, .. } if settings.whole_tasks => None,
            _ if settings.whole_tasks => {
                let folded = self.0.store.load(head.id).await?.map(|stored| fold(stored, number));
                return Ok(folded.transpose()?.map(|(task, _)| v03::write_task(task)));
            }
            Event::Message { .. } => {
                event.apply(number, &mut task);
                Some(StreamResponse::Task(task))
            }
            _ => event.into_update(number, [&task.id, &task.context_id]),
        };
        Ok(update.map(|update| serde_json::to_vec(&update).expect("the model always serialises")))
    }

    async fn fail(&self, webhook: &Webhook, failure: Undelivered) -> Result<Next, StoreError> {
        let Undelivered { reason, retry_after, is_final } = failure;
        let now = Timestamp::now();
        let since = webhook.failure.as_ref().map_or(now, |(since, _)| *since);
        if is_final || since.after(self.0.limits.webhook_retries) <= now {
            let limit = if is_final { "" } else { " (limits.webhook_retries)" };
            tracing::warn!("a webhook is given up{limit}: {reason}");
            self.record(webhook.serial, DeliveryProgress::Abandoned(now, reason)).await?;
            return Ok(Next::Stop);
        }
        if webhook.failure.as_ref().is_none_or(|(_, earlier)| *earlier != reason) {
            tracing::info!("a webhook is to be tried again: {reason}");
            self.record(webhook.serial, DeliveryProgress::Failed(now, reason)).await?;
        }
        Ok(Next::Retry(retry_after.unwrap_or_default()))
    }

    /// Returns the webhook if it is still there and due.
    async fn record(
        &self,
        serial: u64,
        progress: DeliveryProgress,
    ) -> Result<Option<Webhook>, StoreError> {
        let webhook = self.0.store.advance_webhook(serial, progress).await?;
        Ok(webhook.filter(|webhook| webhook.state == WebhookState::Due))
    }
}

async fn send_all(core: &Weak<Core>, courier: &Courier, serial: u64, way: &Way) {
    let mut wait = FIRST_WAIT;
    loop {
        let next = {
            let _lanes = way.enter().await;
            let Some(engine) = core.upgrade().map(Engine) else { return };
            // Boxed, so that a sender which waits is small.
            Box::pin(engine.round(courier, serial)).await
        };
        match next.unwrap_or(Next::Retry(Duration::ZERO)) {
            Next::Stop => return,
            Next::Continue => wait = FIRST_WAIT,
            Next::Retry(asked) => {
                let jittered = wait.mul_f64(rand::random_range(0.75..1.0));
                tokio::time::sleep(jittered.max(asked).min(LONGEST_WAIT)).await;
                wait = (wait * 2).min(LONGEST_WAIT);
            }
        }
    }
}
