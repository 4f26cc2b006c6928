//! The server's log, and the export of its spans. The environment sets up both.

mod collector;
mod export;
pub(crate) mod log;
pub(crate) mod redaction;
mod settings;

use duta_types::Trace;

pub(crate) use export::Export;

/// The trace that whoever started this process is in.
pub(crate) fn inherited_trace() -> Option<Trace> {
    Trace::parse(&variable("TRACEPARENT")?, variable("TRACESTATE").as_deref())
}

/// OpenTelemetry takes an empty variable for one that is not set.
fn variable(name: &str) -> Option<String> {
    let text = std::env::var_os(name)?.to_string_lossy().trim().to_owned();
    (!text.is_empty()).then_some(text)
}
