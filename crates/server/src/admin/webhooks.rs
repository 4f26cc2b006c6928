//! The console's list of failing webhooks, and retrying one.

use axum::extract::{Path, RawQuery, State};
use duta_engine::store::{TaskHead, Webhook, WebhookState};
use serde_json::{Value, json};
use url::Url;

use super::query::QueryParams;
use super::{AdminResult, AdminState, empty_object, json};
use crate::ServiceExt;

const PAGE_SIZE: usize = 50;

pub(super) async fn list(State(admin): AdminState, query: RawQuery) -> AdminResult {
    let before = QueryParams::of(query).number("next")?;
    let mut found = admin.service.engine().failing_webhooks(before, PAGE_SIZE + 1).await?;
    let has_more = found.len() > PAGE_SIZE;
    found.truncate(PAGE_SIZE);
    let next = found.last().filter(|_| has_more).map(|(last, _)| last.serial.to_string());
    json(json!({ "webhooks": Vec::from_iter(found.into_iter().filter_map(row)), "next": next }))
}

pub(super) async fn retry(
    State(admin): AdminState,
    Path((id, serial)): Path<(String, u64)>,
) -> AdminResult {
    admin.service.engine().retry_webhook(&id, serial).await?;
    empty_object()
}

fn row((webhook, head): (Webhook, TaskHead)) -> Option<Value> {
    let (since, reason) = webhook.failure?;
    Some(json!({
        // A serial is sent as text, since it is larger than a double can hold.
        "serial": webhook.serial.to_string(),
        "taskId": head.id.to_string(),
        "agent": head.agent,
        "caller": head.owner.name(),
        // Only the origin is shown, since the path or the query may be a credential.
        "origin": Url::parse(&webhook.url).ok()?.origin().ascii_serialization(),
        "since": since,
        "reason": reason,
        "isGivenUp": webhook.state == WebhookState::Abandoned,
        "undelivered": head.last.saturating_sub(webhook.cursor),
    }))
}
