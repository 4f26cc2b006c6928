//! Sources under a private CA, and behind Tinyproxy.

use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;

use axum::Router;
use axum::http::{HeaderMap, Uri};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio::process::{Child, Command};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::http::{Http, message, state, text, until};
use super::inbox::Inbox;
use super::tls::issue;
use crate::call::shell::Shell;
use crate::harness::Served;

async fn listener() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    (listener, address)
}

/// Starts an API with its document, a file that the document refers to, and a token endpoint.
async fn api() -> String {
    let answer = async |uri: Uri, headers: HeaderMap| {
        let limit = json!({ "name": "limit", "in": "query", "schema": { "type": "integer" } });
        let find = json!({ "operationId": "find", "parameters": [{ "$ref": "q.json" }, limit] });
        let token = headers.get("authorization").map(|token| token.to_str().unwrap());
        axum::Json(match uri.path() {
            "/api.json" => json!({ "openapi": "3.1.0", "paths": { "/find": { "get": find } } }),
            "/q.json" => json!({ "name": "q", "in": "query" }),
            "/token" => json!({ "access_token": "issued", "token_type": "Bearer" }),
            _ => json!({ "query": uri.query(), "has_token": token == Some("Bearer issued") }),
        })
    };
    let (listener, address) = listener().await;
    tokio::spawn(axum::serve(listener, Router::new().fallback(answer)).into_future());
    address
}

/// Ends TLS with the certificate in `shell`, in front of the server at `secure`. It also plays a
/// proxy: a tunnel to any host leads to that server, and a plain request to the one at `plain`.
async fn front(shell: &Shell, secure: &str, plain: &str) -> String {
    let certificate = CertificateDer::from_pem_file(shell.path("work/cert.pem")).unwrap();
    let key = PrivateKeyDer::from_pem_file(shell.path("work/key.pem")).unwrap();
    let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into());
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let tls = TlsAcceptor::from(Arc::new(config.with_single_cert(vec![certificate], key).unwrap()));
    let (listener, address) = listener().await;
    let servers = [secure, plain].map(str::to_owned);
    tokio::spawn(async move {
        while let Ok((near, _)) = listener.accept().await {
            tokio::spawn(carry(BufReader::new(near), tls.clone(), servers.clone()));
        }
    });
    address
}

async fn carry(
    mut near: BufReader<TcpStream>,
    tls: TlsAcceptor,
    [secure, plain]: [String; 2],
) -> std::io::Result<(u64, u64)> {
    const TLS_HANDSHAKE: u8 = 22;
    if near.fill_buf().await?.starts_with(b"C") {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") && near.read_line(&mut head).await? > 0 {}
        near.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    }
    if near.fill_buf().await?.starts_with(&[TLS_HANDSHAKE]) {
        let mut near = tls.accept(near).await?;
        return copy_bidirectional(&mut near, &mut TcpStream::connect(secure).await?).await;
    }
    copy_bidirectional(&mut near, &mut TcpStream::connect(plain).await?).await
}

/// Starts Tinyproxy, which hands every request to `next` and so dials nothing else.
async fn tinyproxy(shell: &Shell, next: &str) -> (Child, String) {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let program = root.join("target/interop/tinyproxy/bin/tinyproxy");
    assert!(program.exists(), "Tinyproxy is not installed: run testing/interop/proxy/setup");
    let (_, address) = listener().await;
    let port = address.rsplit(':').next().unwrap();
    let config =
        format!("Listen 127.0.0.1\nPort {port}\nBasicAuth me s3cret\nUpstream http {next}\n");
    let mut command = Command::new(program);
    command.arg("-d").arg("-c").arg(shell.write("tinyproxy.conf", config));
    let child = command.stdout(Stdio::null()).kill_on_drop(true).spawn().unwrap();
    until(async || TcpStream::connect(&address).await.is_ok()).await;
    (child, address)
}

fn api_source(origin: &str) -> String {
    format!(
        r#"
        [[agents.a.sources]]
        openapi = "{origin}/api.json"
        oauth = {{ token_url = "{origin}/token", client_id = "duta", client_secret = "hush" }}
        "#
    )
}

fn find() -> Value {
    message(json!({ "data": { "skill": "find", "input": { "q": "a", "limit": null } } }))
}

#[track_caller]
fn assert_found(task: &Value) {
    let text = text(task).replace([' ', '\n'], "");
    assert_eq!(state(task), "COMPLETED", "{task}");
    assert!(text.contains(r#""query":"q=a""#) && text.contains(r#""has_token":true"#), "{text}");
}

#[tokio::test]
async fn ca_cert_holds_for_a_document_its_references_its_tokens_and_its_calls() {
    let (shell, api) = (Shell::new(), api().await);
    issue(&shell, "ca", &["127.0.0.1"]);
    let source = api_source(&format!("https://{}", front(&shell, &api, &api).await));
    for (more, cause) in [
        ("", "certificate"),
        ("ca_cert = 'none.pem'", "none.pem: No such file"),
        ("ca_cert = 'key.pem'", "key.pem: it holds no PEM certificate"),
    ] {
        shell.write("work/duta.toml", format!("{source}{more}"));
        let ran = shell.run("serve --dry-run").await;
        assert!(ran.code != 0 && ran.stderr.contains(cause), "{ran:?}");
    }
    let served = Served::config(&shell, &format!("{source}ca_cert = 'ca.pem'")).await;
    assert_found(&Http::new(&served.url).send(find()).await);
}

#[tokio::test]
async fn ca_cert_holds_for_an_mcp_server() {
    let (shell, inner) = (Shell::new(), Shell::new());
    issue(&inner, "ca", &["127.0.0.1"]);
    let config = "tls = { cert = 'cert.pem', key = 'key.pem' }\n[[agents.a.sources]]\necho = true";
    let server = Served::config(&inner, config).await;
    let source =
        format!("[[agents.a.sources]]\nmcp = '{}/mcp'\n", server.url.trim_end_matches('/'));
    shell.write("work/duta.toml", &source);
    assert_ne!(shell.run("serve --dry-run").await.code, 0);
    let config = format!("{source}ca_cert = {:?}", inner.path("work/ca.pem"));
    shell.write("work/duta.toml", config);
    let card: Value = serde_json::from_str(&shell.text("serve --dry-run").await).unwrap();
    assert_eq!(card["skills"][0]["id"], "echo");
}

#[tokio::test]
async fn a_source_and_a_webhook_go_through_the_proxy_and_a_private_webhook_is_still_refused() {
    let (shell, api, (socket, hooks)) = (Shell::new(), api().await, listener().await);
    let inbox = Inbox::on(socket);
    issue(&shell, "ca", &["api.test"]);
    let (_proxy, address) = tinyproxy(&shell, &front(&shell, &api, &hooks).await).await;
    let proxy = format!("http://me:s3cret@{address}");
    let shell = shell.with("HTTPS_PROXY", &proxy).with("http_proxy", &proxy);
    let source = api_source("https://api.test");
    let config = format!("egress.allow = ['192.0.2.0/24']\n{source}ca_cert = 'ca.pem'");
    let served = Served::config(&shell, &config).await;
    let send = async |url: &str| {
        let configuration = json!({ "taskPushNotificationConfig": { "url": url } });
        let request = json!({ "message": find(), "configuration": configuration });
        Http::new(&served.url).call("POST /message:send", request).await
    };
    assert_found(&send("http://192.0.2.7/hook").await.json["task"]);
    assert!(inbox.until("/hook", "COMPLETED").await[0].header("via").contains("tinyproxy"));
    let refused = send(&format!("http://{hooks}/hook")).await;
    assert!(refused.status == 400 && refused.text.contains("not a public"), "{}", refused.text);
}
