//! From a result that is withheld to one that is paid for.

use std::time::Duration;

use duta_engine::Withheld;
use duta_types::Timestamp;

use super::{Counter, Stage};
use crate::book::{self, Kept, PAYMENTS, Payment, State};
use crate::x402::facilitator::{self, Lapse, Receipt};
use crate::x402::payload::{Refusal, Signed};

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(8);
/// A facilitator that cannot be reached has moved nothing, so the task can soon ask anew.
const LAST_PAUSE_WHILE_SURE: Duration = Duration::from_secs(1);
/// How long before its expiry a payment is last looked at, so that it can still be verified.
const LAST_CALL: Duration = Duration::from_secs(20);
const UNSETTLED: &str = "the facilitator did not settle it";

enum Settlement {
    Paid(Receipt),
    Refused(String),
    /// With the transaction, if one was named.
    Unconfirmed(String),
}

impl Counter<'_> {
    /// `was_cut` says that the facilitator may have been asked already.
    pub(super) async fn settle(mut self, was_cut: bool) -> Withheld {
        // Once money may move, the buyer must get the result.
        self.turn.insist();
        self.enter(Stage::Settling).await;
        let Some(payment) = self.sale.payment.clone() else {
            return self.offer("Payment is required.");
        };
        let blank = Receipt {
            network: self.sale.terms.network.clone(),
            payer: Some(payment.authorization.from.clone()),
            ..Receipt::default()
        };
        let id = payment.id(&self.sale.terms);
        let read = || async { Ok(Some(Kept::<Payment>::read(&self.books, PAYMENTS, &id).await?)) };
        let settlement = match book::persist(read).await.map(|kept| kept.value) {
            Some(Payment { state: State::Paid, reference: transaction, .. }) => {
                Settlement::Paid(Receipt { success: true, transaction, ..blank.clone() })
            }
            Some(Payment { state: State::Unpaid, reason, .. }) if was_cut => {
                Settlement::Refused(reason)
            }
            _ => self.press(&payment, was_cut).await,
        };
        match settlement {
            Settlement::Paid(receipt) => {
                self.advance(State::Paid, &receipt.transaction, "").await;
                self.release(receipt, "payment-completed")
            }
            Settlement::Refused(reason) => {
                self.advance(State::Unpaid, "", &reason).await;
                self.refuse(Refusal::of(&reason, "SETTLEMENT_FAILED"))
            }
            Settlement::Unconfirmed(transaction) => {
                let why = "the facilitator may have settled it, and has not said so";
                self.advance(State::Unconfirmed, &transaction, why).await;
                let error_reason = Some("settlement_pending".to_owned());
                self.release(Receipt { error_reason, transaction, ..blank }, "payment-verified")
            }
        }
    }

    /// Asks until there is an answer or the payment expires. Asking again cannot charge again, since
    /// the token takes a nonce once. For that very reason a refusal that follows a doubt proves nothing.
    async fn press(&self, payment: &Signed, was_cut: bool) -> Settlement {
        self.advance(State::Settling, "", "").await;
        let request = facilitator::request(payment, &self.sale.terms, self.resource());
        let patience = Duration::from_secs(self.sale.terms.max_timeout_seconds);
        let end = payment.expiry().min(Timestamp::now().after(patience)).before(LAST_CALL);
        let (mut doubt, mut pause) = (was_cut.then(String::new), FIRST_PAUSE);
        loop {
            match self.till.facilitator.settle(&request).await {
                Ok(receipt) if receipt.success => return Settlement::Paid(receipt),
                Ok(receipt) => {
                    let reason = receipt.error_reason.unwrap_or("it was not settled".into());
                    let is_spent = Refusal::of(&reason, "").code == "DUPLICATE_NONCE";
                    let doubt = doubt.or((is_spent && pause > FIRST_PAUSE).then(String::new));
                    return doubt.map_or(Settlement::Refused(reason), Settlement::Unconfirmed);
                }
                Err(Lapse::InDoubt(named)) => {
                    doubt = doubt.filter(|_| named.is_empty()).or(Some(named));
                }
                Err(Lapse::NotActedOn) if doubt.is_none() && pause > LAST_PAUSE_WHILE_SURE => {
                    return Settlement::Refused(UNSETTLED.to_owned());
                }
                Err(Lapse::NotActedOn) => {}
            }
            if let Some(transaction) =
                doubt.take_if(|_| pause == LONGEST_PAUSE && Timestamp::now() > end)
            {
                // A payment that still verifies has not been settled.
                return match self.till.facilitator.verify(&request).await {
                    Ok(Ok(())) if transaction.is_empty() => {
                        Settlement::Refused(UNSETTLED.to_owned())
                    }
                    _ => Settlement::Unconfirmed(transaction),
                };
            }
            tokio::time::sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    fn release(&mut self, receipt: Receipt, status: &str) -> Withheld {
        self.sale.receipts.push(receipt);
        let result =
            self.sale.result.take().unwrap_or_else(|| Withheld::failure("There is no result."));
        self.marked(result, status)
    }
}
