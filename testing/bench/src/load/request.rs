//! The calls of HTTP/1, and what their replies must hold. `@` stands for a call's own number.

use std::net::SocketAddr;

use memchr::memmem;

const COMPLETED: &str = r#""TASK_STATE_COMPLETED""#;
const HELLO: &str = r#"{"text":"hello @"}"#;

#[derive(Clone)]
pub(crate) struct Request {
    line: String,
    version: &'static str,
    /// These take turns, as do the bodies.
    headers: Vec<String>,
    bodies: Vec<String>,
    /// Texts, and how often each must be in the reply at least.
    expected: Vec<(String, usize)>,
    /// Texts that must not be in the reply.
    unwanted: Vec<String>,
}

impl Request {
    pub(crate) fn get(path: &str) -> Self {
        Self { line: format!("GET {path}"), ..Self::post(path, [String::new()]) }
    }

    pub(crate) fn post(path: &str, bodies: impl IntoIterator<Item = String>) -> Self {
        let (headers, bodies) = (vec![String::new()], Vec::from_iter(bodies));
        Self {
            line: format!("POST {path}"),
            version: "1.0",
            headers,
            bodies,
            expected: Vec::new(),
            unwanted: Vec::new(),
        }
    }

    pub(crate) fn rpc(path: &str, method: &str, params: impl IntoIterator<Item = String>) -> Self {
        let call =
            |params| format!(r#"{{"jsonrpc":"2.0","id":1,"method":"{method}","params":{params}}}"#);
        Self::post(path, params.into_iter().map(call))
    }

    /// A blocking send of these parts, whose task must be completed.
    pub(crate) fn send(path: &str, parts: &str) -> Self {
        Self::sends(path, [parts])
    }

    /// The same, with messages that take turns.
    pub(crate) fn sends(path: &str, parts: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self::tries(path, parts).expecting(COMPLETED, 1)
    }

    /// Blocking sends that need not make a task.
    pub(crate) fn tries(path: &str, parts: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self::rpc(path, "SendMessage", parts.into_iter().map(|parts| message("", parts.as_ref())))
    }

    /// A blocking send whose text must come back as the artifact, and in the history.
    pub(crate) fn echo() -> Self {
        Self::send("/", HELLO).echoed(2)
    }

    /// The same, to a server for which the history would be one more query.
    pub(crate) fn echo_without_history() -> Self {
        Self::send("/", HELLO).echoed(1)
    }

    pub(crate) fn echo_by_rest() -> Self {
        Self::send_by_rest(HELLO).echoed(2)
    }

    pub(crate) fn send_by_rest(parts: &str) -> Self {
        Self::post("/message:send", [message("", parts)]).expecting(COMPLETED, 1)
    }

    /// A blocking send of one data part, in A2A 0.3.
    pub(crate) fn send_in_0_3(data: &str) -> Self {
        let parts = format!(r#""parts":[{{"kind":"data","data":{data}}}]"#);
        let message = format!(r#"{{"kind":"message","messageId":"call @","role":"user",{parts}}}"#);
        let send = Self::rpc("/", "message/send", [format!(r#"{{"message":{message}}}"#)]);
        Self { version: "0.3", ..send.expecting(r#""state":"completed""#, 1) }
    }

    pub(crate) fn streamed(parts: &str) -> Self {
        let request = Self::rpc("/", "SendStreamingMessage", [message("", parts)]);
        request.expecting(COMPLETED, 1).expecting(r#""artifactUpdate""#, 1)
    }

    pub(crate) fn echo_streamed() -> Self {
        Self::streamed(HELLO).expecting(HELLO, 2)
    }

    /// The same request as [`Self::echo`], to a server whose reply is always the same.
    pub(crate) fn floor() -> Self {
        Self::send("/", HELLO)
    }

    /// A call of this skill of the mock API's.
    pub(crate) fn api(skill: &str) -> Self {
        let call = format!(r#"{{"data":{{"skill":"{skill}","input":{{"id":"p@"}}}}}}"#);
        Self::send("/api", &call).expecting(r#""tracked":"p@""#, 1)
    }

    /// A call of the mock API that lacks its field, and so leaves `task` or a new one waiting.
    pub(crate) fn incomplete(task: &str) -> Self {
        let call = message(task, r#"{"data":{"skill":"track0","input":{}}}"#);
        Self::rpc("/api", "SendMessage", [call]).expecting(r#""TASK_STATE_INPUT_REQUIRED""#, 1)
    }

    /// A send that returns as soon as there is a task.
    pub(crate) fn submit(path: &str, parts: &str) -> Self {
        Self::tries(path, [parts])
            .configured(r#""returnImmediately":true"#)
            .expecting(r#""task""#, 1)
    }

    pub(crate) fn get_task(path: &str, id: &str) -> Self {
        Self::rpc(path, "GetTask", [format!(r#"{{"id":"{id}"}}"#)]).expecting(COMPLETED, 1)
    }

    /// A page of at least so many completed tasks, without their artifacts.
    pub(crate) fn list(path: &str, at_least: usize) -> Self {
        Self::rpc(path, "ListTasks", [r#"{"pageSize":100}"#.to_owned()])
            .expecting(COMPLETED, at_least)
    }

    /// Asks for a send's task without its history.
    pub(crate) fn without_history(self) -> Self {
        self.configured(r#""historyLength":0"#)
    }

    pub(crate) fn with_webhook(self, url: &str) -> Self {
        self.configured(&format!(r#""taskPushNotificationConfig":{{"url":"{url}"}}"#))
    }

    /// Adds one of these header lines to each call.
    pub(crate) fn with(self, lines: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { headers: lines.into_iter().map(|line| line.into() + "\r\n").collect(), ..self }
    }

    pub(crate) fn expecting(mut self, text: &str, times: usize) -> Self {
        self.expected.push((text.to_owned(), times));
        self
    }

    pub(crate) fn without(mut self, text: &str) -> Self {
        self.unwanted.push(text.to_owned());
        self
    }

    fn configured(mut self, fields: &str) -> Self {
        let start = format!(r#"{{"configuration":{{{fields}}},"message":"#);
        for body in &mut self.bodies {
            *body = body.replacen(r#"{"message":"#, &start, 1);
        }
        self
    }

    fn echoed(self, times: usize) -> Self {
        self.expecting(r#""artifacts""#, 1).expecting(HELLO, times)
    }

    pub(super) fn write(&self, host: SocketAddr, number: usize) -> String {
        let header = &self.headers[number % self.headers.len()];
        let [line, body] = [&self.line, &self.bodies[number % self.bodies.len()]]
            .map(|text| text.replace('@', &number.to_string()));
        format!(
            "{line} HTTP/1.1\r\nhost: {host}\r\na2a-version: {}\r\ncontent-type: application/json\r\n\
             {header}content-length: {}\r\n\r\n{body}",
            self.version,
            body.len()
        )
    }

    pub(super) fn is_answered_by(&self, reply: &[u8], number: usize) -> bool {
        let number = number.to_string();
        let count = |text: &str| memmem::find_iter(reply, &text.replace('@', &number)).count();
        self.expected.iter().all(|(text, times)| count(text) >= *times)
            && self.unwanted.iter().all(|text| count(text) == 0)
    }
}

fn message(task: &str, parts: &str) -> String {
    let task = if task.is_empty() { String::new() } else { format!(r#""taskId":"{task}","#) };
    format!(r#"{{"message":{{"messageId":"call @",{task}"role":"ROLE_USER","parts":[{parts}]}}}}"#)
}
