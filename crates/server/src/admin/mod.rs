//! The admin listener, which serves operators on a port and with a credential of its own.
//!
//! `/metrics`, `/status`, `/approvals` and `/tasks` are for operators' own tools. `/api` is for the console, and may
//! change.

mod agents;
mod approvals;
mod cancel;
mod credential;
mod files;
mod guard;
mod health;
mod listener;
mod markdown;
mod part_view;
mod query;
mod settings;
mod tasks;
mod views;

use std::sync::Arc;

use axum::extract::State;
use axum::middleware::from_fn_with_state;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Extension, Json, Router};
use duta_types::Error;
use http::header::CONTENT_TYPE;
use serde::Serialize;
use tokio::net::TcpListener;

pub use credential::AdminAccess;
pub use health::{ServerReport, SourceReport, SourceState};
pub use settings::{AdminSettings, Operator};

use crate::metrics::{self, MetricsHistory};
use crate::{Service, reply};

struct Admin {
    service: Service,
    access: AdminAccess,
    history: MetricsHistory,
}

type AdminState = State<Arc<Admin>>;
type SignedIn = Extension<guard::OperatorName>;
type AdminResult = Result<Response, AdminError>;

/// Serves until the future is dropped.
pub async fn serve_admin(listener: TcpListener, service: Service, access: AdminAccess) {
    let admin = Arc::new(Admin { service, access, history: MetricsHistory::default() });
    let routes = Router::new()
        .route("/metrics", get(scrape))
        .route("/status", get(health::status))
        .route("/status/current", get(health::current_status))
        .route("/approvals", get(approvals::list))
        .route("/approvals/{task}/grant", post(approvals::grant))
        .route("/approvals/{task}/deny", post(approvals::deny))
        .route("/tasks/cancel", post(cancel::matching))
        .route("/tasks/{task}/cancel", post(cancel::one))
        .route("/api/approvals", get(approvals::list_as_text))
        .route("/api/status", get(views::status))
        .route("/api/traffic", get(health::traffic))
        .route("/api/history", get(views::history))
        .route("/api/tasks", get(tasks::list))
        .route("/api/tasks/{task}", get(tasks::show))
        .route("/api/tasks/{task}/artifacts/{artifact}/{part}", get(tasks::download))
        .route("/api/tasks/{task}/webhooks/{serial}/retry", post(views::retry_webhook))
        .route("/api/webhooks", get(views::webhooks))
        .route("/api/payments", get(views::payments))
        .route("/api/audit", get(views::audit))
        .route("/api/agents", get(agents::list))
        .route("/api/agents/{agent}/skill", get(agents::skill))
        .route("/api/agents/{agent}/search", get(agents::search))
        .route("/api/agents/{agent}/try", post(agents::try_skill))
        .layer(from_fn_with_state(admin.clone(), guard::authenticate))
        .merge(files::routes())
        .layer(from_fn_with_state(admin.clone(), guard::check_origin))
        .with_state(admin.clone());
    tokio::select! {
        () = listener::serve(listener, routes, &admin.service) => {}
        () = admin.history.sample(&admin.service) => {}
    }
}

async fn scrape(State(admin): AdminState) -> impl IntoResponse {
    ([(CONTENT_TYPE, metrics::MEDIA_TYPE)], metrics::scrape(&admin.service).await)
}

fn json(value: impl Serialize) -> AdminResult {
    Ok(Json(value).into_response())
}

fn empty_object() -> AdminResult {
    json(serde_json::Map::new())
}

struct AdminError(Error);

impl From<Error> for AdminError {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl IntoResponse for AdminError {
    fn into_response(self) -> Response {
        reply::error(reply::JSON, &self.0).map(axum::body::Body::new)
    }
}
