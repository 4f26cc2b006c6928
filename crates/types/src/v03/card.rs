//! Cards in the shape of 0.3, which has other names for addresses and security schemes.

use std::collections::HashSet;

use serde_json::{Map, Value, json};

use crate::{AgentCard, Binding, Error, ErrorKind, ExactJson, Json, Version, decode};

type JsonObject = Map<String, Value>;

/// Each scheme's `type` in 0.3, and its field in 1.0.
const SCHEMES: [(&str, &str); 5] = [
    ("apiKey", "apiKeySecurityScheme"),
    ("http", "httpAuthSecurityScheme"),
    ("oauth2", "oauth2SecurityScheme"),
    ("openIdConnect", "openIdConnectSecurityScheme"),
    ("mutualTLS", "mtlsSecurityScheme"),
];

/// The card with 0.3's fields added beside 1.0's, so that clients of either version read it.
///
/// A card that lists no 0.3 interface is left as it is.
pub fn card_for_both(card: &AgentCard) -> Value {
    let mut both = json!(card);
    let interfaces: Vec<_> = (card.supported_interfaces.iter())
        .filter(|interface| interface.wire().is_some_and(|(_, version)| version == Version::V0_3))
        .map(|interface| json!({ "url": interface.url, "transport": interface.protocol_binding }))
        .collect();
    let Some(preferred) = interfaces.first() else { return both };
    both["protocolVersion"] = json!("0.3.0");
    both["url"] = preferred["url"].clone();
    both["preferredTransport"] = preferred["transport"].clone();
    both["additionalInterfaces"] = interfaces.into();
    if let Some(extended) = card.capabilities.extended_agent_card {
        both["supportsAuthenticatedExtendedCard"] = extended.into();
    }
    if let Some(both) = both.as_object_mut() {
        schemes(both).for_each(add_v03_scheme);
        for_card_and_skills(both, add_v03_security);
    }
    both
}

/// The card with the fields of 0.3's proto, where requirements have 1.0's shape under 0.3's name.
pub(crate) fn proto_card(card: &AgentCard) -> Value {
    let mut both = card_for_both(card);
    if let Some(both) = both.as_object_mut() {
        for_card_and_skills(both, |holder| {
            let requirements = holder.remove("securityRequirements");
            holder.extend(requirements.map(|list| ("security".to_owned(), list)));
        });
    }
    both
}

fn add_v03_scheme(scheme: &mut JsonObject) {
    for (kind, field) in SCHEMES {
        let Some(Value::Object(fields)) = scheme.get(field).cloned() else { continue };
        scheme.insert("type".to_owned(), kind.into());
        for (name, value) in fields {
            scheme.insert(if name == "location" { "in".to_owned() } else { name }, value);
        }
    }
}

fn add_v03_security(holder: &mut JsonObject) {
    let Some(Value::Array(requirements)) = holder.get("securityRequirements") else { return };
    let security = requirements.iter().map(|requirement| {
        let schemes = requirement["schemes"].as_object().into_iter().flatten();
        let scopes = |list: &Value| list.get("list").cloned().unwrap_or_else(|| json!([]));
        Value::Object(schemes.map(|(name, list)| (name.clone(), scopes(list))).collect())
    });
    holder.insert("security".to_owned(), security.collect());
}

/// Reads a card of either version, by first rewriting what it has of 0.3 in the shape of 1.0.
pub(crate) fn read_card(json: &[u8]) -> Result<AgentCard, Error> {
    let invalid = |why: String| Error::new(ErrorKind::InvalidParams, why);
    let text = decode::<Json>(json)?;
    let mut tree = ExactJson::parse(text.as_str()).map_err(|why| invalid(why.to_string()))?;
    let Value::Object(mut card) = tree.value.take() else {
        return Err(invalid("a card must be a JSON object".to_owned()));
    };
    read_v03_interfaces(&mut card);
    if let Some(extended) = card.remove("supportsAuthenticatedExtendedCard")
        && let Value::Object(capabilities) = card.entry("capabilities").or_insert(json!({}))
        && !capabilities.contains_key("extended_agent_card")
    {
        capabilities.entry("extendedAgentCard").or_insert(extended);
    }
    schemes(&mut card).for_each(read_v03_scheme);
    for_card_and_skills(&mut card, read_v03_security);
    decode(tree.render(&Value::Object(card)).as_bytes())
}

fn read_v03_interfaces(card: &mut JsonObject) {
    let listed = |name| card.get(name).and_then(Value::as_array).is_some_and(|all| !all.is_empty());
    if listed("supportedInterfaces") || listed("supported_interfaces") {
        return;
    }
    // An older `protocolVersion` is common on agents that speak 0.3, since it was the SDKs' default.
    let stated = card.get("protocolVersion").and_then(Value::as_str);
    let version = stated.and_then(|text| text.parse().ok()).unwrap_or(Version::V0_3);
    let interface = |url: &Value, binding: Option<&Value>| {
        let binding = binding.and_then(Value::as_str).map(str::to_owned);
        let binding = binding.unwrap_or_else(|| Binding::JsonRpc.to_string());
        json!({ "url": url, "protocolBinding": binding, "protocolVersion": version.as_str() })
    };
    let preferred =
        interface(card.get("url").unwrap_or(&Value::Null), card.get("preferredTransport"));
    let additional =
        card.get("additionalInterfaces").and_then(Value::as_array).into_iter().flatten();
    let others = additional.map(|other| interface(&other["url"], other.get("transport")));
    // Protobuf cannot tell an empty address from none.
    let has_url = |it: &Value| !it["url"].is_null() && it["url"] != "";
    let (all, mut seen) = ([preferred].into_iter().chain(others), HashSet::new());
    let all: Vec<_> = all.filter(|it| has_url(it) && seen.insert(it.to_string())).collect();
    if !all.is_empty() {
        card.remove("supported_interfaces");
        card.insert("supportedInterfaces".to_owned(), all.into());
    }
}

fn read_v03_scheme(scheme: &mut JsonObject) {
    let kind = scheme.get("type").and_then(Value::as_str);
    let Some((_, field)) = SCHEMES.into_iter().find(|(name, _)| Some(*name) == kind) else {
        return;
    };
    if !scheme.contains_key(field) {
        let mut fields = std::mem::take(scheme);
        if let Some(location) = fields.remove("in") {
            fields.insert("location".to_owned(), location);
        }
        scheme.insert(field.to_owned(), fields.into());
    }
}

/// Some cards have 0.3's shape under 1.0's name, so each requirement is judged by its own shape.
fn read_v03_security(holder: &mut JsonObject) {
    let names = ["securityRequirements", "security_requirements", "security"];
    let filled = |list: &Value| list.as_array().is_some_and(|list| !list.is_empty());
    let found = names.map(|name| holder.remove(name)).into_iter().flatten().find(filled);
    let Some(Value::Array(mut requirements)) = found else { return };
    for requirement in &mut requirements {
        let Value::Object(fields) = requirement else { continue };
        let mut schemes = match fields.get_mut("schemes") {
            Some(Value::Object(schemes)) => std::mem::take(schemes),
            _ => std::mem::take(fields),
        };
        for scopes in schemes.values_mut().filter(|scopes| scopes.is_array()) {
            *scopes = json!({ "list": scopes.take() });
        }
        *requirement = json!({ "schemes": schemes });
    }
    holder.insert("securityRequirements".to_owned(), requirements.into());
}

fn schemes(card: &mut JsonObject) -> impl Iterator<Item = &mut JsonObject> {
    let schemes = card.get_mut("securitySchemes").and_then(Value::as_object_mut);
    schemes.into_iter().flat_map(Map::values_mut).filter_map(Value::as_object_mut)
}

fn for_card_and_skills(card: &mut JsonObject, change: fn(&mut JsonObject)) {
    change(card);
    let skills = card.get_mut("skills").and_then(Value::as_array_mut).into_iter().flatten();
    skills.filter_map(Value::as_object_mut).for_each(change);
}
