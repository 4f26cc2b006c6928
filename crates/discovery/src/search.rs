//! A search of one domain in every way at once, and the step from a record to its card.

use std::cell::RefCell;
use std::str::FromStr;
use std::time::Duration;

use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use duta_client::card_urls;
use duta_client::raw::inspect_card;
use duta_net::{Connector, NetError, NetErrorKind, Request, UrlSource, display_url, is_loopback};
use duta_types::AgentCard;
use sha2::{Digest as _, Sha256};
use url::Url;

use crate::{Agent, Digest, Dns, Findings, Method};

pub(crate) const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_CARD_BYTES: usize = 8 << 20;

/// A domain as a user types it: a host, perhaps with a port or as an origin.
#[derive(Clone, Debug)]
pub struct Domain(Url);

/// One search.
#[derive(Debug)]
pub struct Search<'a> {
    pub(crate) domain: &'a Domain,
    pub(crate) dns: &'a Dns,
    pub(crate) connector: &'a Connector,
    pub(crate) found: RefCell<Findings>,
}

pub(crate) struct Fetched {
    pub(crate) url: Url,
    pub(crate) body: Vec<u8>,
}

pub(crate) enum Missing {
    /// The server answered, and has no such document.
    Absent(String),
    Unreachable(String),
}

impl FromStr for Domain {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let with = |scheme| Url::parse(&format!("{scheme}://{text}")).ok();
        let url = match text.contains("://") {
            true => Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https")),
            false => with("http").filter(is_loopback).or_else(|| with("https")),
        };
        let is_bare =
            |url: &Url| url.path() == "/" && url.query().is_none() && url.username().is_empty();
        url.filter(is_bare)
            .map(Self)
            .ok_or_else(|| "write a domain alone, such as example.com".to_owned())
    }
}

impl Domain {
    /// Its name in DNS, in lower case and ASCII. An address and `localhost` have none.
    pub fn name(&self) -> Option<&str> {
        self.0.domain().filter(|_| !is_loopback(&self.0)).map(|name| name.trim_end_matches('.'))
    }

    /// Its origin.
    pub fn url(&self) -> &Url {
        &self.0
    }
}

impl<'a> Search<'a> {
    /// A search that asks `dns`, and dials through `connector`.
    pub fn new(domain: &'a Domain, dns: &'a Dns, connector: &'a Connector) -> Self {
        Self { domain, dns, connector, found: RefCell::default() }
    }

    /// What is found within `time`.
    pub async fn run(self, time: Duration) -> Findings {
        let within = async |method, work: std::pin::Pin<Box<dyn Future<Output = ()> + '_>>| {
            if tokio::time::timeout(time, work).await.is_err() {
                let domain = self.domain.0.host_str().unwrap_or_default();
                self.fault(method, domain, "the time ran out; raise --timeout");
            }
        };
        tokio::join!(
            within(Method::WellKnown, Box::pin(self.well_known())),
            within(Method::DnsAid, Box::pin(self.dns_aid())),
            within(Method::Aid, Box::pin(self.aid())),
        );
        let mut found = self.found.into_inner();
        found.agents.sort_by_key(|it| (it.method as u8, it.record.clone(), it.card_url.clone()));
        found.problems.sort_by_key(|it| (it.method as u8, it.record.clone()));
        found
    }

    async fn well_known(&self) {
        let (method, origin) = (Method::WellKnown, self.domain.url());
        match self.card(origin, UrlSource::Operator).await {
            Ok(card) => {
                self.add(Agent::at(method, display_url(&card.url), card.url.clone()), Ok(card))
                    .await
            }
            Err(Missing::Absent(_)) => {}
            Err(Missing::Unreachable(why)) => self.fault(method, display_url(origin), why),
        }
    }

    /// The card at `url`, or else that of the agent there.
    pub(crate) async fn card(&self, url: &Url, trust: UrlSource) -> Result<Fetched, Missing> {
        let mut first = None;
        for place in card_urls(url) {
            let why = match fetch(self.connector, &place, trust).await {
                Ok(fetched) if fetched.is_card() => return Ok(fetched),
                Ok(_) => format!("{} is not an agent card", display_url(&place)),
                Err(Missing::Absent(why)) => why,
                Err(unreachable) => return Err(unreachable),
            };
            first.get_or_insert(why);
        }
        Err(Missing::Absent(first.unwrap_or_default()))
    }

    /// Adds the agent that a record names, whether or not its card could be read.
    pub(crate) async fn add(&self, mut agent: Agent, card: Result<Fetched, Missing>) {
        let inspection = match card {
            Ok(Fetched { url, body }) => {
                agent.card_url.clone_from(&url);
                let typed = Some(self.domain.url());
                inspect_card(self.connector, typed, Some(url), body)
                    .await
                    .map_err(|why| why.to_string())
            }
            Err(Missing::Absent(why) | Missing::Unreachable(why)) => Err(why),
        };
        let unread = |why: &String| {
            self.fault(agent.method, &agent.record, format!("its card was not read: {why}"))
        };
        agent.card = inspection.inspect_err(unread).ok();
        self.found.borrow_mut().agents.push(agent);
    }

    pub(crate) fn fault(
        &self,
        method: Method,
        record: impl Into<String>,
        message: impl AsRef<str>,
    ) {
        self.found.borrow_mut().fault(method, record, message);
    }
}

impl Agent {
    pub(crate) fn at(method: Method, record: String, card_url: Url) -> Self {
        Self {
            method,
            record,
            card_url,
            dnssec: None,
            digest: Digest::Absent,
            key_proof: None,
            card: None,
        }
    }
}

impl Fetched {
    pub(crate) fn is_card(&self) -> bool {
        AgentCard::from_json(&self.body).is_ok_and(|card| !card.supported_interfaces.is_empty())
    }

    /// As DNS-AID has it: of the bytes that are served to a request with no version.
    pub(crate) fn digest(&self) -> String {
        BASE64.encode(Sha256::digest(&self.body))
    }
}

/// The digest that a record needs to pin the card at `url`, which the user typed.
pub async fn card_digest(connector: &Connector, url: &Url) -> Result<String, String> {
    match fetch(connector, url, UrlSource::Operator).await {
        Ok(fetched) if fetched.is_card() => Ok(fetched.digest()),
        Ok(_) => Err(format!("{} is not an agent card", display_url(url))),
        Err(Missing::Absent(why) | Missing::Unreachable(why)) => Err(why),
    }
}

pub(crate) async fn fetch(
    connector: &Connector,
    url: &Url,
    trust: UrlSource,
) -> Result<Fetched, Missing> {
    read(connector, Request::get(url.clone()).follow_redirects(), trust).await
}

pub(crate) async fn read(
    connector: &Connector,
    request: Request,
    trust: UrlSource,
) -> Result<Fetched, Missing> {
    let unreachable = |why: NetError| match why.kind() {
        NetErrorKind::Refused => Missing::Unreachable(format!("{why}; see --egress-allow")),
        _ => Missing::Unreachable(why.to_string()),
    };
    let response = connector.send(request.timeout(TIMEOUT), trust).await.map_err(unreachable)?;
    let (status, url) = (response.status(), response.url().clone());
    let refusal = format!("{} answered {status}", display_url(&url));
    match status.as_u16() {
        200..300 => Ok(Fetched {
            url,
            body: response.bytes(MAX_CARD_BYTES).await.map_err(unreachable)?.into(),
        }),
        401 | 403 | 429 | 500.. => Err(Missing::Unreachable(refusal)),
        _ => Err(Missing::Absent(refusal)),
    }
}
