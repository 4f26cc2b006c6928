//! Signed requests as a sign-in, held against `http-message-signatures` in both directions.

use std::path::Path;
use std::process::Stdio;

use axum::routing::get;
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;

use super::http::{Http, message, text};
use crate::call::mock::{Mock, RPC, closed_port, ok, result, task};
use crate::call::shell::{Ran, Shell};
use crate::harness::Served;

const WHOLE: [&str; 4] = ["@method", "@authority", "@path", r#""signature-agent";key="me""#];

async fn python(script: &str, given: Value) -> String {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let venv = root.join("target/interop/signatures");
    assert!(
        venv.join("pins").exists(),
        "the library is not installed: run testing/interop/signatures/setup"
    );
    let mut command = tokio::process::Command::new(venv.join("bin/python"));
    command.arg("-B").arg(root.join("testing/interop/signatures").join(script));
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(given.to_string().as_bytes()).await.unwrap();
    let ran = Ran::of(child).await;
    assert_eq!(ran.code, 0);
    ran.stdout
}

/// What the library says of each post.
pub(super) async fn verdicts(jwks: &Value, tag: &str, posts: Vec<Value>) -> Vec<String> {
    let said = python("verify.py", json!({ "jwks": jwks, "tag": tag, "posts": posts })).await;
    said.lines().map(str::to_owned).collect()
}

/// Writes a new key as `NAME.pem`, and returns its text and its directory.
async fn new_key(shell: &Shell, name: &str) -> (String, Value) {
    let pem = rcgen::KeyPair::generate_for(&rcgen::PKCS_ED25519).unwrap().serialize_pem();
    shell.write(&format!("work/{name}.pem"), &pem);
    (pem, shell.text(&format!("key directory {name}.pem")).await.parse().unwrap())
}

fn config(signer: &str) -> String {
    format!(
        "agents.a.sources = [{{ exec = [\"printenv\", \"DUTA_CALLER\"] }}]\n\
         agents.a.skills.run.scopes = [\"member\"]\n\
         auth = {{ public = true, signers = [{{ scopes = [\"member\"], {signer} }}] }}"
    )
}

#[tokio::test]
async fn a_signer_is_known_by_its_directory_on_every_wire_and_another_key_is_not() {
    let shell = Shell::new();
    let ((_, directory), _) = (new_key(&shell, "own").await, new_key(&shell, "other").await);
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    let path = "/.well-known/http-message-signatures-directory";
    let app = axum::Router::new().route(path, get(async move || axum::Json(directory)));
    tokio::spawn(async { axum::serve(listener, app).await });
    let served = Served::config(&shell, &config(&format!("url = \"{origin}\""))).await;

    let call = |rest: &str, key| {
        format!("{rest} -a {} --sign-as {origin} --signing-key {key}.pem", served.url)
    };
    for binding in ["JSONRPC", "HTTP+JSON", "GRPC"] {
        for version in ["1.0", "0.3"] {
            let send = format!("send hi --transport {binding} --a2a-version {version}");
            assert!(
                shell.text(&call(&send, "own")).await.contains(&format!("web-bot-auth#{origin}"))
            );
            assert_eq!(shell.run(&call(&send, "other")).await.code, 4, "{send}");
        }
    }
    let listed = shell.json(&call("task list --page-size 9 --transport HTTP+JSON", "own")).await;
    assert_eq!(listed["totalSize"], 6);
}

#[tokio::test]
async fn a_directory_that_is_down_is_an_outage_and_locks_nobody_out() {
    let shell = Shell::new();
    new_key(&shell, "own").await;
    let (_socket, origin) = closed_port();
    let more = config(&format!("url = \"{origin}\""));
    let served =
        Served::config(&shell, &format!("limits.failed_sign_ins = ['1/day']\n{more}")).await;
    let line = format!("send hi -a {} --sign-as {origin} --signing-key own.pem", served.url);
    for _ in 0..2 {
        let ran = shell.run(&line).await;
        assert!(ran.stderr.contains("gives no keys at present"), "{ran:?}");
    }
}

#[tokio::test]
async fn another_library_verifies_what_the_client_signs() {
    let mock = Mock::agent(&[RPC], [ok(result(task("COMPLETED", &[])))]).await;
    let shell = Shell::of(&mock.url);
    let (_, directory) = new_key(&shell, "own").await;
    shell.text("task get t --sign-as https://me.example --signing-key own.pem").await;
    let seen = &mock.calls()[0];
    let headers = seen.headers.keys().map(|name| (name.to_string(), seen.header(name.as_str())));
    let post = json!({ "url": format!("{}/", mock.url), "headers": Value::from_iter(headers), "body": seen.body });
    let verdict = verdicts(&directory, "web-bot-auth", vec![post]).await.concat();
    assert!(verdict.starts_with(r#"covers "@method" "@authority" "@path""#), "{verdict}");
    assert_eq!(seen.header("signature-agent"), Some(r#"sig1="https://me.example""#));
}

#[tokio::test]
async fn what_another_library_signs_is_good_once_for_its_own_url_and_body_across_a_kill() {
    let shell = Shell::new();
    let (pem, directory) = new_key(&shell, "own").await;
    let key = &directory["keys"][0];
    let pinned = config(&format!("url = \"https://me.example\", key = {}", key["x"]));
    let served =
        Served::config(&shell, &format!("public_url = \"https://duta.example\"\n{pinned}")).await;
    let body = json!({ "message": message(json!({ "text": "hi" })) }).to_string();
    let sign = async |changes: Value| {
        let mut given = json!({
            "pem": pem, "keyid": key["kid"], "agent": "https://me.example", "body": body, "age": 0,
            "url": "https://duta.example/message:send", "covers": WHOLE, "nonce": rand::random::<u64>().to_string(),
        });
        given.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        python("sign.py", given).await.parse::<Value>().unwrap()
    };
    let post = async |served: &Served, headers: &Value, body: &str| {
        let names = ["signature", "signature-input", "signature-agent", "content-digest"];
        let stated = headers.as_object().unwrap();
        let value = |name| stated.iter().find(|(it, _)| it.eq_ignore_ascii_case(name)).unwrap().1;
        let with = |http: Http, name| http.with(name, value(name).as_str().unwrap());
        names.into_iter().fold(Http::new(&served.url), with).call("POST /message:send", body).await
    };

    let good = sign(json!({})).await;
    assert_eq!(
        text(&post(&served, &good, &body).await.json).trim(),
        "web-bot-auth#https://me.example"
    );
    served.kill().await;
    let served = Served::start(&shell, "serve").await;
    for (headers, body, why) in [
        (good, &*body, "used before"),
        (sign(json!({})).await, "{}", "Content-Digest"),
        (
            sign(json!({ "url": "https://other.example/message:send" })).await,
            &body,
            "does not match",
        ),
        (sign(json!({ "url": "https://duta.example/tasks" })).await, &body, "does not match"),
        (sign(json!({ "covers": [WHOLE[0], WHOLE[1], WHOLE[3]] })).await, &body, "cover @path"),
        (sign(json!({ "nonce": null })).await, &body, "nonce"),
        (sign(json!({ "age": 900 })).await, &body, "too old"),
        (sign(json!({ "agent": "https://else.example" })).await, &body, "not known"),
    ] {
        let refused = post(&served, &headers, body).await;
        assert!(refused.status == 401 && refused.text.contains(why), "{why}: {refused:?}");
    }
}

#[tokio::test]
async fn a_server_that_takes_only_signatures_asks_for_one() {
    let shell = Shell::new();
    let (_, directory) = new_key(&shell, "own").await;
    let signer = format!("url = \"https://me.example\", key = {}", directory["keys"][0]["x"]);
    let served = Served::config(&shell, &config(&signer).replace("public = true, ", "")).await;
    let refused = Http::new(&served.url).get("/tasks").await;
    assert_eq!(refused.headers["www-authenticate"], r#"Signature realm="duta""#);
    let (_, error) = shell.error(&format!("send -a {} hi", served.url)).await;
    assert!(error["hint"].as_str().unwrap().starts_with("sign in with --sign-as"), "{error}");
}
