//! One task's sale: offer, verify, claim, work, settle, and only then the result.
//!
//! Each stage is on disk before it starts, so a turn that is resumed knows what may have happened.

mod accept;
mod settle;

use duta_engine::{AnyAgent, Books, Deferred, Failure, Turn, Withheld};
use duta_types::x402::{ERROR, RECEIPTS, REQUIRED, STATUS};
use duta_types::{Artifact, Json, Metadata, Part, TaskState};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Till;
use super::facilitator::Receipt;
use super::payload::{Refusal, Signed};
use super::terms::Terms;
use crate::book::{Payment, State};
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
        let (is_one_shot, payment, question, artifacts, result, receipts) = Default::default();
        let stage = Stage::Offered;
        Self {
            skill,
            call,
            terms,
            stage,
            is_one_shot,
            payment,
            question,
            artifacts,
            result,
            receipts,
        }
    }
}

impl Counter<'_> {
    pub(super) async fn serve(mut self) -> Result<Withheld, Failure> {
        let cut_at = Some(self.sale.stage).filter(|_| self.turn.is_resumed());
        if self.sale.stage == Stage::Offered
            && let Some(answer) = self.accept().await
        {
            return Ok(answer);
        }
        if self.sale.result.is_none()
            && let Some(answer) = self.work(cut_at == Some(Stage::Working)).await?
        {
            return Ok(answer);
        }
        Ok(self.settle(cut_at == Some(Stage::Settling)).await)
    }

    /// Returns the turn's end, unless there is now a result to be paid for.
    async fn work(&mut self, was_cut: bool) -> Result<Option<Withheld>, Failure> {
        if was_cut && self.turn.job().is_none() && !self.is_read_only() {
            self.advance(State::Interrupted, "", "the server stopped during the work").await;
            let reason = "The server stopped while this task was running, so its outcome is unknown. \
                          It was not run again, and nothing was charged.";
            return Ok(Some(self.marked(Withheld::failure(reason), "payment-failed")));
        }
        self.enter(Stage::Working).await;
        let mut done = self.turn.run_unseen(self.inner, &self.sale.call).await?;
        if !done.state.is_terminal() {
            self.sale.artifacts.append(&mut done.artifacts);
            self.sale.question = done.memo.take();
            done.memo = Some(self.sale.write());
            return Ok(Some(self.marked(done, "payment-verified")));
        }
        if done.state != TaskState::Completed {
            let state = if done.is_in_doubt && !self.is_read_only() {
                State::Interrupted
            } else {
                State::Void
            };
            self.advance(state, "", "the work failed").await;
            // Only the reason is shown, since what came before it was not paid for.
            let mut failed =
                Withheld::failure(format!("{} Nothing was charged.", done.text()).trim());
            (failed.state, failed.had_no_effect) = (done.state, done.had_no_effect);
            return Ok(Some(self.marked(failed, "payment-failed")));
        }
        done.artifacts.splice(..0, self.sale.artifacts.drain(..));
        self.sale.result = Some(done);
        Ok(None)
    }

    fn is_read_only(&self) -> bool {
        self.turn
            .preview(self.inner, &self.sale.call)
            .is_some_and(|(.., is_read_only)| is_read_only)
    }

    async fn enter(&mut self, stage: Stage) {
        self.sale.stage = stage;
        self.turn.save_bookmark(self.sale.write()).await;
    }

    async fn advance(&self, state: State, transaction: &str, reason: &str) {
        if let Some(payment) = &self.sale.payment {
            let id = payment.id(&self.sale.terms);
            Payment::advance(&self.books, &id, state, transaction, reason).await;
        }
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
