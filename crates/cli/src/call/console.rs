//! The standard streams: JSON on stdout, and notes, logs and progress on stderr.

use std::io::{self, Write};
use std::str::FromStr;
use std::time::Duration;

use duta_types::Json;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::time::uptime;
use tracing_subscriber::prelude::*;

use super::secrets::KnownSecrets;
use crate::terminal::{escape_as_json, is_unsafe, one_line};

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum OutputFormat {
    #[default]
    Text,
    Json,
}

impl FromStr for OutputFormat {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "text" => Ok(Self::Text),
            "json" => Ok(Self::Json),
            _ => Err(format!("{text:?} is not a format; use text or json")),
        }
    }
}

#[derive(Clone)]
pub(super) struct Console {
    format: OutputFormat,
    indented: bool,
    secrets: KnownSecrets,
    spinner: ProgressBar,
}

impl Console {
    pub(super) fn plain(format: OutputFormat) -> Self {
        Self {
            format,
            indented: false,
            secrets: KnownSecrets::default(),
            spinner: ProgressBar::hidden(),
        }
    }

    /// A console that hides `secrets`, and shows either progress or, with `is_debug`, the full log.
    pub(super) fn new(
        format: OutputFormat,
        is_streaming: bool,
        secrets: &[String],
        is_debug: bool,
    ) -> Self {
        let mut console = Self { indented: !is_streaming, ..Self::plain(format) };
        secrets.iter().for_each(|secret| console.conceal(secret));
        if !is_debug {
            console.spinner = spinner();
        }
        console.start_log(is_debug);
        console
    }

    /// Keeps `secret` out of every note and log from now on.
    pub(super) fn conceal(&self, secret: &str) {
        self.secrets.add(secret);
    }

    pub(super) fn format(&self) -> OutputFormat {
        self.format
    }

    /// Whether progress is shown. That happens only on a terminal.
    fn shows_progress(&self) -> bool {
        !self.spinner.is_hidden() && !self.spinner.is_finished()
    }

    pub(super) fn progress(&self, message: &str) {
        if self.shows_progress() {
            self.spinner.set_message(one_line(&self.redact(message)));
            self.spinner.enable_steady_tick(Duration::from_millis(120));
        }
    }

    /// Takes the progress line away for good, so that output does not run into it.
    pub(super) fn end_progress(&self) {
        if self.shows_progress() {
            self.spinner.finish_and_clear();
        }
    }

    /// Writes one document, or one line of a stream.
    pub(super) fn json(&self, value: &impl Serialize) -> io::Result<()> {
        self.write_json(value, self.indented)
    }

    pub(super) fn json_line(&self, value: &impl Serialize) -> io::Result<()> {
        self.write_json(value, false)
    }

    fn write_json(&self, value: &impl Serialize, indented: bool) -> io::Result<()> {
        self.end_progress();
        let json: Json = serde_json::from_str(&serde_json::to_string(value)?)?;
        let text = if indented { json.pretty() } else { json.to_string() };
        // JSON allows control characters beyond ASCII in a string, and terminals obey them.
        let safe = escape_as_json(&text, |c| c != '\n' && is_unsafe(c)) + "\n";
        io::stdout().write_all(safe.as_bytes())
    }

    pub(super) fn note(&self, label: &str, message: &str) {
        self.end_progress();
        self.aside(label, message);
    }

    /// Writes a note, and leaves the progress line in place.
    pub(super) fn aside(&self, label: &str, message: &str) {
        let line = one_line(&self.redact(message));
        // If stderr is closed, there is nowhere to report that.
        let _ = self.spinner.suspend(|| writeln!(io::stderr(), "{label}: {line}"));
    }

    pub(super) fn redact(&self, text: &str) -> String {
        self.secrets.redact(text)
    }

    /// Logs only the client's own records, which never hold a header.
    fn start_log(&self, debug: bool) {
        let lines = |label| {
            let console = self.clone();
            tracing_subscriber::fmt::layer()
                .with_writer(move || LogWriter(console.clone(), label))
                .with_ansi(false)
                .with_level(false)
                .with_target(false)
        };
        let own = |level| Targets::new().with_target("duta_client", level);
        let layer = match debug {
            true => lines("Debug").with_timer(uptime()).with_filter(own(Level::DEBUG)).boxed(),
            false => lines("Warning").without_time().with_filter(own(Level::WARN)).boxed(),
        };
        let _ = tracing_subscriber::registry().with(layer).try_init();
    }
}

/// Writes the log as notes with this label. It gets each record whole, so no secret is split in two.
struct LogWriter(Console, &'static str);

impl Write for LogWriter {
    fn write(&mut self, record: &[u8]) -> io::Result<usize> {
        self.0.note(self.1, String::from_utf8_lossy(record).trim());
        Ok(record.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn spinner() -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner} {elapsed} {wide_msg}");
    let style = style.expect("the template is valid");
    ProgressBar::new_spinner().with_style(style).with_finish(ProgressFinish::AndClear)
}
