//! Matches a certificate against the data of a TLSA record (RFC 6698), and learns which one a server has.

use std::fmt;
use std::sync::{Arc, OnceLock};

use duta_net::{Connector, Request, ServerCheck, UrlSource};
use futures_util::future::BoxFuture;
use http::HeaderMap;
use rustls_pki_types::{CertificateDer, UnixTime};
use sha2::{Digest, Sha256, Sha512};
use url::Url;
use webpki::{EndEntityCert, KeyUsage, anchor_from_trusted_cert};

use crate::fetch::TIMEOUT;

/// The selectors.
pub(crate) const WHOLE_CERTIFICATE: u8 = 0;
pub(crate) const PUBLIC_KEY: u8 = 1;

/// What a record says of a certificate.
#[derive(Debug)]
pub(crate) struct CertificateData {
    pub(crate) usage: u8,
    pub(crate) selector: u8,
    pub(crate) matching: u8,
    pub(crate) data: Vec<u8>,
}

impl CertificateData {
    /// The SHA-256 of the part of a server's own `certificate` that `selector` names.
    pub(crate) fn of(certificate: &CertificateDer<'_>, selector: u8) -> Result<Self, String> {
        let mut own = Self { usage: 3, selector, matching: 1, data: Vec::new() };
        own.data = own.digest(certificate).ok_or("the certificate cannot be read")?;
        Ok(own)
    }

    /// Whether its three numbers are ones that RFC 6698 defines.
    pub(crate) fn is_usable(&self) -> bool {
        self.usage <= 3 && self.selector <= 1 && self.matching <= 2 && !self.data.is_empty()
    }

    /// Whether it may name a root of the system's, which a server need not send.
    pub(crate) fn may_name_unsent_root(&self) -> bool {
        self.usage == 0
    }

    /// Whether it names the first certificate of `chain`, or a CA there that has issued that.
    pub(crate) fn matches(&self, chain: &[CertificateDer<'_>]) -> bool {
        let Some((own, others)) = chain.split_first() else { return false };
        let is_named = |it: &CertificateDer<'_>| self.digest(it).as_ref() == Some(&self.data);
        match self.usage {
            1 | 3 => is_named(own),
            // Anyone can add a CA's certificate to a chain, so it must have signed the rest.
            0 | 2 => others.iter().any(|ca| is_named(ca) && leads_to(own, others, ca)),
            _ => false,
        }
    }

    fn digest(&self, certificate: &CertificateDer<'_>) -> Option<Vec<u8>> {
        let selected = match self.selector {
            WHOLE_CERTIFICATE => certificate.to_vec(),
            PUBLIC_KEY => {
                EndEntityCert::try_from(certificate).ok()?.subject_public_key_info().to_vec()
            }
            _ => return None,
        };
        match self.matching {
            0 => Some(selected),
            1 => Some(Sha256::digest(selected).to_vec()),
            2 => Some(Sha512::digest(selected).to_vec()),
            _ => None,
        }
    }
}

/// As a zone file has it.
impl fmt::Display for CertificateData {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {} {}", self.usage, self.selector, self.matching, hex::encode(&self.data))
    }
}

fn leads_to(
    own: &CertificateDer<'_>,
    others: &[CertificateDer<'_>],
    ca: &CertificateDer<'_>,
) -> bool {
    let (Ok(own), Ok(anchor)) = (EndEntityCert::try_from(own), anchor_from_trusted_cert(ca)) else {
        return false;
    };
    let (anchors, algorithms) = ([anchor], webpki::ALL_VERIFICATION_ALGS);
    [KeyUsage::server_auth(), KeyUsage::client_auth()].into_iter().any(|usage| {
        own.verify_for_usage(algorithms, &anchors, others, UnixTime::now(), usage, None, None)
            .is_ok()
    })
}

/// What a server has shown on one connection.
pub(crate) struct Presented {
    pub(crate) chain: Vec<CertificateDer<'static>>,
    /// Those of its reply, whatever the status of that was.
    pub(crate) headers: HeaderMap,
}

#[derive(Debug, Default)]
struct ChainRecorder(OnceLock<Vec<CertificateDer<'static>>>);

impl ServerCheck for ChainRecorder {
    fn check<'a>(
        &'a self,
        _: u16,
        chain: &'a [CertificateDer<'static>],
    ) -> BoxFuture<'a, Result<(), String>> {
        self.0.get_or_init(|| chain.to_vec());
        Box::pin(async { Ok(()) })
    }
}

impl Presented {
    /// Asks for `url` on a new connection.
    pub(crate) async fn at(
        connector: &Connector,
        url: &Url,
        url_source: UrlSource,
    ) -> Result<Self, String> {
        let recorder = Arc::new(ChainRecorder::default());
        let connector =
            connector.clone().checking(url.host_str().unwrap_or_default(), recorder.clone());
        let reply = connector.send(Request::get(url.clone()).timeout(TIMEOUT), url_source).await;
        let headers = reply.map_err(|why| why.to_string())?.headers().clone();
        Ok(Self { chain: recorder.0.get().ok_or("it showed no certificate")?.clone(), headers })
    }
}

#[cfg(test)]
mod tests {
    use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

    use super::*;

    fn chain(name: &str) -> [CertificateDer<'static>; 2] {
        let mut ca = CertificateParams::default();
        ca.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        ca.distinguished_name.push(DnType::CommonName, name);
        let ca = CertifiedIssuer::self_signed(ca, KeyPair::generate().unwrap()).unwrap();
        let own = CertificateParams::new(["a.test".to_owned()]).unwrap();
        [own.signed_by(&KeyPair::generate().unwrap(), &ca).unwrap().into(), ca.der().clone()]
    }

    #[test]
    fn a_record_of_a_ca_matches_only_a_certificate_which_that_ca_has_issued() {
        let ([own, ca], [foreign, _]) = (chain("ours"), chain("theirs"));
        for selector in [WHOLE_CERTIFICATE, PUBLIC_KEY] {
            let record =
                CertificateData { usage: 2, ..CertificateData::of(&ca, selector).unwrap() };
            assert!(record.matches(&[own.clone(), ca.clone()]));
            assert!(!record.matches(&[foreign.clone(), ca.clone()]));
            let record = CertificateData::of(&own, selector).unwrap();
            assert!(record.matches(std::slice::from_ref(&own)));
            assert!(!record.matches(&[foreign.clone(), own.clone()]));
        }
    }
}
