//! Client certificates, and what is said of a server's that is refused.

use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::crypto::aws_lc_rs::default_provider;
use tokio_rustls::rustls::pki_types::PrivateKeyDer;
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::{RootCertStore, ServerConfig};

use super::mock::*;
use super::shell::Shell;

/// An agent behind mutual TLS, and a shell with `server.pem`, `client.pem` and `client.key`.
async fn agent(is_ca: IsCa) -> (Mock, Shell) {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let [client_key, key] = [(); 2].map(|()| KeyPair::generate().unwrap());
    let client = CertificateParams::new(["client.example".to_owned()]).unwrap();
    let client = client.signed_by(&client_key, &authority).unwrap();
    let mut own = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
    own.is_ca = is_ca;
    let own = own.self_signed(&key).unwrap();

    let mut roots = RootCertStore::empty();
    roots.add(authority.der().clone()).unwrap();
    let verifier =
        WebPkiClientVerifier::builder_with_provider(roots.into(), default_provider().into())
            .build()
            .unwrap();
    let config = ServerConfig::builder_with_provider(default_provider().into());
    let config =
        config.with_safe_default_protocol_versions().unwrap().with_client_cert_verifier(verifier);
    let key = PrivateKeyDer::Pkcs8(key.serialize_der().into());
    let config = config.with_single_cert(vec![own.der().clone()], key).unwrap();
    let acceptor = TlsAcceptor::from(Arc::new(config));

    let (mock, listener) = (Mock::start().await, TcpListener::bind("127.0.0.1:0").await.unwrap());
    let url = format!("https://{}", listener.local_addr().unwrap());
    let behind = mock.url.replace("http://", "");
    tokio::spawn(async move {
        while let Ok((near, _)) = listener.accept().await {
            let (handshake, far) = (acceptor.accept(near), TcpStream::connect(behind.clone()));
            tokio::spawn(async move {
                tokio::io::copy_bidirectional(&mut handshake.await?, &mut far.await?).await
            });
        }
    });
    mock.serve_card(card(&url, &[REST]));
    let shell = Shell::of(&url).with("A2ACLI_CA_CERT", "server.pem");
    shell.write("work/server.pem", own.pem());
    shell.write("work/client.pem", client.pem());
    shell.write("work/client.key", client_key.serialize_pem());
    (mock, shell)
}

#[tokio::test]
async fn a_client_certificate_signs_in_and_no_card_leads_it_to_another_origin() {
    let (mock, shell) = agent(IsCa::NoCa).await;
    let line = "task get t --client-cert client.pem --client-key client.key";
    assert_eq!(shell.error("task get t").await.0, 4);
    assert_eq!(shell.error("task get t --client-cert client.pem").await.0, 2);
    mock.reply(ok(task("COMPLETED", &[])));
    assert_eq!(shell.json(line).await["id"], "t");

    let other = Mock::start().await;
    mock.serve_card(card(&other.url, &[REST]));
    assert_eq!(shell.error(line).await.1["code"], "DUTA_ERR_UNTRUSTED_ORIGIN");
}

#[tokio::test]
async fn a_server_certificate_that_is_marked_as_a_ca_s_is_explained() {
    let (_mock, shell) = agent(IsCa::Ca(BasicConstraints::Unconstrained)).await;
    let (_, error) = shell.error("card get").await;
    assert!(error["message"].as_str().unwrap().contains("CA:FALSE"), "{error}");
    assert!(error["hint"].as_str().unwrap().contains("--ca-cert"), "{error}");
}
