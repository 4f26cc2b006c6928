//! From a message to a payment that is verified, and this task's alone.

use std::time::Duration;

use duta_engine::Withheld;
use duta_engine::store::StoreError;
use duta_types::x402::{PAYLOAD, STATUS};

use super::{Counter, Stage};
use crate::book::debt::{self, Credit};
use crate::book::{self, Kept, PAYMENTS, Payment, State};
use crate::x402::facilitator;
use crate::x402::payload::{Refusal, Signed};

const PUT_OFF: &str = "The payment could not be checked just now, and was not used. Send it again.";
const WAITING: &str = "The call waits until the buyer's earlier work has been paid for.";
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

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
                let id = payment.id(&self.sale.terms);
                let earlier = self.sale.payment_id();
                if earlier.as_ref() != Some(&id) && earlier != self.sale.owed {
                    self.advance(State::Replaced, "", &format!("see {id}")).await;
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
        let id = payment.id(&self.sale.terms);
        let needs_credit =
            self.sale.owed.is_none() && self.sale.result.is_none() && self.has_effects();
        let mut pause = None;
        loop {
            // Looked at first, since a facilitator has no clear word for a payment that is spent.
            let is_own = self.is_own(&id).await?;
            // Read before verifying, so that the funds are checked after earlier work has taken its own.
            let credit = match needs_credit && !is_own {
                true => self.credit(payment, &id).await?,
                false => Credit::Granted(Vec::new()),
            };
            if pause.is_none() || !matches!(credit, Credit::InUse) {
                self.verify(payment, &id).await?;
            }
            match credit {
                Credit::Refused(owed) => return Err(Obstacle::Refused(self.owing(&owed))),
                Credit::InUse => pause = Some(self.wait_for_credit(payment, pause).await?),
                Credit::Granted(debtors) => {
                    self.sale.pays_first = needs_credit
                        && debt::must_pay_first(&self.books, &payment.authorization.from).await?;
                    if is_own || self.entry_for(payment, &id).post(&self.books, debtors).await? {
                        return Ok(());
                    }
                }
            }
        }
    }

    async fn verify(&self, payment: &Signed, id: &str) -> Result<(), Obstacle> {
        let request = facilitator::request(payment, &self.sale.terms, self.resource());
        match self.till.facilitator.verify(&request).await.map_err(|_| Obstacle::Unavailable)? {
            Ok(()) => Ok(()),
            // Another task may have spent it meanwhile.
            Err(refusal) => self.is_own(id).await.and(Err(Obstacle::Refused(refusal))),
        }
    }

    async fn credit(&self, payment: &Signed, id: &str) -> Result<Credit, StoreError> {
        let (wallet, limit) = (&payment.authorization.from, self.till.max_unsettled.get());
        Credit::of(&self.books, wallet, id, limit, self.kept_until()).await
    }

    /// Pauses for longer than the `last` time, and returns for how long.
    async fn wait_for_credit(
        &self,
        payment: &Signed,
        last: Option<Duration>,
    ) -> Result<Duration, Obstacle> {
        if last.is_none() {
            self.turn.progress(WAITING).await;
        }
        let pause = last.map_or(FIRST_PAUSE, |last| LONGEST_PAUSE.min(last * 2));
        // Calls that came together must not all go to the facilitator together.
        tokio::time::sleep(pause.mul_f64(0.5 + rand::random::<f64>())).await;
        if payment.has_too_little_time() {
            let mut refusal =
                Refusal::of("invalid_exact_evm_payload_authorization_valid_before", "");
            refusal.words =
                "it ran out, unused, while earlier work was not yet paid for".to_owned();
            return Err(Obstacle::Refused(refusal));
        }
        Ok(pause)
    }

    fn owing(&self, owed: &Payment) -> Refusal {
        let way = match owed.state {
            State::Unpaid => "Pay for that task, or ask the seller to clear it",
            State::Unconfirmed => "The seller has yet to check that payment",
            _ => "That task waits for an answer",
        };
        let (id, task) = (&owed.id, self.name_task(owed));
        let words =
            format!("it was not used, since earlier work is not paid for: {id}{task}. {way}");
        Refusal { code: "SETTLEMENT_FAILED", reason: "earlier_work_unpaid".to_owned(), words }
    }

    /// An anonymous task's id is all that guards it, and a payment is public once it is settled.
    fn name_task(&self, payment: &Payment) -> String {
        let caller = self.turn.caller();
        match !caller.is_shared() && payment.caller == caller.name() {
            true => format!(", by your task {}", payment.task_id),
            false => String::new(),
        }
    }

    fn entry_for(&self, payment: &Signed, id: &str) -> Kept<Payment> {
        let terms = &self.sale.terms;
        let entry = Payment {
            payer: payment.authorization.from.clone(),
            amount: terms.amount.clone(),
            unit: format!("{}/erc20:{}", terms.network, terms.asset),
            minable_until: Some(payment.expiry()),
            ..Payment::accepted(self.turn, id, &self.sale.skill)
        };
        Kept::new(PAYMENTS, id, entry, self.kept_until())
    }

    /// False if no task has claimed it. This one has if it was killed then, or could not settle it.
    async fn is_own(&self, id: &str) -> Result<bool, Obstacle> {
        let Some(Kept { value: claimed, .. }) =
            Kept::<Payment>::read(&self.books, PAYMENTS, id).await?
        else {
            return Ok(false);
        };
        let is_usable = matches!(claimed.state, State::Accepted | State::Unpaid);
        if claimed.task_id == self.turn.task_id() && is_usable {
            return Ok(true);
        }
        let mut refusal = Refusal::of("invalid_exact_evm_nonce_already_used", "");
        refusal.words += &self.name_task(&claimed);
        Err(Obstacle::Refused(refusal))
    }
}
