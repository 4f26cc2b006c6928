//! Spans, and the ids on lines of the log. Nothing here knows how either leaves the process.
//!
//! With no [`Exporter`] a span is an empty pointer, and a trace is passed on just as it came.

mod log_context;
mod span;
mod turn;

pub use log_context::{LogContext, LoggedTaskId, RequestTrace};
pub use span::{Exporter, Span, SpanKind, SpanRecord, export_to, is_exporting};
