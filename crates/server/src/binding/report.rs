//! What is learnt of a call on its way, for those who watch the server.

use std::sync::Arc;
use std::time::Instant;

use duta_engine::{Caller, Refusal};
use duta_types::{Error, ErrorKind, Operation, Request, Trace};
use http::request::Parts;

use super::Exchange;
use super::watch::Watch;

/// Each field is there if the call got far enough to tell it.
#[derive(Default)]
pub(crate) struct Report {
    pub(crate) began: Option<Instant>,
    /// As the caller sent it.
    pub(crate) trace: Option<Trace>,
    pub(crate) caller: Option<Caller>,
    pub(crate) agent: Option<Arc<str>>,
    pub(crate) operation: Option<Operation>,
    /// The task that the caller named, whether or not there is one.
    pub(crate) task: Option<String>,
    /// Why it was refused.
    pub(crate) refusal: Option<ErrorKind>,
    /// The skill that it was refused.
    pub(crate) skill: Option<Arc<str>>,
    /// The extensions that were activated, for the reply to name.
    pub(crate) activated: Vec<String>,
    pub(super) watch: Option<Box<Watch>>,
}

impl Report {
    pub(crate) fn of(head: &Parts) -> Self {
        let (trace, watch) = (Trace::of(&head.headers), Watch::if_wanted());
        Self { began: Some(Instant::now()), trace, watch, ..Self::default() }
    }

    pub(crate) fn asking(&mut self, request: &Request) {
        self.operation = Some(request.operation());
        self.task = request.task_id().filter(|id| !id.is_empty()).map(str::to_owned);
    }
}

impl Exchange<'_> {
    /// Notes that the call is answered with `error`. The first one stands.
    pub(crate) fn refused(self, error: &Error) {
        let mut report = self.report.lock();
        if report.refusal.is_none() {
            (report.refusal, report.skill) = (Some(error.kind()), error.skill().cloned());
        }
    }

    /// What the audit trail is to have of the call, if it was refused.
    pub(super) fn refusal(self) -> Option<Refusal> {
        let Report { trace, caller, agent, operation, task, refusal, skill, .. } =
            &*self.report.lock();
        Some(Refusal {
            kind: (*refusal)?,
            caller: caller.clone(),
            address: self.site.authenticator.proxies.client(&self.head.headers, self.peer),
            agent: agent.clone().or_else(|| Some(self.site.agent(self.agent).ok()?.0.clone())),
            operation: *operation,
            skill: skill.clone(),
            task: task.clone(),
            trace: trace.clone(),
        })
    }
}
