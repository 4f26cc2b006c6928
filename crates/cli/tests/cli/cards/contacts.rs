//! Contacts and pinned keys, wherever an agent is named.

use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use duta_trust::Keyring;
use serde_json::{Value, json};

use super::partner::Partner;
use super::verifying::refusal;
use crate::call::mock::{CARD, Mock, redirect};
use crate::call::shell::Shell;
use crate::harness::Served;
use crate::mcp_host::host::Host;
use crate::serve::http::{Http, state, text};

const HOUR: Duration = Duration::from_secs(3600);
const SEND: &str = "send -a acme hi";

async fn acme() -> (Shell, Partner) {
    let (shell, partner) = (Shell::new(), Partner::start().await);
    partner.give_keys();
    shell.text(&format!("contact add acme {}", partner.mock.url)).await;
    (shell, partner)
}

async fn pinned_key(shell: &Shell) -> Value {
    shell.json("contact list").await["contacts"][0]["key"].take()
}

#[tokio::test]
async fn a_contact_is_kept_privately_called_by_name_and_forgotten() {
    let (shell, partner) = acme().await;
    let file = shell.path(".config/duta/contacts.json");
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(pinned_key(&shell).await, partner.key());
    partner.give_task();
    let ran = shell.run(SEND).await;
    assert!(ran.stdout.contains("done") && ran.stderr.is_empty(), "{ran:?}");

    partner.give_keys();
    for wrong in
        [&format!("add twin {}", partner.mock.url), "add a.example", "add new", "remove new"]
    {
        assert_eq!(shell.error(&format!("contact {wrong}")).await.0, 2, "{wrong}");
    }
    shell.text("contact remove acme").await;
    assert_eq!(shell.json("contact list").await, json!({ "contacts": [] }));
    std::fs::write(file, "{").unwrap();
    assert!(shell.run("contact list").await.stderr.contains("contacts.json"));
}

#[tokio::test]
async fn a_card_with_the_same_name_and_provider_and_another_key_stops_the_call_until_accepted() {
    let (shell, mut partner) = acme().await;
    partner.rotate(Duration::ZERO);
    let said = refusal(&shell, &format!("{SEND} --api-key secret")).await;
    assert!(said.contains("duta contact add acme --accept"), "{said}");
    partner.give_keys();
    assert!(refusal(&shell, "contact add acme").await.contains(&partner.key()));
    partner.mock.serve_card(partner.card.clone());
    assert!(refusal(&shell, SEND).await.contains("not signed"));
    assert_eq!(partner.messages(), 0);
    assert!(partner.mock.seen().iter().all(|seen| seen.header("x-api-key").is_none()));

    partner.publish();
    partner.give_keys();
    shell.text("contact add acme --accept").await;
    partner.give_task();
    shell.text(SEND).await;
}

#[tokio::test]
async fn another_origin_stops_the_call_even_under_the_pinned_key() {
    let ((shell, mut partner), other) = (acme().await, Mock::start().await);
    partner.card["supportedInterfaces"][0]["url"] = other.url.clone().into();
    partner.publish();
    assert!(refusal(&shell, SEND).await.contains(&other.url));
    assert!(other.seen().is_empty());

    let (front, place) = (Mock::start().await, format!("{}{CARD}", partner.mock.url));
    let shell = Shell::new().with("A2ACLI_EGRESS_ALLOW", "127.0.0.1");
    front.reply(redirect(&place));
    partner.give_keys();
    shell.text(&format!("contact add acme {}", front.url)).await;
    let copy = Mock::start().await;
    partner.mock.edit_card(|card| copy.serve_card(card.clone()));
    front.reply(redirect(&format!("{}{CARD}", copy.url)));
    assert!(refusal(&shell, SEND).await.contains(&copy.url));
}

#[tokio::test]
async fn a_pin_moves_only_to_the_key_that_the_pinned_one_names() {
    let (shell, mut partner) = acme().await;
    let (first, mut beside) =
        (partner.keys.clone(), partner.signatures(&Keyring::generate(), None));
    partner.mock.edit_card(|card| {
        beside.as_array_mut().unwrap().append(card["signatures"].as_array_mut().unwrap());
        card["signatures"] = beside;
    });
    shell.text("card get -a acme").await;
    assert_eq!(pinned_key(&shell).await, partner.key());

    partner.rotate(HOUR);
    partner.give_task();
    assert_eq!(shell.run(SEND).await.stderr, "");
    assert_eq!(pinned_key(&shell).await, partner.key());
    partner.keys = partner.keys.at(std::time::SystemTime::now() + HOUR).unwrap();
    partner.publish();
    partner.give_keys();
    partner.give_task();
    shell.text(SEND).await;
    partner.keys = first;
    partner.publish();
    refusal(&shell, SEND).await;
}

#[tokio::test]
async fn changed_skills_are_reported_until_accepted() {
    let (shell, mut partner) = acme().await;
    partner.card["skills"] =
        json!([{ "id": "quote", "description": "Pays." }, { "id": "pay\u{1b}[2J" }]);
    partner.publish();
    for _ in 0..2 {
        partner.give_task();
        let ran = shell.run(SEND).await;
        let report = r#"added "pay\u{1b}[2J"; changed "quote"; removed "track""#;
        assert!(ran.code == 0 && ran.stderr.contains(report), "{ran:?}");
    }
    let host = Host::within(&shell, "").await;
    assert!(host.close().await.stderr.contains(r#"changed "quote""#));
    partner.give_keys();
    shell.text("contact add acme --accept").await;
    assert_eq!(shell.run("card get -a acme").await.stderr, "");
}

#[tokio::test]
async fn mcp_offers_every_contact_and_holds_each_of_one_name_to_its_own_key() {
    let ((shell, mut acme), twin) = (acme().await, Partner::start().await);
    twin.give_keys();
    shell.text(&format!("contact add twin {}", twin.mock.url)).await;
    let mut host = Host::within(&shell, "").await;
    acme.keys = twin.keys.clone();
    acme.publish();
    assert!(host.send(0).await.says("pinned key").failed);
    twin.give_task();
    host.send(1).await.says("done");
    assert_eq!((acme.messages(), twin.messages()), (0, 1));

    acme.give_keys();
    shell.text("contact add acme --accept").await;
    acme.give_task();
    host.send(0).await.says("done");
}

#[tokio::test]
async fn an_upstream_is_held_to_a_contact_or_to_a_key_in_the_config() {
    let (shell, mut partner) = acme().await;
    let config = format!(
        "[[agents.named.sources]]\nupstream = 'acme'\n\
         [[agents.keyed.sources]]\nupstream = '{}'\ncard_key = '{}'",
        partner.mock.url,
        partner.key(),
    );
    let front = async |partner: &Partner| {
        partner.give_keys();
        Served::config(&shell, &config).await
    };
    let say = async |served: &Served, agent| {
        Http::new(&format!("{}/{agent}", origin(served))).say("hi").await
    };
    let served = front(&partner).await;
    for agent in ["named", "keyed"] {
        partner.give_task();
        assert_eq!(state(&say(&served, agent).await), "COMPLETED");
    }
    served.stop().await;

    partner.rotate(Duration::ZERO);
    let served = front(&partner).await;
    served.logged("will not be called").await;
    for agent in ["named", "keyed"] {
        assert!(text(&say(&served, agent).await).contains("has pinned"));
    }
    assert_eq!(partner.messages(), 2);
    assert!(shell.run("serve --upstream nobody").await.stderr.contains("nor a contact"));
}

fn origin(served: &Served) -> String {
    url::Url::parse(&served.url).unwrap().origin().ascii_serialization()
}
