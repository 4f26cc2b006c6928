//! `duta card verify`, and whose keys it trusts.

use duta_client::ClientErrorKind;
use duta_trust::Keyring;
use serde_json::json;

use super::partner::Partner;
use crate::call::mock::{Mock, RPC, kind, ok, redirect};
use crate::call::shell::Shell;

pub(super) async fn refusal(shell: &Shell, line: &str) -> String {
    let (exit, error) = shell.error(line).await;
    assert_eq!((exit, &error["code"]), (1, &json!("DUTA_ERR_UNTRUSTED_CARD")), "{error}");
    error["message"].as_str().unwrap().to_owned()
}

#[tokio::test]
async fn a_key_is_trusted_for_its_origin_or_a_pin_and_never_for_a_jku_or_a_provider() {
    let (partner, elsewhere, forger) =
        (Partner::start().await, Mock::start().await, Keyring::generate());
    let shell = Shell::of(&partner.mock.url).with("A2ACLI_EGRESS_ALLOW", "127.0.0.1");
    partner.give_keys();
    let report = shell.json("card verify --api-key secret").await;
    assert_eq!(
        (&report["key"], &report["servedBy"]),
        (&json!(partner.key()), &json!(partner.mock.url))
    );
    assert_eq!(partner.mock.calls()[0].header("x-api-key"), None);

    let jku = format!("{}/.well-known/jwks.json", elsewhere.url);
    partner.mock.edit_card(|card| card["signatures"] = partner.signatures(&forger, Some(&jku)));
    elsewhere.reply(ok(json!(forger.published())));
    partner.give_keys();
    assert!(refusal(&shell, "card verify").await.contains("no key that is trusted"));
    partner.mock.reply(redirect(&jku));
    refusal(&shell, "card verify").await;
    assert!(shell.text("card get").await.contains("Signature: unverifiable"));
    assert!(elsewhere.seen().is_empty());

    refusal(&shell, &format!("card verify --key {}", partner.key())).await;
    elsewhere.reply(ok(json!(forger.published())));
    let pinned = format!("card verify --key {}", forger.published().keys[1].thumbprint());
    assert!(shell.text(&pinned).await.contains("(pinned)"));
}

#[tokio::test]
async fn a_kid_that_copies_the_pinned_thumbprint_is_not_the_pinned_key() {
    let (genuine, forger) = (Partner::start().await, Partner::start().await);
    let keys = json!(forger.keys.published()).to_string().replace(&forger.key(), &genuine.key());
    forger.mock.reply(ok(serde_json::from_str(&keys).unwrap()));
    let connected = forger.mock.builder().pin_key(genuine.key()).connect().await;
    assert_eq!(kind(connected), ClientErrorKind::UntrustedCard);
    let connected = forger.mock.builder().pin_key("no key").connect().await;
    assert_eq!(kind(connected), ClientErrorKind::InvalidOption);
}

#[tokio::test]
async fn a_pinned_client_uses_only_what_was_signed() {
    let partner = Partner::start().await;
    partner.mock.edit_card(|card| card["supportsAuthenticatedExtendedCard"] = true.into());
    let unpinned = partner.mock.client().await;
    assert_eq!(unpinned.card().capabilities.extended_agent_card, Some(true));
    let keys = json!(partner.keys.published()).to_string();
    let pinned = partner.mock.builder().pin_key(keys).connect().await.unwrap();
    assert_eq!(pinned.card().capabilities.extended_agent_card, None);
}

#[tokio::test]
async fn an_unsigned_card_is_reported_and_fails_only_where_a_key_is_wanted() {
    let mock = Mock::agent(&[RPC], []).await;
    let shell = Shell::of(&mock.url);
    assert_eq!(shell.json("card verify").await, json!({ "outcome": "absent" }));
    assert!(shell.text("card get").await.contains("Signature: absent\n"));
    let key = "A".repeat(43);
    assert!(refusal(&shell, &format!("card verify --key {key}")).await.contains("not signed"));
    assert!(
        refusal(&shell, &format!("contact add a {}", mock.url)).await.contains("no key to pin")
    );
    assert_eq!(shell.error("card verify --key missing.json").await.0, 2);
}

#[tokio::test]
async fn a_card_s_file_can_be_named_without_a_flag() {
    let shell = Shell::new();
    let card = crate::call::mock::card("https://agent.example", &[RPC]);
    shell.write("work/card.json", card.to_string());
    assert_eq!(shell.json("card verify card.json").await, json!({ "outcome": "absent" }));
    assert_eq!(shell.error("card verify card.json -a card.json").await.0, 2);
}
