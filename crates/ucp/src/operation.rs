//! The five operations on a checkout, and their inputs as UCP's MCP binding has them.

use serde_json::{Value, json};

/// An operation on a checkout.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "each variant is the operation of its name")]
pub enum Operation {
    Create,
    Get,
    Update,
    Complete,
    Cancel,
}

impl Operation {
    /// Every operation.
    pub const ALL: [Self; 5] =
        [Self::Create, Self::Get, Self::Update, Self::Complete, Self::Cancel];

    /// The name of its MCP tool, which is also its skill's id and its A2A `action`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Create => "create_checkout",
            Self::Get => "get_checkout",
            Self::Update => "update_checkout",
            Self::Complete => "complete_checkout",
            Self::Cancel => "cancel_checkout",
        }
    }

    /// What it does, for a calling model.
    pub fn description(self) -> &'static str {
        match self {
            Self::Create => {
                "Start a checkout with some items. Amounts are in the currency's minor unit."
            }
            Self::Get => "Read a checkout as it stands.",
            Self::Update => {
                "Replace a checkout's items, buyer and other details. What is left out is removed."
            }
            Self::Complete => "Pay for a checkout and place its order.",
            Self::Cancel => "Cancel a checkout that has not been completed.",
        }
    }

    /// Its method in the REST binding, and the last segment of its path if that is not the id.
    pub fn route(self) -> (&'static str, Option<&'static str>) {
        match self {
            Self::Create => ("POST", None),
            Self::Get => ("GET", None),
            Self::Update => ("PUT", None),
            Self::Complete => ("POST", Some("complete")),
            Self::Cancel => ("POST", Some("cancel")),
        }
    }

    /// The JSON Schema of its input. The merchant checks the rest of a checkout, since extensions
    /// add fields.
    pub fn input_schema(self) -> Value {
        let open = |fields: Value, required: &[&str]| json!({ "type": "object", "properties": fields, "required": required, "additionalProperties": true });
        let text = |description: &str| json!({ "type": "string", "minLength": 1, "description": description });
        let object = |description: &str| json!({ "type": "object", "additionalProperties": true, "description": description });

        let mut profile = text("The URL of the calling platform's UCP profile");
        profile["examples"] = json!(["https://platform.example/.well-known/ucp"]);
        let meta = json!({
            "ucp-agent": open(json!({ "profile": profile }), &["profile"]),
            "idempotency-key": text("The same for each retry of this call"),
        });
        let mut fields = json!({ "meta": open(meta, &["ucp-agent"]) });
        if self != Self::Create {
            fields["id"] =
                text("The checkout. By default, the last one created in this conversation");
        }
        let checkout = match self {
            Self::Create | Self::Update => {
                let item = open(json!({ "id": text("The product") }), &["id"]);
                let line = json!({ "item": item, "quantity": { "type": "integer", "minimum": 1 } });
                let lines = json!({ "type": "array", "items": open(line, &["item", "quantity"]) });
                let buyer = object("The buyer's first_name, last_name, email and phone_number");
                open(json!({ "line_items": lines, "buyer": buyer }), &["line_items"])
            }
            Self::Complete => {
                let instrument = object("Its id, handler_id, type and credential");
                let payment = json!({ "instruments": { "type": "array", "items": instrument } });
                let ap2 =
                    open(json!({ "checkout_mandate": text("The user's Checkout Mandate") }), &[]);
                open(json!({ "payment": open(payment, &[]), "ap2": ap2 }), &["payment"])
            }
            Self::Get | Self::Cancel => {
                return json!({ "type": "object", "properties": fields, "required": ["meta"] });
            }
        };
        fields["checkout"] = checkout;
        json!({ "type": "object", "properties": fields, "required": ["meta", "checkout"] })
    }
}
