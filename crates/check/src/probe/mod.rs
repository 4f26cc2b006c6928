//! Calls to one interface. Each is made once, within a time, and its reply is read strictly.

mod pieces;
mod reading;
mod refusal;
mod reply;

use std::ops::Deref;
use std::rc::Rc;
use std::time::Duration;

use duta_client::raw::RawInterface;
use duta_client::{ClientError, ClientErrorExt, ClientErrorKind};
use duta_net::{Response, display_url};
use duta_types::{Binding, Operation, Request, Task, Version};
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode};
use tokio::time::{Instant, sleep, timeout_at};

use crate::guest::Guest;
use crate::notebook::Page;
use crate::verdict::Evidence;
use reading::Reading;
pub(crate) use refusal::Refusal;
pub(crate) use reply::{Answer, Ending, Reply, Stream};

pub(crate) const VERSION: HeaderName = HeaderName::from_static("a2a-version");
/// The most of one reply, or of all the events of one stream.
pub(crate) const MAX_BYTES: usize = 32 << 20;
const MAX_RATE_WAIT: Duration = Duration::from_secs(60);
const FIRST_POLL: Duration = Duration::from_millis(200);

type Http = duta_net::Request;

/// An interface, with one caller's credentials.
#[derive(Clone)]
pub(crate) struct Door {
    pub(crate) place: String,
    pub(crate) line: Rc<RawInterface>,
}

pub(crate) struct Probe<'a> {
    pub(crate) guest: &'a Guest<'a>,
    pub(crate) door: Door,
    pub(crate) binding: Binding,
    pub(crate) version: Version,
    page: Page<'a>,
}

impl<'a> Deref for Probe<'a> {
    type Target = Page<'a>;

    fn deref(&self) -> &Page<'a> {
        &self.page
    }
}

impl<'a> Probe<'a> {
    pub(crate) fn new(guest: &'a Guest<'a>, door: Door) -> Self {
        let (binding, version) = door.line.wire();
        Self { guest, page: guest.notebook.page(&door.place, version), door, binding, version }
    }

    pub(crate) async fn ask(&self, request: Request) -> Reply {
        self.ask_with(request, |http| http).await
    }

    pub(crate) async fn get(&self, task_id: &str) -> Reply {
        self.ask(Request::GetTask(task_id.into())).await
    }

    /// Polls, ever more slowly, until the task has ended or paused, or its time is up.
    pub(crate) async fn settle(&self, mut task: Task) -> Task {
        let (end, mut pause) = (Instant::now() + self.guest.options.work_time(), FIRST_POLL);
        while !task.status.state.is_settled() && Instant::now() + pause < end {
            sleep(pause).await;
            match self.get(&task.id).await.task() {
                Ok(later) => (task, pause) = (later.clone(), pause * 2),
                Err(_) => break,
            }
        }
        task
    }

    /// Sends what `change` makes of the HTTP request that carries `request`.
    pub(crate) async fn ask_with(
        &self,
        request: Request,
        change: impl FnOnce(Http) -> Http,
    ) -> Reply {
        let (operation, is_fair) = (request.operation(), request.validate().is_ok());
        let http = match self.door.line.encode(request) {
            Ok(http) => change(self.prepared(http, operation)),
            Err(why) => return Reply::new(Evidence::default(), Answer::Unasked(why.to_string())),
        };
        let (guest, is_message) = (self.guest, is_message(operation));
        guest.audience.progress(&format!("{}: {}", self.place, operation.name()));
        // It counts as unanswered while it is awaited, since the run may be cut short.
        for tally in [&guest.messages, &guest.unanswered] {
            tally.update(|count| count + usize::from(is_message));
        }
        let reply = self.exchange(http, operation, is_fair).await;
        if is_message && !matches!(reply.answer, Answer::Silence { may_have_arrived: true, .. }) {
            guest.unanswered.update(|count| count - 1);
        }
        reply
    }

    fn prepared(&self, mut http: Http, operation: Operation) -> Http {
        // Clients of 0.3 state no version.
        if self.version != Version::V0_3 {
            http = http.header(VERSION, HeaderValue::from_static(self.version.as_str()));
        }
        if streams(operation) && self.binding != Binding::Grpc {
            http = http.header(ACCEPT, HeaderValue::from_static("text/event-stream"));
        }
        http
    }

    async fn exchange(&self, mut http: Http, operation: Operation, is_fair: bool) -> Reply {
        let options = self.guest.options;
        let time = if is_message(operation) { options.work_time() } else { options.call_time() };
        let mut has_waited = false;
        loop {
            let (started, evidence) = (Instant::now(), self.evidence(&http, operation));
            self.guest.requests.update(|count| count + 1);
            let response = match timeout_at(started + time, self.door.line.send(http.clone())).await
            {
                Ok(Ok(response)) => response,
                Ok(Err(error)) => return Reply::new(evidence, unanswered(&error)),
                Err(_) => return Reply::new(evidence, Answer::late(time)),
            };
            if self.wants_get(&http, operation, &response) {
                (http.method, http.body) = (Method::GET, bytes::Bytes::new());
                continue;
            }
            let mut reading = Reading::new(self, operation, &http, evidence, started, time);
            reading.is_fair = is_fair;
            let asked = response.retry_after().or_else(|| grpc_wait(response.headers()));
            let reply = reading.read(response).await;
            match asked
                .filter(|wait| reply.is_rate_limited() && *wait <= MAX_RATE_WAIT && !has_waited)
            {
                Some(wait) => {
                    self.guest
                        .audience
                        .progress(&format!("Waiting {wait:.0?} for the agent's rate limit"));
                    has_waited = true;
                    sleep(wait).await;
                }
                None => return reply,
            }
        }
    }

    /// For a subscription the specification's prose says `POST`, and its proto says `GET`.
    fn wants_get(&self, http: &Http, operation: Operation, response: &Response) -> bool {
        let has_no_route = response.status() == StatusCode::METHOD_NOT_ALLOWED
            || (response.status() == StatusCode::NOT_FOUND && !is_json(response.headers()));
        (self.binding, operation) == (Binding::HttpJson, Operation::SubscribeToTask)
            && http.method == Method::POST
            && has_no_route
    }

    /// Credentials are added later, so none is in it.
    fn evidence(&self, http: &Http, operation: Operation) -> Evidence {
        let mut sent = format!("{} {}", http.method, display_url(&http.url));
        if http.method != Method::POST {
            sent.extend(http.url.query().map(|query| format!("?{query}")));
        }
        for (name, value) in http
            .headers
            .iter()
            .filter(|(name, _)| *name == VERSION || name.as_str().starts_with("x-"))
        {
            sent.push_str(&format!(" {name}: {value:?}"));
        }
        let body = match self.binding {
            Binding::Grpc => pieces::grpc_request(operation, self.version, &http.body),
            _ => http.body.to_vec(),
        };
        let sent = format!("{sent} {}", String::from_utf8_lossy(&body)).trim_end().to_owned();
        Evidence { sent, seen: "nothing".to_owned() }
    }
}

fn unanswered(error: &ClientError) -> Answer {
    use ClientErrorKind::*;
    let why = error.to_string();
    match error.kind() {
        CertificateRefused => Answer::Refusal(Refusal::of_certificate(why)),
        AddressRefused => Answer::Unasked(format!("{why}; allow it with --egress-allow")),
        NoToken | InvalidOption => Answer::Unasked(why),
        _ => Answer::Silence { why, may_have_arrived: !error.never_ran() },
    }
}

fn grpc_wait(headers: &HeaderMap) -> Option<Duration> {
    headers.get("grpc-retry-pushback-ms")?.to_str().ok()?.parse().ok().map(Duration::from_millis)
}

fn is_message(operation: Operation) -> bool {
    matches!(operation, Operation::SendMessage | Operation::SendStreamingMessage)
}

fn streams(operation: Operation) -> bool {
    matches!(operation, Operation::SendStreamingMessage | Operation::SubscribeToTask)
}

fn media_type(headers: &HeaderMap) -> Option<mime::Mime> {
    headers.get(CONTENT_TYPE)?.to_str().ok()?.parse().ok()
}

pub(crate) fn is_json(headers: &HeaderMap) -> bool {
    media_type(headers)
        .is_some_and(|it| matches!(it.essence_str(), "application/json" | "application/a2a+json"))
}
