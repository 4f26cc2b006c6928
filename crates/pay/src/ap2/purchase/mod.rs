//! One task's purchase: price, sign, verify, take from the mandates, order, and give receipts.
//!
//! Each stage is on disk before it starts, so a turn that is resumed knows what may have happened.

mod calls;
mod ledger;

use duta_engine::{AnyAgent, Books, Deferred, Failure, Protection, Turn, Withheld};
use duta_trust::Es256KeyExt;
use duta_types::{Part, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::fault::{Fault, UNRESOLVED};
use super::receipt::Receipts;
use super::sd_jwt::Hash;
use super::verify::SignedCheckout;
use super::{CHECKOUT, Mandates, Shop};
use crate::book;
use crate::note::Note;
pub(super) use calls::{TOLD, fields_of};
use ledger::{Ending, UNKNOWN};

#[derive(Serialize, Deserialize)]
pub(super) struct Purchase {
    /// The order. No later message changes it, but it is told of the purchase when it is placed.
    call: Deferred,
    checkout_jwt: Option<String>,
    stage: Stage,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Stage {
    Offered,
    Ordering,
    Ordered(Withheld),
}

impl Note for Purchase {
    const NAME: &str = "ap2";
}

/// A purchase, with all that one turn of it needs.
pub(super) struct Desk<'a> {
    pub(super) inner: &'a AnyAgent,
    pub(super) shop: &'a Shop,
    pub(super) books: Books,
    pub(super) turn: &'a Turn,
    pub(super) purchase: Purchase,
}

impl Purchase {
    pub(super) fn new(call: Deferred) -> Self {
        Self { call, checkout_jwt: None, stage: Stage::Offered }
    }

    /// Its task has been ended for it.
    pub(super) async fn abandon(self, shop: &Shop, books: &Books) {
        let Some(signed) = self.checkout() else { return };
        let ending = match &self.stage {
            Stage::Offered => {
                Ending::Failed("The task ended before the order was placed".to_owned())
            }
            Stage::Ordering => Ending::Unknown(UNKNOWN.to_owned()),
            Stage::Ordered(result) => calls::ending(result, &signed.checkout.id),
        };
        ledger::conclude(shop, books, &signed.checkout, &ending).await;
    }

    fn checkout(&self) -> Option<SignedCheckout> {
        SignedCheckout::read(self.checkout_jwt.as_ref()?, None)
    }
}

impl Desk<'_> {
    pub(super) async fn serve(mut self) -> Result<Withheld, Failure> {
        let Some(signed) = self.purchase.checkout() else { return self.check_out().await };
        let checkout = &signed.checkout;
        let (ending, mut result) = match &self.purchase.stage {
            Stage::Ordering if self.turn.job().is_some() => {
                let result = self.place().await?;
                (calls::ending(&result, &checkout.id), result)
            }
            Stage::Ordering => (Ending::Unknown(UNKNOWN.to_owned()), Withheld::doubt(UNKNOWN)),
            Stage::Ordered(result) => (calls::ending(result, &checkout.id), result.clone()),
            Stage::Offered => match self.order(&signed).await? {
                Ok(result) => (calls::ending(&result, &checkout.id), result),
                Err(answer) => return Ok(answer),
            },
        };
        let receipts = ledger::conclude(self.shop, &self.books, checkout, &ending).await;
        if result.parts.is_empty() {
            result
                .parts
                .push(format!("The order is placed, as the purchase {}.", checkout.id).into());
        }
        result.parts.extend(receipts.map(|it| it.part()));
        Ok(result)
    }

    async fn check_out(mut self) -> Result<Withheld, Failure> {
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

    /// The order's result, or else the answer to a message that places none.
    async fn order(
        &mut self,
        signed: &SignedCheckout,
    ) -> Result<Result<Withheld, Withheld>, Failure> {
        let Some(mandates) = Mandates::in_message(self.turn.message()) else {
            return Ok(Err(self.offer(signed, "The order still needs its user's mandates (AP2)")));
        };
        self.enter(Stage::Offered).await;
        let now = Timestamp::now();
        let taken = match signed.verify(&mandates, &self.shop.trusted, now) {
            Ok(authority) => {
                self.take(signed, &mandates, &authority, now).await.map(|()| authority)
            }
            Err(fault) => Err(fault),
        };
        let call = match taken {
            Ok(authority) => self.order_call(&signed.checkout, &mandates, &authority),
            Err(fault) => return Ok(Err(self.refuse(signed, &mandates, &fault).await)),
        };
        self.purchase.call = call;
        // An order that is stopped halfway may stand with no receipt, so its buyer cannot stop it.
        self.turn.protect(Protection::FromCaller).await;
        self.enter(Stage::Ordering).await;
        self.place().await.map(Ok)
    }

    /// Runs the order, or follows the job that it had started before a restart.
    async fn place(&mut self) -> Result<Withheld, Failure> {
        let mut result = self.turn.run_unseen(self.inner, &self.purchase.call).await?;
        self.turn.protect(Protection::Full).await;
        if !result.state.is_terminal() {
            result = Withheld::failure(format!(
                "The order needs more than was signed for. {}",
                result.text()
            ));
        }
        self.enter(Stage::Ordered(result.clone())).await;
        Ok(result)
    }

    async fn enter(&mut self, stage: Stage) {
        self.purchase.stage = stage;
        self.turn.save_bookmark(self.purchase.write()).await;
    }

    fn offer(&self, SignedCheckout { jwt, checkout }: &SignedCheckout, why: &str) -> Withheld {
        let offer = json!({ CHECKOUT: {
            "checkout_jwt": jwt,
            "checkout_hash": Hash::Sha256.of(jwt),
            "aud": checkout.merchant.id(),
            "nonce": checkout.id,
            "merchant_key": self.shop.key.public(),
        }});
        let text = format!("{why}. It is {}.", checkout.words());
        Withheld::asking(vec![text.into(), Part::data(offer)], Some(self.purchase.write()))
    }

    async fn refuse(
        &self,
        signed: &SignedCheckout,
        mandates: &Mandates,
        fault: &Fault,
    ) -> Withheld {
        // A turn that was killed may have taken from the mandates, before they expired.
        ledger::conclude(
            self.shop,
            &self.books,
            &signed.checkout,
            &Ending::Failed(fault.why.clone()),
        )
        .await;
        book::record_refusal(&self.books, &self.shop.order, fault.code).await;
        let said = format!("{} ({})", fault.why, fault.code);
        let mut answer = match fault.code {
            UNRESOLVED => {
                self.offer(signed, &format!("{said}. Have the user approve this checkout itself"))
            }
            _ => Withheld::refusal(said + "."),
        };
        answer.parts.push(
            Receipts::sign(&self.shop.key, &signed.checkout, mandates, Err(fault), None).part(),
        );
        answer
    }
}
