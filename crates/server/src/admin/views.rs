//! What the console's pages read of tasks, webhooks, payments and the audit trail.

use axum::extract::{Path, RawQuery, State};
use axum::response::IntoResponse;
use duta_engine::oversight::state_label;
use duta_engine::store::DocumentQuery;
use duta_trust::audit::Filter;
use duta_types::{Error, Timestamp};
use http::StatusCode;
use http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::{Answer, Shared, done, json};
use crate::metrics::STEP;

pub(super) async fn status(State(admin): Shared) -> Answer {
    let engine = admin.service.engine();
    let (census, gauges) = (engine.census().await?, engine.gauges());
    let tasks =
        census.tasks.iter().map(|(state, count)| (state_label(*state).into(), json!(count)));
    let reload = admin.service.site().reloads.outcome.read().clone();
    json(json!({
        "isReady": engine.is_ready(),
        "reloadFailure": reload.failure,
        "awaitingRestart": reload.awaiting_restart,
        "agents": Vec::from_iter(admin.service.site().agent_names()),
        "tasks": Map::from_iter(tasks),
        "approvals": census.approvals,
        "failingWebhooks": census.failing_webhooks,
        "openPayments": engine.entries(payments_page(true, None)).await?.len(),
        "running": gauges.running,
        "streams": gauges.streams,
    }))
}

pub(super) async fn history(State(admin): Shared) -> Answer {
    let (now, step) = (Timestamp::now().millis(), STEP.as_millis() as u64);
    json(json!({ "now": now, "step": step, "points": admin.history.points() }))
}

pub(super) async fn tasks(State(admin): Shared, query: RawQuery) -> Answer {
    json(admin.service.engine().search(Query::of(query).rest()?).await?)
}

pub(super) async fn task(State(admin): Shared, Path(id): Path<String>, query: RawQuery) -> Answer {
    match admin.service.engine().story(&id, Query::of(query).number("seen")?).await? {
        Some(story) => json(story),
        None => Ok(StatusCode::NO_CONTENT.into_response()),
    }
}

/// Never under the media type or the name that its author gave it.
pub(super) async fn download(
    State(admin): Shared,
    Path((id, artifact, part)): Path<(String, usize, usize)>,
) -> Answer {
    let headers = [(CONTENT_TYPE, "application/octet-stream"), (CONTENT_DISPOSITION, "attachment")];
    Ok((headers, admin.service.engine().download(&id, artifact, part).await?).into_response())
}

pub(super) async fn webhooks(State(admin): Shared, query: RawQuery) -> Answer {
    json(admin.service.engine().failing_webhooks(Query::of(query).number("next")?).await?)
}

pub(super) async fn retry(State(admin): Shared, Path((id, serial)): Path<(String, u64)>) -> Answer {
    admin.service.engine().retry_webhook(&id, serial).await?;
    done()
}

pub(super) async fn payments(State(admin): Shared, query: RawQuery) -> Answer {
    let mut query = Query::of(query);
    let place = |next: String| {
        let (time, key) = next.split_once(' ')?;
        Some((Timestamp::from_millis(time.parse().ok()?), key.to_owned()))
    };
    let leaf = payments_page(query.take("open").is_some(), query.take("next").and_then(place));
    let (limit, page) = (usize::from(leaf.limit), admin.service.engine().entries(leaf).await?);
    let next = page.get(limit - 1).map(|last| format!("{} {}", last.time.millis(), last.key));
    let payments = page.iter().filter_map(|it| serde_json::from_str::<Value>(&it.json).ok());
    json(json!({ "payments": Vec::from_iter(payments), "next": next }))
}

fn payments_page(only_open: bool, after: Option<(Timestamp, String)>) -> DocumentQuery {
    DocumentQuery { collection: "payments".to_owned(), only_open, after, limit: 50 }
}

pub(super) async fn audit(State(admin): Shared, query: RawQuery) -> Answer {
    let mut query = Query::of(query);
    let next = query.take("next");
    let filter: Filter = query.rest()?;
    json(admin.service.engine().audit_page(&filter, next.as_deref()).await?)
}

/// The parameters that have a value.
struct Query(Map<String, Value>);

impl Query {
    fn of(RawQuery(query): RawQuery) -> Self {
        let query = query.unwrap_or_default();
        let pairs = form_urlencoded::parse(query.as_bytes()).filter(|(_, value)| !value.is_empty());
        Self(pairs.map(|(name, value)| (name.into_owned(), value.into())).collect())
    }

    fn take(&mut self, name: &str) -> Option<String> {
        self.0.remove(name)?.as_str().map(str::to_owned)
    }

    fn number(&mut self, name: &'static str) -> Result<Option<u64>, Error> {
        let number = self.take(name).map(|text| text.parse()).transpose();
        number.map_err(|_| Error::field(name, "must be a whole number"))
    }

    fn rest<T: DeserializeOwned>(self) -> Result<T, Error> {
        serde_json::from_value(self.0.into()).map_err(|why| Error::field("query", why.to_string()))
    }
}
