//! Errors as the JSON bindings carry them, with their `google.rpc` details.

use serde_json::{Value, json};

use super::kind::details_of;
use super::{Error, ErrorExt, ErrorKind, ErrorKindExt};

/// The key, in an `ErrorInfo`'s metadata, of the task that a failed call started.
const ACCEPTED_TASK_KEY: &str = "acceptedTaskId";
/// The key there that is `"true"` if a failed call was turned away before anything was done.
const NEVER_RAN_KEY: &str = "neverRan";

/// The type URL of a message of `google.rpc`.
pub(crate) fn detail_type(name: &str) -> String {
    format!("type.googleapis.com/google.rpc.{name}")
}

/// Writes and reads an [`Error`] as JSON.
pub trait ErrorJson {
    /// The `error` member of a JSON-RPC response.
    fn to_jsonrpc(&self) -> Value;

    /// The body of an HTTP+JSON error response.
    fn to_http_json(&self) -> Value;

    /// Reads the `error` member of a peer's response, on either JSON binding.
    ///
    /// Peers disagree on statuses, so the `ErrorInfo` reason decides, then the JSON-RPC code, and
    /// the HTTP status only after those.
    fn from_peer(error: &Value, http_status: u16) -> Self;
}

impl ErrorJson for Error {
    fn to_jsonrpc(&self) -> Value {
        json!({ "code": self.kind().code(), "message": self.message(), "data": self.details() })
    }

    fn to_http_json(&self) -> Value {
        json!({ "error": {
            "code": self.kind().http_status(),
            "status": self.kind().grpc_status(),
            "message": self.message(),
            "details": self.details(),
        }})
    }

    fn from_peer(error: &Value, http_status: u16) -> Self {
        let kind =
            ErrorKind::from_error_object(error).unwrap_or(ErrorKind::from_http_status(http_status));
        // Web frameworks call the message `detail`, and some servers give its cause as `data`.
        let texts = [error, &error["message"], &error["detail"], &error["data"]];
        let mut texts = Vec::from_iter(texts.into_iter().filter_map(Value::as_str));
        texts.dedup();
        let message = if texts.is_empty() { kind.name().to_owned() } else { texts.join(": ") };
        details_of(error).iter().fold(Self::new(kind, message), Self::with_info)
    }
}

impl Error {
    /// Adds what a peer's `ErrorInfo` says beyond its reason.
    pub(crate) fn with_info(self, info: &Value) -> Self {
        let id = info["metadata"][ACCEPTED_TASK_KEY].as_str().filter(|id| !id.is_empty());
        let error = id.into_iter().fold(self, Self::with_accepted_task);
        if info["metadata"][NEVER_RAN_KEY] == "true" { error.before_any_work() } else { error }
    }

    /// The entries of its `ErrorInfo`'s metadata.
    pub(crate) fn info_entries(&self) -> impl Iterator<Item = (&str, &str)> {
        let accepted = self.accepted_task().map(|id| (ACCEPTED_TASK_KEY, id));
        let own = accepted.or(self.never_ran().then_some((NEVER_RAN_KEY, "true")));
        self.0.info.iter().map(|(key, value)| (*key, &**value)).chain(own)
    }

    fn details(&self) -> Vec<Value> {
        let kind = self.kind();
        let mut info = json!({ "reason": kind.reason(), "domain": kind.domain() });
        for (key, value) in self.info_entries() {
            info["metadata"][key] = value.into();
        }
        info["@type"] = detail_type("ErrorInfo").into();
        let field = self.wrong_field().map(|field| {
            let violation = json!({ "field": field, "description": self.message() });
            json!({ "@type": detail_type("BadRequest"), "fieldViolations": [violation] })
        });
        let retry = self.retry_after().map(|wait| {
            let delay = format!("{:.3}s", wait.as_secs_f64());
            json!({ "@type": detail_type("RetryInfo"), "retryDelay": delay })
        });
        [Some(info), field, retry].into_iter().flatten().collect()
    }
}
