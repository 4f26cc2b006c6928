//! An agent written in Rust that calls another.

use duta::types::Message;
use duta::{Client, Policy, Server, Skill, Skills, Turn};
use duta_server::ServiceExt;
use serde_json::Value;

use crate::host::{Host, WIRES, keys, run};

const PARENT: &str = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";

/// The audit trail, oldest first.
async fn records(host: &Host) -> Vec<Value> {
    let page = host.service.engine().audit_page(&Default::default(), None).await.unwrap();
    page.records.iter().rev().map(|record| record.to().unwrap()).collect()
}

async fn front_of(partner: Client) -> Host {
    let ask = Skill::new("ask", "Asks", Policy::effects(), move |text: String, turn: Turn| {
        let partner = partner.for_turn(&turn);
        async move {
            let reply = async { partner?.send(Message::user([text])).await }.await;
            Ok(reply.map_err(|error| error.to_string())?.text())
        }
    });
    Host::start(Server::new(Skills::new("Front", "Asks another.").skill(ask)).auth(keys())).await
}

#[tokio::test]
async fn a_call_for_a_turn_is_in_its_trace_and_on_record_at_both_ends() {
    for wire in WIRES {
        let shout = async |text: String| Ok(text.to_uppercase());
        let partner = Skills::new("Partner", "Shouts.").read_only("shout", "Shouts", shout);
        let partner = Host::start(Server::new(partner)).await;
        let front = front_of(partner.client(wire).await).await;
        let caller = front.client_as("a", WIRES[0]).await.in_trace(PARENT, None).unwrap();
        let task = run(&caller, "secret").await;
        assert_eq!(task.text(), "SECRET");

        let (ours, theirs) = (records(&front).await, records(&partner).await);
        let [_, sent, answered, _] = &ours[..] else { panic!("{ours:?}") };
        assert_eq!([&sent["outcome"], &answered["outcome"]], ["sent", "answered"]);
        for record in [sent, answered] {
            assert_eq!([&record["caller"], &record["taskId"]], ["key:a", &*task.id]);
            assert_eq!([&record["peer"], &record["traceparent"]], [&*partner.url, PARENT]);
            assert_eq!(record["peerCard"].as_str().unwrap().len(), "sha256:".len() + 64);
        }
        assert_eq!(answered["peerTaskId"], theirs[0]["taskId"]);
        assert_eq!(theirs[0]["traceparent"], PARENT);
        assert!(!format!("{ours:?}").to_lowercase().contains("secret"));
    }
}

#[tokio::test]
async fn a_call_that_the_other_agent_refuses_is_on_record_as_failed() {
    let partner = Skills::new("Partner", "Is closed.").read_only("no", "No", async |(): ()| Ok(()));
    let partner = Host::start(Server::new(partner).auth(keys())).await;
    let front = front_of(partner.client(WIRES[0]).await).await;
    run(&front.client_as("a", WIRES[0]).await, "hello").await;
    let outcomes = Vec::from_iter(records(&front).await.iter().map(|it| it["outcome"].clone()));
    assert_eq!(outcomes, ["working", "sent", "failed", "failed"]);
}
