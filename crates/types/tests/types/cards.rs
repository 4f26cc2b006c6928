//! Cards in the shape of 1.0, of 0.3, and of both at once.

use duta_types::{AgentCard, v03};
use serde_json::{Value, json};

fn read(card: &Value) -> AgentCard {
    AgentCard::from_json(card.to_string().as_bytes()).unwrap()
}

fn interface(url: &str, binding: &str, version: &str) -> Value {
    json!({ "url": url, "protocolBinding": binding, "protocolVersion": version })
}

fn old_card() -> Value {
    let flows = json!({ "clientCredentials": { "tokenUrl": "t", "scopes": { "member": "" } } });
    json!({
        "name": "n", "description": "d", "version": "1",
        "protocolVersion": "0.3.0", "url": "a", "preferredTransport": "JSONRPC",
        "additionalInterfaces": [{ "url": "a", "transport": "JSONRPC" }, { "url": "b", "transport": "GRPC" }],
        "supportsAuthenticatedExtendedCard": true,
        "securitySchemes": {
            "key": { "type": "apiKey", "in": "header", "name": "K" },
            "mtls": { "type": "mutualTLS" },
            "oauth": { "type": "oauth2", "flows": flows },
            "oidc": { "type": "openIdConnect", "openIdConnectUrl": "o" },
            "token": { "type": "http", "scheme": "bearer", "bearerFormat": "JWT" },
        },
        "security": [{ "key": [], "oauth": ["member"] }, {}],
        "skills": [{ "id": "s", "name": "s", "description": "", "tags": [], "security": [{ "token": [] }] }],
    })
}

fn new_card() -> Value {
    let flows = json!({ "clientCredentials": { "tokenUrl": "t", "scopes": { "member": "" } } });
    json!({
        "name": "n", "description": "d", "version": "1",
        "supportedInterfaces": [interface("a", "JSONRPC", "0.3"), interface("b", "GRPC", "0.3")],
        "capabilities": { "extendedAgentCard": true },
        "securitySchemes": {
            "key": { "apiKeySecurityScheme": { "location": "header", "name": "K" } },
            "mtls": { "mtlsSecurityScheme": {} },
            "oauth": { "oauth2SecurityScheme": { "flows": flows } },
            "oidc": { "openIdConnectSecurityScheme": { "openIdConnectUrl": "o" } },
            "token": { "httpAuthSecurityScheme": { "scheme": "bearer", "bearerFormat": "JWT" } },
        },
        "securityRequirements": [{ "schemes": { "key": {}, "oauth": { "list": ["member"] } } }, {}],
        "defaultInputModes": [], "defaultOutputModes": [],
        "skills": [{
            "id": "s", "name": "s", "description": "", "tags": [],
            "securityRequirements": [{ "schemes": { "token": {} } }],
        }],
    })
}

fn contains(whole: &Value, part: &Value) -> bool {
    match (whole, part) {
        (Value::Object(_), Value::Object(part)) => {
            part.iter().all(|(name, value)| contains(&whole[name], value))
        }
        (Value::Array(whole), Value::Array(part)) => {
            whole.len() == part.len() && whole.iter().zip(part).all(|(a, b)| contains(a, b))
        }
        _ => whole == part,
    }
}

#[test]
fn either_shape_is_read_and_written_as_1_0() {
    assert_eq!(json!(read(&old_card())), new_card());
    assert_eq!(json!(read(&new_card())), new_card());
}

#[test]
fn the_card_for_both_holds_each_shape_in_full_and_reads_back() {
    let card = read(&new_card());
    let both = v03::card_for_both(&card);
    assert!(contains(&both, &old_card()) && contains(&both, &new_card()), "{both:#}");
    assert_eq!(read(&both), card);
}

#[test]
fn a_client_of_0_3_is_pointed_at_an_interface_of_0_3_or_at_none() {
    let (new, old) = (interface("new", "HTTP+JSON", "1.0"), interface("old", "JSONRPC", "0.3"));
    let both = v03::card_for_both(&read(&json!({ "supportedInterfaces": [new, old] })));
    assert!(contains(&both, &json!({ "url": "old", "preferredTransport": "JSONRPC" })), "{both}");
    let only_new = read(&json!({ "supportedInterfaces": [new] }));
    assert_eq!(v03::card_for_both(&only_new), json!(only_new));
}

#[test]
fn an_old_card_with_only_a_url_is_json_rpc_0_3() {
    for version in [json!(null), json!("0.2.6"), json!("0.3.0")] {
        let card = read(&json!({ "url": "a", "protocolVersion": version }));
        assert_eq!(json!(card.supported_interfaces), json!([interface("a", "JSONRPC", "0.3")]));
    }
    assert_eq!(read(&json!({ "url": null })).supported_interfaces, []);
}

#[test]
fn requirements_of_the_old_shape_are_read_under_the_new_name_too() {
    let mut mixed = new_card();
    mixed["securityRequirements"] = old_card()["security"].take();
    assert_eq!(read(&mixed), read(&new_card()));
}

#[test]
fn an_empty_list_of_requirements_does_not_hide_the_old_one() {
    let mut both = old_card();
    both["securityRequirements"] = json!([]);
    assert_eq!(read(&both), read(&new_card()));
}

#[test]
fn an_extensions_numbers_are_read_exactly() {
    let schema = r#"{"maximum":123456789012345678901234567890}"#;
    let card = format!(r#"{{"capabilities":{{"extensions":[{{"params":{{"s":{schema}}}}}]}}}}"#);
    let card = AgentCard::from_json(card.as_bytes()).unwrap();
    assert_eq!(card.capabilities.extensions[0].params["s"].as_str(), schema);
}

#[test]
fn an_old_card_s_interfaces_are_those_with_an_address_and_each_once() {
    let others = json!([{ "url": "" }, { "url": "b", "transport": "GRPC" }, { "url": "b", "transport": "GRPC" }]);
    for card in [
        json!({ "url": "", "additionalInterfaces": others }),
        json!({ "additionalInterfaces": others }),
    ] {
        assert_eq!(json!(read(&card).supported_interfaces), json!([interface("b", "GRPC", "0.3")]));
    }
}
