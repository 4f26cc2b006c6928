//! How a turn ends.

use duta_types::{Artifact, Json, Metadata, Part, TaskState};

use super::StatusContent;

/// The end of a turn that did not fail.
#[derive(Debug)]
pub struct Outcome {
    pub(crate) state: TaskState,
    pub(crate) result: Option<Artifact>,
    pub(crate) message: StatusContent,
    pub(crate) memo: Option<Json>,
    pub(crate) stays_here: bool,
    /// See [`Failure::without_effect`](super::Failure::without_effect).
    pub(crate) had_no_effect: bool,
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
    pub fn saying(mut self, parts: impl IntoIterator<Item = impl Into<Part>>) -> Self {
        self.message.parts = parts.into_iter().map(Into::into).collect();
        self
    }

    /// Sets the metadata of the status message. It is dropped if the message has no parts.
    pub fn with_metadata(mut self, metadata: Metadata) -> Self {
        self.message.metadata = metadata;
        self
    }

    /// Stores `memo` for the task's next turn. Callers never see it.
    pub fn remembering(self, memo: impl Into<Json>) -> Self {
        Self { memo: Some(memo.into()), ..self }
    }

    /// Has the next turn run in this process, whichever replica gets its message, for an agent that
    /// keeps something open meanwhile. If this process has ended by then, it runs in another.
    pub fn continuing_here(self) -> Self {
        Self { stays_here: true, ..self }
    }
}

/// Outcomes for an agent that passes on another agent's outcome.
#[easy_ext::ext(OutcomeExt)]
impl Outcome {
    /// The task waits for an approval at another agent, and no turn is watching for that approval.
    pub fn unwatched_approval() -> Self {
        Self::auth_required([
            "The call waits for a person's approval at the agent behind this one, and may run there. \
             This task no longer follows it by itself: send the task any message to bring it up to \
             date. That message is not passed on.",
        ])
    }

    /// Stores `memo`, unless the outcome has a memo already or ends the task.
    pub fn or_remembering(self, memo: Option<Json>) -> Self {
        Self { memo: self.memo.or(memo.filter(|_| self.state.is_interrupted())), ..self }
    }

    /// The task enters `state`, which must be a terminal or an interrupted one.
    pub fn entering(state: TaskState) -> Self {
        debug_assert!(state.is_settled());
        Self {
            state,
            result: None,
            message: StatusContent::default(),
            memo: None,
            stays_here: false,
            had_no_effect: false,
        }
    }

    /// See [`Failure::without_effect`](super::Failure::without_effect).
    pub fn without_effect(self, had_no_effect: bool) -> Self {
        Self { had_no_effect, ..self }
    }
}
