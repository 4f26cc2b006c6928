//! The admin listener: what operators do, on a port and under a credential that callers never meet.

mod credential;

use axum::extract::{Path, Request, State};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use duta_engine::Caller;
use duta_types::{Error, ErrorKind};
use http::StatusCode;
use http::header::AUTHORIZATION;
use serde::Deserialize;
use serde_json::json;
use tokio::net::TcpListener;

pub use credential::AdminAccess;

use crate::Service;
use crate::reply::{self, JSON};

/// Serves until the future is dropped.
pub async fn serve_admin(listener: TcpListener, service: Service, access: AdminAccess) {
    let routes = Router::new()
        .route("/approvals", get(list))
        .route("/approvals/{task}/grant", post(grant))
        .route("/approvals/{task}/deny", post(deny))
        .with_state(service)
        .layer(middleware::from_fn_with_state(access, sign_in));
    let _ = axum::serve(listener, routes).await;
}

/// Only a header signs in, so no web page can make a browser do it.
async fn sign_in(State(access): State<AdminAccess>, request: Request, next: Next) -> Response {
    let header = request.headers().get(AUTHORIZATION).map(|value| value.as_bytes());
    if header.and_then(|value| value.strip_prefix(b"Bearer ")).is_some_and(|token| access.is(token))
    {
        return next.run(request).await;
    }
    let message = "send the token in the data directory's admin.json, as a bearer token";
    refusal(&Error::new(ErrorKind::Unauthenticated, message))
}

async fn list(State(service): State<Service>) -> Response {
    #[derive(serde::Serialize)]
    struct List {
        approvals: Vec<duta_engine::Approval>,
    }
    match service.engine().approvals().await {
        Ok(approvals) => Json(List { approvals }).into_response(),
        Err(error) => refusal(&error),
    }
}

async fn grant(State(service): State<Service>, Path(task): Path<String>) -> Response {
    let roster = service.site().gate.roster();
    decided(service.engine().grant(&task, move |caller: &Caller| roster.still_lists(caller)).await)
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Denial {
    reason: String,
}

async fn deny(
    State(service): State<Service>,
    Path(task): Path<String>,
    denial: Option<Json<Denial>>,
) -> Response {
    decided(service.engine().deny(&task, &denial.unwrap_or_default().reason).await)
}

fn decided(outcome: Result<(), Error>) -> Response {
    outcome.map_or_else(
        |error| refusal(&error),
        |()| (StatusCode::OK, Json(json!({}))).into_response(),
    )
}

fn refusal(error: &Error) -> Response {
    reply::error(JSON, error).map(axum::body::Body::new)
}
