//! How a turn ends.

use duta_types::{Artifact, Json, Part, TaskState};

/// The end of a turn that did not fail.
#[derive(Debug)]
pub struct Outcome {
    pub(crate) state: TaskState,
    pub(crate) result: Option<Artifact>,
    pub(crate) message: Vec<Part>,
    pub(crate) memo: Option<Json>,
}

impl Outcome {
    /// The task is done, and has emitted all that it had to.
    pub fn completed() -> Self {
        Self::entering(TaskState::Completed)
    }

    /// The task is done, with these parts as its artifact.
    ///
    /// Put a text part first: most agent frameworks show their model nothing else.
    pub fn result(parts: impl IntoIterator<Item = impl Into<Part>>) -> Self {
        Self { result: Some(Artifact::new(parts).with_name("result")), ..Self::completed() }
    }

    /// The task waits for the answer to this question.
    pub fn input_required(question: impl IntoIterator<Item = impl Into<Part>>) -> Self {
        Self::entering(TaskState::InputRequired).saying(question)
    }

    /// The task waits for a message, once the caller has got the authorisation that is described.
    pub fn auth_required(request: impl IntoIterator<Item = impl Into<Part>>) -> Self {
        Self::entering(TaskState::AuthRequired).saying(request)
    }

    /// The agent will not do the task.
    pub fn rejected(reason: impl Into<String>) -> Self {
        Self::entering(TaskState::Rejected).saying([reason.into()])
    }

    /// Sets the status message. On success, some frameworks show it in place of the artifact.
    pub fn saying(self, parts: impl IntoIterator<Item = impl Into<Part>>) -> Self {
        Self { message: parts.into_iter().map(Into::into).collect(), ..self }
    }

    /// Stores `memo` for the task's next turn. Callers never see it.
    pub fn remembering(self, memo: impl Into<Json>) -> Self {
        Self { memo: Some(memo.into()), ..self }
    }

    pub(crate) fn entering(state: TaskState) -> Self {
        Self { state, result: None, message: Vec::new(), memo: None }
    }
}

/// Why a task failed, in words for its caller.
///
/// Other errors do not convert to it with `?`, since their text is seldom fit for a stranger.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Failure(String);

impl Failure {
    /// A failure for this reason.
    pub fn new(reason: impl Into<String>) -> Self {
        Self(reason.into())
    }
}

impl From<String> for Failure {
    fn from(reason: String) -> Self {
        Self(reason)
    }
}

impl From<&str> for Failure {
    fn from(reason: &str) -> Self {
        Self::new(reason)
    }
}
