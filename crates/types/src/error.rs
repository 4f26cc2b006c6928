//! The protocol's errors, and the one table of their codes on every binding.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

/// What kind of thing went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// No such task, or it is someone else's.
    TaskNotFound,
    /// The task has already ended.
    TaskNotCancelable,
    /// The agent has no webhooks.
    PushNotificationNotSupported,
    /// The agent does not do this, or not in the task's state.
    UnsupportedOperation,
    /// The agent does not read a part's media type.
    ContentTypeNotSupported,
    /// An agent answered with something that the protocol does not allow.
    InvalidAgentResponse,
    /// The agent declares an extended card, but has none.
    ExtendedAgentCardNotConfigured,
    /// A required extension was not activated.
    ExtensionSupportRequired,
    /// The interface does not speak this version.
    VersionNotSupported,
    /// The body is not JSON.
    Parse,
    /// The body is not a request.
    InvalidRequest,
    /// No such method or route.
    MethodNotFound,
    /// A field is missing or wrong.
    InvalidParams,
    /// A fault of the server's.
    Internal,
    /// A credential is missing or bad.
    Unauthenticated,
    /// The caller may not do this.
    PermissionDenied,
    /// The route does not take this HTTP method.
    MethodNotAllowed,
    /// The request took too long to arrive.
    RequestTimeout,
    /// The request is too large.
    TooLarge,
    /// The request's own `Content-Type` is not JSON.
    UnsupportedMediaType,
    /// The caller is past a rate or another limit.
    LimitExceeded,
    /// The server is stopping, or cannot store anything just now.
    Unavailable,
}

/// A row of the table: the kind, its name, its `ErrorInfo` reason, and its JSON-RPC, HTTP and gRPC codes.
struct Codes(ErrorKind, &'static str, &'static str, i32, u16, &'static str);

/// In the order of the enum. Rows up to `Internal` are the specification's (§5.4, §9.5). It leaves
/// the rest to servers, and keeps -32001 to -32099 for itself.
#[rustfmt::skip]
const TABLE: [Codes; 22] = {
    use ErrorKind::*;
    [
        Codes(TaskNotFound,                   "TaskNotFoundError",                   "TASK_NOT_FOUND",                     -32001, 404, "NOT_FOUND"),
        Codes(TaskNotCancelable,              "TaskNotCancelableError",              "TASK_NOT_CANCELABLE",                -32002, 400, "FAILED_PRECONDITION"),
        Codes(PushNotificationNotSupported,   "PushNotificationNotSupportedError",   "PUSH_NOTIFICATION_NOT_SUPPORTED",    -32003, 400, "FAILED_PRECONDITION"),
        Codes(UnsupportedOperation,           "UnsupportedOperationError",           "UNSUPPORTED_OPERATION",              -32004, 400, "FAILED_PRECONDITION"),
        Codes(ContentTypeNotSupported,        "ContentTypeNotSupportedError",        "CONTENT_TYPE_NOT_SUPPORTED",         -32005, 400, "INVALID_ARGUMENT"),
        Codes(InvalidAgentResponse,           "InvalidAgentResponseError",           "INVALID_AGENT_RESPONSE",             -32006, 500, "INTERNAL"),
        Codes(ExtendedAgentCardNotConfigured, "ExtendedAgentCardNotConfiguredError", "EXTENDED_AGENT_CARD_NOT_CONFIGURED", -32007, 400, "FAILED_PRECONDITION"),
        Codes(ExtensionSupportRequired,       "ExtensionSupportRequiredError",       "EXTENSION_SUPPORT_REQUIRED",         -32008, 400, "FAILED_PRECONDITION"),
        Codes(VersionNotSupported,            "VersionNotSupportedError",            "VERSION_NOT_SUPPORTED",              -32009, 400, "FAILED_PRECONDITION"),
        Codes(Parse,                          "JSONParseError",                      "PARSE_ERROR",                        -32700, 400, "INVALID_ARGUMENT"),
        Codes(InvalidRequest,                 "InvalidRequestError",                 "INVALID_REQUEST",                    -32600, 400, "INVALID_ARGUMENT"),
        Codes(MethodNotFound,                 "MethodNotFoundError",                 "METHOD_NOT_FOUND",                   -32601, 404, "NOT_FOUND"),
        Codes(InvalidParams,                  "InvalidParamsError",                  "INVALID_PARAMS",                     -32602, 400, "INVALID_ARGUMENT"),
        Codes(Internal,                       "InternalError",                       "INTERNAL_ERROR",                     -32603, 500, "INTERNAL"),
        Codes(Unauthenticated,                "UnauthenticatedError",                "UNAUTHENTICATED",                    -31401, 401, "UNAUTHENTICATED"),
        Codes(PermissionDenied,               "PermissionDeniedError",               "PERMISSION_DENIED",                  -31403, 403, "PERMISSION_DENIED"),
        Codes(MethodNotAllowed,               "MethodNotAllowedError",               "METHOD_NOT_ALLOWED",                 -32600, 405, "UNIMPLEMENTED"),
        Codes(RequestTimeout,                 "RequestTimeoutError",                 "REQUEST_TIMEOUT",                    -32600, 408, "DEADLINE_EXCEEDED"),
        Codes(TooLarge,                       "RequestTooLargeError",                "REQUEST_TOO_LARGE",                  -32600, 413, "RESOURCE_EXHAUSTED"),
        Codes(UnsupportedMediaType,           "UnsupportedMediaTypeError",           "UNSUPPORTED_MEDIA_TYPE",             -32005, 415, "INVALID_ARGUMENT"),
        Codes(LimitExceeded,                  "LimitExceededError",                  "LIMIT_EXCEEDED",                     -31429, 429, "RESOURCE_EXHAUSTED"),
        Codes(Unavailable,                    "UnavailableError",                    "UNAVAILABLE",                        -32603, 503, "UNAVAILABLE"),
    ]
};

impl ErrorKind {
    /// Its name, such as `TaskNotFoundError`.
    pub fn name(self) -> &'static str {
        TABLE[self as usize].1
    }

    /// Its `ErrorInfo` reason, such as `TASK_NOT_FOUND`.
    pub fn reason(self) -> &'static str {
        TABLE[self as usize].2
    }

    /// Its JSON-RPC code.
    pub fn code(self) -> i32 {
        TABLE[self as usize].3
    }

    /// Its HTTP status on HTTP+JSON.
    pub fn http_status(self) -> u16 {
        TABLE[self as usize].4
    }

    /// The name of its gRPC status.
    pub fn grpc_status(self) -> &'static str {
        TABLE[self as usize].5
    }

    /// Whether it is a refusal that HTTP itself has a status for, which JSON-RPC then keeps.
    #[doc(hidden)]
    pub fn is_http_refusal(self) -> bool {
        self as usize > Self::Internal as usize
    }

    fn find(matches: impl Fn(Self) -> bool) -> Option<Self> {
        TABLE.iter().map(|codes| codes.0).find(|kind| matches(*kind))
    }

    pub(crate) fn domain(self) -> &'static str {
        if self.is_http_refusal() { "duta" } else { "a2a-protocol.org" }
    }

    pub(crate) fn from_reason(reason: &str) -> Option<Self> {
        Self::find(|kind| kind.reason() == reason)
    }

    pub(crate) fn from_name(name: &str) -> Option<Self> {
        Self::find(|kind| kind.name() == name)
    }

    /// The kind that a peer's error object states, by its `ErrorInfo` or else its JSON-RPC code.
    #[doc(hidden)]
    pub fn stated(error: &Value) -> Option<Self> {
        let details = error.get("data").or_else(|| error.get("details")).and_then(Value::as_array);
        let mut reasons = details.into_iter().flatten().filter_map(|it| it["reason"].as_str());
        let code = error.get("code").and_then(Value::as_i64);
        let by_code = || Self::find(|kind| Some(kind.code().into()) == code);
        reasons.find_map(Self::from_reason).or_else(by_code)
    }

    /// The kind that an HTTP status alone suggests.
    #[doc(hidden)]
    pub fn from_http_status(status: u16) -> Self {
        let refusal = Self::find(|kind| kind.is_http_refusal() && kind.http_status() == status);
        refusal.unwrap_or(match status {
            404 | 501 => Self::MethodNotFound,
            400..=499 => Self::InvalidRequest,
            502 | 504 => Self::Unavailable,
            _ => Self::Internal,
        })
    }
}

/// An error, as the protocol carries it.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{}", .0.message)]
pub struct Error(Box<Fields>);

/// Boxed, so that every result is as small as its success.
#[derive(Clone, Debug, PartialEq)]
struct Fields {
    kind: ErrorKind,
    message: String,
    field: Option<Box<str>>,
    accepted_task: Option<Box<str>>,
    retry_after: Option<Duration>,
    scopes: Option<Box<str>>,
    skill: Option<Arc<str>>,
}

/// A message may quote its request, which may be megabytes long.
const MAX_MESSAGE_BYTES: usize = 2000;

impl Error {
    /// An error with a message for the caller.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        let mut message = message.into();
        if message.len() > MAX_MESSAGE_BYTES {
            message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
            message.push('…');
        }
        let (field, accepted_task, retry_after, scopes, skill) = Default::default();
        Self(Box::new(Fields { kind, message, field, accepted_task, retry_after, scopes, skill }))
    }

    /// The request's `field` is wrong.
    pub fn field(field: impl Into<String>, problem: impl AsRef<str>) -> Self {
        let mut field = field.into();
        field.truncate(field.floor_char_boundary(MAX_MESSAGE_BYTES / 4));
        let mut error =
            Self::new(ErrorKind::InvalidParams, format!("{field}: {}", problem.as_ref()));
        error.0.field = Some(field.into());
        error
    }

    /// Says when to try again.
    pub fn with_retry_after(mut self, wait: Duration) -> Self {
        self.0.retry_after = Some(wait);
        self
    }

    /// Says that a credential with all of `scopes` is needed.
    #[doc(hidden)]
    pub fn needing_scopes(mut self, scopes: &[String]) -> Self {
        self.0.scopes = (!scopes.is_empty()).then(|| scopes.join(" ").into());
        self
    }

    /// Those scopes, a space apart.
    #[doc(hidden)]
    pub fn scopes_needed(&self) -> Option<&str> {
        self.0.scopes.as_deref()
    }

    /// Says which skill was refused, for the audit trail.
    #[doc(hidden)]
    pub fn about_skill(mut self, skill: Option<Arc<str>>) -> Self {
        self.0.skill = skill;
        self
    }

    /// That skill.
    #[doc(hidden)]
    pub fn skill(&self) -> Option<&Arc<str>> {
        self.0.skill.as_ref()
    }

    /// Names the task that the message started, although the call cannot wait for it.
    #[doc(hidden)]
    pub fn with_accepted_task(mut self, id: &str) -> Self {
        self.0.accepted_task = Some(id.into());
        self
    }

    /// See [`with_accepted_task`](Self::with_accepted_task).
    #[doc(hidden)]
    pub fn accepted_task(&self) -> Option<&str> {
        self.0.accepted_task.as_deref()
    }

    /// Its kind.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// Its message.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// When to try again, if the server said.
    pub fn retry_after(&self) -> Option<Duration> {
        self.0.retry_after
    }

    pub(crate) fn wrong_field(&self) -> Option<&str> {
        self.0.field.as_deref()
    }

    /// The `error` member of a JSON-RPC response.
    #[doc(hidden)]
    pub fn to_jsonrpc(&self) -> Value {
        json!({ "code": self.0.kind.code(), "message": self.0.message, "data": self.details() })
    }

    /// The body of an HTTP+JSON error response.
    #[doc(hidden)]
    pub fn to_http_json(&self) -> Value {
        json!({ "error": {
            "code": self.0.kind.http_status(),
            "status": self.0.kind.grpc_status(),
            "message": self.0.message,
            "details": self.details(),
        }})
    }

    /// Reads the `error` member of a peer's response, on either JSON binding.
    ///
    /// Peers disagree on statuses, so the `ErrorInfo` reason decides, then the JSON-RPC code, and
    /// the HTTP status only after those.
    #[doc(hidden)]
    pub fn from_peer(error: &Value, http_status: u16) -> Self {
        let kind = ErrorKind::stated(error).unwrap_or(ErrorKind::from_http_status(http_status));
        // Web frameworks call the message `detail`, and some servers give its cause as `data`.
        let texts = [error, &error["message"], &error["detail"], &error["data"]];
        let mut texts = Vec::from_iter(texts.into_iter().filter_map(Value::as_str));
        texts.dedup();
        let message = if texts.is_empty() { kind.name().to_owned() } else { texts.join(": ") };
        let details = error.get("data").or_else(|| error.get("details")).and_then(Value::as_array);
        let own = Self::new(kind, message);
        details.into_iter().flatten().fold(own, Self::with_info)
    }

    /// The fields of its `ErrorInfo`.
    pub(crate) fn info(&self) -> Value {
        let mut info = json!({ "reason": self.0.kind.reason(), "domain": self.0.kind.domain() });
        if let Some(id) = &self.0.accepted_task {
            info["metadata"] = json!({ "acceptedTaskId": id });
        }
        info
    }

    /// Takes in what a peer's `ErrorInfo` says beyond its reason.
    pub(crate) fn with_info(self, info: &Value) -> Self {
        let id = info["metadata"]["acceptedTaskId"].as_str().filter(|id| !id.is_empty());
        id.into_iter().fold(self, Self::with_accepted_task)
    }

    fn details(&self) -> Vec<Value> {
        let typed = |name: &str| format!("type.googleapis.com/google.rpc.{name}");
        let mut info = self.info();
        info["@type"] = typed("ErrorInfo").into();
        let field = self.0.field.as_ref().map(|field| {
            let violation = json!({ "field": field, "description": self.0.message });
            json!({ "@type": typed("BadRequest"), "fieldViolations": [violation] })
        });
        let retry = self.0.retry_after.map(|wait| {
            json!({ "@type": typed("RetryInfo"), "retryDelay": format!("{:.3}s", wait.as_secs_f64()) })
        });
        [Some(info), field, retry].into_iter().flatten().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Operation, Version, grpc, v03};

    #[test]
    fn every_kind_finds_its_own_row_and_survives_every_binding() {
        for (index, Codes(kind, ..)) in TABLE.into_iter().enumerate() {
            assert_eq!(kind as usize, index);
            let error = Error::new(kind, "why").with_accepted_task("t");
            assert_eq!(Error::from_peer(&error.to_jsonrpc(), 200), error);
            assert_eq!(Error::from_peer(&error.to_http_json()["error"], 500), error);
            let old = v03::write_http_error(&error);
            assert_eq!(v03::read_http_error(Operation::GetTask, &old, 500).as_ref(), Some(&error));
            let error = Error::new(kind, "100% früh\n.")
                .with_accepted_task("t")
                .with_retry_after(Duration::from_millis(1500));
            for trailers in [Version::V1_0, Version::V0_3].map(|version| error.to_grpc(version)) {
                let trailer =
                    |name: &str| Some(trailers.iter().find(|it| it.0 == name)?.1.as_bytes());
                assert_eq!(
                    grpc::read_status(Operation::GetTask, trailer),
                    Some(Err(error.clone()))
                );
            }
        }
    }
}
