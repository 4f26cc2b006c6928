//! A scripted agent that signs its card.

use std::time::{Duration, SystemTime};

use duta_trust::{KeyPurpose, Keyring};
use serde_json::{Value, json};

use crate::call::mock::{Mock, RPC, card, ok, result, task};

pub(super) struct Partner {
    pub(super) mock: Mock,
    pub(super) keys: Keyring,
    /// Without its signatures.
    pub(super) card: Value,
}

impl Partner {
    pub(super) async fn start() -> Self {
        let mock = Mock::start().await;
        let mut card = card(&mock.url, &[RPC]);
        card["capabilities"] = json!({ "streaming": false });
        card["provider"] = json!({ "organization": "Acme", "url": "https://acme.example" });
        card["skills"] = json!([{ "id": "quote", "description": "Quotes." }, { "id": "track" }]);
        let partner = Self { mock, keys: Keyring::generate(), card };
        partner.publish();
        partner
    }

    pub(super) fn signatures(&self, keys: &Keyring, jku: Option<&str>) -> Value {
        json!(duta_trust::card::sign(self.card.to_string().as_bytes(), keys, jku).unwrap())
    }

    /// Serves the card as it is now, signed.
    pub(super) fn publish(&self) {
        self.mock.serve_card(self.card.clone());
        self.mock.edit_card(|card| card["signatures"] = self.signatures(&self.keys, None));
    }

    pub(super) fn rotate(&mut self, overlap: Duration) {
        self.keys.rotate(SystemTime::now(), overlap);
        self.publish();
    }

    pub(super) fn key(&self) -> String {
        self.keys.current(KeyPurpose::Card).public().thumbprint()
    }

    /// Answers the next request with its public keys.
    pub(super) fn give_keys(&self) {
        self.mock.reply(ok(json!(self.keys.published())));
    }

    /// Answers the next request with a completed task.
    pub(super) fn give_task(&self) {
        self.mock.reply(ok(result(json!({ "task": task("COMPLETED", &["done"]) }))));
    }

    pub(super) fn messages(&self) -> usize {
        self.mock.lines().iter().filter(|line| line.starts_with("POST")).count()
    }
}
