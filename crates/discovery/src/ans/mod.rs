//! The Agent Name Service: verifies an agent's certificate, or a caller's, to one of three tiers.
//!
//! Bronze is the chain to a trusted CA, which TLS has checked before anything here runs. Silver adds
//! a TLSA record under DNSSEC, and Gold a transparency log that the user has named.

pub(crate) mod badge;
mod enforce;
pub(crate) mod log;
mod search;
pub(crate) mod staple;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use duta_client::AnsTier;
use duta_net::Connector;
use parking_lot::Mutex;
use rustls_pki_types::CertificateDer;
use sha2::{Digest, Sha256};
use tokio::sync::OnceCell;

use crate::dane::CertificateData;
use crate::dns::DnsFailure;
use crate::{Dns, Dnssec};
pub use enforce::{AnsPolicy, enforce_ans};
use log::TransparencyLog;
pub use log::TransparencyLogs;
use staple::Staple;

pub(crate) const LABEL: &str = "_ans";
pub(crate) const BADGE_LABEL: &str = "_ans-badge";
/// How long a verdict is used again: if every check could be made, and if not.
const VERDICT_LIFETIME: Duration = Duration::from_secs(60);
const OUTAGE_LIFETIME: Duration = Duration::from_secs(5);
const MAX_VERDICTS: usize = 4096;

/// Why a check has not passed.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum AnsError {
    /// DNS or a trusted log contradicts the certificate, or says that it is revoked. No tier holds.
    #[error("{0}")]
    Refused(String),
    /// There is nothing to check it against.
    #[error("{0}")]
    Unproven(String),
    /// A server that the check needs has not answered.
    #[error("{0}")]
    Unavailable(String),
}

/// The highest tier that a certificate has reached.
#[derive(Clone, Debug)]
pub struct AnsVerdict {
    /// That tier.
    pub tier: AnsTier,
    /// Why it has not reached the next.
    pub shortfall: Option<AnsError>,
}

/// A certificate that TLS has accepted, and what it is to be verified as.
struct Claim<'a> {
    host: &'a str,
    role: Role,
    /// Its own certificate comes first.
    chain: &'a [CertificateDer<'static>],
    staple: Option<Staple>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Role {
    Server { port: u16 },
    Caller,
}

type Fingerprint = [u8; 32];
type VerdictKey = (String, Role, Fingerprint, Option<Staple>);
type VerdictSlot = Arc<OnceCell<(Instant, Result<AnsVerdict, AnsError>)>>;

/// Remembers its verdicts for a short while, and makes one check for all who ask at once.
#[derive(Debug, Default)]
struct VerdictCache(Mutex<HashMap<VerdictKey, VerdictSlot>>);

/// What a check asks.
#[derive(Clone, Copy)]
struct Verifier<'a> {
    dns: &'a Dns,
    logs: &'a [TransparencyLog],
    connector: &'a Connector,
}

impl Claim<'_> {
    fn fingerprint(&self) -> Fingerprint {
        Sha256::digest(&self.chain[0]).into()
    }
}

impl Verifier<'_> {
    /// The error is always a refusal.
    async fn verify(self, claim: &Claim<'_>) -> Result<AnsVerdict, AnsError> {
        Ok(match tokio::join!(self.check_dane(claim), self.check_log(claim)) {
            (_, Err(refusal @ AnsError::Refused(_))) | (Err(refusal @ AnsError::Refused(_)), _) => {
                return Err(refusal);
            }
            (Err(why), _) => AnsVerdict { tier: AnsTier::Bronze, shortfall: Some(why) },
            (Ok(()), Err(why)) => AnsVerdict { tier: AnsTier::Silver, shortfall: Some(why) },
            (Ok(()), Ok(())) => AnsVerdict { tier: AnsTier::Gold, shortfall: None },
        })
    }

    async fn check_dane(self, claim: &Claim<'_>) -> Result<(), AnsError> {
        let name = match claim.role {
            Role::Server { port } => format!("_{port}._tcp.{}", claim.host),
            Role::Caller => format!("_ans-identity._tls.{}", claim.host),
        };
        let answer = self.dns.tlsa_records(&name).await;
        let mut answer = answer.map_err(|why| match why {
            // It may be a record of another certificate, with its signature removed (RFC 6698 §4.1).
            DnsFailure::Bogus { .. } => AnsError::Refused(format!("{name}: {why}")),
            DnsFailure::NoAnswer(_) => AnsError::Unavailable(format!("{name}: {why}")),
        })?;
        answer.records.retain(|record| record.is_usable());
        if answer.records.is_empty() {
            Err(AnsError::Unproven(format!("{name} has no usable TLSA record")))
        } else if answer.dnssec != Dnssec::Secure {
            Err(AnsError::Unproven(format!("the TLSA record of {name} is not validated by DNSSEC")))
        } else if answer.records.iter().any(|record| record.matches(claim.chain)) {
            Ok(())
        } else if answer.records.iter().any(CertificateData::may_name_unsent_root) {
            let why = "names a CA whose certificate was not sent with the chain";
            Err(AnsError::Unproven(format!("the TLSA record of {name} {why}")))
        } else {
            let why = "is of another certificate than those that were sent";
            Err(AnsError::Refused(format!("the TLSA record of {name} {why}")))
        }
    }

    /// A staple that is out of date, or of another log, leaves the question to the badge.
    async fn check_log(self, claim: &Claim<'_>) -> Result<(), AnsError> {
        if self.logs.is_empty() {
            return Err(AnsError::Unproven("no transparency log is trusted".to_owned()));
        }
        if let Some(staple) = &claim.staple {
            for log in self.logs {
                let Ok(keys) = log.keys(self.connector).await else { continue };
                if let Some(entry) = staple.verify(&keys, duta_types::Timestamp::now())? {
                    return log::judge(&[entry], claim);
                }
            }
        }
        self.check_badges(claim).await
    }
}

impl VerdictCache {
    async fn verify(
        &self,
        verifier: Verifier<'_>,
        claim: &Claim<'_>,
    ) -> Result<AnsVerdict, AnsError> {
        let key = (claim.host.to_owned(), claim.role, claim.fingerprint(), claim.staple.clone());
        let slot = self.slot(key);
        let verify = async || {
            let verdict = verifier.verify(claim).await;
            let is_outage = verdict
                .as_ref()
                .is_ok_and(|it| matches!(it.shortfall, Some(AnsError::Unavailable(_))));
            (Instant::now() + if is_outage { OUTAGE_LIFETIME } else { VERDICT_LIFETIME }, verdict)
        };
        slot.get_or_init(verify).await.1.clone()
    }

    fn slot(&self, key: VerdictKey) -> VerdictSlot {
        let mut slots = self.0.lock();
        if slots.len() >= MAX_VERDICTS {
            slots.clear();
        }
        let slot = slots.entry(key).or_default();
        if slot.get().is_some_and(|(expiry, _)| *expiry <= Instant::now()) {
            *slot = VerdictSlot::default();
        }
        Arc::clone(slot)
    }
}
