//! Whether a pair of mandates allows one checkout, as far as that needs no stored state.

use duta_trust::Jws;
use duta_types::Timestamp;
use serde::Deserialize;

use super::chain::{Chain, Challenge, Kind, Link};
use super::checkout::Checkout;
use super::constraint::{Charge, Constraint, Facts};
use super::fault::{Fault, UNRESOLVED, Verdict, allowed};
use super::quota::{Frequency, Quota};
use super::{Mandates, Trusted};

/// What the mandates have been found to say.
#[derive(Debug)]
pub(super) struct Authority<'a> {
    pub(super) for_checkout: Chain<'a>,
    pub(super) for_payment: Chain<'a>,
    pub(super) charge: Charge,
    /// One for each open mandate, which the purchase must still be taken from.
    pub(super) quotas: Vec<Quota>,
}

/// A checkout, and the JWT that it was read from.
#[derive(Clone, Debug)]
pub(super) struct SignedCheckout {
    pub(super) jwt: String,
    pub(super) checkout: Checkout,
}

impl SignedCheckout {
    /// It must have been signed by `key`, if there is one.
    pub(super) fn read(jwt: &str, key: Option<&duta_trust::Jwk>) -> Option<Self> {
        let jws = Jws::parse(jwt).filter(|jws| key.is_none_or(|key| jws.is_signed_by(key)))?;
        Some(Self { jwt: jwt.to_owned(), checkout: Checkout::deserialize(&jws.claims).ok()? })
    }

    pub(super) fn verify<'a>(
        &self,
        mandates: &'a Mandates,
        trusted: &Trusted,
        now: Timestamp,
    ) -> Verdict<Authority<'a>> {
        let Self { jwt, checkout } = self;
        // The second audience is the one that the specification's samples use.
        let chain = |text, kind: Kind, role| {
            let challenge =
                Challenge { audiences: [checkout.merchant.id(), role], nonce: &checkout.id, now };
            Chain::verify(text, kind, trusted, &challenge).map_err(|fault| fault.of(kind))
        };
        let for_checkout = chain(&mandates.checkout, Kind::Checkout, "merchant")?;
        let for_payment = chain(&mandates.payment, Kind::Payment, "credential-provider")?;
        allowed(checkout.expires_at.is_none_or(|it| now < it), "The checkout has expired")?;

        let closed = &for_checkout.closed;
        let is_ours = *closed.claim("checkout_hash") == closed.token.hash.of(jwt)
            && closed.content.get("checkout_jwt").is_none_or(|it| it == jwt);
        allowed(is_ours, "it is for another checkout").map_err(|fault| fault.of(Kind::Checkout))?;
        let charge = self
            .charge(&for_payment.closed, &for_checkout.closed)
            .map_err(|fault| fault.of(Kind::Payment))?;
        let facts = Facts { checkout, charge: &charge, open_checkouts: &for_checkout.open, now };
        let quotas = hold(&facts, &for_payment.open)?;
        Ok(Authority { for_checkout, for_payment, charge, quotas })
    }

    fn charge(&self, payment: &Link<'_>, checkout: &Link<'_>) -> Verdict<Charge> {
        let charge = Charge::deserialize(&payment.content);
        let charge = charge.map_err(|why| {
            Fault::mandate(format!("it cannot be read: {:.100}", why.to_string()))
        })?;
        allowed(
            *checkout.claim("checkout_hash") == charge.transaction_id,
            "it is for another checkout",
        )?;
        allowed(charge.payee.means(&self.checkout.merchant), "it is for another payee")?;
        let (paid, due) = (&charge.payment_amount, &self.checkout);
        allowed(
            (paid.amount, &paid.currency) == (due.total(), &due.currency),
            "it is for another amount",
        )?;
        Ok(charge)
    }
}

/// Holds every constraint of every open mandate. One that fails outweighs one that is unresolved.
pub(super) fn hold(facts: &Facts<'_>, open_payments: &[Link<'_>]) -> Verdict<Vec<Quota>> {
    let (mut quotas, mut faults) = (Vec::<Quota>::new(), Vec::new());
    for (kind, links) in [(Kind::Payment, open_payments), (Kind::Checkout, facts.open_checkouts)] {
        // A Checkout Mandate has no recurrence of its own, and is used as often as its payment.
        let follows = !quotas.is_empty() && quotas.iter().all(|it| it.frequency.is_some());
        for link in links {
            let mut quota = Quota::new(format!("{}-{}", kind.name(), link.id()), link.expiry());
            quota.frequency = follows.then_some(Frequency::OnDemand);
            let constraints = Constraint::all(&link.content, kind);
            let is_essential = |it: &Verdict<_>| {
                matches!(
                    it,
                    Ok(Constraint::LineItems { .. } | Constraint::Reference { .. }) | Err(_)
                )
            };
            let why = "it lacks `checkout.line_items` or `payment.reference`";
            let mut verdicts = vec![allowed(constraints.iter().any(is_essential), why)];
            verdicts.extend(
                constraints.into_iter().map(|it| it?.hold(facts, link.token.hash, &mut quota)),
            );
            faults.extend(verdicts.into_iter().filter_map(Result::err).map(|fault| fault.of(kind)));
            quotas.push(quota);
        }
    }
    faults.into_iter().min_by_key(|fault| fault.code == UNRESOLVED).map_or(Ok(quotas), Err)
}

impl Fault {
    fn of(self, kind: Kind) -> Self {
        Self { why: format!("The {} mandate is refused: {}", kind.name(), self.why), ..self }
    }
}
