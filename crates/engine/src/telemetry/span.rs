//! Spans of a trace, and the exporter that takes them once they have ended.

use std::fmt;
use std::sync::OnceLock;
use std::time::SystemTime;

use duta_types::Trace;
use serde_json::Value;
use url::Url;

use super::LoggedTaskId;

static EXPORTER: OnceLock<Box<dyn Exporter>> = OnceLock::new();

/// Takes the spans of the whole process.
pub trait Exporter: Send + Sync {
    /// Whether to record a span that starts in `trace`, or that starts `trace` if `is_root`.
    fn samples(&self, trace: &Trace, is_root: bool) -> bool;

    /// Takes a span that has just ended. It must not wait.
    fn export(&self, span: SpanRecord);
}

/// Records spans from now on. Only the first call has an effect.
pub fn export_to(exporter: impl Exporter + 'static) {
    let _ = EXPORTER.set(Box::new(exporter));
}

/// Whether there is an exporter.
pub fn is_exporting() -> bool {
    EXPORTER.get().is_some()
}

/// Which side of a call a span is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SpanKind {
    /// A call that came in.
    Server,
    /// Work inside the server.
    Internal,
    /// A call that went out.
    Client,
}

/// What is known of a span. No field may hold anything that a caller or a peer has said.
#[derive(Debug)]
pub struct SpanRecord {
    /// The trace, and the span's own id.
    pub trace: Trace,
    /// The id of the parent span.
    pub parent: Option<[u8; 8]>,
    /// Which side of a call the span is.
    pub kind: SpanKind,
    /// The span's name.
    pub name: String,
    /// When the span began.
    pub start: SystemTime,
    /// The attributes, which are strings and integers.
    pub attributes: Vec<(&'static str, Value)>,
    /// Whether the work failed.
    pub has_failed: bool,
}

/// A span, which ends when it is dropped. On a span that is not recorded, every method does
/// nothing.
#[derive(Debug, Default)]
pub struct Span(Option<Box<SpanRecord>>);

impl Span {
    /// Starts a span under `trace`, and makes it the parent in `trace`.
    pub fn under(trace: &mut Trace, kind: SpanKind, name: impl fmt::Display) -> Self {
        match EXPORTER.get() {
            Some(exporter) => Self::start(&**exporter, trace, false, kind, &name),
            None => Self(None),
        }
    }

    /// Starts the span of a request that came at `time`. `is_callers` says that the caller sent
    /// `trace`.
    pub fn serving(trace: &mut Trace, is_callers: bool, name: &str, time: SystemTime) -> Self {
        let Some(exporter) = EXPORTER.get() else { return Self(None) };
        let mut span = Self::start(&**exporter, trace, !is_callers, SpanKind::Server, &name);
        span.0.iter_mut().for_each(|record| record.start = time);
        span
    }

    #[cold]
    fn start(
        exporter: &dyn Exporter,
        trace: &mut Trace,
        is_root: bool,
        kind: SpanKind,
        name: &dyn fmt::Display,
    ) -> Self {
        // A span that is not recorded takes no id, so that nobody is given a parent that is missing.
        trace.set_sampled(exporter.samples(trace, is_root));
        if !trace.is_sampled() {
            return Self(None);
        }
        let parent = std::mem::replace(&mut trace.span_id, Trace::random().span_id);
        Self(Some(Box::new(SpanRecord {
            trace: trace.clone(),
            parent: (!is_root).then_some(parent),
            kind,
            name: name.to_string(),
            start: SystemTime::now(),
            attributes: Vec::new(),
            has_failed: false,
        })))
    }

    /// Whether the span will be exported.
    pub fn is_recorded(&self) -> bool {
        self.0.is_some()
    }

    /// Adds an attribute.
    pub fn set(&mut self, key: &'static str, value: impl Into<Value>) {
        if let Some(record) = &mut self.0 {
            record.attributes.push((key, value.into()));
        }
    }

    /// Sets the task that the span is about.
    pub fn set_task(&mut self, task: LoggedTaskId) {
        if self.is_recorded() {
            self.set("duta.task.key", task.key_only().to_string());
            if task.has_secret() {
                self.set("a2a.task.id", task.to_string());
            }
        }
    }

    /// Sets the host and port that are called. The rest of a URL may be a secret.
    pub fn set_peer(&mut self, url: &Url) {
        if let Some((host, port)) = url.host_str().zip(url.port_or_known_default()) {
            self.set("server.address", host);
            self.set("server.port", port);
        }
    }

    /// Marks the span as failed, with `kind` as the type of error.
    pub fn fail(&mut self, kind: &str) {
        self.set("error.type", kind);
        self.0.iter_mut().for_each(|record| record.has_failed = true);
    }

    /// Ends the span, as failed if `outcome` is an error. The error's text is left out, since it
    /// may quote content.
    pub fn end<T, E>(mut self, outcome: Result<T, E>) -> Result<T, E> {
        outcome.inspect_err(|_| self.fail("failed"))
    }
}

impl Drop for Span {
    fn drop(&mut self) {
        if let Some(record) = self.0.take()
            && let Some(exporter) = EXPORTER.get()
        {
            exporter.export(*record);
        }
    }
}
