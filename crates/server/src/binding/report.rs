//! What is learnt about a call while it is served, for the metrics, the log and the audit trail.

use std::sync::Arc;
use std::time::Instant;

use duta_engine::Caller;
use duta_types::{ErrorKind, Operation, Request, Trace};
use http::request::Parts;

use super::telemetry::CallTelemetry;

/// The facts of one call. A field is set only if the call got far enough to reveal it.
#[derive(Default)]
pub(crate) struct CallReport {
    pub(crate) started_at: Option<Instant>,
    /// The trace that the caller sent.
    pub(crate) trace: Option<Trace>,
    pub(crate) caller: Option<Caller>,
    pub(crate) agent: Option<Arc<str>>,
    pub(crate) operation: Option<Operation>,
    /// The task that the caller named, whether or not there is one.
    pub(crate) task: Option<String>,
    /// Why the call was refused.
    pub(crate) refusal: Option<ErrorKind>,
    /// The skill that the refusal was about.
    pub(crate) skill: Option<Arc<str>>,
    /// The extensions that were activated, for the reply to name.
    pub(crate) activated: Vec<String>,
    pub(super) telemetry: Option<Box<CallTelemetry>>,
}

impl CallReport {
    pub(crate) fn of(head: &Parts) -> Self {
        let (trace, telemetry) = (Trace::of(&head.headers), CallTelemetry::if_wanted());
        Self { started_at: Some(Instant::now()), trace, telemetry, ..Self::default() }
    }

    pub(crate) fn set_request(&mut self, request: &Request) {
        self.operation = Some(request.operation());
        self.task = request.task_id().filter(|id| !id.is_empty()).map(str::to_owned);
    }
}
