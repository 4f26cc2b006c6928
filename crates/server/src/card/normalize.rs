//! Removes or fills every empty value of a card, as the last step before it is signed.
//!
//! The official SDKs drop empty values from what they sign, and other verifiers keep them. Only a
//! card with no empty value is covered in full for both. An empty value that has a meaning is
//! replaced by a word with that meaning.

use std::collections::BTreeMap;

use duta_trust::card::prune;
use duta_types::{
    ANY_CALLER_SCOPE, AgentCard, AgentSkill, ExactJson, Json, JsonExt, OAuthFlows,
    SecurityRequirement, SecurityScheme,
};
use serde_json::Value;

/// Protobuf's parsers stop at 100 messages, and a level of JSON takes two of them or more.
const MAX_DEPTH: usize = 30;

pub(super) fn normalize(card: &mut AgentCard) {
    fill(&mut card.name, "Agent");
    fill(&mut card.description, &card.name);
    fill(&mut card.version, "unversioned");
    fill_list(&mut card.default_input_modes, "text/plain");
    fill_list(&mut card.default_output_modes, "text/plain");
    card.provider.take_if(|it| it.url.is_empty() || it.organization.is_empty());
    card.documentation_url.take_if(|url| url.is_empty());
    card.icon_url.take_if(|url| url.is_empty());
    card.skills.iter_mut().for_each(skill);
    for extension in &mut card.capabilities.extensions {
        let params = std::mem::take(&mut extension.params).into_iter();
        extension.params = params.filter_map(|(name, json)| Some((name, pruned(&json)?))).collect();
    }
    let of_skills = card.skills.iter_mut().flat_map(|skill| &mut skill.security_requirements);
    for requirement in card.security_requirements.iter_mut().chain(of_skills) {
        give_scopes(requirement, &mut card.security_schemes);
    }
    card.security_schemes.values_mut().for_each(scheme);
}

/// Whether `json` can go inside a card as it is.
pub(super) fn is_normalized(json: &Json) -> bool {
    let value = json.to_tree().ok().filter(|value| depth(value) <= MAX_DEPTH);
    value.is_some_and(|value| prune(value.clone()) == Some(value))
}

fn pruned(json: &Json) -> Option<Json> {
    let mut exact = ExactJson::parse(json.as_str()).ok()?;
    let kept = prune(exact.value.clone())?;
    if kept == exact.value {
        return Some(json.clone());
    }
    exact.value = kept;
    exact.to_json().ok()
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or_default(),
        Value::Object(members) => 1 + members.values().map(depth).max().unwrap_or_default(),
        _ => 0,
    }
}

fn skill(skill: &mut AgentSkill) {
    fill(&mut skill.name, &skill.id);
    fill(&mut skill.description, &skill.name);
    fill_list(&mut skill.tags, &skill.id);
    for list in [&mut skill.examples, &mut skill.input_modes, &mut skill.output_modes] {
        list.retain(|text| !text.is_empty());
    }
}

fn give_scopes(
    requirement: &mut SecurityRequirement,
    schemes: &mut BTreeMap<String, SecurityScheme>,
) {
    for (name, scopes) in &mut requirement.schemes {
        let scheme = schemes.get_mut(name);
        let is_oidc = matches!(scheme, Some(SecurityScheme::OpenIdConnect(_)));
        fill_list(&mut scopes.list, if is_oidc { "openid" } else { ANY_CALLER_SCOPE });
        if let Some(SecurityScheme::OAuth2(oauth)) = scheme {
            for offered in flow_scopes(&mut oauth.flows) {
                scopes.list.iter().for_each(|scope| _ = offered.entry(scope.clone()).or_default());
            }
        }
    }
}

fn scheme(scheme: &mut SecurityScheme) {
    match scheme {
        SecurityScheme::MutualTls(tls) => fill(&mut tls.description, "A client certificate"),
        SecurityScheme::OAuth2(oauth) => {
            for offered in flow_scopes(&mut oauth.flows) {
                if offered.is_empty() {
                    offered.insert(ANY_CALLER_SCOPE.to_owned(), String::new());
                }
                for (scope, meaning) in offered {
                    let of_any = "Any valid token; do not ask for it";
                    fill(meaning, if scope == ANY_CALLER_SCOPE { of_any } else { scope });
                }
            }
        }
        _ => {}
    }
}

/// The scopes of each flow, with their descriptions.
pub(super) fn flow_scopes(
    flows: &mut OAuthFlows,
) -> impl Iterator<Item = &mut BTreeMap<String, String>> {
    let OAuthFlows {
        authorization_code, client_credentials, implicit, password, device_code, ..
    } = flows;
    let all = [authorization_code, client_credentials, implicit, password, device_code];
    all.into_iter().flatten().map(|flow| &mut flow.scopes)
}

fn fill(text: &mut String, otherwise: &str) {
    if text.is_empty() {
        text.push_str(otherwise);
    }
}

fn fill_list(list: &mut Vec<String>, otherwise: &str) {
    list.retain(|text| !text.is_empty());
    if list.is_empty() {
        list.push(otherwise.to_owned());
    }
}

#[cfg(test)]
mod tests {
    use duta_trust::card::Dialect;
    use serde_json::json;

    use super::*;

    #[test]
    fn every_dialect_then_covers_every_scheme_and_requirement() {
        let needs = ["key", "tls", "oauth", "oidc"].map(|name| json!({ "schemes": { name: {} } }));
        let flows = json!({ "clientCredentials": { "tokenUrl": "https://i.example/t" } });
        let card = json!({
            "supportedInterfaces": [{ "url": "https://a.example", "protocolBinding": "JSONRPC", "protocolVersion": "1.0" }],
            "capabilities": { "extensions": [{ "uri": "urn:x", "params": { "a": [], "b": ["", 1] } }] },
            "securitySchemes": {
                "key": SecurityScheme::api_key_header("K"),
                "tls": { "mtlsSecurityScheme": {} },
                "oauth": { "oauth2SecurityScheme": { "flows": flows } },
                "oidc": { "openIdConnectSecurityScheme": { "openIdConnectUrl": "https://i.example" } },
            },
            "securityRequirements": needs,
            "skills": [{ "id": "s", "examples": [""], "securityRequirements": needs }],
            "iconUrl": "",
        });
        let mut card = AgentCard::from_json(card.to_string().as_bytes()).unwrap();
        normalize(&mut card);
        assert_eq!(
            (card.security_schemes.len(), card.skills[0].security_requirements.len()),
            (4, 4)
        );
        assert_eq!(card.security_requirements[3].schemes["oidc"].list, ["openid"]);
        let card = json!(card);
        let [served, spec, pruned] = [Dialect::AsServed, Dialect::Spec, Dialect::Pruned]
            .map(|dialect| dialect.payload(card.as_object().unwrap()).unwrap());
        assert_eq!((&spec, &pruned), (&served, &served));
    }
}
