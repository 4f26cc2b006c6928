//! Spans, and the ids on lines of the log. Nothing here knows how either leaves the process.
//!
//! With no [`Exporter`] a span is an empty pointer, and a trace is passed on just as it came.

mod span;
mod subject;
mod turn;

pub use span::{Exporter, Record, Span, SpanKind, export_to, is_exporting};
pub use subject::{Arrival, Subject, TaskName};
