//! What a closed connection stops, and cancels that come after one.

use serde_json::json;

use super::Mcp;
use crate::host::{Data, Host};
use crate::http::{Http, state, until};
use crate::puppet::Puppet;
use crate::scratch::Scratch;
use duta_server::ServiceExt;

/// Calls `text`, whose last word must be `approve`, and hangs up once the work has begun.
async fn hang_up(host: &Host, client: &Mcp, text: &str) {
    client.stream(text).await.next().await.unwrap();
    until(async || host.service.engine().gauges().streams == 0).await;
}

/// The states of the caller's tasks, the one that changed last first.
async fn states(http: &Http) -> Vec<String> {
    let page = http.get("/tasks").await.json;
    page["tasks"].as_array().unwrap().iter().map(|task| state(task).to_owned()).collect()
}

async fn cancel(client: &Mcp, request: u32) {
    let params = json!({ "requestId": request });
    let notice = json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": params });
    assert_eq!(client.http.call("POST /mcp", notice).await.status, 202);
}

#[tokio::test]
async fn hanging_up_cancels_only_work_without_effects_and_only_since_2026_07_28() {
    let puppet = Puppet::new();
    let host = Host::start(puppet.server()).await;
    let (old, new) = (Mcp::old(&host.http).await, Mcp::new(&host.http));
    let calls =
        [(&old, "approve"), (&old, "read approve"), (&new, "approve"), (&new, "read approve")];
    for (client, text) in calls {
        hang_up(&host, client, text).await;
    }
    until(async || states(&host.http).await[0] == "CANCELED" && puppet.stops() > 0).await;
    (0..3).for_each(|_| puppet.release());
    until(async || !states(&host.http).await.contains(&"AUTH_REQUIRED".to_owned())).await;
    assert_eq!(states(&host.http).await, ["COMPLETED", "COMPLETED", "COMPLETED", "CANCELED"]);
}

#[tokio::test]
async fn a_cancel_that_comes_after_the_connection_closed_stops_that_call_and_no_other() {
    for auth in [None, Some(crate::host::keys().public(true))] {
        let puppet = Puppet::new();
        let server = auth.into_iter().fold(puppet.server(), duta::Server::auth);
        let host = Host::start(server).await;
        let (one, other) = (Mcp::old(&host.http).await, Mcp::old(&host.http).await);
        hang_up(&host, &one, "read approve").await;
        hang_up(&host, &other, "read approve").await;
        cancel(&one, 8).await;
        assert_eq!(host.service.engine().gauges().running, 2);
        cancel(&one, 7).await;
        assert_eq!(host.service.engine().gauges().running, 1);
        until(async || puppet.stops() == 1).await;
    }
}

#[tokio::test]
async fn a_cancel_works_through_another_replica() {
    let (puppet, url) = (Puppet::new(), Scratch::new().await.url());
    let start = || Host::start_in(Data::on(&url), puppet.server());
    let (a, b) = tokio::join!(start(), start());
    let [mut at_a, mut at_b] = [&a, &b].map(|host| Mcp::speaking(&host.http, "2025-11-25"));
    for client in [&mut at_a, &mut at_b] {
        client.http = client.http.with("mcp-session-id", "one");
    }
    let mut events = at_a.stream("approve").await;
    events.next().await.unwrap();
    cancel(&at_b, 7).await;
    assert_eq!(states(&b.http).await, ["CANCELED"]);
    until(async || puppet.stops() == 1).await;
}
