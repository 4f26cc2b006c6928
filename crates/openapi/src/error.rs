//! Why a document did not load, and why a call failed.

use std::time::Duration;

use duta_net::{NetError, NetErrorKind};
use duta_types::clip;
use http::StatusCode;

use crate::DocumentLocation;
use crate::text::one_line;

/// Why one operation cannot be mapped, or one input cannot be sent.
pub(crate) type Reason = String;

/// A document that cannot be used. It displays as the place, the cause and the fix.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{}; {}", .problem.of(.document), .problem.fix)]
pub struct LoadError {
    document: String,
    problem: DocumentError,
}

impl LoadError {
    pub(crate) fn new(location: &DocumentLocation, problem: DocumentError) -> Self {
        Self { document: location.to_string(), problem }
    }
}

/// What is wrong with one file.
#[derive(Clone, Debug)]
pub(crate) struct DocumentError {
    cause: String,
    fix: String,
    line_and_column: Option<(usize, usize)>,
}

impl DocumentError {
    pub(crate) fn new(cause: impl AsRef<str>, fix: impl AsRef<str>) -> Self {
        let tidy = |text: &str| clip(&one_line(text), 1000);
        Self { cause: tidy(cause.as_ref()), fix: tidy(fix.as_ref()), line_and_column: None }
    }

    pub(crate) fn at(self, line: usize, column: usize) -> Self {
        Self { line_and_column: Some((line, column)), ..self }
    }

    /// Describes the position and the cause, in the file called `name`.
    pub(crate) fn of(&self, name: &str) -> String {
        match self.line_and_column {
            Some((line, column)) => format!("{name}, line {line}, column {column}: {}", self.cause),
            None => format!("{name}: {}", self.cause),
        }
    }
}

/// A call that gave no result.
///
/// It displays as a reason that is fit for the caller, with no credential and no address of the API.
/// Its [`source`](std::error::Error::source), if any, names the API's origin and is for the log.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CallError {
    /// The input cannot be put in a request, so none was sent.
    #[error("{0}")]
    Input(String),
    /// The API answered with another status than success.
    #[error("the API answered {}{}{}", status_line(*.status), after(": ", .excerpt), after("\n", .headers))]
    Status {
        /// The status of the reply.
        status: StatusCode,
        /// The start of the reply's body, if it is text.
        excerpt: String,
        /// The headers that are passed on, a line each.
        headers: String,
        /// How long the API asks callers to wait before they retry.
        retry_after: Option<Duration>,
    },
    /// The API answered a write with a redirect that does not say whether it has acted.
    #[error("the API answered {} and pointed to {place}. That is not followed after a write, so the outcome is unknown: it may or may not have acted on the request", status_line(*.status))]
    Redirected {
        /// The status of the redirect.
        status: StatusCode,
        /// The path that it pointed to.
        place: String,
    },
    /// The reply is a page for people, and not the operation's result.
    #[error("the API {} a page of type {media_type}, which the operation does not declare. It may be a sign-in or an error page", .place.as_ref().map_or("answered with".to_owned(), |place| format!("redirected to {place},")))]
    Undeclared {
        /// Its media type.
        media_type: String,
        /// The path that a redirect led to.
        place: Option<String>,
    },
    /// A stream has bytes that are not UTF-8.
    #[error("the API's stream is not valid UTF-8")]
    NotText,
    /// A reply that is said to be JSON ends inside a list or an object.
    #[error("the API's reply ends in the middle of its JSON, so it has been cut off")]
    CutOff,
    /// The reply is larger than its limit.
    #[error("the API's reply is larger than the limit of {0} bytes (limits.max_reply)")]
    TooLarge(usize),
    /// No whole reply arrived.
    #[error("{}", unanswered(.0))]
    Network(#[from] NetError),
}

impl CallError {
    /// Whether the API may have acted on the request despite this error.
    pub fn may_have_acted(&self) -> bool {
        match self {
            Self::Input(_) => false,
            Self::Status { status, .. } => !status.is_client_error(),
            Self::Redirected { .. }
            | Self::Undeclared { .. }
            | Self::NotText
            | Self::CutOff
            | Self::TooLarge(_) => true,
            Self::Network(error) => error.may_have_arrived(),
        }
    }

    /// Whether the request was never sent, or was rejected before the API looked at it.
    pub fn had_no_effect(&self) -> bool {
        match self {
            Self::Status { status, .. } => matches!(status.as_u16(), 401 | 408 | 425 | 429),
            other => !other.may_have_acted(),
        }
    }

    /// Whether the same request may well succeed a little later.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Status { status, .. } => matches!(status.as_u16(), 408 | 425 | 429 | 502..=504),
            Self::Network(error) => {
                !matches!(error.kind(), NetErrorKind::Refused | NetErrorKind::Redirect)
            }
            _ => false,
        }
    }

    /// How long the API asks callers to wait before they retry.
    pub fn retry_after(&self) -> Option<Duration> {
        match self {
            Self::Status { retry_after, .. } => *retry_after,
            _ => None,
        }
    }
}

fn after(separator: &str, text: &str) -> String {
    if text.is_empty() { String::new() } else { format!("{separator}{text}") }
}

fn status_line(status: StatusCode) -> String {
    match status.canonical_reason() {
        Some(reason) => format!("{} {reason}", status.as_u16()),
        None => status.as_u16().to_string(),
    }
}

fn unanswered(error: &NetError) -> &'static str {
    match error.kind() {
        _ if !error.may_have_arrived() => "the API could not be reached, and nothing was sent",
        NetErrorKind::Refused => "the API redirected to an address that is not allowed",
        NetErrorKind::Connect | NetErrorKind::Redirect => {
            "the API's redirect could not be followed"
        }
        NetErrorKind::Timeout => {
            "the API did not answer in time, and may have acted on the request"
        }
        _ => "the API's reply broke off, and it may have acted on the request",
    }
}
