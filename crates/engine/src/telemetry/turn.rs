//! A turn's place in its trace.

use std::fmt;

use duta_types::{TaskState, Trace};

use super::{Span, SpanKind, Subject, TaskName};
use crate::log::Ledger;
use crate::{Call, Turn};

impl Call {
    /// The place that this call's message moves its task to, if any.
    pub(crate) fn place_for(&self, ledger: &Ledger) -> Option<Trace> {
        let Some(arrival) = &self.arrival else { return self.trace.clone() };
        let _ = arrival.task.set(TaskName::of(ledger.head()));
        // A follow-up that names no trace leaves its task in the one that it has.
        (self.trace.is_some() || ledger.is_new()).then(|| arrival.trace.clone())
    }
}

impl Turn {
    /// The [W3C `traceparent`](https://www.w3.org/TR/trace-context/) for this turn's own calls.
    pub fn traceparent(&self) -> String {
        self.trace().to_string()
    }

    /// The `tracestate` that goes with it, if the caller sent one.
    pub fn tracestate(&self) -> Option<&str> {
        self.trace().state.as_deref()
    }

    /// Starts the span of a call that the rest of this turn consists of.
    #[doc(hidden)]
    pub fn calling(&mut self, name: impl fmt::Display) -> Span {
        Span::under(&mut self.briefing.trace, SpanKind::Client, name)
    }

    /// What this turn is about.
    #[doc(hidden)]
    pub fn subject(&self) -> Subject {
        let task = Some(TaskName::new(self.briefing.id, self.caller().is_shared()));
        Subject { task, trace: self.trace().clone() }
    }
}

impl Ledger {
    pub(crate) fn subject(&self) -> Subject {
        Subject { task: Some(TaskName::of(self.head())), trace: self.trace() }
    }
}

impl Span {
    /// Starts the span of `turn`, and moves it there.
    pub(crate) fn of_turn(turn: &mut Turn, ledger: &Ledger) -> Self {
        let agent = &*turn.call.agent;
        let name = format_args!("turn {agent}");
        let mut span = Self::under(&mut turn.briefing.trace, SpanKind::Internal, name);
        if span.is_recorded() {
            span.set("a2a.agent", agent);
            span.set_task(TaskName::of(ledger.head()));
            if let Some(skill) = ledger.run().and_then(|run| run.skill.as_deref()) {
                span.set("a2a.skill", skill);
            }
        }
        span
    }

    /// Ends the span of a turn whose end `ledger` holds.
    pub(crate) fn end_turn(mut self, ledger: &Ledger) {
        let state = ledger.head().state;
        self.set("a2a.task.state", state.name());
        if state == TaskState::Failed {
            self.fail("failed");
            // Its reason may be content, which only the task holds.
            ledger.subject().within(|| tracing::info!("a task has failed"));
        } else if tracing::enabled!(tracing::Level::DEBUG) {
            ledger.subject().within(|| tracing::debug!(state = state.name(), "a turn has ended"));
        }
    }
}
