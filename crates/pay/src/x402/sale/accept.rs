//! Reads a payment from a message, has it verified, and claims it for this task alone.

use std::time::Duration;

use duta_engine::ext::*;
use duta_engine::store::StoreError;
use duta_types::x402::{PAYLOAD, STATUS};

use super::{SaleStage, SaleTurn};
use crate::ledger::debt::{self, Credit};
use crate::ledger::{self, PAYMENTS, Payment, PaymentState, TypedDocument};
use crate::withheld::WithheldResult;
use crate::x402::facilitator;
use crate::x402::payload::{PaymentRefusal, SignedTransfer};

const CHECK_UNAVAILABLE: &str =
    "The payment could not be checked just now, and was not used. Send it again.";
const WAITING: &str = "The call waits until the buyer's earlier work has been paid for.";
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

enum AcceptError {
    Refused(PaymentRefusal),
    Unavailable,
}

impl From<StoreError> for AcceptError {
    fn from(_: StoreError) -> Self {
        Self::Unavailable
    }
}

impl SaleTurn<'_> {
    /// Claims the message's payment. If there is no payment to claim, returns the answer that ends
    /// the turn.
    pub(super) async fn accept(&mut self) -> Option<WithheldResult> {
        let metadata = &self.turn.message().metadata;
        if metadata.get(STATUS).is_some_and(|it| it.as_str() == r#""payment-rejected""#) {
            let declined = WithheldResult::refusal("The price was declined.");
            return Some(self.with_payment_status(declined, "payment-rejected"));
        }
        let Some(payload) = metadata.get(PAYLOAD) else {
            return Some(self.offer("Payment is required."));
        };
        let claimed = match SignedTransfer::read(payload, &self.sale.terms) {
            Ok(payment) => self.claim(&payment).await.map(|()| payment),
            Err(refusal) => Err(AcceptError::Refused(refusal)),
        };
        match claimed {
            Ok(payment) => {
                let id = payment.id(&self.sale.terms);
                let earlier = self.sale.payment_id();
                if earlier.as_ref() != Some(&id) && earlier != self.sale.owed {
                    self.advance(PaymentState::Replaced, "", &format!("see {id}")).await;
                }
                self.sale.payment = Some(payment);
                let note = vec!["The payment is verified.".into()];
                let metadata = self.payment_metadata("payment-verified");
                self.turn.relay_status(false, note, metadata).await;
                None
            }
            Err(AcceptError::Refused(refusal)) => {
                ledger::record_refusal(&self.documents, &self.sale.skill, refusal.code).await;
                Some(self.refuse(refusal))
            }
            Err(AcceptError::Unavailable) => Some(self.offer(CHECK_UNAVAILABLE)),
        }
    }

    async fn claim(&mut self, payment: &SignedTransfer) -> Result<(), AcceptError> {
        self.enter(SaleStage::Offered).await;
        let id = payment.id(&self.sale.terms);
        let needs_credit =
            self.sale.owed.is_none() && self.sale.result.is_none() && self.has_effects();
        let mut pause = None;
        loop {
            // The ledger is checked first, since a facilitator has no clear reason for a payment
            // that is spent.
            let is_own = self.is_own(&id).await?;
            // The credit is read before verifying, so that the funds are checked after earlier work
            // has been paid from them.
            let credit = match needs_credit && !is_own {
                true => self.credit(payment, &id).await?,
                false => Credit::Granted(Vec::new()),
            };
            if pause.is_none() || !matches!(credit, Credit::InUse) {
                self.verify(payment, &id).await?;
            }
            match credit {
                Credit::Refused(owed) => return Err(AcceptError::Refused(self.owing(&owed))),
                Credit::InUse => pause = Some(self.wait_for_credit(payment, pause).await?),
                Credit::Granted(debtors) => {
                    let wallet = &payment.authorization.from;
                    self.sale.pays_first =
                        needs_credit && debt::must_pay_first(&self.documents, wallet).await?;
                    let document = self.document_for(payment, &id);
                    if is_own || document.store_audited(&self.documents, debtors).await? {
                        return Ok(());
                    }
                }
            }
        }
    }

    async fn verify(&self, payment: &SignedTransfer, id: &str) -> Result<(), AcceptError> {
        let request = facilitator::request(payment, &self.sale.terms, self.resource());
        match self.till.facilitator.verify(&request).await.map_err(|_| AcceptError::Unavailable)? {
            Ok(()) => Ok(()),
            // Another task may have spent the payment meanwhile.
            Err(refusal) => self.is_own(id).await.and(Err(AcceptError::Refused(refusal))),
        }
    }

    async fn credit(&self, payment: &SignedTransfer, id: &str) -> Result<Credit, StoreError> {
        let (wallet, limit) = (&payment.authorization.from, self.till.max_unsettled.get());
        Credit::of(&self.documents, wallet, id, limit, self.expires()).await
    }

    /// Pauses for longer than the `last` time, and returns for how long.
    async fn wait_for_credit(
        &self,
        payment: &SignedTransfer,
        last: Option<Duration>,
    ) -> Result<Duration, AcceptError> {
        if last.is_none() {
            self.turn.progress(WAITING).await;
        }
        let pause = last.map_or(FIRST_PAUSE, |last| LONGEST_PAUSE.min(last * 2));
        // Calls that came together must not all go to the facilitator together.
        let wait = tokio::time::sleep(pause.mul_f64(0.5 + rand::random::<f64>()));
        // The earlier work may need the slot, to poll its job.
        self.turn.without_slot(wait).await.map_err(|_| AcceptError::Unavailable)?;
        if payment.has_too_little_time() {
            let mut refusal =
                PaymentRefusal::of("invalid_exact_evm_payload_authorization_valid_before", "");
            refusal.words =
                "it ran out, unused, while earlier work was not yet paid for".to_owned();
            return Err(AcceptError::Refused(refusal));
        }
        Ok(pause)
    }

    fn owing(&self, owed: &Payment) -> PaymentRefusal {
        let way = match owed.state {
            PaymentState::Unpaid => "Pay for that task, or ask the seller to clear it",
            PaymentState::Unconfirmed => "The seller has yet to check that payment",
            _ => "That task waits for an answer",
        };
        let (id, task) = (&owed.id, self.name_task(owed));
        let words =
            format!("it was not used, since earlier work is not paid for: {id}{task}. {way}");
        let reason = "earlier_work_unpaid".to_owned();
        PaymentRefusal { code: "SETTLEMENT_FAILED", reason, words }
    }

    /// Names the payment's task, but only to its signed-in owner. An anonymous task's id is all
    /// that guards that task, and a payment is public once it is settled.
    fn name_task(&self, payment: &Payment) -> String {
        let caller = self.turn.caller();
        match !caller.is_shared() && payment.caller == caller.name() {
            true => format!(", by your task {}", payment.task_id),
            false => String::new(),
        }
    }

    fn document_for(&self, payment: &SignedTransfer, id: &str) -> TypedDocument<Payment> {
        let terms = &self.sale.terms;
        let accepted = Payment {
            payer: payment.authorization.from.clone(),
            amount: terms.amount.clone(),
            unit: format!("{}/erc20:{}", terms.network, terms.asset),
            minable_until: Some(payment.expiry()),
            ..Payment::accepted(self.turn, id, &self.sale.skill)
        };
        TypedDocument::new(PAYMENTS, id, accepted, self.expires())
    }

    /// Whether this task has already claimed the payment, as it has if it was killed or could not
    /// settle it. Returns false if no task has claimed it, and an error if it cannot be used here.
    async fn is_own(&self, id: &str) -> Result<bool, AcceptError> {
        let stored = TypedDocument::<Payment>::read(&self.documents, PAYMENTS, id).await?;
        let Some(TypedDocument { value: claimed, .. }) = stored else {
            return Ok(false);
        };
        let is_usable = matches!(claimed.state, PaymentState::Accepted | PaymentState::Unpaid);
        if claimed.task_id == self.turn.task_id() && is_usable {
            return Ok(true);
        }
        let mut refusal = PaymentRefusal::of("invalid_exact_evm_nonce_already_used", "");
        refusal.words += &self.name_task(&claimed);
        Err(AcceptError::Refused(refusal))
    }
}
