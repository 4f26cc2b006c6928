//! What a search finds. Its texts quote records and cards, so escape them for wherever they go.

use duta_client::Inspection;
use duta_trust::endpoint_proof::EndpointProof;
use url::Url;

use crate::Dnssec;

/// The agents of a domain, and what was wrong on the way to them.
#[derive(Debug, Default)]
pub struct Findings {
    /// An agent that is published in several ways is here once for each.
    pub agents: Vec<Agent>,
    /// A record that fails a check gives one of these, and no agent.
    pub problems: Vec<Problem>,
}

/// One way to one agent.
#[derive(Debug)]
pub struct Agent {
    /// How it was found.
    pub method: Method,
    /// The name of its record, or the URL that stood in for one.
    pub record: String,
    /// Where its card is.
    pub card_url: Url,
    /// What is known of the records that led to it. `None` if there were none.
    pub dnssec: Option<Dnssec>,
    /// Whether its record pins the card.
    pub digest: Digest,
    /// What its endpoint proved, if its record names a key.
    pub key_proof: Option<EndpointProof>,
    /// `None` if the card could not be read, for which there is a problem.
    pub card: Option<Inspection>,
}

/// A way to find an agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// The card at the domain itself.
    WellKnown,
    /// An SVCB record.
    DnsAid,
    /// The TXT record at `_agent`, or the document that stands in for it.
    Aid,
}

/// What became of a record's digest. One that does not fit gives no agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Digest {
    /// The record has none.
    Absent,
    /// It is that of the card.
    Verified,
    /// The card could not be read, or the digest is of another document.
    Unchecked,
}

/// Something that is wrong with one record.
#[derive(Debug)]
pub struct Problem {
    /// The way that it belongs to.
    pub method: Method,
    /// The record's name, or a URL.
    pub record: String,
    /// What is wrong.
    pub message: String,
}

impl Method {
    /// As in a report.
    pub fn name(self) -> &'static str {
        match self {
            Self::WellKnown => "well-known",
            Self::DnsAid => "dns-aid",
            Self::Aid => "aid",
        }
    }
}

impl Findings {
    const MAX_PROBLEMS: usize = 100;

    pub(crate) fn fault(
        &mut self,
        method: Method,
        record: impl Into<String>,
        message: impl AsRef<str>,
    ) {
        if self.problems.len() < Self::MAX_PROBLEMS {
            let message = format!("{:.400}", message.as_ref());
            self.problems.push(Problem { method, record: record.into(), message });
        }
    }
}
