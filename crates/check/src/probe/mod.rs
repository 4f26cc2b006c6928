//! Makes calls to one interface. Each call has a timeout, and its reply is read strictly.

mod body;
mod error;
mod reader;
mod reply;

use std::ops::Deref;
use std::time::Duration;

use duta_client::{ClientError, ClientErrorExt, ClientErrorKind};
use duta_net::{Response, display_url};
use duta_types::{Binding, ErrorKind, Operation, Request, Task, Version};
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode};
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout_at};

use crate::findings::FindingRecorder;
use crate::result::CheckEvidence;
use crate::session::{CheckSession, InterfaceClient};
pub(crate) use error::AgentError;
use reader::ProbeReader;
pub(crate) use reply::{NO_TASK, ObservedStream, ProbeOutcome, ProbeReply, StreamEnding};

pub(crate) const VERSION: HeaderName = HeaderName::from_static("a2a-version");
/// The size limit of one reply, or of all the events of one stream.
pub(crate) const MAX_BYTES: usize = 32 << 20;
const MAX_RATE_WAIT: Duration = Duration::from_secs(60);
const FIRST_POLL: Duration = Duration::from_millis(200);

type HttpRequest = duta_net::Request;

/// Calls one interface as one caller, and dereferences to the recorder for that interface.
pub(crate) struct Probe<'a> {
    pub(crate) session: &'a CheckSession<'a>,
    pub(crate) client: InterfaceClient,
    pub(crate) binding: Binding,
    pub(crate) version: Version,
    recorder: FindingRecorder<'a>,
}

impl<'a> Deref for Probe<'a> {
    type Target = FindingRecorder<'a>;

    fn deref(&self) -> &FindingRecorder<'a> {
        &self.recorder
    }
}

impl<'a> Probe<'a> {
    pub(crate) fn new(session: &'a CheckSession<'a>, client: InterfaceClient) -> Self {
        let (binding, version) = client.raw.wire();
        let recorder = session.findings.recorder(&client.place, version);
        Self { session, client, binding, version, recorder }
    }

    pub(crate) async fn call(&self, request: Request) -> ProbeReply {
        self.call_with(request, |http| http).await
    }

    pub(crate) async fn get(&self, task_id: &str) -> ProbeReply {
        self.call(Request::GetTask(task_id.into())).await
    }

    /// Polls with backoff until the task has ended or paused, or the work timeout has passed.
    pub(crate) async fn poll_until_settled(&self, mut task: Task) -> Task {
        let (end, mut pause) = (Instant::now() + self.session.options.work_timeout(), FIRST_POLL);
        while !task.status.state.is_settled() && Instant::now() + pause < end {
            sleep(pause).await;
            match self.get(&task.id).await.task() {
                Ok(later) => (task, pause) = (later.clone(), pause * 2),
                Err(_) => break,
            }
        }
        task
    }

    /// Like [`Self::call`], but `change` may alter the HTTP request before it is sent.
    pub(crate) async fn call_with(
        &self,
        request: Request,
        change: impl FnOnce(HttpRequest) -> HttpRequest,
    ) -> ProbeReply {
        let (operation, is_valid_request) = (request.operation(), request.validate().is_ok());
        let http = match self.client.raw.encode(request) {
            Ok(http) => change(self.prepared(http, operation)),
            Err(why) => {
                let outcome = ProbeOutcome::NotSent(why.to_string());
                return ProbeReply::new(CheckEvidence::default(), outcome);
            }
        };
        let (session, is_message) = (self.session, operation.sends_message());
        session.observer.progress(&format!("{}: {}", self.place, operation.name()));
        // A message counts as unanswered until its reply comes, since the run may be cut short.
        for counter in [&session.messages, &session.unanswered] {
            counter.update(|count| count + usize::from(is_message));
        }
        let reply = self.exchange(http, operation, is_valid_request).await;
        if is_message
            && !matches!(reply.outcome, ProbeOutcome::NoResponse { may_have_arrived: true, .. })
        {
            session.unanswered.update(|count| count - 1);
        }
        reply
    }

    fn prepared(&self, mut http: HttpRequest, operation: Operation) -> HttpRequest {
        // Clients of 0.3 state no version.
        if self.version != Version::V0_3 {
            http = http.header(VERSION, HeaderValue::from_static(self.version.as_str()));
        }
        if operation.streams() && self.binding != Binding::Grpc {
            http = http.header(ACCEPT, HeaderValue::from_static("text/event-stream"));
        }
        http
    }

    async fn exchange(
        &self,
        mut http: HttpRequest,
        operation: Operation,
        is_valid_request: bool,
    ) -> ProbeReply {
        let CheckSession { options, observer, .. } = self.session;
        let timeout =
            if operation.sends_message() { options.work_timeout() } else { options.call_timeout() };
        let mut has_waited = false;
        loop {
            let (started, evidence) = (Instant::now(), self.evidence(&http, operation));
            self.session.requests.update(|count| count + 1);
            let response =
                match timeout_at(started + timeout, self.client.raw.send(http.clone())).await {
                    Ok(Ok(response)) => response,
                    Ok(Err(error)) => return ProbeReply::new(evidence, outcome_of_error(&error)),
                    Err(_) => return ProbeReply::new(evidence, ProbeOutcome::timed_out(timeout)),
                };
            if self.wants_get(&http, operation, &response) {
                (http.method, http.body) = (Method::GET, bytes::Bytes::new());
                continue;
            }
            let reader = ProbeReader {
                probe: self,
                operation,
                id: serde_json::from_slice::<Value>(&http.body).unwrap_or_default()["id"].clone(),
                evidence,
                started,
                timeout,
                status: response.status(),
                first: None,
                is_valid_request,
            };
            let retry_after = response.retry_after().or_else(|| grpc_wait(response.headers()));
            let reply = reader.read(response).await;
            let may_wait = reply.is_refused_as(&[ErrorKind::LimitExceeded]) && !has_waited;
            let Some(wait) = retry_after.filter(|wait| may_wait && *wait <= MAX_RATE_WAIT) else {
                return reply;
            };
            observer.progress(&format!("Waiting {wait:.0?} for the agent's rate limit"));
            has_waited = true;
            sleep(wait).await;
        }
    }

    /// For a subscription the specification's prose says `POST`, and its proto says `GET`.
    fn wants_get(&self, http: &HttpRequest, operation: Operation, response: &Response) -> bool {
        let has_no_route = response.status() == StatusCode::METHOD_NOT_ALLOWED
            || (response.status() == StatusCode::NOT_FOUND && !is_json(response.headers()));
        (self.binding, operation) == (Binding::HttpJson, Operation::SubscribeToTask)
            && http.method == Method::POST
            && has_no_route
    }

    /// Describes the request. The client adds credentials later, so the description has none.
    fn evidence(&self, http: &HttpRequest, operation: Operation) -> CheckEvidence {
        let mut sent = format!("{} {}", http.method, display_url(&http.url));
        if http.method != Method::POST {
            sent.extend(http.url.query().map(|query| format!("?{query}")));
        }
        for (name, value) in &http.headers {
            if name == VERSION || name.as_str().starts_with("x-") {
                sent.push_str(&format!(" {name}: {value:?}"));
            }
        }
        let body = match self.binding {
            Binding::Grpc => body::grpc_request(operation, self.version, &http.body),
            _ => http.body.to_vec(),
        };
        let sent = format!("{sent} {}", String::from_utf8_lossy(&body)).trim_end().to_owned();
        CheckEvidence { sent, seen: "nothing".to_owned() }
    }
}

/// The error's message, with the flag that would lift the refusal if there is one.
pub(crate) fn explain(error: &ClientError) -> String {
    match error.kind() {
        ClientErrorKind::AddressRefused => format!("{error}; allow it with --egress-allow"),
        _ => error.to_string(),
    }
}

fn outcome_of_error(error: &ClientError) -> ProbeOutcome {
    use ClientErrorKind::*;
    let why = explain(error);
    match error.kind() {
        CertificateRefused => ProbeOutcome::Error(AgentError::from_certificate(why)),
        AddressRefused | NoToken | InvalidOption => ProbeOutcome::NotSent(why),
        _ => ProbeOutcome::NoResponse { why, may_have_arrived: !error.never_ran() },
    }
}

fn grpc_wait(headers: &HeaderMap) -> Option<Duration> {
    headers.get("grpc-retry-pushback-ms")?.to_str().ok()?.parse().ok().map(Duration::from_millis)
}

fn media_type(headers: &HeaderMap) -> Option<mime::Mime> {
    headers.get(CONTENT_TYPE)?.to_str().ok()?.parse().ok()
}

pub(crate) fn is_json(headers: &HeaderMap) -> bool {
    let known = ["application/json", "application/a2a+json", "application/a2a-agent-card+json"];
    media_type(headers).is_some_and(|it| known.contains(&it.essence_str()))
}
