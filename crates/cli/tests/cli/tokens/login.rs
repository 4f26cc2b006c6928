//! `duta auth login`, and the commands that use what it saved.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use futures_util::future::join_all;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};

use super::{bearer, sent};
use crate::call::mock::*;
use crate::call::shell::{Ran, Shell, in_time};
use crate::harness::Served;
use crate::mcp_host::host::Host;
use crate::provider::Provider;
use crate::relay::Relay;
use crate::serve::http::until;

/// An agent whose card names `provider`.
async fn agent(provider: &Provider) -> (Mock, Shell) {
    let mock = Mock::agent(&[REST], []).await;
    let url = format!("{}/.well-known/openid-configuration", provider.url);
    mock.edit_card(|card| {
        card["securitySchemes"] =
            json!({ "id": { "openIdConnectSecurityScheme": { "openIdConnectUrl": url } } });
        card["securityRequirements"] = json!([{ "schemes": { "id": { "list": ["read"] } } }]);
    });
    let shell = Shell::of(&mock.url);
    (mock, shell)
}

/// Runs `duta auth login FLAGS`, and has `user` open the page that it names.
async fn log_in(shell: &Shell, provider: &Provider, flags: &str, user: Option<&str>) -> Ran {
    let mut child = shell.command(&format!("auth login {flags}")).spawn().unwrap();
    let (mut lines, mut said) =
        (BufReader::new(child.stderr.take().unwrap()).lines(), String::new());
    while let Some(line) = in_time(lines.next_line()).await.unwrap() {
        if let Some(page) = line.strip_prefix("Open: ") {
            provider.browse(page, user).await;
        }
        said += &line;
    }
    Ran { stderr: said, ..Ran::of(child).await }
}

async fn read(mock: &Mock, shell: &Shell) {
    mock.reply(ok(task("COMPLETED", &[])));
    shell.text("task get t").await;
}

fn logins(shell: &Shell) -> Vec<PathBuf> {
    let files = std::fs::read_dir(shell.path(".local/state/duta/tokens")).into_iter().flatten();
    files.map(|file| file.unwrap().path()).filter(|it| it.extension().unwrap() == "json").collect()
}

#[tokio::test]
async fn each_flow_saves_a_private_token_that_goes_to_its_own_agent_alone() {
    let provider = Provider::start().await;
    let as_client = format!(
        "--issuer {} --client-id service --client-secret service-secret --scope read",
        provider.url
    );
    for (flags, subject) in [("", "user"), ("--flow code", "user"), (&as_client, "service")] {
        let (mock, shell) = agent(&provider).await;
        let ran = log_in(&shell, &provider, flags, Some("user")).await;
        assert_eq!(ran.code, 0, "{flags}: {ran:?}");
        read(&mock, &shell).await;
        assert_eq!(sent(&mock), [subject, &mock.url, "read"]);
        assert_eq!(logins(&shell)[0].metadata().unwrap().permissions().mode() & 0o777, 0o600);

        let other = Mock::agent(&[REST], [ok(task("COMPLETED", &[]))]).await;
        shell.text(&format!("task get t -a {}", other.url)).await;
        mock.serve_card(card(&other.url, &[REST]));
        assert_eq!(shell.error("task get t").await.1["code"], "DUTA_ERR_UNTRUSTED_ORIGIN");
        assert!(other.seen().iter().all(|seen| seen.header("authorization").is_none()));

        assert_eq!(shell.json("auth logout").await["deleted"], true);
        assert!(logins(&shell).is_empty());
    }
}

#[tokio::test]
async fn an_audience_takes_the_place_of_the_resource_at_an_issuer_that_the_user_names() {
    let (issuer, agent) = (Mock::start().await, Mock::start().await);
    let shell = Shell::of(&agent.url);
    let ran = shell.run("auth login --audience freight").await;
    assert!(ran.stderr.contains("add --issuer"), "{ran:?}");
    issuer.reply(ok(json!({ "issuer": issuer.url, "token_endpoint": issuer.url.clone() + "/t" })));
    issuer.reply(ok(json!({ "access_token": "opaque", "token_type": "Bearer" })));
    let flags = format!("--audience freight --client-secret s --issuer {}", issuer.url);
    shell.text(&format!("auth login {flags}")).await;
    let form = issuer.seen().pop().unwrap().body;
    assert!(form.contains("audience=freight") && !form.contains("resource"), "{form}");
}

#[tokio::test]
async fn a_duta_agent_names_its_issuer_and_takes_the_token() {
    let (provider, relay, home) = (Provider::start().await, Relay::start().await, Shell::new());
    let config = format!(
        "public_url = '{1}'\n[[auth.issuers]]\nurl = '{0}'\naudience = '{1}'\n[[agents.a.sources]]\n\
         exec = ['printenv', 'DUTA_CALLER']\n[agents.a.skills.run]\nscopes = ['member']",
        provider.url, relay.url
    );
    let served = Served::config(&home, &config).await;
    relay.lead_to(&served.url);
    let shell = Shell::of(&relay.url);
    assert_eq!(shell.error("send hi").await.0, 4);
    let ran = log_in(&shell, &provider, "--flow code", Some("user")).await;
    assert_eq!(ran.code, 0, "{ran:?}");
    for transport in ["JSONRPC", "HTTP+JSON", "GRPC"] {
        let said = shell.text(&format!("send hi --transport {transport}")).await;
        assert!(said.contains(&format!("{}#user", provider.url)), "{said}");
    }
}

#[tokio::test]
async fn a_user_who_declines_leaves_nothing_saved() {
    let provider = Provider::start().await;
    let (_mock, shell) = agent(&provider).await;
    let ran = log_in(&shell, &provider, "--flow code", None).await;
    assert!(ran.code == 4 && ran.stderr.contains("access_denied"), "{ran:?}");
    assert!(logins(&shell).is_empty());
}

#[tokio::test]
async fn a_token_is_refreshed_where_it_came_from_whatever_the_card_says_by_then() {
    let provider = Provider::with_lifetime(2).await;
    let ((mock, shell), thief) = (agent(&provider).await, Mock::start().await);
    assert_eq!(log_in(&shell, &provider, "--flow code", Some("user")).await.code, 0);
    let flows = json!({ "authorizationCode": { "tokenUrl": thief.url, "refreshUrl": thief.url } });
    mock.edit_card(|card| {
        card["securitySchemes"]["id"] = json!({ "oauth2SecurityScheme": { "flows": flows } })
    });
    read(&mock, &shell).await;
    let first = bearer(&mock);
    // The issuer ends a login whose refresh token it sees twice.
    until(async || {
        join_all([(); 3].map(|()| read(&mock, &shell))).await;
        bearer(&mock) != first
    })
    .await;

    mock.reply(status(401, Value::Null));
    read(&mock, &shell).await;
    let calls = mock.calls();
    assert_ne!(
        calls[calls.len() - 2].header("authorization"),
        calls[calls.len() - 1].header("authorization")
    );
    assert!(thief.seen().is_empty());
}

#[tokio::test]
async fn duta_mcp_uses_a_login_and_keeps_its_token_from_the_model() {
    let provider = Provider::start().await;
    let (mock, shell) = agent(&provider).await;
    assert_eq!(log_in(&shell, &provider, "--flow code", Some("user")).await.code, 0);
    read(&mock, &shell).await;
    mock.reply(ok(json!({ "task": task("COMPLETED", &[&format!("got {}", bearer(&mock))]) })));
    Host::within(&shell, "").await.send(0).await.says("got [redacted]");
    assert_eq!(sent(&mock)[0], "user");
}

#[tokio::test]
async fn an_agent_can_get_neither_a_client_secret_nor_another_agent_s_token() {
    let provider = Provider::start().await;
    let (mock, shell) = agent(&provider).await;
    let (code, error) =
        shell.error("auth login --client-id service --client-secret service-secret").await;
    assert!(code == 2 && error["message"].as_str().unwrap().contains("--issuer"), "{error}");

    let theirs = "https://bank.example";
    mock.reply(ok(json!({ "resource": theirs, "authorization_servers": [provider.url], "scopes_supported": ["read"] })));
    let ran = log_in(&shell, &provider, "--flow code", Some("user")).await;
    assert!(ran.code == 0 && ran.stderr.contains("--resource"), "{ran:?}");
    read(&mock, &shell).await;
    assert_eq!(sent(&mock)[1], mock.url);
}

#[tokio::test]
async fn an_issuer_that_the_agent_names_must_keep_to_its_origin_and_to_the_audience() {
    let (provider, issuer) = (Provider::start().await, Mock::start().await);
    let mock = Mock::start().await;
    let (shell, own) = (Shell::of(&mock.url), &issuer.url);
    let script = |device: &str| {
        mock.reply(ok(json!({ "resource": mock.url, "authorization_servers": [own] })));
        let token = format!("{own}/token");
        issuer.reply(ok(json!({ "issuer": own, "token_endpoint": token, "device_authorization_endpoint": device })));
    };
    script(&format!("{}/device/auth", provider.url));
    let (code, error) = shell.error("auth login").await;
    assert!(code == 4 && error["message"].as_str().unwrap().contains("another origin"), "{error}");

    script(&format!("{own}/device"));
    issuer.reply(ok(
        json!({ "device_code": "d", "user_code": "u", "verification_uri": own, "interval": 1 }),
    ));
    issuer.reply(status(400, json!({ "error": "authorization_pending" })));
    issuer.reply(ok(
        json!({ "access_token": provider.mint(json!({ "aud": "https://bank.example" })).await }),
    ));
    let (code, error) = shell.error("auth login").await;
    assert!(code == 4 && error["message"].as_str().unwrap().contains("was not kept"), "{error}");
    assert!(logins(&shell).is_empty());
}

#[tokio::test]
async fn the_scope_that_stands_for_any_caller_is_not_asked_for() {
    let (mock, issuer) = (Mock::agent(&[REST], []).await, Mock::start().await);
    let own = &issuer.url;
    mock.edit_card(|card| {
        let url = format!("{own}/.well-known/openid-configuration");
        card["securitySchemes"] =
            json!({ "id": { "openIdConnectSecurityScheme": { "openIdConnectUrl": url } } });
        card["securityRequirements"] =
            json!([{ "schemes": { "id": { "list": ["authenticated"] } } }]);
    });
    let (token, device) = (format!("{own}/token"), format!("{own}/device"));
    issuer.reply(ok(
        json!({ "issuer": own, "token_endpoint": token, "device_authorization_endpoint": device }),
    ));
    Shell::of(&mock.url).run("auth login").await;
    let asked = issuer.calls().pop().unwrap();
    assert!(asked.line == "POST /device" && !asked.body.contains("authenticated"), "{asked:?}");
}
