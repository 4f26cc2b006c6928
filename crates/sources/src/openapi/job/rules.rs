//! What the operator says of one skill's jobs.

use std::time::Duration;

use duta_skills::did_you_mean;
use duta_trust::Expression;

use crate::openapi::SharedApi;

/// How to follow the jobs of an operation, where its API does not say so in HTTP's own terms.
#[derive(Clone, Debug, Default)]
pub struct JobRules {
    /// Where to look, from the first reply.
    pub url: Option<Expression>,
    /// Whether a reply says that the job is done.
    pub done: Option<Expression>,
    /// Whether it says that the job has failed.
    pub failed: Option<Expression>,
    /// The text of a status update.
    pub progress: Option<Expression>,
    /// The result, from the reply that says that the job is done.
    pub result: Option<Expression>,
    /// Where the result is, likewise.
    pub result_url: Option<Expression>,
    /// The id of the operation that cancels the job.
    pub cancel: Option<String>,
    /// Its input, from the first reply.
    pub cancel_input: Option<Expression>,
    /// The time between polls, unless the API names one.
    pub interval: Option<Duration>,
    /// How long the job is followed.
    pub timeout: Option<Duration>,
}

impl JobRules {
    /// Whether a first reply can be a job's without being a 202.
    pub(super) fn apply_to_any_reply(&self) -> bool {
        self.url.is_some() || self.done.is_some() || self.failed.is_some()
    }

    pub(in crate::openapi) fn check(&self, source: &SharedApi) -> Result<(), String> {
        if self.result.is_some() && self.result_url.is_some() {
            return Err("it has both `result` and `result_url`; remove one".to_owned());
        }
        let ids = || source.operations.iter().map(|operation| &*operation.id);
        match &self.cancel {
            None if self.cancel_input.is_some() => Err("`cancel_input` needs `cancel`".to_owned()),
            Some(id) if !ids().any(|known| known == id) => {
                let hint = did_you_mean(id, ids());
                Err(format!("the API has no operation `{id}` to cancel with{hint}"))
            }
            _ => Ok(()),
        }
    }
}
