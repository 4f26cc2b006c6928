//! Signing in by WIMSE, and calling out in that way, against the `wimsey` command.

use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::Bytes;
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use duta::types::Timestamp;
use http::{HeaderMap, Uri};
use serde_json::json;
use sha2::{Digest, Sha256};
use tokio::net::TcpListener;

use super::admin::installed;
use super::http::{Http, Reply, message, text};
use super::scratch::Scratch;
use crate::call::shell::Shell;
use crate::harness::Served;

const BILLING: &str = "wimse://example.org/billing";
/// A proof is for this address, whichever port the server has.
const PUBLIC_URL: &str = "http://localhost:1";
const TRUSTING: &str = "
    auth.trust_domains = [{ id = 'wimse://example.org', keys = '${file:issuer.pub}' }]
    auth.workloads = [{ id = 'wimse://example.org/billing', scopes = ['member'] }]
    agents.a.sources = [{ exec = ['printenv', 'DUTA_CALLER'] }]
    agents.a.skills.run.scopes = ['member']";

fn wimsey(shell: &Shell, line: &str) -> String {
    let mut command = std::process::Command::new(installed("neighbours", "bin/wimsey"));
    let ran =
        command.args(shlex::split(line).unwrap()).current_dir(shell.path("work")).output().unwrap();
    assert!(ran.status.success(), "{line}: {ran:?}");
    String::from_utf8(ran.stdout).unwrap().trim().to_owned()
}

/// A shell with the keys of an issuer, of a stranger and of a workload, and with that workload's token.
fn with_keys(algorithm: &str) -> (Shell, String) {
    let shell = Shell::new();
    for name in ["issuer", "stranger", "own"] {
        wimsey(&shell, &format!("key generate --alg {algorithm} --out {name}.jwk"));
    }
    wimsey(&shell, "key public --in issuer.jwk --out issuer.pub");
    let token = issue(&shell, "issuer", BILLING, "");
    shell.write("work/token", &token);
    (shell, token)
}

fn issue(shell: &Shell, issuer: &str, subject: &str, flags: &str) -> String {
    wimsey(
        shell,
        &format!("wit issue --issuer-key {issuer}.jwk --cnf-key own.jwk --sub {subject} {flags}"),
    )
}

fn body() -> String {
    json!({ "message": message(json!({ "text": "hello" })) }).to_string()
}

/// The headers of a request that has a proof token, or else a signature of `body`.
fn prove(
    shell: &Shell,
    token: &str,
    body: Option<&str>,
    flags: &str,
) -> Vec<(&'static str, String)> {
    let mut headers = vec![("workload-identity-token", token.to_owned())];
    let Some(body) = body else {
        let proof = wimsey(shell, &format!("wpt new --wit {token} {flags}"));
        headers.push(("authorization", format!("WPT {proof}")));
        return headers;
    };
    shell.write("work/body", body);
    let request =
        "--authority localhost:1 --path /message:send --header 'Content-Type: application/json'";
    let signed =
        wimsey(shell, &format!("httpsig sign --wit {token} {request} --body-file body {flags}"));
    let values = signed.lines().map(|line| line.split_once(": ").unwrap().1.to_owned());
    headers.extend(["signature-input", "signature"].into_iter().zip(values));
    headers.push((
        "content-digest",
        format!("sha-256=:{}:", BASE64_STANDARD.encode(Sha256::digest(body))),
    ));
    headers
}

async fn send(served: &Served, headers: &[(&'static str, String)], body: &str) -> Reply {
    let http = Http::new(&served.url).with("content-type", "application/json");
    let http = headers.iter().fold(http, |http, (name, value)| http.with(name, value));
    http.call("POST /message:send", body).await
}

fn good_flags() -> String {
    format!("--pop-key own.jwk --aud {PUBLIC_URL}/message:send")
}

#[tokio::test]
async fn a_workload_signs_in_by_either_proof_unless_that_is_forged_expired_or_for_another() {
    for (algorithm, is_signed) in
        [("EdDSA", true), ("ES256", true), ("EdDSA", false), ("ES256", false)]
    {
        let (shell, token) = with_keys(algorithm);
        let served =
            Served::config(&shell, &format!("public_url = '{PUBLIC_URL}'{TRUSTING}")).await;
        let (body, good) = (body(), good_flags());
        let proved = |token: &str, flags: &str| {
            prove(&shell, token, Some(&*body).filter(|_| is_signed), flags)
        };
        let reply = send(&served, &proved(&token, &good), &body).await;
        assert_eq!(
            text(&reply.json).trim(),
            format!("wimse://example.org#{BILLING}"),
            "{}",
            reply.text
        );

        let past = Timestamp::now().millis() / 1000 - 7200;
        let old = format!("{good} {} {past}", if is_signed { "--created" } else { "--now" });
        for (token, flags, why) in [
            (
                issue(&shell, "stranger", BILLING, ""),
                good.clone(),
                "not signed by a key of its trust domain",
            ),
            (
                issue(&shell, "issuer", BILLING, &format!("--now {past}")),
                good.clone(),
                "has expired",
            ),
            (
                issue(&shell, "issuer", "wimse://other.org/billing", ""),
                good.clone(),
                "not known here",
            ),
            (token.clone(), good.replace("own", "stranger"), ""),
            (token.clone(), good.replace(":1/", ":2/"), ""),
            (token.clone(), old, ""),
        ] {
            let reply = send(&served, &proved(&token, &flags), &body).await;
            assert!(reply.status == 401 && reply.text.contains(why), "{flags}: {}", reply.text);
        }
        let as_bearer = [("authorization", format!("Bearer {token}"))];
        assert_eq!(send(&served, &as_bearer, &body).await.status, 401);
        if is_signed {
            let changed =
                send(&served, &proved(&token, &good), &body.replace("hello", "jello")).await;
            assert_eq!(changed.status, 401, "{}", changed.text);
        }
    }
}

#[tokio::test]
async fn a_proof_is_not_taken_twice_after_a_restart_or_by_another_replica() {
    let database = Scratch::new().await;
    for store in [String::new(), format!("database = '{}'\n", database.url())] {
        let (shell, token) = with_keys("EdDSA");
        let config = format!("{store}public_url = '{PUBLIC_URL}'{TRUSTING}");
        let (first, body) = (Served::config(&shell, &config).await, body());
        let proofs =
            [None, Some(&*body)].map(|signed| prove(&shell, &token, signed, &good_flags()));
        for proof in &proofs {
            assert_eq!(send(&first, proof, &body).await.status, 200);
        }
        if store.is_empty() {
            first.kill().await;
        }
        let second = Served::config(&shell, &config).await;
        for proof in &proofs {
            let reply = send(&second, proof, &body).await;
            assert!(reply.status == 401 && reply.text.contains("used before"), "{}", reply.text);
        }
    }
}

#[tokio::test]
async fn the_client_and_an_upstream_source_sign_in_on_every_binding() {
    let (shell, _) = with_keys("ES256");
    let served = Served::config(&shell, TRUSTING).await;
    let line = format!("send -a {} hello", served.url);
    assert!(shell.run(&line).await.stderr.contains("--workload-token"));
    shell.write("work/old", issue(&shell, "issuer", BILLING, "--now 1"));
    for (token, why) in [("old", "expired at"), ("eyJhbGc.pasted", "named by their files")] {
        let ran =
            shell.run(&format!("{line} --workload-token {token} --workload-key own.jwk")).await;
        assert!(
            ran.code == 2 && ran.stderr.contains(why) && !ran.stderr.contains("pasted"),
            "{ran:?}"
        );
    }
    for binding in ["JSONRPC", "HTTP+JSON", "GRPC"] {
        for proof in ["signature", "token"] {
            let own =
                format!("--workload-token token --workload-key own.jwk --workload-proof {proof}");
            assert!(
                shell.text(&format!("{line} --transport {binding} {own}")).await.contains(BILLING)
            );
        }
    }
    let source = format!(
        "{{ upstream = '{}', wimse = {{ token = 'token', key = 'own.jwk' }} }}",
        served.url
    );
    shell.write("work/front.toml", format!("data_dir = 'front'\nagents.a.sources = [{source}]"));
    let front = Served::start(&shell, "serve --config front.toml").await;
    assert!(text(&Http::new(&front.url).say("hello").await).contains(BILLING));
}

#[tokio::test]
async fn wimsey_accepts_what_an_api_source_sends() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (address, seen) = (listener.local_addr().unwrap(), Arc::new(Mutex::new(None)));
    let keep = Arc::clone(&seen);
    let record = async move |uri: Uri, headers: HeaderMap, body: Bytes| {
        let repeated = format!("you are {}", headers["workload-identity-token"].to_str().unwrap());
        *keep.lock().unwrap() = Some((uri, headers, body));
        repeated
    };
    tokio::spawn(axum::serve(listener, Router::new().fallback(record)).into_future());
    let content = json!({ "application/json": { "schema": { "properties": { "seat": { "type": "integer" } } } } });
    let book = json!({ "operationId": "book", "parameters": [{ "name": "day", "in": "query" }], "requestBody": { "content": content } });

    for (algorithm, proof) in
        [("EdDSA", "signature"), ("ES256", "signature"), ("EdDSA", "token"), ("ES256", "token")]
    {
        let (shell, token) = with_keys(algorithm);
        shell.write(
            "work/api.json",
            json!({ "openapi": "3.1.0", "paths": { "/book": { "post": book } } }).to_string(),
        );
        let config = format!(
            "[[agents.a.sources]]\nopenapi = 'api.json'\nbase_url = 'http://{address}'\nallow_writes = true\n\
             wimse = {{ token = 'token', key = 'own.jwk', proof = '{proof}' }}"
        );
        let served = Served::config(&shell, &config).await;
        let reply =
            Http::new(&served.url).say(r#"{"skill":"book","input":{"day":"mon","seat":7}}"#).await;
        assert_eq!(text(&reply), "you are [hidden]", "{reply}");

        let (uri, headers, body) = seen.lock().unwrap().take().unwrap();
        let header = |name: &str| headers[name].to_str().unwrap();
        assert_eq!(header("workload-identity-token"), token);
        let verify =
            format!("verify --issuer-jwk issuer.pub --wit {token} --aud http://{address}/book");
        shell.write("work/body", body);
        let line = match proof {
            "token" => format!(
                "wpt {verify} --proof {}",
                header("authorization").strip_prefix("WPT ").unwrap()
            ),
            _ => format!(
                "httpsig {verify} --authority {address} --path /book --query {} --body-file body \
                 --header 'Content-Type: {}' --signature-input '{}' --signature '{}'",
                uri.query().unwrap(),
                header("content-type"),
                header("signature-input"),
                header("signature"),
            ),
        };
        assert!(wimsey(&shell, &line).contains(BILLING));
    }
}
