//! Versions, headers and bad requests.

use serde_json::json;

use super::{Mcp, saying, text};
use crate::host::Host;
use crate::puppet::Puppet;

#[tokio::test]
async fn each_era_finds_out_what_the_server_speaks() {
    let host = Host::start(Puppet::new().server()).await;
    let found = Mcp::new(&host.http).result("server/discover", json!({})).await;
    assert_eq!(found["supportedVersions"][0], "2026-07-28");
    assert_eq!(found["_meta"]["io.modelcontextprotocol/serverInfo"]["name"], "Puppet");

    let plain = Mcp { http: host.http.clone(), capabilities: None };
    for (wanted, agreed) in [("2025-06-18", "2025-06-18"), ("1999-01-01", "2025-11-25")] {
        let result = plain.result("initialize", json!({ "protocolVersion": wanted })).await;
        assert_eq!(result["protocolVersion"], agreed);
    }
    assert_eq!(plain.result("ping", json!({})).await, json!({}));
    assert_eq!(text(&plain.say("hi").await), "hi");
    let notice = json!({ "jsonrpc": "2.0", "method": "notifications/initialized" });
    assert_eq!(host.http.call("POST /mcp", notice).await.status, 202);
}

#[tokio::test]
async fn a_bad_request_is_refused_with_its_code_and_runs_nothing() {
    let puppet = Puppet::new();
    let host = Host::start(puppet.server()).await;
    let mcp = Mcp::new(&host.http);
    let (http, good) = mcp.request("tools/call", saying("hi"));
    let changed = |from: &str, to: &str| good.to_string().replace(from, to);
    for (http, body, status, code) in [
        (http.with("mcp-name", "other"), good.to_string(), 400, -32020),
        (http.without("mcp-method"), good.to_string(), 400, -32020),
        (http.with("mcp-protocol-version", "2025-11-25"), good.to_string(), 400, -32020),
        (http.with("mcp-protocol-version", "2099"), changed("2026-07-28", "2099"), 400, -32022),
        (http.clone(), changed("clientCapabilities", "x"), 400, -32602),
        (http.with("mcp-method", "ping"), changed("tools/call", "ping"), 404, -32601),
        (http.with("mcp-name", "x"), changed("default", "x"), 200, -32602),
        (http.clone(), changed(r#"{"text":"hi"}"#, "[]"), 200, -32602),
        (http.clone(), changed(":7", ":null"), 400, -32600),
        (http.clone(), format!("[{good}]"), 400, -32600),
        (http.clone(), "{".to_owned(), 400, -32700),
        (http.with("content-type", "text/plain"), good.to_string(), 415, -32600),
        (http.with("origin", "https://example.com"), good.to_string(), 403, -31403),
    ] {
        let reply = http.call("POST /mcp", &body).await;
        assert_eq!((reply.status, &reply.json["error"]["code"]), (status, &json!(code)), "{body}");
    }
    assert_eq!(http.get("/mcp").await.status, 405);
    assert_eq!(mcp.code("tasks/get", json!({ "taskId": "x" })).await, -32021);
    assert_eq!(puppet.runs(), 0);

    let encoded = http.with("mcp-name", "=?base64?ZGVmYXVsdA==?=").call("POST /mcp", good).await;
    assert_eq!(text(&encoded.json["result"]), "hi");
}

#[tokio::test]
async fn each_agent_has_its_own_path() {
    let (one, two) = (Puppet::new(), Puppet::new());
    let host = Host::start(duta::Server::named("one", one.clone()).agent("two", two.clone())).await;
    let (http, body) = Mcp::new(&host.http).request("tools/call", saying("hi"));
    assert_eq!(text(&http.call("POST /two/mcp/", &body).await.json["result"]), "hi");
    assert_eq!(http.call("POST /mcp", &body).await.status, 404);
    assert_eq!((one.runs(), two.runs()), (0, 1));
}

#[tokio::test]
async fn the_calls_of_a_session_share_a_context() {
    let host = Host::start(Puppet::new().server()).await;
    let (one, other) = (Mcp::old(&host.http).await, Mcp::old(&host.http).await);
    let first = text(&one.say("who").await);
    assert_eq!(text(&one.say("who").await), first);
    assert_ne!(text(&other.say("who").await), first);
}
