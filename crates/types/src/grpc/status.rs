//! Errors, as the trailers of a call: a code, a message, and a `google.rpc.Status` with details.

use std::time::Duration;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use percent_encoding::{AsciiSet, CONTROLS, percent_decode, utf8_percent_encode};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::proto_json::Base64;
use crate::protobuf::Type;
use crate::protobuf::messages::rpc::{BadRequest, ErrorInfo, RetryInfo, Status};
use crate::{Error, ErrorKind, Operation, Version};

/// In the order of their numbers.
#[rustfmt::skip]
const CODES: [&str; 17] = [
    "OK", "CANCELLED", "UNKNOWN", "INVALID_ARGUMENT", "DEADLINE_EXCEEDED", "NOT_FOUND",
    "ALREADY_EXISTS", "PERMISSION_DENIED", "RESOURCE_EXHAUSTED", "FAILED_PRECONDITION", "ABORTED",
    "OUT_OF_RANGE", "UNIMPLEMENTED", "INTERNAL", "UNAVAILABLE", "DATA_LOSS", "UNAUTHENTICATED",
];

const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');
/// A message goes in the trailers up to three times, and clients take 8 KiB of them.
const MAX_MESSAGE_BYTES: usize = 700;

impl Error {
    /// The trailers that end a gRPC call with this error. Their values are printable ASCII.
    #[doc(hidden)]
    pub fn to_grpc(&self, version: Version) -> Vec<(&'static str, String)> {
        let name = match (self.kind(), version) {
            // The table's NOT_FOUND would say that the method ran, and found nothing.
            (ErrorKind::MethodNotFound, _) => "UNIMPLEMENTED",
            // 0.3 has no table, and this is what its SDKs send and expect.
            (
                ErrorKind::UnsupportedOperation | ErrorKind::PushNotificationNotSupported,
                Version::V0_3,
            ) => "UNIMPLEMENTED",
            (kind, _) => kind.grpc_status(),
        };
        let code = CODES.iter().position(|code| *code == name).expect("the table has gRPC's names");
        let message = &self.message()[..self.message().floor_char_boundary(MAX_MESSAGE_BYTES)];

        let info = detail("ErrorInfo", &ErrorInfo, self.info());
        let field = self.wrong_field().map(|field| {
            let violation = json!({ "field": field, "description": message });
            detail("BadRequest", &BadRequest, json!({ "fieldViolations": [violation] }))
        });
        let retry = self.retry_after().map(|wait| {
            let seconds = i64::try_from(wait.as_secs()).unwrap_or(i64::MAX);
            let delay = json!({ "seconds": seconds, "nanos": wait.subsec_nanos() });
            detail("RetryInfo", &RetryInfo, json!({ "retryDelay": delay }))
        });
        let details: Value = [Some(info), field, retry].into_iter().flatten().collect();
        let status =
            encode(&Status, json!({ "code": code, "message": message, "details": details }));

        let mut trailers = vec![
            ("grpc-status", code.to_string()),
            ("grpc-message", utf8_percent_encode(message.trim(), ESCAPED).to_string()),
            ("grpc-status-details-bin", STANDARD_NO_PAD.encode(status)),
        ];
        let pushback = self.retry_after().map(|wait| wait.as_millis().max(1).to_string());
        trailers.extend(pushback.map(|millis| ("grpc-retry-pushback-ms", millis)));
        trailers
    }
}

fn detail(name: &str, of: &'static Type, fields: Value) -> Value {
    let value = Base64(encode(of, fields).into());
    json!({ "typeUrl": format!("type.googleapis.com/google.rpc.{name}"), "value": value })
}

fn encode(of: &'static Type, fields: Value) -> Vec<u8> {
    of.encode(&fields).expect("a status holds only strings and small numbers")
}

/// How a peer ended a call of `operation`, or `None` if these are not a call's trailers.
///
/// The `ErrorInfo` reason decides, then an error's name at the start of the message, which is all
/// that 0.3's SDKs give, and the code only after those.
pub fn read_status<'a>(
    operation: Operation,
    trailer: impl Fn(&str) -> Option<&'a [u8]>,
) -> Option<Result<(), Error>> {
    let (code, message, details) = parts(trailer)?;
    if code == "OK" {
        return Some(Ok(()));
    }
    let info = details.find("ErrorInfo", &ErrorInfo);
    let wait = details.find("RetryInfo", &RetryInfo).map(|retry| {
        let part = |name| retry["retryDelay"][name].as_u64().unwrap_or_default();
        Duration::from_secs(part("seconds")).saturating_add(Duration::from_nanos(part("nanos")))
    });
    let kind = info
        .as_ref()
        .and_then(|info| ErrorKind::from_reason(info["reason"].as_str()?))
        .or_else(|| ErrorKind::from_name(message.split_once(": ")?.0))
        .unwrap_or_else(|| suggested(code, operation));
    let error = info.iter().fold(Error::new(kind, message), Error::with_info);
    Some(Err(wait.into_iter().fold(error, Error::with_retry_after)))
}

/// The same trailers as the `error` of HTTP+JSON, with nothing inferred. Of the details it has
/// only the `ErrorInfo`.
pub fn status_json<'a>(trailer: impl Fn(&str) -> Option<&'a [u8]>) -> Option<Value> {
    let (code, message, details) = parts(trailer)?;
    let info = details.find("ErrorInfo", &ErrorInfo).map(|mut info| {
        info["@type"] = "type.googleapis.com/google.rpc.ErrorInfo".into();
        info
    });
    Some(json!({ "status": code, "message": message, "details": Vec::from_iter(info) }))
}

fn parts<'a>(
    trailer: impl Fn(&str) -> Option<&'a [u8]>,
) -> Option<(&'static str, String, Details)> {
    let number = str::from_utf8(trailer("grpc-status")?).ok().and_then(|text| text.parse().ok());
    let code = number.and_then(|number: usize| CODES.get(number).copied()).unwrap_or("UNKNOWN");
    let message = percent_decode(trailer("grpc-message").unwrap_or(code.as_bytes()));
    let details = trailer("grpc-status-details-bin").and_then(Details::read).unwrap_or_default();
    Some((code, message.decode_utf8_lossy().into_owned(), details))
}

fn suggested(code: &str, operation: Operation) -> ErrorKind {
    match (code, operation) {
        ("INVALID_ARGUMENT" | "OUT_OF_RANGE", _) => ErrorKind::InvalidParams,
        ("NOT_FOUND", _) => ErrorKind::TaskNotFound,
        ("FAILED_PRECONDITION", Operation::CancelTask) => ErrorKind::TaskNotCancelable,
        // Every agent has these, so the service is not at this address.
        ("UNIMPLEMENTED", Operation::SendMessage | Operation::GetTask) => ErrorKind::MethodNotFound,
        ("FAILED_PRECONDITION" | "UNIMPLEMENTED", _) => operation.unsupported().kind(),
        ("UNAUTHENTICATED", _) => ErrorKind::Unauthenticated,
        ("PERMISSION_DENIED", _) => ErrorKind::PermissionDenied,
        ("RESOURCE_EXHAUSTED", _) => ErrorKind::LimitExceeded,
        ("DEADLINE_EXCEEDED", _) => ErrorKind::RequestTimeout,
        ("UNAVAILABLE", _) => ErrorKind::Unavailable,
        _ => ErrorKind::Internal,
    }
}

#[derive(Default, Deserialize)]
struct Details {
    details: Vec<Detail>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Detail {
    type_url: String,
    value: Option<Base64>,
}

impl Details {
    fn read(header: &[u8]) -> Option<Self> {
        let unpadded = header.split(|byte| *byte == b'=').next()?;
        Status.decode(&STANDARD_NO_PAD.decode(unpadded).ok()?).ok()
    }

    fn find(&self, name: &str, of: &'static Type) -> Option<Value> {
        let suffix = format!("/google.rpc.{name}");
        let detail = self.details.iter().find(|detail| detail.type_url.ends_with(&suffix))?;
        of.decode(&detail.value.as_ref()?.0).ok()
    }
}
