//! The outcome of a call, with accessors that pass, fail or skip a check.

use std::time::Duration;

use duta_types::{
    ErrorKind, ListTasksResponse, Response, SendMessageResponse, StreamResponse, Task,
};
use serde_json::Value;

use super::AgentError;
use crate::result::{CheckEvidence, CheckResult, fail, skip};

pub(crate) const NO_TASK: &str = "the agent answered with a message, and made no task";

pub(crate) struct ProbeReply {
    pub(crate) evidence: CheckEvidence,
    pub(crate) outcome: ProbeOutcome,
    /// The raw JSON of the result, or of a stream's first event.
    pub(crate) json: Value,
    pub(crate) took: Duration,
}

pub(crate) enum ProbeOutcome {
    Response(Box<Response>),
    Stream(ObservedStream),
    Error(AgentError),
    /// The agent replied with something that is not A2A.
    Invalid(String),
    /// No whole reply arrived.
    NoResponse {
        why: String,
        may_have_arrived: bool,
    },
    /// The call was not made, for a reason on the checker's side.
    NotSent(String),
}

pub(crate) struct ObservedStream {
    /// There is at least one event.
    pub(crate) events: Vec<StreamResponse>,
    pub(crate) ending: StreamEnding,
}

pub(crate) enum StreamEnding {
    Closed,
    /// The checker had seen enough, and stopped reading.
    Abandoned,
    /// The stream was still open when it reached its time or size limit.
    Open,
    Broken(String),
}

impl ProbeOutcome {
    pub(super) fn timed_out(timeout: Duration) -> Self {
        Self::NoResponse {
            why: format!("no whole reply came within {timeout:.0?}"),
            may_have_arrived: true,
        }
    }
}

impl ProbeReply {
    pub(super) fn new(evidence: CheckEvidence, outcome: ProbeOutcome) -> Self {
        Self { evidence, outcome, json: Value::Null, took: Duration::ZERO }
    }

    pub(crate) fn is_success(&self) -> bool {
        matches!(self.outcome, ProbeOutcome::Response(_) | ProbeOutcome::Stream(_))
    }

    pub(crate) fn error(&self) -> Option<&AgentError> {
        match &self.outcome {
            ProbeOutcome::Error(error) => Some(error),
            _ => None,
        }
    }

    /// Whether the reply is an error of one of these kinds.
    pub(crate) fn is_refused_as(&self, kinds: &[ErrorKind]) -> bool {
        self.error().is_some_and(|error| kinds.contains(&error.kind))
    }

    pub(crate) fn is_access_denied(&self) -> bool {
        self.is_refused_as(&[ErrorKind::Unauthenticated, ErrorKind::PermissionDenied])
    }

    /// Passes if the agent's own handler answered, with a result or with an error.
    pub(crate) fn answered(&self) -> CheckResult {
        match &self.outcome {
            ProbeOutcome::Response(_) | ProbeOutcome::Stream(_) => Ok(()),
            ProbeOutcome::Error(error) => error.blocking_reason().map_or(Ok(()), skip),
            ProbeOutcome::Invalid(why) | ProbeOutcome::NoResponse { why, .. } => fail(why),
            ProbeOutcome::NotSent(why) => skip(why),
        }
    }

    pub(crate) fn succeeded(&self) -> CheckResult {
        self.answered()?;
        self.error().map_or(Ok(()), |error| fail(format!("it answered {error}")))
    }

    pub(crate) fn expect_error(&self, wanted: ErrorKind) -> CheckResult {
        self.answered()?;
        match self.error() {
            Some(error) if error.may_be(wanted) => Ok(()),
            Some(error) => fail(format!("it answered {error}, and not {}", wanted.name())),
            None => fail(format!("it accepted the call, where {} is due", wanted.name())),
        }
    }

    pub(crate) fn response(&self) -> CheckResult<&Response> {
        self.succeeded()?;
        match &self.outcome {
            ProbeOutcome::Response(response) => Ok(response),
            _ => fail("it answered with a stream"),
        }
    }

    pub(crate) fn stream(&self) -> CheckResult<&ObservedStream> {
        self.succeeded()?;
        match &self.outcome {
            ProbeOutcome::Stream(stream) => Ok(stream),
            _ => fail("it answered with no stream"),
        }
    }

    pub(crate) fn sent(&self) -> CheckResult<&SendMessageResponse> {
        match self.response()? {
            Response::Sent(sent) => Ok(sent),
            _ => fail("it answered with neither a task nor a message"),
        }
    }

    pub(crate) fn task_list(&self) -> CheckResult<&ListTasksResponse> {
        match self.response()? {
            Response::Tasks(list) => Ok(list),
            _ => fail("it answered with no list"),
        }
    }

    pub(crate) fn task(&self) -> CheckResult<&Task> {
        match self.response()? {
            Response::Task(task) | Response::Sent(SendMessageResponse::Task(task)) => Ok(task),
            _ => skip(NO_TASK),
        }
    }
}
