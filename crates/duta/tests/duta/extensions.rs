//! Extensions, media types and the extended card.

use duta::types::{
    AgentExtension, Error, ErrorKind, Json, Message, Part, SendMessageRequest, StreamResponse,
};
use duta::{
    Agent, Caller, Extension, Failure, Outcome, Policy, Profile, Server, Skill, Skills, Turn,
};
use serde_json::{Value, json};

use crate::host::{Host, WIRES, keys, refusal, run};
use crate::http::{message, text};
use crate::puppet::Puppet;

const STAMP: &str = "urn:test:stamp";
const SHOUT: &str = "urn:test:shout";

/// Refuses the text `bad`, and marks each task and status that goes out.
struct Stamp {
    required: bool,
}

impl Extension for Stamp {
    fn declare(&self) -> AgentExtension {
        let mut entry = AgentExtension::new(STAMP);
        entry.required = self.required;
        entry
    }

    fn on_message(&self, request: &mut SendMessageRequest, _: &Caller) -> Result<(), Error> {
        match &*request.message.text() {
            "bad" => Err(Error::field("message", "is bad")),
            "crash" => panic!("a secret"),
            _ => Ok(()),
        }
    }

    fn on_event(&self, event: &mut StreamResponse) {
        let metadata = match event {
            StreamResponse::Task(task) => &mut task.metadata,
            StreamResponse::StatusUpdate(update) => &mut update.metadata,
            _ => return,
        };
        metadata.insert(STAMP.to_owned(), Json::from(json!(true)));
    }
}

/// An agent with an extension of its own.
struct Shouter;

impl Agent for Shouter {
    fn profile(&self) -> Profile {
        let mut profile = Profile::new("Shouter", "Repeats, loudly if asked.");
        profile.extensions.push(AgentExtension::new(SHOUT));
        profile
    }

    async fn run(&self, turn: Turn) -> Result<Outcome, Failure> {
        let text = turn.message().text();
        Ok(Outcome::result([if turn.has_extension(SHOUT) { text.to_uppercase() } else { text }]))
    }
}

fn say(text: &str) -> Value {
    json!({ "message": message(json!({ "text": text })) })
}

#[tokio::test]
async fn an_extension_acts_only_when_it_is_activated_and_is_then_named_in_the_reply() {
    let host = Host::start(Server::new(Shouter).extension(Stamp { required: false })).await;
    let card = host.http.get("/.well-known/agent-card.json").await.text;
    assert!(card.contains(STAMP) && card.contains(SHOUT));

    let plain = host
        .http
        .with("a2a-extensions", "urn:unknown")
        .call("POST /message:send", say("bad"))
        .await;
    assert_eq!((&*text(&plain.json["task"]), plain.headers.get("a2a-extensions")), ("bad", None));
    assert!(!plain.text.contains(STAMP));

    for header in ["a2a-extensions", "x-a2a-extensions"] {
        let http = host.http.with(header, &format!("{STAMP} , urn:unknown,{SHOUT}"));
        let reply = http.call("POST /message:send", say("hi")).await;
        assert_eq!(reply.headers[header], format!("{SHOUT}, {STAMP}"));
        assert_eq!(
            (&*text(&reply.json["task"]), &reply.json["task"]["metadata"][STAMP]),
            ("HI", &json!(true))
        );
        let stored =
            host.http.get(&format!("/tasks/{}", reply.json["task"]["id"].as_str().unwrap())).await;
        assert!(stored.status == 200 && !stored.text.contains(STAMP));

        let events = http.events("POST /message:stream", say("hi")).await.rest().await;
        let marked: Vec<_> =
            events.iter().map(|(_, event)| event.to_string().contains(STAMP)).collect();
        assert_eq!(marked, [true, true, false, true]);
        assert_eq!(http.call("POST /message:send", say("bad")).await.reason(), "INVALID_PARAMS");
        let crashed = http.call("POST /message:send", say("crash")).await;
        assert!(crashed.status == 500 && !crashed.text.contains("secret"));
    }
}

#[tokio::test]
async fn a_message_without_a_required_extension_is_refused() {
    let puppet = Puppet::new();
    let host = Host::start(puppet.server().extension(Stamp { required: true })).await;
    for wire in WIRES {
        let refused = host.client(wire).await.send("hi").await;
        assert_eq!(refusal(refused), ErrorKind::ExtensionSupportRequired, "{wire:?}");
    }
    assert_eq!(puppet.runs(), 0);
    assert_eq!(text(&host.http.with("a2a-extensions", STAMP).say("hi").await), "hi");

    let twice =
        puppet.server().extension(Stamp { required: true }).extension(Stamp { required: false });
    assert!(twice.cards("127.0.0.1:0").unwrap_err().to_string().contains("declared twice"));
}

#[tokio::test]
async fn media_types_that_the_card_does_not_list_are_refused_in_either_direction() {
    let host = Host::start(Puppet::new().server()).await;
    let accepting = |modes: &[&str]| {
        let mut request = SendMessageRequest::from("hi");
        request.configuration.accepted_output_modes =
            modes.iter().map(|&mode| mode.into()).collect();
        request
    };
    let file = |media_type| Message::user([Part::raw(vec![1]).with_media_type(media_type)]);
    for wire in WIRES {
        let client = host.client(wire).await;
        for request in [file("image/png").into(), accepting(&["image/png", "audio/*"])] {
            assert_eq!(refusal(client.send(request).await), ErrorKind::ContentTypeNotSupported);
        }
        for media_type in ["Text/Plain; charset=utf-8", "text/markdown", "application/ld+json"] {
            run(&client, file(media_type)).await;
        }
        for modes in [&["text"][..], &["*/*"], &["image/png", "application/json"]] {
            assert_eq!(run(&client, accepting(modes)).await.text(), "hi");
        }
    }
}

#[tokio::test]
async fn the_extended_card_has_the_skills_that_its_caller_may_use() {
    let skill = |id, policy| Skill::new(id, "Counts.", policy, async |_: Value, _| Ok(1));
    let agent = Skills::new("Club", "Has members.")
        .skill(skill("look", Policy::read_only()))
        .skill(skill("vote", Policy::effects().scopes(["member"])));
    let host = Host::start(Server::new(agent).auth(keys().public(true))).await;
    for wire in WIRES {
        for (caller, expected) in [("a", &["look", "vote"][..]), ("b", &["look"])] {
            let card = host.client_as(caller, wire).await.extended_card().await.unwrap();
            assert_eq!(card.skills.iter().map(|skill| &skill.id).collect::<Vec<_>>(), expected);
        }
        let anonymous = host.client(wire).await.extended_card().await;
        assert_eq!(refusal(anonymous), ErrorKind::Unauthenticated);
    }
    let card = host.http_as("b").get("/extendedAgentCard").await;
    assert!(card.text.contains("vnd.duta.look") && !card.text.contains("vnd.duta.vote"));
}
