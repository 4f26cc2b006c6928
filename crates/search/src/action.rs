//! What a skill does to its object, and what a request wants done.

use std::ops::BitOr;

/// A set of the kinds of action. A verb such as "set" may mean several.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Actions(u8);

impl Actions {
    pub(crate) const NONE: Self = Self(0);
    pub(crate) const GET: Self = Self(1);
    pub(crate) const LIST: Self = Self(2);
    pub(crate) const CREATE: Self = Self(4);
    pub(crate) const UPDATE: Self = Self(8);
    pub(crate) const DELETE: Self = Self(16);
    /// Any other change, such as a merge or a payment.
    pub(crate) const PERFORM: Self = Self(32);
    pub(crate) const READ: Self = Self(Self::GET.0 | Self::LIST.0);

    pub(crate) fn overlaps(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    pub(crate) fn only_reads(self) -> bool {
        self != Self::NONE && self.0 & !Self::READ.0 == 0
    }

    pub(crate) fn only_writes(self) -> bool {
        self != Self::NONE && !self.overlaps(Self::READ)
    }

    /// The factor on the score of a skill that does `offered`, for a request that wants `self`.
    pub(crate) fn fit(self, offered: Self) -> f32 {
        match self {
            // A request with no verb is most often the name of something to look at.
            Self::NONE if offered.only_reads() => 1.0,
            Self::NONE if offered == Self::DELETE => 0.65,
            Self::NONE => 0.85,
            _ if self.overlaps(offered) => 1.0,
            _ if self.overlaps(Self::READ) && offered.only_reads() => 0.82,
            _ if self.only_reads() || offered.only_reads() => 0.45,
            _ if self == Self::DELETE || offered == Self::DELETE => 0.5,
            _ => 0.72,
        }
    }
}

impl BitOr for Actions {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}
