//! What came of a call, and what a check can conclude from that.

use std::time::Duration;

use duta_types::{ErrorKind, Response, SendMessageResponse, StreamResponse, Task};
use serde_json::Value;

use super::Refusal;
use crate::verdict::{Evidence, Verdict, fail, skip};

pub(crate) struct Reply {
    pub(crate) evidence: Evidence,
    pub(crate) answer: Answer,
    /// The result as it was written, or the first event.
    pub(crate) json: Value,
    pub(crate) took: Duration,
}

pub(crate) enum Answer {
    Response(Box<Response>),
    Stream(Stream),
    Refusal(Refusal),
    /// Something came, and it was not A2A.
    Junk(String),
    /// Nothing came.
    Silence {
        why: String,
        may_have_arrived: bool,
    },
    /// The call was not made, through no fault of the agent's.
    Unasked(String),
}

pub(crate) struct Stream {
    /// Never empty.
    pub(crate) events: Vec<StreamResponse>,
    pub(crate) ending: Ending,
}

pub(crate) enum Ending {
    Closed,
    /// The checker had seen enough.
    Left,
    /// It was open still, when its time or its room was used up.
    Open,
    Broken(String),
}

impl Answer {
    pub(super) fn late(time: Duration) -> Self {
        Self::Silence {
            why: format!("no whole reply came within {time:.0?}"),
            may_have_arrived: true,
        }
    }
}

impl Reply {
    pub(super) fn new(evidence: Evidence, answer: Answer) -> Self {
        Self { evidence, answer, json: Value::Null, took: Duration::ZERO }
    }

    pub(crate) fn is_success(&self) -> bool {
        matches!(self.answer, Answer::Response(_) | Answer::Stream(_))
    }

    pub(crate) fn refusal(&self) -> Option<&Refusal> {
        match &self.answer {
            Answer::Refusal(refusal) => Some(refusal),
            _ => None,
        }
    }

    /// Whether it is a refusal that is known to be of one of these kinds.
    pub(crate) fn is_refused_as(&self, kinds: &[ErrorKind]) -> bool {
        self.refusal().is_some_and(|refusal| kinds.contains(&refusal.kind))
    }

    pub(super) fn is_rate_limited(&self) -> bool {
        self.is_refused_as(&[ErrorKind::LimitExceeded])
    }

    /// Whether the agent's own handler answered, with a result or with an error.
    pub(crate) fn answered(&self) -> Verdict {
        match &self.answer {
            Answer::Response(_) | Answer::Stream(_) => Ok(()),
            Answer::Refusal(refusal) => refusal.bars_the_way().map_or(Ok(()), skip),
            Answer::Junk(why) | Answer::Silence { why, .. } => fail(why),
            Answer::Unasked(why) => skip(why),
        }
    }

    pub(crate) fn succeeded(&self) -> Verdict {
        self.answered()?;
        self.refusal().map_or(Ok(()), |refusal| fail(format!("it answered {refusal}")))
    }

    pub(crate) fn refused(&self, wanted: ErrorKind) -> Verdict {
        self.answered()?;
        match self.refusal() {
            Some(refusal) if refusal.may_be(wanted) => Ok(()),
            Some(refusal) => fail(format!("it answered {refusal}, and not {}", wanted.name())),
            None => fail(format!("it accepted the call, where {} is due", wanted.name())),
        }
    }

    pub(crate) fn response(&self) -> Verdict<&Response> {
        self.succeeded()?;
        match &self.answer {
            Answer::Response(response) => Ok(response),
            _ => fail("it answered with a stream"),
        }
    }

    pub(crate) fn stream(&self) -> Verdict<&Stream> {
        self.succeeded()?;
        match &self.answer {
            Answer::Stream(stream) => Ok(stream),
            _ => fail("it answered with no stream"),
        }
    }

    pub(crate) fn sent(&self) -> Verdict<&SendMessageResponse> {
        match self.response()? {
            Response::Sent(sent) => Ok(sent),
            _ => fail("it answered with neither a task nor a message"),
        }
    }

    pub(crate) fn task(&self) -> Verdict<&Task> {
        match self.response()? {
            Response::Task(task) | Response::Sent(SendMessageResponse::Task(task)) => Ok(task),
            _ => skip("the agent answered with a message, and made no task"),
        }
    }
}
