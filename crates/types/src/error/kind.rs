//! The kinds of error, and the one table of their codes on every binding.

use serde_json::Value;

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
    /// In A2A 1.1, the task has changed since the generation that a follow-up names.
    TaskGenerationMismatch,
    /// The body is not JSON.
    Parse,
    /// The body is not a request.
    InvalidRequest,
    /// No such method or route.
    MethodNotFound,
    /// A field is missing or wrong.
    InvalidParams,
    /// The server itself failed.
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

/// The rows are in the order of the enum. Those up to `Internal` are the specification's (§5.4, §9.5).
/// It leaves the other errors to servers, and reserves the codes -32001 to -32099.
#[rustfmt::skip]
const TABLE: [Codes; 23] = {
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
        Codes(TaskGenerationMismatch,         "TaskGenerationMismatchError",         "TASK_GENERATION_MISMATCH",           -32010, 409, "ABORTED"),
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

    fn find(matches: impl Fn(Self) -> bool) -> Option<Self> {
        TABLE.iter().map(|codes| codes.0).find(|kind| matches(*kind))
    }

    pub(crate) fn domain(self) -> &'static str {
        if self.is_http_error() { "duta" } else { "a2a-protocol.org" }
    }

    pub(crate) fn from_reason(reason: &str) -> Option<Self> {
        Self::find(|kind| kind.reason() == reason)
    }

    pub(crate) fn from_name(name: &str) -> Option<Self> {
        Self::find(|kind| kind.name() == name)
    }
}

/// What Duta's own crates need of an [`ErrorKind`], beyond its public methods.
pub trait ErrorKindExt: Copy {
    /// Whether HTTP itself has a status for this error. A JSON-RPC reply then has that status too.
    fn is_http_error(self) -> bool;

    /// The kind that a peer's error object names, by its `ErrorInfo` or else its JSON-RPC code.
    fn from_error_object(error: &Value) -> Option<Self>;

    /// The kind that an HTTP status alone suggests.
    fn from_http_status(status: u16) -> Self;
}

impl ErrorKindExt for ErrorKind {
    fn is_http_error(self) -> bool {
        self as usize > Self::Internal as usize
    }

    fn from_error_object(error: &Value) -> Option<Self> {
        let mut reasons = details_of(error).iter().filter_map(|detail| detail["reason"].as_str());
        let code = error.get("code").and_then(Value::as_i64);
        let by_code = || Self::find(|kind| Some(kind.code().into()) == code);
        reasons.find_map(Self::from_reason).or_else(by_code)
    }

    fn from_http_status(status: u16) -> Self {
        let exact = Self::find(|kind| kind.is_http_error() && kind.http_status() == status);
        exact.unwrap_or(match status {
            404 | 501 => Self::MethodNotFound,
            400..=499 => Self::InvalidRequest,
            502 | 504 => Self::Unavailable,
            _ => Self::Internal,
        })
    }
}

/// The details of a peer's error object, which JSON-RPC calls `data`.
pub(super) fn details_of(error: &Value) -> &[Value] {
    let details = error.get("data").or_else(|| error.get("details"));
    details.and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::{Error, ErrorExt, ErrorJson, Operation, Version, grpc, v03};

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
            for trailers in
                [Version::V1_0, Version::V0_3].map(|version| grpc::error_trailers(&error, version))
            {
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
