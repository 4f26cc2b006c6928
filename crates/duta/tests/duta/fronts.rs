//! What stands in front of a server: proxies and browsers.

use std::time::Duration;

use duta::{Auth, Rate, RequestLimits, Server};

use crate::host::{Host, keys};
use crate::http::Http;
use crate::puppet::Puppet;

const CARD: &str = "/.well-known/agent-card.json";

fn one_call_each() -> Server {
    let mut limits = RequestLimits::default();
    limits.per_ip = vec![Rate::new(1, Duration::from_secs(3600))];
    Puppet::new().server().auth(Auth::default().public(true)).request_limits(limits)
}

async fn status_for(http: &Http, chain: &str) -> u16 {
    http.with("x-forwarded-for", chain).get("/tasks").await.status
}

async fn advertised(http: &Http) -> String {
    let proxied = http.with("x-forwarded-proto", "https").with("x-forwarded-host", "outer.example");
    proxied.get(CARD).await.json["supportedInterfaces"][0]["url"].as_str().unwrap().to_owned()
}

#[tokio::test]
async fn forwarding_headers_count_only_from_a_trusted_proxy() {
    let host = Host::start(one_call_each().trusted_proxies(["10.0.0.0/8"])).await;
    assert_eq!(status_for(&host.http, "192.0.2.1").await, 200);
    assert_eq!(status_for(&host.http, "192.0.2.2").await, 429);
    assert_eq!(advertised(&host.http).await, host.url);

    let trusting = || one_call_each().trusted_proxies(["127.0.0.1", "10.0.0.0/8"]);
    let host = Host::start(trusting()).await;
    for (chain, status) in [
        ("192.0.2.1", 200),
        ("192.0.2.2, 10.1.1.1", 200),
        ("192.0.2.2:4711", 429),
        ("198.51.100.9, 192.0.2.1", 429),
        ("10.1.1.1, 192.0.2.1, 10.1.1.1", 429),
    ] {
        assert_eq!(status_for(&host.http, chain).await, status, "{chain}");
    }
    assert_eq!(advertised(&host.http).await, "https://outer.example");
    let host = Host::start(trusting().public_url("https://stated.example/a/x")).await;
    assert_eq!(advertised(&host.http).await, "https://stated.example/a/x");
}

#[tokio::test]
async fn a_web_page_may_call_only_from_an_origin_that_is_listed() {
    let allowed = async |http: Http| {
        let asking = http.with("access-control-request-method", "POST");
        let replies =
            [asking.call("OPTIONS /", "").await, http.get("/tasks").await, http.get(CARD).await];
        replies.map(|reply| reply.headers.contains_key("access-control-allow-origin"))
    };
    let (app, other) = ("https://app.example", "https://other.example");
    let host = Host::start(Puppet::new().server().auth(keys())).await;
    assert_eq!(allowed(host.http.with("origin", app)).await, [false; 3]);

    let host = Host::start(Puppet::new().server().cors_origins(["https://App.example/"])).await;
    assert_eq!(allowed(host.http.with("origin", app)).await, [true; 3]);
    assert_eq!(allowed(host.http.with("origin", other)).await, [false; 3]);
    assert_eq!(host.http.with("origin", app).get("/tasks").await.status, 200);
    assert_eq!(host.http.with("origin", other).get("/tasks").await.status, 403);
    let asking = host.http.with("origin", app).with("access-control-request-method", "POST");
    let reply =
        asking.with("access-control-request-headers", "a2a-version").call("OPTIONS /", "").await;
    assert_eq!(
        (reply.status, reply.headers["access-control-allow-headers"].as_bytes()),
        (204, &b"a2a-version"[..])
    );

    let host = Host::start(Puppet::new().server().auth(keys()).cors_origins(["*"])).await;
    assert_eq!(allowed(host.http.with("origin", other)).await, [true; 3]);
}

#[test]
fn a_front_that_is_wrong_or_would_open_an_unguarded_server_is_refused_at_start() {
    let (bare, guarded) = (|| Puppet::new().server(), || Puppet::new().server().auth(keys()));
    for (server, why) in [
        (bare().trusted_proxies(["127.0.0.1"]), "no `auth`"),
        (bare().cors_origins(["*"]), "no `auth`"),
        (guarded().trusted_proxies(["proxy.internal"]), "CIDR"),
        (guarded().cors_origins(["app.example"]), "must be like"),
        (guarded().cors_origins(["https://app.example/page"]), "must be like"),
        (guarded().cors_origins(["https://*.example"]), "must be like"),
    ] {
        let error = server.cards("127.0.0.1:0").unwrap_err().to_string();
        assert!(error.contains(why), "{error}");
    }
}
