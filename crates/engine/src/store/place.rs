//! Where a link lies in the audit trail.

use duta_types::Timestamp;

use crate::id::{KeyGenerator, STEP, time_of_key};

/// A key like a task's: the time, above the number of the link's chain. It rises along a chain.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place(pub u64);

impl Place {
    /// After every link.
    pub const END: Self = Self(i64::MAX as u64);

    /// Where a link that is made now goes, in a chain whose last is at `last`.
    pub fn next(last: Option<Self>, chain: u16) -> Self {
        Self(KeyGenerator::after(last.map_or(0, |last| last.0)).next(chain))
    }

    /// The first that is not before `time`.
    pub fn at(time: Timestamp) -> Self {
        Self(time.millis().max(0).saturating_mul(1000 * STEP.cast_signed()).cast_unsigned())
    }

    /// When its link was made.
    pub fn time(self) -> Timestamp {
        time_of_key(self.0)
    }

    /// Its link's chain.
    pub fn chain(self) -> u16 {
        (self.0 % STEP) as u16
    }
}
