//! What a connection trusts, and what it presents.

use std::sync::Arc;

use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::client::danger::{
    HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier,
};
use tokio_rustls::rustls::crypto::{WebPkiSupportedAlgorithms, aws_lc_rs};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use tokio_rustls::rustls::sign::{CertifiedKey, SingleCertAndKey};
use tokio_rustls::rustls::{
    ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum TlsMode {
    /// Plain HTTP, which must work on a machine that has no CA certificates.
    Unused,
    Verified,
    Unverified,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct TlsSettings {
    /// Trusted beside the system's own.
    pub(crate) authorities: Vec<CertificateDer<'static>>,
    pub(crate) identity: Option<Arc<CertifiedKey>>,
}

/// The certificates in `pem`, unless it has none or a malformed one.
pub(crate) fn certificates(pem: &[u8]) -> Option<Vec<CertificateDer<'static>>> {
    let all: Vec<_> = CertificateDer::pem_slice_iter(pem).collect::<Result<_, _>>().ok()?;
    (!all.is_empty()).then_some(all)
}

/// The certificate chain in `pem` with its last key, if it has both and they match.
pub(crate) fn identity(pem: &[u8]) -> Option<Arc<CertifiedKey>> {
    let (chain, key) = (certificates(pem)?, PrivateKeyDer::pem_slice_iter(pem).last()?.ok()?);
    CertifiedKey::from_der(chain, key, &aws_lc_rs::default_provider()).ok().map(Arc::new)
}

impl TlsSettings {
    /// A connector that offers the application `protocol`.
    pub(crate) fn connector(&self, mode: TlsMode, protocol: &str) -> Result<TlsConnector, Error> {
        let provider = Arc::new(aws_lc_rs::default_provider());
        let builder = ClientConfig::builder_with_provider(Arc::clone(&provider))
            .with_safe_default_protocol_versions()?;
        let builder = match mode {
            TlsMode::Unused => builder.with_root_certificates(RootCertStore::empty()),
            TlsMode::Verified => {
                let added = self.authorities.iter().cloned();
                let system =
                    rustls_platform_verifier::Verifier::new_with_extra_roots(added, provider)?;
                builder.dangerous().with_custom_certificate_verifier(Arc::new(system))
            }
            TlsMode::Unverified => {
                let any = AnyCertificate(provider.signature_verification_algorithms);
                builder.dangerous().with_custom_certificate_verifier(Arc::new(any))
            }
        };
        let mut config = match self.identity.clone() {
            Some(key) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(key))),
            None => builder.with_no_client_auth(),
        };
        config.alpn_protocols = vec![protocol.into()];
        Ok(Arc::new(config).into())
    }
}

/// Accepts a certificate whoever signed it, and whatever its name.
#[derive(Debug)]
struct AnyCertificate(WebPkiSupportedAlgorithms);

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        Ok(ServerCertVerified::assertion())
    }

    // A certificate that is made for a trial is often of version 1, which could not even be read.
    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
