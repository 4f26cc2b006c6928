//! Finds agents by DNS-AID: an SVCB record at each agent's name, and a TXT record that lists them.

use std::collections::BTreeSet;

use duta_net::UrlSource;
use futures_util::stream::{self, StreamExt};
use hickory_resolver::proto::rr::rdata::SVCB;
use hickory_resolver::proto::rr::rdata::svcb::{SvcParamKey, SvcParamValue};
use url::Url;

use crate::fetch::{FetchedDocument, fetch};
use crate::search::{CONCURRENT_LOOKUPS, MAX_AGENTS};
use crate::{DigestStatus, DiscoveredAgent, DiscoveryMethod, Dnssec, DomainSearch};

pub(crate) const INDEX: &str = "_index._agents";
pub(crate) const PROTOCOL: &str = "a2a";
/// The draft's SVCB parameter keys, which are in the range for private use.
pub(crate) const CAP: u16 = 65400;
pub(crate) const CAP_SHA256: u16 = 65401;
pub(crate) const BAP: u16 = 65402;
pub(crate) const WELL_KNOWN: u16 = 65409;

const MAX_ALIASES: usize = 4;
const MAX_RECORDS: usize = 4;

/// What one SVCB record says about an agent.
pub(crate) struct AgentServiceRecord {
    /// The document that the digest is of, which may or may not be the card.
    descriptor: Option<Url>,
    pub(crate) card: Url,
    digest: Option<String>,
}

impl DomainSearch<'_> {
    pub(crate) async fn dns_aid(&self) {
        let Some(domain) = self.domain.name() else { return };
        let index = format!("{INDEX}.{domain}");
        let listed = async {
            let agents = stream::iter(self.read_index(&index).await);
            agents
                .for_each_concurrent(CONCURRENT_LOOKUPS, |(label, dnssec)| {
                    self.search_listed(&index, domain, label, dnssec)
                })
                .await;
        };
        // The domain may be an agent's own name.
        tokio::join!(self.search_name(domain, Dnssec::Secure), listed);
    }

    async fn read_index(&self, name: &str) -> Vec<(String, Dnssec)> {
        let report = |why: String| self.report(DiscoveryMethod::DnsAid, name, why);
        let Ok(answer) = self.dns.txt_records(name).await.map_err(report) else {
            return Vec::new();
        };
        if answer.records.is_empty()
            && self.dns.svcb_records(name).await.is_ok_and(|it| !it.records.is_empty())
        {
            report("it names an HTTP index, which Duta does not read".to_owned());
        }
        let (lists, others): (Vec<_>, Vec<_>) =
            answer.records.iter().partition(|it| it.starts_with("agents="));
        others.iter().for_each(|text| report(format!("{text:?} does not start with agents=")));
        if lists.len() > 1 {
            report(format!("it has {} lists, of which other clients read only one", lists.len()));
        }
        let entries =
            lists.iter().flat_map(|list| list["agents=".len()..].split(',')).map(str::trim);
        let mut labels = BTreeSet::new();
        for entry in entries.filter(|entry| !entry.is_empty()) {
            match entry.split_once(':').map(|(label, protocol)| (label.trim(), protocol.trim())) {
                Some((label, protocol)) if is_label(label) => {
                    labels.extend(
                        protocol.eq_ignore_ascii_case(PROTOCOL).then(|| label.to_ascii_lowercase()),
                    );
                }
                _ => report(format!("{entry:?} is not NAME:PROTOCOL")),
            }
        }
        if labels.len() > MAX_AGENTS {
            report(format!(
                "it lists {} agents, of which the first {MAX_AGENTS} are looked up",
                labels.len()
            ));
        }
        labels.into_iter().take(MAX_AGENTS).map(|label| (label, answer.dnssec)).collect()
    }

    async fn search_listed(&self, index: &str, domain: &str, label: String, dnssec: Dnssec) {
        let (flat, nested) = (format!("{label}.{domain}"), format!("{label}._agents.{domain}"));
        if !self.search_name(&flat, dnssec).await && !self.search_name(&nested, dnssec).await {
            let why = format!("{index} lists it, but it has no SVCB record for A2A");
            self.report(DiscoveryMethod::DnsAid, flat, why);
        }
    }

    /// Looks up the agents at `name`, and returns whether it found a record or a problem.
    async fn search_name(&self, name: &str, dnssec: Dnssec) -> bool {
        let report = |why: String| self.report(DiscoveryMethod::DnsAid, name, why);
        let Ok((owner, mut records, own)) = self.follow_aliases(name).await.map_err(report) else {
            return true;
        };
        records.retain(is_for_a2a);
        records.sort_by_key(|record| record.svc_priority);
        records.truncate(MAX_RECORDS);
        // Records of a lower priority are fallbacks, tried only until a card has been read.
        for equals in records.chunk_by(|a, b| a.svc_priority == b.svc_priority) {
            for record in equals {
                match AgentServiceRecord::of(record, &owner) {
                    Ok(service) => self.follow_service(name, service, dnssec.min(own)).await,
                    Err(why) => report(why),
                }
            }
            if self.found.borrow().agents.iter().any(|it| it.record == name && it.card.is_some()) {
                break;
            }
        }
        !records.is_empty()
    }

    async fn follow_aliases(&self, name: &str) -> Result<(String, Vec<SVCB>, Dnssec), String> {
        let (mut owner, mut dnssec) = (name.to_owned(), Dnssec::Secure);
        for _ in 0..=MAX_ALIASES {
            let answer = self.dns.svcb_records(&owner).await?;
            dnssec = dnssec.min(answer.dnssec);
            match (answer.records.iter().find(|it| it.svc_priority == 0), answer.records.len()) {
                (None, _) => return Ok((owner, answer.records, dnssec)),
                // RFC 9460 §2.5.1: there is no such service.
                (Some(alias), 1) if alias.target_name.is_root() => {
                    return Ok((owner, Vec::new(), dnssec));
                }
                (Some(alias), 1) => owner = host(alias),
                _ => {
                    return Err(format!(
                        "{owner} has an alias and other SVCB records, which conflict"
                    ));
                }
            }
        }
        Err(format!("its aliases go in a circle, or through more than {MAX_ALIASES} names"))
    }

    async fn follow_service(&self, name: &str, service: AgentServiceRecord, dnssec: Dnssec) {
        let AgentServiceRecord { descriptor, card, digest } = service;
        let first = descriptor.as_ref().unwrap_or(&card);
        let mut agent =
            DiscoveredAgent::at(DiscoveryMethod::DnsAid, name.to_owned(), first.clone());
        agent.dnssec = Some(dnssec);
        let fetched = fetch(self.connector, first, UrlSource::Untrusted).await;
        if let Some(digest) = &digest {
            if fetched.as_ref().is_ok_and(|it| it.digest() != digest.trim_end_matches('=')) {
                let why = format!("its digest is not that of {first}");
                return self.report(DiscoveryMethod::DnsAid, name, why);
            }
            let is_of_card = fetched.as_ref().is_ok_and(|it| it.is_card());
            agent.digest =
                if is_of_card { DigestStatus::Verified } else { DigestStatus::Unchecked };
        }
        let fetched = match fetched {
            Ok(other) if !other.is_card() && *first != card => {
                agent.card_url.clone_from(&card);
                self.card(&card, UrlSource::Untrusted).await
            }
            fetched => fetched.and_then(FetchedDocument::into_card),
        };
        self.add(agent, fetched).await;
    }
}

impl AgentServiceRecord {
    pub(crate) fn of(record: &SVCB, owner: &str) -> Result<Self, String> {
        let mut port = 443;
        for (_, value) in &record.svc_params {
            match value {
                SvcParamValue::Port(stated) => port = *stated,
                SvcParamValue::Mandatory(keys) => {
                    if let Some(key) = keys.0.iter().find(|key| !is_known(**key)) {
                        return Err(format!(
                            "it requires key{}, which Duta does not know",
                            u16::from(*key)
                        ));
                    }
                }
                _ => {}
            }
        }
        let target = if record.target_name.is_root() { owner.to_owned() } else { host(record) };
        let path = text(record, WELL_KNOWN).unwrap_or_else(|| "agent-card.json".to_owned());
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-._/".contains(c);
        if !path.chars().all(is_plain) || path.contains("..") {
            return Err(format!("its well-known path, {path:?}, is no plain path"));
        }
        let path = if path.starts_with('/') { path } else { format!("/.well-known/{path}") };
        let card = Some(&target).filter(|it| it.chars().all(|c| is_plain(c) && c != '/'));
        let card =
            card.and_then(|target| Url::parse(&format!("https://{target}:{port}{path}")).ok());
        // A `cap` may also be a URN, or a reference into another document.
        let descriptor =
            text(record, CAP).filter(|cap| cap.to_ascii_lowercase().starts_with("http"));
        let descriptor =
            descriptor.map(|cap| web_url(&cap).ok_or(format!("its cap, {cap:?}, is no plain URL")));
        Ok(Self {
            descriptor: descriptor.transpose()?,
            card: card.ok_or(format!("its target, {target:?}, is no host"))?,
            digest: text(record, CAP_SHA256),
        })
    }
}

/// Parses an HTTP URL that has no user or password, so that a record cannot supply a credential.
pub(crate) fn web_url(text: &str) -> Option<Url> {
    let is_plain = |url: &Url| url.username().is_empty() && url.password().is_none();
    Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https") && is_plain(url))
}

/// The same, for a record that must name a URL with TLS.
pub(crate) fn https_url(text: &str) -> Result<Url, String> {
    let url = web_url(text).filter(|url| url.scheme() == "https");
    url.ok_or_else(|| format!("{text:?} is no plain https URL"))
}

pub(crate) fn is_label(text: &str) -> bool {
    (1..=63).contains(&text.len()) && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
}

/// The `bap` parameter decides if present, and else ALPN. `bap` may have a version, or be a list.
pub(crate) fn is_for_a2a(record: &SVCB) -> bool {
    let is_a2a = |it: &str| {
        it.split(['=', '/']).next().is_some_and(|it| it.trim().eq_ignore_ascii_case(PROTOCOL))
    };
    match text(record, BAP) {
        Some(protocols) => protocols.split(',').any(is_a2a),
        None => record.svc_params.iter().any(|(_, value)| {
            matches!(value, SvcParamValue::Alpn(protocols) if protocols.0.iter().any(|it| is_a2a(it)))
        }),
    }
}

fn is_known(key: SvcParamKey) -> bool {
    use SvcParamKey::*;
    matches!(key, Alpn | NoDefaultAlpn | Port | Ipv4Hint | Ipv6Hint)
        || [CAP, CAP_SHA256, BAP, WELL_KNOWN].contains(&key.into())
}

fn text(record: &SVCB, wanted: u16) -> Option<String> {
    record.svc_params.iter().find_map(|(key, value)| match value {
        SvcParamValue::Unknown(value) if u16::from(*key) == wanted => {
            Some(String::from_utf8_lossy(&value.0).into_owned())
        }
        _ => None,
    })
}

fn host(record: &SVCB) -> String {
    record.target_name.to_ascii().trim_end_matches('.').to_ascii_lowercase()
}
