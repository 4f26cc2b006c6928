//! The result of evaluating one check, and the evidence that goes with it.

/// Fails the check unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($why:tt)+) => {
        if !$condition {
            return Err($crate::result::NotPassed::Fail(format!($($why)+)));
        }
    };
}

/// Skips the check unless the condition holds.
macro_rules! assume {
    ($condition:expr, $($why:tt)+) => {
        if !$condition {
            return Err($crate::result::NotPassed::Skip(format!($($why)+)));
        }
    };
}

/// How many of a document's problems one finding lists.
const MAX_LISTED: usize = 5;

pub(crate) type CheckResult<T = ()> = Result<T, NotPassed>;

#[derive(Clone, Debug)]
pub(crate) enum NotPassed {
    Fail(String),
    Skip(String),
}

impl NotPassed {
    pub(crate) fn why(&self) -> &str {
        let (Self::Fail(why) | Self::Skip(why)) = self;
        why
    }

    /// Turns a failure into a skip, for a check whose prerequisite another check has failed.
    pub(crate) fn into_skip(self) -> Self {
        match self {
            Self::Fail(why) => Self::Skip(format!("an earlier step failed: {why}")),
            skip => skip,
        }
    }
}

pub(crate) fn fail<T>(why: impl Into<String>) -> CheckResult<T> {
    Err(NotPassed::Fail(why.into()))
}

pub(crate) fn skip<T>(why: impl Into<String>) -> CheckResult<T> {
    Err(NotPassed::Skip(why.into()))
}

/// A pass if `result` has a value, and otherwise its failure or skip.
pub(crate) fn without_value<T>(result: &CheckResult<T>) -> CheckResult {
    result.as_ref().map(drop).map_err(NotPassed::clone)
}

/// Passes if there are no `problems`, and otherwise lists the first few.
pub(crate) fn none_of(problems: impl IntoIterator<Item = String>) -> CheckResult {
    let mut problems = problems.into_iter();
    let mut listed: Vec<_> = problems.by_ref().take(MAX_LISTED).collect();
    let more = problems.count();
    listed.extend((more > 0).then(|| format!("and {more} more")));
    if listed.is_empty() { Ok(()) } else { fail(listed.join("; ")) }
}

/// The start of a request and of its reply, to show with a failure.
#[derive(Clone, Debug, Default)]
pub(crate) struct CheckEvidence {
    pub(crate) sent: String,
    pub(crate) seen: String,
}

impl CheckEvidence {
    /// This is several times what is shown, so that a secret is still whole when it is redacted.
    pub(crate) const KEPT_BYTES: usize = 8 << 10;

    pub(crate) fn append_seen(&mut self, bytes: &[u8]) {
        let room = Self::KEPT_BYTES.saturating_sub(self.seen.len());
        if room > 0 && !bytes.is_empty() {
            self.seen.push(' ');
            self.seen.push_str(&String::from_utf8_lossy(&bytes[..bytes.len().min(room)]));
        }
    }
}

/// Quotes a peer's text, clipped to fit in a sentence.
pub(crate) fn quote(text: &str) -> String {
    let start = &text[..text.floor_char_boundary(120)];
    format!("{start:?}{}", if start.len() < text.len() { "…" } else { "" })
}
