//! Classifies an agent's error, and checks that it is written as its binding requires.

use std::fmt;

use duta_types::grpc::{read_status, status_json};
use duta_types::{Binding, Error, ErrorJson, ErrorKind, ErrorKindExt, Operation, Version, v03};
use http::{HeaderMap, HeaderValue, StatusCode};
use serde_json::{Value, json};

use super::{Probe, ProbeReply};
use crate::catalog::CheckDefinition;
use crate::catalog::protocol::*;
use crate::result::{CheckEvidence, CheckResult, fail, quote};

const ERROR_INFO_TYPE: &str = "type.googleapis.com/google.rpc.ErrorInfo";

pub(crate) struct AgentError {
    /// The kind is only a guess unless `precision` is `ErrorPrecision::Kind`.
    pub(crate) kind: ErrorKind,
    precision: ErrorPrecision,
    /// The code or status, as the agent sent it.
    code: String,
    message: String,
}

/// How precisely an error identifies its kind.
enum ErrorPrecision {
    Kind,
    /// The error has only a status, which several kinds share.
    Status,
    /// 0.3 has no table for HTTP+JSON and gRPC, so any status but a crash will do.
    Nothing {
        is_crash: bool,
    },
}

impl AgentError {
    /// Reads the message of an error object.
    fn new(kind: ErrorKind, precision: ErrorPrecision, code: String, error: &Value) -> Self {
        let message = format!("{:.200}", error["message"].as_str().unwrap_or_default());
        Self { kind, precision, code, message }
    }

    pub(super) fn from_certificate(message: String) -> Self {
        let kind = ErrorKind::Unauthenticated;
        Self { kind, precision: ErrorPrecision::Kind, code: "TLS".to_owned(), message }
    }

    /// A gateway may send 401, 403 or 429 in the agent's place, so these count with any body.
    pub(super) fn from_gateway_status(status: StatusCode) -> Option<Self> {
        let (code, message) = (status.as_u16(), String::new());
        let kind = matches!(code, 401 | 403 | 429).then(|| ErrorKind::from_http_status(code))?;
        Some(Self { kind, precision: ErrorPrecision::Kind, code: code.to_string(), message })
    }

    fn from_v03(read: &Error, code: String, is_crash: bool) -> Self {
        let precision = ErrorPrecision::Nothing { is_crash };
        Self { kind: read.kind(), precision, code, message: read.message().to_owned() }
    }

    pub(crate) fn may_be(&self, kind: ErrorKind) -> bool {
        match self.precision {
            ErrorPrecision::Kind => self.kind == kind,
            ErrorPrecision::Status => {
                self.code == kind.http_status().to_string() || self.code == kind.grpc_status()
            }
            ErrorPrecision::Nothing { is_crash } => self.kind == kind || !is_crash,
        }
    }

    /// Says why the call never reached the behaviour under test, if this error means that.
    pub(crate) fn blocking_reason(&self) -> Option<&'static str> {
        Some(match self.kind {
            ErrorKind::Unauthenticated => {
                "the agent wants a credential, or another one; see --bearer and --api-key"
            }
            ErrorKind::PermissionDenied => "the agent does not allow this caller the call",
            ErrorKind::LimitExceeded => "the agent's rate limit was reached",
            ErrorKind::ExtensionSupportRequired => {
                "the agent requires an extension; give --extension"
            }
            _ => return None,
        })
    }
}

impl fmt::Display for AgentError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.precision {
            ErrorPrecision::Kind => write!(f, "{} ({})", self.kind.name(), self.code),
            _ => write!(f, "{} {}", self.code, quote(&self.message)),
        }
    }
}

impl Probe<'_> {
    /// The error's code decides its kind, as it does for JSON-RPC clients.
    pub(super) fn jsonrpc_error(&self, error: &Value, evidence: &CheckEvidence) -> AgentError {
        self.evaluate(&ERROR_SHAPE, evidence, || {
            ensure!(error["code"].is_i64(), "error.code is no whole number");
            ensure!(error["message"].is_string(), "error.message is no string");
            if self.version == Version::V0_3 {
                Ok(())
            } else {
                check_typed_details(&error["data"], "data")
            }
        });
        let by_code = ErrorKind::from_error_object(&json!({ "code": error["code"] }));
        if let Some(kind) = reason(&error["data"]).filter(|kind| is_of_a2a(*kind)) {
            let why = format!("{} must have the code {}", kind.name(), kind.code());
            self.require(&ERROR_STATUS, evidence, by_code == Some(kind), &why);
        }
        let precision =
            if by_code.is_some() { ErrorPrecision::Kind } else { ErrorPrecision::Status };
        let code = format!("{:.20}", error["code"].to_string());
        AgentError::new(by_code.unwrap_or(ErrorKind::Internal), precision, code, error)
    }

    /// Returns `None` if `body` is not an A2A error.
    pub(super) fn http_error(
        &self,
        operation: Operation,
        status: StatusCode,
        body: &Value,
        evidence: &CheckEvidence,
    ) -> Option<AgentError> {
        let error = &body["error"];
        // Inside a stream the HTTP status is already 200, so the error's own code is used.
        let stated = error["code"].as_u64().and_then(|code| u16::try_from(code).ok());
        let code = if status.is_success() { stated.unwrap_or(500) } else { status.as_u16() };
        if self.version == Version::V0_3 {
            let read = v03::read_http_error(operation, body, code);
            let read =
                read.or_else(|| body.get("error").map(|error| Error::from_peer(error, code)))?;
            return Some(AgentError::from_v03(&read, code.to_string(), code == 500));
        }
        self.evaluate(&ERROR_SHAPE, evidence, || {
            ensure!(error.is_object(), "the body has no error object");
            ensure!(stated == Some(code), "error.code is not the HTTP status, {code}");
            ensure!(error["message"].is_string(), "error.message is no string");
            check_typed_details(&error["details"], "details")
        });
        let guess = ErrorKind::from_http_status(code);
        error
            .is_object()
            .then(|| self.classify_rpc_status(error, code.to_string(), guess, evidence))
    }

    /// Returns `Ok(None)` for a call that succeeded.
    pub(super) fn grpc_error(
        &self,
        operation: Operation,
        trailers: &HeaderMap,
        evidence: &mut CheckEvidence,
    ) -> Result<Option<AgentError>, String> {
        let trailer = |name: &str| trailers.get(name).map(HeaderValue::as_bytes);
        let ended = read_status(operation, trailer).zip(status_json(trailer));
        let (Err(read), status) = ended.ok_or("the call ended with no gRPC status")? else {
            return Ok(None);
        };
        evidence.append_seen(status.to_string().as_bytes());
        let code = status["status"].as_str().unwrap_or_default().to_owned();
        Ok(Some(match self.version {
            Version::V0_3 => {
                let is_crash = matches!(&*code, "UNKNOWN" | "INTERNAL");
                AgentError::from_v03(&read, code, is_crash)
            }
            _ => self.classify_rpc_status(&status, code, read.kind(), evidence),
        }))
    }

    /// Classifies a `google.rpc.Status`, which HTTP+JSON and gRPC both carry.
    fn classify_rpc_status(
        &self,
        error: &Value,
        code: String,
        guess: ErrorKind,
        evidence: &CheckEvidence,
    ) -> AgentError {
        let Some(kind) = reason(&error["details"]) else {
            return AgentError::new(guess, ErrorPrecision::Status, code, error);
        };
        if is_of_a2a(kind) {
            let mut details = error["details"].as_array().into_iter().flatten();
            let is_whole =
                |it: &Value| it["@type"] == ERROR_INFO_TYPE && it["domain"] == "a2a-protocol.org";
            let why = format!("the ErrorInfo of {} lacks its type or domain", kind.name());
            self.require(&ERROR_INFO, evidence, details.any(is_whole), &why);
            let expected = match self.binding {
                Binding::Grpc => kind.grpc_status().to_owned(),
                _ => kind.http_status().to_string(),
            };
            let why = format!("{} came as {code}, and not {expected}", kind.name());
            self.require(&ERROR_STATUS, evidence, code == expected, &why);
        }
        AgentError::new(kind, ErrorPrecision::Kind, code, error)
    }

    /// Records whether `reply` is the error `wanted`, and whether it has the required `ErrorInfo`.
    pub(crate) fn check_error(
        &self,
        check: &'static CheckDefinition,
        reply: &ProbeReply,
        wanted: ErrorKind,
    ) {
        let result = reply.expect_error(wanted);
        let is_nameless =
            reply.error().is_some_and(|it| matches!(it.precision, ErrorPrecision::Status));
        if result.is_ok() && is_nameless && is_of_a2a(wanted) {
            let why = format!("{} came with no ErrorInfo that names it", wanted.name());
            self.record(&ERROR_INFO, &reply.evidence, fail(why));
        }
        self.record(check, &reply.evidence, result);
    }
}

/// Whether `kind` is one of A2A's own errors, which §5.4 lists.
fn is_of_a2a(kind: ErrorKind) -> bool {
    (-32099..=-32001).contains(&kind.code())
}

fn reason(details: &Value) -> Option<ErrorKind> {
    ErrorKind::from_error_object(&json!({ "details": details }))
}

fn check_typed_details(details: &Value, name: &str) -> CheckResult {
    let are_typed =
        details.as_array().is_some_and(|all| all.iter().all(|it| it["@type"].is_string()));
    ensure!(
        details.is_null() || are_typed,
        "error.{name} is no list of objects that each have an @type"
    );
    Ok(())
}
