//! `google.rpc`: a call's status, and the details that Duta gives with one.

use super::well_known::{Any, Duration};
use super::*;

/// The details, which a client that has only reflection needs in order to show them.
pub static FILE: File = File {
    name: "google/rpc/error_details.proto",
    package: "google.rpc",
    service: "",
    methods: &[],
    types: &[&ErrorInfo, &BadRequest, &RetryInfo],
};

messages! {
    pub(crate) Status { 1 code: INT32, 2 message: STRING, 3 details: Any [Repeated] }
    pub(crate) ErrorInfo { 1 reason: STRING, 2 domain: STRING, 3 metadata: STRING [Map] }
    pub(crate) RetryInfo { 1 retry_delay: Duration }
    pub(crate) BadRequest { 1 field_violations: FieldViolation [Repeated] }
    FieldViolation as "BadRequest.FieldViolation" { 1 field: STRING, 2 description: STRING }
}
