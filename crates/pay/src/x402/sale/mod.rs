//! One task's sale: offer, verify, claim, work, settle, and only then the result.
//!
//! Each stage is on disk before it starts, so a turn that is resumed knows what may have happened.

mod accept;
mod collect;
mod release;
mod settle;
mod work;

use duta_engine::{AnyAgent, Books, Deferred, Failure, Turn, Withheld};
use duta_types::x402::{ERROR, RECEIPTS, REQUIRED, STATUS};
use duta_types::{Artifact, Json, Metadata, Part, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Till;
use super::facilitator::Receipt;
use super::payload::{Refusal, Signed};
use super::terms::Terms;
use crate::book::{Payment, State, debt};
use crate::note::Note;

/// After so many payments that failed, the task does.
const MAX_RECEIPTS: usize = 10;

#[derive(Serialize, Deserialize)]
pub(super) struct Sale {
    pub(super) skill: String,
    /// What is bought. No later message changes it, but for the answer to a question.
    pub(super) call: Deferred,
    pub(super) terms: Terms,
    pub(super) stage: Stage,
    /// An MCP host pays with a new call, so no task is left waiting for it.
    pub(super) is_one_shot: bool,
    /// The one that was last claimed.
    pub(super) payment: Option<Signed>,
    /// The id of the payment under which work with effects began. That one stays unpaid, and so
    /// holds up its buyer, until it or another is settled.
    #[serde(default)]
    owed: Option<String>,
    /// The buyer gets no credit, so its payment is settled before the work.
    #[serde(default)]
    pays_first: bool,
    /// The inner agent's memo, while it waits for an answer.
    pub(super) question: Option<Json>,
    /// Those of the turns that ended in a question.
    artifacts: Vec<Artifact>,
    result: Option<Withheld>,
    receipts: Vec<Receipt>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Stage {
    Offered,
    Working,
    Settling,
}

impl Note for Sale {
    const NAME: &str = "x402";
}

/// A sale, with all that one turn of it needs.
pub(super) struct Counter<'a> {
    pub(super) inner: &'a AnyAgent,
    pub(super) till: &'a Till,
    pub(super) books: Books,
    pub(super) turn: &'a Turn,
    pub(super) sale: Sale,
}

impl Sale {
    pub(super) fn new(skill: String, call: Deferred, terms: Terms) -> Self {
        Self {
            skill,
            call,
            terms,
            stage: Stage::Offered,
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

    fn payment_id(&self) -> Option<String> {
        self.payment.as_ref().map(|payment| payment.id(&self.terms))
    }

    /// Nothing is owed for work that has not begun.
    fn state_if_unsettled(&self) -> State {
        if self.owed.is_some() || self.result.is_some() { State::Unpaid } else { State::Void }
    }
}

impl Counter<'_> {
    pub(super) async fn serve(mut self) -> Result<Withheld, Failure> {
        let was_cut = self.turn.is_resumed() && self.sale.stage == Stage::Working;
        let mut is_resent = self.sale.stage == Stage::Offered && !self.is_cleared().await;
        if is_resent && let Some(answer) = self.accept().await {
            return Ok(answer);
        }
        if self.sale.result.is_none()
            && let Some(answer) = self.work(was_cut, std::mem::take(&mut is_resent)).await?
        {
            return Ok(answer);
        }
        Ok(self.deliver(is_resent).await)
    }

    async fn enter(&mut self, stage: Stage) {
        self.sale.stage = stage;
        self.turn.save_bookmark(self.sale.write()).await;
    }

    /// The book's entry for the payment that was last claimed.
    async fn entry(&self) -> Option<Payment> {
        Payment::read(&self.books, &self.sale.payment_id()?).await
    }

    async fn advance(&self, state: State, transaction: &str, reason: &str) -> Option<Payment> {
        Payment::advance(&self.books, &self.sale.payment_id()?, state, transaction, reason).await
    }

    /// Comes before the payment is marked as owed, so that a kill between the two loses neither.
    async fn note_debt(&self) {
        if let Some(owed) = &self.sale.owed {
            debt::note_address(&self.books, owed, self.kept_until()).await;
        }
    }

    fn kept_until(&self) -> Timestamp {
        Timestamp::now().after(self.till.retention)
    }

    /// Asks for a payment, after saying `why`.
    fn offer(&mut self, why: &str) -> Withheld {
        self.sale.stage = Stage::Offered;
        let Sale { skill, terms, result, is_one_shot, .. } = &self.sale;
        let text = format!("{why} `{skill}` costs {}, by x402.", terms.price());
        let mut offer = match *is_one_shot && result.is_none() {
            true => Withheld::refusal(text),
            false => Withheld::asking(vec![text.into()], Some(self.sale.write())),
        };
        let required = json!({ "x402Version": 2, "error": why, "resource": self.resource(), "accepts": [terms] });
        offer.metadata.insert(REQUIRED.to_owned(), required.into());
        self.marked(offer, "payment-required")
    }

    /// Says why a payment failed, and asks for another.
    fn refuse(&mut self, Refusal { code, reason, words }: Refusal) -> Withheld {
        let network = self.sale.terms.network.clone();
        self.sale.receipts.push(Receipt {
            error_reason: Some(reason),
            network,
            ..Receipt::default()
        });
        let why = format!("The payment failed: {words}.");
        let mut answer = match self.sale.receipts.len() {
            ..MAX_RECEIPTS if self.sale.result.is_none() => self.offer(&why),
            ..MAX_RECEIPTS => {
                self.offer(&format!("{why} The work is done, and its result waits in this task."))
            }
            _ => Withheld::failure(format!("{why} No more are taken for this task.")),
        };
        answer.metadata.insert(ERROR.to_owned(), json!(code).into());
        self.marked(answer, "payment-failed")
    }

    fn marked(&self, mut answer: Withheld, status: &str) -> Withheld {
        answer.metadata.extend(self.standing(status));
        if answer.parts.is_empty() {
            // Metadata needs a message.
            answer.parts.push(Part::text(status.replace("payment-", "Payment ") + "."));
        }
        answer
    }

    fn standing(&self, status: &str) -> Metadata {
        let fields = [(STATUS, json!(status)), (RECEIPTS, json!(self.sale.receipts))];
        fields.into_iter().map(|(name, value)| (name.to_owned(), value.into())).collect()
    }

    fn resource(&self) -> Value {
        let skill =
            String::from_iter(url::form_urlencoded::byte_serialize(self.sale.skill.as_bytes()));
        let url = format!("a2a://{}/{skill}", self.books.agent());
        json!({ "url": url, "description": self.sale.skill, "mimeType": "application/json" })
    }
}
