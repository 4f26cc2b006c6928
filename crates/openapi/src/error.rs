//! Why a document did not load, and why a call failed.

use duta_net::{NetError, NetErrorKind};
use duta_types::clip;
use http::StatusCode;

use crate::Location;
use crate::text::one_line;

/// Why one operation cannot be mapped, or one input cannot be sent.
pub(crate) type Reason = String;

/// A document that cannot be used. It displays as the place, the cause and the fix.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{}; {}", .problem.of(.document), .problem.fix)]
pub struct LoadError {
    document: String,
    problem: Problem,
}

impl LoadError {
    pub(crate) fn new(location: &Location, problem: Problem) -> Self {
        Self { document: location.to_string(), problem }
    }
}

/// What is wrong with one file.
#[derive(Clone, Debug)]
pub(crate) struct Problem {
    cause: String,
    fix: String,
    line_and_column: Option<(usize, usize)>,
}

impl Problem {
    pub(crate) fn new(cause: impl AsRef<str>, fix: impl AsRef<str>) -> Self {
        let tidy = |text: &str| clip(&one_line(text), 1000);
        Self { cause: tidy(cause.as_ref()), fix: tidy(fix.as_ref()), line_and_column: None }
    }

    pub(crate) fn at(self, line: usize, column: usize) -> Self {
        Self { line_and_column: Some((line, column)), ..self }
    }

    /// The place and the cause, in the file called `name`.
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
    #[error("the API answered {}{}{excerpt}", status_line(*.status), if .excerpt.is_empty() { "" } else { ": " })]
    Status {
        /// That status.
        status: StatusCode,
        /// The start of the reply's body, if it is text.
        excerpt: String,
    },
    /// The API redirected a write, which is never sent a second time.
    #[error("the API answered {} and pointed to {place}. A write is not sent on, and it may or may not have acted on this one", status_line(*.status))]
    Redirected {
        /// That status.
        status: StatusCode,
        /// The path that it pointed to.
        place: String,
    },
    /// The reply is larger than its limit.
    #[error("the API's reply is larger than the limit of {0} bytes (limits.max_reply)")]
    TooLarge(usize),
    /// No whole reply arrived.
    #[error("{}", unanswered(.0))]
    Network(#[from] NetError),
}

impl CallError {
    /// Whether the API may have acted on the request all the same.
    pub fn leaves_doubt(&self) -> bool {
        match self {
            Self::Input(_) => false,
            Self::Status { status, .. } => !status.is_client_error(),
            Self::Redirected { .. } | Self::TooLarge(_) => true,
            Self::Network(error) => error.may_have_arrived(),
        }
    }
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
