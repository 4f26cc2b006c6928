//! A source of the file, as it is served.

use std::sync::Arc;

use duta_openapi::DocumentWatch;
use duta_skills::redaction;

use super::version::SourceVersion;
use crate::last_good::DocumentKey;

#[derive(Clone)]
pub(crate) struct ServedSource {
    /// What the form that is served was made from.
    pub(super) version: SourceVersion,
    /// Whether there is such a form. If not, the source has no skills.
    pub(super) has_form: bool,
    /// Names the copy of the document that is served.
    pub(crate) copy: Option<DocumentKey>,
    /// The watch of the last try to read its document, if it has one.
    pub(crate) watch: Option<Arc<DocumentWatch>>,
    /// Set while the form that the file asks for cannot be served.
    pub(crate) failure: Option<LoadFailure>,
    /// Why an MCP server or an upstream gave no answer when it was loaded, if it gave none.
    pub(super) unanswered: Option<String>,
}

#[derive(Clone)]
pub(crate) struct LoadFailure {
    wanted: SourceVersion,
    pub(super) why: String,
}

impl ServedSource {
    pub(super) fn new(version: SourceVersion) -> Self {
        Self { version, has_form: true, copy: None, watch: None, failure: None, unanswered: None }
    }

    /// The version that the file asks for.
    pub(super) fn wanted(&self) -> &SourceVersion {
        self.failure.as_ref().map_or(&self.version, |failure| &failure.wanted)
    }

    /// Whether serving this in place of `new` would let nobody do more than the file says.
    pub(super) fn may_stand_in_for(&self, new: &Self) -> bool {
        self.has_form && self.version.has_same_access(&new.version)
    }

    /// This source, in place of `new`, which has failed for this reason.
    pub(super) fn standing_in_for(&self, new: &Self, why: &str) -> Self {
        let failure = LoadFailure { wanted: new.version.clone(), why: why.to_owned() };
        Self { failure: Some(failure), ..self.clone() }
    }

    /// What the operator is told of a source that has failed to load, or `is_pending` its first answer.
    pub(super) fn failure_text(&self, is_pending: bool) -> Option<String> {
        let Some(LoadFailure { why, .. }) = &self.failure else {
            return Some(format!(
                "has not answered: {}",
                self.unanswered.as_ref().filter(|_| is_pending)?
            ));
        };
        let served = if self.has_form {
            "its last good form is served"
        } else {
            "it has no skills until it does"
        };
        Some(format!("did not load, so {served}: {why}"))
    }

    /// Why the form that is served may not be the source's latest.
    pub(super) fn problem(&self, is_pending: bool) -> Option<String> {
        let unchecked = || {
            Some(format!(
                "may have a newer document, which cannot be read: {}",
                self.watch.as_ref()?.failure()?
            ))
        };
        self.failure_text(is_pending)
            .or_else(unchecked)
            .map(|problem| redaction::redact(format!("It {problem}")))
    }

    /// Removes the `callers` that `is_listed` is not true of, and returns them.
    pub(crate) fn take_callers(&mut self, is_listed: impl Fn(&str) -> bool) -> Vec<String> {
        let gone = self.version.take_callers(&is_listed);
        self.failure.iter_mut().for_each(|failure| drop(failure.wanted.take_callers(&is_listed)));
        gone
    }
}
