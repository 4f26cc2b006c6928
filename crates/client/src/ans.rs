//! What a user asks of an agent or a caller in the Agent Name Service. The checks themselves need a
//! DNS resolver, and so are in `duta-discovery`.

use std::fmt;
use std::net::SocketAddr;
use std::str::FromStr;

use duta_net::Connector;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::ClientBuilder;

/// How much has been verified. Each tier includes those before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum AnsTier {
    /// The certificate leads to a trusted CA.
    #[default]
    Bronze,
    /// A TLSA record under DNSSEC names that certificate.
    Silver,
    /// A trusted transparency log has it, and the agent is in good standing there.
    Gold,
}

/// The least tier, and whom to ask. A contact stores this, so a change here changes that format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct AnsRequirement {
    /// The least tier.
    pub tier: AnsTier,
    /// The URLs of the transparency logs that count.
    pub logs: Vec<String>,
    /// The DNS server to ask, in place of the system's.
    pub dns: Option<SocketAddr>,
    /// The DNSKEY records to trust in place of the root's.
    pub trust_anchor: Option<String>,
}

/// Returns a connector like the given one that holds a host to a requirement.
pub type AnsEnforcer = fn(Connector, &str, &AnsRequirement) -> Result<Connector, String>;

impl ClientBuilder {
    /// `connector`, with the agent's host held to `requirement`.
    pub(crate) async fn with_ans(
        &self,
        connector: Connector,
        requirement: &AnsRequirement,
    ) -> Result<Connector, String> {
        let address = self.address().await.map_err(|why| why.to_string())?;
        let url = Url::parse(&address).ok();
        match (self.ans_enforcer, url.as_ref().and_then(Url::domain)) {
            (None, _) => Err("the agent must be verified by ANS, which only the `duta` command and `duta.toml` can do".to_owned()),
            _ if self.insecure => Err("the agent must be verified by ANS, so --insecure cannot be used".to_owned()),
            (_, None) => Err("ANS verifies a host's name, and the agent's address has none".to_owned()),
            (Some(enforce), Some(host)) => enforce(connector, host, requirement),
        }
    }
}

impl fmt::Display for AnsTier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["bronze", "silver", "gold"][*self as usize])
    }
}

impl FromStr for AnsTier {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut all = [Self::Bronze, Self::Silver, Self::Gold].into_iter();
        all.find(|tier| text.eq_ignore_ascii_case(&tier.to_string()))
            .ok_or("write bronze, silver or gold")
    }
}
