//! The specification's constraints. One with a type or a field that is not here is unresolved.

use duta_types::Timestamp;
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Number, Value};

use super::chain::{Kind, Link};
use super::checkout::{Checkout, MAX_LINES, decimals, money};
use super::fault::{Fault, Verdict, allowed};
use super::items::{self, Requirement};
use super::quota::{Frequency, Quota};
use super::sd_jwt::{Hash, is_withheld};
use super::{Object, Party};

#[derive(Debug, Deserialize)]
#[serde(tag = "type", deny_unknown_fields)]
pub(super) enum Constraint {
    #[serde(rename = "checkout.allowed_merchants")]
    Merchants { allowed: Disclosed<Party> },
    #[serde(rename = "checkout.line_items")]
    LineItems { items: Vec<Requirement> },
    #[serde(rename = "payment.allowed_payees")]
    Payees { allowed: Disclosed<Party> },
    #[serde(rename = "payment.allowed_payment_instruments")]
    Instruments { allowed: Disclosed<Instrument> },
    #[serde(rename = "payment.allowed_pisps")]
    Pisps { allowed: Disclosed<Pisp> },
    /// In minor units, as its schema has it. The prose's decimals could mean either, so are not read.
    #[serde(rename = "payment.amount_range")]
    Range { currency: String, max: u64, min: Option<u64> },
    /// In major units.
    #[serde(rename = "payment.budget")]
    Budget { currency: String, max: Number },
    #[serde(rename = "payment.agent_recurrence")]
    Recurrence { frequency: Frequency, max_occurrences: Option<u64> },
    #[serde(rename = "payment.execution_date")]
    Window { not_before: Option<Timestamp>, not_after: Option<Timestamp> },
    #[serde(rename = "payment.reference")]
    Reference { conditional_transaction_id: String },
}

/// The elements of a list that are disclosed.
#[derive(Debug)]
pub(super) struct Disclosed<T>(pub(super) Vec<T>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Instrument {
    pub(super) id: String,
    #[serde(rename = "type")]
    pub(super) kind: String,
}

#[derive(Debug, PartialEq, Deserialize)]
pub(super) struct Pisp {
    legal_name: String,
    brand_name: String,
    domain_name: String,
}

/// What a closed Payment Mandate says.
#[derive(Debug, Deserialize)]
pub(super) struct Charge {
    pub(super) transaction_id: String,
    pub(super) payee: Party,
    pub(super) payment_amount: Amount,
    pub(super) payment_instrument: Instrument,
    pisp: Option<Pisp>,
    /// With none, it is at once.
    execution_date: Option<Timestamp>,
}

#[derive(Debug, Deserialize)]
pub(super) struct Amount {
    pub(super) amount: u64,
    pub(super) currency: String,
}

/// What constraints are held against.
pub(super) struct Facts<'a> {
    pub(super) checkout: &'a Checkout,
    pub(super) charge: &'a Charge,
    pub(super) open_checkouts: &'a [Link<'a>],
    pub(super) now: Timestamp,
}

impl Constraint {
    /// Those of an open mandate, each as it can be read.
    pub(super) fn all(content: &Object, kind: Kind) -> Vec<Verdict<Self>> {
        let read = |stated: &Value| {
            let name = stated["type"].as_str().unwrap_or("that is not disclosed");
            let own = Some(stated).filter(|_| name.starts_with(kind.name()));
            let read = own.and_then(|stated| Self::deserialize(stated).ok());
            read.ok_or_else(|| {
                Fault::unresolved(format!("the constraint {name:.80} is not understood"))
            })
        };
        content
            .get("constraints")
            .and_then(Value::as_array)
            .into_iter()
            .flatten()
            .map(read)
            .collect()
    }

    /// Judges what one purchase can show, and adds to `quota` what depends on the others.
    /// `hash` is that of the token that it is in.
    pub(super) fn hold(&self, facts: &Facts<'_>, hash: Hash, quota: &mut Quota) -> Verdict {
        let Facts { checkout, charge, open_checkouts, now } = facts;
        let Amount { amount, currency: paid_in } = &charge.payment_amount;
        match self {
            Self::Merchants { allowed: Disclosed(all) }
            | Self::Payees { allowed: Disclosed(all) } => allowed(
                all.iter().any(|it| it.means(&checkout.merchant)),
                "it does not allow this merchant",
            ),
            Self::LineItems { items } if items.len() > MAX_LINES => {
                Err(Fault::unresolved(format!("it has more than {MAX_LINES} line items")))
            }
            Self::LineItems { items } => allowed(
                items::are_met(items, &checkout.line_items),
                "the cart is not what it allows",
            ),
            Self::Instruments { allowed: Disclosed(all) } => allowed(
                all.contains(&charge.payment_instrument),
                "it does not allow this instrument",
            ),
            Self::Pisps { allowed: Disclosed(all) } => allowed(
                charge.pisp.as_ref().is_some_and(|it| all.contains(it)),
                "it does not allow this PISP",
            ),
            Self::Range { currency, max, min } => {
                let is_within = currency == paid_in && (min.unwrap_or(0)..=*max).contains(amount);
                allowed(is_within, "the amount is outside its range")
            }
            Self::Budget { currency, max } => {
                allowed(currency == paid_in, "its budget is in another currency")?;
                let max = minor(max, currency)
                    .ok_or_else(|| Fault::unresolved("its budget is no exact sum"))?;
                quota.limit_sum(max);
                Ok(())
            }
            Self::Recurrence { frequency, max_occurrences } => {
                quota.recur(*frequency, *max_occurrences);
                Ok(())
            }
            Self::Window { not_before, not_after } => {
                let date = charge.execution_date.unwrap_or(*now);
                let is_within =
                    not_before.is_none_or(|it| it <= date) && not_after.is_none_or(|it| date <= it);
                allowed(is_within, "the date is outside its window")
            }
            Self::Reference { conditional_transaction_id: wanted } => {
                let names =
                    open_checkouts.iter().flat_map(|link| [link.token.text, link.token.jwt]);
                let is_there = names.map(|it| hash.of(it)).any(|it| it == *wanted);
                allowed(is_there, "it is for another open Checkout Mandate")
            }
        }
    }

    pub(super) fn words(&self) -> String {
        fn list<T>(all: &[T], words: impl Fn(&T) -> String, joint: &str) -> String {
            Vec::from_iter(all.iter().map(words)).join(joint)
        }
        match self {
            Self::Merchants { allowed } => {
                format!("buying from {}", list(&allowed.0, Party::words, " or "))
            }
            Self::Payees { allowed } => {
                format!("paying {}", list(&allowed.0, Party::words, " or "))
            }
            Self::LineItems { items } => {
                let choice =
                    |it: &Requirement| list(&it.acceptable_items.0, |it| it.id.clone(), " or ");
                format!(
                    "buying exactly {}",
                    list(items, |it| format!("{} × {}", it.quantity, choice(it)), ", and ")
                )
            }
            Self::Instruments { allowed } => {
                format!("paying with {}", list(&allowed.0, Instrument::words, " or "))
            }
            Self::Pisps { allowed } => {
                format!("paying through {}", list(&allowed.0, |it| it.legal_name.clone(), " or "))
            }
            Self::Range { currency, max, min } => {
                format!(
                    "paying from {} to {} at a time",
                    money(min.unwrap_or(0), currency),
                    money(*max, currency)
                )
            }
            Self::Budget { currency, max } => format!("paying up to {max} {currency} in all"),
            Self::Recurrence { frequency, max_occurrences } => {
                let times =
                    max_occurrences.map(|most| format!(", up to {most} times")).unwrap_or_default();
                format!("paying again {}{times}", frequency.words())
            }
            Self::Window { not_before, not_after } => {
                let bound = |word, time: &Option<Timestamp>| {
                    time.map(|it| format!(" {word} {it}")).unwrap_or_default()
                };
                format!("paying{}{}", bound("from", not_before), bound("until", not_after))
            }
            Self::Reference { .. } => "paying only for such a checkout".to_owned(),
        }
    }
}

impl Instrument {
    pub(super) fn words(&self) -> String {
        format!("the {} {}", self.kind, self.id)
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for Disclosed<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let shown =
            Vec::<Value>::deserialize(deserializer)?.into_iter().filter(|it| !is_withheld(it));
        shown.map(T::deserialize).collect::<Result<_, _>>().map(Self).map_err(D::Error::custom)
    }
}

/// By its digits, with no arithmetic on a float. What is below the minor unit cannot be spent.
fn minor(major: &Number, currency: &str) -> Option<u64> {
    let (text, width) = (major.to_string(), decimals(currency) as usize);
    let (whole, fraction) = text.split_once('.').unwrap_or((&text, ""));
    let is_plain = fraction.bytes().all(|it| it.is_ascii_digit());
    format!("{whole}{fraction:0<width$.width$}").parse().ok().filter(|_| is_plain)
}
