//! The mock's two bindings.

use std::convert::Infallible;

use axum::body::Body;
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use duta_types::{Error, ErrorJson, ErrorKind, Operation, Version};
use futures_util::stream::{self, StreamExt};
use http::StatusCode;
use http::request::Parts;
use serde_json::{Value, json};

use super::Mock;
use super::calls::{Call, MockReply};

impl Mock {
    pub(super) async fn serve(&self, request: Request) -> Response {
        let (head, body) = request.into_parts();
        let body = serde_json::from_slice(&axum::body::to_bytes(body, usize::MAX).await.unwrap());
        match head.uri.path() {
            "/.well-known/jwks.json" => axum::Json(self.keys.published()).into_response(),
            path if path.starts_with("/.well-known/") => self.serve_card(path, &head.headers),
            "/ping" if !self.is("reach.agentcore") => StatusCode::OK.into_response(),
            "/" => self.jsonrpc(&head, body.ok()).await,
            path if path.starts_with("/rest/") && !self.is("interface.answers") => {
                self.rest(&head, body.unwrap_or(json!({}))).await
            }
            _ => StatusCode::NOT_FOUND.into_response(),
        }
    }

    async fn jsonrpc(&self, head: &Parts, body: Option<Value>) -> Response {
        let call =
            body.as_ref().ok_or(self.unless("error.parse", ErrorKind::Parse)).and_then(|body| {
                let method = body["method"]
                    .as_str()
                    .ok_or(self.unless("error.request", ErrorKind::InvalidRequest))?;
                let known = Operation::from_method(method).filter(|it| it.1 == Version::V1_0);
                Ok((
                    known.ok_or(self.unless("error.method", ErrorKind::MethodNotFound))?.0,
                    body["params"].clone(),
                ))
            });
        let id = if self.is("reply.envelope") {
            json!("other")
        } else {
            body.unwrap_or_default()["id"].take()
        };
        match self.admit(head, call, false).await {
            Ok(outcome) => self
                .reply(outcome, |result| json!({ "jsonrpc": "2.0", "id": id, "result": result })),
            Err(kind) => {
                let mut error = self.error(kind).to_jsonrpc();
                if self.is("error.shape") {
                    error["data"] = json!("no list");
                }
                self.error_response(
                    kind,
                    StatusCode::OK,
                    json!({ "jsonrpc": "2.0", "id": id, "error": error }),
                )
            }
        }
    }

    async fn rest(&self, head: &Parts, mut params: Value) -> Response {
        for (name, value) in
            url::form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes())
        {
            params[&*name] = serde_json::from_str(&value).unwrap_or(json!(value));
        }
        let (operation, id) = match Vec::from_iter(head.uri.path().split(['/', ':']))[2..] {
            ["message", "send"] => (Operation::SendMessage, ""),
            ["message", "stream"] => (Operation::SendStreamingMessage, ""),
            ["tasks"] => (Operation::ListTasks, ""),
            ["tasks", id] => (Operation::GetTask, id),
            ["tasks", id, "cancel"] => (Operation::CancelTask, id),
            ["tasks", id, "subscribe"] => (Operation::SubscribeToTask, id),
            ["tasks", id, _] => (Operation::ListPushConfigs, id),
            _ => (Operation::GetExtendedAgentCard, ""),
        };
        (params["id"], params["taskId"]) = (json!(id), json!(id));
        match self.admit(head, Ok((operation, params)), true).await {
            Ok(outcome) => self.reply(outcome, |result| result),
            Err(kind) => {
                let mut body = self.error(kind).to_http_json();
                match self.fault {
                    "error.info" => body["error"]["details"] = json!([]),
                    "error.status" => body["error"]["code"] = json!(409),
                    _ => {}
                }
                self.error_response(
                    kind,
                    serde_json::from_value::<u16>(body["error"]["code"].clone())
                        .unwrap()
                        .try_into()
                        .unwrap(),
                    body,
                )
            }
        }
    }

    async fn admit(
        &self,
        head: &Parts,
        call: Result<(Operation, Value), ErrorKind>,
        is_rest: bool,
    ) -> Result<MockReply, ErrorKind> {
        let header = |name| head.headers.get(name).map_or("", |it| it.to_str().unwrap());
        let name = call.as_ref().map_or("", |(operation, _)| operation.name());
        self.state.lock().calls.push(name.to_owned());
        let caller = header("authorization").trim_start_matches("Bearer ");
        let is_let_in = match (caller, self.fault, name) {
            ("a" | "b", ..) | ("", "signin.required", _) => true,
            ("", "signin.extended-card", "GetExtendedAgentCard") => true,
            ("", "privacy.list", "ListTasks") | ("", "privacy.anonymous", "GetTask") => true,
            ("", ..) => self.is_open(),
            _ => self.is("signin.forged"),
        };
        if !is_let_in {
            return Err(ErrorKind::Unauthenticated);
        }
        let is_spoken = match header("a2a-version") {
            "1.0" => true,
            "1.1" | "1.1.7" => self.is_draft(),
            "" => self.is("version.absent"),
            patched if patched.starts_with("1.0.") => !self.is("version.patch"),
            _ => self.is("version.unsupported"),
        };
        let (operation, params) = call?;
        if !is_spoken {
            return Err(ErrorKind::VersionNotSupported);
        }
        let call = Call { operation, params, caller, is_rest };
        if self.is_draft() { self.perform_in_draft(call).await } else { self.perform(call).await }
    }

    fn reply(&self, outcome: MockReply, wrap: impl Fn(Value) -> Value) -> Response {
        let events = match outcome {
            MockReply::One(result) if self.is("reply.media-type") => {
                return wrap(result).to_string().into_response();
            }
            MockReply::One(result) => return axum::Json(wrap(result)).into_response(),
            MockReply::Events(events) => Vec::from_iter(events.into_iter().map(wrap)),
        };
        let events =
            stream::iter(events).map(|event| Ok::<_, Infallible>(format!("data: {event}\n\n")));
        let rest = if self.is("stream.closes") {
            stream::pending().boxed()
        } else {
            stream::empty().boxed()
        };
        ([("content-type", "text/event-stream")], Body::from_stream(events.chain(rest)))
            .into_response()
    }

    fn error(&self, kind: ErrorKind) -> Error {
        Error::new(
            kind,
            if self.is("safety.stack-trace") {
                "Traceback (most recent call last): ..."
            } else {
                "no"
            },
        )
    }

    fn error_response(&self, kind: ErrorKind, status: StatusCode, body: Value) -> Response {
        match kind {
            ErrorKind::Unauthenticated if self.is("signin.challenge") => {
                StatusCode::UNAUTHORIZED.into_response()
            }
            ErrorKind::Unauthenticated => {
                (StatusCode::UNAUTHORIZED, [("www-authenticate", "Bearer")]).into_response()
            }
            _ => (status, axum::Json(body)).into_response(),
        }
    }

    /// Returns `due`, unless the mock has `fault`.
    pub(super) fn unless(&self, fault: &str, due: ErrorKind) -> ErrorKind {
        if self.is(fault) { ErrorKind::Internal } else { due }
    }
}
