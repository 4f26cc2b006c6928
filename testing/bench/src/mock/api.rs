//! An API that answers at once, and its OpenAPI document.

use std::net::SocketAddr;

use axum::extract::Path;
use axum::response::IntoResponse;
use axum::routing::get;
use axum::{Json, Router};
use http::header::CONTENT_TYPE;
use serde_json::{Map, Value, json};

pub(super) fn routes(address: SocketAddr) -> Router {
    let document = async move |Path(operations)| Json(document(address, operations));
    Router::new().route("/parcels/{depot}/{id}", get(track)).route("/openapi/{size}", get(document))
}

async fn track(Path((_depot, id)): Path<(u32, String)>) -> impl IntoResponse {
    let rest = r#""state":"in_transit","weight_kg":2.5,"from":"Singapore","to":"Jakarta","scans":[{"at":"2026-01-30T08:15:00Z","place":"Changi"},{"at":"2026-01-31T09:30:00Z","place":"Soekarno-Hatta"}]"#;
    ([(CONTENT_TYPE, "application/json")], format!(r#"{{"tracked":"{id}",{rest}}}"#))
}

fn document(address: SocketAddr, operations: usize) -> Value {
    let path = |depot| {
        let id =
            json!({ "name": "id", "in": "path", "required": true, "schema": { "type": "string" } });
        let lang = json!({ "name": "lang", "in": "query", "schema": { "type": "string", "enum": ["en", "id"] } });
        let parcel =
            json!({ "application/json": { "schema": { "$ref": "#/components/schemas/Parcel" } } });
        let operation = json!({
            "operationId": format!("track{depot}"),
            "summary": format!("Says where a parcel of depot {depot} is."),
            "parameters": [id, lang],
            "responses": { "200": { "description": "The parcel.", "content": parcel } },
        });
        (format!("/parcels/{depot}/{{id}}"), json!({ "get": operation }))
    };
    let fields = json!({ "tracked": { "type": "string" }, "weight_kg": { "type": "number" } });
    json!({
        "openapi": "3.0.3",
        "info": { "title": "Parcels", "version": "1", "description": "Tracks parcels." },
        "servers": [{ "url": format!("http://{address}") }],
        "paths": (0..operations).map(path).collect::<Map<_, _>>(),
        "components": { "schemas": { "Parcel": { "type": "object", "properties": fields } } },
    })
}
