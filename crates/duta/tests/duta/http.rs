//! Plain HTTP, for tests that need to say exactly what is sent and to see exactly what comes back.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use duta_net::{ByteStream, Connector, Egress, Request, Response, UrlSource};
use futures_util::StreamExt;
use http::{HeaderMap, HeaderName};
use serde_json::{Value, json};

/// Turns a hang into a failure. It is no target for speed.
pub(crate) async fn in_time<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(120), work).await.expect("this hangs")
}

/// Waits until `holds`.
pub(crate) async fn until(mut holds: impl AsyncFnMut() -> bool) {
    in_time(async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    })
    .await;
}

/// A 1.0 message of one part, with an id of its own.
pub(crate) fn message(part: Value) -> Value {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    json!({ "messageId": format!("m{}", NEXT.fetch_add(1, Ordering::Relaxed)), "role": "ROLE_USER", "parts": [part] })
}

/// A base URL, and the headers to send to it. `A2A-Version: 1.0` is one at first.
#[derive(Clone)]
pub(crate) struct Http {
    url: String,
    headers: HeaderMap,
    connector: Connector,
}

#[derive(Debug)]
pub(crate) struct Reply {
    pub(crate) status: u16,
    pub(crate) headers: HeaderMap,
    pub(crate) text: String,
    /// `null` if the body is not JSON.
    pub(crate) json: Value,
}

impl Http {
    pub(crate) fn new(url: &str) -> Self {
        let connector = Connector::new(Egress::default()).unwrap();
        let plain = Self { url: url.to_owned(), headers: HeaderMap::new(), connector };
        plain.with("a2a-version", "1.0").with("content-type", "application/json")
    }

    pub(crate) fn with(&self, name: &'static str, value: &str) -> Self {
        let mut changed = self.clone();
        changed.headers.insert(HeaderName::from_static(name), value.parse().unwrap());
        changed
    }

    pub(crate) fn without(&self, name: &str) -> Self {
        let mut changed = self.clone();
        changed.headers.remove(name);
        changed
    }

    /// `line` is a method and a path. `None` if no whole reply came.
    pub(crate) async fn try_call(&self, line: &str, body: impl ToString) -> Option<Reply> {
        let response = self.open(line, body.to_string()).await?;
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        let text =
            String::from_utf8(in_time(response.bytes(usize::MAX)).await.ok()?.into()).unwrap();
        Some(Reply { status, headers, json: serde_json::from_str(&text).unwrap_or_default(), text })
    }

    pub(crate) async fn call(&self, line: &str, body: impl ToString) -> Reply {
        self.try_call(line, body).await.unwrap()
    }

    pub(crate) async fn get(&self, path: &str) -> Reply {
        self.call(&format!("GET {path}"), "").await
    }

    pub(crate) async fn rpc(&self, method: &str, params: Value) -> Reply {
        self.call(
            "POST /",
            json!({ "jsonrpc": "2.0", "id": 7, "method": method, "params": params }),
        )
        .await
    }

    /// The body of the reply to a blocking send.
    pub(crate) async fn send(&self, message: Value) -> Value {
        self.call("POST /message:send", json!({ "message": message })).await.json
    }

    pub(crate) async fn say(&self, text: &str) -> Value {
        self.send(message(json!({ "text": text }))).await
    }

    /// Starts a task without waiting for it, and returns its id.
    pub(crate) async fn begin(&self, text: &str) -> String {
        let request = json!({ "message": message(json!({ "text": text })), "configuration": { "returnImmediately": true } });
        let reply = self.call("POST /message:send", request).await;
        reply.json["task"]["id"].as_str().unwrap_or_else(|| panic!("{reply:?}")).to_owned()
    }

    /// The task, once it is in `state`.
    pub(crate) async fn once(&self, id: &str, state: &str) -> Value {
        let path = format!("/tasks/{id}");
        until(async || {
            self.get(&path).await.json["status"]["state"] == format!("TASK_STATE_{state}")
        })
        .await;
        self.get(&path).await.json
    }

    pub(crate) async fn events(&self, line: &str, body: impl ToString) -> Events {
        let response = self.open(line, body.to_string()).await.unwrap();
        assert_eq!(response.headers()["content-type"], "text/event-stream", "{response:?}");
        Events { body: response.stream(), unread: Vec::new() }
    }

    /// `None` if the reply is no stream.
    pub(crate) async fn try_events(&self, line: &str, body: impl ToString) -> Option<Events> {
        let response = self.open(line, body.to_string()).await?;
        let is_stream = response.headers()["content-type"] == "text/event-stream";
        is_stream.then(|| Events { body: response.stream(), unread: Vec::new() })
    }

    async fn open(&self, line: &str, body: String) -> Option<Response> {
        let (method, path) = line.split_once(' ').unwrap();
        let request =
            Request::new(method.parse().unwrap(), format!("{}{path}", self.url).parse().unwrap());
        in_time(
            self.connector
                .send(request.headers(self.headers.clone()).body(body), UrlSource::Operator),
        )
        .await
        .ok()
    }
}

impl Reply {
    /// The `ErrorInfo` reason, on either binding.
    pub(crate) fn reason(&self) -> &str {
        let error = &self.json["error"];
        error.get("data").unwrap_or(&error["details"])[0]["reason"]
            .as_str()
            .unwrap_or_else(|| panic!("{self:?}"))
    }
}

pub(crate) struct Events {
    body: ByteStream,
    unread: Vec<u8>,
}

impl Events {
    /// The next event's id and data.
    pub(crate) async fn next(&mut self) -> Option<(Option<u64>, Value)> {
        let mut id = None;
        loop {
            let Some(end) = self.unread.iter().position(|byte| *byte == b'\n') else {
                self.unread.extend(in_time(self.body.next()).await?.unwrap());
                continue;
            };
            let line = String::from_utf8(self.unread.drain(..=end).collect()).unwrap();
            match line.trim_end().split_once(": ") {
                Some(("id", number)) => id = Some(number.parse().unwrap()),
                Some(("data", data)) => return Some((id, serde_json::from_str(data).unwrap())),
                _ => {}
            }
        }
    }

    pub(crate) async fn rest(&mut self) -> Vec<(Option<u64>, Value)> {
        let mut events = Vec::new();
        while let Some(event) = self.next().await {
            events.push(event);
        }
        events
    }
}

/// What a repeat of a message is answered with, where its first copy got `reply`.
pub(crate) fn repeated(reply: &Value) -> Value {
    let mut reply = reply.clone();
    reply["task"]["metadata"]["duta/repeat"] = true.into();
    reply
}

/// The one reply that is no repeat, among those to copies of a message.
pub(crate) fn first_among(replies: &[Value]) -> &Value {
    let (firsts, repeats): (Vec<_>, Vec<_>) = replies.iter().partition(|it| **it != repeated(it));
    assert!(
        firsts.len() == 1 && repeats.iter().all(|it| **it == repeated(firsts[0])),
        "{replies:?}"
    );
    firsts[0]
}

/// The state of a task, or of whatever holds one, without its prefix.
pub(crate) fn state(json: &Value) -> &str {
    let holder = json.get("task").or(json.get("statusUpdate")).unwrap_or(json);
    holder["status"]["state"]
        .as_str()
        .unwrap_or_else(|| panic!("no state in {json}"))
        .trim_start_matches("TASK_STATE_")
}

/// The text of a message, or of a task's artifacts.
pub(crate) fn text(json: &Value) -> String {
    let artifacts = json.get("task").unwrap_or(json)["artifacts"].as_array().into_iter().flatten();
    let parts =
        artifacts.chain(json.get("message")).flat_map(|holder| holder["parts"].as_array().unwrap());
    parts.filter_map(|part| part["text"].as_str()).collect()
}
