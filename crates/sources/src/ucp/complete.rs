//! The calls on a checkout that needs AP2 mandates.
//!
//! Mandates are checked against the checkout as it stands, so nothing may change it between that
//! check and its completion. An update and a completion therefore each take the checkout's lock.

use duta_engine::Protection;
use duta_engine::ext::*;
use duta_pay::ucp::{CheckoutMandates, MandateRefusal};
use duta_types::Timestamp;
use duta_ucp::Operation;
use serde_json::Value;

use super::call::CheckoutCall;
use super::outcome::CallError;
use super::session::Session;

const COMPLETED: &str = "completed";
const IN_PROGRESS: &str = "complete_in_progress";

impl CheckoutCall<'_> {
    pub(super) async fn perform_under(
        &self,
        mandates: &CheckoutMandates,
        mut session: Session,
    ) -> Result<Value, CallError> {
        let response = match self.operation {
            Operation::Update | Operation::Complete => {
                self.with_lock(mandates, &mut session).await?
            }
            _ => self.forward(Some(&session.id)).await?,
        };
        // A purchase whose reply was lost, or that was still in progress, is concluded by a later call.
        let order = match response["status"].as_str() {
            Some(COMPLETED) => Some(Ok(response["order"]["id"].as_str().unwrap_or(&session.id))),
            Some("canceled") => Some(Err("The checkout was canceled")),
            _ => None,
        };
        let receipts = match session.purchase.as_ref().zip(order) {
            Some((purchase, order)) => {
                mandates.conclude(&self.sessions.documents, purchase, order).await
            }
            None => None,
        };
        let mut response = self.present(response, Some(mandates))?;
        if let Some([checkout, payment]) = receipts {
            response["ap2"]["checkout_receipt"] = checkout.into();
            response["ap2"]["payment_receipt"] = payment.into();
        }
        Ok(response)
    }

    async fn with_lock(
        &self,
        mandates: &CheckoutMandates,
        session: &mut Session,
    ) -> Result<Value, CallError> {
        let until = Timestamp::now().after(self.context.turn.time_limit());
        let lock =
            |it: &mut Session| !it.is_locked() && it.locked_until.replace(until) != Some(until);
        if !self.sessions.change(session, lock).await? {
            let why = format!(
                "Another change to this checkout is under way, or its outcome is not known yet. \
                 Read the checkout. It can be changed again by {} at the latest.",
                session.locked_until.unwrap_or(until)
            );
            return Err(CallError::recoverable("checkout_busy", &why));
        }
        let response = match self.operation {
            Operation::Complete => self.complete(mandates, session).await,
            _ => self.forward(Some(&session.id)).await.map_err(CallError::from),
        };
        // A request that has had no answer may yet take effect, so its lock is left to run out.
        if !matches!(&response, Err(CallError::Merchant(error)) if error.may_yet_act()) {
            let unlock = |it: &mut Session| it.locked_until.take() == Some(until);
            if let Err(error) = self.sessions.change(session, unlock).await {
                tracing::warn!("a checkout stays locked for a while: {error}");
            }
        }
        response
    }

    async fn complete(
        &self,
        mandates: &CheckoutMandates,
        session: &mut Session,
    ) -> Result<Value, CallError> {
        let (turn, request) = (&self.context.turn, &self.input.value["checkout"]);
        let current =
            self.send(Operation::Get, Some(&session.id), None).await.map_err(CallError::Unread)?;
        if current["status"]
            .as_str()
            .is_none_or(|it| [COMPLETED, IN_PROGRESS, "canceled"].contains(&it))
        {
            return Ok(current);
        }
        let presented = match mandates.read(turn, request, &self.without_hidden(current)?) {
            Ok(presented) => presented,
            Err(refusal) => return Err(self.refuse(mandates, refusal).await),
        };
        // An order that is stopped halfway may stand with no receipt, so its buyer cannot stop it.
        turn.protect(Protection::FromCaller).await;
        if let Some(earlier) = &session.purchase {
            let why = "The order was not placed: the checkout was still open at the next try";
            mandates.conclude(&self.sessions.documents, earlier, Err(why)).await;
        }
        if let Err(refusal) = mandates.accept(turn, &presented).await {
            return Err(self.refuse(mandates, refusal).await);
        }
        let purchase = &presented.purchase;
        self.sessions
            .change(session, |it| it.purchase.replace(purchase.clone()).as_ref() != Some(purchase))
            .await?;
        let covered = presented.covered_request(request);
        let response = self.send(Operation::Complete, Some(&session.id), Some(&covered)).await;
        let why_not = match &response {
            Ok(it) if it["status"] == COMPLETED || it["status"] == IN_PROGRESS => None,
            Ok(it) => {
                Some(it["messages"][0]["code"].as_str().unwrap_or("not_completed").to_owned())
            }
            Err(error) => (!error.may_have_acted()).then(|| error.to_string()),
        };
        if let Some(why) = why_not {
            let why = format!("The order was not placed: {why}");
            mandates.conclude(&self.sessions.documents, purchase, Err(&why)).await;
            self.sessions.change(session, |it| it.purchase.take().is_some()).await?;
        }
        Ok(response?)
    }

    async fn refuse(&self, mandates: &CheckoutMandates, refusal: MandateRefusal) -> CallError {
        mandates.record_refusal(&self.sessions.documents, &refusal).await;
        CallError::recoverable(refusal.code, &format!("{}.", refusal.why))
    }
}
