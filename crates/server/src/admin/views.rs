//! The console's data on the server's status, its recent history, payments, the audit trail and
//! failing webhooks.

use axum::Extension;
use axum::extract::{Path, RawQuery, State};
use duta_engine::metrics::state_label;
use duta_engine::store::{DocumentQuery, TaskHead, Webhook, WebhookState};
use duta_trust::audit::AuditFilter;
use duta_types::Timestamp;
use serde_json::{Map, Value, json};
use url::Url;

use super::guard::OperatorName;
use super::query::QueryParams;
use super::{AdminResult, AdminState, SignedIn, empty_object, json};
use crate::ServiceExt;
use crate::metrics::STEP;

const PAGE_SIZE: usize = 50;

pub(super) async fn status(
    State(admin): AdminState,
    Extension(OperatorName(operator)): SignedIn,
) -> AdminResult {
    let engine = admin.service.engine();
    let (counts, gauges) = (engine.task_counts().await?, engine.gauges());
    let tasks =
        counts.tasks.iter().map(|(state, count)| (state_label(*state).into(), json!(count)));
    let reload = admin.service.state().shared.config_status.read().clone();
    json(json!({
        "operator": operator,
        "isReady": engine.is_ready(),
        "reloadFailure": reload.failure,
        "awaitingRestart": reload.awaiting_restart,
        "agents": Vec::from_iter(admin.service.state().agents().map(|(name, _)| name.clone())),
        "tasks": Map::from_iter(tasks),
        "approvals": counts.approvals,
        "failingWebhooks": counts.failing_webhooks,
        "openPayments": engine.list_documents(payments_page(true, None)).await?.len(),
        "running": gauges.running,
        "streams": gauges.streams,
    }))
}

pub(super) async fn history(State(admin): AdminState) -> AdminResult {
    let (now, step) = (Timestamp::now().millis(), STEP.as_millis() as u64);
    json(json!({ "now": now, "step": step, "points": admin.history.points() }))
}

pub(super) async fn payments(State(admin): AdminState, query: RawQuery) -> AdminResult {
    let mut query = QueryParams::of(query);
    let position = |next: String| {
        let (time, key) = next.split_once(' ')?;
        Some((Timestamp::from_millis(time.parse().ok()?), key.to_owned()))
    };
    let page_query =
        payments_page(query.take("open").is_some(), query.take("next").and_then(position));
    let page = admin.service.engine().list_documents(page_query).await?;
    let next = page.get(PAGE_SIZE - 1).map(|last| format!("{} {}", last.time.millis(), last.key));
    let payments = page.iter().filter_map(|it| serde_json::from_str::<Value>(&it.json).ok());
    json(json!({ "payments": Vec::from_iter(payments), "next": next }))
}

fn payments_page(only_open: bool, after: Option<(Timestamp, String)>) -> DocumentQuery {
    DocumentQuery { collection: "payments".to_owned(), only_open, after, limit: PAGE_SIZE as u16 }
}

pub(super) async fn audit(State(admin): AdminState, query: RawQuery) -> AdminResult {
    let mut query = QueryParams::of(query);
    let next = query.take("next");
    let filter: AuditFilter = query.rest()?;
    let now = Timestamp::now();
    let page = admin.service.engine().audit_page(&filter, next.as_deref()).await?;
    json(json!({ "records": page.records, "next": page.next, "now": now }))
}

pub(super) async fn webhooks(State(admin): AdminState, query: RawQuery) -> AdminResult {
    let before = QueryParams::of(query).number("next")?;
    let mut found = admin.service.engine().failing_webhooks(before, PAGE_SIZE + 1).await?;
    let has_more = found.len() > PAGE_SIZE;
    found.truncate(PAGE_SIZE);
    let next = found.last().filter(|_| has_more).map(|(last, _)| last.serial.to_string());
    let rows = found.into_iter().filter_map(webhook_row);
    json(json!({ "webhooks": Vec::from_iter(rows), "next": next }))
}

pub(super) async fn retry_webhook(
    State(admin): AdminState,
    Extension(OperatorName(operator)): SignedIn,
    Path((id, serial)): Path<(String, u64)>,
) -> AdminResult {
    admin.service.engine().retry_webhook(&id, serial, operator).await?;
    empty_object()
}

fn webhook_row((webhook, head): (Webhook, TaskHead)) -> Option<Value> {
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
