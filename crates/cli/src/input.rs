//! What several commands are given: JSON files, times and environment variables.

use std::path::Path;
use std::time::Duration;

use duta_config::read::read_text;
use duta_types::Timestamp;
use serde::de::DeserializeOwned;

pub(crate) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T, String> {
    serde_json::from_str(&read_text(path)?).map_err(|why| format!("{}: {why}", path.display()))
}

/// A moment, as `--since` takes it.
pub(crate) fn time(text: &str) -> Result<Timestamp, &'static str> {
    let age = || humantime::parse_duration(text).map(|age| Timestamp::now().before(age));
    (text
        .parse()
        .or_else(|_| format!("{text}T00:00:00Z").parse())
        .or_else(|_: duta_types::Error| age()))
    .map_err(|_| "write it as 2026-01-31T09:30:00Z, as 2026-01-31, or as an age such as 2h")
}

/// A number of seconds, or a duration with its unit.
pub(crate) fn parse_duration(text: &str) -> Result<Duration, String> {
    let seconds = text.parse().ok().and_then(|number| Duration::try_from_secs_f64(number).ok());
    let duration = seconds.or_else(|| humantime::parse_duration(text).ok());
    duration
        .filter(|duration| !duration.is_zero())
        .ok_or_else(|| format!("{text:?} is not a time above zero, such as 500ms, 30s or 5m"))
}

/// An environment variable. An empty one counts as unset, as it does in OpenTelemetry.
pub(crate) fn variable(name: &str) -> Option<String> {
    let text = std::env::var_os(name)?.to_string_lossy().trim().to_owned();
    (!text.is_empty()).then_some(text)
}
