//! Settles the payment for a withheld result, and then releases the result.

use std::time::Duration;

use duta_engine::Protection;
use duta_engine::ext::*;
use duta_types::AWAITS_APPROVAL;
use duta_types::x402::RECEIPTS;
use serde_json::json;

use super::collect::Settlement;
use super::{SaleStage, SaleTurn};
use crate::ledger::{Payment, PaymentState};
use crate::withheld::WithheldResult;
use crate::x402::facilitator::Receipt;
use crate::x402::payload::{PaymentRefusal, SignedTransfer};

const DECISION_POLL: Duration = Duration::from_secs(1);
/// While a decision is awaited, the chain is read once in this many polls.
const POLLS_PER_READ: u32 = 15;
const HELD: &str = "It is not known whether the payment went through, so the task is held until \
    the seller has checked. Do not pay again. The task goes on by itself, so read it later or \
    subscribe to it.";

impl SaleTurn<'_> {
    /// The result with its receipt, or else a request for another payment.
    pub(super) async fn deliver(mut self, is_resent: bool) -> WithheldResult {
        match self.settle(is_resent).await {
            Ok(receipt) => {
                self.sale.receipts.push(receipt);
                let result = self.sale.result.take();
                let result =
                    result.unwrap_or_else(|| WithheldResult::failure("There is no result."));
                self.with_payment_status(result, "payment-completed")
            }
            Err(request) => request,
        }
    }

    /// Returns once the payment is known to be settled or waived. If it is known not to be, the
    /// error is the answer that ends the turn and asks for another payment.
    pub(super) async fn settle(&mut self, is_resent: bool) -> Result<Receipt, WithheldResult> {
        let Some(payment) = self.sale.payment.clone() else {
            return Err(self.offer("Payment is required."));
        };
        // Once money may move, the buyer must get the result.
        self.turn.protect(Protection::Full).await;
        self.enter(SaleStage::Settling).await;
        let mut settlement = self.collect(&payment, is_resent).await;
        let receipt = loop {
            settlement = match settlement {
                Settlement::Paid(receipt) => break receipt,
                Settlement::Waived => break self.failed_receipt("waived", String::new()),
                Settlement::Unknown(transaction) => {
                    self.wait_for_decision(&payment, transaction).await
                }
                Settlement::Refused(reason) => {
                    self.advance(self.sale.state_if_unsettled(), "", &reason).await;
                    self.turn.protect(Protection::None).await;
                    return Err(self.refuse(PaymentRefusal::of(&reason, "SETTLEMENT_FAILED")));
                }
            };
        };
        let id = payment.id(&self.sale.terms);
        if let Some(owed) = self.sale.owed.as_ref().filter(|owed| **owed != id) {
            let why = format!("see {id}");
            Payment::advance(&self.documents, owed, PaymentState::Replaced, "", &why).await;
        }
        Ok(receipt)
    }

    /// Waits for an operator's decision, or for the chain to answer after all.
    async fn wait_for_decision(&self, payment: &SignedTransfer, transaction: String) -> Settlement {
        let pending = self.failed_receipt("settlement_pending", transaction);
        let receipts = Vec::from_iter(self.sale.receipts.iter().chain([&pending]));
        let mut metadata = self.payment_metadata("payment-verified");
        metadata.insert(RECEIPTS.to_owned(), json!(receipts).into());
        metadata.insert(AWAITS_APPROVAL.to_owned(), json!(true).into());
        self.turn.protect(Protection::Waiting).await;
        self.turn.relay_status(true, vec![HELD.into()], metadata).await;
        let mut polls = 0;
        let settlement = loop {
            match self.stored_payment().await.and_then(|stored| self.recorded(stored)) {
                None | Some(Settlement::Unknown(_)) => {}
                Some(decided) => break decided,
            }
            if polls == 0
                && let Some(found) = self.read_chain(payment).await
            {
                break self.record(payment, found).await;
            }
            polls = (polls + 1) % POLLS_PER_READ;
            tokio::time::sleep(DECISION_POLL).await;
        };
        self.turn.protect(Protection::Full).await;
        let note = vec!["The payment has been checked.".into()];
        self.turn.relay_status(false, note, self.payment_metadata("payment-verified")).await;
        settlement
    }

    /// Whether an operator has cleared what this task owes, so that it needs no other payment.
    pub(super) async fn is_cleared(&self) -> bool {
        let is_clear = |stored: Option<Payment>| {
            stored.is_some_and(|it| matches!(it.state, PaymentState::Paid | PaymentState::Waived))
        };
        if is_clear(self.stored_payment().await) {
            return true;
        }
        let Some(owed) = &self.sale.owed else { return false };
        let is_cleared = is_clear(Payment::read(&self.documents, owed).await);
        if is_cleared {
            self.advance(PaymentState::Waived, "", &format!("see {owed}")).await;
        }
        is_cleared
    }

    pub(super) fn failed_receipt(&self, reason: &str, transaction: String) -> Receipt {
        Receipt { error_reason: Some(reason.to_owned()), transaction, ..self.blank_receipt() }
    }

    pub(super) fn blank_receipt(&self) -> Receipt {
        Receipt {
            network: self.sale.terms.network.clone(),
            payer: self.sale.payment.as_ref().map(|payment| payment.authorization.from.clone()),
            ..Receipt::default()
        }
    }
}
