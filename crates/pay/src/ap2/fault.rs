//! Why a mandate is turned down, in the specification's codes.

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Fault {
    pub(super) code: &'static str,
    pub(super) why: String,
}

pub(super) type Verdict<T = ()> = Result<T, Fault>;

pub(super) const UNRESOLVED: &str = "unresolved_constraint";

impl Fault {
    /// It is not what it claims to be.
    pub(super) fn credential(why: impl Into<String>) -> Self {
        Self { code: "invalid_credential", why: why.into() }
    }

    /// It is genuine, and does not allow this.
    pub(super) fn mandate(why: impl Into<String>) -> Self {
        Self { code: "invalid_mandate", why: why.into() }
    }

    /// Whether it allows this cannot be told.
    pub(super) fn unresolved(why: impl Into<String>) -> Self {
        Self { code: UNRESOLVED, why: why.into() }
    }
}

pub(super) fn genuine(holds: bool, why: &str) -> Verdict {
    holds.then_some(()).ok_or_else(|| Fault::credential(why))
}

pub(super) fn allowed(holds: bool, why: &str) -> Verdict {
    holds.then_some(()).ok_or_else(|| Fault::mandate(why))
}
