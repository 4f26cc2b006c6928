//! The stored records of a purchase. Its evidence, its entry in the ledger, and its use of open
//! mandates all change in one commit.

use duta_engine::store::StoreError;
use duta_engine::{DocumentStore, Turn};
use duta_trust::JwkExt;
use duta_types::Timestamp;

use crate::ap2::error::{MandateError, MandateResult, ensure_allowed};
use crate::ap2::evidence::{EVIDENCE, EvidenceDocument, PurchaseEvidence};
use crate::ap2::quota::{MANDATES, Usage};
use crate::ap2::receipt::{PlacedOrder, Receipts};
use crate::ap2::verify::{SignedCheckout, VerifiedMandates};
use crate::ap2::{Mandates, Shop};
use crate::ledger::{PAYMENTS, Payment, PaymentState, TypedDocument, retry_until_stored};

pub(super) const UNKNOWN: &str = "The work was stopped while the order was being placed, so its \
    outcome is unknown. It was not placed again.";

pub(in crate::ap2) enum OrderOutcome {
    Placed(PlacedOrder),
    Failed(String),
    Unknown(String),
}

/// The records of one purchase.
#[derive(Clone, Copy)]
pub(in crate::ap2) struct PurchaseRecords<'a> {
    pub(in crate::ap2) shop: &'a Shop,
    pub(in crate::ap2) documents: &'a DocumentStore,
    pub(in crate::ap2) id: &'a str,
}

impl PurchaseRecords<'_> {
    /// Counts the purchase against every open mandate, or against none if one has no room for it.
    pub(in crate::ap2) async fn take(
        self,
        turn: &Turn,
        SignedCheckout { jwt, checkout }: &SignedCheckout,
        mandates: &Mandates,
        verified: &VerifiedMandates<'_>,
        now: Timestamp,
    ) -> MandateResult {
        let (Self { documents, id, .. }, expires) = (self, now.after(self.shop.retention));
        let signers = [&verified.for_checkout.signer, &verified.for_payment.signer];
        let audit_key =
            retry_until_stored(|| async { documents.audit_key().await.map(Some) }).await;
        let document = EvidenceDocument {
            evidence: PurchaseEvidence {
                task_id: turn.task_id().to_owned(),
                accepted_at: now,
                merchant_key: self.shop.key.public().bare(),
                user_keys: signers.map(Clone::clone),
                audit_key,
                checkout_jwt: jwt.clone(),
                checkout_mandate: mandates.checkout.clone(),
                payment_mandate: mandates.payment.clone(),
            },
            uses: verified.quotas.iter().map(|quota| quota.mandate.clone()).collect(),
            receipts: None,
        };
        let payment = Payment {
            payer: signers[1].thumbprint(),
            amount: checkout.total().to_string(),
            unit: checkout.currency.clone(),
            ..Payment::accepted(turn, id, &self.shop.order)
        };
        let document = TypedDocument::new(EVIDENCE, id, document, expires);
        let payment = TypedDocument::new(PAYMENTS, id, payment, expires);
        retry_until_stored(|| async {
            let earlier = TypedDocument::<EvidenceDocument>::read(documents, EVIDENCE, id).await?;
            if let Some(earlier) = earlier {
                // This same turn may have counted the purchase, and then been killed.
                let EvidenceDocument { evidence, receipts, .. } = earlier.value;
                let is_open = receipts.is_none() && evidence.task_id == turn.task_id();
                return Ok(Some(ensure_allowed(is_open, "The checkout has been used")));
            }
            let mut changed = vec![document.next()];
            for quota in &verified.quotas {
                // A mandate's usage must be remembered for as long as the mandate could be
                // presented.
                let expiry = quota.expiry.unwrap_or(Timestamp::from_millis(i64::MAX)).max(expires);
                let usage = TypedDocument::read(documents, MANDATES, &quota.mandate).await?;
                let mut usage = usage.unwrap_or_else(|| {
                    TypedDocument::new(MANDATES, &quota.mandate, Usage::default(), expiry)
                });
                if let Err(error) = quota.take(&mut usage.value, id, checkout.total(), now) {
                    let why = format!("The mandate is refused: {}", error.why);
                    return Ok(Some(Err(MandateError { why, ..error })));
                }
                changed.push(usage.next());
            }
            Ok(payment.store_audited(documents, changed).await?.then_some(Ok(())))
        })
        .await
    }

    /// Signs and stores the receipts of a purchase that has been counted, unless it has receipts
    /// already.
    pub(in crate::ap2) async fn store_receipts(self, ending: &OrderOutcome) -> Option<Receipts> {
        retry_until_stored(|| self.try_store_receipts(ending)).await
    }

    async fn try_store_receipts(
        self,
        ending: &OrderOutcome,
    ) -> Result<Option<Option<Receipts>>, StoreError> {
        let Self { shop, documents, id } = self;
        let document = TypedDocument::<EvidenceDocument>::read(documents, EVIDENCE, id).await?;
        let payment = TypedDocument::<Payment>::read(documents, PAYMENTS, id).await?;
        let Some((mut document, mut payment)) = document.zip(payment) else {
            return Ok(Some(None));
        };
        let EvidenceDocument { evidence, uses, receipts } = &mut document.value;
        if receipts.is_some() {
            return Ok(Some(receipts.take()));
        }
        let Some(SignedCheckout { checkout, .. }) =
            &SignedCheckout::read(&evidence.checkout_jwt, None)
        else {
            return Ok(Some(None));
        };
        let mut changed = Vec::new();
        let (state, outcome) = match ending {
            OrderOutcome::Placed(order) => (PaymentState::Ordered, Ok(order)),
            OrderOutcome::Unknown(why) => (
                PaymentState::Interrupted,
                Err(MandateError { code: "order_unknown", why: why.clone() }),
            ),
            OrderOutcome::Failed(why) => {
                for mandate in uses {
                    let usage = TypedDocument::<Usage>::read(documents, MANDATES, mandate).await?;
                    if let Some(mut usage) = usage {
                        usage.value.refund(id, checkout.total());
                        changed.push(usage.next());
                    }
                }
                (PaymentState::Void, Err(MandateError { code: "order_failed", why: why.clone() }))
            }
        };
        let outcome = outcome.as_ref().copied();
        let (mandates, digest) = (evidence.mandates(), Some(evidence.digest()));
        *receipts = Some(Receipts::sign(&shop.key, checkout, &mandates, outcome, digest));
        payment.value.state = state;
        match outcome {
            Ok(order) => payment.value.reference.clone_from(&order.id),
            Err(error) => payment.value.reason = error.code.replace('_', " "),
        }
        changed.push(document.next());
        Ok(payment.store_audited(documents, changed).await?.then_some(document.value.receipts))
    }
}
