//! Finds a domain's A2A agents, and writes the DNS records that publish agents.
//!
//! Each [`DiscoveryMethod`] has a module of its own.
//! Every address that a record gives is untrusted, and must pass the address guard.

mod adp;
mod ai_catalog;
mod aid;
mod ans;
mod dan;
mod dane;
mod dns;
mod dns_aid;
mod domain;
mod fetch;
#[cfg(feature = "fuzz")]
mod fuzz;
mod results;
mod search;
mod txt;
mod zone;

pub use ans::{AnsError, AnsPolicy, AnsVerdict, TransparencyLogs, enforce_ans};
pub use dns::{Dns, Dnssec};
pub use domain::DnsDomain;
pub use fetch::card_digest;
#[cfg(feature = "fuzz")]
pub use fuzz::fuzz;
pub use results::{
    AnsStatus, DigestStatus, DiscoveredAgent, DiscoveryMethod, DiscoveryProblem, DiscoveryResults,
};
pub use search::DomainSearch;
pub use zone::{AnsRegistration, ZoneAgent, ans_zone, dan_zone, zone};
