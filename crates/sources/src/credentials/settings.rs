//! What the operator says of a source's credentials: those that all calls share, and each caller's own.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use duta_skills::SourceError;
use duta_trust::wimse::WorkloadProof;
use duta_trust::{CallExpression, CallExpressionExt};
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderName, HeaderValue};

use super::SourceOAuth;

/// One caller's own secrets at a source, like a `callers` table in `duta.toml`.
///
/// They go over the source's own. With none at all, the caller uses the source's.
#[derive(Clone, Default)]
#[must_use]
pub struct CallerCredential {
    pub(super) headers: Vec<(String, String)>,
    pub(super) environment: BTreeMap<String, String>,
}

/// The settings of any source that bear on its credentials.
#[derive(Clone, Default)]
pub(crate) struct CredentialSettings {
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) oauth: Option<SourceOAuth>,
    /// By the caller's name as it was written. If this is set, only these callers may call.
    pub(crate) callers: Option<BTreeMap<String, CallerCredential>>,
    pub(crate) caller_headers: Vec<(String, CallExpression)>,
    /// The files of a workload identity token and of its key.
    pub(crate) workload: Option<([PathBuf; 2], WorkloadProof)>,
    /// Values that are secrets, whatever they look like.
    pub(crate) secrets: Vec<String>,
}

impl CallerCredential {
    /// No secret yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sends this header with each of the caller's calls.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Adds a variable to the environment of each process that does the caller's work.
    pub fn env(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.environment.insert(name.into(), value.into());
        self
    }
}

impl fmt::Debug for CallerCredential {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CallerCredential").finish_non_exhaustive()
    }
}

impl CredentialSettings {
    /// Whether a call's credential depends on who calls.
    pub(crate) fn is_per_caller(&self) -> bool {
        self.callers.is_some()
            || !self.caller_headers.is_empty()
            || self.oauth.as_ref().is_some_and(SourceOAuth::is_per_caller)
    }

    /// Whether any call carries a header, a token or a variable of these settings.
    pub(crate) fn has_any(&self) -> bool {
        self.is_per_caller()
            || self.oauth.is_some()
            || self.workload.is_some()
            || !self.headers.is_empty()
    }

    /// Refuses settings that contradict each other, or that this kind of source has no use for.
    pub(super) fn check(&self, is_command: bool) -> Result<(), SourceError> {
        self.check_spelling()?;
        let mut callers = self.callers.iter().flatten();
        let has_authorization =
            |(name, _): &(String, _)| name.eq_ignore_ascii_case("authorization");
        let has_own_tokens = self.oauth.as_ref().is_some_and(|oauth| !oauth.is_per_caller());
        let reads_call = |it: &CallExpression| it.reads("input") || it.reads("skill");
        let why = match is_command {
            true if self.workload.is_some() => "a workload identity does not apply to a command".to_owned(),
            false if self.workload.as_ref().is_some_and(|(_, proof)| *proof == WorkloadProof::Token)
                && self.header_names().contains(&AUTHORIZATION) =>
            {
                "a workload's proof token takes `Authorization`, so nothing else may; prove it by signature".to_owned()
            }
            true if !self.headers.is_empty()
                || !self.caller_headers.is_empty()
                || self.oauth.is_some() =>
            {
                "headers and `oauth` do not apply to a command".to_owned()
            }
            true if let Some((name, _)) = callers.find(|(_, it)| !it.headers.is_empty()) => {
                format!("the caller `{name}` has `headers`, but a command takes only `env`")
            }
            false if let Some((name, _)) = callers.find(|(_, it)| !it.environment.is_empty()) => {
                format!("the caller `{name}` has `env`, but a source at a URL takes only `headers`")
            }
            _ if has_own_tokens && self.headers.iter().any(has_authorization) => {
                "`oauth` sets `Authorization`; remove that from `headers`".to_owned()
            }
            _ => {
                let Some((name, _)) = self.caller_headers.iter().find(|(_, it)| reads_call(it))
                else {
                    return Ok(());
                };
                let reason = "says who calls, so it may read only `caller` and `actors`";
                return Err(SourceError::Header { caller: None, name: name.clone(), reason });
            }
        };
        Err(SourceError::Setting(why))
    }

    /// A caller whose `Authorization` is misspelt would be sent with the source's own.
    fn check_spelling(&self) -> Result<(), SourceError> {
        let is_misspelt = |name: &str| {
            let distance = strsim::osa_distance(&name.to_lowercase(), AUTHORIZATION.as_str());
            (1..=3).contains(&distance) && !name.contains('-')
        };
        for (caller, credential) in self.callers.iter().flatten() {
            if let Some((name, _)) = credential.headers.iter().find(|(name, _)| is_misspelt(name)) {
                let reason = "is not known; did you mean `Authorization`?";
                return Err(header_error(name, Some(caller), reason));
            }
        }
        Ok(())
    }

    /// The names of the headers that some call may carry, each once and in order.
    pub(crate) fn header_names(&self) -> Vec<HeaderName> {
        let own = self.callers.iter().flatten().flat_map(|(_, caller)| &caller.headers);
        let stated = self.headers.iter().chain(own).map(|(name, _)| name);
        let names = stated.chain(self.caller_headers.iter().map(|(name, _)| name));
        let names = names.filter_map(|name| HeaderName::try_from(name).ok());
        let mut names = Vec::from_iter(names.chain(self.oauth.as_ref().map(|_| AUTHORIZATION)));
        names.sort_by(|one, other| one.as_str().cmp(other.as_str()));
        names.dedup();
        names
    }
}

/// The `headers` of the source, or of this `caller`, marked so that they neither print nor follow a
/// redirect.
pub(super) fn header_map(
    headers: &[(String, String)],
    caller: Option<&str>,
) -> Result<HeaderMap, SourceError> {
    let mut map = HeaderMap::new();
    for (name, value) in headers {
        let mut value = HeaderValue::try_from(value).map_err(|_| {
            header_error(name, caller, "has a line break or another control character in its value")
        })?;
        value.set_sensitive(true);
        map.append(header_name(name, caller)?, value);
    }
    Ok(map)
}

pub(super) fn header_name(name: &str, caller: Option<&str>) -> Result<HeaderName, SourceError> {
    HeaderName::try_from(name)
        .map_err(|_| header_error(name, caller, "has a name that HTTP does not allow"))
}

fn header_error(name: &str, caller: Option<&str>, reason: &'static str) -> SourceError {
    SourceError::Header { caller: caller.map(str::to_owned), name: name.to_owned(), reason }
}
