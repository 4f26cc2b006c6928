//! Finds a domain's A2A agents, and writes the DNS records that publish some.
//!
//! There are three ways: the well-known card, DNS-AID (draft-mozleywilliams-dnsop-dnsaid-02) and
//! AID 2. Every address that a record gives is a supplied one, and meets the address guard.

mod aid;
mod dns;
mod dns_aid;
mod found;
#[cfg(feature = "fuzz")]
mod fuzz;
mod search;
mod zone;

pub use dns::{Dns, Dnssec};
pub use found::{Agent, Digest, Findings, Method, Problem};
#[cfg(feature = "fuzz")]
pub use fuzz::fuzz;
pub use search::{Domain, Search, card_digest};
pub use zone::{Published, zone};
