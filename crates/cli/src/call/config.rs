//! `duta config show`.

use serde::Serialize;

use super::console::{Console, OutputFormat};
use super::environment::{OptionSources, OptionValue};
use super::failure::ClientFailure;
use super::options::ClientFlags;
use super::text::{TextWriter, without_password};

const REDACTED: &str = "[redacted]";

#[derive(clap::Subcommand)]
pub(crate) enum ConfigCommand {
    /// Show each setting in force and where it comes from, without credentials
    Show(ClientFlags),
}

#[derive(Serialize)]
struct Setting {
    name: &'static str,
    value: Option<String>,
    source: String,
}

impl ConfigCommand {
    pub(super) fn options(&self) -> &ClientFlags {
        let Self::Show(options) = self;
        options
    }

    /// Shows each value as it was given, without parsing it, so that a wrong one can be traced too.
    pub(super) fn run(&self, console: &Console) -> Result<(), ClientFailure> {
        let sources = OptionSources::load(self.options())?;
        sources.warn(console);
        sources.format(self.options())?;
        let settings = self.options().table().map(|(name, flags, default)| {
            let given = sources.all(name, flags);
            let values: Vec<_> = given.iter().map(|given| shown(name, given)).collect();
            match given.first() {
                Some(first) => {
                    Setting { name, value: Some(values.join(", ")), source: origin(first) }
                }
                None => Setting { name, value: default.map(Into::into), source: "default".into() },
            }
        });
        if console.format() == OutputFormat::Json {
            return Ok(console.json(&serde_json::json!({ "settings": &settings[..] }))?);
        }
        let mut page = TextWriter::default();
        for Setting { name, value, source } in settings {
            page.field(name, format_args!("{} ({source})", value.as_deref().unwrap_or("unset")))?;
        }
        Ok(())
    }
}

fn origin(OptionValue { source, .. }: &OptionValue) -> String {
    match source.split_once(" in ") {
        Some((_, file)) => format!("file {file}"),
        None if source.starts_with("--") => format!("flag {source}"),
        None => format!("environment {source}"),
    }
}

fn shown(name: &str, OptionValue { text, .. }: &OptionValue) -> String {
    match (name, text.split_once(':')) {
        ("svc-param", Some((name, _))) if name.to_lowercase().starts_with("a2a-") => text.clone(),
        ("svc-param", Some((name, _))) => format!("{name}:{REDACTED}"),
        ("bearer" | "api-key" | "svc-param", _) => REDACTED.to_owned(),
        ("agent-card", _) => match without_password(text).split_once('?') {
            Some((place, _)) => format!("{place}?{REDACTED}"),
            None => without_password(text),
        },
        _ => text.clone(),
    }
}
