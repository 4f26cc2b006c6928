//! The `ans` tables, of an upstream and of `[auth]`.

use std::net::SocketAddr;

use duta_client::{AnsRequirement, AnsTier};
use duta_discovery::{AnsError, AnsPolicy};
use duta_net::Connector;
use duta_server::CertificateCheck;
use duta_types::{Error, ErrorKind};
use futures_util::future::BoxFuture;
use http::HeaderMap;
use rustls_pki_types::CertificateDer;
use schemars::JsonSchema;
use serde::Deserialize;

use super::values::Parsed;

/// What a certificate must show in the Agent Name Service.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct AnsTable {
    /// The least tier: "bronze", "silver" or "gold".
    #[schemars(with = "String")]
    tier: Parsed<AnsTier>,
    /// The URLs of the transparency logs that count.
    #[serde(default)]
    logs: Vec<String>,
    /// The address and port of the DNS server to ask. By default the system's.
    #[schemars(with = "Option<String>")]
    dns: Option<Parsed<SocketAddr>>,
    /// The DNSKEY records to trust in place of the root's, usually as "${file:PATH}".
    trust_anchor: Option<String>,
}

/// Holds each client certificate to a policy.
#[derive(Debug)]
pub(super) struct CallerVerifier(pub(super) AnsPolicy);

impl AnsTable {
    pub(crate) fn requirement(&self) -> AnsRequirement {
        let Self { tier: Parsed(tier), logs, dns, trust_anchor } = self.clone();
        AnsRequirement { tier, logs, dns: dns.map(|it| it.0), trust_anchor }
    }
}

impl CertificateCheck for CallerVerifier {
    fn check<'a>(
        &'a self,
        chain: &'a [CertificateDer<'static>],
        headers: &'a HeaderMap,
        connector: Connector,
    ) -> BoxFuture<'a, Result<(), Error>> {
        Box::pin(async move {
            self.0.check_caller(chain, headers, &connector).await.map_err(|error| match error {
                // The cause has addresses that only the operator should see.
                AnsError::Unavailable(why) => {
                    tracing::warn!("a caller could not be verified: {why:?}");
                    Error::new(
                        ErrorKind::Unavailable,
                        "the certificate cannot be verified by ANS at present",
                    )
                }
                why => Error::new(
                    ErrorKind::Unauthenticated,
                    format!("the certificate is refused: {why}"),
                ),
            })
        })
    }
}
