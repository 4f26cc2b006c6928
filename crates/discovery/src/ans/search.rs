//! ANS in a search: its own record, and the tier of each agent that any method has found.

use std::collections::BTreeMap;

use futures_util::stream::{self, StreamExt};
use url::Url;

use super::badge::badge_urls;
use super::{AnsError, Claim, LABEL, Role, Staple, Verifier};
use crate::dane::Presented;
use crate::dns_aid::{PROTOCOL, https_url};
use crate::search::CONCURRENT_LOOKUPS;
use crate::txt::TxtFields;
use crate::{AnsStatus, DiscoveredAgent, DiscoveryMethod, DomainSearch};

const MAX_RECORDS: usize = 8;

impl DomainSearch<'_> {
    pub(crate) async fn ans(&self) {
        let Some(domain) = self.domain.name() else { return };
        let name = format!("{LABEL}.{domain}");
        let report = |why: String| self.report(DiscoveryMethod::Ans, &name, why);
        let Ok(answer) = self.dns.txt_records(&name).await.map_err(report) else { return };
        let urls = answer
            .records
            .iter()
            .filter_map(|it| agent_url(it, self.domain.url()).map_err(report).ok()?);
        let mut urls = Vec::from_iter(urls);
        urls.sort();
        urls.dedup();
        for url in urls.into_iter().take(MAX_RECORDS) {
            let card = self.card(&url, self.source_of(&url)).await;
            let mut agent = DiscoveredAgent::at(DiscoveryMethod::Ans, name.clone(), url);
            agent.dnssec = Some(answer.dnssec);
            self.add(agent, card).await;
        }
    }

    /// Gives each agent the status of its card's server, and takes out those that ANS refuses.
    pub(crate) async fn verify_agents(&self) {
        let origin = |url: &Url| url.origin().ascii_serialization();
        let cards = |it: &DiscoveredAgent| {
            it.card.as_ref().map(|_| (origin(&it.card_url), it.card_url.clone()))
        };
        let cards = BTreeMap::from_iter(self.found.borrow().agents.iter().filter_map(cards));
        let verify = async |(server, card): (String, Url)| {
            let status = self.ans_status(&card).await;
            let agents = &mut self.found.borrow_mut().agents;
            agents.retain_mut(|agent| match (&status, origin(&agent.card_url) == server) {
                (Ok(status), true) => {
                    agent.ans = status.clone();
                    true
                }
                (_, is_there) => !is_there,
            });
            status.err().map(|why| (server, why))
        };
        let refusals: Vec<_> =
            stream::iter(cards).map(verify).buffered(CONCURRENT_LOOKUPS).collect().await;
        for (server, why) in refusals.into_iter().flatten() {
            self.report(DiscoveryMethod::Ans, server, format!("its agents are refused: {why}"));
        }
    }

    async fn ans_status(&self, card: &Url) -> Result<AnsStatus, AnsError> {
        let host =
            card.domain().filter(|_| card.scheme() == "https" && !duta_net::is_loopback(card));
        let Some(host) = host.map(|host| host.trim_end_matches('.')) else {
            return Ok(AnsStatus::Absent);
        };
        match badge_urls(self.dns, host).await {
            Ok(urls) if urls.is_empty() => return Ok(AnsStatus::Absent),
            Ok(_) if self.connector.verifies_certificates() => {}
            Ok(_) => return Ok(AnsStatus::Unchecked),
            Err(why) => {
                self.report(DiscoveryMethod::Ans, host, why.to_string());
                return Ok(AnsStatus::Unchecked);
            }
        }
        let Ok(Presented { chain, headers }) =
            Presented::at(self.connector, card, self.source_of(card)).await
        else {
            return Ok(AnsStatus::Unchecked);
        };
        let role = Role::Server { port: card.port().unwrap_or(443) };
        let claim = Claim { host, role, chain: &chain, staple: Staple::of(&headers)? };
        let verifier = Verifier { dns: self.dns, logs: &self.logs.0, connector: self.connector };
        verifier.verify(&claim).await.map(AnsStatus::Verified)
    }
}

/// Where the record says that an A2A agent is. With no URL, that is the `domain` itself.
fn agent_url(record: &str, domain: &Url) -> Result<Option<Url>, String> {
    let fields = TxtFields::parse(record)?;
    if fields.get("v") != Some("ans1") {
        return Err(format!("{record:?} does not have v=ans1"));
    }
    if fields.get("p").is_some_and(|protocol| !protocol.eq_ignore_ascii_case(PROTOCOL)) {
        return Ok(None);
    }
    let Some(text) = fields.get("url") else { return Ok(Some(domain.clone())) };
    https_url(text).map(Some)
}
