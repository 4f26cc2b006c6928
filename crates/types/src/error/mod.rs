//! The protocol's errors.

mod json;
mod kind;

use std::sync::Arc;
use std::time::Duration;

pub use json::ErrorJson;
pub(crate) use json::detail_type;
pub use kind::{ErrorKind, ErrorKindExt};

use crate::Generation;

/// An error, as the protocol carries it.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{}", .0.message)]
pub struct Error(Box<ErrorFields>);

/// The fields are boxed, so that a `Result` is no larger than its success.
#[derive(Clone, Debug, PartialEq)]
struct ErrorFields {
    kind: ErrorKind,
    message: String,
    field: Option<Box<str>>,
    accepted_task: Option<Box<str>>,
    never_ran: bool,
    retry_after: Option<Duration>,
    scopes: Option<Box<str>>,
    skill: Option<Arc<str>>,
    denied_by: Option<Arc<str>>,
    /// The metadata of its `ErrorInfo` that the specification asks for.
    info: Vec<(&'static str, String)>,
}

/// A message may quote its request, which may be megabytes long.
const MAX_MESSAGE_BYTES: usize = 2000;

impl Error {
    /// An error with a message for the caller.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        let mut message = message.into();
        if message.len() > MAX_MESSAGE_BYTES {
            message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
            message.push('…');
        }
        Self(Box::new(ErrorFields {
            kind,
            message,
            field: None,
            accepted_task: None,
            never_ran: false,
            retry_after: None,
            scopes: None,
            skill: None,
            denied_by: None,
            info: Vec::new(),
        }))
    }

    /// An error that says what is wrong with the request's `field`.
    pub fn field(field: impl Into<String>, problem: impl AsRef<str>) -> Self {
        let mut field = field.into();
        field.truncate(field.floor_char_boundary(MAX_MESSAGE_BYTES / 4));
        let mut error =
            Self::new(ErrorKind::InvalidParams, format!("{field}: {}", problem.as_ref()));
        error.0.field = Some(field.into());
        error
    }

    /// Says when to try again.
    pub fn with_retry_after(mut self, wait: Duration) -> Self {
        self.0.retry_after = Some(wait);
        self
    }

    /// Its kind.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// Its message.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// When to try again, if the server said.
    pub fn retry_after(&self) -> Option<Duration> {
        self.0.retry_after
    }

    pub(crate) fn wrong_field(&self) -> Option<&str> {
        self.0.field.as_deref()
    }

    /// Puts `parent`, which is a field or an `[index]`, at the start of the path of the wrong field.
    /// An error of parsing has no path, and is left as it is.
    pub(crate) fn within(self, parent: &str) -> Self {
        let inner = self.wrong_field().and_then(|field| {
            Some((field, self.message().strip_prefix(field)?.strip_prefix(": ")?))
        });
        match inner {
            Some((field, problem)) => {
                let dot = if field.starts_with('[') { "" } else { "." };
                Self::field(format!("{parent}{dot}{field}"), problem)
            }
            None if self.kind() == ErrorKind::Parse => self,
            None => Self::field(parent, self.message()),
        }
    }
}

/// The context that Duta's own crates attach to an [`Error`].
pub trait ErrorExt {
    /// The error of a follow-up that `expected` another generation than the task's `current` one.
    fn generation_mismatch(task_id: &str, expected: Generation, current: Generation) -> Self;

    /// Says that a credential with all of `scopes` is needed.
    fn with_required_scopes(self, scopes: &[String]) -> Self;

    /// The scopes that are needed, separated by spaces.
    fn required_scopes(&self) -> Option<&str>;

    /// Says which skill was refused, for the audit trail.
    fn with_refused_skill(self, skill: Option<Arc<str>>) -> Self;

    /// The skill that was refused.
    fn refused_skill(&self) -> Option<&Arc<str>>;

    /// Says, for the operator alone, which scope or rule stood in the way.
    fn with_denied_by(self, cause: impl Into<Arc<str>>) -> Self;

    /// The scope or rule that stood in the way.
    fn denied_by(&self) -> Option<&Arc<str>>;

    /// Names the task that the message started, although the call cannot wait for it.
    fn with_accepted_task(self, id: &str) -> Self;

    /// The task that the message started in spite of this error.
    fn accepted_task(&self) -> Option<&str>;

    /// Says that the call was turned away before anything was done, which a 503 alone does not prove.
    fn before_any_work(self) -> Self;

    /// Whether the call is known to have been turned away before anything was done.
    fn never_ran(&self) -> bool;
}

impl ErrorExt for Error {
    fn generation_mismatch(task_id: &str, expected: Generation, current: Generation) -> Self {
        let message = format!(
            "the task's generation is {current}, not {expected}; read the task again before you answer it"
        );
        let mut error = Self::new(ErrorKind::TaskGenerationMismatch, message);
        error.0.info = vec![
            ("taskId", task_id.to_owned()),
            ("expectedGeneration", expected.to_string()),
            ("currentGeneration", current.to_string()),
        ];
        error
    }

    fn with_required_scopes(mut self, scopes: &[String]) -> Self {
        self.0.scopes = (!scopes.is_empty()).then(|| scopes.join(" ").into());
        self
    }

    fn required_scopes(&self) -> Option<&str> {
        self.0.scopes.as_deref()
    }

    fn with_refused_skill(mut self, skill: Option<Arc<str>>) -> Self {
        self.0.skill = skill;
        self
    }

    fn refused_skill(&self) -> Option<&Arc<str>> {
        self.0.skill.as_ref()
    }

    fn with_denied_by(mut self, cause: impl Into<Arc<str>>) -> Self {
        self.0.denied_by = Some(cause.into());
        self
    }

    fn denied_by(&self) -> Option<&Arc<str>> {
        self.0.denied_by.as_ref()
    }

    fn with_accepted_task(mut self, id: &str) -> Self {
        self.0.accepted_task = Some(id.into());
        self
    }

    fn accepted_task(&self) -> Option<&str> {
        self.0.accepted_task.as_deref()
    }

    fn before_any_work(mut self) -> Self {
        self.0.never_ran = self.0.kind == ErrorKind::Unavailable;
        self
    }

    fn never_ran(&self) -> bool {
        self.0.never_ran
    }
}
