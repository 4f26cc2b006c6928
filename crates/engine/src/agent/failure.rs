//! The error that fails a task.

use std::borrow::Cow;
use std::error::Error;
use std::fmt;

/// What a caller is told of an error that was not written for it.
pub(crate) const INTERNAL_ERROR: &str = "The agent failed with an internal error.";

/// Why a task failed.
///
/// A string converts to a failure whose reason the caller reads. Any other error that is `Send` and
/// `Sync` converts too, so `?` works on it. Its text may hold paths, addresses or queries, so the text
/// goes to the operator's log, and the caller is told only that there was an internal error.
///
/// ```
/// # use duta_engine::Failure;
/// fn rate(zone: &str) -> Result<f64, Failure> {
///     let rates = std::fs::read_to_string("rates.txt")?; // Logged.
///     let rate = rates.lines().find_map(|line| line.strip_prefix(zone));
///     Ok(rate.ok_or("There is no such zone.")?.trim().parse()?) // The string is shown.
/// }
/// ```
///
/// `Failure` does not itself implement [`Error`], since Rust would not allow that conversion if it did.
#[derive(Clone, Debug)]
pub struct Failure {
    pub(crate) reason: String,
    /// The converted error and its sources, for the log only.
    pub(crate) cause: Option<String>,
    pub(crate) is_in_doubt: bool,
    pub(crate) had_no_effect: bool,
}

impl Failure {
    /// A failure whose reason is shown to the caller.
    pub fn new(reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), cause: None, is_in_doubt: false, had_no_effect: false }
    }

    /// Says whether the work may have had its effects all the same, as after a reply that was lost.
    /// An agent that wraps this one then treats the outcome as unknown. A failure that was converted
    /// from an error starts out in doubt, as a panic does.
    pub fn in_doubt(self, is_in_doubt: bool) -> Self {
        Self { is_in_doubt, ..self }
    }

    /// Says whether the task has surely had no effect, as when its request was never sent. The
    /// message that started the task then runs again if it is sent again.
    pub fn without_effect(self, had_no_effect: bool) -> Self {
        // A converted error is in doubt only because nothing better was known.
        let is_in_doubt = self.is_in_doubt && !(had_no_effect && self.cause.is_some());
        Self { had_no_effect, is_in_doubt, ..self }
    }

    pub(crate) fn log_cause(&self) {
        if let Some(cause) = &self.cause {
            tracing::error!(?cause, "an agent returned an error");
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.reason)
    }
}

// Coherence forbids separate impls for strings beside one for every error, so this one takes both.
// `typeid` is used because `TypeId::of` would refuse a borrowed `&str`.
impl<'a, E: Into<Box<dyn Error + Send + Sync + 'a>>> From<E> for Failure {
    fn from(error: E) -> Self {
        let strings = [typeid::of::<&str>(), typeid::of::<String>(), typeid::of::<Cow<'_, str>>()];
        let error = error.into();
        let mut text = error.to_string();
        if strings.contains(&typeid::of::<E>()) {
            return Self::new(text);
        }
        for source in std::iter::successors(error.source(), |&error| error.source()) {
            text = format!("{text}: {source}");
        }
        Self { cause: Some(text), is_in_doubt: true, ..Self::new(INTERNAL_ERROR) }
    }
}

/// Lets `?` return a failure from a function such as `main`.
impl From<Failure> for Box<dyn Error> {
    fn from(failure: Failure) -> Self {
        failure.cause.unwrap_or(failure.reason).into()
    }
}

#[cfg(test)]
mod tests {
    use std::io;

    use super::*;

    #[derive(Debug, thiserror::Error)]
    #[error("cannot read the rates")]
    struct RatesError(#[source] io::Error);

    fn failure_of(work: impl FnOnce() -> Result<(), Failure>) -> Failure {
        work().unwrap_err()
    }

    #[test]
    fn a_string_is_the_reason_that_the_caller_reads() {
        let owned = String::from("No such zone.");
        for failure in [
            failure_of(|| Err("No such zone.")?),
            failure_of(|| Err(owned.as_str())?),
            failure_of(|| Err(owned.clone())?),
            failure_of(|| Err(Cow::from(&owned))?),
            "No such zone.".into(),
        ] {
            assert_eq!(failure.to_string(), owned);
            assert_eq!((failure.cause, failure.is_in_doubt), (None, false));
        }
    }

    #[test]
    fn any_other_error_is_kept_for_the_log_with_its_sources() {
        let boxed = Box::<dyn Error + Send + Sync>::from("/srv/rates");
        let nested = RatesError(io::Error::other("/srv/rates"));
        for (failure, cause) in [
            (failure_of(|| Err(io::Error::other("/srv/rates"))?), "/srv/rates"),
            (failure_of(|| Err(boxed)?), "/srv/rates"),
            (failure_of(|| Err(nested)?), "cannot read the rates: /srv/rates"),
        ] {
            assert_eq!(failure.to_string(), INTERNAL_ERROR);
            assert_eq!((failure.cause.as_deref(), failure.is_in_doubt), (Some(cause), true));
            assert!(!failure.without_effect(true).is_in_doubt);
        }
    }
}
