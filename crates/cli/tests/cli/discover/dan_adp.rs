//! DAN's records, printed and read, and ADP's. Neither draft has a package to test against.

use std::sync::Arc;

use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use rcgen::{KeyPair, PKCS_ED25519};
use serde_json::json;
use sha2::{Digest, Sha256};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::{Site, rows};
use crate::call::shell::Shell;
use crate::serve::tls::issue;

#[tokio::test]
async fn dan_s_printed_records_are_found_and_hold_the_endpoint_to_its_certificate() {
    let (site, other) = (Site::start().await, Shell::new());
    issue(&other, "ca", &["agents.signed.test"]);
    let own = site.records("--domain signed.test --dan").await;
    let wrong = format!(
        "--domain wrong.signed.test --dan --cert {}",
        other.path("work/cert.pem").display()
    );
    let short = "_agents.short TYPE65502 \\# 5 0002000000\n";
    let dan = |text: String| text.split_once("; DAN").unwrap().1.to_owned();
    let knot =
        site.publish(&[dan(own), dan(site.records(&wrong).await), short.to_owned()].concat()).await;

    let found = site.discover(&knot, "signed.test", "").await;
    let agents = rows(&found["agents"], "method record dnssec certificate signature");
    let by_dan = Vec::from_iter(agents.iter().filter_map(|row| row.strip_prefix("dan ")));
    let wanted = ["back-office", "desk"]
        .map(|it| format!("{it}._agents.signed.test secure verified verified"));
    assert_eq!(by_dan, wanted, "{found}");
    for (domain, why) in
        [("wrong", "its certificate data is not that of"), ("short", "do not add up")]
    {
        let found = site.discover(&knot, &format!("{domain}.signed.test"), "").await;
        assert!(
            found["agents"] == json!([]) && found["problems"].to_string().contains(why),
            "{found}"
        );
    }
}

/// Answers every request with `body`, under the certificate of `shell`. Returns its port.
async fn serve_over_tls(shell: &Shell, body: String) -> u16 {
    let certificate = CertificateDer::from_pem_file(shell.path("work/cert.pem")).unwrap();
    let key = PrivateKeyDer::from_pem_file(shell.path("work/key.pem")).unwrap();
    let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into());
    let config = config
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![certificate], key);
    let (tls, listener) = (
        TlsAcceptor::from(Arc::new(config.unwrap())),
        TcpListener::bind("127.0.0.1:0").await.unwrap(),
    );
    let port = listener.local_addr().unwrap().port();
    let reply = format!(
        "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    );
    tokio::spawn(async move {
        loop {
            let mut stream = tls.accept(listener.accept().await.unwrap().0).await.unwrap();
            assert!(stream.read(&mut [0; 4096]).await.unwrap() > 0);
            stream.write_all(reply.as_bytes()).await.unwrap();
            stream.shutdown().await.unwrap();
        }
    });
    port
}

#[tokio::test]
async fn an_adp_agent_s_key_is_checked_and_it_is_reported_as_one_that_does_not_speak_a2a() {
    let (site, key) = (Site::start().await, KeyPair::generate_for(&PKCS_ED25519).unwrap());
    let fingerprint = format!("ed25519:{}", BASE64.encode(Sha256::digest(key.public_key_raw())));
    let public_key =
        json!({ "algorithm": "ed25519", "fingerprint": fingerprint, "full": key.public_key_pem() });
    let identity = json!({ "domain": "chat.signed.test", "name": "Chat", "publicKey": public_key });
    let port = serve_over_tls(
        &site.shell,
        json!({ "protocol": "ADP/1.1", "identity": identity }).to_string(),
    )
    .await;
    let wk = format!("wk=https://agents.signed.test:{port}/.well-known/agent.json");
    let records = format!(
        "_agent.chat TXT \"v=ADP1.1; pk={fingerprint}; {wk}\"
        _agent.chat TXT \"v=ADP1; pk=ed25519:AAAA; {wk}\"
        _agent.copy TXT \"v=ADP1; pk={fingerprint}; {wk}\"
        svcb SVCB 1 agents.signed.test. port={port} key65402=a2a"
    );
    let knot = site.publish(&records).await;
    for (domain, said) in [
        (
            "chat",
            "adp \"Chat\" is an ADP agent, and does not speak A2A. Its key is the one that the record names",
        ),
        ("chat", "adp the key in its ADP document is not the one"),
        ("copy", "adp its ADP document is that of \"chat.signed.test\""),
        ("svcb", "is of an ADP agent, which does not speak A2A"),
    ] {
        let found = site.discover(&knot, &format!("{domain}.signed.test"), "").await;
        assert!(
            rows(&found["problems"], "method message").iter().any(|it| it.contains(said)),
            "{said}: {found}"
        );
    }
}
