//! Two operations of Microsoft Graph, where a user's messages need that user's own secret.

use std::collections::HashMap;

use axum::Router;
use axum::extract::{Path, Query};
use axum::response::IntoResponse;
use axum::routing::get;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderMap, StatusCode};

pub(crate) const PAGE_ROWS: usize = 50;

pub(super) fn routes() -> Router {
    Router::new()
        .route("/graph/users/{user}/messages", get(page))
        .route("/graph/users/{user}/messages/{id}", get(one))
}

pub(crate) fn secret_of(user: &str) -> String {
    format!("{user}-5f1c9a7e3b2d48c6a0e4f8b1d7c3a9e5")
}

async fn one(Path((user, id)): Path<(String, String)>, headers: HeaderMap) -> impl IntoResponse {
    answer(&user, &headers, message(&id, "Your parcel"))
}

/// Each row has what was searched for as its subject.
async fn page(
    Path(user): Path<String>,
    Query(query): Query<HashMap<String, String>>,
    headers: HeaderMap,
) -> impl IntoResponse {
    let subject = query.get("$search").map_or("", String::as_str);
    let rows = Vec::from_iter((0..PAGE_ROWS).map(|row| message(&format!("m{row}"), subject)));
    answer(&user, &headers, format!(r#"{{"value":[{}]}}"#, rows.join(",")))
}

fn answer(user: &str, headers: &HeaderMap, body: String) -> impl IntoResponse + use<> {
    let own = format!("Bearer {}", secret_of(user));
    if !headers.get_all(AUTHORIZATION).iter().eq([&own]) {
        return Err((StatusCode::FORBIDDEN, format!("This call lacks the secret of {user}.")));
    }
    Ok(([(CONTENT_TYPE, "application/json")], body))
}

fn message(id: &str, subject: &str) -> String {
    let rest = r#""isRead":false,"receivedDateTime":"2026-01-30T08:15:00Z","bodyPreview":"It has left Changi, and should reach Jakarta tomorrow.","from":{"emailAddress":{"name":"Depot","address":"depot@example.com"}}"#;
    format!(r#"{{"id":"{id}","subject":"{subject}",{rest}}}"#)
}
