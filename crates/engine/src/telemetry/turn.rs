//! The trace, span and log context of a turn.

use duta_types::{TaskState, Trace};

use super::{LogContext, LoggedTaskId, Span, SpanKind};
use crate::log::TaskStateMachine;
use crate::{AgentCall, Turn};

impl AgentCall {
    /// The trace that this call's message moves its task to, if any.
    pub(crate) fn trace_for(&self, machine: &TaskStateMachine) -> Option<Trace> {
        let Some(request_trace) = &self.request_trace else { return self.trace.clone() };
        let _ = request_trace.task.set(LoggedTaskId::of(machine.head()));
        // A follow-up that names no trace leaves its task in the one that it has.
        (self.trace.is_some() || machine.is_new()).then(|| request_trace.trace.clone())
    }
}

impl TaskStateMachine {
    pub(crate) fn log_context(&self) -> LogContext {
        LogContext { task: Some(LoggedTaskId::of(self.head())), trace: self.trace() }
    }
}

impl Span {
    /// Starts the span of `turn`, and makes it the parent of the turn's own calls.
    pub(crate) fn of_turn(turn: &mut Turn, machine: &TaskStateMachine) -> Self {
        let agent = &*turn.call.agent;
        let name = format_args!("turn {agent}");
        let mut span = Self::under(&mut turn.context.trace, SpanKind::Internal, name);
        if span.is_recorded() {
            span.set("a2a.agent", agent);
            span.set_task(LoggedTaskId::of(machine.head()));
            if let Some(skill) = machine.run().and_then(|run| run.skill.as_deref()) {
                span.set("a2a.skill", skill);
            }
        }
        span
    }

    /// Ends the span of a turn whose end `machine` holds.
    pub(crate) fn end_turn(mut self, machine: &TaskStateMachine) {
        let state = machine.head().state;
        self.set("a2a.task.state", state.name());
        if state == TaskState::Failed {
            self.fail("failed");
            // The reason is not logged, since it may quote the caller's content.
            machine.log_context().within(|| tracing::info!("a task has failed"));
        } else if tracing::enabled!(tracing::Level::DEBUG) {
            let state = state.name();
            machine.log_context().within(|| tracing::debug!(state, "a turn has ended"));
        }
    }
}
