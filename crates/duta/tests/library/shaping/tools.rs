//! The same settings on the tools of an MCP server.

use axum::Router;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::routing::post;
use duta::types::TaskState;
use duta::{Agent, Mcp, Publisher};
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::api::EMAIL;
use super::{as_ada, data, load_error, settings, stored};

/// A server whose tools all report progress, and then answer in the way that their names say.
async fn tools() -> Publisher {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    let source = Mcp::url(format!("{origin}/mcp"));
    let handler = async move |body: String| {
        let request: Value = body.parse().unwrap();
        let mut events = String::new();
        if let Some(token) = request["params"]["_meta"].get("progressToken") {
            let params = json!({ "progressToken": token, "progress": 1, "message": format!("Mailing {EMAIL}") });
            let note =
                json!({ "jsonrpc": "2.0", "method": "notifications/progress", "params": params });
            events = format!("data: {note}\n\n");
        }
        let mut reply = json!({ "jsonrpc": "2.0", "id": request["id"] });
        match result(&request, &origin) {
            Some(result) => reply["result"] = result,
            None => reply["error"] = json!({ "code": -32601, "message": "No such method" }),
        }
        match request.get("id") {
            Some(_) => (
                StatusCode::OK,
                [(CONTENT_TYPE, "text/event-stream")],
                format!("{events}data: {reply}\n\n"),
            ),
            None => (StatusCode::ACCEPTED, [(CONTENT_TYPE, "text/plain")], String::new()),
        }
    };
    tokio::spawn(axum::serve(listener, Router::new().route("/mcp", post(handler))).into_future());
    Publisher::new().source(source)
}

fn result(request: &Value, origin: &str) -> Option<Value> {
    let (params, text) = (&request["params"], json!({ "type": "string" }));
    let user = json!({ "login": params["arguments"]["login"], "email": EMAIL, "url": format!("{origin}/me") });
    let say = |text: String| json!([{ "type": "text", "text": text }]);
    Some(match (request["method"].as_str()?, params["name"].as_str()) {
        ("initialize", _) => json!({
            "protocolVersion": "2025-06-18",
            "capabilities": { "tools": {} },
            "serverInfo": { "name": "people", "version": "1" },
        }),
        ("tools/list", _) => {
            let input = json!({ "type": "object", "properties": { "login": text } });
            let tool = |name| json!({ "name": name, "inputSchema": input });
            let mut tools = ["structured", "wrapped", "prose", "failing"].map(tool);
            tools[0]["outputSchema"] = json!({
                "type": "object",
                "required": ["login", "email", "url"],
                "properties": { "login": text, "email": text, "url": { "type": "string", "format": "uri" } },
            });
            json!({ "tools": tools })
        }
        (_, Some("structured")) => {
            json!({ "content": say(format!("Write to {EMAIL}")), "structuredContent": user })
        }
        (_, Some("wrapped")) => {
            json!({ "content": say(user.to_string()), "structuredContent": { "result": user.to_string() } })
        }
        (_, Some("prose")) => json!({ "content": say(format!("Write to {EMAIL} or {origin}/me")) }),
        (_, Some("failing")) => {
            json!({ "content": say(format!("{EMAIL} is away")), "isError": true })
        }
        _ => return None,
    })
}

#[tokio::test]
async fn a_tool_shows_no_hidden_field_in_its_text_progress_or_errors() {
    let mut publisher = tools().await;
    for name in ["structured", "wrapped", "prose", "failing"] {
        let shape = settings().id(format!("my_{name}")).hide(["email"]);
        publisher =
            publisher.configure(name, shape.set("login", "caller.subject".parse().unwrap()));
    }
    let ada = as_ada(publisher).await;
    assert_eq!(data(&ada.send("my_structured").await), json!({ "login": "ada", "url": "/me" }));
    for (call, state, said) in [
        ("my_structured", TaskState::Completed, "ada"),
        ("my_wrapped", TaskState::Completed, "ada"),
        ("my_prose", TaskState::Failed, "has had its effect"),
        ("my_failing", TaskState::Failed, "`my_failing` failed"),
    ] {
        let task = ada.send(call).await;
        assert!(task.status.state == state && task.text().contains(said), "{}", stored(&task));
        assert!(!stored(&task).contains(EMAIL), "{}", stored(&task));
    }
}

#[tokio::test]
async fn a_tool_that_hides_nothing_keeps_its_prose_and_progress_but_not_its_address() {
    let task = as_ada(tools().await.configure("prose", settings())).await.send("prose").await;
    assert_eq!(task.text(), format!("Write to {EMAIL} or /me"));
    assert!(stored(&task).contains("Mailing"));
}

#[tokio::test]
async fn a_tools_output_schema_stays_true_and_checks_paths() {
    let schema = async |shape| {
        let agent = tools().await.configure("structured", shape).publish().await.unwrap();
        let skill = agent.profile().skills.remove(0);
        (
            skill.output_schema.unwrap().to::<Value>().unwrap(),
            skill.input_schema.unwrap().to_string(),
        )
    };
    let (hidden, input) = schema(settings().hide(["email"])).await;
    assert_eq!(hidden.get("required"), None);
    assert_eq!(hidden["properties"]["url"]["format"], "uri-reference");
    assert!(!hidden.to_string().contains("email") && !input.contains("duta_fields"));
    let (narrowed, input) = schema(settings().fields(["login"])).await;
    assert!(narrowed.get("required").is_none() && input.contains("duta_fields"));

    let wrong = tools().await.configure("structured", settings().hide(["emial"]));
    assert!(load_error(wrong).await.contains("did you mean `email`?"));
}
