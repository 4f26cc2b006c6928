//! The interpretations of §8.4.1 that are in use. Each signs different bytes for the same card.

use std::fmt;

use duta_types::AgentCard;
use serde_json::{Map, Value};

use super::python;

/// A way to turn a card into the bytes that are signed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// RFC 8785 over the JSON as it is.
    AsServed,
    /// The fields of 1.0: required and explicitly set ones even when empty, and no other defaults.
    Spec,
    /// The fields of 1.0, less every empty value. The Python and JavaScript SDKs sign this.
    Pruned,
    /// The same in Python's own JSON, as its SDK signed in 1.1.
    PrunedAscii,
    /// Pruned and without `securitySchemes`, which the JavaScript SDK loses from a typed card.
    PrunedNoSchemes,
}

impl Dialect {
    /// The dialects that cover the most of a card come first.
    pub const ALL: [Self; 5] =
        [Self::AsServed, Self::Spec, Self::Pruned, Self::PrunedAscii, Self::PrunedNoSchemes];

    /// What is signed of `card`, unless the dialect cannot read it.
    pub fn payload(self, card: &Map<String, Value>) -> Option<String> {
        let mut card = card.clone();
        card.remove("signatures");
        if self == Self::PrunedNoSchemes {
            card.retain(|name, _| name != "securitySchemes" && name != "security_schemes");
        }
        let served = Value::Object(card);
        let known = || {
            let model: AgentCard = duta_types::decode(served.to_string().as_bytes()).ok()?;
            serde_json::to_value(model).ok()
        };
        let canonical = |value: &Value| serde_json_canonicalizer::to_string(value).ok();
        match self {
            Self::AsServed => canonical(&served),
            Self::Spec => canonical(&known()?),
            Self::Pruned | Self::PrunedNoSchemes => canonical(&prune(known()?)?),
            Self::PrunedAscii => Some(python::dumps(&prune(known()?)?)),
        }
    }
}

impl fmt::Display for Dialect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::AsServed => "as-served",
            Self::Spec => "spec",
            Self::Pruned => "pruned",
            Self::PrunedAscii => "pruned-ascii",
            Self::PrunedNoSchemes => "pruned-no-schemes",
        })
    }
}

/// `value` without any `""`, null, `[]` or `{}`, from the bottom up. `None` if nothing is left.
pub fn prune(value: Value) -> Option<Value> {
    match value {
        Value::Null => None,
        Value::String(text) if text.is_empty() => None,
        Value::Array(items) => {
            let kept: Vec<_> = items.into_iter().filter_map(prune).collect();
            (!kept.is_empty()).then(|| kept.into())
        }
        Value::Object(members) => {
            let kept = members.into_iter().filter_map(|(name, value)| Some((name, prune(value)?)));
            Some(kept.collect::<Map<_, _>>()).filter(|kept| !kept.is_empty()).map(Value::Object)
        }
        other => Some(other),
    }
}
