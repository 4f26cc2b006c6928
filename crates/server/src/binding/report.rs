//! What is learnt about a call while it is served, for the metrics, the log and the audit trail.
//!
//! With no exporter and no debug log, a call has neither a span nor a line in the log.

use std::sync::{Arc, OnceLock};
use std::time::{Instant, SystemTime};

use duta_engine::Caller;
use duta_engine::telemetry::{LogContext, LoggedTaskId, RequestTrace, Span, is_exporting};
use duta_types::{Error, ErrorKind, Operation, Request, Trace};
use http::request::Parts;
use tracing::Level;

use crate::admission::Admission;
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

/// The facts of one call. A field is set only if the call got far enough to reveal it.
#[derive(Default)]
pub(crate) struct CallReport {
    pub(crate) started_at: Option<Instant>,
    /// The trace that the caller sent.
    pub(crate) trace: Option<Trace>,
    pub(crate) caller: Option<Caller>,
    pub(crate) admission: Option<Admission>,
    pub(crate) agent: Option<Arc<str>>,
    pub(crate) operation: Option<Operation>,
    /// The task that the caller named, whether or not there is one.
    pub(crate) task: Option<String>,
    /// Why the call was refused.
    pub(crate) refusal: Option<ErrorKind>,
    /// The refusal itself, if its caller can mend the call.
    pub(crate) mistake: Option<Error>,
    /// The skill that the call was for.
    pub(crate) skill: Arc<OnceLock<Arc<str>>>,
    /// The extensions that were activated, for the reply to name.
    pub(crate) activated: Vec<String>,
    telemetry: Option<Box<CallTelemetry>>,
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

struct CallTelemetry {
    time: SystemTime,
    mcp_method: Option<&'static str>,
    /// The span starts late, since an MCP request names its trace in its body.
    started: Option<(Span, Arc<RequestTrace>)>,
}

impl CallTelemetry {
    fn if_wanted() -> Option<Box<Self>> {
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
        CallTarget::Aip => "AIP",
        #[cfg(feature = "mcp")]
        CallTarget::Mcp => "MCP",
    };
    let ms = telemetry.time.elapsed().unwrap_or_default().as_micros() as f64 / 1000.0;
    let (span, request_trace) = telemetry.start(report.trace.as_ref(), operation.unwrap_or(wire));
    let named = || LoggedTaskId::from_untrusted(report.task.as_ref()?);
    let task = request_trace.task.get().copied().or_else(named);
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
