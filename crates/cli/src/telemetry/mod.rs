//! The export of the server's spans, which the environment sets up.

mod collector;
mod export;
mod settings;

use duta_types::Trace;

pub(crate) use export::SpanExport;

use crate::input::variable;

/// The trace that whoever started this process is in.
pub(crate) fn inherited_trace() -> Option<Trace> {
    Trace::parse(&variable("TRACEPARENT")?, variable("TRACESTATE").as_deref())
}
