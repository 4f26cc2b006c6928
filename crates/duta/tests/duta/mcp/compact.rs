//! Cards and lists of tools that lead to search, and full ones that are compressed.

use std::io::Read;

use duta::types::AgentExtension;
use duta::{Listing, Policy, Profile, Server, Skill, Skills};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::{Mcp, example, task_id, text};
use crate::host::{Host, keys};

const CARD: &str = "/.well-known/agent-card.json";

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Item {
    id: u32,
}

/// Anyone may `look`, any caller may `join`, and a member may use `more` skills.
fn shop(profile: Profile, more: usize) -> Server {
    let skill =
        |id: String, policy| Skill::new(id, "Does it.", policy, async |it: Item, _| Ok(it.id));
    let open = Skills::from(profile)
        .skill(skill("look".to_owned(), Policy::read_only()))
        .skill(skill("join".to_owned(), Policy::effects()));
    let id = |n| format!("{}{n}_vote", "組".repeat(30));
    let more = (0..more).map(|n| skill(id(n), Policy::effects().scopes(["member"])));
    Server::new(more.fold(open, Skills::skill)).auth(keys().public(true))
}

fn plain() -> Profile {
    Profile::new("Shop", "Sells.")
}

fn ids(card: &Value) -> Vec<&str> {
    card["skills"].as_array().unwrap().iter().map(|skill| skill["id"].as_str().unwrap()).collect()
}

#[tokio::test]
async fn listings_are_sized_by_what_the_caller_may_use() {
    let host = Host::start(shop(plain(), 200)).await;
    let (guest, member) = (host.http_as("b"), host.http_as("a"));
    assert_eq!(ids(&guest.get("/extendedAgentCard").await.json), ["look", "join"]);
    assert_eq!(Mcp::new(&guest).names().await, ["look", "join", "duta_result", "duta_task"]);
    for card in [host.http.get(CARD).await.json, member.get("/extendedAgentCard").await.json] {
        assert!(ids(&card).contains(&"duta_search") && !ids(&card).contains(&"look"), "{card}");
    }
    let names = Mcp::new(&member).names().await;
    assert!(
        names[0] == "duta_search"
            && names.ends_with(&["duta_read", "duta_write", "duta_task"].map(String::from))
    );
    // A host that found structured content would show its model that, and not the fields.
    let found = Mcp::new(&member).call("duta_search", json!({ "query": "look" })).await;
    assert!(found.get("structuredContent").is_none() && text(&found).contains("`look`"), "{found}");
    let about = Mcp::new(&member).result("server/discover", json!({})).await;
    assert!(about["instructions"].as_str().unwrap().contains("duta_search"));
}

#[tokio::test]
async fn the_extra_tools_count_towards_the_limit_of_a_list_but_not_of_a_card() {
    let host = Host::start(shop(plain(), 126)).await;
    assert_eq!(ids(&host.http.get(CARD).await.json).len(), 128);
    assert!(Mcp::new(&host.http_as("a")).names().await.contains(&"duta_write".to_owned()));
}

#[tokio::test]
async fn compact_listings_fit_a_registry_whatever_the_agent_says_of_itself() {
    let mut profile = Profile::new("名\"".repeat(4_000), "説\"".repeat(9_000));
    let mut prices = AgentExtension::new("urn:prices");
    prices.params.insert("prices".to_owned(), json!(vec!["1.00"; 5_000]).into());
    profile.extensions.push(prices);
    let host = Host::start(shop(profile, 300)).await;
    let member = host.http_as("a");
    for reply in [
        host.http.get(CARD).await,
        host.http.without("a2a-version").get(CARD).await,
        member.get("/extendedAgentCard").await,
        Mcp::new(&member).rpc("tools/list", json!({})).await,
    ] {
        assert!(
            reply.text.len() <= 10_000 && reply.text.contains("duta_search"),
            "{}",
            reply.text.len()
        );
    }
}

#[tokio::test]
async fn reading_and_writing_through_one_tool_keeps_each_skill_s_own_rules() {
    let mut profile = plain();
    profile.listing = Listing::Compact;
    let host = Host::start(shop(profile, 1)).await;
    let (anyone, guest) = (Mcp::new(&host.http), Mcp::new(&host.http_as("b")));
    assert!(!anyone.names().await.contains(&"duta_write".to_owned()));
    let call = |skill: &str| json!({ "skill": skill, "input": { "id": 7 } });
    assert_eq!(text(&anyone.call("duta_read", call("look")).await), "7");
    assert_eq!(text(&anyone.call("look", json!({ "id": 7 })).await), "7");
    let spelled = json!({ "skill": "look", "input": r#"{"id": 7}"# });
    assert_eq!(text(&anyone.call("duta_read", spelled).await), "7");

    let refused = guest.call("duta_read", call("join")).await;
    assert!(refused["isError"] == true && text(&refused).contains("duta_write"), "{refused}");
    assert_eq!(host.http_as("b").get("/tasks").await.json["totalSize"], 0);
    let unknown = guest.call("duta_write", call("Join")).await;
    assert!(unknown["isError"] == true && text(&unknown).contains("`join`"), "{unknown}");
    let writing = |skill: &str| json!({ "name": "duta_write", "arguments": call(skill) });
    assert_eq!(anyone.rpc("tools/call", writing("join")).await.status, 401);
    let for_members = format!("{}0_vote", "組".repeat(30));
    assert_eq!(guest.rpc("tools/call", writing(&for_members)).await.status, 403);

    let lesson = guest.call("duta_write", json!({ "skill": "join" })).await;
    assert_eq!(guest.call("duta_write", example(&lesson)).await["isError"], false, "{lesson}");
    let keyed = Mcp::new(&host.http_as("b").with("idempotency-key", "once"));
    let (first, again) = (
        keyed.call("duta_write", call("join")).await,
        keyed.call("join", json!({ "id": 7 })).await,
    );
    assert_eq!(task_id(&first), task_id(&again));
}

/// The head and the body of a reply, as they come over the wire.
async fn raw(host: &Host, line: &str, encodings: &str, body: &str) -> (String, Vec<u8>) {
    let address = host.url.trim_start_matches("http://").trim_end_matches('/');
    let mut socket = tokio::net::TcpStream::connect(address).await.unwrap();
    let request = format!(
        "{line} HTTP/1.1\r\nHost: {address}\r\nConnection: close\r\nAccept-Encoding: {encodings}\r\n\
         Content-Length: {}\r\n\r\n{body}",
        body.len()
    );
    socket.write_all(request.as_bytes()).await.unwrap();
    let mut reply = Vec::new();
    socket.read_to_end(&mut reply).await.unwrap();
    let body = reply.split_off(reply.windows(4).position(|it| it == b"\r\n\r\n").unwrap() + 4);
    (String::from_utf8(reply).unwrap(), body)
}

#[tokio::test]
async fn full_listings_are_compressed_for_a_client_that_accepts_it() {
    let skills = (0..50).fold(Skills::from(plain()), |all, n| {
        all.read_only(format!("look{n}"), "Looks.", async |it: Item| Ok(it.id))
    });
    let host = Host::start(Server::new(skills)).await;
    let list = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/list" }).to_string();
    for (line, body) in [(&*format!("GET {CARD}"), ""), ("POST /mcp", &list)] {
        let (head, plain) = raw(&host, line, "*, gzip;q=0", body).await;
        assert!(!head.contains("content-encoding"), "{head}");
        let (head, packed) = raw(&host, line, "br, GZIP", body).await;
        assert!(
            head.contains("content-encoding: gzip") && packed.len() < plain.len() / 3,
            "{head}"
        );
        let mut unpacked = Vec::new();
        flate2::read::GzDecoder::new(&packed[..]).read_to_end(&mut unpacked).unwrap();
        assert_eq!(unpacked, plain);
    }
}
