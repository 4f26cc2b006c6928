//! Holds the agents that are called, and the callers that sign in, to a tier.

use std::sync::Arc;

use duta_client::{AnsRequirement, AnsTier};
use duta_net::{Connector, ServerCheck};
use futures_util::future::BoxFuture;
use http::HeaderMap;
use rustls_pki_types::CertificateDer;
use webpki::EndEntityCert;

use super::{AnsError, AnsVerdict, Claim, Role, Staple, TransparencyLogs, VerdictCache, Verifier};
use crate::Dns;

/// A requirement, with the means to check it.
#[derive(Debug)]
pub struct AnsPolicy {
    tier: AnsTier,
    dns: Arc<Dns>,
    logs: TransparencyLogs,
    verdicts: VerdictCache,
}

/// One host that is held to a policy.
#[derive(Debug)]
struct HostCheck {
    host: String,
    policy: AnsPolicy,
    /// What asks the logs.
    connector: Connector,
}

/// Returns a connector like `connector` that sends `host` nothing until it has met `requirement`.
pub fn enforce_ans(
    connector: Connector,
    host: &str,
    requirement: &AnsRequirement,
) -> Result<Connector, String> {
    let policy = AnsPolicy::new(requirement)?;
    let connector = match requirement.dns {
        Some(_) => connector.resolving(policy.dns.clone()),
        None => connector,
    };
    let check = HostCheck {
        host: host.trim_end_matches('.').to_owned(),
        policy,
        connector: connector.clone(),
    };
    Ok(connector.checking(host, Arc::new(check)))
}

impl AnsPolicy {
    /// The error says what is wrong with `requirement`.
    pub fn new(
        AnsRequirement { tier, logs, dns, trust_anchor }: &AnsRequirement,
    ) -> Result<Self, String> {
        if *tier == AnsTier::Gold && logs.is_empty() {
            return Err("the gold tier of ANS needs a transparency log to trust".to_owned());
        }
        Ok(Self {
            tier: *tier,
            dns: Dns::new(*dns, trust_anchor.as_deref())?.into(),
            logs: TransparencyLogs::new(logs)?,
            verdicts: VerdictCache::default(),
        })
    }

    /// Checks a caller whose `chain` leads to a trusted CA, and whose request has these `headers`.
    pub async fn check_caller(
        &self,
        chain: &[CertificateDer<'static>],
        headers: &HeaderMap,
        connector: &Connector,
    ) -> Result<(), AnsError> {
        let host = chain.first().and_then(caller_host);
        let host =
            host.ok_or_else(|| AnsError::Refused("the certificate names no host".to_owned()))?;
        self.check(
            &Claim { host: &host, role: Role::Caller, chain, staple: Staple::of(headers)? },
            connector,
        )
        .await
    }

    async fn check(&self, claim: &Claim<'_>, connector: &Connector) -> Result<(), AnsError> {
        let verifier = Verifier { dns: &self.dns, logs: &self.logs.0, connector };
        let AnsVerdict { tier, shortfall } = self.verdicts.verify(verifier, claim).await?;
        let Some(shortfall) = shortfall.filter(|_| tier < self.tier) else { return Ok(()) };
        let why = format!(
            "it reaches only the {tier} tier of ANS, and {} is required: {shortfall}",
            self.tier
        );
        Err(match shortfall {
            AnsError::Unavailable(_) => AnsError::Unavailable(why),
            _ => AnsError::Unproven(why),
        })
    }
}

impl ServerCheck for HostCheck {
    fn check<'a>(
        &'a self,
        port: u16,
        chain: &'a [CertificateDer<'static>],
    ) -> BoxFuture<'a, Result<(), String>> {
        Box::pin(async move {
            let claim =
                Claim { host: &self.host, role: Role::Server { port }, chain, staple: None };
            self.policy.check(&claim, &self.connector).await.map_err(|why| why.to_string())
        })
    }
}

fn caller_host(certificate: &CertificateDer<'_>) -> Option<String> {
    let certificate = EndEntityCert::try_from(certificate).ok()?;
    duta_trust::certificate_host(certificate.valid_dns_names(), certificate.valid_uri_names())
}
