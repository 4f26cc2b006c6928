//! The results of a search. Their texts quote records and cards, so escape them before output.

use duta_client::Inspection;
use duta_trust::endpoint_proof::EndpointProof;
use url::Url;

use crate::{AnsVerdict, Dnssec};

/// The agents of a domain, and the problems with its records.
#[derive(Debug, Default)]
pub struct DiscoveryResults {
    /// An agent that is published in several ways is here once for each.
    pub agents: Vec<DiscoveredAgent>,
    /// A record that fails a check is listed here, and gives no agent.
    pub problems: Vec<DiscoveryProblem>,
}

/// An agent, as found by one method.
#[derive(Debug)]
pub struct DiscoveredAgent {
    /// How it was found.
    pub method: DiscoveryMethod,
    /// The name of its record, or the URL that stood in for one.
    pub record: String,
    /// Where its card is.
    pub card_url: Url,
    /// The DNSSEC status of the records that led to the agent, or `None` if DNS was not used.
    pub dnssec: Option<Dnssec>,
    /// Whether its record pins the card.
    pub digest: DigestStatus,
    /// What its endpoint proved, if its record names a key.
    pub key_proof: Option<EndpointProof>,
    /// Whether its record has certificate data, which its endpoint has matched.
    pub has_named_certificate: bool,
    /// How its card's server stands in ANS.
    pub ans: AnsStatus,
    /// The card, or `None` if it could not be read. A problem then says why.
    pub card: Option<Inspection>,
}

/// A way to find an agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DiscoveryMethod {
    /// The card at the domain itself.
    WellKnown,
    /// An SVCB record.
    DnsAid,
    /// The TXT record at `_agent`, or the document that stands in for it.
    Aid,
    /// An entry of the domain's AI Catalog.
    AiCatalog,
    /// An AIDISCA record.
    Dan,
    /// The TXT record at `_ans`.
    Ans,
    /// ADP's record or document. Such an agent does not speak A2A, so it is only ever a problem.
    Adp,
}

/// How a server stands in ANS. One that is refused there gives no agent.
#[derive(Clone, Debug)]
pub enum AnsStatus {
    /// DNS names no badge of its host.
    Absent,
    /// DNS or the server did not answer, or certificates are not verified.
    Unchecked,
    /// It has reached a tier.
    Verified(AnsVerdict),
}

/// The result of checking a record's digest. A digest that does not match gives no agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DigestStatus {
    /// The record has no digest.
    Absent,
    /// The digest matches the card.
    Verified,
    /// The card could not be read, or the digest is of another document.
    Unchecked,
}

/// Something that is wrong with one record.
#[derive(Debug)]
pub struct DiscoveryProblem {
    /// The method that the record belongs to.
    pub method: DiscoveryMethod,
    /// The record's name, or a URL.
    pub record: String,
    /// What is wrong.
    pub message: String,
}

impl DiscoveryMethod {
    /// The method's name in a report.
    pub fn name(self) -> &'static str {
        match self {
            Self::WellKnown => "well-known",
            Self::DnsAid => "dns-aid",
            Self::Aid => "aid",
            Self::AiCatalog => "ai-catalog",
            Self::Dan => "dan",
            Self::Ans => "ans",
            Self::Adp => "adp",
        }
    }
}

impl DiscoveredAgent {
    pub(crate) fn at(method: DiscoveryMethod, record: String, card_url: Url) -> Self {
        Self {
            method,
            record,
            card_url,
            dnssec: None,
            digest: DigestStatus::Absent,
            key_proof: None,
            has_named_certificate: false,
            ans: AnsStatus::Unchecked,
            card: None,
        }
    }
}
