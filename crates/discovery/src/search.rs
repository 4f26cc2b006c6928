//! Searches one domain by every method at once, and follows each record to its card.

use std::cell::RefCell;
use std::time::Duration;

use duta_client::card_urls;
use duta_client::raw::inspect_card;
use duta_net::{Connector, UrlSource, display_url};
use url::Url;

use crate::fetch::{FetchFailure, FetchedDocument, fetch};
use crate::{
    DiscoveredAgent, DiscoveryMethod, DiscoveryProblem, DiscoveryResults, Dns, DnsDomain,
    TransparencyLogs,
};

const MAX_PROBLEMS: usize = 100;
/// How many agents of one list are looked up, and how many of those at once.
pub(crate) const MAX_AGENTS: usize = 64;
pub(crate) const CONCURRENT_LOOKUPS: usize = 8;

/// One search of a domain.
#[derive(Debug)]
pub struct DomainSearch<'a> {
    pub(crate) domain: &'a DnsDomain,
    pub(crate) dns: &'a Dns,
    pub(crate) connector: &'a Connector,
    pub(crate) logs: TransparencyLogs,
    pub(crate) found: RefCell<DiscoveryResults>,
}

impl<'a> DomainSearch<'a> {
    /// A search that asks `dns`, and dials through `connector`.
    pub fn new(domain: &'a DnsDomain, dns: &'a Dns, connector: &'a Connector) -> Self {
        Self {
            domain,
            dns,
            connector,
            logs: TransparencyLogs::default(),
            found: RefCell::default(),
        }
    }

    /// Lets these logs vouch for agents in ANS.
    pub fn trusting(self, logs: TransparencyLogs) -> Self {
        Self { logs, ..self }
    }

    /// Runs the search, and returns what it finds within `time`.
    pub async fn run(self, time: Duration) -> DiscoveryResults {
        let deadline = tokio::time::Instant::now() + time;
        let within = async |method, work: std::pin::Pin<Box<dyn Future<Output = ()> + '_>>| {
            if tokio::time::timeout_at(deadline, work).await.is_err() {
                let domain = self.domain.url().host_str().unwrap_or_default();
                self.report(method, domain, "the time ran out; raise --timeout");
            }
        };
        tokio::join!(
            within(DiscoveryMethod::WellKnown, Box::pin(self.well_known())),
            within(DiscoveryMethod::DnsAid, Box::pin(self.dns_aid())),
            within(DiscoveryMethod::Aid, Box::pin(self.aid())),
            within(DiscoveryMethod::AiCatalog, Box::pin(self.ai_catalog())),
            within(DiscoveryMethod::Dan, Box::pin(self.dan())),
            within(DiscoveryMethod::Ans, Box::pin(self.ans())),
            within(DiscoveryMethod::Adp, Box::pin(self.adp())),
        );
        within(DiscoveryMethod::Ans, Box::pin(self.verify_agents())).await;
        let mut found = self.found.into_inner();
        found.agents.sort_by_key(|it| (it.method as u8, it.record.clone(), it.card_url.clone()));
        found.problems.sort_by_key(|it| (it.method as u8, it.record.clone()));
        found
    }

    async fn well_known(&self) {
        let (method, origin) = (DiscoveryMethod::WellKnown, self.domain.url());
        match self.card(origin, UrlSource::Operator).await {
            Ok(card) => {
                let agent = DiscoveredAgent::at(method, display_url(&card.url), card.url.clone());
                self.add(agent, Ok(card)).await;
            }
            Err(FetchFailure::Absent(_)) => {}
            Err(FetchFailure::Unreachable(why)) => self.report(method, display_url(origin), why),
        }
    }

    /// Fetches the card at `url`, or else at the well-known paths of the agent there.
    pub(crate) async fn card(
        &self,
        url: &Url,
        url_source: UrlSource,
    ) -> Result<FetchedDocument, FetchFailure> {
        let mut first = None;
        for place in card_urls(url) {
            let why = match fetch(self.connector, &place, url_source)
                .await
                .and_then(FetchedDocument::into_card)
            {
                Ok(card) => return Ok(card),
                Err(FetchFailure::Absent(why)) => why,
                Err(unreachable) => return Err(unreachable),
            };
            first.get_or_insert(why);
        }
        Err(FetchFailure::Absent(first.unwrap_or_default()))
    }

    /// The user has named the domain itself, and no other address.
    pub(crate) fn source_of(&self, url: &Url) -> UrlSource {
        match url.origin() == self.domain.url().origin() {
            true => UrlSource::Operator,
            false => UrlSource::Untrusted,
        }
    }

    /// Adds the agent that a record names, whether or not its card could be read.
    pub(crate) async fn add(
        &self,
        mut agent: DiscoveredAgent,
        card: Result<FetchedDocument, FetchFailure>,
    ) {
        let inspection = match card {
            Ok(FetchedDocument { url, body, .. }) => {
                agent.card_url.clone_from(&url);
                let read = inspect_card(self.connector, Some(self.domain.url()), Some(url), body);
                read.await.map_err(|why| why.to_string())
            }
            Err(failure) => Err(failure.into_cause()),
        };
        let unread = |why: &String| {
            self.report(agent.method, &agent.record, format!("its card was not read: {why}"))
        };
        agent.card = inspection.inspect_err(unread).ok();
        self.found.borrow_mut().agents.push(agent);
    }

    pub(crate) fn report(
        &self,
        method: DiscoveryMethod,
        record: impl Into<String>,
        message: impl AsRef<str>,
    ) {
        let problems = &mut self.found.borrow_mut().problems;
        let (record, message) = (record.into(), format!("{:.400}", message.as_ref()));
        let is_new = !problems.iter().any(|it| it.record == record && it.message == message);
        if is_new && problems.len() < MAX_PROBLEMS {
            problems.push(DiscoveryProblem { method, record, message });
        }
    }
}
