//! The flags by which a contact is held to a tier of ANS.

use std::net::SocketAddr;
use std::path::PathBuf;

use duta_client::{AnsRequirement, AnsTier};

use super::failure::{ClientFailure, usage};

#[derive(clap::Args)]
pub(super) struct AnsFlags {
    /// Hold each call of the contact to this tier of ANS: bronze, silver or gold
    #[arg(long, value_name = "TIER")]
    pub(super) ans_tier: Option<AnsTier>,
    /// Trust the transparency log of ANS at this URL; repeatable
    #[arg(long, value_name = "URL")]
    pub(super) ans_log: Vec<String>,
    /// Validate DNSSEC from the DNSKEY records in this file, which must be all of one zone's [default: the root's]
    #[arg(long, value_name = "FILE")]
    trust_anchor: Option<PathBuf>,
}

impl AnsFlags {
    pub(super) fn trust_anchor(&self) -> Result<Option<String>, ClientFailure> {
        self.trust_anchor.as_deref().map(duta_config::read::read_text).transpose().map_err(usage)
    }

    /// What a contact is to be held to, by asking the server `dns`.
    pub(super) fn requirement(
        &self,
        dns: Option<SocketAddr>,
    ) -> Result<Option<AnsRequirement>, ClientFailure> {
        let (logs, trust_anchor) = (self.ans_log.clone(), self.trust_anchor()?);
        Ok(self.ans_tier.map(|tier| AnsRequirement { tier, logs, dns, trust_anchor }))
    }
}
