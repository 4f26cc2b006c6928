//! Who gets in to the admin listener.

use serde_json::Value;

use super::{TOKEN, Watched, bearing};
use crate::call::shell::{Shell, in_time};
use crate::harness::Served;
use crate::serve::http::Http;

const KEY: &str = "a-callers-key-and-a-long-one";
const SCRAPER: &str = "the-scrapers-own-token";
const ECHO: &str = "agents.a.sources = [{ echo = true }]";

#[tokio::test]
async fn only_an_admin_token_opens_a_route_and_the_scraper_s_opens_just_the_metrics() {
    let server = Watched::start(&format!(
        "metrics_token = \"{SCRAPER}\"\nauth.api_keys = [{{ caller = \"acme\", key = \"{KEY}\" }}]\n{ECHO}"
    ))
    .await;
    let nobody = server.admin.without("authorization");
    let reads = "metrics approvals api/approvals api/status api/history api/tasks api/tasks/t \
                 api/tasks/t/artifacts/0/0 api/webhooks api/audit api/agents";
    let writes = "approvals/t/grant approvals/t/deny api/tasks/t/webhooks/1/retry api/agents/a/try";
    let lines = reads.split_whitespace().map(|path| format!("GET /{path}"));
    for line in lines.chain(writes.split(' ').map(|path| format!("POST /{path}"))) {
        let with_query = format!("{line}?token={TOKEN}");
        for (http, line) in [
            (&nobody, &with_query),
            (&bearing(&nobody, KEY), &line),
            (&nobody.with("x-api-key", KEY), &line),
            (&nobody.with("cookie", &format!("token={TOKEN}")), &line),
        ] {
            assert_eq!(http.call(line, "").await.status, 401, "{line}");
        }
        let scraped = bearing(&nobody, SCRAPER).call(&line, "").await.status;
        assert_eq!(scraped, if line == "GET /metrics" { 200 } else { 401 }, "{line}");
        assert_ne!(server.admin.call(&line, "").await.status, 401, "{line}");
    }

    let file = std::fs::read_to_string(server.shell.path("work/.duta/admin.json")).unwrap();
    let made = serde_json::from_str::<Value>(&file).unwrap()["token"].as_str().unwrap().to_owned();
    assert_eq!(bearing(&nobody, &made).get("/api/status").await.status, 200);
    assert_eq!(bearing(&server.callers, TOKEN).get("/tasks").await.status, 401);
    assert_eq!(bearing(&server.callers, TOKEN).get("/metrics").await.status, 404);
    let banner = server.served.stop().await.stdout;
    assert!(banner.contains("admin.json") && !banner.contains(&made) && !banner.contains(TOKEN));
    assert!(!file.contains(TOKEN));
}

#[tokio::test]
async fn a_foreign_host_or_origin_is_refused_even_with_the_token() {
    let server = Watched::start(&format!("admin_hosts = [\"ops.example\"]\n{ECHO}")).await;
    for (header, value, status) in [
        ("host", "rebound.example:9001", 403),
        ("host", "localhost.example", 403),
        ("host", "localhost:8080", 200),
        ("host", "192.0.2.7:9001", 200),
        ("host", "OPS.example", 200),
        ("origin", "https://elsewhere.example", 403),
        ("origin", "null", 403),
        ("origin", &server.served.url, 403),
        ("origin", &server.admin_url, 200),
        ("origin", "https://ops.example", 200),
    ] {
        for path in ["/", "/metrics", "/approvals"] {
            let reply = server.admin.with(header, value).get(path).await;
            assert_eq!(reply.status, status, "{path} with {header}: {value}");
            assert!(!reply.headers.contains_key("access-control-allow-origin"));
        }
    }
}

#[tokio::test]
async fn every_reply_forbids_framing_sniffing_and_all_but_its_own_scripts() {
    let server = Watched::start(ECHO).await;
    for path in ["/", "/console/app.js", "/api/status", "/nothing"] {
        let reply = server.admin.without("authorization").get(path).await;
        let policy = reply.headers["content-security-policy"].to_str().unwrap();
        for wanted in ["default-src 'none'", "frame-ancestors 'none'", "trusted-types 'none'"] {
            assert!(policy.contains(wanted) && !policy.contains("unsafe"), "{path}: {policy}");
        }
        assert_eq!(reply.headers["x-content-type-options"], "nosniff");
    }
}

#[tokio::test]
async fn a_token_that_is_short_or_a_caller_s_key_is_refused_at_start() {
    for (setting, why) in [
        ("admin_token = \"short\"".to_owned(), "at least 16"),
        (format!("metrics_token = \"{KEY}\""), "also a caller's API key"),
        ("admin_hosts = [\"https://ops.example\"]".to_owned(), "must be a name"),
    ] {
        let shell = Shell::new();
        let keys = format!("auth.api_keys = [{{ caller = \"acme\", key = \"{KEY}\" }}]");
        shell.write("work/duta.toml", format!("{setting}\n{keys}\n{ECHO}"));
        let refusal = shell.run("serve --dry-run").await.stderr;
        assert!(refusal.contains(why) && !refusal.contains(KEY), "{refusal}");
    }
}

#[tokio::test]
async fn guesses_are_logged_and_limited_but_lock_no_token_out_and_a_silent_connection_is_closed() {
    let shell = Shell::new();
    let config = format!(
        "admin = \"127.0.0.1:0\"\nadmin_token = \"{TOKEN}\"\nagents.a.sources = [{{ echo = true }}]\n\
         limits = {{ failed_sign_ins = [\"2/day\"], header_timeout = \"3 s\" }}"
    );
    let served = Served::config(&shell, &config).await;
    let file = std::fs::read_to_string(shell.path("work/.duta/admin.json")).unwrap();
    let access: Value = serde_json::from_str(&file).unwrap();
    let (url, made) = (access["url"].as_str().unwrap(), access["token"].as_str().unwrap());
    for (token, status) in [("a", 401), ("b", 401), ("c", 429), (TOKEN, 200), (made, 200)] {
        assert_eq!(bearing(&Http::new(url), token).get("/metrics").await.status, status);
    }
    served.logged("a sign-in to the admin listener was refused").await;
    let mut silent = tokio::net::TcpStream::connect(&url["http://".len()..]).await.unwrap();
    let closed = tokio::io::AsyncReadExt::read_u8(&mut silent);
    assert!(in_time(closed).await.is_err());
}
