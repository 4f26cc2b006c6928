//! AP2 mandates for a checkout that a merchant's own UCP service keeps.
//!
//! UCP signs a checkout with a detached JWS over its canonical form. With its payload put back, that
//! JWS is the `checkout_jwt` which mandates are bound to.

use std::collections::BTreeSet;

use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use duta_engine::{DocumentStore, Turn, state_key};
use duta_trust::{Es256KeyExt, Jws};
use duta_types::Timestamp;
use duta_ucp::CHECKOUT_KEY;
use serde_json::{Map, Value, json};

use super::buyer::last_link;
use super::chain::{MAX_BYTES, MandateKind};
use super::error::{EXPIRED, MandateError, NOT_GENUINE};
use super::purchase::{OrderOutcome, PurchaseRecords};
use super::receipt::PlacedOrder;
use super::verify::SignedCheckout;
use super::{Mandates, Shop};
use crate::ledger::{self, Payment, PaymentState};

/// The members of a checkout that must be the same at its completion as when its user signed.
const TERMS: [&str; 6] = ["id", "currency", "line_items", "totals", "buyer", "fulfillment"];
const MISMATCH: &str = "mandate_scope_mismatch";

/// Signs a merchant's checkouts, and lets one be completed only within its user's mandates.
#[derive(Clone, Debug)]
pub struct CheckoutMandates(pub Shop);

/// The mandates of one request to complete a checkout.
pub struct Presented {
    mandates: Mandates,
    /// The instrument whose credential is the Payment Mandate.
    instrument: Value,
    signed: SignedCheckout,
    /// The id of the purchase in the ledger. Each try has its own. Mandates are for one checkout,
    /// which is completed only once, so they may be presented again while that is open.
    pub purchase: String,
}

/// Why a checkout is not completed.
#[derive(Debug)]
pub struct MandateRefusal {
    /// The code that UCP has for it.
    pub code: &'static str,
    /// The reason, for the caller.
    pub why: String,
}

impl CheckoutMandates {
    /// Whether a platform that lacks the extension needs mandates too.
    pub fn are_required(&self) -> bool {
        self.0.is_required
    }

    /// The key that verifies the checkouts, as a JWK.
    pub fn public_key(&self) -> Value {
        json!(self.0.key.public())
    }

    /// Names the merchant in `checkout`, which must be an object, and signs it.
    pub fn sign(&self, checkout: &mut Value) {
        checkout["merchant"] = json!(self.0.party);
        let jws = self.0.key.sign_payload("JWT", &signed_payload(checkout));
        let pieces = Vec::from_iter(jws.split('.'));
        let detached = format!("{}..{}", pieces[0], pieces[2]);
        checkout["ap2"] =
            json!({ "merchant_authorization": detached, "merchant_key": self.public_key() });
    }

    /// Finds the mandates in the `request` to complete the checkout that now stands as `current`, and
    /// checks that they are for that checkout. Their own signatures are not checked yet.
    pub fn read(
        &self,
        turn: &Turn,
        request: &Value,
        current: &Value,
    ) -> Result<Presented, MandateRefusal> {
        let required = |what: &str| refusal("mandate_required", format!("The order needs {what}"));
        let for_checkout = request["ap2"]["checkout_mandate"].as_str();
        let for_checkout =
            for_checkout.ok_or_else(|| required("its user's `ap2.checkout_mandate`"))?;
        let instruments =
            request["payment"]["instruments"].as_array().map_or(&[][..], Vec::as_slice);
        let chosen =
            instruments.iter().filter(|it| instruments.len() == 1 || it["selected"] == true);
        let (instrument, for_payment) = match Vec::from_iter(chosen)[..] {
            [one] if let Some(token) = one["credential"]["token"].as_str() => (one.clone(), token),
            _ => {
                return Err(required(
                    "one instrument whose `credential.token` is the Payment Mandate",
                ));
            }
        };
        let closed = last_link(for_checkout, MandateKind::Checkout)
            .filter(|_| for_checkout.len() <= MAX_BYTES);
        let closed = closed.ok_or_else(|| {
            refusal("mandate_invalid_signature", "The checkout mandate cannot be read")
        })?;
        let jwt = closed.claim("checkout_jwt").as_str();
        let jwt = jwt.ok_or_else(|| {
            refusal("merchant_authorization_missing", "The checkout mandate has no `checkout_jwt`")
        })?;
        let (signed, jws) = SignedCheckout::read(jwt, Some(self.0.key.public()))
            .zip(Jws::parse(jwt))
            .ok_or_else(|| {
                refusal(
                    "merchant_authorization_invalid",
                    "The mandate's checkout is not one that this merchant has signed",
                )
            })?;
        let changed = |term: &str| {
            let signed = jws.claims.get(term).unwrap_or(&Value::Null);
            Some(format!("{term}{}", first_difference(signed, &current[term])?))
        };
        if let Some(path) = TERMS.into_iter().find_map(changed) {
            let why = format!("The mandate is for a checkout with another `{path:.200}`");
            return Err(refusal(MISMATCH, why));
        }
        let purchase = format!("ap2-{:.32}", state_key(&[&closed.id(), turn.task_id()]));
        let mandates =
            Mandates { checkout: for_checkout.to_owned(), payment: for_payment.to_owned() };
        Ok(Presented { mandates, instrument, signed, purchase })
    }

    /// Verifies the mandates, counts the purchase against their quotas, and stores its evidence. The
    /// purchase then stays open for an operator until it is [concluded](Self::conclude).
    pub async fn accept(&self, turn: &Turn, presented: &Presented) -> Result<(), MandateRefusal> {
        let Presented { mandates, instrument, signed, purchase } = presented;
        let (documents, now) = (&turn.into(), Timestamp::now());
        let verified = signed.verify(mandates, &self.0.trusted, now)?;
        if verified.for_payment.closed.claim("payment_instrument")["id"] != instrument["id"] {
            return Err(refusal(MISMATCH, "The payment mandate is for another instrument"));
        }
        let records = PurchaseRecords { shop: &self.0, documents, id: purchase };
        records.take(turn, signed, mandates, &verified, now).await?;
        Payment::advance(documents, purchase, PaymentState::Settling, "", "").await;
        Ok(())
    }

    /// Records a refusal in the audit trail.
    pub async fn record_refusal(&self, documents: &DocumentStore, refusal: &MandateRefusal) {
        ledger::record_refusal(documents, &self.0.order, refusal.code).await;
    }

    /// Records the order of a `purchase`, or why there is none, unless it has an outcome already.
    /// Returns the purchase's Checkout Receipt and Payment Receipt.
    pub async fn conclude(
        &self,
        documents: &DocumentStore,
        purchase: &str,
        order: Result<&str, &str>,
    ) -> Option<[String; 2]> {
        let ending = match order {
            Ok(id) => OrderOutcome::Placed(PlacedOrder {
                id: format!("{id:.200}"),
                ..PlacedOrder::default()
            }),
            Err(why) => OrderOutcome::Failed(format!("{why:.300}")),
        };
        let records = PurchaseRecords { shop: &self.0, documents, id: purchase };
        records.store_receipts(&ending).await.map(|it| [it.checkout, it.payment])
    }
}

impl Presented {
    /// The `request` without all that its mandates do not cover, since a merchant might apply that.
    pub fn covered_request(&self, request: &Value) -> Value {
        let notes = ["signals", "attribution"].into_iter();
        let mut covered =
            Value::from_iter(notes.filter_map(|name| Some((name, request.get(name)?.clone()))));
        covered["payment"] = json!({ "instruments": [self.instrument] });
        covered
    }
}

impl From<MandateError> for MandateRefusal {
    fn from(MandateError { code, why }: MandateError) -> Self {
        match code {
            _ if why.ends_with(EXPIRED) => refusal("mandate_expired", why),
            NOT_GENUINE => refusal("mandate_invalid_signature", why),
            _ => refusal(MISMATCH, why),
        }
    }
}

/// The signed checkout that a data part has, in the form of an offer.
pub(super) fn offer_in(mut data: Value) -> Option<Value> {
    // The result of an MCP call is the checkout itself.
    let mut checkout = data.get_mut(CHECKOUT_KEY).map(Value::take).unwrap_or(data);
    let ap2 = checkout.get_mut("ap2")?.take();
    let (header, signature) = ap2["merchant_authorization"].as_str()?.split_once("..")?;
    let jwt = format!("{header}.{}.{signature}", BASE64.encode(signed_payload(&mut checkout)));
    Some(json!({ "checkout_jwt": jwt, "merchant_key": ap2["merchant_key"] }))
}

/// Takes `ap2` out of `checkout`, and returns the canonical form of the rest.
fn signed_payload(checkout: &mut Value) -> Vec<u8> {
    checkout.as_object_mut().and_then(|members| members.remove("ap2"));
    canonical(checkout)
}

/// The path to a value that differs. Merchants write a member that is unset as null in one response,
/// and leave it out of another.
fn first_difference(one: &Value, other: &Value) -> Option<String> {
    match (one, other) {
        (Value::Object(_) | Value::Null, Value::Object(_) | Value::Null) => {
            let names = [one, other].into_iter().filter_map(Value::as_object).flat_map(Map::keys);
            BTreeSet::from_iter(names).into_iter().find_map(|name| {
                Some(format!(".{name}{}", first_difference(&one[name], &other[name])?))
            })
        }
        (Value::Array(one), Value::Array(other)) if one.len() == other.len() => {
            let mut pairs = one.iter().zip(other).enumerate();
            pairs.find_map(|(at, (one, other))| {
                Some(format!("[{at}]{}", first_difference(one, other)?))
            })
        }
        _ => (canonical(one) != canonical(other)).then(String::new),
    }
}

fn canonical(value: &Value) -> Vec<u8> {
    serde_json_canonicalizer::to_vec(value).expect("a JSON value always serialises")
}

fn refusal(code: &'static str, why: impl Into<String>) -> MandateRefusal {
    MandateRefusal { code, why: why.into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn terms_differ_by_their_values_and_not_by_how_an_unset_member_is_written() {
        let signed = json!({ "name": "Jo", "lines": [{ "count": 1, "note": null }] });
        for (current, expected) in [
            (json!({ "name": "Jo", "consent": null, "lines": [{ "count": 1.0 }] }), None),
            (json!({ "name": "Jo", "lines": [{ "count": 2 }] }), Some(".lines[0].count")),
            (json!({ "name": "Jo", "lines": [{ "count": 1 }, {}] }), Some(".lines")),
            (json!({ "name": "Jo", "lines": [{ "count": 1 }], "gift": false }), Some(".gift")),
            (json!({ "lines": [{ "count": 1 }] }), Some(".name")),
        ] {
            assert_eq!(first_difference(&signed, &current).as_deref(), expected);
        }
    }
}
