//! Checks whether a pair of mandates allows one checkout, as far as that needs no stored state.

use duta_trust::Jws;
use duta_types::Timestamp;
use serde::Deserialize;

use super::chain::{ChainLink, KeyBinding, MandateChain, MandateKind};
use super::checkout::Checkout;
use super::constraint::{ClosedPayment, Constraint, PurchaseFacts};
use super::error::{EXPIRED, MandateError, MandateResult, UNRESOLVED, ensure_allowed};
use super::quota::{Frequency, MandateQuota};
use super::{Mandates, Trusted};

/// A pair of mandates that has been verified against a checkout.
#[derive(Debug)]
pub(super) struct VerifiedMandates<'a> {
    pub(super) for_checkout: MandateChain<'a>,
    pub(super) for_payment: MandateChain<'a>,
    pub(super) charge: ClosedPayment,
    /// The quota of each open mandate. The purchase has yet to be counted against them.
    pub(super) quotas: Vec<MandateQuota>,
}

/// A checkout, and the JWT that it was read from.
#[derive(Clone, Debug)]
pub(super) struct SignedCheckout {
    pub(super) jwt: String,
    pub(super) checkout: Checkout,
}

impl SignedCheckout {
    /// Parses `jwt`. If `key` is given, the JWT must be signed by it.
    pub(super) fn read(jwt: &str, key: Option<&duta_trust::Jwk>) -> Option<Self> {
        let jws = Jws::parse(jwt).filter(|jws| key.is_none_or(|key| jws.is_signed_by(key)))?;
        Some(Self { jwt: jwt.to_owned(), checkout: Checkout::deserialize(&jws.claims).ok()? })
    }

    pub(super) fn verify<'a>(
        &self,
        mandates: &'a Mandates,
        trusted: &Trusted,
        now: Timestamp,
    ) -> MandateResult<VerifiedMandates<'a>> {
        let Self { jwt, checkout } = self;
        // The second audience is the one that the specification's samples use.
        let chain = |text, kind: MandateKind, role| {
            let binding =
                KeyBinding { audiences: [checkout.merchant.id(), role], nonce: &checkout.id, now };
            MandateChain::verify(text, kind, trusted, &binding).map_err(|error| error.of(kind))
        };
        let for_checkout = chain(&mandates.checkout, MandateKind::Checkout, "merchant")?;
        let for_payment = chain(&mandates.payment, MandateKind::Payment, "credential-provider")?;
        ensure_allowed(
            checkout.expires_at.is_none_or(|it| now < it),
            &format!("The checkout {EXPIRED}"),
        )?;

        let closed = &for_checkout.closed;
        let is_ours = *closed.claim("checkout_hash") == closed.token.hash.of(jwt)
            && closed.content.get("checkout_jwt").is_none_or(|it| it == jwt);
        ensure_allowed(is_ours, "it is for another checkout")
            .map_err(|error| error.of(MandateKind::Checkout))?;
        let charge = self
            .charge(&for_payment.closed, &for_checkout.closed)
            .map_err(|error| error.of(MandateKind::Payment))?;
        let facts =
            PurchaseFacts { checkout, charge: &charge, open_checkouts: &for_checkout.open, now };
        let quotas = check_constraints(&facts, &for_payment.open)?;
        Ok(VerifiedMandates { for_checkout, for_payment, charge, quotas })
    }

    fn charge(
        &self,
        payment: &ChainLink<'_>,
        checkout: &ChainLink<'_>,
    ) -> MandateResult<ClosedPayment> {
        let charge = ClosedPayment::deserialize(&payment.content);
        let charge = charge.map_err(|why| {
            MandateError::mandate(format!("it cannot be read: {:.100}", why.to_string()))
        })?;
        let is_same = *checkout.claim("checkout_hash") == charge.transaction_id;
        ensure_allowed(is_same, "it is for another checkout")?;
        let (paid, due) = (&charge.payment_amount, &self.checkout);
        ensure_allowed(charge.payee.identifies(&due.merchant), "it is for another payee")?;
        let is_total = (paid.amount, &paid.currency) == (due.total(), &due.currency);
        ensure_allowed(is_total, "it is for another amount")?;
        Ok(charge)
    }
}

/// Checks every constraint of every open mandate. A constraint that fails is reported ahead of one
/// that is unresolved.
pub(super) fn check_constraints(
    facts: &PurchaseFacts<'_>,
    open_payments: &[ChainLink<'_>],
) -> MandateResult<Vec<MandateQuota>> {
    let (mut quotas, mut errors) = (Vec::<MandateQuota>::new(), Vec::new());
    for (kind, links) in
        [(MandateKind::Payment, open_payments), (MandateKind::Checkout, facts.open_checkouts)]
    {
        // A Checkout Mandate has no recurrence of its own, and is used as often as its payment.
        let follows = !quotas.is_empty() && quotas.iter().all(|it| it.frequency.is_some());
        for link in links {
            let mut quota =
                MandateQuota::new(format!("{}-{}", kind.name(), link.id()), link.expiry());
            quota.frequency = follows.then_some(Frequency::OnDemand);
            let constraints = Constraint::all(&link.content, kind);
            let is_essential = |it: &MandateResult<_>| {
                matches!(
                    it,
                    Ok(Constraint::LineItems { .. } | Constraint::Reference { .. }) | Err(_)
                )
            };
            let why = "it lacks `checkout.line_items` or `payment.reference`";
            let mut results = vec![ensure_allowed(constraints.iter().any(is_essential), why)];
            results.extend(
                constraints.into_iter().map(|it| it?.check(facts, link.token.hash, &mut quota)),
            );
            errors.extend(results.into_iter().filter_map(Result::err).map(|error| error.of(kind)));
            quotas.push(quota);
        }
    }
    errors.into_iter().min_by_key(|error| error.code == UNRESOLVED).map_or(Ok(quotas), Err)
}

impl MandateError {
    fn of(self, kind: MandateKind) -> Self {
        Self { why: format!("The {} mandate is refused: {}", kind.name(), self.why), ..self }
    }
}
