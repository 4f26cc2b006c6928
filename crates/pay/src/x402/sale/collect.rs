//! Has a payment settled, and finds out whether it was.
//!
//! Asking again cannot charge again, since the token accepts a nonce only once. For the same
//! reason, a refusal that follows an unclear answer proves nothing. Only the chain or an operator
//! can then say what happened.

use std::time::Duration;

use duta_types::Timestamp;

use super::SaleTurn;
use crate::ledger::{Payment, PaymentState};
use crate::x402::facilitator::{self, FacilitatorError, Receipt};
use crate::x402::node::TransferStatus;
use crate::x402::payload::SignedTransfer;

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(4);
/// The longest pause between tries while the facilitator cannot be reached. No money has moved, so
/// the task can soon ask for a new payment.
const LAST_PAUSE_WHILE_SURE: Duration = Duration::from_secs(1);
/// Without a node to read, the asking ends after this many unclear refusals.
const MAX_REFUSALS: u32 = 3;
/// How long after a payment's expiry a node may take to show a later block.
const NODE_LAG: Duration = Duration::from_secs(60);
const UNSETTLED: &str = "the facilitator did not settle it";

pub(super) enum Settlement {
    Paid(Receipt),
    /// An operator lets the buyer have the work without paying.
    Waived,
    /// The payment has surely not been settled, for this reason.
    Refused(String),
    /// The outcome is unknown. This holds the transaction, if one was named.
    Unknown(String),
}

impl SaleTurn<'_> {
    /// Has the payment settled, unless the ledger already has its outcome. With `is_resent`, the
    /// buyer has sent the payment in this turn, so an earlier refusal does not count.
    pub(super) async fn collect(&self, payment: &SignedTransfer, is_resent: bool) -> Settlement {
        let stored = self.stored_payment().await;
        let state = stored.as_ref().map_or(PaymentState::Settling, |stored| stored.state);
        if !(is_resent && state == PaymentState::Unpaid)
            && let Some(known) = stored.and_then(|stored| self.recorded(stored))
        {
            return known;
        }
        self.advance(PaymentState::Settling, "", "").await;
        let settlement = self.ask(payment, state == PaymentState::Settling).await;
        self.record(payment, settlement).await
    }

    /// The outcome that the ledger has for a payment, unless that is still being found out.
    pub(super) fn recorded(&self, stored: Payment) -> Option<Settlement> {
        Some(match stored.state {
            PaymentState::Accepted | PaymentState::Settling | PaymentState::Ordered => return None,
            PaymentState::Paid | PaymentState::Undelivered | PaymentState::Refunded => {
                self.paid_by(stored.reference)
            }
            PaymentState::Waived => Settlement::Waived,
            PaymentState::Unconfirmed => Settlement::Unknown(stored.reference),
            PaymentState::Unpaid
            | PaymentState::Void
            | PaymentState::Interrupted
            | PaymentState::Replaced => Settlement::Refused(stored.reason),
        })
    }

    /// Writes `settlement` to the ledger. An earlier decision by an operator takes precedence.
    pub(super) async fn record(
        &self,
        payment: &SignedTransfer,
        settlement: Settlement,
    ) -> Settlement {
        let stored = match &settlement {
            Settlement::Paid(receipt) => {
                self.advance(PaymentState::Paid, &receipt.transaction, "").await;
                return settlement;
            }
            Settlement::Waived => return settlement,
            Settlement::Refused(reason) => {
                self.record_debt().await;
                self.advance(self.sale.state_if_unsettled(), "", reason).await
            }
            Settlement::Unknown(transaction) => {
                let (nonce, expiry) = (&payment.authorization.nonce, payment.expiry());
                let why = format!(
                    "it may have been settled. Its nonce is {nonce}, and it can be mined until {expiry}"
                );
                self.record_debt().await;
                self.advance(PaymentState::Unconfirmed, transaction, &why).await
            }
        };
        stored.and_then(|stored| self.recorded(stored)).unwrap_or(settlement)
    }

    /// Asks the facilitator to settle until the outcome is known, or until waiting longer would not
    /// reveal it.
    async fn ask(&self, payment: &SignedTransfer, was_asked: bool) -> Settlement {
        let request = facilitator::request(payment, &self.sale.terms, self.resource());
        let timeout = Duration::from_secs(self.sale.terms.max_timeout_seconds);
        let last_try = payment.expiry().min(Timestamp::now().after(timeout));
        let (mut doubt, mut pause) = (was_asked.then(String::new), FIRST_PAUSE);
        let mut refusals = 0;
        loop {
            let named = match self.till.facilitator.settle(&request).await {
                Ok(receipt) if receipt.success => return Settlement::Paid(receipt),
                Ok(receipt) if doubt.is_none() && receipt.proves_nothing_was_sent() => {
                    // Anyone who has the authorization can submit it, and that very transfer may be
                    // what emptied the wallet.
                    let refused = Settlement::Refused(receipt.error_reason.unwrap_or_default());
                    return self.read_chain(payment).await.unwrap_or(refused);
                }
                Ok(receipt) => {
                    refusals += 1;
                    Some(receipt.transaction)
                }
                Err(FacilitatorError::InDoubt(named)) => Some(named),
                Err(FacilitatorError::NotActedOn)
                    if doubt.is_none() && pause > LAST_PAUSE_WHILE_SURE =>
                {
                    return Settlement::Refused(UNSETTLED.to_owned());
                }
                Err(FacilitatorError::NotActedOn) => None,
            };
            if let Some(named) = named {
                doubt = doubt.filter(|_| named.is_empty()).or(Some(named));
            }
            if let Some(transaction) = &doubt {
                if let Some(settlement) = self.read_chain(payment).await {
                    return settlement;
                }
                let is_hopeless = match self.till.node {
                    Some(_) => Timestamp::now() > last_try.after(NODE_LAG),
                    None => Timestamp::now() > last_try || refusals >= MAX_REFUSALS,
                };
                if is_hopeless {
                    return Settlement::Unknown(transaction.clone());
                }
            }
            tokio::time::sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    /// What the chain says for certain, if there is a node to ask.
    pub(super) async fn read_chain(&self, payment: &SignedTransfer) -> Option<Settlement> {
        match self.till.node.as_ref()?.find(payment, &self.sale.terms).await {
            Ok(TransferStatus::Transferred(transaction)) => Some(self.paid_by(transaction)),
            Ok(TransferStatus::Lost(reason)) => Some(Settlement::Refused(reason.to_owned())),
            Ok(TransferStatus::Pending) => None,
            Err(why) => {
                tracing::warn!("the chain did not say what became of a payment: {why:?}");
                None
            }
        }
    }

    fn paid_by(&self, transaction: String) -> Settlement {
        Settlement::Paid(Receipt { success: true, transaction, ..self.blank_receipt() })
    }
}
