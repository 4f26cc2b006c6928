//! A model reads each result once, and a program can have all of it.

use duta::types::Part;
use duta::{Agent, Failure, Outcome, Policy, Profile, Server, SkillProfile, Turn};
use serde_json::{Value, json};

use super::{Mcp, text};
use crate::host::Host;

fn rows(count: usize) -> Value {
    json!({ "rows": vec!["a row of a table"; count] })
}

/// The message's text chooses the result. The skill `promised` has an output schema.
struct Reports;

impl Agent for Reports {
    fn profile(&self) -> Profile {
        let skill = |id| SkillProfile::new(id, "Reports.", Policy::read_only());
        let mut promised = skill("promised");
        promised.output_schema = Some(json!({ "type": "object" }).into());
        Profile::new("Reports", "Reports.").with_skill(skill("plain")).with_skill(promised)
    }

    async fn run(&self, turn: Turn) -> Result<Outcome, Failure> {
        let both = |text: String, count| vec![Part::text(text), Part::data(rows(count))];
        Ok(Outcome::result(match &*turn.message().text() {
            "small" => both(rows(2).to_string(), 2),
            "large" => both(format!("{:#}\n\nThat is all.", rows(100)), 100),
            "titled" => both("The report".to_owned(), 100),
            "shortened" => both("This text has only a part of the result.\n\n[]".to_owned(), 100),
            "huge" => vec![Part::text("é\"".repeat(400_000))],
            _ => vec![Part::text("")],
        }))
    }
}

#[tokio::test]
async fn data_goes_beside_the_text_only_if_it_is_small_promised_or_asked_for() {
    let host = Host::start(Server::new(Reports)).await;
    let mcp = Mcp::new(&host.http);
    let asking = |said: &str| json!({ "text": said });
    assert_eq!(mcp.call("plain", asking("small")).await["structuredContent"], rows(2));
    assert_eq!(mcp.call("promised", asking("large")).await["structuredContent"], rows(100));
    // This agent has no tool that reads on, so a shortened text is followed by all of its data.
    for said in ["large", "titled", "shortened"] {
        let result = mcp.call("plain", asking(said)).await;
        assert_eq!(result.to_string().matches("a row of a table").count(), 100, "{said}");
        assert_eq!(result.get("structuredContent"), None);
    }

    let whole = mcp.call_for_all("plain", asking("shortened")).await;
    assert_eq!(whole["structuredContent"], rows(100));
    let (http, body) =
        mcp.request("tools/call", json!({ "name": "plain", "arguments": asking("large") }));
    let reply = http.call("POST /mcp?result=whole", body).await;
    assert_eq!(reply.json["result"]["structuredContent"], rows(100));
}

#[tokio::test]
async fn a_result_is_never_empty_nor_over_a_megabyte() {
    let host = Host::start(Server::new(Reports)).await;
    let mcp = Mcp::new(&host.http);
    assert_eq!(
        text(&mcp.call("plain", json!({ "text": "none" })).await),
        "Done. The result was empty."
    );
    let huge = mcp.call("plain", json!({ "text": "huge" })).await;
    assert!(
        huge.to_string().len() < 1_000_000 && text(&huge).starts_with("This result is too large")
    );
    assert_eq!(text(&mcp.call_for_all("plain", json!({ "text": "huge" })).await).len(), 1_200_000);
}
