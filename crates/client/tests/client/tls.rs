//! HTTPS, to an agent whose certificate is from a private CA.

use std::sync::Arc;

use duta_client::Client;
use duta_client::ClientErrorKind::*;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tempfile::NamedTempFile;
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs::default_provider;
use tokio_rustls::rustls::pki_types::PrivateKeyDer;

use crate::mock::*;

/// Puts TLS for `name` in front of `mock`. Returns its URL and the file of its new CA.
async fn front(mock: &Mock, name: &str) -> (String, NamedTempFile) {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, "Test CA");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, authority.pem()).unwrap();

    let key = KeyPair::generate().unwrap();
    let own = CertificateParams::new([name.to_owned()]).unwrap().signed_by(&key, &authority);
    let key = PrivateKeyDer::Pkcs8(key.serialize_der().into());
    let config = ServerConfig::builder_with_provider(default_provider().into());
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let config = config.with_single_cert(vec![own.unwrap().into()], key).unwrap();
    let acceptor = TlsAcceptor::from(Arc::new(config));

    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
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
    (url, file)
}

#[tokio::test]
async fn a_private_ca_is_trusted_only_when_it_is_named() {
    let (mock, other) = (Mock::start().await, Mock::start().await);
    let ((url, ca), (_, other_ca)) = (front(&mock, "127.0.0.1").await, front(&other, "a").await);
    let builder = || Client::builder(&url).bearer("token");
    assert_eq!(kind(builder().connect().await), Unreachable);
    assert_eq!(kind(builder().ca_cert(other_ca.path()).connect().await), Unreachable);
    assert!(mock.seen().is_empty());

    mock.reply(ok(task("WORKING", &[])));
    let client = builder().ca_cert(other_ca.path()).ca_cert(ca.path()).connect().await.unwrap();
    assert_eq!(client.get_task("t").await.unwrap().id, "t");
}

#[tokio::test]
async fn a_certificate_for_another_name_passes_only_if_insecure() {
    let mock = Mock::start().await;
    let (url, ca) = front(&mock, "agents.example").await;
    assert_eq!(kind(Client::builder(&url).ca_cert(ca.path()).connect().await), Unreachable);
    assert_eq!(Client::builder(&url).insecure().card().await.unwrap().name, "Mock");
}
