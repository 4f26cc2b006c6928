//! A skill's `job` table.

use duta_sources::openapi::JobRules;
use duta_trust::Expression;
use schemars::JsonSchema;
use serde::Deserialize;

use super::values::{Parsed, TimeSpan};

/// The rules are CEL, over a reply's `status`, `headers` and `body`, and the call's `input`.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct JobTable {
    /// Where to look, from the first reply: a URL, or a path of the API. By default its `Location`.
    url: Option<Parsed<Expression>>,
    /// Whether a reply says that the job is done.
    done: Option<Parsed<Expression>>,
    /// Whether a reply says that the job has failed.
    failed: Option<Parsed<Expression>>,
    /// The text of a status update.
    progress: Option<Parsed<Expression>>,
    /// The result, from the reply that says that the job is done. By default that whole reply.
    result: Option<Parsed<Expression>>,
    /// Where to read the result, from that same reply.
    result_url: Option<Parsed<Expression>>,
    /// The id of the operation that cancels the job, which need not be published.
    cancel: Option<String>,
    /// That operation's input, from the first reply. By default its fields are found by name.
    cancel_input: Option<Parsed<Expression>>,
    /// The time between polls, where the API sends no `Retry-After`. By default it grows to 30 s.
    interval: Option<TimeSpan>,
    /// How long the job is followed. By default `limits.job_timeout`.
    timeout: Option<TimeSpan>,
}

impl JobTable {
    pub(crate) fn rules(&self) -> JobRules {
        let rule = |rule: &Option<Parsed<Expression>>| rule.clone().map(|rule| rule.0);
        JobRules {
            url: rule(&self.url),
            done: rule(&self.done),
            failed: rule(&self.failed),
            progress: rule(&self.progress),
            result: rule(&self.result),
            result_url: rule(&self.result_url),
            cancel: self.cancel.clone(),
            cancel_input: rule(&self.cancel_input),
            interval: self.interval.as_ref().map(|time| time.0),
            timeout: self.timeout.as_ref().map(|time| time.0),
        }
    }
}
