//! Money and measures.

use std::fmt;

use serde::{Deserialize, Serialize, Serializer};

/// An amount in cents, which is written in dollars.
#[derive(Clone, Copy)]
pub(super) struct Usd(pub(super) u64);

impl Usd {
    pub(super) fn times(self, factor: f64) -> Self {
        Self((self.0 as f64 * factor).round() as u64)
    }

    /// Rounded half up, to the cent.
    pub(super) fn percent(self, rate: u64) -> Self {
        Self((self.0 * rate + 50) / 100)
    }
}

impl std::ops::Add for Usd {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }
}

impl Serialize for Usd {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Plain(self.0 as f64 / 100.0).serialize(serializer)
    }
}

impl fmt::Display for Usd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "${}.{:02}", self.0 / 100, self.0 % 100)
    }
}

/// A number that is not negative, written as people do: `2`, not `2.0`.
pub(super) struct Plain(pub(super) f64);

impl Serialize for Plain {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.0.fract() == 0.0 {
            serializer.serialize_u64(self.0 as u64)
        } else {
            serializer.serialize_f64(self.0)
        }
    }
}

/// A number above zero, and at most `MAX`.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "f64")]
pub(super) struct UpTo<const MAX: u32>(pub(super) f64);

pub(super) type Kilograms = UpTo<1000>;
pub(super) type Centimetres = UpTo<600>;

impl<const MAX: u32> TryFrom<f64> for UpTo<MAX> {
    type Error = String;

    fn try_from(number: f64) -> Result<Self, String> {
        if number > 0.0 && number <= MAX.into() {
            return Ok(Self(number));
        }
        Err(format!("must be above 0 and at most {MAX}"))
    }
}
