//! TLS from certificate files.

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use super::http::Http;
use crate::call::shell::Shell;
use crate::harness::Served;

const CONFIG: &str = r#"
tls = { cert = "cert.pem", key = "key.pem" }

[[agents.a.sources]]
echo = true
"#;

/// Writes a new CA as `NAME.pem`, and a certificate from it for the server.
pub(crate) fn issue(shell: &Shell, name: &str, hosts: &[&str]) {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, name);
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let own = CertificateParams::new(Vec::from_iter(hosts.iter().map(|it| it.to_string())))
        .unwrap()
        .signed_by(&key, &authority);
    shell.write(&format!("work/{name}.pem"), authority.pem());
    shell.write("work/key.pem", key.serialize_pem());
    shell.write("work/cert.pem", own.unwrap().pem().replace('\n', "\r\n"));
}

#[tokio::test]
async fn every_binding_is_served_over_tls_and_a_new_certificate_takes_over_without_a_restart() {
    let shell = Shell::new();
    issue(&shell, "first", &["127.0.0.1"]);
    let served = Served::config(&shell, CONFIG).await;
    let send = |ca: &str| format!("send -a {} --ca-cert {ca}.pem hello", served.url);
    for binding in ["JSONRPC", "HTTP+JSON", "GRPC"] {
        assert!(
            shell.text(&format!("{} --transport {binding}", send("first"))).await.contains("hello")
        );
    }
    let plain = Http::new(&served.url.replace("https", "http")).get("/ping").await;
    assert!(plain.status == 400 && plain.text.contains("https"));

    shell.write("work/cert.pem", "half written");
    served.logged("stays in use").await;
    assert!(shell.text(&send("first")).await.contains("hello"));
    issue(&shell, "second", &["127.0.0.1"]);
    served.logged("reloaded").await;
    assert!(shell.text(&send("second")).await.contains("hello"));
    assert_eq!(shell.run(&send("first")).await.code, 3);
}

#[tokio::test]
async fn files_that_cannot_be_used_are_named_at_start() {
    let shell = Shell::new();
    shell.write("work/duta.toml", CONFIG);
    let refusal = async || shell.run("serve --dry-run").await.stderr;
    assert!(refusal().await.contains("cert.pem for TLS: No such file"));
    issue(&shell, "first", &["127.0.0.1"]);
    shell.write("work/key.pem", KeyPair::generate().unwrap().serialize_pem());
    assert!(
        refusal().await.contains("key.pem for TLS: it is not the key of the first certificate")
    );
    shell.write("work/key.pem", "");
    assert!(refusal().await.contains("key.pem for TLS: it holds no PEM private key"));
}

#[tokio::test]
async fn a_client_certificate_that_is_refused_or_missing_is_a_failure_to_sign_in() {
    let shell = Shell::new();
    issue(&shell, "ca", &["127.0.0.1"]);
    let served = Served::config(&shell, &CONFIG.replace(" }", ", client_ca = \"ca.pem\" }")).await;
    let send = format!("send -a {} --ca-cert ca.pem hello", served.url);
    let key = KeyPair::generate().unwrap();
    let own = CertificateParams::new(["me.example".to_owned()]).unwrap().self_signed(&key).unwrap();
    shell.write("work/me.pem", own.pem() + &key.serialize_pem());
    let assert_refused = async |binding: &str| {
        let (exit, error) =
            shell.error(&format!("{send} --client-cert me.pem --transport {binding}")).await;
        assert!(
            exit == 4 && error.to_string().contains("refused the client certificate"),
            "{binding}: {error}"
        );
    };
    assert_refused("JSONRPC").await;

    // This caches the card, so that the message itself meets the refusal.
    let (exit, error) = shell.error(&send).await;
    assert!(exit == 4 && error["hint"].as_str().unwrap().contains("--client-cert"), "{error}");
    for binding in ["JSONRPC", "HTTP+JSON", "GRPC"].repeat(5) {
        assert_refused(binding).await;
    }
}
