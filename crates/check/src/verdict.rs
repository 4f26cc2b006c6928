//! What one look at an agent comes to.

/// Ends a judgement with a failure, unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($why:tt)+) => {
        if !$condition {
            return Err($crate::verdict::Miss::Fail(format!($($why)+)));
        }
    };
}

/// Ends a judgement with a skip, unless the condition holds.
macro_rules! assume {
    ($condition:expr, $($why:tt)+) => {
        if !$condition {
            return Err($crate::verdict::Miss::Skip(format!($($why)+)));
        }
    };
}

/// How many of a document's faults a finding lists.
const LISTED: usize = 5;

pub(crate) type Verdict<T = ()> = Result<T, Miss>;

#[derive(Clone, Debug)]
pub(crate) enum Miss {
    Fail(String),
    Skip(String),
}

impl Miss {
    pub(crate) fn why(&self) -> &str {
        let (Self::Fail(why) | Self::Skip(why)) = self;
        why
    }

    /// For a check that depends on what another has already failed.
    pub(crate) fn excused(self) -> Self {
        match self {
            Self::Fail(why) => Self::Skip(format!("an earlier step failed: {why}")),
            skip => skip,
        }
    }
}

pub(crate) fn fail<T>(why: impl Into<String>) -> Verdict<T> {
    Err(Miss::Fail(why.into()))
}

pub(crate) fn skip<T>(why: impl Into<String>) -> Verdict<T> {
    Err(Miss::Skip(why.into()))
}

/// A pass if there are no `faults`.
pub(crate) fn none_of(faults: impl IntoIterator<Item = String>) -> Verdict {
    let mut faults = faults.into_iter();
    let mut listed: Vec<_> = faults.by_ref().take(LISTED).collect();
    let more = faults.count();
    listed.extend((more > 0).then(|| format!("and {more} more")));
    if listed.is_empty() { Ok(()) } else { fail(listed.join("; ")) }
}

/// A request and its reply, as far as a person needs them.
#[derive(Clone, Debug, Default)]
pub(crate) struct Evidence {
    pub(crate) sent: String,
    pub(crate) seen: String,
}

impl Evidence {
    /// Several times what is shown, so that a secret is still whole when it is concealed.
    pub(crate) const KEPT_BYTES: usize = 8 << 10;

    pub(crate) fn see(&mut self, bytes: &[u8]) {
        let room = Self::KEPT_BYTES.saturating_sub(self.seen.len());
        if room > 0 && !bytes.is_empty() {
            self.seen.push(' ');
            self.seen.push_str(&String::from_utf8_lossy(&bytes[..bytes.len().min(room)]));
        }
    }
}

/// A peer's text, short enough for a sentence.
pub(crate) fn quote(text: &str) -> String {
    let start = &text[..text.floor_char_boundary(120)];
    format!("{start:?}{}", if start.len() < text.len() { "…" } else { "" })
}
