//! Cards that Duta signs and the official SDKs verify, and the other way round.

use duta_types::{Binding, Version};
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;

use super::verifying::refusal;
use crate::call::mock::{CARD, Mock, RPC, card, ok};
use crate::call::shell::Shell;
use crate::harness::Served;
use crate::interop::sdk::{Language, Running, Sdk};
use crate::serve::http::Http;

const NAME: &str = "Café 日本語 😀 \u{2028}<&>";

struct Notary(Running);

impl Notary {
    fn start(language: Language) -> Self {
        let sdk = Sdk {
            language,
            release: Version::V1_0,
            binding: Binding::JsonRpc,
            version: Version::V1_0,
        };
        Self(Running::start(&mut sdk.program("cards")))
    }

    async fn ask(&mut self, order: Value) -> Value {
        let stdin = self.0.child.stdin.as_mut().unwrap();
        // Node ends a line at this character too.
        let line = format!("{order}\n").replace('\u{2028}', "\\u2028");
        stdin.write_all(line.as_bytes()).await.unwrap();
        serde_json::from_str(&self.0.line().await.expect("the SDK ended")).unwrap()
    }

    async fn verifies(&mut self, card: &Value, jwks: &Value) -> bool {
        self.ask(json!({ "card": card, "jwks": jwks })).await["verified"].as_bool().unwrap()
    }
}

async fn verifies_dutas_cards_and_rejects_changed_ones(language: Language) {
    let (shell, mut sdk) = (Shell::new(), Notary::start(language));
    let odd = json!({ "type": "string", "enum": ["", "a"] });
    let huge = json!({ "type": "integer", "maximum": i64::MAX, "minimum": 1e-7 });
    let get = |schema| json!({ "get": { "parameters": [{ "name": "é", "in": "query", "schema": schema }] } });
    let api = json!({ "openapi": "3.1.0", "paths": { "/odd": get(odd), "/huge": get(huge) } });
    shell.write("work/api.json", api.to_string());
    let config = format!(
        "auth.api_keys = [{{ caller = 'a', key = 'key of a' }}]\n[agents.a]\nname = '{NAME}'\n\
         sources = [{{ openapi = 'api.json', base_url = 'http://127.0.0.1:9' }}]"
    );
    let (own, demo) = (Served::config(&shell, &config).await, Served::start(&shell, "demo").await);
    shell.text("key rotate").await;
    for served in [&own, &demo] {
        let http = Http::new(&served.url);
        let jwks = http.get("/.well-known/jwks.json").await.json;
        let mut cards =
            vec![http.get(CARD).await.json, http.without("a2a-version").get(CARD).await.json];
        if served.url == own.url {
            assert_eq!(cards[0]["name"], NAME);
            cards.push(http.with("x-api-key", "key of a").get("/extendedAgentCard").await.json);
        }
        for card in cards {
            assert!(sdk.verifies(&card, &jwks).await, "{card}");
            // In each place that has it: Python reads a scheme from 0.3's fields if it finds them.
            for text in [card["name"].as_str().unwrap(), "127.0.0.1", "X-API-Key"] {
                let changed =
                    serde_json::from_str(&card.to_string().replace(text, "other")).unwrap();
                assert!(!sdk.verifies(&changed, &jwks).await, "{text}");
            }
            let mut opened = card.clone();
            let skills = opened["skills"].as_array_mut().unwrap();
            skills.iter_mut().for_each(|skill| skill["securityRequirements"] = json!([]));
            assert!(!sdk.verifies(&opened, &jwks).await);
        }
    }
}

async fn signs_cards_that_duta_verifies_unless_changed(language: Language) {
    let (mock, mut sdk) = (Mock::start().await, Notary::start(language));
    let (shell, mut unsigned) = (Shell::of(&mock.url), card(&mock.url, &[RPC]));
    unsigned["name"] = NAME.into();
    unsigned["securitySchemes"] =
        json!({ "b": { "httpAuthSecurityScheme": { "scheme": "Bearer" } } });
    unsigned["securityRequirements"] = json!([{ "schemes": { "b": {} } }]);
    unsigned["capabilities"]["extensions"] =
        json!([{ "uri": "urn:x", "params": { "n": 42, "😀": 1e-6, "～": "" } }]);
    for algorithm in ["ES256", "ES384", "ES512", "RS256", "PS256", "EdDSA"] {
        let signed = sdk.ask(json!({ "card": unsigned, "algorithm": algorithm })).await;
        mock.serve_card(signed["card"].clone());
        mock.reply(ok(json!({ "keys": [signed["key"]] })));
        let report = shell.json("card verify").await;
        let is_js = language == Language::Js;
        assert_eq!(report["dialect"], if is_js { "pruned-no-schemes" } else { "pruned" });
        assert_eq!(
            (&report["card"]["name"], &report["card"]["securityRequirements"]),
            (&json!(NAME), &Value::Null)
        );
        assert_eq!(report["card"]["securitySchemes"].is_null(), is_js);
        if is_js {
            assert_eq!(report["key"], signed["thumbprint"]);
        }
        mock.edit_card(|card| card["name"] = "Cafe".into());
        mock.reply(ok(json!({ "keys": [signed["key"]] })));
        assert!(refusal(&shell, "card verify").await.contains("does not fit"), "{algorithm}");
    }
}

#[tokio::test]
async fn python_verifies_dutas_cards() {
    verifies_dutas_cards_and_rejects_changed_ones(Language::Python).await;
}

#[tokio::test]
async fn javascript_verifies_dutas_cards() {
    verifies_dutas_cards_and_rejects_changed_ones(Language::Js).await;
}

#[tokio::test]
async fn duta_verifies_pythons_cards() {
    signs_cards_that_duta_verifies_unless_changed(Language::Python).await;
}

#[tokio::test]
async fn duta_verifies_javascripts_cards() {
    signs_cards_that_duta_verifies_unless_changed(Language::Js).await;
}
