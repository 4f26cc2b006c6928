//! What an operator's command writes to stdout and stderr.

use std::fmt;
use std::io::{self, Write};
use std::process::ExitCode;

use clap::ValueEnum;

use crate::error::CommandError;
use crate::terminal::is_unsafe;

/// The value of `--output`.
#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub(crate) enum Format {
    #[default]
    Text,
    Json,
}

/// Prints the error, if there is one, and returns the exit code.
pub(crate) fn exit(outcome: Result<(), CommandError>) -> ExitCode {
    let Err(CommandError { text, exit_code }) = outcome else { return ExitCode::SUCCESS };
    note(format_args!("error: {text}"));
    exit_code.into()
}

/// Writes a line to stdout. A reader that has gone away is no reason to stop a server.
pub(crate) fn say(text: impl fmt::Display) {
    let _ = writeln!(io::stdout(), "{}", printable(text));
}

/// Writes a line to stderr.
pub(crate) fn note(text: impl fmt::Display) {
    let text = printable(duta::redact(text.to_string()));
    if !crate::log::write_if_json(&text) {
        let _ = writeln!(io::stderr(), "{text}");
    }
}

/// The text may quote an OpenAPI document from anywhere.
fn printable(text: impl fmt::Display) -> String {
    text.to_string().replace(|c: char| is_unsafe(c) && c != '\n', " ")
}

/// A number with its noun, such as "1 task" or "2 tasks".
pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
