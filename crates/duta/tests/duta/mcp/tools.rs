//! What is listed, what reaches the agent, and what comes back.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use duta::types::{Json, Part};
use duta::{Agent, Failure, Outcome, Policy, Profile, Server, SkillProfile, Skills, Turn};
use serde_json::{Value, json};

use super::{Mcp, example, task_id, text};
use crate::host::Host;
use crate::puppet::Puppet;

#[derive(serde::Deserialize, serde::Serialize, schemars::JsonSchema)]
struct Order {
    count: u64,
    note: Option<Value>,
}

fn desk() -> Server {
    Server::new(
        Skills::new("Desk", "Takes orders.")
            .read_only("check", "Check an order", async |order: Order| Ok(order))
            .with_effects("POST /orders", "Order", async |order: Order| Ok([order.count]))
            .skill(duta_sources::echo::skill("echo")),
    )
}

#[tokio::test]
async fn skills_are_tools_with_schemas_and_annotations() {
    let host = Host::start(desk()).await;
    let mcp = Mcp::new(&host.http);
    let list = mcp.result("tools/list", json!({})).await;
    let [check, order, echo, _, _] = &list["tools"].as_array().unwrap()[..] else {
        panic!("{list}")
    };
    assert_eq!(check["inputSchema"]["required"], json!(["count"]));
    assert_eq!(check["inputSchema"]["properties"]["note"]["type"], "string");
    assert_eq!(check["annotations"], json!({ "readOnlyHint": true }));
    assert_eq!(order["annotations"], json!({ "readOnlyHint": false }));
    assert_eq!(order["title"], "POST /orders");
    assert_eq!(echo["inputSchema"]["required"], json!(["text"]));
    assert_eq!(mcp.result("server/discover", json!({})).await["instructions"], "Takes orders.");

    let name = order["name"].as_str().unwrap();
    assert_eq!(mcp.call(name, json!({ "count": "2" })).await["structuredContent"], json!([2]));
    let old = Mcp::old(&host.http).await.call(name, json!({ "count": 2 })).await;
    assert_eq!((text(&old).as_str(), old.get("structuredContent")), ("[2]", None));
    let said = r#"{"skill": "check", "input": {"count": 1}}"#;
    assert_eq!(text(&mcp.call("echo", json!({ "text": said })).await), said);
}

#[tokio::test]
async fn a_call_is_a_stored_task_whose_numbers_stay_exact() {
    let host = Host::start(desk()).await;
    let arguments = json!({ "count": 9_007_199_254_740_993_u64, "note": 1.5 });
    let params = json!({ "name": "check", "arguments": arguments });
    let (http, body) = Mcp::new(&host.http).request("tools/call", params);
    let long = "123456789012345678901234567890.5";
    let reply = http.call("POST /mcp", body.to_string().replace("1.5", long)).await;
    let result = &reply.json["result"];
    assert_eq!(result["structuredContent"]["count"], arguments["count"]);
    assert!(host.http.get(&format!("/tasks/{}", task_id(result))).await.text.contains(long));
}

#[tokio::test]
async fn wrong_input_is_an_error_whose_example_works_and_leaves_no_task() {
    let host = Host::start(desk()).await;
    let mcp = Mcp::new(&host.http).with_forms();
    let wrong = [("check", json!({ "skill": "echo" })), ("echo", json!({ "text": 1 }))];
    let mut lessons = Vec::new();
    for (name, arguments) in wrong {
        lessons.push((name, mcp.call(name, arguments).await));
    }
    assert_eq!(host.http.get("/tasks").await.json["totalSize"], 0);
    for (name, lesson) in lessons {
        assert_eq!(lesson["isError"], true, "{lesson}");
        assert_eq!(mcp.call(name, example(&lesson)).await["isError"], false, "{lesson}");
    }
}

#[tokio::test]
async fn each_end_of_a_task_is_a_result() {
    let puppet = Puppet::new();
    let host = Host::start(puppet.server()).await;
    let mcp = Mcp::new(&host.http);
    puppet.release();
    let chunks: String = (0..20).map(|n| format!("{n:2}")).collect();
    for (said, is_error, expected) in [
        ("chat", false, "hello"),
        ("fail", true, "it broke"),
        ("reject", true, "no\nThe agent declined the task."),
        ("trickle", false, &format!("start{chunks}end")),
    ] {
        let result = mcp.say(said).await;
        assert_eq!((&result["isError"], text(&result).as_str()), (&json!(is_error), expected));
    }
}

/// An agent that is not made of `Skills`. It gains a skill with each revision.
struct Studio(Arc<AtomicU64>);

impl Agent for Studio {
    fn profile(&self) -> Profile {
        let mut draw = SkillProfile::new("draw", "Draws.", Policy::effects());
        let size = json!({ "type": "integer", "x-mcp-header": "Size" });
        draw.input_schema = Some(json!({ "properties": { "size": size } }).into());
        draw.output_schema = Some(json!({ "type": "array" }).into());
        draw.hints.destructive = Some(false);
        let added = (0..self.revision()).map(|n| format!("new{n}"));
        let added = added.map(|id| SkillProfile::new(id, "New.", Policy::effects()));
        added.fold(Profile::new("Studio", "Draws.").with_skill(draw), Profile::with_skill)
    }

    fn revision(&self) -> u64 {
        self.0.load(Ordering::SeqCst)
    }

    async fn run(&self, turn: Turn) -> Result<Outcome, Failure> {
        let message = turn.message();
        Ok(Outcome::result([
            Part::data(Json::of(&(&message.metadata["skill_id"], &message.parts)).unwrap()),
            Part::raw(&b"png"[..]).with_media_type("image/png"),
            Part::raw(&b"wav"[..]).with_media_type("audio/wav"),
            Part::raw(&b"a,b"[..]).with_media_type("text/csv").with_filename("a b.csv"),
            Part::raw(&b"\xff"[..]),
            Part::url("https://example.com/a").with_filename("a"),
        ]))
    }
}

#[tokio::test]
async fn any_agent_gets_plain_input_and_can_return_files() {
    let host = Host::start(Server::new(Studio(Arc::new(1.into())))).await;
    let mcp = Mcp::new(&host.http);
    let result = mcp.call("new0", json!({ "text": "hi" })).await;
    assert_eq!(result["structuredContent"], json!(["new0", [{ "text": "hi" }]]));

    let result = mcp.call("draw", json!({ "size": 2 })).await;
    let kinds = Vec::from_iter(result["content"].as_array().unwrap().iter().map(|it| &it["type"]));
    assert_eq!(kinds, ["image", "text", "resource", "text", "resource_link", "text"]);
    assert!(text(&result).contains("(audio/wav, 3 bytes)"), "{result}");

    let result = mcp.call_for_all("draw", json!({ "size": 2 })).await;
    let part = json!({ "data": { "size": 2 }, "mediaType": "application/vnd.duta.draw.v1+json" });
    assert_eq!(result["structuredContent"], json!(["draw", [part]]));
    assert_eq!(text(&result).parse::<Value>().unwrap(), result["structuredContent"]);
    let csv = json!({ "uri": "attachment:a%20b.csv", "mimeType": "text/csv", "text": "a,b" });
    let blob =
        json!({ "uri": "attachment:file", "mimeType": "application/octet-stream", "blob": "/w==" });
    let files = [
        json!({ "type": "image", "data": "cG5n", "mimeType": "image/png" }),
        json!({ "type": "audio", "data": "d2F2", "mimeType": "audio/wav" }),
        json!({ "type": "resource", "resource": csv }),
        json!({ "type": "resource", "resource": blob }),
        json!({ "type": "resource_link", "uri": "https://example.com/a", "name": "a" }),
    ];
    assert_eq!(result["content"].as_array().unwrap()[..5], files);
}

#[tokio::test]
async fn the_list_follows_the_agent_and_suits_the_version() {
    let revision = Arc::new(AtomicU64::new(0));
    let host = Host::start(Server::new(Studio(revision.clone()))).await;
    let mcp = Mcp::new(&host.http);
    let draw = mcp.result("tools/list", json!({})).await["tools"][0].take();
    let input = json!({ "type": "object", "properties": { "size": { "type": "integer" } } });
    assert_eq!(
        (&draw["inputSchema"], &draw["outputSchema"]),
        (&input, &json!({ "type": "array" }))
    );
    assert_eq!(draw["annotations"]["destructiveHint"], false);
    let old = Mcp::old(&host.http).await.result("tools/list", json!({})).await;
    assert_eq!(old["tools"][0].get("outputSchema"), None);

    revision.store(1, Ordering::SeqCst);
    assert_eq!(mcp.names().await, ["draw", "new0", "duta_task"]);
}
