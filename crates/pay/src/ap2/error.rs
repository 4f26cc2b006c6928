//! Why a mandate is refused, in the specification's error codes.

#[derive(Clone, Debug, PartialEq)]
pub(super) struct MandateError {
    pub(super) code: &'static str,
    pub(super) why: String,
}

pub(super) type MandateResult<T = ()> = Result<T, MandateError>;

pub(super) const UNRESOLVED: &str = "unresolved_constraint";
pub(super) const NOT_GENUINE: &str = "invalid_credential";
/// The end of the reason why a mandate or a checkout is refused whose time is over.
pub(super) const EXPIRED: &str = "has expired";

impl MandateError {
    /// The mandate is not what it claims to be.
    pub(super) fn credential(why: impl Into<String>) -> Self {
        Self { code: NOT_GENUINE, why: why.into() }
    }

    /// The mandate is genuine, but does not allow this purchase.
    pub(super) fn mandate(why: impl Into<String>) -> Self {
        Self { code: "invalid_mandate", why: why.into() }
    }

    /// It cannot be determined whether the mandate allows this purchase.
    pub(super) fn unresolved(why: impl Into<String>) -> Self {
        Self { code: UNRESOLVED, why: why.into() }
    }
}

pub(super) fn ensure_genuine(holds: bool, why: &str) -> MandateResult {
    holds.then_some(()).ok_or_else(|| MandateError::credential(why))
}

pub(super) fn ensure_allowed(holds: bool, why: &str) -> MandateResult {
    holds.then_some(()).ok_or_else(|| MandateError::mandate(why))
}
