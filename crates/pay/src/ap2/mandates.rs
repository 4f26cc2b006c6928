//! The pair of mandates that a buyer presents.

use duta_types::{Message, Part, Task};
use serde::{Deserialize, Serialize};
use serde_json::json;

/// A Checkout Mandate and a Payment Mandate. As JSON, it is the data part that carries them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Mandates {
    #[serde(rename = "ap2.mandates.CheckoutMandateSdJwt")]
    pub(super) checkout: String,
    #[serde(rename = "ap2.mandates.PaymentMandateSdJwt")]
    pub(super) payment: String,
}

impl Mandates {
    /// The message that presents the mandates to `task`.
    pub fn answer(&self, task: &Task) -> Message {
        let mut message = Message::user([Part::data(json!(self))]);
        (message.task_id, message.context_id) = (task.id.clone(), task.context_id.clone());
        message
    }

    /// Reads the mandates from one data part or from two. Returns `None` if the message has neither
    /// mandate.
    pub(super) fn in_message(message: &Message) -> Option<Self> {
        let found = message.parts.iter().filter_map(|part| part.as_data()?.to::<Self>().ok());
        let either = |a: String, b| if a.is_empty() { b } else { a };
        let both = |a: Self, b: Self| Self {
            checkout: either(a.checkout, b.checkout),
            payment: either(a.payment, b.payment),
        };
        found.reduce(both).filter(|it| !(it.checkout.is_empty() && it.payment.is_empty()))
    }
}
