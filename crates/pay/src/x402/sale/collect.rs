//! Having a payment settled, and finding out whether it was.
//!
//! Asking again cannot charge again, since the token takes a nonce once. For that very reason a
//! refusal that follows a doubt proves nothing, and only the chain or an operator can end the doubt.

use std::time::Duration;

use duta_types::Timestamp;

use super::Counter;
use crate::book::{Payment, State};
use crate::x402::facilitator::{self, Lapse, Receipt};
use crate::x402::node::Finding;
use crate::x402::payload::Signed;

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(4);
/// A facilitator that cannot be reached has moved nothing, so the task can soon ask anew.
const LAST_PAUSE_WHILE_SURE: Duration = Duration::from_secs(1);
/// With no node to read, so many unclear refusals end the asking.
const MAX_REFUSALS: u32 = 3;
/// How long after a payment's expiry a node gets to show a block from after it.
const NODE_LAG: Duration = Duration::from_secs(60);
const UNSETTLED: &str = "the facilitator did not settle it";

pub(super) enum Settlement {
    Paid(Receipt),
    /// An operator lets the buyer have the work without it.
    Waived,
    /// It has surely not been settled, for this reason.
    Refused(String),
    /// With the transaction, if one was named.
    Unknown(String),
}

impl Counter<'_> {
    /// Has the payment settled, unless the book already says how that went. With `is_resent`, the
    /// buyer has sent it in this turn, so an earlier refusal does not count.
    pub(super) async fn collect(&self, payment: &Signed, is_resent: bool) -> Settlement {
        let entry = self.entry().await;
        let state = entry.as_ref().map_or(State::Settling, |entry| entry.state);
        if !(is_resent && state == State::Unpaid)
            && let Some(known) = entry.and_then(|entry| self.recorded(entry))
        {
            return known;
        }
        self.advance(State::Settling, "", "").await;
        let settlement = self.ask(payment, state == State::Settling).await;
        self.record(payment, settlement).await
    }

    /// What the book says has come of a payment, unless that is still being found out.
    pub(super) fn recorded(&self, entry: Payment) -> Option<Settlement> {
        Some(match entry.state {
            State::Accepted | State::Settling | State::Ordered => return None,
            State::Paid | State::Undelivered | State::Refunded => self.paid_by(entry.reference),
            State::Waived => Settlement::Waived,
            State::Unconfirmed => Settlement::Unknown(entry.reference),
            State::Unpaid | State::Void | State::Interrupted | State::Replaced => {
                Settlement::Refused(entry.reason)
            }
        })
    }

    /// Writes `settlement` in the book. An operator's decision that came first stands.
    pub(super) async fn record(&self, payment: &Signed, settlement: Settlement) -> Settlement {
        let entry = match &settlement {
            Settlement::Paid(receipt) => {
                self.advance(State::Paid, &receipt.transaction, "").await;
                return settlement;
            }
            Settlement::Waived => return settlement,
            Settlement::Refused(reason) => {
                self.note_debt().await;
                self.advance(self.sale.state_if_unsettled(), "", reason).await
            }
            Settlement::Unknown(transaction) => {
                let (nonce, expiry) = (&payment.authorization.nonce, payment.expiry());
                let why = format!(
                    "it may have been settled. Its nonce is {nonce}, and it can be mined until {expiry}"
                );
                self.note_debt().await;
                self.advance(State::Unconfirmed, transaction, &why).await
            }
        };
        entry.and_then(|entry| self.recorded(entry)).unwrap_or(settlement)
    }

    /// Asks until the outcome is known, or until waiting longer would not make it so.
    async fn ask(&self, payment: &Signed, was_asked: bool) -> Settlement {
        let request = facilitator::request(payment, &self.sale.terms, self.resource());
        let patience = Duration::from_secs(self.sale.terms.max_timeout_seconds);
        let last_try = payment.expiry().min(Timestamp::now().after(patience));
        let (mut doubt, mut pause) = (was_asked.then(String::new), FIRST_PAUSE);
        let mut refusals = 0;
        loop {
            let named = match self.till.facilitator.settle(&request).await {
                Ok(receipt) if receipt.success => return Settlement::Paid(receipt),
                Ok(receipt) if doubt.is_none() && receipt.proves_nothing_was_sent() => {
                    // Whoever has the authorization can submit it, which may be what emptied the wallet.
                    let refused = Settlement::Refused(receipt.error_reason.unwrap_or_default());
                    return self.read_chain(payment).await.unwrap_or(refused);
                }
                Ok(receipt) => {
                    refusals += 1;
                    Some(receipt.transaction)
                }
                Err(Lapse::InDoubt(named)) => Some(named),
                Err(Lapse::NotActedOn) if doubt.is_none() && pause > LAST_PAUSE_WHILE_SURE => {
                    return Settlement::Refused(UNSETTLED.to_owned());
                }
                Err(Lapse::NotActedOn) => None,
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
    pub(super) async fn read_chain(&self, payment: &Signed) -> Option<Settlement> {
        match self.till.node.as_ref()?.find(payment, &self.sale.terms).await {
            Ok(Finding::Transferred(transaction)) => Some(self.paid_by(transaction)),
            Ok(Finding::Lost(reason)) => Some(Settlement::Refused(reason.to_owned())),
            Ok(Finding::Pending) => None,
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
