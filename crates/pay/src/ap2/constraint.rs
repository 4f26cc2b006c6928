//! The specification's constraints. A constraint with any other type or field is unresolved.

use duta_types::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Number, Value};

use super::chain::{ChainLink, MandateKind};
use super::checkout::{Checkout, MAX_LINES, decimals, money};
use super::error::{MandateError, MandateResult, ensure_allowed};
use super::items::{self, Requirement};
use super::quota::{Frequency, MandateQuota};
use super::sd_jwt::{Disclosed, SdHash};
use super::{ClaimMap, Party};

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
    /// The bounds are in minor units, as the specification's schema has them. Its prose shows
    /// decimals, which could mean either unit and so are not accepted.
    #[serde(rename = "payment.amount_range")]
    Range { currency: String, max: u64, min: Option<u64> },
    /// The bound is in major units.
    #[serde(rename = "payment.budget")]
    Budget { currency: String, max: Number },
    #[serde(rename = "payment.agent_recurrence")]
    Recurrence { frequency: Frequency, max_occurrences: Option<u64> },
    #[serde(rename = "payment.execution_date")]
    Window { not_before: Option<Timestamp>, not_after: Option<Timestamp> },
    #[serde(rename = "payment.reference")]
    Reference { conditional_transaction_id: String },
}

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
pub(super) struct ClosedPayment {
    pub(super) transaction_id: String,
    pub(super) payee: Party,
    pub(super) payment_amount: PaymentAmount,
    pub(super) payment_instrument: Instrument,
    pisp: Option<Pisp>,
    /// Without a date, the payment is made at once.
    execution_date: Option<Timestamp>,
}

#[derive(Debug, Deserialize)]
pub(super) struct PaymentAmount {
    pub(super) amount: u64,
    pub(super) currency: String,
}

/// The facts that constraints are checked against.
pub(super) struct PurchaseFacts<'a> {
    pub(super) checkout: &'a Checkout,
    pub(super) charge: &'a ClosedPayment,
    pub(super) open_checkouts: &'a [ChainLink<'a>],
    pub(super) now: Timestamp,
}

impl Constraint {
    /// Reads each constraint of an open mandate. A constraint that cannot be read gives an error in
    /// its place.
    pub(super) fn all(content: &ClaimMap, kind: MandateKind) -> Vec<MandateResult<Self>> {
        let read = |stated: &Value| {
            let name = stated["type"].as_str().unwrap_or("that is not disclosed");
            let own = Some(stated).filter(|_| name.starts_with(kind.name()));
            let read = own.and_then(|stated| Self::deserialize(stated).ok());
            read.ok_or_else(|| {
                MandateError::unresolved(format!("the constraint {name:.80} is not understood"))
            })
        };
        let stated = content.get("constraints").and_then(Value::as_array);
        stated.into_iter().flatten().map(read).collect()
    }

    /// Checks what can be told from this purchase alone, and adds to `quota` the limits that span
    /// purchases. `hash` is the hash function of the constraint's token.
    pub(super) fn check(
        &self,
        facts: &PurchaseFacts<'_>,
        hash: SdHash,
        quota: &mut MandateQuota,
    ) -> MandateResult {
        let PurchaseFacts { checkout, charge, open_checkouts, now } = facts;
        let PaymentAmount { amount, currency: paid_in } = &charge.payment_amount;
        match self {
            Self::Merchants { allowed: Disclosed(all) }
            | Self::Payees { allowed: Disclosed(all) } => ensure_allowed(
                all.iter().any(|it| it.identifies(&checkout.merchant)),
                "it does not allow this merchant",
            ),
            Self::LineItems { items } if items.len() > MAX_LINES => {
                Err(MandateError::unresolved(format!("it has more than {MAX_LINES} line items")))
            }
            Self::LineItems { items } => ensure_allowed(
                items::are_met(items, &checkout.line_items),
                "the cart is not what it allows",
            ),
            Self::Instruments { allowed: Disclosed(all) } => ensure_allowed(
                all.contains(&charge.payment_instrument),
                "it does not allow this instrument",
            ),
            Self::Pisps { allowed: Disclosed(all) } => ensure_allowed(
                charge.pisp.as_ref().is_some_and(|it| all.contains(it)),
                "it does not allow this PISP",
            ),
            Self::Range { currency, max, min } => {
                let is_within = currency == paid_in && (min.unwrap_or(0)..=*max).contains(amount);
                ensure_allowed(is_within, "the amount is outside its range")
            }
            Self::Budget { currency, max } => {
                ensure_allowed(currency == paid_in, "its budget is in another currency")?;
                let max = minor(max, currency)
                    .ok_or_else(|| MandateError::unresolved("its budget is no exact sum"))?;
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
                ensure_allowed(is_within, "the date is outside its window")
            }
            Self::Reference { conditional_transaction_id: wanted } => {
                let names =
                    open_checkouts.iter().flat_map(|link| [link.token.text, link.token.jwt]);
                let is_there = names.map(|it| hash.of(it)).any(|it| it == *wanted);
                ensure_allowed(is_there, "it is for another open Checkout Mandate")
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
                let items = list(items, |it| format!("{} × {}", it.quantity, choice(it)), ", and ");
                format!("buying exactly {items}")
            }
            Self::Instruments { allowed } => {
                format!("paying with {}", list(&allowed.0, Instrument::words, " or "))
            }
            Self::Pisps { allowed } => {
                format!("paying through {}", list(&allowed.0, |it| it.legal_name.clone(), " or "))
            }
            Self::Range { currency, max, min } => {
                let (min, max) = (money(min.unwrap_or(0), currency), money(*max, currency));
                format!("paying from {min} to {max} at a time")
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

/// Converts to minor units by the number's digits, with no floating-point arithmetic. A fraction of
/// the minor unit is dropped.
fn minor(major: &Number, currency: &str) -> Option<u64> {
    let (text, width) = (major.to_string(), decimals(currency) as usize);
    let (whole, fraction) = text.split_once('.').unwrap_or((&text, ""));
    let is_plain = fraction.bytes().all(|it| it.is_ascii_digit());
    format!("{whole}{fraction:0<width$.width$}").parse().ok().filter(|_| is_plain)
}
