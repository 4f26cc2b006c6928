//! One task's purchase. The cart is priced and signed, the mandates are verified and their quotas
//! used, the order is placed, and receipts are issued.
//!
//! Each stage is on disk before it starts, so a turn that is resumed knows what may have happened.

mod calls;
mod records;

use duta_engine::ext::*;
use duta_engine::{AnyAgent, DeferredCall, DocumentStore, Failure, Protection, Turn};
use duta_trust::Es256KeyExt;
use duta_types::{Message, Part, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::error::{MandateError, UNRESOLVED};
use super::receipt::Receipts;
use super::sd_jwt::SdHash;
use super::verify::SignedCheckout;
use super::{CHECKOUT, Mandates, Shop};
use crate::ledger;
use crate::withheld::WithheldResult;
use crate::wrapper_state::WrapperState;
pub(super) use calls::{PURCHASE_FIELD, cart_call, fields_of};
use records::UNKNOWN;
pub(super) use records::{OrderOutcome, PurchaseRecords};

#[derive(Serialize, Deserialize)]
pub(super) struct Purchase {
    /// The call of the order skill. No later message changes it, but the purchase's details are
    /// added when the order is placed.
    call: DeferredCall,
    checkout_jwt: Option<String>,
    stage: PurchaseStage,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum PurchaseStage {
    Offered,
    Ordering,
    Ordered(WithheldResult),
}

impl WrapperState for Purchase {
    const NAME: &str = "ap2";
}

/// One turn of a purchase.
pub(super) struct PurchaseTurn<'a> {
    pub(super) inner: &'a AnyAgent,
    pub(super) shop: &'a Shop,
    pub(super) documents: DocumentStore,
    pub(super) turn: &'a Turn,
    pub(super) purchase: Purchase,
}

impl Purchase {
    pub(super) fn new(call: DeferredCall) -> Self {
        Self { call, checkout_jwt: None, stage: PurchaseStage::Offered }
    }

    /// The order, if a turn with `message` may get as far as placing it.
    pub(super) fn order_for(&self, message: &Message) -> Option<&DeferredCall> {
        let is_offered = matches!(self.stage, PurchaseStage::Offered);
        (is_offered && Mandates::in_message(message).is_some()).then_some(&self.call)
    }

    /// Issues the receipts of a purchase whose task was canceled or timed out.
    pub(super) async fn abandon(self, shop: &Shop, documents: &DocumentStore) {
        let Some(signed) = self.checkout() else { return };
        let ending = match &self.stage {
            PurchaseStage::Offered => {
                OrderOutcome::Failed("The task ended before the order was placed".to_owned())
            }
            PurchaseStage::Ordering => OrderOutcome::Unknown(UNKNOWN.to_owned()),
            PurchaseStage::Ordered(result) => calls::order_outcome(result, &signed.checkout.id),
        };
        PurchaseRecords { shop, documents, id: &signed.checkout.id }.store_receipts(&ending).await;
    }

    fn checkout(&self) -> Option<SignedCheckout> {
        SignedCheckout::read(self.checkout_jwt.as_ref()?, None)
    }
}

impl PurchaseTurn<'_> {
    pub(super) async fn serve(mut self) -> Result<WithheldResult, Failure> {
        let Some(signed) = self.purchase.checkout() else { return self.check_out().await };
        let checkout = &signed.checkout;
        let mut result = match &self.purchase.stage {
            PurchaseStage::Ordering if self.turn.job().is_some() => self.place().await?,
            PurchaseStage::Ordering => WithheldResult::doubt(UNKNOWN),
            PurchaseStage::Ordered(result) => result.clone(),
            PurchaseStage::Offered => match self.order(&signed).await? {
                Ok(result) => result,
                Err(answer) => return Ok(answer),
            },
        };
        let ending = calls::order_outcome(&result, &checkout.id);
        let receipts = self.records(&signed).store_receipts(&ending).await;
        if result.parts.is_empty() {
            let text = format!("The order is placed, as the purchase {}.", checkout.id);
            result.parts.push(text.into());
        }
        result.parts.extend(receipts.map(|it| it.part()));
        Ok(result)
    }

    async fn check_out(mut self) -> Result<WithheldResult, Failure> {
        let expiry = Timestamp::now().after(self.shop.lifetime);
        let checkout = match self.price().await? {
            Ok(cart) => cart.check_out(self.shop.party.clone(), expiry),
            Err(failed) => return Ok(failed),
        };
        let checkout = match checkout {
            Ok(checkout) => checkout,
            Err(why) => return Ok(self.no_cart(&why)),
        };
        let jwt = self.shop.key.sign("JWT", &checkout);
        self.purchase.checkout_jwt = Some(jwt.clone());
        Ok(self
            .offer(&SignedCheckout { jwt, checkout }, "The order needs its user's mandates (AP2)"))
    }

    /// Verifies the mandates and places the order. The inner error is the answer to a message that
    /// places no order.
    async fn order(
        &mut self,
        signed: &SignedCheckout,
    ) -> Result<Result<WithheldResult, WithheldResult>, Failure> {
        let Some(mandates) = Mandates::in_message(self.turn.message()) else {
            return Ok(Err(self.offer(signed, "The order still needs its user's mandates (AP2)")));
        };
        self.enter(PurchaseStage::Offered).await;
        let now = Timestamp::now();
        let taken = match signed.verify(&mandates, &self.shop.trusted, now) {
            Ok(verified) => {
                let records = self.records(signed);
                records.take(self.turn, signed, &mandates, &verified, now).await.map(|()| verified)
            }
            Err(error) => Err(error),
        };
        let call = match taken {
            Ok(verified) => self.order_call(&signed.checkout, &mandates, &verified),
            Err(error) => return Ok(Err(self.refuse(signed, &mandates, &error).await)),
        };
        self.purchase.call = call;
        // An order that is stopped halfway may stand with no receipt, so its buyer cannot stop it.
        self.turn.protect(Protection::FromCaller).await;
        self.enter(PurchaseStage::Ordering).await;
        self.place().await.map(Ok)
    }

    /// Runs the order, or follows the job that it had started before a restart.
    async fn place(&mut self) -> Result<WithheldResult, Failure> {
        let mut result = WithheldResult::run(self.turn, self.inner, &self.purchase.call).await?;
        self.turn.protect(Protection::Full).await;
        if !result.state.is_terminal() {
            let why = format!("The order needs more than was signed for. {}", result.text());
            result = WithheldResult::failure(why);
        }
        self.enter(PurchaseStage::Ordered(result.clone())).await;
        Ok(result)
    }

    fn records<'a>(&'a self, signed: &'a SignedCheckout) -> PurchaseRecords<'a> {
        PurchaseRecords { shop: self.shop, documents: &self.documents, id: &signed.checkout.id }
    }

    async fn enter(&mut self, stage: PurchaseStage) {
        self.purchase.stage = stage;
        self.turn.save_bookmark(self.purchase.write()).await;
    }

    fn offer(&self, signed: &SignedCheckout, why: &str) -> WithheldResult {
        let SignedCheckout { jwt, checkout } = signed;
        let offer = json!({ CHECKOUT: {
            "checkout_jwt": jwt,
            "checkout_hash": SdHash::Sha256.of(jwt),
            "aud": checkout.merchant.id(),
            "nonce": checkout.id,
            "merchant_key": self.shop.key.public(),
        }});
        let text = format!("{why}. It is {}.", checkout.words());
        WithheldResult::asking(vec![text.into(), Part::data(offer)], Some(self.purchase.write()))
    }

    async fn refuse(
        &self,
        signed: &SignedCheckout,
        mandates: &Mandates,
        error: &MandateError,
    ) -> WithheldResult {
        // An earlier turn that was killed may have used the mandates' quotas before the mandates
        // expired.
        let ending = OrderOutcome::Failed(error.why.clone());
        self.records(signed).store_receipts(&ending).await;
        ledger::record_refusal(&self.documents, &self.shop.order, error.code).await;
        let text = format!("{} ({})", error.why, error.code);
        let mut answer = match error.code {
            UNRESOLVED => {
                self.offer(signed, &format!("{text}. Have the user approve this checkout itself"))
            }
            _ => WithheldResult::refusal(text + "."),
        };
        let receipts = Receipts::sign(&self.shop.key, &signed.checkout, mandates, Err(error), None);
        answer.parts.push(receipts.part());
        answer
    }
}
