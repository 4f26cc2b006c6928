//! TLS from certificate files, which are read again when they change.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::{Error as RustlsError, RootCertStore, ServerConfig};
use tokio_rustls::server::TlsStream;

use crate::SettingsError;
use crate::admission::{Authenticator, ClientCaVerifier};

/// How often the files are read. They are polled, since renewals and Kubernetes swap links and
/// folders, which a watch on a file would miss.
const CHECK_PERIOD: Duration = Duration::from_secs(1);
/// How long, and for how many bytes, the server goes on reading from a client whose handshake has
/// failed.
const LINGER: Duration = Duration::from_secs(1);
const LINGER_BYTES: u64 = 16 << 20;
const HANDSHAKE_RECORD: u8 = 22;
const NOT_TLS: &str = "HTTP/1.1 400 Bad Request\r\nconnection: close\r\ncontent-type: text/plain\r\n\r\n\
                       This port speaks TLS: use https.\n";

/// The PEM files of a server's certificate chain and private key.
#[derive(Clone, Debug)]
pub struct Tls {
    cert: PathBuf,
    key: PathBuf,
    client_ca: Option<PathBuf>,
}

type PemContents = [Vec<u8>; 3];

impl Tls {
    /// The chain in `cert`, the server's own certificate first, and its key in `key`.
    pub fn from_files(cert: impl Into<PathBuf>, key: impl Into<PathBuf>) -> Self {
        Self { cert: cert.into(), key: key.into(), client_ca: None }
    }

    /// Lets a client sign in with a certificate from one of the CAs in this PEM file.
    pub fn client_ca(self, file: impl Into<PathBuf>) -> Self {
        Self { client_ca: Some(file.into()), ..self }
    }

    fn read(&self) -> Result<PemContents, SettingsError> {
        let read = |path: &Path| {
            duta_trust::text_file::read_pem(path).map_err(|error| unusable(path, error))
        };
        let client_ca = self.client_ca.as_deref().map(read).transpose()?;
        Ok([read(&self.cert)?, read(&self.key)?, client_ca.unwrap_or_default()])
    }

    fn configure(&self, [cert, key, ca_pem]: &PemContents) -> Result<LoadedTls, SettingsError> {
        let chain = certificates(&self.cert, cert)?;
        let client_ca = self.client_ca.as_ref().map(|path| client_verifier(path, ca_pem));
        let client_ca = client_ca.transpose()?;
        let clients = client_ca.clone().unwrap_or_else(WebPkiClientVerifier::no_client_auth);
        let key = PrivateKeyDer::from_pem_slice(key)
            .map_err(|_| unusable(&self.key, "it holds no PEM private key without a password"))?;
        let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()
            .and_then(|builder| {
                builder.with_client_cert_verifier(clients).with_single_cert(chain, key)
            });
        let mut config = config.map_err(|error| match error {
            RustlsError::InconsistentKeys(_) => {
                unusable(&self.key, "it is not the key of the first certificate")
            }
            _ => unusable(&self.cert, error),
        })?;
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        Ok(LoadedTls { acceptor: Arc::new(config).into(), client_ca })
    }
}

struct LoadedTls {
    acceptor: TlsAcceptor,
    client_ca: Option<ClientCaVerifier>,
}

fn certificates(path: &Path, pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, SettingsError> {
    let all = CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>().ok();
    all.filter(|all| !all.is_empty()).ok_or_else(|| unusable(path, "it holds no PEM certificate"))
}

/// The verifier of client certificates. It does not require a certificate, since the card is for
/// anyone and a call may have another credential.
fn client_verifier(path: &Path, pem: &[u8]) -> Result<ClientCaVerifier, SettingsError> {
    let mut roots = RootCertStore::empty();
    for certificate in certificates(path, pem)? {
        roots.add(certificate).map_err(|error| unusable(path, error))?;
    }
    let provider = aws_lc_rs::default_provider().into();
    let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider);
    verifier.allow_unauthenticated().build().map_err(|error| unusable(path, error))
}

fn unusable(path: &Path, reason: impl fmt::Display) -> SettingsError {
    SettingsError::Tls { path: path.to_owned(), reason: reason.to_string() }
}

/// Accepts TLS connections with the last certificate that loaded correctly.
pub(crate) struct TlsTerminator {
    files: Tls,
    loaded: PemContents,
    current: Mutex<LoadedTls>,
}

impl TlsTerminator {
    pub(crate) fn new(files: Tls) -> Result<Self, SettingsError> {
        let loaded = files.read()?;
        Ok(Self { current: Mutex::new(files.configure(&loaded)?), files, loaded })
    }

    pub(crate) fn client_ca(&self) -> Option<ClientCaVerifier> {
        self.current.lock().client_ca.clone()
    }

    pub(super) async fn accept(&self, mut stream: TcpStream) -> Option<TlsStream<TcpStream>> {
        let mut first = [0];
        stream.peek(&mut first).await.ok()?;
        if first != [HANDSHAKE_RECORD] {
            // The request is read first, since closing with unread bytes would reset the connection
            // and lose the reply.
            let _ = stream.read(&mut vec![0; 16 << 10]).await;
            let _ = stream.write_all(NOT_TLS.as_bytes()).await;
            return None;
        }
        let acceptor = self.current.lock().acceptor.clone();
        let accepted = acceptor.accept(stream).into_fallible().await;
        let log = |error: &std::io::Error| match error.get_ref().and_then(|it| it.downcast_ref()) {
            Some(RustlsError::InvalidCertificate(why)) => {
                tracing::info!("a client certificate was refused: {why}");
            }
            _ => tracing::debug!(%error, "a TLS handshake failed"),
        };
        let (error, mut stream) = match accepted {
            Ok(stream) => return Some(stream),
            Err(failed) => failed,
        };
        log(&error);
        // In TLS 1.3 the client is already sending its request, and a reset would keep it from
        // seeing the alert.
        let mut rest = (&mut stream).take(LINGER_BYTES);
        let _ =
            tokio::time::timeout(LINGER, tokio::io::copy(&mut rest, &mut tokio::io::sink())).await;
        None
    }

    /// Reloads the files whenever they change, and never returns.
    pub(super) async fn reload_on_change(&self, authenticator: &Authenticator) {
        let mut seen = Some(self.loaded.clone());
        loop {
            tokio::time::sleep(CHECK_PERIOD).await;
            let files = self.files.clone();
            let Ok(read) = tokio::task::spawn_blocking(move || files.read()).await else {
                continue;
            };
            if read.as_ref().ok() == seen.as_ref() {
                continue;
            }
            seen = read.as_ref().ok().cloned();
            match read.and_then(|contents| self.files.configure(&contents)) {
                Ok(configured) => {
                    authenticator.set_client_ca(configured.client_ca.clone());
                    *self.current.lock() = configured;
                    tracing::info!("the TLS certificate was reloaded");
                }
                Err(error) => tracing::warn!("the last TLS certificate stays in use: {error}"),
            }
        }
    }
}
