//! How a trace reaches a server: on each wire, and from each of Duta's own clients.

use duta_types::Trace;
use serde_json::{Value, json};

use super::{OTHER, PARENT, STATE, TELLER, TRACE, told, traced, traced_shell};
use crate::call::shell::Shell;
use crate::harness::Served;
use crate::mcp_host::host::Host;
use crate::serve::http::{Http, state, text};

#[tokio::test]
async fn the_client_commands_pass_on_their_environment_s_trace_on_all_six_wires() {
    let (shell, caller) = (Shell::new(), traced_shell());
    let served = Served::config(&shell, TELLER).await;
    for version in ["1.0", "0.3"] {
        for transport in ["jsonrpc", "rest", "grpc"] {
            let line = format!(
                "send -a {} go --a2a-version {version} --transport {transport}",
                served.url
            );
            let ran = caller.run(&line).await;
            assert!(ran.stdout.contains(&told()) && ran.stderr.is_empty(), "{line}: {ran:?}");
        }
    }
    let given =
        caller.text(&format!("send -a {} go --svc-param traceparent:{OTHER}", served.url)).await;
    assert!(given.contains(OTHER) && !given.contains(STATE), "{given}");
}

#[tokio::test]
async fn a_library_client_joins_a_trace() {
    let shell = Shell::new();
    let served = Served::config(&shell, TELLER).await;
    let client = duta::Client::connect(&served.url).await.unwrap();
    let go = || duta::types::Message::user(["go"]);
    let reply = client.in_trace(PARENT, Some(STATE)).unwrap().send(go()).await.unwrap();
    assert_eq!(text(&json!(reply)), told());
    assert!(!text(&json!(client.send(go()).await.unwrap())).contains(TRACE));
}

#[tokio::test]
async fn a_broken_traceparent_starts_a_new_trace_without_its_state() {
    let shell = Shell::new();
    let served = Served::config(&shell, TELLER).await;
    let mut seen = Vec::new();
    for broken in ["", "junk", &PARENT[..54], &PARENT.to_uppercase(), &format!("{PARENT}, {OTHER}")]
    {
        let reply = traced(&served).with("traceparent", broken).say("go").await;
        assert_eq!(state(&reply), "COMPLETED");
        let new = Trace::parse(&text(&reply), None).unwrap_or_else(|| panic!("{reply}")).trace_id;
        assert!(!text(&reply).contains(TRACE) && !seen.contains(&new), "{broken}: {reply}");
        seen.push(new);
    }
}

#[tokio::test]
async fn in_mcp_the_meta_wins_over_the_header_unless_it_is_broken() {
    let shell = Shell::new();
    let served = Served::config(&shell, TELLER).await;
    let http = Http::new(&served.url).with("traceparent", OTHER).with("accept", "application/json");
    let call = async |meta: Value| {
        let params = json!({ "name": "run", "arguments": { "text": "go" }, "_meta": meta });
        let request =
            json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params });
        http.call("POST /mcp", request).await.text
    };
    let reply = call(json!({ "traceparent": PARENT, "tracestate": STATE })).await;
    assert!(reply.contains(&told()), "{reply}");
    for meta in [json!({}), json!({ "traceparent": "junk" }), json!({ "traceparent": [1] })] {
        let reply = call(meta).await;
        assert!(reply.contains(OTHER), "{reply}");
    }
}

#[tokio::test]
async fn duta_mcp_passes_on_its_host_s_trace_or_else_its_own() {
    let (shell, hosts) = (Shell::new(), traced_shell());
    let served = Served::config(&shell, TELLER).await;
    let mut host = Host::within(&hosts, &format!("-a {}", served.url)).await;
    assert!(host.send(0).await.text.contains(&told()));
    let (name, meta) = (&host.tool(0, "send")["name"], json!({ "traceparent": OTHER }));
    let params = json!({ "name": name, "arguments": { "text": "go" }, "_meta": meta });
    let request = json!({ "jsonrpc": "2.0", "id": 99, "method": "tools/call", "params": params });
    host.server.write(request).await;
    assert!(host.server.read().await.to_string().contains(OTHER));
}

#[tokio::test]
async fn a_listed_web_page_may_send_the_headers() {
    let shell = Shell::new();
    let config = format!("auth.public = true\ncors.origins = ['https://a.example']\n{TELLER}");
    let served = Served::config(&shell, &config).await;
    let page = Http::new(&served.url)
        .with("origin", "https://a.example")
        .with("access-control-request-method", "POST")
        .with("access-control-request-headers", "traceparent,tracestate");
    let allowed = page.call("OPTIONS /", "").await.headers;
    assert_eq!(allowed["access-control-allow-headers"], "traceparent,tracestate");
}
