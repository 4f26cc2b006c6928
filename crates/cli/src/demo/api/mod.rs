//! The demo's freight forwarder: an ordinary HTTP API, which knows nothing of A2A.

mod accounts;
mod customs;
mod freight;
mod gateway;
mod page;
mod units;

use std::sync::Arc;

use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router, middleware};
use http::StatusCode;
use serde_json::json;

pub(super) use accounts::MEMBER;

/// What every reply with a rate in it says.
pub(super) const NOTICE: &str = "These rates are invented for the demo.";

/// The API. All but its document and its one page need `secret` in the header `Gateway-Secret`.
pub(super) fn router(secret: &str) -> Router {
    Router::new()
        .route("/quote", get(freight::quote))
        .route("/oversize", get(freight::oversize))
        .route("/tariffs", get(customs::search))
        .route("/tariffs/{code}", get(customs::tariff))
        .route("/duty", post(customs::assess))
        .route("/assessments", get(customs::assessment))
        .route("/parcels", get(accounts::parcels).post(accounts::book))
        .route("/parcels/{id}", get(accounts::parcel))
        .route("/invoices", get(accounts::invoices))
        .route_layer(middleware::from_fn_with_state(gateway::Secret::new(secret), gateway::admit))
        .route("/book", get(page::book))
        .route("/openapi.yaml", get(include_str!("../openapi.yaml")))
        .with_state(Arc::new(accounts::BookingStore::sample()))
}

/// A request that is not served, and why.
struct DemoError(StatusCode, String);

impl IntoResponse for DemoError {
    fn into_response(self) -> Response {
        (self.0, Json(json!({ "error": self.1 }))).into_response()
    }
}
