//! Mutual TLS. Clients reach the server through a tunnel that holds the certificate.

use std::sync::Arc;
use std::time::Duration;

use duta::types::ErrorKind;
use duta::{Auth, Tls};
use duta_types::ANY_CALLER_SCOPE;
use parking_lot::Mutex;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, SanType,
    date_time_ymd,
};
use tempfile::TempDir;
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::{ClientConfig, RootCertStore};

use super::issuer::now;
use super::{Visitor, lenient};
use crate::host::{Host, keys};
use crate::http::Http;

const ID: &str = "spiffe://example.org/billing";

type Authority = CertifiedIssuer<'static, KeyPair>;

fn authority(name: &str) -> Authority {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name.push(DnType::CommonName, name);
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
}

fn naming(names: &[&str]) -> CertificateParams {
    let name = |name: &&str| match name.contains(':') {
        true => SanType::URI((*name).try_into().unwrap()),
        false => SanType::DnsName((*name).try_into().unwrap()),
    };
    let mut params = CertificateParams::default();
    params.subject_alt_names = names.iter().map(name).collect();
    params
}

struct Mutual {
    authority: Authority,
    files: TempDir,
    /// The tunnel's.
    url: String,
    /// What new connections through the tunnel are made with.
    connector: Arc<Mutex<Option<TlsConnector>>>,
    _host: Host,
}

impl Mutual {
    async fn start(auth: Auth) -> Self {
        let (authority, files, key) =
            (authority("ours"), TempDir::new().unwrap(), KeyPair::generate().unwrap());
        let own = naming(&["localhost"]).signed_by(&key, &authority).unwrap();
        let [cert, key, ca] =
            [("cert", own.pem()), ("key", key.serialize_pem()), ("ca", authority.pem())].map(
                |(name, pem)| {
                    std::fs::write(files.path().join(name), pem).unwrap();
                    files.path().join(name)
                },
            );
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let tls = Tls::from_files(cert, key).client_ca(ca);
        let host = Host::start(lenient(auth).tls(tls).public_url(&url)).await;
        let connector = Arc::new(Mutex::new(None::<TlsConnector>));
        let (current, address) = (Arc::clone(&connector), host.url.replace("https://", ""));
        tokio::spawn(async move {
            while let Ok((mut near, _)) = listener.accept().await {
                let far = TcpStream::connect(&address).await.unwrap();
                let connector = current.lock().clone().unwrap();
                tokio::spawn(async move {
                    let mut far = connector.connect("localhost".try_into().unwrap(), far).await?;
                    tokio::io::copy_bidirectional(&mut near, &mut far).await
                });
            }
        });
        Self { authority, files, url, connector, _host: host }
    }

    fn present(&self, certificate: Option<(CertificateParams, &Authority)>) {
        let mut roots = RootCertStore::empty();
        roots.add(self.authority.der().clone()).unwrap();
        let config = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into());
        let config =
            config.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots);
        let config = match certificate {
            None => config.with_no_client_auth(),
            Some((params, authority)) => {
                let key = KeyPair::generate().unwrap();
                let chain = vec![params.signed_by(&key, authority).unwrap().der().clone()];
                config
                    .with_client_auth_cert(chain, key.serialize_der().try_into().unwrap())
                    .unwrap()
            }
        };
        *self.connector.lock() = Some(Arc::new(config).into());
    }

    async fn visit(&self, names: &[&str], authorization: Option<&str>) -> Visitor {
        self.present(Some((naming(names), &self.authority)));
        Visitor::new(&self.url, authorization).await
    }
}

#[tokio::test]
async fn a_certificate_names_its_caller_by_spiffe_id_or_dns_name() {
    let server = Mutual::start(keys().workload(ID, ["member"])).await;
    let workload = server.visit(&["billing.example", ID], None).await;
    workload.assert_answered("member who", &format!("spiffe://example.org#{ID} in ")).await;
    let named = server.visit(&["Partner.example"], None).await;
    named.assert_answered("who", "x509#partner.example in ").await;
    named.assert_refused("member who", ErrorKind::PermissionDenied).await;
    for names in [&[][..], &[ID, "spiffe://example.org/other", "partner.example"]] {
        server.visit(names, None).await.assert_refused("who", ErrorKind::Unauthenticated).await;
    }
    server.visit(&[ID], Some("Bearer key of b")).await.assert_answered("who", "key:b in ").await;
    let wrong = server.visit(&[ID], Some("Bearer wrong")).await;
    wrong.assert_refused("who", ErrorKind::Unauthenticated).await;
}

#[tokio::test]
async fn with_no_certificate_only_the_card_is_served_and_with_a_bad_one_nothing() {
    const CARD: &str = "GET /.well-known/agent-card.json";
    let server = Mutual::start(Auth::default()).await;
    server.present(None);
    let stranger = Visitor::new(&server.url, None).await;
    stranger.assert_refused("read who", ErrorKind::Unauthenticated).await;
    let card = stranger.http.without("a2a-version").call(CARD, "").await.json;
    assert_eq!(card["security"], serde_json::json!([{ "mutualTls": [ANY_CALLER_SCOPE] }]));
    assert_eq!(card["securitySchemes"]["mutualTls"]["type"], "mutualTLS");

    let mut expired = naming(&[ID]);
    expired.not_after = date_time_ymd(2020, 1, 1);
    for bad in [(expired, &server.authority), (naming(&[ID]), &authority("ours"))] {
        server.present(Some(bad));
        assert!(Http::new(&server.url).try_call(CARD, "").await.is_none());
    }
}

#[tokio::test]
async fn a_stream_ends_when_its_certificate_s_ca_is_removed() {
    let server = Mutual::start(Auth::default()).await;
    let streams = server.visit(&[ID], None).await.hold().await.unwrap();
    std::fs::write(server.files.path().join("ca"), authority("next").pem()).unwrap();
    streams.assert_ended("no longer trusted").await;
}

#[tokio::test]
async fn a_stream_ends_when_its_certificate_expires() {
    let server = Mutual::start(Auth::default()).await;
    // A busy machine may need more than one try to subscribe in time.
    for seconds in [2, 4, 8, 16, 32, 64] {
        let id = server.visit(&[ID], None).await.http.begin("hold").await;
        let mut params = naming(&[ID]);
        params.not_after = date_time_ymd(1970, 1, 1) + Duration::from_secs(now() + seconds);
        server.present(Some((params, &server.authority)));
        let http = Http::new(&server.url);
        if let Some(mut events) = http.try_events(&format!("GET /tasks/{id}:subscribe"), "").await {
            let (_, last) = events.rest().await.pop().unwrap();
            return assert!(last.to_string().contains("certificate has expired"), "{last}");
        }
    }
    panic!("no stream opens");
}
