//! An exact amount of one currency.

use std::fmt;
use std::str::FromStr;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Error, ErrorKind, Json};

const DECIMALS: usize = 9;
const NANOS: u64 = 10u64.pow(DECIMALS as u32);
/// With this bound, the sum of two amounts fits the signed integers of a database.
const MAX_NANOS: u64 = 1_000_000_000 * NANOS;

/// An amount of money, to nine decimals. Its text is like `0.05 USD`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Money {
    nanos: u64,
    currency: [u8; 3],
}

impl Money {
    fn new(amount: &str, currency: &str) -> Option<Self> {
        let currency: [u8; 3] = currency.to_ascii_uppercase().as_bytes().try_into().ok()?;
        let (whole, fraction) = amount.split_once('.').unwrap_or((amount, "0"));
        let is_digits =
            |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
        if !is_digits(whole) || !is_digits(fraction) || !currency.iter().all(u8::is_ascii_uppercase)
        {
            return None;
        }
        let nanos = format!("{whole}{fraction:0<DECIMALS$.DECIMALS$}").parse().unwrap_or(u64::MAX);
        Some(Self { nanos: nanos.min(MAX_NANOS), currency })
    }

    /// Its currency's three letters.
    pub fn currency(&self) -> &str {
        str::from_utf8(&self.currency).unwrap_or_default()
    }

    /// Its amount, in billionths.
    pub fn nanos(self) -> u64 {
        self.nanos
    }

    /// An amount of `nanos` billionths in the same currency, and at most a billion whole units.
    pub fn with_nanos(self, nanos: u64) -> Self {
        Self { nanos: nanos.min(MAX_NANOS), ..self }
    }

    fn amount(self) -> String {
        let text = format!("{}.{:0DECIMALS$}", self.nanos / NANOS, self.nanos % NANOS);
        text.trim_end_matches('0').trim_end_matches('.').to_owned()
    }
}

impl fmt::Display for Money {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.amount(), self.currency())
    }
}

impl FromStr for Money {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let money =
            text.trim().split_once(' ').and_then(|(amount, unit)| Self::new(amount, unit.trim()));
        money.ok_or_else(|| {
            Error::new(
                ErrorKind::InvalidParams,
                format!("{text:?} is not an amount like \"0.05 USD\""),
            )
        })
    }
}

#[derive(Serialize, Deserialize)]
struct MoneyFields<A> {
    amount: A,
    currency: String,
}

impl Serialize for Money {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        MoneyFields { amount: self.amount(), currency: self.currency().to_owned() }
            .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Money {
    /// The amount is a decimal string, or a number.
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let MoneyFields::<Json> { amount, currency } = MoneyFields::deserialize(deserializer)?;
        let amount = amount.to::<String>().or_else(|_| amount.to::<f64>().map(|n| n.to_string()));
        let money = amount.ok().and_then(|amount| Self::new(&amount, &currency));
        money.ok_or_else(|| D::Error::custom(r#"expected {"amount": "0.05", "currency": "USD"}"#))
    }
}
