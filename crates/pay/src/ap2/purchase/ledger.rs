//! A purchase's entries. Its evidence, its line in the book of payments, and what it takes from open
//! mandates all change in one commit.

use duta_engine::Books;
use duta_engine::store::StoreError;
use duta_trust::JwkExt;
use duta_types::Timestamp;

use super::Desk;
use crate::ap2::checkout::Checkout;
use crate::ap2::evidence::{Dossier, EVIDENCE, Evidence};
use crate::ap2::fault::{Fault, Verdict};
use crate::ap2::quota::{MANDATES, Usage};
use crate::ap2::receipt::{Order, Receipts};
use crate::ap2::verify::{Authority, SignedCheckout};
use crate::ap2::{Mandates, Shop};
use crate::book::{Kept, PAYMENTS, Payment, State, persist};

pub(super) const UNKNOWN: &str = "The work was stopped while the order was being placed, so its outcome is unknown. It was not placed again.";

pub(super) enum Ending {
    Placed(Order),
    Failed(String),
    Unknown(String),
}

impl Desk<'_> {
    /// Takes the purchase from each open mandate, or from none.
    pub(super) async fn take(
        &self,
        SignedCheckout { jwt, checkout }: &SignedCheckout,
        mandates: &Mandates,
        authority: &Authority<'_>,
        now: Timestamp,
    ) -> Verdict {
        let (books, id, kept_until) = (&self.books, &checkout.id, now.after(self.shop.retention));
        let signers = [&authority.for_checkout.signer, &authority.for_payment.signer];
        let audit_key = persist(|| async { books.audit_key().await.map(Some) }).await;
        let dossier = Dossier {
            evidence: Evidence {
                task_id: self.turn.task_id().to_owned(),
                accepted_at: now,
                merchant_key: self.shop.key.public().bare(),
                user_keys: signers.map(Clone::clone),
                audit_key,
                checkout_jwt: jwt.clone(),
                checkout_mandate: mandates.checkout.clone(),
                payment_mandate: mandates.payment.clone(),
            },
            uses: authority.quotas.iter().map(|quota| quota.mandate.clone()).collect(),
            receipts: None,
        };
        let payment = Payment {
            payer: signers[1].thumbprint(),
            amount: checkout.total().to_string(),
            unit: checkout.currency.clone(),
            ..Payment::accepted(self.turn, id, &self.shop.order)
        };
        let (dossier, payment) = (
            Kept::new(EVIDENCE, id, dossier, kept_until),
            Kept::new(PAYMENTS, id, payment, kept_until),
        );
        persist(|| async {
            if let Some(earlier) = Kept::<Dossier>::read(books, EVIDENCE, id).await? {
                // This very turn has taken it, and was then killed.
                let is_open = earlier.value.receipts.is_none();
                return Ok(Some(
                    is_open
                        .then_some(())
                        .ok_or_else(|| Fault::mandate("The checkout has been used")),
                ));
            }
            let mut entries = vec![dossier.next()];
            for quota in &authority.quotas {
                // It must be remembered for as long as it could be presented.
                let expiry =
                    quota.expiry.unwrap_or(Timestamp::from_millis(i64::MAX)).max(kept_until);
                let usage = Kept::read(books, MANDATES, &quota.mandate).await?;
                let mut usage = usage.unwrap_or_else(|| {
                    Kept::new(MANDATES, &quota.mandate, Usage::default(), expiry)
                });
                if let Err(fault) = quota.take(&mut usage.value, id, checkout.total(), now) {
                    return Ok(Some(Err(Fault {
                        why: format!("The mandate is refused: {}", fault.why),
                        ..fault
                    })));
                }
                entries.push(usage.next());
            }
            Ok(payment.post(books, entries).await?.then_some(Ok(())))
        })
        .await
    }
}

/// Signs and keeps the receipts of a purchase that was taken, unless it has some.
pub(super) async fn conclude(
    shop: &Shop,
    books: &Books,
    checkout: &Checkout,
    ending: &Ending,
) -> Option<Receipts> {
    persist(|| try_conclude(shop, books, checkout, ending)).await
}

async fn try_conclude(
    shop: &Shop,
    books: &Books,
    checkout: &Checkout,
    ending: &Ending,
) -> Result<Option<Option<Receipts>>, StoreError> {
    let id = &checkout.id;
    let dossier = Kept::<Dossier>::read(books, EVIDENCE, id).await?;
    let Some((mut dossier, mut payment)) =
        dossier.zip(Kept::<Payment>::read(books, PAYMENTS, id).await?)
    else {
        return Ok(Some(None));
    };
    let Dossier { evidence, uses, receipts } = &mut dossier.value;
    if receipts.is_some() {
        return Ok(Some(receipts.take()));
    }
    let mut entries = Vec::new();
    let (state, outcome) = match ending {
        Ending::Placed(order) => (State::Ordered, Ok(order)),
        Ending::Unknown(why) => {
            (State::Interrupted, Err(Fault { code: "order_unknown", why: why.clone() }))
        }
        Ending::Failed(why) => {
            for mandate in uses {
                if let Some(mut usage) = Kept::<Usage>::read(books, MANDATES, mandate).await? {
                    usage.value.give_back(id, checkout.total());
                    entries.push(usage.next());
                }
            }
            (State::Void, Err(Fault { code: "order_failed", why: why.clone() }))
        }
    };
    let outcome = outcome.as_ref().copied();
    *receipts = Some(Receipts::sign(
        &shop.key,
        checkout,
        &evidence.mandates(),
        outcome,
        Some(evidence.digest()),
    ));
    payment.value.state = state;
    match outcome {
        Ok(order) => payment.value.reference.clone_from(&order.id),
        Err(fault) => payment.value.reason = fault.code.replace('_', " "),
    }
    entries.push(dossier.next());
    Ok(payment.post(books, entries).await?.then_some(dossier.value.receipts))
}
