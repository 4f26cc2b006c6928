//! The work that is bought. Once work with effects has begun, its buyer can no longer stop it, and
//! its payment is settled before it can expire.

use std::time::Duration;

use duta_engine::ext::*;
use duta_engine::{Failure, Protection};
use duta_types::{TaskState, Timestamp};
use tokio::sync::Notify;

use super::collect::Settlement;
use super::{SaleStage, SaleTurn};
use crate::ledger::PaymentState;
use crate::withheld::WithheldResult;
use crate::wrapper_state::WrapperState;
use crate::x402::payload::SignedTransfer;

/// How long before its expiry a payment is settled, which leaves time for a block or two.
const SETTLING_MARGIN: Duration = Duration::from_secs(25);
const CUT_SHORT: &str = "The server stopped while this task was running, so its outcome is unknown. \
                         It was not run again";

impl SaleTurn<'_> {
    /// Runs the work. Returns the answer that ends the turn, or `None` if there is now a result to
    /// be paid for.
    pub(super) async fn work(
        &mut self,
        was_interrupted: bool,
        is_resent: bool,
    ) -> Result<Option<WithheldResult>, Failure> {
        let follows_job = self.turn.job().is_some();
        if was_interrupted && !follows_job && self.is_read_only() != Some(true) {
            return Ok(Some(self.fail(WithheldResult::doubt(CUT_SHORT)).await));
        }
        let unsettled = self.sale.payment.clone().filter(|_| self.has_effects());
        if let Some(payment) = &unsettled {
            if !follows_job
                && self.must_pay_first(payment).await
                && let Err(request) = self.settle(is_resent).await
            {
                return Ok(Some(request));
            }
            self.sale.owed.get_or_insert(payment.id(&self.sale.terms));
            self.turn.protect(Protection::FromCaller).await;
        }
        self.enter(SaleStage::Working).await;
        let mut done = self.run(unsettled.as_ref()).await?;
        if !done.state.is_terminal() {
            self.sale.artifacts.append(&mut done.artifacts);
            self.sale.question = done.memo.take();
            done.memo = Some(self.sale.write());
            return Ok(Some(self.with_payment_status(done, "payment-verified")));
        }
        if done.state != TaskState::Completed {
            return Ok(Some(self.fail(done).await));
        }
        done.artifacts.splice(..0, self.sale.artifacts.drain(..));
        self.sale.result = Some(done);
        Ok(None)
    }

    /// Whether the buyer gets no credit, or has used it up during an earlier turn of this work.
    async fn must_pay_first(&self, payment: &SignedTransfer) -> bool {
        self.sale.pays_first
            || self.sale.owed.as_ref().is_some_and(|owed| *owed != payment.id(&self.sale.terms))
            || self.time_to_settle(payment).is_zero()
            || self
                .stored_payment()
                .await
                .is_some_and(|stored| stored.state != PaymentState::Accepted)
    }

    /// Runs the work, and settles the `unsettled` payment early if the work is about to outlast it.
    async fn run(&self, unsettled: Option<&SignedTransfer>) -> Result<WithheldResult, Failure> {
        let ended = Notify::new();
        let work = async {
            let done = WithheldResult::run(self.turn, self.inner, &self.sale.call).await;
            ended.notify_one();
            done
        };
        let settling = async {
            let Some(payment) = unsettled else { return };
            tokio::select! {
                biased;
                () = ended.notified() => return,
                () = tokio::time::sleep(self.time_to_settle(payment)) => {}
            }
            self.turn.protect(Protection::Full).await;
            // A replica that has lost the task gets no further than this.
            tokio::select! {
                biased;
                () = self.turn.stopped() => return,
                () = self.turn.save_bookmark(self.sale.write()) => {}
            }
            // The settlement is not dropped when the work ends, since its outcome would then be
            // unknown.
            self.collect(payment, false).await;
            self.turn.protect(Protection::FromCaller).await;
        };
        tokio::join!(work, settling).0
    }

    /// Ends a task whose work gave no result. Only the reason is shown, and what became of the payment.
    async fn fail(&mut self, done: WithheldResult) -> WithheldResult {
        let was_asked = |state| state != PaymentState::Accepted;
        let settlement = match (&self.sale.payment, self.stored_payment().await) {
            (Some(payment), Some(stored)) if was_asked(stored.state) => {
                Some(self.collect(payment, false).await)
            }
            _ => None,
        };
        let (charge, status) = match settlement {
            Some(Settlement::Paid(receipt)) => {
                let why = "the work failed after it was paid for";
                self.advance(PaymentState::Undelivered, "", why).await;
                self.sale.receipts.push(receipt);
                let charge = "the payment had already been settled. Ask the seller for a refund";
                (charge, "payment-completed")
            }
            Some(Settlement::Unknown(transaction)) => {
                self.sale.receipts.push(self.failed_receipt("settlement_pending", transaction));
                ("the payment may have been settled. Ask the seller to check", "payment-verified")
            }
            _ => {
                let (state, why) = match (self.is_read_only() == Some(true), &done) {
                    // The buyer can bring this about, so the effects must not be free.
                    (false, WithheldResult { is_too_large: true, .. }) => {
                        self.record_debt().await;
                        let why = "the work was done, and its result was too large to keep";
                        (PaymentState::Unpaid, why)
                    }
                    (false, WithheldResult { is_in_doubt: true, .. }) => {
                        self.record_debt().await;
                        (PaymentState::Interrupted, "the work was cut short")
                    }
                    _ => (PaymentState::Void, "the work failed"),
                };
                self.advance(state, "", why).await;
                ("nothing was charged", "payment-failed")
            }
        };
        let text = match done.text() {
            reason if reason == CUT_SHORT => format!("{reason}, and {charge}."),
            reason => format!("{reason} {}{}.", charge[..1].to_uppercase(), &charge[1..]),
        };
        let mut failed = WithheldResult::failure(text.trim());
        (failed.state, failed.had_no_effect) = (done.state, done.had_no_effect);
        self.with_payment_status(failed, status)
    }

    /// How long the payment may stay unsettled. A payment that is signed for longer than the seller
    /// asked gets no extra time, or the buyer could run the work into `turn_timeout` and be charged
    /// nothing.
    fn time_to_settle(&self, payment: &SignedTransfer) -> Duration {
        let now = Timestamp::now();
        let asked = now.after(Duration::from_secs(self.sale.terms.max_timeout_seconds));
        let left = payment.expiry().min(asked).before(SETTLING_MARGIN).millis() - now.millis();
        Duration::from_millis(left.try_into().unwrap_or(0))
    }

    pub(super) fn has_effects(&self) -> bool {
        self.sale.owed.is_some() || self.is_read_only() == Some(false)
    }

    /// `None` if the agent would not run the call as it stands.
    fn is_read_only(&self) -> Option<bool> {
        self.turn.preview(self.inner, &self.sale.call).map(|preview| preview.is_read_only)
    }
}
