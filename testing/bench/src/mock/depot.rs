//! An API as businesses have them: paged lists of varied rows, uploads, and a delay when asked for one.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::LazyLock;
use std::time::Duration;

use axum::extract::{DefaultBodyLimit, Path, Query};
use axum::response::IntoResponse;
use axum::routing::{get, post};
use axum::{Json, Router};
use bytes::Bytes;
use clap::ValueEnum;
use http::header::CONTENT_TYPE;
use serde_json::{Value, json};

use crate::load::Request;

const MCP_HEADERS: &str =
    "accept: application/json, text/event-stream\r\nmcp-protocol-version: 2025-11-25";

/// How much the API answers.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum ReplySize {
    /// One row, of 400 bytes
    Row,
    /// A page of 50 rows, of 18 KB
    Page,
    /// A page of 2,900 rows, of 1 MiB
    Large,
}

impl ReplySize {
    pub(crate) fn name(self) -> &'static str {
        ["400 bytes", "18 KB", "1 MiB"][self as usize]
    }

    /// The length of a reply's body, but for the few bytes that name its call.
    pub(crate) fn bytes(self) -> usize {
        BODIES[self as usize].len()
    }

    /// So many calls at once hold about as much memory at each size.
    pub(crate) fn connections(self, usual: usize) -> usize {
        if self == Self::Large { usual.min(16) } else { usual }
    }

    /// The path at which a proxy finds the reply.
    pub(crate) fn request_of_proxy(self) -> Request {
        answered(Request::get(&format!("/depot/{}/p@?limit={}", self.skill(), self.rows())))
    }

    /// The skill and its input, as text.
    pub(crate) fn call(self, delay: Duration) -> String {
        json!({ "skill": self.skill(), "input": self.input(delay) }).to_string()
    }

    /// The part of a message that asks for the reply.
    pub(crate) fn part(self, delay: Duration) -> String {
        format!(r#"{{"data":{}}}"#, self.call(delay))
    }

    /// A blocking send to the agent at the root.
    pub(crate) fn send(self) -> Request {
        answered(Request::send("/", &self.part(Duration::ZERO)))
    }

    pub(crate) fn tool_call(self) -> Request {
        let params = json!({ "name": self.skill(), "arguments": self.input(Duration::ZERO) });
        let call = Request::rpc("/mcp", "tools/call", [params.to_string()]).with([MCP_HEADERS]);
        // A text that holds the reply has a backslash before each quote.
        call.expecting("answers p@.", 1).without(r#""isError":true"#)
    }

    fn skill(self) -> &'static str {
        if self == Self::Row { "parcel" } else { "parcels" }
    }

    fn rows(self) -> usize {
        [1, 50, 2900][self as usize]
    }

    fn input(self, delay: Duration) -> Value {
        let mut input = json!({ "query": "p@" });
        if self != Self::Row {
            input["limit"] = self.rows().into();
        }
        if !delay.is_zero() {
            input["millis"] = json!(delay.as_millis());
        }
        input
    }
}

/// Expects the API's reply to the very call that `request` makes.
pub(crate) fn answered(request: Request) -> Request {
    request.expecting("answers p@.", 1)
}

/// Each reply, from after the member that names its call.
static BODIES: LazyLock<[String; 3]> = LazyLock::new(|| {
    let mut random = fastrand::Rng::with_seed(1);
    let mut page = |size: ReplySize| {
        let rows = Vec::from_iter((0..size.rows()).map(|_| row(&mut random)));
        format!(r#""total":100000,"items":[{}]}}"#, rows.join(","))
    };
    let (page, large) = (page(ReplySize::Page), page(ReplySize::Large));
    [row(&mut random).split_off(1), page, large]
});

fn row(random: &mut fastrand::Rng) -> String {
    const CITIES: [&str; 6] = ["Singapore", "Jakarta", "Surabaya", "Penang", "Đà Nẵng", "Cebu"];
    const STATES: [&str; 4] = ["in_transit", "at_customs", "delivered", "returned"];
    let mut word = |length| String::from_iter((0..length).map(|_| random.lowercase()));
    let (name, note) = (word(8), [word(6), word(9), word(4), word(7), word(5)].join(" "));
    let mut time = || {
        let [day, hour, minute] = [10..29, 10..24, 10..60].map(|range| random.u8(range));
        format!("2026-01-{day}T{hour}:{minute}:00Z")
    };
    let (created, updated, id) = (time(), time(), random.u128(..));
    let [from, to] = [(); 2].map(|()| CITIES[random.usize(..CITIES.len())]);
    let (state, number, grams) = (STATES[random.usize(..4)], random.u32(..), random.u16(..));
    format!(
        r#"{{"id":"{id:032x}","number":{number},"state":"{state}","weight_kg":{},"route":{{"from":"{from}","to":"{to}"}},"sender":{{"name":"{name}","email":"{name}@example.com"}},"note":"\"{name}\": {note}","insured":{},"created":"{created}","updated":"{updated}"}}"#,
        f64::from(grams) / 1e3,
        random.bool(),
    )
}

pub(super) fn routes(address: SocketAddr) -> Router {
    Router::new()
        .route("/depot/openapi", get(Json(document(address))))
        .route("/depot/{skill}/{query}", get(read))
        .route("/depot/labels", post(upload).layer(DefaultBodyLimit::disable()))
}

async fn read(
    Path((skill, query)): Path<(String, String)>,
    Query(numbers): Query<HashMap<String, u64>>,
) -> impl IntoResponse {
    if let Some(millis) = numbers.get("millis") {
        tokio::time::sleep(Duration::from_millis(*millis)).await;
    }
    let size = match numbers.get("limit") {
        _ if skill == "parcel" => ReplySize::Row,
        Some(51..) => ReplySize::Large,
        _ => ReplySize::Page,
    };
    let rest = &BODIES[size as usize];
    ([(CONTENT_TYPE, "application/json")], format!(r#"{{"about":"It answers {query}.",{rest}"#))
}

async fn upload(form: Bytes) -> Json<Value> {
    Json(json!({ "received": form.len() }))
}

fn document(address: SocketAddr) -> Value {
    let query =
        json!({ "name": "query", "in": "path", "required": true, "schema": { "type": "string" } });
    let number = |name| json!({ "name": name, "in": "query", "schema": { "type": "integer" } });
    let operation = |id: &str, parameters: Value| {
        let content = json!({ "application/json": {} });
        let responses = json!({ "200": { "description": "The result.", "content": content } });
        json!({ "operationId": id, "parameters": parameters, "responses": responses })
    };
    let mut upload = operation("label", json!([]));
    let file = json!({ "file": { "type": "string", "format": "binary" } });
    let form = json!({ "schema": { "type": "object", "properties": file } });
    upload["requestBody"] = json!({ "content": { "multipart/form-data": form } });
    let paged = json!([query, number("page"), number("limit"), number("millis")]);
    json!({
        "openapi": "3.0.3",
        "info": { "title": "Depot", "version": "1", "description": "Lists parcels." },
        "servers": [{ "url": format!("http://{address}/depot") }],
        "paths": {
            "/parcel/{query}": { "get": operation("parcel", json!([query, number("millis")])) },
            "/parcels/{query}": { "get": operation("parcels", paged) },
            "/labels": { "post": upload },
        },
    })
}
