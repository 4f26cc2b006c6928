//! Reads one reply, and runs the checks that apply to every reply.

use std::borrow::Cow;
use std::sync::LazyLock;
use std::time::Duration;

use duta_net::Response as HttpResponse;
use duta_types::grpc::{self, Rpc};
use duta_types::{
    Binding, Operation, ProtoJson, Response, SendMessageResponse, StreamResponse, TaskState,
    Version, decode_reply, replace_lone_surrogates, v03,
};
use futures_util::StreamExt;
use http::header::WWW_AUTHENTICATE;
use http::{HeaderMap, StatusCode};
use regex::Regex;
use serde_json::Value;
use tokio::time::{Instant, timeout_at};

use super::body::{self, BodyItem, BodyItems};
use super::{
    AgentError, MAX_BYTES, ObservedStream, Probe, ProbeOutcome, ProbeReply, StreamEnding, is_json,
    media_type,
};
use crate::catalog::protocol::*;
use crate::catalog::safety::{SAFETY_STACK_TRACE, SIGNIN_CHALLENGE};
use crate::result::{CheckEvidence, CheckResult, fail, quote};
use crate::session::InterfaceClient;
use crate::shape::ViolationKind::{Empty, Name, Shape, Timestamp};
use crate::shape::{self, Violations};

const MAX_EVENTS: usize = 20_000;
/// How long a stream may stay open after its last event.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(5);

/// Matches the stack traces of Python, JavaScript, the JVM and Go.
static STACK_TRACE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"Traceback \(most recent call last\)|at \S+ \(\S+:[0-9]+:[0-9]+\)|\.(java|kt):[0-9]+\)|goroutine [0-9]+ \[")
        .expect("the pattern is valid")
});

pub(super) struct ProbeReader<'a> {
    pub(super) probe: &'a Probe<'a>,
    pub(super) operation: Operation,
    /// The id of the JSON-RPC request, or null if the request cannot be parsed.
    pub(super) id: Value,
    pub(super) evidence: CheckEvidence,
    pub(super) started: Instant,
    pub(super) timeout: Duration,
    pub(super) status: StatusCode,
    pub(super) first: Option<Value>,
    /// If false, the result's shape is not checked, since it may echo the request's mistake.
    pub(super) is_valid_request: bool,
}

impl ProbeReader<'_> {
    pub(super) async fn read(mut self, response: HttpResponse) -> ProbeReply {
        let headers = response.headers().clone();
        let essence =
            media_type(&headers).map(|it| it.essence_str().to_owned()).unwrap_or_default();
        self.evidence.seen = format!("{} {essence}", self.status);
        let is_grpc = essence.starts_with(grpc::MEDIA_TYPE) || headers.contains_key("grpc-status");
        let is_stream = essence == "text/event-stream" && self.status.is_success();
        let rpc = Rpc::of(self.operation, self.probe.version).ok();
        let gateway_error = AgentError::from_gateway_status(self.status);
        let is_from_gateway = gateway_error.is_some();
        let outcome = match (gateway_error, self.probe.binding, rpc) {
            (Some(error), ..) => self.read_gateway_error(error, &headers, response).await,
            (_, Binding::Grpc, Some(rpc)) if is_grpc => self.body(body::grpc(rpc, response)).await,
            (_, Binding::Grpc, _) => {
                ProbeOutcome::Invalid(format!("it answered {}, and not in gRPC", self.status))
            }
            _ if is_stream => self.body(body::events(&self.probe.client.raw, response)).await,
            _ => self.body(body::whole(response)).await,
        };
        let Self { probe, evidence, .. } = &self;
        let has_right_type = match outcome {
            _ if probe.binding == Binding::Grpc || is_from_gateway => None,
            ProbeOutcome::Response(_) if self.operation == Operation::DeletePushConfig => None,
            ProbeOutcome::Stream(_) => Some(is_stream),
            // HTTP+JSON in 1.0 only recommends a media type (§11.1).
            _ if probe.binding == Binding::HttpJson && probe.version != Version::V0_3 => None,
            ProbeOutcome::Response(_) => Some(is_json(&headers)),
            ProbeOutcome::Error(_) => Some(is_json(&headers) || is_stream),
            _ => None,
        };
        if let Some(has_right_type) = has_right_type {
            let why = format!("a reply came as {}", quote(&essence));
            probe.require(&REPLY_MEDIA_TYPE, evidence, has_right_type, &why);
        }
        if matches!(outcome, ProbeOutcome::Error(_) | ProbeOutcome::Invalid(_)) {
            let holds = !STACK_TRACE.is_match(&evidence.seen);
            probe.require(&SAFETY_STACK_TRACE, evidence, holds, "an error has a stack trace in it");
        }
        let (json, took) = (self.first.unwrap_or_default(), self.started.elapsed());
        ProbeReply { evidence: self.evidence, outcome, json, took }
    }

    async fn read_gateway_error(
        &mut self,
        error: AgentError,
        headers: &HeaderMap,
        response: HttpResponse,
    ) -> ProbeOutcome {
        let body =
            timeout_at(self.started + self.timeout, response.bytes(CheckEvidence::KEPT_BYTES))
                .await;
        self.evidence.append_seen(&body.ok().and_then(Result::ok).unwrap_or_default());
        if self.status == StatusCode::UNAUTHORIZED {
            let holds = headers.contains_key(WWW_AUTHENTICATE);
            let why = "a 401 has no WWW-Authenticate";
            self.probe.require(&SIGNIN_CHALLENGE, &self.evidence, holds, why);
        }
        ProbeOutcome::Error(error)
    }

    async fn body(&mut self, items: BodyItems<'_>) -> ProbeOutcome {
        if self.operation.streams() { self.stream(items).await } else { self.single(items).await }
    }

    async fn single(&mut self, mut items: BodyItems<'_>) -> ProbeOutcome {
        let response = match self.next(&mut items, self.started + self.timeout).await {
            Ok(Some(result)) => self.response(&result),
            Ok(None) => Err(ProbeOutcome::Invalid("the reply is empty".to_owned())),
            Err(other) => Err(other),
        };
        response.map_or_else(|other| other, |response| ProbeOutcome::Response(response.into()))
    }

    async fn stream(&mut self, mut items: BodyItems<'_>) -> ProbeOutcome {
        let (mut events, mut bytes, mut end) = (Vec::new(), 0, self.started + self.timeout);
        let ending = loop {
            let result = match self.next(&mut items, end).await {
                Ok(Some(result)) => result,
                Ok(None) => break Ok(StreamEnding::Closed),
                Err(other) => break Err(other),
            };
            let event = match self.event(&result) {
                Ok(event) => events.push_mut(event),
                Err(other) => break Err(other),
            };
            let state = event.state();
            if state.is_some_and(TaskState::is_terminal)
                || matches!(event, StreamResponse::Message(_))
            {
                end = end.min(Instant::now() + CLOSE_TIMEOUT);
            }
            if self.operation == Operation::SubscribeToTask
                || state.is_some_and(TaskState::is_interrupted)
            {
                break Ok(StreamEnding::Abandoned);
            }
            bytes += result.len();
            if bytes > MAX_BYTES || events.len() >= MAX_EVENTS {
                break Ok(StreamEnding::Open);
            }
        };
        let ending = match ending {
            Ok(_) if events.is_empty() => {
                return ProbeOutcome::Invalid("the stream has no event".to_owned());
            }
            Err(other) if events.is_empty() => return other,
            Ok(ending) => ending,
            Err(ProbeOutcome::Error(error)) => StreamEnding::Broken(format!("it ended in {error}")),
            Err(ProbeOutcome::Invalid(why)) => StreamEnding::Broken(why),
            Err(_) => StreamEnding::Open,
        };
        ProbeOutcome::Stream(ObservedStream { events, ending })
    }

    /// Returns the JSON of the next result, or else the outcome that came in its place.
    async fn next(
        &mut self,
        items: &mut BodyItems<'_>,
        end: Instant,
    ) -> Result<Option<Vec<u8>>, ProbeOutcome> {
        let item = timeout_at(end, items.next())
            .await
            .map_err(|_| ProbeOutcome::timed_out(self.timeout))?;
        let text = match item.transpose().map_err(ProbeOutcome::Invalid)? {
            None => return Ok(None),
            Some(BodyItem::Json(text)) => text,
            Some(BodyItem::Trailers(trailers)) => {
                let error = self.probe.grpc_error(self.operation, &trailers, &mut self.evidence);
                return error
                    .map_err(ProbeOutcome::Invalid)?
                    .map_or(Ok(None), |it| Err(ProbeOutcome::Error(it)));
            }
        };
        self.evidence.append_seen(&text);
        if self.operation == Operation::DeletePushConfig
            && self.status.is_success()
            && text.is_empty()
        {
            return Ok(Some(b"{}".to_vec()));
        }
        // Duta's own reader would replace a lone surrogate, but the Python SDK refuses the reply.
        if matches!(replace_lone_surrogates(&String::from_utf8_lossy(&text)), Cow::Owned(_)) {
            return Err(ProbeOutcome::Invalid("its JSON holds half a surrogate pair".to_owned()));
        }
        let not_json =
            |_| ProbeOutcome::Invalid(format!("it answered {}, and not with JSON", self.status));
        let result = self.take_result(decode_reply(&text).map_err(not_json)?)?;
        if self.is_valid_request {
            self.check_shape(&result);
        }
        let json = result.to_string().into_bytes();
        self.first.get_or_insert(result);
        Ok(Some(json))
    }

    fn take_result(&self, mut body: Value) -> Result<Value, ProbeOutcome> {
        let Self { probe, evidence, status, .. } = self;
        let invalid = || {
            ProbeOutcome::Invalid(format!(
                "it answered {status}, with neither a result nor an error of A2A"
            ))
        };
        match probe.binding {
            Binding::JsonRpc => {
                probe.record(&REPLY_ENVELOPE, evidence, self.envelope(&body));
                match body["error"].is_object() {
                    true => Err(ProbeOutcome::Error(probe.jsonrpc_error(&body["error"], evidence))),
                    false => body.get_mut("result").map(Value::take).ok_or_else(invalid),
                }
            }
            Binding::HttpJson if !status.is_success() || body.get("error").is_some() => {
                let error = probe.http_error(self.operation, *status, &body, evidence);
                Err(error.map_or_else(invalid, ProbeOutcome::Error))
            }
            _ => Ok(body),
        }
    }

    fn envelope(&self, body: &Value) -> CheckResult {
        let (has_result, error) = (body.get("result").is_some(), body.get("error"));
        ensure!(body["jsonrpc"] == "2.0", "a reply lacks \"jsonrpc\": \"2.0\"");
        ensure!(has_result != error.is_some(), "a reply must have exactly one of result and error");
        // A request that cannot be read has no id to give back.
        let is_unread =
            error.is_some_and(|it| matches!(it["code"].as_i64(), Some(-32700 | -32600)));
        match body.get("id") {
            Some(id) if *id == self.id || (id.is_null() && is_unread) => Ok(()),
            Some(_) => fail("a reply has another id than its request"),
            None => fail("a reply has no id"),
        }
    }

    fn check_shape(&self, result: &Value) {
        let Self { probe, evidence, .. } = self;
        let Some(shape) = shape::of_result(self.operation, probe.binding, probe.version) else {
            return;
        };
        let violations = Violations::of(result, shape);
        probe.record(&REPLY_SHAPE, evidence, violations.result(&[Shape, Empty]));
        // On gRPC the checker itself writes names and times as JSON, so they prove nothing.
        if probe.binding != Binding::Grpc {
            probe.record(&REPLY_NAMES, evidence, violations.result(&[Name]));
            if violations.has_timestamps {
                probe.record(&REPLY_TIMESTAMPS, evidence, violations.result(&[Timestamp]));
            }
        }
    }

    fn response(&self, json: &[u8]) -> Result<Response, ProbeOutcome> {
        let response = match self.is_v03_jsonrpc() {
            true => v03::read_response(self.operation, json),
            false => ProtoJson(self.probe.version).read_response(self.operation, json),
        };
        let response = response.map_err(unreadable)?;
        if let Response::Task(task) | Response::Sent(SendMessageResponse::Task(task)) = &response {
            if task.id.is_empty() {
                return Err(ProbeOutcome::Invalid("its task has no id".to_owned()));
            }
            self.probe.session.observe(&task.id, task.status.state, self.starter());
        }
        Ok(response)
    }

    fn event(&self, json: &[u8]) -> Result<StreamResponse, ProbeOutcome> {
        let event = match self.is_v03_jsonrpc() {
            true => v03::read_result(json),
            false => ProtoJson(self.probe.version).read_event(json),
        };
        let event = event.map_err(unreadable)?;
        if let Some((id, state)) = event.task_id().zip(event.state()) {
            self.probe.session.observe(id, state, self.starter());
        }
        Ok(event)
    }

    fn starter(&self) -> Option<&InterfaceClient> {
        self.operation.sends_message().then_some(&self.probe.client)
    }

    fn is_v03_jsonrpc(&self) -> bool {
        (self.probe.binding, self.probe.version) == (Binding::JsonRpc, Version::V0_3)
    }
}

fn unreadable(why: duta_types::Error) -> ProbeOutcome {
    ProbeOutcome::Invalid(format!("its result cannot be read: {why:.200}"))
}
