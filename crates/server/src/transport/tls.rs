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
use tokio_rustls::rustls::{Error as RustlsError, ServerConfig};
use tokio_rustls::server::TlsStream;

use crate::SettingsError;

/// Polled, since renewals and Kubernetes swap links and folders, which watching a file misses.
const CHECK_PERIOD: Duration = Duration::from_secs(1);
const HANDSHAKE_RECORD: u8 = 22;
const NOT_TLS: &str = "HTTP/1.1 400 Bad Request\r\nconnection: close\r\ncontent-type: text/plain\r\n\r\n\
                       This port speaks TLS: use https.\n";

/// The PEM files of a server's certificate chain and private key.
#[derive(Clone, Debug)]
pub struct Tls {
    cert: PathBuf,
    key: PathBuf,
}

type Contents = [Vec<u8>; 2];

impl Tls {
    /// The chain in `cert`, the server's own certificate first, and its key in `key`.
    pub fn from_files(cert: impl Into<PathBuf>, key: impl Into<PathBuf>) -> Self {
        Self { cert: cert.into(), key: key.into() }
    }

    fn read(&self) -> Result<Contents, SettingsError> {
        let read = |path| std::fs::read(path).map_err(|error| unusable(path, error));
        Ok([read(&self.cert)?, read(&self.key)?])
    }

    fn configure(&self, [cert, key]: &Contents) -> Result<TlsAcceptor, SettingsError> {
        let chain = CertificateDer::pem_slice_iter(cert).collect::<Result<Vec<_>, _>>().ok();
        let chain = chain.filter(|chain| !chain.is_empty());
        let chain = chain.ok_or_else(|| unusable(&self.cert, "it holds no PEM certificate"))?;
        let key = PrivateKeyDer::from_pem_slice(key)
            .map_err(|_| unusable(&self.key, "it holds no PEM private key without a password"))?;
        let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key));
        let mut config = config.map_err(|error| match error {
            RustlsError::InconsistentKeys(_) => {
                unusable(&self.key, "it is not the key of the first certificate")
            }
            _ => unusable(&self.cert, error),
        })?;
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        Ok(Arc::new(config).into())
    }
}

fn unusable(path: &Path, reason: impl fmt::Display) -> SettingsError {
    SettingsError::Tls { path: path.to_owned(), reason: reason.to_string() }
}

/// Shakes hands with the last good certificate.
pub(crate) struct Terminator {
    files: Tls,
    loaded: Contents,
    acceptor: Mutex<TlsAcceptor>,
}

impl Terminator {
    pub(crate) fn new(files: Tls) -> Result<Self, SettingsError> {
        let loaded = files.read()?;
        Ok(Self { acceptor: Mutex::new(files.configure(&loaded)?), files, loaded })
    }

    pub(super) async fn accept(&self, mut stream: TcpStream) -> Option<TlsStream<TcpStream>> {
        let mut first = [0];
        stream.peek(&mut first).await.ok()?;
        if first != [HANDSHAKE_RECORD] {
            // Read first: closing with unread bytes would reset the connection, and lose the reply.
            let _ = stream.read(&mut vec![0; 16 << 10]).await;
            let _ = stream.write_all(NOT_TLS.as_bytes()).await;
            return None;
        }
        let acceptor = self.acceptor.lock().clone();
        let accepted = acceptor.accept(stream).await;
        accepted.inspect_err(|error| tracing::debug!(%error, "a TLS handshake failed")).ok()
    }

    /// Never resolves.
    pub(super) async fn keep_current(&self) {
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
                Ok(acceptor) => {
                    *self.acceptor.lock() = acceptor;
                    tracing::info!("the TLS certificate was reloaded");
                }
                Err(error) => tracing::warn!("the last TLS certificate stays in use: {error}"),
            }
        }
    }
}
