//! Credentials that a changed file no longer lists, whatever else is wrong with that file.

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use serde_json::json;

use super::admin::browser::browse;
use super::admin::console_address;
use super::http::{Http, message, until};
use super::tls::issue;
use crate::call::shell::Shell;
use crate::harness::Served;
use crate::provider::Provider;

const AGENT: &str = "agents.a = { sources = [{ echo = true }], skills.echo.scopes = ['member'] }\n";
const UNSET: &str = "public_url = '${NOT_SET}'\n";
const ADMIN: &str = "admin = '127.0.0.1:0'\n";
const TOKEN: &str = "the-operators-own-token";

fn key(caller: &str, scopes: &str) -> String {
    format!(
        "[[auth.api_keys]]\ncaller = '{caller}'\nkey = 'the long key of {caller}'\nscopes = [{scopes}]\n"
    )
}

fn bearing(url: &str, credential: &str) -> Http {
    Http::new(url).with("authorization", &format!("Bearer {credential}"))
}

async fn send(served: &Served, caller: &str) -> u16 {
    let request = json!({ "message": message(json!({ "text": "hello" })) });
    let http = bearing(&served.url, &format!("the long key of {caller}"));
    http.call("POST /message:send", request).await.status
}

async fn shows(admin: &Http, line: &str) {
    until(async || admin.get("/metrics").await.text.lines().any(|it| it == line)).await;
}

#[tokio::test]
async fn a_removed_or_narrowed_key_stays_so_whatever_else_is_wrong_and_the_metrics_say_so() {
    let (shell, member) = (Shell::new(), "'member'");
    let head = format!("{ADMIN}admin_token = '{TOKEN}'\n");
    let good = ["kept", "removed", "narrowed"].map(|name| key(name, member)).concat();
    let good = [&head, AGENT, &good, &key("widened", "")].concat();
    let served = Served::config(&shell, &good).await;
    let admin = bearing(&console_address(&served).await, TOKEN);
    let changed =
        ["kept", "widened", "added"].map(|name| key(name, member)).concat() + &key("narrowed", "");
    let rotated = key("removed", member).replace("the long key of removed", "${NOT_SET}");
    let faults = [
        [UNSET, AGENT, &changed].concat(),
        ["lisen = 1\n", AGENT, &changed].concat(),
        [&AGENT.replace("skills.echo", "skills.ecko"), &*changed].concat(),
        [AGENT, &changed, &rotated].concat(),
        [AGENT, &changed, "[[auth.issuers]]\nurl = 7"].concat(),
    ];
    for (count, fault) in (1..).zip(faults) {
        assert_eq!(send(&served, "removed").await, 200);
        shell.write("work/duta.toml", [&*head, &fault].concat());
        served.logged("stays in use").await;
        until(async || send(&served, "removed").await == 401).await;
        shows(&admin, &format!("duta_config_reload_failures_total {count}")).await;
        shows(&admin, "duta_config_last_reload_successful 0").await;
        for (caller, status) in [("kept", 200), ("narrowed", 403), ("widened", 403), ("added", 401)]
        {
            assert_eq!(send(&served, caller).await, status, "{caller} in {fault}");
        }
        shell.write("work/duta.toml", &good);
        shows(&admin, "duta_config_last_reload_successful 1").await;
    }
}

#[tokio::test]
async fn an_issuer_anonymous_access_and_the_admin_tokens_can_be_removed_by_a_faulty_file() {
    let (provider, shell) = (Provider::start().await, Shell::new());
    let (audience, scraper) = ("https://agents.example", "the-scrapers-own-token");
    let config = format!(
        "{ADMIN}{AGENT}admin_token = '{TOKEN}'\nmetrics_token = '{scraper}'\nauth.public = true
         auth.issuers = [{{ url = {:?}, audience = {audience:?} }}]",
        provider.url
    );
    let served = Served::config(&shell, &config).await;
    let (console, token) =
        (console_address(&served).await, provider.token("service", audience, "member").await);
    let calls = [
        (bearing(&served.url, &token), "/tasks"),
        (Http::new(&served.url), "/tasks"),
        (bearing(&console, TOKEN), "/metrics"),
        (bearing(&console, scraper), "/metrics"),
    ];
    let assert_all = async |status: u16| {
        for (http, path) in &calls {
            assert_eq!(http.get(path).await.status, status, "{path}");
        }
    };
    assert_all(200).await;
    shell.write("work/duta.toml", [ADMIN, AGENT, UNSET].concat());
    served.logged("NOT_SET").await;
    assert_all(401).await;

    let next = "the-operators-next-token";
    shell.write("work/duta.toml", format!("{ADMIN}{AGENT}admin_token = '{next}'"));
    served.logged("was reloaded").await;
    assert_all(401).await;
    assert_eq!(bearing(&console, next).get("/metrics").await.status, 200);
}

#[tokio::test]
async fn a_client_ca_that_the_file_no_longer_names_signs_nobody_in() {
    let shell = Shell::new();
    issue(&shell, "ca", &["127.0.0.1"]);
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let own = CertificateParams::new(["me.example".to_owned()]).unwrap();
    shell.write(
        "work/me.pem",
        own.signed_by(&key, &authority).unwrap().pem() + &key.serialize_pem(),
    );
    shell.write("work/partners.pem", authority.pem());
    let config = |more| format!("tls = {{ cert = 'cert.pem', key = 'key.pem'{more} }}\n{AGENT}");
    let served = Served::config(&shell, &config(", client_ca = 'partners.pem'")).await;
    let line = format!("task list -a {} --ca-cert ca.pem --client-cert me.pem", served.url);
    shell.text(&line).await;
    shell.write("work/duta.toml", config(""));
    served.logged("was reloaded").await;
    assert_eq!(shell.run(&line).await.code, 4);
}

#[tokio::test]
async fn the_console_shows_a_failed_reload_until_the_file_is_mended() {
    let shell = Shell::new();
    let config = format!("{ADMIN}admin_token = '{TOKEN}'\nagents.a.sources = [{{ echo = true }}]");
    let served = Served::config(&shell, &config).await;
    let file = shell.path("work/duta.toml");
    browse("reload.js", &[&console_address(&served).await, TOKEN, file.to_str().unwrap()]).await;
}
