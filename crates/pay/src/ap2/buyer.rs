//! Signs mandates: open mandates as a user, and closed mandates as the user or as the user's agent.

use std::fmt::Display;
use std::time::Duration;

use duta_trust::{Es256Key, Es256KeyExt, Jwk, JwkExt};
use duta_types::{JsonExt, Message, Task, Timestamp};
use serde::Deserialize;
use serde_json::{Value, json};

use super::chain::{self, CLOSING_TYPES, ChainLink, MandateKind, holder_key};
use super::checkout::{Checkout, is_currency};
use super::constraint::{ClosedPayment, Constraint, Instrument, PurchaseFacts};
use super::error::UNRESOLVED;
use super::sd_jwt::{SdHash, SdJwt, conceal, decode};
use super::verify::{SignedCheckout, check_constraints};
use super::{CHECKOUT, Mandates, Party, ucp};
use crate::PayError;

const ROOT_TYPE: &str = "dc+sd-jwt";
/// The constraints whose entries are disclosed selectively, so that a merchant sees only the entry
/// in use.
const PRIVATE_LISTS: [&str; 2] = ["payment.allowed_payees", "payment.allowed_payment_instruments"];

/// What a user allows. As JSON, it has the lists `checkout` and `payment`, of constraints as the
/// specification writes them.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Constraints {
    checkout: Vec<Value>,
    #[serde(default)]
    payment: Vec<Value>,
}

/// A checkout that a merchant has signed, and wants mandates for.
#[derive(Clone, Debug)]
pub struct Offer {
    pub(super) signed: SignedCheckout,
    pub(super) merchant_key: Jwk,
}

impl Constraints {
    /// Signs the open mandates by which `user` lets the holder of the key `agent` buy, for
    /// `lifetime`.
    pub fn sign(
        &self,
        user: &Es256Key,
        agent: &Jwk,
        lifetime: Duration,
    ) -> Result<Mandates, PayError> {
        let now = Timestamp::now();
        let open = |kind: MandateKind, constraints: &[Value], disclosures| {
            let (iat, exp) = (seconds(now), seconds(now.after(lifetime)));
            let cnf = json!({ "jwk": agent.bare() });
            let content = json!({ "vct": kind.vct(true), "constraints": constraints, "cnf": cnf, "iat": iat, "exp": exp });
            issue(user, ROOT_TYPE, json!({}), content, disclosures)
        };
        self.words()?;
        let checkout = open(MandateKind::Checkout, &self.checkout, Vec::new());
        let (mut constraints, mut disclosures) = (self.payment.clone(), Vec::new());
        let is_private = |list: &&mut Value| PRIVATE_LISTS.iter().any(|name| list["type"] == *name);
        for list in constraints.iter_mut().filter(is_private) {
            disclosures.extend(list["allowed"].as_array_mut().into_iter().flatten().map(conceal));
        }
        let reference = SdHash::Sha256.of(&checkout);
        constraints
            .push(json!({ "type": "payment.reference", "conditional_transaction_id": reference }));
        Ok(Mandates { checkout, payment: open(MandateKind::Payment, &constraints, disclosures) })
    }

    /// Describes each constraint for a person. A type that the specification does not define is
    /// accepted.
    pub fn words(&self) -> Result<Vec<String>, PayError> {
        if !self.checkout.iter().any(|it| it["type"] == "checkout.line_items") {
            return Err(PayError::new("`checkout` must have a constraint `checkout.line_items`"));
        }
        let words = |(kind, stated): (MandateKind, &Value)| {
            let name = stated["type"].as_str();
            let name = name.ok_or_else(|| PayError::new("a constraint has no `type`"))?;
            let wrong = |why: &dyn Display| PayError::new(format!("{name}: {why}"));
            if stated["currency"].as_str().is_some_and(|code| !is_currency(code)) {
                return Err(wrong(&"a currency is three capitals, like USD"));
            }
            match (name.split('.').next(), Constraint::deserialize(stated)) {
                (Some(group), Ok(known)) if group == kind.name() => Ok(known.words()),
                (_, Ok(_)) => Err(PayError::new(format!("{name} is in the wrong list"))),
                (Some("checkout" | "payment"), Err(why)) => Err(wrong(&why)),
                _ => Ok(format!("only what {name} allows")),
            }
        };
        let checkout = self.checkout.iter().map(|it| (MandateKind::Checkout, it));
        let payment = self.payment.iter().map(|it| (MandateKind::Payment, it));
        checkout.chain(payment).map(words).collect()
    }
}

impl Offer {
    /// The offer with which `task` is waiting, or the signed UCP checkout that is its result.
    pub fn of(task: &Task) -> Result<Self, PayError> {
        let parts = task.status.message.iter().flat_map(|message| &message.parts);
        let parts = parts.chain(task.artifacts.iter().flat_map(|artifact| &artifact.parts));
        let mut data = parts.filter_map(|part| part.as_data()?.to_tree().ok());
        let offer = data
            .find_map(|mut it| it.get_mut(CHECKOUT).map(Value::take).or_else(|| ucp::offer_in(it)));
        let offer = offer.ok_or_else(|| {
            let text = task.status.message.as_ref().map(Message::text).unwrap_or_default();
            let state = task.status.state.name();
            PayError::new(format!("the task has no checkout; it is in {state}: {text:.300}"))
        })?;
        let read = || {
            let merchant_key = Jwk::deserialize(&offer["merchant_key"]).ok()?;
            let signed =
                SignedCheckout::read(offer["checkout_jwt"].as_str()?, Some(&merchant_key))?;
            Some(Self { signed, merchant_key })
        };
        read().ok_or_else(|| {
            PayError::new("the checkout is malformed, or not signed by the key that it names")
        })
    }

    /// The thumbprint of the key that signed the offer. The merchant's card has it as `keyId`.
    pub fn merchant_key(&self) -> String {
        self.merchant_key.thumbprint()
    }

    /// What is bought, from whom and for how much.
    pub fn words(&self) -> String {
        self.signed.checkout.words()
    }

    /// The closed mandates of a user who is present, and pays with the instrument of this type and id.
    pub fn approve(&self, user: &Es256Key, instrument: (&str, &str)) -> Mandates {
        let [checkout, payment] =
            self.contents(instrument).map(|it| issue(user, ROOT_TYPE, json!({}), it, Vec::new()));
        Mandates { checkout, payment }
    }

    /// Closes the `open` mandates for this offer, unless one of their constraints rules it out. The
    /// merchant, and not this function, counts budget and recurrence.
    pub fn close(
        &self,
        open: &Mandates,
        agent: &Es256Key,
        instrument: (&str, &str),
    ) -> Result<Mandates, PayError> {
        let SignedCheckout { checkout, .. } = &self.signed;
        let [for_checkout, mut for_payment] = self.contents(instrument);
        let unfit = |why: &str| PayError::new(format!("the open mandates cannot be used: {why}"));
        let open_checkout = last_link(&open.checkout, MandateKind::Checkout);
        let open_payment = last_link(&open.payment, MandateKind::Payment);
        let Some((open_checkout, open_payment)) = open_checkout.zip(open_payment) else {
            return Err(unfit("they are not a Checkout and a Payment Mandate"));
        };
        for link in [&open_checkout, &open_payment] {
            if holder_key(&link.content).is_none_or(|key| key.bare() != agent.public().bare()) {
                return Err(unfit("they name another agent's key"));
            }
            if link.expiry().is_some_and(|it| it <= Timestamp::now()) {
                return Err(unfit("they have expired"));
            }
        }
        for preset in ["pisp", "execution_date", "risk_data"] {
            if let Some(value) = open_payment.content.get(preset) {
                for_payment[preset] = value.clone();
            }
        }
        let charge =
            ClosedPayment::deserialize(&for_payment).map_err(|why| unfit(&why.to_string()))?;
        let (open_checkouts, now) = (&[open_checkout], Timestamp::now());
        let facts = PurchaseFacts { checkout, charge: &charge, open_checkouts, now };
        if let Err(error) = check_constraints(&facts, &[open_payment])
            && error.code != UNRESOLVED
        {
            return Err(PayError::new(error.why));
        }
        Ok(Mandates {
            // This mandate is not redacted, since the Payment Mandate holds the hash of the whole
            // of it.
            checkout: extend(&open.checkout, agent, checkout, for_checkout),
            payment: extend(&redact(&open.payment, &charge), agent, checkout, for_payment),
        })
    }

    pub(super) fn contents(&self, (kind, id): (&str, &str)) -> [Value; 2] {
        let SignedCheckout { jwt, checkout } = &self.signed;
        let (hash, iat) = (SdHash::Sha256.of(jwt), seconds(Timestamp::now()));
        [
            json!({ "vct": MandateKind::Checkout.vct(false), "checkout_jwt": jwt, "checkout_hash": hash, "iat": iat }),
            json!({
                "vct": MandateKind::Payment.vct(false),
                "transaction_id": hash,
                "payee": checkout.merchant,
                "payment_amount": { "amount": checkout.total(), "currency": checkout.currency },
                "payment_instrument": { "id": id, "type": kind },
                "iat": iat,
            }),
        ]
    }
}

pub(super) fn issue(
    key: &Es256Key,
    kind: &str,
    mut claims: Value,
    mut content: Value,
    mut disclosures: Vec<String>,
) -> String {
    disclosures.push(conceal(&mut content));
    (claims["delegate_payload"], claims["_sd_alg"]) = (json!([content]), json!("sha-256"));
    format!("{}~{}~", key.sign(kind, &claims), disclosures.join("~"))
}

fn extend(chain: &str, agent: &Es256Key, checkout: &Checkout, content: Value) -> String {
    let (iat, sd_hash) = (seconds(Timestamp::now()), super::receipt::reference(chain));
    let claims = json!({ "iat": iat, "aud": checkout.merchant.id(), "nonce": checkout.id, "sd_hash": sd_hash });
    format!("{chain}~{}", issue(agent, CLOSING_TYPES[0], claims, content, Vec::new()))
}

pub(super) fn last_link(chain: &str, kind: MandateKind) -> Option<ChainLink<'_>> {
    let token = SdJwt::parse(chain::pieces(chain).last().unwrap_or_default()).ok()?;
    chain::content(&token, kind).ok()?.map(|content| ChainLink { token, content })
}

/// Leaves out of a chain's last token the payees and instruments that `charge` does not use.
fn redact(chain: &str, charge: &ClosedPayment) -> String {
    let last = chain::pieces(chain).last().unwrap_or_default();
    let is_needless = |piece: &str| match decode(piece).as_deref() {
        Some([_, entry]) if entry.get("name").is_some() => {
            Party::deserialize(entry).is_ok_and(|it| !it.identifies(&charge.payee))
        }
        Some([_, entry]) => {
            Instrument::deserialize(entry).is_ok_and(|it| it != charge.payment_instrument)
        }
        _ => false,
    };
    let stored = last.split_terminator('~').filter(|piece| !is_needless(piece));
    stored.fold(chain[..chain.len() - last.len()].to_owned(), |chain, piece| chain + piece + "~")
}

fn seconds(time: Timestamp) -> i64 {
    time.millis() / 1000
}
