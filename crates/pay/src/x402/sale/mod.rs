//! One task's sale. The price is offered, a payment is verified and claimed, the work runs, the
//! payment is settled, and only then is the result shown.
//!
//! Each stage is on disk before it starts, so a turn that is resumed knows what may have happened.

mod accept;
mod collect;
mod release;
mod settle;
mod work;

use duta_engine::ext::*;
use duta_engine::{AnyAgent, DeferredCall, DocumentStore, Failure, Turn};
use duta_types::x402::{ERROR, PAYLOAD, RECEIPTS, REQUIRED, STATUS};
use duta_types::{Artifact, Json, Message, Metadata, Part, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Till;
use super::facilitator::Receipt;
use super::payload::{PaymentRefusal, SignedTransfer};
use super::terms::PaymentRequirements;
use crate::ledger::{Payment, PaymentState, debt};
use crate::withheld::WithheldResult;
use crate::wrapper_state::WrapperState;

/// The task fails after this many failed payments.
const MAX_RECEIPTS: usize = 10;

#[derive(Serialize, Deserialize)]
pub(super) struct Sale {
    pub(super) skill: String,
    /// The call that is bought. No later message changes it, except the answer to a question from
    /// the work.
    pub(super) call: DeferredCall,
    pub(super) terms: PaymentRequirements,
    pub(super) stage: SaleStage,
    /// Whether the task ends when it asks for payment. An MCP host pays with a new call, so no task
    /// is left waiting for it.
    pub(super) is_one_shot: bool,
    /// The payment that was last claimed.
    pub(super) payment: Option<SignedTransfer>,
    /// The id of the payment under which work with effects began. That payment stays unpaid, and so
    /// blocks its buyer, until it or another payment is settled.
    #[serde(default)]
    owed: Option<String>,
    /// The buyer gets no credit, so its payment is settled before the work.
    #[serde(default)]
    pays_first: bool,
    /// The inner agent's memo, while it waits for an answer.
    pub(super) question: Option<Json>,
    /// The artifacts of the turns that ended in a question.
    artifacts: Vec<Artifact>,
    result: Option<WithheldResult>,
    receipts: Vec<Receipt>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum SaleStage {
    Offered,
    Working,
    Settling,
}

impl WrapperState for Sale {
    const NAME: &str = "x402";
}

/// One turn of a sale.
pub(super) struct SaleTurn<'a> {
    pub(super) inner: &'a AnyAgent,
    pub(super) till: &'a Till,
    pub(super) documents: DocumentStore,
    pub(super) turn: &'a Turn,
    pub(super) sale: Sale,
}

impl Sale {
    pub(super) fn new(skill: String, call: DeferredCall, terms: PaymentRequirements) -> Self {
        Self {
            skill,
            call,
            terms,
            stage: SaleStage::Offered,
            is_one_shot: false,
            payment: None,
            owed: None,
            pays_first: false,
            question: None,
            artifacts: Vec::new(),
            result: None,
            receipts: Vec::new(),
        }
    }

    /// The call, if a turn with `message` may get as far as running it.
    pub(super) fn work_for(&self, message: &Message) -> Option<&DeferredCall> {
        let is_paid = self.stage != SaleStage::Offered || message.metadata.contains_key(PAYLOAD);
        (is_paid && self.result.is_none()).then_some(&self.call)
    }

    fn payment_id(&self) -> Option<String> {
        self.payment.as_ref().map(|payment| payment.id(&self.terms))
    }

    /// Nothing is owed for work that has not begun.
    fn state_if_unsettled(&self) -> PaymentState {
        if self.owed.is_some() || self.result.is_some() {
            PaymentState::Unpaid
        } else {
            PaymentState::Void
        }
    }
}

impl SaleTurn<'_> {
    pub(super) async fn serve(mut self) -> Result<WithheldResult, Failure> {
        let was_interrupted = self.turn.is_resumed() && self.sale.stage == SaleStage::Working;
        let mut is_resent = self.sale.stage == SaleStage::Offered && !self.is_cleared().await;
        if is_resent && let Some(answer) = self.accept().await {
            return Ok(answer);
        }
        if self.sale.result.is_none()
            && let Some(answer) = self.work(was_interrupted, std::mem::take(&mut is_resent)).await?
        {
            return Ok(answer);
        }
        Ok(self.deliver(is_resent).await)
    }

    async fn enter(&mut self, stage: SaleStage) {
        self.sale.stage = stage;
        self.turn.save_bookmark(self.sale.write()).await;
    }

    /// The ledger's record of the payment that was last claimed.
    async fn stored_payment(&self) -> Option<Payment> {
        Payment::read(&self.documents, &self.sale.payment_id()?).await
    }

    async fn advance(&self, state: PaymentState, transaction: &str, why: &str) -> Option<Payment> {
        Payment::advance(&self.documents, &self.sale.payment_id()?, state, transaction, why).await
    }

    /// Records the debt against an anonymous buyer's address. This comes before the payment is
    /// marked as owed, so that a crash between the two steps loses neither.
    async fn record_debt(&self) {
        if let Some(owed) = &self.sale.owed {
            debt::record_address_debt(&self.documents, owed, self.expires()).await;
        }
    }

    fn expires(&self) -> Timestamp {
        Timestamp::now().after(self.till.retention)
    }

    /// Asks for a payment, after saying `why`.
    fn offer(&mut self, why: &str) -> WithheldResult {
        self.sale.stage = SaleStage::Offered;
        let Sale { skill, terms, result, is_one_shot, .. } = &self.sale;
        let text = format!("{why} `{skill}` costs {}, by x402.", terms.price());
        let mut offer = match *is_one_shot && result.is_none() {
            true => WithheldResult::refusal(text),
            false => WithheldResult::asking(vec![text.into()], Some(self.sale.write())),
        };
        let required = json!({ "x402Version": 2, "error": why, "resource": self.resource(), "accepts": [terms] });
        offer.metadata.insert(REQUIRED.to_owned(), required.into());
        self.with_payment_status(offer, "payment-required")
    }

    /// Says why a payment failed, and asks for another.
    fn refuse(&mut self, PaymentRefusal { code, reason, words }: PaymentRefusal) -> WithheldResult {
        let network = self.sale.terms.network.clone();
        let receipt = Receipt { error_reason: Some(reason), network, ..Receipt::default() };
        self.sale.receipts.push(receipt);
        let why = format!("The payment failed: {words}.");
        let mut answer = match self.sale.receipts.len() {
            ..MAX_RECEIPTS if self.sale.result.is_none() => self.offer(&why),
            ..MAX_RECEIPTS => {
                self.offer(&format!("{why} The work is done, and its result waits in this task."))
            }
            _ => WithheldResult::failure(format!("{why} No more are taken for this task.")),
        };
        answer.metadata.insert(ERROR.to_owned(), json!(code).into());
        self.with_payment_status(answer, "payment-failed")
    }

    fn with_payment_status(&self, mut answer: WithheldResult, status: &str) -> WithheldResult {
        answer.metadata.extend(self.payment_metadata(status));
        if answer.parts.is_empty() {
            // A status with no parts has no message, and so could not carry the metadata.
            answer.parts.push(Part::text(status.replace("payment-", "Payment ") + "."));
        }
        answer
    }

    fn payment_metadata(&self, status: &str) -> Metadata {
        let fields = [(STATUS, json!(status)), (RECEIPTS, json!(self.sale.receipts))];
        fields.into_iter().map(|(name, value)| (name.to_owned(), value.into())).collect()
    }

    fn resource(&self) -> Value {
        let skill =
            String::from_iter(url::form_urlencoded::byte_serialize(self.sale.skill.as_bytes()));
        let url = format!("a2a://{}/{skill}", self.turn.agent_name());
        json!({ "url": url, "description": self.sale.skill, "mimeType": "application/json" })
    }
}
