//! A call's span, and its line in the log. With no exporter and no debug log, there is neither.

use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use duta_engine::telemetry::{Arrival, Span, Subject, TaskName, is_exporting};
use duta_types::{Operation, Trace};
use tracing::Level;

use super::{Exchange, Report};
use crate::reply::Reply;
use crate::route::Target;

/// Any other is named by its wire, so that no caller chooses a span's name.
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

pub(crate) struct Watch {
    time: SystemTime,
    mcp_method: Option<&'static str>,
    /// It starts late, since an MCP request names its trace in its body.
    started: Option<(Span, Arc<Arrival>)>,
}

impl Watch {
    pub(super) fn if_wanted() -> Option<Box<Self>> {
        (is_exporting() || tracing::enabled!(Level::DEBUG))
            .then(|| Box::new(Self { time: SystemTime::now(), mcp_method: None, started: None }))
    }

    fn start(&mut self, received: Option<&Trace>, name: &str) -> &mut (Span, Arc<Arrival>) {
        self.started.get_or_insert_with(|| {
            let mut trace = received.cloned().unwrap_or_else(Trace::random);
            let span = Span::serving(&mut trace, received.is_some(), name, self.time);
            (span, Arc::new(Arrival { trace, task: OnceLock::new() }))
        })
    }
}

impl Report {
    /// Takes in an MCP request. The trace in its `_meta` wins over that in its headers.
    pub(super) fn asking_by_mcp(&mut self, method: &str, trace: Option<Trace>) {
        self.trace = trace.or(self.trace.take());
        if let Some(watch) = &mut self.watch {
            watch.mcp_method = MCP_METHODS.into_iter().find(|known| *known == method);
        }
    }

    /// The call's own place, for its task to go under.
    pub(crate) fn arrival(&mut self) -> Option<Arc<Arrival>> {
        let watch = self.watch.as_mut()?;
        let name = watch.mcp_method.or(self.operation.map(Operation::name))?;
        Some(Arc::clone(&watch.start(self.trace.as_ref(), name).1))
    }
}

impl Exchange<'_> {
    /// Logs the call, and leaves its span open for as long as `reply` streams.
    pub(super) fn end_watch(self, target: Target<'_>, reply: &mut Reply) {
        let mut report = self.report.lock();
        if let Some(watch) = report.watch.take() {
            conclude(*watch, &report, target, reply);
        }
    }
}

#[cold]
fn conclude(mut watch: Watch, report: &Report, target: Target<'_>, reply: &mut Reply) {
    let operation = watch.mcp_method.or(report.operation.map(Operation::name));
    let wire = match target {
        Target::JsonRpc => "JSONRPC",
        Target::Rest(_) => "HTTP+JSON",
        // Health checks and reflection are no calls of an agent.
        Target::Grpc { .. } if operation.is_none() => return,
        Target::Grpc { .. } => "GRPC",
        #[cfg(feature = "mcp")]
        Target::Mcp => "MCP",
    };
    let ms = watch.time.elapsed().unwrap_or_default().as_micros() as f64 / 1000.0;
    let (span, arrival) = watch.start(report.trace.as_ref(), operation.unwrap_or(wire));
    let task = arrival.task.get().copied().or_else(|| TaskName::given(report.task.as_ref()?));
    let (agent, refusal) = (report.agent.as_deref(), report.refusal.map(|kind| kind.name()));
    let caller = report.caller.as_ref().filter(|caller| !caller.is_anonymous());
    Subject { task, trace: arrival.trace.clone() }.within(|| {
        let caller = caller.map(|caller| caller.name());
        tracing::debug!(wire, operation, agent, caller, refusal, ms, "a call was answered");
    });

    span.set("a2a.binding", wire);
    span.set("http.response.status_code", reply.status().as_u16());
    agent.into_iter().for_each(|agent| span.set("a2a.agent", agent));
    task.into_iter().for_each(|task| span.set_task(task));
    match report.refusal {
        Some(kind) if kind.http_status() >= 500 => span.fail(kind.name()),
        // The caller's fault is no failure of the server's.
        Some(kind) => span.set("error.type", kind.name()),
        None => {}
    }
    if span.is_recorded() {
        reply.body_mut().hold(std::mem::take(span));
    }
}
