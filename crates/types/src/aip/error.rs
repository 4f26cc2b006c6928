//! AIP's error codes. They are A2A's up to -32006, and mean other things from there on.

use serde_json::Value;

use crate::{Error, ErrorJson, ErrorKind};

/// The code for a request in the group mode.
pub const GROUPS_NOT_SUPPORTED: i32 = -32007;
const AUTHENTICATION_REQUIRED: i32 = -32008;
const AUTHORIZATION_FAILED: i32 = -32009;
const ACCESS_TOKEN_INVALID: i32 = -32010;

/// The code of an error of this `kind`.
pub fn error_code(kind: ErrorKind) -> i32 {
    match (kind, kind.code()) {
        (ErrorKind::Unauthenticated, _) => AUTHENTICATION_REQUIRED,
        (ErrorKind::PermissionDenied, _) => AUTHORIZATION_FAILED,
        (_, ACCESS_TOKEN_INVALID..=GROUPS_NOT_SUPPORTED) => ErrorKind::UnsupportedOperation.code(),
        (_, code) => code,
    }
}

/// Reads the `error` member of a partner's response, which came with this HTTP `status`.
pub fn read_error(error: &Value, status: u16) -> Error {
    let as_a2a = Error::from_peer(error, status);
    let kind = match error["code"].as_i64().and_then(|code| code.try_into().ok()) {
        Some(GROUPS_NOT_SUPPORTED) => ErrorKind::UnsupportedOperation,
        Some(AUTHENTICATION_REQUIRED | ACCESS_TOKEN_INVALID) => ErrorKind::Unauthenticated,
        Some(AUTHORIZATION_FAILED) => ErrorKind::PermissionDenied,
        _ => return as_a2a,
    };
    Error::new(kind, as_a2a.message())
}
