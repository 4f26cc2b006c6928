//! How an operator's command says what it has to say, and that it failed.

use std::fmt;
use std::io::{self, Write};
use std::process::ExitCode;

use crate::call::text::is_unsafe;

/// Why a command failed: the place, the cause and the fix, as far as they are known.
#[derive(Debug, thiserror::Error)]
#[error("{text}")]
pub(crate) struct Problem {
    text: String,
    exit_code: u8,
}

impl Problem {
    pub(crate) fn with_exit_code(self, exit_code: u8) -> Self {
        Self { exit_code, ..self }
    }
}

impl From<String> for Problem {
    fn from(text: String) -> Self {
        Self { text, exit_code: 1 }
    }
}

impl From<&str> for Problem {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<duta::ServerError> for Problem {
    fn from(error: duta::ServerError) -> Self {
        error.to_string().into()
    }
}

pub(crate) fn exit(outcome: Result<(), Problem>) -> ExitCode {
    let Err(Problem { text, exit_code }) = outcome else { return ExitCode::SUCCESS };
    note(format_args!("error: {text}"));
    exit_code.into()
}

/// Writes a line to stdout. A reader that has gone away is no reason to stop a server.
pub(crate) fn say(text: impl fmt::Display) {
    let _ = writeln!(io::stdout(), "{}", printable(text));
}

/// Writes a line to stderr.
pub(crate) fn note(text: impl fmt::Display) {
    let text = printable(crate::telemetry::redaction::redacted(text.to_string()));
    if !crate::telemetry::log::takes(&text) {
        let _ = writeln!(io::stderr(), "{text}");
    }
}

/// The text may quote an OpenAPI document from anywhere.
fn printable(text: impl fmt::Display) -> String {
    text.to_string().replace(|c: char| is_unsafe(c) && c != '\n', " ")
}
