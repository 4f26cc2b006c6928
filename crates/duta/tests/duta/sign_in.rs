//! The ways to sign in, each on every wire and on `/mcp`.

mod certificates;
mod declaring;
mod id_tokens;
mod issuer;
mod lapsing;
mod rotation;
mod tokens;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use duta::types::ErrorKind;
use duta::{Auth, Client, Events, RequestLimits, Server};
use serde_json::json;

use crate::host::{Host, WIRES, connect, keys, refusal, run};
use crate::http::{self, Http, Reply, in_time};
use crate::mcp::{self, Mcp};
use crate::puppet::Puppet;

/// One caller, with a client for each wire.
struct Visitor {
    clients: Vec<Client>,
    http: Http,
}

/// A stream on each wire, and one on `/mcp`.
struct Streams(Vec<Events>, http::Events);

impl Visitor {
    async fn new(url: &str, authorization: Option<&str>) -> Self {
        let (mut clients, http) = (Vec::new(), Http::new(url));
        for wire in WIRES {
            let sign = |builder: duta::ClientBuilder, value| builder.header("authorization", value);
            clients.push(
                connect(authorization.into_iter().fold(Client::builder(url), sign), wire).await,
            );
        }
        let http = authorization.into_iter().fold(http, |http, it| http.with("authorization", it));
        Self { clients, http }
    }

    async fn bearing(host: &Host, token: &str) -> Self {
        Self::new(&host.url, Some(&format!("Bearer {token}"))).await
    }

    async fn assert_answered(&self, text: &str, start: &str) {
        let mut answers = vec![mcp::text(&Mcp::new(&self.http).say(text).await)];
        for client in &self.clients {
            answers.push(run(client, text).await.text());
        }
        assert!(answers.iter().all(|answer| answer.starts_with(start)), "{start}: {answers:?}");
    }

    /// Returns the reply of `/mcp`.
    async fn assert_refused(&self, text: &str, kind: ErrorKind) -> Reply {
        for client in &self.clients {
            assert_eq!(refusal(client.send(text).await), kind);
        }
        let reply = Mcp::new(&self.http).rpc("tools/call", mcp::saying(text)).await;
        assert_eq!(reply.status, kind.http_status(), "{reply:?}");
        reply
    }

    /// Follows tasks that do not end. `None` if the credential does not last that long.
    async fn hold(&self) -> Option<Streams> {
        let mut streams = Vec::new();
        for client in &self.clients {
            let mut events = client.stream("hold").await.ok()?;
            in_time(events.next()).await?.ok()?;
            streams.push(events);
        }
        Some(Streams(streams, Mcp::new(&self.http).try_stream("hold").await?))
    }
}

impl Streams {
    async fn assert_ended(mut self, why: &str) {
        for mut events in self.0 {
            let error = loop {
                if let Err(error) = in_time(events.next()).await.expect("it ends with an error") {
                    break error;
                }
            };
            assert!(error.to_string().contains(why), "{error}");
            assert_eq!(refusal::<()>(Err(error)), ErrorKind::Unauthenticated);
        }
        let (_, last) = self.1.rest().await.pop().unwrap();
        assert!(last["error"]["message"].as_str().unwrap().contains(why), "{last}");
    }
}

/// A server on which a test may fail to sign in as often as it likes.
fn lenient(auth: Auth) -> Server {
    Puppet::new().server().auth(auth).request_limits(no_lockout())
}

fn no_lockout() -> RequestLimits {
    let mut limits = RequestLimits::default();
    limits.failed_sign_ins.clear();
    limits
}

fn challenge(reply: &Reply) -> &str {
    reply.headers["www-authenticate"].to_str().unwrap()
}

#[tokio::test]
async fn basic_takes_a_key_with_the_name_of_its_own_caller() {
    let host = Host::start(lenient(keys().public(true))).await;
    let basic = async |pair: &str| {
        Visitor::new(&host.url, Some(&format!("basic {}", BASE64_STANDARD.encode(pair)))).await
    };
    basic("a:key of a").await.assert_answered("member who", "key:a in ").await;
    for wrong in ["b:key of a", ":key of a", "key of a", "a:"] {
        basic(wrong).await.assert_refused("read who", ErrorKind::Unauthenticated).await;
    }
}

#[tokio::test]
async fn behind_a_platform_every_request_has_every_scope_and_the_card_asks_for_nothing() {
    let front = || Auth::default().front(true);
    let host = Host::start(lenient(front())).await;
    let visitor = Visitor::new(&host.url, Some("AWS4-HMAC-SHA256 the platform's")).await;
    visitor.assert_answered("member who", "front in ").await;
    let proxied = host.http.with("host", "runtime.example").with("x-forwarded-for", "192.0.2.1");
    assert_eq!(proxied.get("/tasks").await.json["totalSize"], 0);
    let card = proxied.get("/.well-known/agent-card.json").await.json;
    assert_eq!([&card["securitySchemes"], &card["securityRequirements"]], [&json!(null); 2]);

    assert!(lenient(front()).cards("0.0.0.0:9000").is_ok());
    for mixed in [front().public(true), keys().front(true)] {
        let error = lenient(mixed).cards("127.0.0.1:9000").unwrap_err();
        assert!(error.to_string().contains("`auth.front`"));
    }
}
