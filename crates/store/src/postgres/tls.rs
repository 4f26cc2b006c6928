//! TLS to the database, with the meanings that libpq gives to `sslmode`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, WebPkiSupportedAlgorithms, aws_lc_rs};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
};
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_rustls::rustls;

#[derive(Clone, Default)]
pub(super) struct TlsOptions {
    pub(super) check: CertificateCheck,
    pub(super) roots: Option<PathBuf>,
    pub(super) certificate: Option<PathBuf>,
    pub(super) key: Option<PathBuf>,
}

/// What is checked of the server's certificate. With `roots`, the issuer always is.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum CertificateCheck {
    #[default]
    Nothing,
    Issuer,
    IssuerAndName,
}

impl TlsOptions {
    pub(super) fn connector(&self) -> Result<MakeRustlsConnect, String> {
        let provider = Arc::new(aws_lc_rs::default_provider());
        let issuers = match self.check == CertificateCheck::Nothing && self.roots.is_none() {
            true => None,
            false => {
                let roots = Arc::new(self.roots()?);
                let verifier = WebPkiServerVerifier::builder_with_provider(roots, provider.clone());
                Some(verifier.build().map_err(|error| format!("sslrootcert: {error}"))?)
            }
        };
        let algorithms = provider.signature_verification_algorithms;
        let verifier = Arc::new(CertificateVerifier { issuers, check: self.check, algorithms });
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(|error| error.to_string())?
            .dangerous()
            .with_custom_certificate_verifier(verifier);
        let mut config = match (&self.certificate, &self.key) {
            (None, None) => builder.with_no_client_auth(),
            (Some(chain), Some(key)) => {
                let key = PrivateKeyDer::from_pem_slice(&pem(key)?)
                    .map_err(|why| unreadable(key, why))?;
                let config = builder.with_client_auth_cert(certificates(chain)?, key);
                config.map_err(|error| format!("sslcert and sslkey: {error}"))?
            }
            _ => return Err("sslcert and sslkey go together".to_owned()),
        };
        // `sslnegotiation=direct` is refused without it.
        config.alpn_protocols = vec![b"postgresql".to_vec()];
        Ok(MakeRustlsConnect::new(config))
    }

    fn roots(&self) -> Result<RootCertStore, String> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(match &self.roots {
            Some(path) => certificates(path)?,
            // Anyone can get a certificate from the system's issuers, under a name of their own.
            None if self.check == CertificateCheck::Issuer => {
                return Err("verify-ca needs sslrootcert".into());
            }
            None => rustls_native_certs::load_native_certs().certs,
        });
        Ok(roots)
    }
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    let all: Result<_, _> = CertificateDer::pem_slice_iter(&pem(path)?).collect();
    all.map_err(|why| unreadable(path, why))
}

fn pem(path: &Path) -> Result<Vec<u8>, String> {
    duta_trust::text_file::read_pem(path).map_err(|why| unreadable(path, why))
}

fn unreadable(path: &Path, why: impl std::fmt::Display) -> String {
    format!("cannot read {}: {why}", path.display())
}

#[derive(Debug)]
struct CertificateVerifier {
    issuers: Option<Arc<WebPkiServerVerifier>>,
    check: CertificateCheck,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for CertificateVerifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(issuers) = &self.issuers else { return Ok(ServerCertVerified::assertion()) };
        match issuers.verify_server_cert(certificate, intermediates, name, ocsp, now) {
            // The name is looked at last, so the chain has passed.
            Err(Error::InvalidCertificate(
                CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. },
            )) if self.check != CertificateCheck::IssuerAndName => {
                Ok(ServerCertVerified::assertion())
            }
            result => result,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
