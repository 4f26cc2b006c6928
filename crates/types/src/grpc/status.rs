//! Errors, as the trailers of a call: a code, a message, and a `google.rpc.Status` with details.

use std::time::Duration;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use percent_encoding::{AsciiSet, CONTROLS, percent_decode, utf8_percent_encode};
use prost::Message;
use prost_types::Any;
use serde_json::{Value, json};
use tonic_types::pb::bad_request::FieldViolation;
use tonic_types::pb::{BadRequest, ErrorInfo, RetryInfo, Status};

use crate::error::detail_type;
use crate::{Error, ErrorKind, Operation, Version};

/// The code of a call that names something which does not exist.
pub const NOT_FOUND: i32 = 5;

/// The names of gRPC's status codes, in the order of their numbers.
#[rustfmt::skip]
const CODES: [&str; 17] = [
    "OK", "CANCELLED", "UNKNOWN", "INVALID_ARGUMENT", "DEADLINE_EXCEEDED", "NOT_FOUND",
    "ALREADY_EXISTS", "PERMISSION_DENIED", "RESOURCE_EXHAUSTED", "FAILED_PRECONDITION", "ABORTED",
    "OUT_OF_RANGE", "UNIMPLEMENTED", "INTERNAL", "UNAVAILABLE", "DATA_LOSS", "UNAUTHENTICATED",
];

const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');
/// A message goes in the trailers up to three times, and clients accept 8 KiB of trailers.
const MAX_MESSAGE_BYTES: usize = 700;

/// The trailers that end a call with `error`. Their values are printable ASCII.
pub fn error_trailers(error: &Error, version: Version) -> Vec<(&'static str, String)> {
    let name = match (error.kind(), version) {
        // The specification's NOT_FOUND would say that the method ran, and found nothing.
        (ErrorKind::MethodNotFound, _) => "UNIMPLEMENTED",
        // 0.3 specifies no codes, and this is what its SDKs send and expect.
        (
            ErrorKind::UnsupportedOperation | ErrorKind::PushNotificationNotSupported,
            Version::V0_3,
        ) => "UNIMPLEMENTED",
        (kind, _) => kind.grpc_status(),
    };
    let code = CODES.iter().position(|code| *code == name).expect("the table has gRPC's names");
    let message = &error.message()[..error.message().floor_char_boundary(MAX_MESSAGE_BYTES)];
    let status =
        Status { code: code as i32, message: message.to_owned(), details: details(error, message) };

    let mut trailers = vec![
        ("grpc-status", code.to_string()),
        ("grpc-message", utf8_percent_encode(message.trim(), ESCAPED).to_string()),
        ("grpc-status-details-bin", STANDARD_NO_PAD.encode(status.encode_to_vec())),
    ];
    let pushback = error.retry_after().map(|wait| wait.as_millis().max(1).to_string());
    trailers.extend(pushback.map(|millis| ("grpc-retry-pushback-ms", millis)));
    trailers
}

fn details(error: &Error, message: &str) -> Vec<Any> {
    let entries = error.info_entries().map(|(key, value)| (key.to_owned(), value.to_owned()));
    let info = ErrorInfo {
        reason: error.kind().reason().to_owned(),
        domain: error.kind().domain().to_owned(),
        metadata: entries.collect(),
    };
    let mut details = vec![pack("ErrorInfo", &info)];
    if let Some(field) = error.wrong_field() {
        let (field, description) = (field.to_owned(), message.to_owned());
        let field_violations = vec![FieldViolation { field, description, ..Default::default() }];
        details.push(pack("BadRequest", &BadRequest { field_violations }));
    }
    if let Some(wait) = error.retry_after() {
        details.push(pack("RetryInfo", &RetryInfo { retry_delay: wait.try_into().ok() }));
    }
    details
}

fn pack(name: &str, detail: &impl Message) -> Any {
    Any { type_url: detail_type(name), value: detail.encode_to_vec() }
}

/// Reads how a peer ended a call of `operation`. It is `None` if the fields have no status.
///
/// The `ErrorInfo` reason decides the kind of error. Failing that, an error's name at the start of
/// the message does, which is all that 0.3's SDKs give. The code is the last resort.
pub fn read_status<'a>(
    operation: Operation,
    trailer: impl Fn(&str) -> Option<&'a [u8]>,
) -> Option<Result<(), Error>> {
    let status = PeerStatus::read(trailer)?;
    if status.code == "OK" {
        return Some(Ok(()));
    }
    let info = status.error_info().unwrap_or_default();
    let wait = status.unpack("RetryInfo").map(|retry: RetryInfo| {
        retry.retry_delay.and_then(|delay| Duration::try_from(delay).ok()).unwrap_or_default()
    });
    let kind = (info["reason"].as_str().and_then(ErrorKind::from_reason))
        .or_else(|| ErrorKind::from_name(status.message.split_once(": ")?.0))
        .unwrap_or_else(|| kind_of_code(status.code, operation));
    let error = Error::new(kind, status.message).with_info(&info);
    Some(Err(wait.into_iter().fold(error, Error::with_retry_after)))
}

/// Reads the same trailers as the `error` object of HTTP+JSON, and infers nothing. The only detail
/// that it keeps is the `ErrorInfo`.
pub fn status_json<'a>(trailer: impl Fn(&str) -> Option<&'a [u8]>) -> Option<Value> {
    let status = PeerStatus::read(trailer)?;
    let details = Vec::from_iter(status.error_info());
    Some(json!({ "status": status.code, "message": status.message, "details": details }))
}

/// The trailers that a peer sent.
struct PeerStatus {
    code: &'static str,
    message: String,
    details: Vec<Any>,
}

impl PeerStatus {
    fn read<'a>(trailer: impl Fn(&str) -> Option<&'a [u8]>) -> Option<Self> {
        let number =
            str::from_utf8(trailer("grpc-status")?).ok().and_then(|text| text.parse().ok());
        let code = number.and_then(|number: usize| CODES.get(number).copied()).unwrap_or("UNKNOWN");
        let message = percent_decode(trailer("grpc-message").unwrap_or(code.as_bytes()));
        let details = trailer("grpc-status-details-bin").and_then(|base64| {
            let unpadded = base64.split(|byte| *byte == b'=').next()?;
            Some(Status::decode(&*STANDARD_NO_PAD.decode(unpadded).ok()?).ok()?.details)
        });
        let message = message.decode_utf8_lossy().into_owned();
        Some(Self { code, message, details: details.unwrap_or_default() })
    }

    /// The `ErrorInfo` as the JSON bindings carry it.
    fn error_info(&self) -> Option<Value> {
        let ErrorInfo { reason, domain, metadata } = self.unpack("ErrorInfo")?;
        let mut info =
            json!({ "@type": detail_type("ErrorInfo"), "reason": reason, "domain": domain });
        if !metadata.is_empty() {
            info["metadata"] = json!(metadata);
        }
        Some(info)
    }

    fn unpack<T: Message + Default>(&self, name: &str) -> Option<T> {
        let suffix = format!("/google.rpc.{name}");
        let detail = self.details.iter().find(|detail| detail.type_url.ends_with(&suffix))?;
        T::decode(&*detail.value).ok()
    }
}

fn kind_of_code(code: &str, operation: Operation) -> ErrorKind {
    match (code, operation) {
        ("INVALID_ARGUMENT" | "OUT_OF_RANGE", _) => ErrorKind::InvalidParams,
        ("NOT_FOUND", _) => ErrorKind::TaskNotFound,
        ("FAILED_PRECONDITION", Operation::CancelTask) => ErrorKind::TaskNotCancelable,
        // Every agent has these two methods, so the service is not at this address.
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
