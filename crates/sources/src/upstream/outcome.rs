//! How a relayed turn ends, and what its caller is told.

use duta_client::{ClientError, ClientErrorExt, ClientErrorKind};
use duta_engine::ext::*;
use duta_engine::{Failure, Outcome};
use duta_types::{Artifact, Content, ErrorKind, Message, Part, TaskState, TaskStatus, clip};

use super::connection::UpstreamConnection;
use super::delegation;
use super::errors::{is_denial, is_refusal, upstream_failure};
use super::forward::UpstreamPause;
use super::relay::TurnRelay;

const ERROR_CHARS: usize = 500;

/// Leaves a task waiting as it was, since its follow-up never left.
pub(super) fn undelivered(pause: Option<&UpstreamPause>, error: &ClientError) -> Option<Outcome> {
    let words =
        "The upstream agent cannot be reached, so this message was not passed on. Send it again.";
    let pause = pause.filter(|_| error.kind() == ClientErrorKind::Unreachable)?;
    Some(Outcome::entering(pause.state()).saying([words]))
}

/// Leaves a task waiting whose call may yet be approved and run, so that it is not taken for failed.
pub(super) fn stop_watching_approval(
    upstream: &UpstreamConnection,
    error: &ClientError,
) -> Outcome {
    tracing::warn!(agent = upstream.settings.agent, error = ?error.to_string(), "an approval is no longer watched");
    upstream.mark_stale();
    Outcome::unwatched_approval()
}

impl TurnRelay<'_> {
    /// Frameworks show their model an artifact or nothing, so a task that has ended gets one.
    pub(super) async fn outcome(&mut self) -> Result<Outcome, Failure> {
        let TaskStatus { state, message, .. } = std::mem::take(&mut self.status);
        let (message, last_message) =
            (message.filter(|it| !it.parts.is_empty()), self.last_message.take());
        let is_silent = message.is_none();
        let needs_answer =
            state.is_interrupted() || self.artifacts.is_empty() && state != TaskState::Canceled;
        let Message { mut parts, metadata, .. } =
            message.or(last_message.filter(|_| needs_answer)).unwrap_or_default();
        match state {
            TaskState::Failed | TaskState::Rejected => {
                if parts.iter().all(|part| part.as_text().is_none()) {
                    parts.insert(0, "The upstream agent's task did not succeed.".into());
                } else if is_silent {
                    let words = "The upstream agent's task did not succeed. Its last message was: ";
                    parts.insert(0, words.into());
                }
                let stated = Artifact::new(parts.clone()).text();
                map_text(&mut parts, |text| self.redact_error(text));
                if !self.artifacts.shows(&stated) {
                    self.turn.artifact(Artifact::new(parts.clone()).with_name("error")).await;
                }
            }
            TaskState::Completed if self.artifacts.is_empty() && !parts.is_empty() => {
                self.turn.artifact(Artifact::new(parts.clone()).with_name("result")).await;
            }
            state if state.is_settled() => {}
            _ => {
                return Err(
                    "The upstream agent stopped reporting before its task had ended.".into()
                );
            }
        }
        Ok(Outcome::entering(state).saying(parts).with_metadata(metadata))
    }

    /// The issuer is the caller's own, so its words are no secret from the caller.
    pub(super) fn without_token(&self, error: &ClientError) -> Result<Outcome, Failure> {
        tracing::warn!(agent = self.upstream.settings.agent, error = ?error.to_string(), "no token for a caller");
        let why = self.redact_error(&clip(&error.to_string(), ERROR_CHARS));
        let why = format!("The upstream agent was not called in the caller's name: {why}.");
        match self.task.is_empty() {
            true => Err(why.into()),
            false if self.has_delivered => Ok(delegation::wait_for_token()),
            // The upstream's task still waits for this follow-up.
            false => Ok(Outcome::auth_required([format!("{why} Send the message again.")])),
        }
    }

    pub(super) fn failure(&self, error: &ClientError) -> Failure {
        let failure: Failure = match error.kind() {
            ClientErrorKind::Protocol(ErrorKind::TaskNotFound) => {
                "The upstream agent no longer knows this task, so its outcome is unknown.".into()
            }
            _ if is_refusal(error) || (is_denial(error) && !self.has_delivered) => {
                let reason = self.redact_error(&clip(&error.to_string(), ERROR_CHARS));
                return format!("The upstream agent refused the call: {reason}").into();
            }
            _ => upstream_failure(self.upstream, error, !self.task.is_empty()),
        };
        let Some(text) = error.stream_error() else { return failure };
        let text = self.redact_error(&clip(text, ERROR_CHARS));
        format!("{failure} Its stream reported an error: {text}").into()
    }

    /// The text of an upstream's status, without the upstream's address and task id.
    pub(super) fn redact_status(&self, text: &str) -> String {
        replace_id(self.addresses.redact(text), &self.task, self.turn.task_id())
    }

    /// The text of an upstream's error, without its address, task id and context id.
    fn redact_error(&self, text: &str) -> String {
        replace_id(self.redact_status(text), &self.context, &self.turn.message().context_id)
    }
}

pub(super) fn map_text(parts: &mut [Part], change: impl Fn(&str) -> String) {
    for part in parts {
        if let Content::Text(text) = &mut part.content {
            *text = change(text);
        }
    }
}

/// A short id is not replaced, because it would match inside ordinary words.
fn replace_id(text: String, theirs: &str, ours: &str) -> String {
    if theirs.len() < 8 { text } else { text.replace(theirs, ours) }
}
