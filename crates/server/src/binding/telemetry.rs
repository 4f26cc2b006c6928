//! A call's span, and its line in the log. With no exporter and no debug log, there is neither.

use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use duta_engine::telemetry::{LogContext, LoggedTaskId, RequestTrace, Span, is_exporting};
use duta_types::{Operation, Trace};
use tracing::Level;

use super::CallReport;
use crate::reply::Reply;
use crate::route::CallTarget;

/// The MCP methods that name a span. Any other is named after the binding, so that no caller can
/// choose a span's name.
const MCP_METHODS: [&str; 8] = [
    "initialize",
    "ping",
    "server/discover",
    "tasks/cancel",
    "tasks/get",
    "tasks/update",
    "tools/call",
    "tools/list",
];

pub(crate) struct CallTelemetry {
    time: SystemTime,
    mcp_method: Option<&'static str>,
    /// The span starts late, since an MCP request names its trace in its body.
    started: Option<(Span, Arc<RequestTrace>)>,
}

impl CallTelemetry {
    pub(super) fn if_wanted() -> Option<Box<Self>> {
        (is_exporting() || tracing::enabled!(Level::DEBUG))
            .then(|| Box::new(Self { time: SystemTime::now(), mcp_method: None, started: None }))
    }

    fn start(&mut self, received: Option<&Trace>, name: &str) -> &mut (Span, Arc<RequestTrace>) {
        self.started.get_or_insert_with(|| {
            let mut trace = received.cloned().unwrap_or_else(Trace::random);
            let span = Span::serving(&mut trace, received.is_some(), name, self.time);
            (span, Arc::new(RequestTrace { trace, task: OnceLock::new() }))
        })
    }
}

impl CallReport {
    /// Records an MCP request. The trace in its `_meta` takes precedence over the trace in its
    /// headers.
    pub(super) fn set_mcp_request(&mut self, method: &str, trace: Option<Trace>) {
        self.trace = trace.or(self.trace.take());
        if let Some(telemetry) = &mut self.telemetry {
            telemetry.mcp_method = MCP_METHODS.into_iter().find(|known| *known == method);
        }
    }

    /// Starts the call's span, and returns the trace context under which its task's spans go.
    pub(crate) fn request_trace(&mut self) -> Option<Arc<RequestTrace>> {
        let telemetry = self.telemetry.as_mut()?;
        let name = telemetry.mcp_method.or(self.operation.map(Operation::name))?;
        Some(Arc::clone(&telemetry.start(self.trace.as_ref(), name).1))
    }

    /// Logs the call, and leaves its span open for as long as `reply` streams.
    pub(super) fn end_telemetry(&mut self, target: CallTarget<'_>, reply: &mut Reply) {
        if let Some(telemetry) = self.telemetry.take() {
            finish(*telemetry, self, target, reply);
        }
    }
}

#[cold]
fn finish(
    mut telemetry: CallTelemetry,
    report: &CallReport,
    target: CallTarget<'_>,
    reply: &mut Reply,
) {
    let operation = telemetry.mcp_method.or(report.operation.map(Operation::name));
    let wire = match target {
        CallTarget::JsonRpc => "JSONRPC",
        CallTarget::Rest(_) => "HTTP+JSON",
        // Health checks and reflection are not calls to an agent.
        CallTarget::Grpc { .. } if operation.is_none() => return,
        CallTarget::Grpc { .. } => "GRPC",
        #[cfg(feature = "mcp")]
        CallTarget::Mcp => "MCP",
    };
    let ms = telemetry.time.elapsed().unwrap_or_default().as_micros() as f64 / 1000.0;
    let (span, request_trace) = telemetry.start(report.trace.as_ref(), operation.unwrap_or(wire));
    let task = request_trace
        .task
        .get()
        .copied()
        .or_else(|| LoggedTaskId::from_untrusted(report.task.as_ref()?));
    let (agent, refusal) = (report.agent.as_deref(), report.refusal.map(|kind| kind.name()));
    let caller = report.caller.as_ref().filter(|caller| !caller.is_anonymous());
    LogContext { task, trace: request_trace.trace.clone() }.within(|| {
        let caller = caller.map(|caller| caller.name());
        tracing::debug!(wire, operation, agent, caller, refusal, ms, "a call was answered");
    });

    span.set("a2a.binding", wire);
    span.set("http.response.status_code", reply.status().as_u16());
    agent.into_iter().for_each(|agent| span.set("a2a.agent", agent));
    task.into_iter().for_each(|task| span.set_task(task));
    match report.refusal {
        Some(kind) if kind.http_status() >= 500 => span.fail(kind.name()),
        // A caller's mistake does not mark the server's span as failed.
        Some(kind) => span.set("error.type", kind.name()),
        None => {}
    }
    if span.is_recorded() {
        reply.body_mut().hold(std::mem::take(span));
    }
}
