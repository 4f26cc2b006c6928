//! Calls the shop's cart and order skills, and reads their results.

use std::collections::BTreeMap;

use duta_engine::ext::*;
use duta_engine::{AnyAgent, CallPreview, DeferredCall, Failure};
use duta_types::{Json, Message, Part, TaskState};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::PurchaseTurn;
use super::records::OrderOutcome;
use crate::ap2::Mandates;
use crate::ap2::checkout::{Cart, Checkout};
use crate::ap2::receipt::PlacedOrder;
use crate::ap2::verify::VerifiedMandates;
use crate::withheld::WithheldResult;

/// The name under which the order skill gets the purchase's details, in its input and in its
/// message's metadata.
pub(crate) const PURCHASE_FIELD: &str = "ap2";

type SkillFields = BTreeMap<String, Json>;

impl PurchaseTurn<'_> {
    /// Has the cart's skill price the order.
    pub(super) async fn price(&self) -> Result<Result<Cart, WithheldResult>, Failure> {
        let preview = |call| self.turn.preview(self.inner, call);
        let Some(CallPreview { input, .. }) = preview(&self.purchase.call) else {
            let why = "The agent changed while this call waited. Send it again.";
            return Ok(Err(WithheldResult::failure(why)));
        };
        let skill = &self.shop.cart;
        let call = cart_call(self.inner, skill, &input);
        if !preview(&call).is_some_and(|it| *it.skill == **skill && it.is_read_only) {
            let why = "it is not a read-only skill that takes this input from this caller";
            return Ok(Err(self.no_cart(why)));
        }
        let priced = WithheldResult::run(self.turn, self.inner, &call).await?;
        if priced.state != TaskState::Completed {
            return Ok(Err(WithheldResult::failure(priced.text())));
        }
        let data = data(&priced);
        Ok(Cart::deserialize(data.get("cart").unwrap_or(&data))
            .map_err(|why| self.no_cart(&why.to_string())))
    }

    pub(super) fn no_cart(&self, why: &str) -> WithheldResult {
        let text = format!("The skill `{}` gave no cart: {why:.200}.", self.shop.cart);
        tracing::warn!("{text:?}");
        WithheldResult::failure(text)
    }

    /// The order as its caller made it, with what a payment processor will want to know.
    pub(super) fn order_call(
        &self,
        checkout: &Checkout,
        mandates: &Mandates,
        verified: &VerifiedMandates<'_>,
    ) -> DeferredCall {
        let payment = &verified.for_payment;
        let details = json!({
            "purchase_id": checkout.id,
            "amount": checkout.total(),
            "currency": checkout.currency,
            "payment_instrument": payment.closed.claim("payment_instrument"),
            "payment_mandate": mandates.payment,
        });
        let mut order = self.purchase.call.clone();
        if fields_of(self.inner, &self.shop.order)
            .is_some_and(|known| known.contains_key(PURCHASE_FIELD))
            && let Some(CallPreview { skill, input, callers_input, .. }) =
                self.turn.preview(self.inner, &order)
            && let Ok(mut fields) = callers_input.unwrap_or(input).to::<SkillFields>()
        {
            fields.insert(PURCHASE_FIELD.to_owned(), (&details).into());
            order = call(&skill, &fields);
        }
        order.message.metadata.insert(PURCHASE_FIELD.to_owned(), details.into());
        order
    }
}

/// A call of the cart's `skill`, with those fields of the order's `input` that it takes.
pub(crate) fn cart_call(agent: &AnyAgent, skill: &str, input: &Json) -> DeferredCall {
    match (input.to::<SkillFields>(), fields_of(agent, skill)) {
        (Ok(mut fields), Some(known)) => {
            fields.retain(|name, _| known.contains_key(name));
            call(skill, &fields)
        }
        _ => call(skill, input),
    }
}

/// The fields that the schema of the skill `id` describes.
pub(crate) fn fields_of(agent: &AnyAgent, id: &str) -> Option<SkillFields> {
    let skill = agent.profile().skills.into_iter().find(|skill| skill.card.id == id)?;
    skill.input_schema?.to::<SkillFields>().ok()?.get("properties")?.to().ok()
}

/// Reads the order skill's result. An order with no id of its own gets the id of the purchase.
pub(super) fn order_outcome(result: &WithheldResult, purchase: &str) -> OrderOutcome {
    if result.is_in_doubt {
        return OrderOutcome::Unknown(format!("{:.300}", result.text()));
    } else if result.state != TaskState::Completed {
        return OrderOutcome::Failed(format!("{:.300}", result.text()));
    }
    let data = data(result);
    let field = |name| match &data[name] {
        Value::String(text) => Some(format!("{text:.200}")),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    };
    OrderOutcome::Placed(PlacedOrder {
        id: field("order_id").or_else(|| field("id")).unwrap_or_else(|| purchase.to_owned()),
        psp_confirmation_id: field("psp_confirmation_id").unwrap_or_default(),
        network_confirmation_id: field("network_confirmation_id").unwrap_or_default(),
    })
}

fn call(skill: &str, input: &impl Serialize) -> DeferredCall {
    #[derive(Serialize)]
    struct Call<'a, T> {
        skill: &'a str,
        input: T,
    }
    let mut message = Message::user(Json::of(&Call { skill, input }).map(Part::data));
    message.set_skill(skill);
    DeferredCall::new(message)
}

/// A result's data part, or else its text as JSON, which is what a command gives.
fn data(result: &WithheldResult) -> Value {
    let parts = || result.artifacts.iter().flat_map(|artifact| &artifact.parts);
    let text = || serde_json::from_str(&String::from_iter(parts().filter_map(Part::as_text))).ok();
    parts().find_map(|part| part.as_data()?.to().ok()).or_else(text).unwrap_or_default()
}
