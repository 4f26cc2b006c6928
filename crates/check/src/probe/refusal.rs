//! An error from an agent: which one it is, and whether it is written as its binding asks.

use std::fmt;

use duta_types::grpc::{read_status, status_json};
use duta_types::{Binding, Error, ErrorJson, ErrorKind, ErrorKindExt, Operation, Version, v03};
use http::{HeaderMap, HeaderValue, StatusCode};
use serde_json::{Value, json};

use super::Probe;
use crate::catalog::protocol::*;
use crate::verdict::{Evidence, Verdict, quote};

const ERROR_INFO_TYPE: &str = "type.googleapis.com/google.rpc.ErrorInfo";

pub(crate) struct Refusal {
    /// The best guess, unless it is `Told::Kind`.
    pub(crate) kind: ErrorKind,
    told: Told,
    /// Its code or status, as it came.
    code: String,
    message: String,
}

/// How much an error says of its kind.
enum Told {
    Kind,
    /// Only a status, which several kinds share.
    Status,
    /// 0.3 has no table for HTTP+JSON and gRPC, so any status but a crash will do.
    Nothing {
        is_crash: bool,
    },
}

impl Refusal {
    pub(super) fn of_certificate(message: String) -> Self {
        Self { kind: ErrorKind::Unauthenticated, told: Told::Kind, code: "TLS".to_owned(), message }
    }

    /// A gateway may be the one that refuses, so these count whatever their body is.
    pub(super) fn of_gate(status: StatusCode) -> Option<Self> {
        let (code, kind) = (status.as_u16(), ErrorKind::from_http_status(status.as_u16()));
        let (told, message) = (Told::Kind, String::new());
        matches!(code, 401 | 403 | 429).then(|| Self {
            kind,
            told,
            code: code.to_string(),
            message,
        })
    }

    pub(crate) fn may_be(&self, kind: ErrorKind) -> bool {
        match self.told {
            Told::Kind => self.kind == kind,
            Told::Status => {
                self.code == kind.http_status().to_string() || self.code == kind.grpc_status()
            }
            Told::Nothing { is_crash } => self.kind == kind || !is_crash,
        }
    }

    /// Why the call never got as far as what was to be tested, if it did not.
    pub(crate) fn bars_the_way(&self) -> Option<&'static str> {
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

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.told {
            Told::Kind => write!(f, "{} ({})", self.kind.name(), self.code),
            _ => write!(f, "{} {}", self.code, quote(&self.message)),
        }
    }
}

impl Probe<'_> {
    /// The code decides, as it does for JSON-RPC's clients.
    pub(super) fn jsonrpc_refusal(&self, error: &Value, evidence: &Evidence) -> Refusal {
        self.judge(&ERROR_SHAPE, evidence, || {
            ensure!(error["code"].is_i64(), "error.code is no whole number");
            ensure!(error["message"].is_string(), "error.message is no string");
            if self.version == Version::V0_3 { Ok(()) } else { typed(&error["data"], "data") }
        });
        let by_code = ErrorKind::from_error_object(&json!({ "code": error["code"] }));
        if let Some(kind) = reason(&error["data"]).filter(|kind| is_of_a2a(*kind)) {
            self.judge(&ERROR_STATUS, evidence, || {
                ensure!(
                    by_code == Some(kind),
                    "{} must have the code {}",
                    kind.name(),
                    kind.code()
                );
                Ok(())
            });
        }
        let told = if by_code.is_some() { Told::Kind } else { Told::Status };
        let kind = by_code.unwrap_or(ErrorKind::Internal);
        Refusal {
            kind,
            told,
            code: format!("{:.20}", error["code"].to_string()),
            message: message(error),
        }
    }

    /// `None` if `body` is no error of A2A's at all.
    pub(super) fn http_refusal(
        &self,
        operation: Operation,
        status: StatusCode,
        body: &Value,
        evidence: &Evidence,
    ) -> Option<Refusal> {
        let error = &body["error"];
        // In a stream, the status has long gone by.
        let stated = error["code"].as_u64().and_then(|code| u16::try_from(code).ok());
        let code = if status.is_success() { stated.unwrap_or(500) } else { status.as_u16() };
        if self.version == Version::V0_3 {
            let read = v03::read_http_error(operation, body, code);
            let read =
                read.or_else(|| body.get("error").map(|error| Error::from_peer(error, code)))?;
            return Some(Refusal::loose(&read, code.to_string(), code == 500));
        }
        self.judge(&ERROR_SHAPE, evidence, || {
            ensure!(error.is_object(), "the body has no error object");
            ensure!(stated == Some(code), "error.code is not the HTTP status, {code}");
            ensure!(error["message"].is_string(), "error.message is no string");
            typed(&error["details"], "details")
        });
        let guess = ErrorKind::from_http_status(code);
        error.is_object().then(|| self.by_details(error, code.to_string(), guess, evidence))
    }

    /// `Ok(None)` for a call that succeeded.
    pub(super) fn grpc_refusal(
        &self,
        operation: Operation,
        trailers: &HeaderMap,
        evidence: &mut Evidence,
    ) -> Result<Option<Refusal>, String> {
        let trailer = |name: &str| trailers.get(name).map(HeaderValue::as_bytes);
        let ended = read_status(operation, trailer).zip(status_json(trailer));
        let (Err(read), status) = ended.ok_or("the call ended with no gRPC status")? else {
            return Ok(None);
        };
        evidence.see(status.to_string().as_bytes());
        let code = status["status"].as_str().unwrap_or_default().to_owned();
        Ok(Some(match self.version {
            Version::V0_3 => {
                let is_crash = matches!(&*code, "UNKNOWN" | "INTERNAL");
                Refusal::loose(&read, code, is_crash)
            }
            _ => self.by_details(&status, code, read.kind(), evidence),
        }))
    }

    /// For a `google.rpc.Status`, which HTTP+JSON and gRPC both carry.
    fn by_details(
        &self,
        error: &Value,
        code: String,
        guess: ErrorKind,
        evidence: &Evidence,
    ) -> Refusal {
        let Some(kind) = reason(&error["details"]) else {
            return Refusal { kind: guess, told: Told::Status, code, message: message(error) };
        };
        if is_of_a2a(kind) {
            self.judge(&ERROR_INFO, evidence, || {
                let mut details = error["details"].as_array().into_iter().flatten();
                let is_whole = |it: &Value| {
                    it["@type"] == ERROR_INFO_TYPE && it["domain"] == "a2a-protocol.org"
                };
                ensure!(
                    details.any(is_whole),
                    "the ErrorInfo of {} lacks its type or domain",
                    kind.name()
                );
                Ok(())
            });
            self.judge(&ERROR_STATUS, evidence, || {
                let due = match self.binding {
                    Binding::Grpc => kind.grpc_status().to_owned(),
                    _ => kind.http_status().to_string(),
                };
                ensure!(code == due, "{} came as {code}, and not {due}", kind.name());
                Ok(())
            });
        }
        Refusal { kind, told: Told::Kind, code, message: message(error) }
    }

    /// Notes whether `reply` is the error `wanted`, and whether it names that as it must.
    pub(crate) fn expect(
        &self,
        check: &'static crate::catalog::Check,
        reply: &super::Reply,
        wanted: ErrorKind,
    ) {
        let verdict = reply.refused(wanted);
        let is_nameless = reply.refusal().is_some_and(|it| matches!(it.told, Told::Status));
        if verdict.is_ok() && is_nameless && is_of_a2a(wanted) {
            let why = format!("{} came with no ErrorInfo that names it", wanted.name());
            self.note(&ERROR_INFO, &reply.evidence, crate::verdict::fail(why));
        }
        self.note(check, &reply.evidence, verdict);
    }
}

impl Refusal {
    fn loose(read: &Error, code: String, is_crash: bool) -> Self {
        Self {
            kind: read.kind(),
            told: Told::Nothing { is_crash },
            code,
            message: read.message().to_owned(),
        }
    }
}

/// Whether it is in the table of §5.4.
fn is_of_a2a(kind: ErrorKind) -> bool {
    (-32099..=-32001).contains(&kind.code())
}

fn reason(details: &Value) -> Option<ErrorKind> {
    ErrorKind::from_error_object(&json!({ "details": details }))
}

fn message(error: &Value) -> String {
    format!("{:.200}", error["message"].as_str().unwrap_or_default())
}

fn typed(details: &Value, name: &str) -> Verdict {
    let are_typed =
        details.as_array().is_some_and(|all| all.iter().all(|it| it["@type"].is_string()));
    ensure!(
        details.is_null() || are_typed,
        "error.{name} is no list of objects that each have an @type"
    );
    Ok(())
}
