//! Reading one reply, and noting on the way what every reply is held to.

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

use super::pieces::{self, Piece, Pieces};
use super::{Answer, Ending, Http, MAX_BYTES, Probe, Refusal, Reply, Stream};
use super::{is_json, is_message, media_type, streams};
use crate::catalog::protocol::*;
use crate::catalog::safety::{SAFETY_STACK_TRACE, SIGNIN_CHALLENGE};
use crate::shape::{self, Flaw, Flaws};
use crate::verdict::{Evidence, Verdict, fail, quote};

const MAX_EVENTS: usize = 20_000;
/// How long a stream may stay open after its last event.
const CLOSING_TIME: Duration = Duration::from_secs(5);

/// Of Python, JavaScript, the JVM and Go.
static STACK_TRACE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"Traceback \(most recent call last\)|at \S+ \(\S+:[0-9]+:[0-9]+\)|\.(java|kt):[0-9]+\)|goroutine [0-9]+ \[")
        .expect("the pattern is valid")
});

pub(super) struct Reading<'a> {
    probe: &'a Probe<'a>,
    operation: Operation,
    /// That of the JSON-RPC request, or null if it cannot be read.
    id: Value,
    evidence: Evidence,
    started: Instant,
    time: Duration,
    status: StatusCode,
    first: Option<Value>,
    /// Whether the request was valid. If not, the result may repeat what was wrong with it.
    pub(super) is_fair: bool,
}

impl<'a> Reading<'a> {
    pub(super) fn new(
        probe: &'a Probe<'a>,
        operation: Operation,
        request: &Http,
        evidence: Evidence,
        started: Instant,
        time: Duration,
    ) -> Self {
        let id = serde_json::from_slice::<Value>(&request.body).unwrap_or_default()["id"].clone();
        Self {
            probe,
            operation,
            id,
            evidence,
            started,
            time,
            status: StatusCode::OK,
            first: None,
            is_fair: true,
        }
    }

    pub(super) async fn read(mut self, response: HttpResponse) -> Reply {
        let headers = response.headers().clone();
        let essence =
            media_type(&headers).map(|it| it.essence_str().to_owned()).unwrap_or_default();
        self.status = response.status();
        self.evidence.seen = format!("{} {essence}", self.status);
        let is_grpc = essence.starts_with(grpc::MEDIA_TYPE) || headers.contains_key("grpc-status");
        let is_stream = essence == "text/event-stream" && self.status.is_success();
        let rpc = Rpc::of(self.operation, self.probe.version).ok();
        let answer = match (Refusal::of_gate(self.status), self.probe.binding, rpc) {
            (Some(refusal), ..) => self.turned_away(refusal, &headers, response).await,
            (_, Binding::Grpc, Some(rpc)) if is_grpc => {
                self.body(pieces::grpc(rpc, response)).await
            }
            (_, Binding::Grpc, _) => {
                Answer::Junk(format!("it answered {}, and not in gRPC", self.status))
            }
            _ if is_stream => self.body(pieces::events(&self.probe.door.line, response)).await,
            _ => self.body(pieces::whole(response)).await,
        };
        let Self { probe, evidence, .. } = &self;
        let is_labelled = match answer {
            _ if probe.binding == Binding::Grpc || Refusal::of_gate(self.status).is_some() => None,
            Answer::Response(_) if self.operation == Operation::DeletePushConfig => None,
            Answer::Stream(_) => Some(is_stream),
            // There a media type is only recommended (§11.1).
            _ if (probe.binding, probe.version) == (Binding::HttpJson, Version::V1_0) => None,
            Answer::Response(_) => Some(is_json(&headers)),
            Answer::Refusal(_) => Some(is_json(&headers) || is_stream),
            _ => None,
        };
        if let Some(is_labelled) = is_labelled {
            probe.judge(&REPLY_MEDIA_TYPE, evidence, || {
                ensure!(is_labelled, "a reply came as {}", quote(&essence));
                Ok(())
            });
        }
        if matches!(answer, Answer::Refusal(_) | Answer::Junk(_)) {
            probe.judge(&SAFETY_STACK_TRACE, evidence, || {
                ensure!(!STACK_TRACE.is_match(&evidence.seen), "an error has a stack trace in it");
                Ok(())
            });
        }
        let (json, took) = (self.first.unwrap_or_default(), self.started.elapsed());
        Reply { evidence: self.evidence, answer, json, took }
    }

    async fn turned_away(
        &mut self,
        refusal: Refusal,
        headers: &HeaderMap,
        response: HttpResponse,
    ) -> Answer {
        let body = timeout_at(self.started + self.time, response.bytes(Evidence::KEPT_BYTES)).await;
        self.evidence.see(&body.ok().and_then(Result::ok).unwrap_or_default());
        if self.status == StatusCode::UNAUTHORIZED {
            self.probe.judge(&SIGNIN_CHALLENGE, &self.evidence, || {
                ensure!(headers.contains_key(WWW_AUTHENTICATE), "a 401 has no WWW-Authenticate");
                Ok(())
            });
        }
        Answer::Refusal(refusal)
    }

    async fn body(&mut self, pieces: Pieces<'_>) -> Answer {
        if streams(self.operation) { self.stream(pieces).await } else { self.single(pieces).await }
    }

    async fn single(&mut self, mut pieces: Pieces<'_>) -> Answer {
        let response = match self.next(&mut pieces, self.started + self.time).await {
            Ok(Some(result)) => self.response(&result),
            Ok(None) => Err(Answer::Junk("the reply is empty".to_owned())),
            Err(other) => Err(other),
        };
        response.map_or_else(|other| other, |response| Answer::Response(response.into()))
    }

    async fn stream(&mut self, mut pieces: Pieces<'_>) -> Answer {
        let (mut events, mut bytes, mut end) = (Vec::new(), 0, self.started + self.time);
        let ending = loop {
            let result = match self.next(&mut pieces, end).await {
                Ok(Some(result)) => result,
                Ok(None) => break Ok(Ending::Closed),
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
                end = end.min(Instant::now() + CLOSING_TIME);
            }
            if self.operation == Operation::SubscribeToTask
                || state.is_some_and(TaskState::is_interrupted)
            {
                break Ok(Ending::Left);
            }
            bytes += result.len();
            if bytes > MAX_BYTES || events.len() >= MAX_EVENTS {
                break Ok(Ending::Open);
            }
        };
        let ending = match ending {
            Ok(_) if events.is_empty() => {
                return Answer::Junk("the stream has no event".to_owned());
            }
            Err(other) if events.is_empty() => return other,
            Ok(ending) => ending,
            Err(Answer::Refusal(refusal)) => Ending::Broken(format!("it ended in {refusal}")),
            Err(Answer::Junk(why)) => Ending::Broken(why),
            Err(_) => Ending::Open,
        };
        Answer::Stream(Stream { events, ending })
    }

    /// The JSON of the next result, or else the answer that came in its place.
    async fn next(
        &mut self,
        pieces: &mut Pieces<'_>,
        end: Instant,
    ) -> Result<Option<Vec<u8>>, Answer> {
        let piece = timeout_at(end, pieces.next()).await.map_err(|_| Answer::late(self.time))?;
        let text = match piece.transpose().map_err(Answer::Junk)? {
            None => return Ok(None),
            Some(Piece::Json(text)) => text,
            Some(Piece::Trailers(trailers)) => {
                let refusal =
                    self.probe.grpc_refusal(self.operation, &trailers, &mut self.evidence);
                return refusal
                    .map_err(Answer::Junk)?
                    .map_or(Ok(None), |it| Err(Answer::Refusal(it)));
            }
        };
        self.evidence.see(&text);
        if self.operation == Operation::DeletePushConfig
            && self.status.is_success()
            && text.is_empty()
        {
            return Ok(Some(b"{}".to_vec()));
        }
        // Duta's own reader would replace it, and the official Python SDK refuses the whole reply.
        if matches!(replace_lone_surrogates(&String::from_utf8_lossy(&text)), Cow::Owned(_)) {
            return Err(Answer::Junk("its JSON holds half a surrogate pair".to_owned()));
        }
        let not_json = |_| Answer::Junk(format!("it answered {}, and not with JSON", self.status));
        let result = self.unwrap(decode_reply(&text).map_err(not_json)?)?;
        if self.is_fair {
            self.judge_shape(&result);
        }
        let json = result.to_string().into_bytes();
        self.first.get_or_insert(result);
        Ok(Some(json))
    }

    fn unwrap(&self, mut body: Value) -> Result<Value, Answer> {
        let Self { probe, evidence, status, .. } = self;
        let junk = || {
            Answer::Junk(format!("it answered {status}, with neither a result nor an error of A2A"))
        };
        match probe.binding {
            Binding::JsonRpc => {
                probe.note(&REPLY_ENVELOPE, evidence, self.envelope(&body));
                match body["error"].is_object() {
                    true => Err(Answer::Refusal(probe.jsonrpc_refusal(&body["error"], evidence))),
                    false => body.get_mut("result").map(Value::take).ok_or_else(junk),
                }
            }
            Binding::HttpJson if !status.is_success() || body.get("error").is_some() => {
                let refusal = probe.http_refusal(self.operation, *status, &body, evidence);
                Err(refusal.map_or_else(junk, Answer::Refusal))
            }
            _ => Ok(body),
        }
    }

    fn envelope(&self, body: &Value) -> Verdict {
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

    fn judge_shape(&self, result: &Value) {
        let Self { probe, evidence, .. } = self;
        let Some(shape) = shape::of_result(self.operation, probe.binding, probe.version) else {
            return;
        };
        let flaws = Flaws::of(result, shape);
        probe.note(&REPLY_SHAPE, evidence, flaws.verdict(&[Flaw::Shape, Flaw::Empty]));
        // On gRPC the names and the times are this checker's own spelling of numbers.
        if probe.binding != Binding::Grpc {
            probe.note(&REPLY_NAMES, evidence, flaws.verdict(&[Flaw::Name]));
            if flaws.has_timestamps {
                probe.note(&REPLY_TIMESTAMPS, evidence, flaws.verdict(&[Flaw::Timestamp]));
            }
        }
    }

    fn response(&self, json: &[u8]) -> Result<Response, Answer> {
        let response = match self.is_old_jsonrpc() {
            true => v03::read_response(self.operation, json),
            false => ProtoJson(self.probe.version).read_response(self.operation, json),
        };
        let response = response.map_err(unreadable)?;
        if let Response::Task(task) | Response::Sent(SendMessageResponse::Task(task)) = &response {
            if task.id.is_empty() {
                return Err(Answer::Junk("its task has no id".to_owned()));
            }
            self.probe.guest.observe_task(task, self.maker());
        }
        Ok(response)
    }

    fn event(&self, json: &[u8]) -> Result<StreamResponse, Answer> {
        let event = match self.is_old_jsonrpc() {
            true => v03::read_result(json),
            false => ProtoJson(self.probe.version).read_event(json),
        };
        event.inspect(|event| self.probe.guest.observe(event, self.maker())).map_err(unreadable)
    }

    fn maker(&self) -> Option<&super::Door> {
        is_message(self.operation).then_some(&self.probe.door)
    }

    fn is_old_jsonrpc(&self) -> bool {
        (self.probe.binding, self.probe.version) == (Binding::JsonRpc, Version::V0_3)
    }
}

fn unreadable(why: duta_types::Error) -> Answer {
    Answer::Junk(format!("its result cannot be read: {why:.200}"))
}
