//! The calls of the shop's two skills, and what is read from their results.

use std::collections::BTreeMap;

use duta_engine::{AnyAgent, Deferred, Failure, Withheld};
use duta_types::{Json, Message, Part, TaskState};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Desk;
use super::ledger::Ending;
use crate::ap2::Mandates;
use crate::ap2::checkout::{Cart, Checkout};
use crate::ap2::receipt::Order;
use crate::ap2::verify::Authority;

/// The field of the order's input, and the key of its message's metadata, that tell of the purchase.
pub(crate) const TOLD: &str = "ap2";

type Fields = BTreeMap<String, Json>;

impl Desk<'_> {
    /// Calls the cart's skill with those fields of the order that it takes.
    pub(super) async fn price(&self) -> Result<Result<Cart, Withheld>, Failure> {
        let Some((_, input, _)) = self.turn.preview(self.inner, &self.purchase.call) else {
            return Ok(Err(Withheld::failure(
                "The agent changed while this call waited. Send it again.",
            )));
        };
        let skill = &self.shop.cart;
        let call = match (input.to::<Fields>(), fields_of(self.inner, skill)) {
            (Ok(mut fields), Some(known)) => {
                fields.retain(|name, _| known.contains_key(name));
                call(skill, &fields)
            }
            _ => call(skill, &input),
        };
        if !self
            .turn
            .preview(self.inner, &call)
            .is_some_and(|(read, _, is_read_only)| *read == **skill && is_read_only)
        {
            return Ok(Err(
                self.no_cart("it is not a read-only skill that takes this input from this caller")
            ));
        }
        let priced = self.turn.run_unseen(self.inner, &call).await?;
        if priced.state != TaskState::Completed {
            return Ok(Err(Withheld::failure(priced.text())));
        }
        let data = data(&priced);
        Ok(Cart::deserialize(data.get("cart").unwrap_or(&data))
            .map_err(|why| self.no_cart(&why.to_string())))
    }

    pub(super) fn no_cart(&self, why: &str) -> Withheld {
        let said = format!("The skill `{}` gave no cart: {why:.200}.", self.shop.cart);
        tracing::warn!("{said:?}");
        Withheld::failure(said)
    }

    /// The order as its caller made it, with what a payment processor will want to know.
    pub(super) fn order_call(
        &self,
        checkout: &Checkout,
        mandates: &Mandates,
        authority: &Authority<'_>,
    ) -> Deferred {
        let payment = &authority.for_payment;
        let told = json!({
            "purchase_id": checkout.id,
            "amount": checkout.total(),
            "currency": checkout.currency,
            "payment_instrument": payment.closed.claim("payment_instrument"),
            "payment_mandate": mandates.payment,
        });
        let mut order = self.purchase.call.clone();
        if fields_of(self.inner, &self.shop.order).is_some_and(|known| known.contains_key(TOLD))
            && let Some((skill, input, _)) = self.turn.preview(self.inner, &order)
            && let Ok(mut fields) = input.to::<Fields>()
        {
            fields.insert(TOLD.to_owned(), (&told).into());
            order = call(&skill, &fields);
        }
        order.message.metadata.insert(TOLD.to_owned(), told.into());
        order
    }
}

/// The fields that the schema of the skill `id` describes.
pub(crate) fn fields_of(agent: &AnyAgent, id: &str) -> Option<Fields> {
    let skill = agent.profile().skills.into_iter().find(|skill| skill.card.id == id)?;
    skill.input_schema?.to::<Fields>().ok()?.get("properties")?.to().ok()
}

/// An order that names no id of its own is known by the purchase's.
pub(super) fn ending(result: &Withheld, purchase: &str) -> Ending {
    if result.is_in_doubt {
        return Ending::Unknown(format!("{:.300}", result.text()));
    } else if result.state != TaskState::Completed {
        return Ending::Failed(format!("{:.300}", result.text()));
    }
    let data = data(result);
    let field = |name| match &data[name] {
        Value::String(text) => Some(format!("{text:.200}")),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    };
    Ending::Placed(Order {
        id: field("order_id").or_else(|| field("id")).unwrap_or_else(|| purchase.to_owned()),
        psp_confirmation_id: field("psp_confirmation_id").unwrap_or_default(),
        network_confirmation_id: field("network_confirmation_id").unwrap_or_default(),
    })
}

fn call(skill: &str, input: &impl Serialize) -> Deferred {
    #[derive(Serialize)]
    struct Call<'a, T> {
        skill: &'a str,
        input: T,
    }
    let mut message = Message::user(Json::of(&Call { skill, input }).map(Part::data));
    message.set_skill(skill);
    Deferred::of(message)
}

/// A result's data part, or else its text as JSON, which is what a command gives.
fn data(result: &Withheld) -> Value {
    let parts = || result.artifacts.iter().flat_map(|artifact| &artifact.parts);
    let text = || serde_json::from_str(&String::from_iter(parts().filter_map(Part::as_text))).ok();
    parts().find_map(|part| part.as_data()?.to().ok()).or_else(text).unwrap_or_default()
}
