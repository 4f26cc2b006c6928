//! From a message to a payment that is verified, and this task's alone.

use duta_engine::Withheld;
use duta_engine::store::StoreError;
use duta_types::Timestamp;
use duta_types::x402::{PAYLOAD, STATUS};

use super::{Counter, Stage};
use crate::book::{self, Kept, PAYMENTS, Payment, State};
use crate::x402::facilitator;
use crate::x402::payload::{Refusal, Signed};

const PUT_OFF: &str = "The payment could not be checked just now, and was not used. Send it again.";

enum Obstacle {
    Refused(Refusal),
    Unavailable,
}

impl From<StoreError> for Obstacle {
    fn from(_: StoreError) -> Self {
        Self::Unavailable
    }
}

impl Counter<'_> {
    /// Returns the turn's end, unless a payment has been claimed.
    pub(super) async fn accept(&mut self) -> Option<Withheld> {
        let metadata = &self.turn.message().metadata;
        if metadata.get(STATUS).is_some_and(|it| it.as_str() == r#""payment-rejected""#) {
            return Some(
                self.marked(Withheld::refusal("The price was declined."), "payment-rejected"),
            );
        }
        let Some(payload) = metadata.get(PAYLOAD) else {
            return Some(self.offer("Payment is required."));
        };
        let claimed = match Signed::read(payload, &self.sale.terms) {
            Ok(payment) => self.claim(&payment).await.map(|()| payment),
            Err(refusal) => Err(Obstacle::Refused(refusal)),
        };
        match claimed {
            Ok(payment) => {
                let id = |it: &Signed| it.id(&self.sale.terms);
                if self.sale.payment.as_ref().is_some_and(|earlier| id(earlier) != id(&payment)) {
                    self.advance(State::Replaced, "", &format!("see {}", id(&payment))).await;
                }
                self.sale.payment = Some(payment);
                let note = vec!["The payment is verified.".into()];
                self.turn.relay_status(false, note, self.standing("payment-verified")).await;
                None
            }
            Err(Obstacle::Refused(refusal)) => {
                book::record_refusal(&self.books, &self.sale.skill, refusal.code).await;
                Some(self.refuse(refusal))
            }
            Err(Obstacle::Unavailable) => Some(self.offer(PUT_OFF)),
        }
    }

    async fn claim(&mut self, payment: &Signed) -> Result<(), Obstacle> {
        self.enter(Stage::Offered).await;
        let (terms, id) = (&self.sale.terms, payment.id(&self.sale.terms));
        // Looked at first, since a facilitator has no clear word for a payment that is spent.
        let is_own = self.is_own(&id).await?;
        let request = facilitator::request(payment, terms, self.resource());
        let verdict = self.till.facilitator.verify(&request).await;
        if let Err(refusal) = verdict.map_err(|_| Obstacle::Unavailable)? {
            // Another task may have spent it meanwhile.
            return self.is_own(&id).await.and(Err(Obstacle::Refused(refusal)));
        }
        let entry = Payment {
            payer: payment.authorization.from.clone(),
            amount: terms.amount.clone(),
            unit: format!("{}/erc20:{}", terms.network, terms.asset),
            ..Payment::accepted(self.turn, &id, &self.sale.skill)
        };
        let entry = Kept::new(PAYMENTS, &id, entry, Timestamp::now().after(self.till.retention));
        let is_claimed =
            is_own || entry.post(&self.books, Vec::new()).await? || self.is_own(&id).await?;
        is_claimed.then_some(()).ok_or(Obstacle::Unavailable)
    }

    /// False if no task has claimed it. This one has if it was killed then, or could not settle it.
    async fn is_own(&self, id: &str) -> Result<bool, Obstacle> {
        let Some(Kept { value: Payment { task_id, state, caller, .. }, .. }) =
            Kept::read(&self.books, PAYMENTS, id).await?
        else {
            return Ok(false);
        };
        if task_id == self.turn.task_id() && matches!(state, State::Accepted | State::Unpaid) {
            return Ok(true);
        }
        let mut refusal = Refusal::of("invalid_exact_evm_nonce_already_used", "");
        // An anonymous task's id is all that guards it, and a payment is public once it is settled.
        if !self.turn.caller().is_shared() && caller == self.turn.caller().name() {
            refusal.words += &format!(", by your task {task_id}");
        }
        Err(Obstacle::Refused(refusal))
    }
}
