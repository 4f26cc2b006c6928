//! The transitions that end a turn or a wait.

use duta_types::{
    AWAITS_APPROVAL, Artifact, Json, Message, Part, TaskState, TaskStatusExt, Timestamp, clip,
};

use super::{AgentLeftovers, MAX_RERUNS, TaskStateMachine, TaskTooLarge};
use crate::Outcome;
use crate::agent::StatusContent;
use crate::ext::*;
use crate::log::{LogEvent, PendingApproval, TaskNotes};

/// The reason for failing a task whose job cannot be followed after a restart.
pub(crate) const JOB_LOST: &str = "The job was accepted, not finished. The server stopped while it \
    waited for the job, and can no longer follow it. The job was not started again and may still \
    finish: check on it before you send the call anew.";

/// What is said of a turn that ends before its work has started.
pub(crate) const NEVER_RAN: &str = "It was still queued, so it never ran.";

/// The reason for failing a task whose latest events the store has lost.
const ROLLED_BACK: &str = "The task store has lost the latest changes to this task, so its outcome \
    is unknown. It was not run again: check whether it took effect before you send it anew.";

const MAX_CAUSE_CHARS: usize = 4000;

/// Why a turn, or a wait, is over.
#[derive(Debug)]
pub(crate) enum TurnEnd {
    Returned(Outcome),
    /// The task waits for somebody to sign in and adopt it.
    SignIn {
        request: Vec<Part>,
        memo: Option<Json>,
    },
    /// The task waits for an operator to agree to this input.
    Approval {
        request: Vec<Part>,
        input: Json,
        target: Option<String>,
    },
    Failed(String),
    /// The turn failed, and the task has surely had no effect.
    FailedWithoutEffect(String),
    /// The work is not to start, for this reason.
    Refused(String),
    /// The engine cut the work short, for this reason.
    Stopped(String),
    Canceled {
        by_operator: bool,
    },
    /// The turn stops watching, and the task goes on waiting for its authorisation.
    Suspended,
}

impl TaskStateMachine {
    /// Ends the turn or the wait. The first terminal event wins: after it, this does nothing.
    pub(crate) fn end(&mut self, end: TurnEnd, now: Timestamp) {
        if self.head.state.is_terminal() {
            return;
        }
        let now = self.clock(now);
        let caveat = self.notes.run.as_ref().and_then(|run| match run.job {
            Some(_) => Some("Its job had been accepted, and may still finish."),
            None if run.queued && !self.is_rolled_back => (run.reruns == 0).then_some(NEVER_RAN),
            None => (!run.read_only).then_some("It was running, so it may have taken effect."),
        });
        // The task has had no effect at all, so its message may be sent again.
        if matches!(end, TurnEnd::Stopped(_)) && caveat == Some(NEVER_RAN) && self.earlier.is_none()
        {
            self.released_key = self.notes.digest();
        }
        match &end {
            TurnEnd::Stopped(_) | TurnEnd::Refused(_) => self.release(None),
            TurnEnd::Canceled { .. } => {
                self.release(self.notes.run.as_ref().and_then(|run| run.job.clone()))
            }
            TurnEnd::FailedWithoutEffect(_)
            | TurnEnd::Returned(Outcome { had_no_effect: true, .. }) => {
                self.released_key = self.notes.digest();
            }
            _ => {}
        }
        let settled = match end {
            // The status says that the task goes on by itself, which is no longer true.
            TurnEnd::Suspended if self.task.status.awaits_approval() => {
                self.settle(Outcome::unwatched_approval(), now)
            }
            TurnEnd::Suspended => {
                let Message { parts, metadata, .. } =
                    self.task.status.message.clone().unwrap_or_default();
                self.settle(Outcome::auth_required(parts).with_metadata(metadata), now)
            }
            TurnEnd::Returned(outcome) => self.settle(outcome, now),
            TurnEnd::SignIn { request, memo } => {
                let outcome = Outcome { memo, ..Outcome::auth_required(request) };
                self.settle(outcome, now).map(|()| self.notes.sign_in = true)
            }
            TurnEnd::Approval { request, input, target } => {
                self.await_approval(request, &input, target, now)
            }
            TurnEnd::Failed(reason) | TurnEnd::FailedWithoutEffect(reason) => {
                return self.fail(reason, now);
            }
            TurnEnd::Refused(reason) => {
                return self.end_with_reason(TaskState::Rejected, reason, now);
            }
            TurnEnd::Stopped(reason) => {
                let reason = format!("{reason} {}", caveat.unwrap_or_default());
                return self.fail(reason.trim_end().to_owned(), now);
            }
            TurnEnd::Canceled { by_operator } => {
                let who = by_operator.then_some("The server's operator canceled this task.");
                let text = Vec::from_iter(who.into_iter().chain(caveat)).join(" ");
                let message = Vec::from_iter((!text.is_empty()).then(|| Part::text(text)));
                return self.finish(TaskState::Canceled, message, now);
            }
        };
        if let Err(error) = settled {
            self.fail(format!("The result was not kept: {error}."), now);
        }
    }

    /// Keeps, for the operator, the `cause` of the failure that has just ended the task.
    pub(crate) fn set_cause(&mut self, cause: &str) {
        self.notes.cause = Some(clip(cause, MAX_CAUSE_CHARS));
    }

    /// Fails a turn that was cut off by the process stopping, or a task that was rolled back.
    pub(crate) fn abandon(&mut self, now: Timestamp) {
        if self.is_rolled_back {
            self.head.epoch += 1;
            self.release(None);
            return self.end(TurnEnd::Failed(ROLLED_BACK.to_owned()), now);
        }
        let Some(run) = &self.notes.run else { return };
        if run.queued {
            self.head.epoch += 1;
            let reason = "The server stopped, and cannot run this call any more; send it again.";
            return self.end(TurnEnd::Stopped(reason.to_owned()), now);
        }
        let reason = if run.job.is_some() {
            JOB_LOST
        } else if !run.read_only {
            "The server stopped while this task was running, so its outcome is unknown. It was not \
             run again: check whether it took effect before you send it anew."
        } else if run.reruns < MAX_RERUNS {
            "The server stopped while this task was running. It changed nothing; send it again."
        } else {
            "The server stopped each time that this task ran, so it was given up."
        };
        self.head.epoch += 1;
        self.release(None);
        self.end(TurnEnd::Failed(reason.to_owned()), now);
    }

    /// Takes what the agent must clean up, if the engine has ended the task.
    pub(crate) fn take_released(&mut self) -> Option<AgentLeftovers> {
        self.released.take().map(|released| *released)
    }

    fn release(&mut self, job: Option<Json>) {
        let (memo, bookmark) = (self.notes.memo.take(), self.notes.bookmark.clone());
        self.released = (memo.is_some() || bookmark.is_some() || job.is_some())
            .then(|| Box::new(AgentLeftovers { memo, bookmark, job }));
    }

    /// Pauses the task, and keeps the turn as it was about to start, with the memo that its plan
    /// was made from.
    fn await_approval(
        &mut self,
        request: Vec<Part>,
        input: &Json,
        target: Option<String>,
        now: Timestamp,
    ) -> Result<(), TaskTooLarge> {
        let mut run = self.notes.run.take().unwrap_or_default();
        if let Some(whole) = self.oversized_request.take() {
            (run.metadata, run.output_modes) = whole;
        }
        let memo = self.notes.memo.take();
        let mark = (AWAITS_APPROVAL.to_owned(), serde_json::Value::Bool(true).into());
        let waiting = Outcome::auth_required(request).with_metadata([mark].into());
        self.settle(Outcome { memo, ..waiting }, now)?;
        self.notes.pending_approval =
            Some(Box::new(PendingApproval::new(run, input, target, self.message())));
        Ok(())
    }

    fn settle(&mut self, outcome: Outcome, now: Timestamp) -> Result<(), TaskTooLarge> {
        let Outcome { state, result, message, memo, .. } = outcome;
        if memo.as_ref().is_some_and(|memo| self.size + memo.as_str().len() > self.max_size) {
            return Err(TaskTooLarge(self.max_size));
        }
        if let Some(artifact) = result {
            self.enter(TaskState::Working, now);
            self.try_push(self.artifact_event(artifact, false, false, now))?;
        }
        if message.parts.is_empty() {
            self.push(self.final_status(state, StatusContent::default(), now));
        } else {
            self.try_push(self.final_status(state, message, now))?;
        }
        let TaskNotes { account, home, private_context, uncancelable, .. } = self.notes;
        let (digest, kept) = (self.notes.digest.take(), self.notes.take_permanent());
        self.notes = match state.is_terminal() {
            true => kept,
            false => {
                TaskNotes { memo, digest, account, home, private_context, uncancelable, ..kept }
            }
        };
        Ok(())
    }

    /// The status that ends a turn, which says what the task has cost.
    fn final_status(
        &self,
        state: TaskState,
        message: impl Into<StatusContent>,
        now: Timestamp,
    ) -> LogEvent {
        LogEvent::status(state, message, now).reporting(self.notes.account.incurred.to_metadata())
    }

    fn fail(&mut self, reason: String, now: Timestamp) {
        self.end_with_reason(TaskState::Failed, reason, now);
    }

    /// Ends the task with `reason` as both an artifact's text and the status message, since each
    /// framework shows its model only one of the two. If an artifact is unfinished, the reason is
    /// its last chunk, so that the task still has just one artifact.
    fn end_with_reason(&mut self, state: TaskState, mut reason: String, now: Timestamp) {
        // These two events may pass the task's size limit, so the reason has a bound of its own.
        reason.truncate(reason.floor_char_boundary(8 << 10));
        let event = match self.open_artifact.take() {
            Some(id) => {
                let mut chunk = Artifact::new([format!("\n{reason}")]);
                chunk.artifact_id = id;
                self.artifact_event(chunk, true, false, now)
            }
            None => {
                self.artifact_event(Artifact::new([&*reason]).with_name("error"), false, false, now)
            }
        };
        self.push(event);
        self.finish(state, vec![reason.into()], now);
    }

    fn finish(&mut self, state: TaskState, message: Vec<Part>, now: Timestamp) {
        self.push(self.final_status(state, message, now));
        self.notes = self.notes.take_permanent();
    }
}
