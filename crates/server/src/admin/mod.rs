//! The admin listener: what operators do, on a port and under a credential that callers never meet.
//!
//! `/metrics` and `/approvals` are for anyone's tools. `/api` is the console's own, and may change.

mod agents;
mod approvals;
mod credential;
mod files;
mod guard;
mod listener;
mod views;

use std::sync::Arc;

use axum::extract::State;
use axum::middleware::from_fn_with_state;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use duta_types::Error;
use http::header::CONTENT_TYPE;
use serde::Serialize;
use tokio::net::TcpListener;

pub use credential::AdminAccess;
pub use guard::AdminSettings;

use crate::admission::RateLimiter;
use crate::metrics::{self, History};
use crate::{Service, reply};

struct Admin {
    service: Service,
    access: AdminAccess,
    settings: AdminSettings,
    history: History,
    failures: RateLimiter,
}

type Shared = State<Arc<Admin>>;
type Answer = Result<Response, Refused>;

/// Serves until the future is dropped.
pub async fn serve_admin(
    listener: TcpListener,
    service: Service,
    access: AdminAccess,
    settings: AdminSettings,
) {
    let rates = &service.site().limits.failed_sign_ins;
    let failures = RateLimiter::new("failed sign-ins from this address", "failed_sign_ins", rates);
    let admin =
        Arc::new(Admin { service, access, settings, history: History::default(), failures });
    let routes = Router::new()
        .route("/metrics", get(scrape))
        .route("/approvals", get(approvals::list))
        .route("/approvals/{task}/grant", post(approvals::grant))
        .route("/approvals/{task}/deny", post(approvals::deny))
        .route("/api/approvals", get(approvals::list_as_text))
        .route("/api/status", get(views::status))
        .route("/api/history", get(views::history))
        .route("/api/tasks", get(views::tasks))
        .route("/api/tasks/{task}", get(views::task))
        .route("/api/tasks/{task}/artifacts/{artifact}/{part}", get(views::download))
        .route("/api/tasks/{task}/webhooks/{serial}/retry", post(views::retry))
        .route("/api/webhooks", get(views::webhooks))
        .route("/api/payments", get(views::payments))
        .route("/api/audit", get(views::audit))
        .route("/api/agents", get(agents::list))
        .route("/api/agents/{agent}/try", post(agents::try_skill))
        .layer(from_fn_with_state(admin.clone(), guard::sign_in))
        .merge(files::routes())
        .layer(from_fn_with_state(admin.clone(), guard::shield))
        .with_state(admin.clone());
    tokio::select! {
        () = listener::serve(listener, routes, admin.service.site().limits.header_timeout) => {}
        () = admin.history.keep(&admin.service) => {}
    }
}

async fn scrape(State(admin): Shared) -> impl IntoResponse {
    ([(CONTENT_TYPE, metrics::MEDIA_TYPE)], metrics::scrape(&admin.service).await)
}

fn json(value: impl Serialize) -> Answer {
    Ok(Json(value).into_response())
}

fn done() -> Answer {
    json(serde_json::Map::new())
}

struct Refused(Error);

impl From<Error> for Refused {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl IntoResponse for Refused {
    fn into_response(self) -> Response {
        reply::error(reply::JSON, &self.0).map(axum::body::Body::new)
    }
}
