//! The console's data on the server's status, its recent history, payments and the audit trail.

use axum::extract::{RawQuery, State};
use duta_engine::metrics::state_label;
use duta_engine::store::DocumentQuery;
use duta_trust::audit::AuditFilter;
use duta_types::Timestamp;
use serde_json::{Map, Value, json};

use super::query::QueryParams;
use super::{AdminResult, AdminState, json};
use crate::ServiceExt;
use crate::metrics::STEP;

pub(super) async fn status(State(admin): AdminState) -> AdminResult {
    let engine = admin.service.engine();
    let (counts, gauges) = (engine.task_counts().await?, engine.gauges());
    let tasks =
        counts.tasks.iter().map(|(state, count)| (state_label(*state).into(), json!(count)));
    let reload = admin.service.state().reloads.status.read().clone();
    json(json!({
        "isReady": engine.is_ready(),
        "reloadFailure": reload.failure,
        "awaitingRestart": reload.awaiting_restart,
        "agents": Vec::from_iter(admin.service.state().agent_names()),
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
    let (limit, page) =
        (usize::from(page_query.limit), admin.service.engine().list_documents(page_query).await?);
    let next = page.get(limit - 1).map(|last| format!("{} {}", last.time.millis(), last.key));
    let payments = page.iter().filter_map(|it| serde_json::from_str::<Value>(&it.json).ok());
    json(json!({ "payments": Vec::from_iter(payments), "next": next }))
}

fn payments_page(only_open: bool, after: Option<(Timestamp, String)>) -> DocumentQuery {
    DocumentQuery { collection: "payments".to_owned(), only_open, after, limit: 50 }
}

pub(super) async fn audit(State(admin): AdminState, query: RawQuery) -> AdminResult {
    let mut query = QueryParams::of(query);
    let next = query.take("next");
    let filter: AuditFilter = query.rest()?;
    json(admin.service.engine().audit_page(&filter, next.as_deref()).await?)
}
