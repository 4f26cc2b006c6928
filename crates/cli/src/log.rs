//! The log on stderr: one line for each event, as text or as JSON, whatever the event quotes.

use std::fmt;
use std::io::{self, IsTerminal, Write as _};
use std::sync::OnceLock;

use duta::redact;
use duta_engine::telemetry::LogContext;
use duta_types::Timestamp;
use serde_json::{Map, Value};
use tracing::field::{Field, Visit};
use tracing::span::{Attributes, Id};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;

use crate::error::CommandError;
use crate::input::variable;
use crate::terminal::{escape_as_json, is_unsafe};

static FORMAT: OnceLock<LogFormat> = OnceLock::new();

#[derive(Clone, Copy, PartialEq)]
enum LogFormat {
    Text { is_coloured: bool },
    Json,
}

pub(crate) fn start() -> Result<(), CommandError> {
    let format = match variable("DUTA_LOG_FORMAT").as_deref() {
        None | Some("text") => LogFormat::Text { is_coloured: io::stderr().is_terminal() },
        Some("json") => LogFormat::Json,
        Some(_) => return Err("DUTA_LOG_FORMAT must be text or json".into()),
    };
    let format = *FORMAT.get_or_init(|| format);
    let level = variable("DUTA_LOG").map_or(Ok(Level::INFO), |level| level.parse());
    let level = level.map_err(|_| "DUTA_LOG must be error, warn, info or debug")?;
    // Duta's own lines only: a library's may quote a header.
    let own = Targets::new().with_target("duta", level);
    tracing_subscriber::registry().with(format).with(own).init();
    Ok(())
}

/// Logs a remark for the operator, if stderr is to hold nothing but JSON. Returns whether it did.
pub(crate) fn write_if_json(remark: &str) -> bool {
    let is_json = FORMAT.get() == Some(&LogFormat::Json);
    if is_json {
        let (level, message) = match remark.split_once(": ") {
            Some(("error", message)) => (Level::ERROR, message),
            Some(("warning", message)) => (Level::WARN, message),
            _ => (Level::INFO, remark),
        };
        LogFormat::Json.write(level, LogLine { message: message.to_owned(), fields: Map::new() });
    }
    is_json
}

#[derive(Default)]
struct LogLine {
    message: String,
    fields: Map<String, Value>,
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for LogFormat {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        let mut shared = LogLine::default();
        attributes.record(&mut shared);
        if let Some(span) = context.span(id) {
            span.extensions_mut().insert(shared);
        }
    }

    fn on_event(&self, event: &Event<'_>, context: Context<'_, S>) {
        let mut line = LogLine::default();
        event.record(&mut line);
        let fields_of = |shared: &LogLine| shared.fields.clone();
        for span in context.event_scope(event).into_iter().flatten() {
            line.fields.extend(span.extensions().get().into_iter().flat_map(fields_of));
        }
        if let Some(LogContext { task, trace }) = LogContext::current() {
            line.fields.extend(task.map(|task| ("task_id".to_owned(), task.to_string().into())));
            line.fields.insert("trace_id".to_owned(), hex::encode(trace.trace_id).into());
        }
        self.write(*event.metadata().level(), line);
    }
}

impl LogFormat {
    fn write(self, level: Level, LogLine { message, mut fields }: LogLine) {
        let (time, message) = (Timestamp::now(), redact(message));
        for value in fields.values_mut() {
            if let Value::String(text) = value {
                *text = redact(std::mem::take(text));
            }
        }
        let line = match self {
            Self::Json => {
                let level = level.as_str().to_lowercase();
                let own = [("time", time.to_string()), ("level", level), ("message", message)];
                let own = own.map(|(name, text)| (name.to_owned(), Value::from(text)));
                let object = Value::from_iter(own.into_iter().chain(fields));
                escape_as_json(&object.to_string(), is_unsafe)
            }
            Self::Text { is_coloured } => {
                let fields = fields.iter().map(|(name, value)| format!(" {name}={}", word(value)));
                let (on, off) = if is_coloured { (colour(level), "\x1b[0m") } else { ("", "") };
                let said = escape_as_json(&(message + &fields.collect::<String>()), is_unsafe);
                format!("{time} {on}{level:>5}{off} {said}")
            }
        };
        let _ = io::stderr().write_all((line + "\n").as_bytes());
    }
}

/// Quoted unless it is plain, so that no value can pose as another field.
fn word(value: &Value) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "+-./:_".contains(c);
    match value.as_str() {
        Some(text) if !text.is_empty() && text.chars().all(is_plain) => text.to_owned(),
        _ => value.to_string(),
    }
}

fn colour(level: Level) -> &'static str {
    match level {
        Level::ERROR => "\x1b[31m",
        Level::WARN => "\x1b[33m",
        Level::INFO => "\x1b[32m",
        _ => "\x1b[34m",
    }
}

impl LogLine {
    fn set(&mut self, field: &Field, value: impl Into<Value>) {
        self.fields.insert(field.name().to_owned(), value.into());
    }
}

impl Visit for LogLine {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        let text = format!("{value:?}");
        match field.name() {
            "message" => self.message = text,
            // A string's `Debug` has quoted it already, and once is enough.
            _ => self.set(field, serde_json::from_str::<String>(&text).unwrap_or(text)),
        }
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.set(field, value);
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.set(field, value);
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.set(field, value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.set(field, value);
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.set(field, value);
    }
}
