//! Finds a domain's A2A agents, and writes the DNS records that publish agents.
//!
//! There are three methods: the well-known card, DNS-AID (draft-mozleywilliams-dnsop-dnsaid-02) and
//! AID 2. Every address that a record gives is untrusted, and must pass the address guard.

mod aid;
mod dns;
mod dns_aid;
mod domain;
mod fetch;
#[cfg(feature = "fuzz")]
mod fuzz;
mod results;
mod search;
mod zone;

pub use dns::{Dns, Dnssec};
pub use domain::DnsDomain;
pub use fetch::card_digest;
#[cfg(feature = "fuzz")]
pub use fuzz::fuzz;
pub use results::{
    DigestStatus, DiscoveredAgent, DiscoveryMethod, DiscoveryProblem, DiscoveryResults,
};
pub use search::DomainSearch;
pub use zone::{ZoneAgent, zone};
