//! Signing in with a client certificate: whom it names, and for how long.

use std::fmt::Debug;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use duta_engine::Caller;
use duta_engine::ext::CallerExt;
use duta_net::Connector;
use duta_trust::certificate_host;
use duta_types::aip;
use futures_util::future::BoxFuture;
use http::HeaderMap;
use parking_lot::Mutex;
use tokio_rustls::rustls::pki_types::{CertificateDer, UnixTime};
use tokio_rustls::rustls::server::danger::ClientCertVerifier;
use tokio_rustls::rustls::{CertificateError, Error};
use webpki::EndEntityCert;

use super::workloads::Workloads;
use super::{SignInError, SignInMethod, SignedIn, spiffe};

/// Checks a certificate against the CAs whose certificates sign callers in.
pub(crate) type ClientCaVerifier = Arc<dyn ClientCertVerifier>;

/// Stands for the issuer in the name of a caller that has no SPIFFE id.
const NO_TRUST_DOMAIN: &str = "x509";
/// The first second that a certificate cannot state.
const YEAR_10000: Duration = Duration::from_secs(253_402_300_800);

/// A further check of each request that a client certificate signs in, which may ask other servers.
pub trait CertificateCheck: Debug + Send + Sync {
    /// `chain` leads to a trusted CA, and starts with the caller's own certificate.
    fn check<'a>(
        &'a self,
        chain: &'a [CertificateDer<'static>],
        headers: &'a HeaderMap,
        connector: Connector,
    ) -> BoxFuture<'a, Result<(), duta_types::Error>>;
}

pub(super) struct ClientCertificates {
    pub(super) is_enabled: bool,
    pub(super) workloads: Arc<Workloads>,
}

impl ClientCertificates {
    pub(super) fn verify(
        &self,
        certificate: &ClientCertificate,
        client_ca: Option<ClientCaVerifier>,
    ) -> Result<SignedIn, SignInError> {
        let expires = client_ca.and_then(|client_ca| certificate.expiry(&client_ca));
        let why = match (expires, certificate.name()) {
            (None, _) => "the client certificate's CA is no longer trusted",
            (Some(expires), _) if expires <= SystemTime::now() => {
                "the client certificate has expired"
            }
            (_, None) => {
                "the client certificate needs one SPIFFE id, or else a DNS name or an acps:// name"
            }
            (_, Some((issuer, name))) => {
                let caller = Caller::issued(issuer, name, self.workloads.scopes(name));
                return Ok(SignedIn { caller, expires });
            }
        };
        Err(SignInError::Invalid(why))
    }
}

impl SignInMethod for ClientCertificates {
    fn is_enabled(&self) -> bool {
        self.is_enabled
    }

    fn hint(&self) -> String {
        "a client certificate".to_owned()
    }

    fn still_accepts(&self, caller: &Caller) -> bool {
        caller.name().split_once('#').is_some_and(|(issuer, subject)| {
            (issuer == NO_TRUST_DOMAIN || spiffe::trust_domain(issuer).is_some())
                && self.workloads.still_grants(subject, caller)
        })
    }
}

/// The chain of a client that has proved, in the handshake, that it holds the key.
pub(crate) struct ClientCertificate {
    pub(crate) chain: Vec<CertificateDer<'static>>,
    name: Option<String>,
    /// The code of the AIP agent that it names.
    pub(crate) agent_code: Option<String>,
    /// The last check, and the expiry that it found. A connection can outlast both the chain and the
    /// trust in its CA.
    checked: Mutex<Option<(ClientCaVerifier, Option<SystemTime>)>>,
}

impl ClientCertificate {
    pub(crate) fn new(chain: &[CertificateDer<'static>]) -> Self {
        let own = chain.first().and_then(|der| EndEntityCert::try_from(der).ok());
        let code = own.as_ref().and_then(|own| own.valid_uri_names().find_map(aip::agent_code));
        let agent_code = code.map(str::to_owned);
        let name = own.as_ref().and_then(|own| name(own, code));
        Self { chain: chain.to_vec(), name, agent_code, checked: Mutex::default() }
    }

    /// Its issuer and subject, as a caller's name has them.
    fn name(&self) -> Option<(&str, &str)> {
        let name = self.name.as_deref()?;
        Some((spiffe::trust_domain(name).unwrap_or(NO_TRUST_DOMAIN), name))
    }

    /// When the first certificate of the chain expires. `None` if `client_ca` refuses the chain.
    fn expiry(&self, client_ca: &ClientCaVerifier) -> Option<SystemTime> {
        let mut checked = self.checked.lock();
        checked.take_if(|(by, _)| !Arc::ptr_eq(by, client_ca));
        checked.get_or_insert_with(|| (Arc::clone(client_ca), self.check(client_ca))).1
    }

    /// The verifier reports a date only for a certificate that has expired, so it is asked about the
    /// far future, and then about each date that it reports.
    fn check(&self, client_ca: &ClientCaVerifier) -> Option<SystemTime> {
        let (own, intermediates) = self.chain.split_first()?;
        let mut at = UnixTime::since_unix_epoch(YEAR_10000);
        loop {
            match client_ca.verify_client_cert(own, intermediates, at) {
                Ok(_) => return UNIX_EPOCH.checked_add(Duration::from_secs(at.as_secs())),
                Err(Error::InvalidCertificate(CertificateError::ExpiredContext {
                    not_after,
                    ..
                })) if not_after < at => at = not_after,
                Err(_) => return None,
            }
        }
    }
}

/// An X.509-SVID has exactly one URI. A common name is free text, and names nobody (RFC 9525 §2).
fn name(certificate: &EndEntityCert<'_>, agent_code: Option<&str>) -> Option<String> {
    let uris: Vec<_> = certificate.valid_uri_names().collect();
    match uris[..] {
        [id] if spiffe::trust_domain(id).is_some() => Some(id.to_owned()),
        _ if uris.iter().any(|uri| uri.starts_with("spiffe:")) => None,
        _ => certificate_host(certificate.valid_dns_names(), uris)
            .or(agent_code.map(|code| format!("acps://{code}"))),
    }
}
