//! Finds agents in a domain's AI Catalog (version 1.0).

use std::collections::{BTreeSet, VecDeque};

use duta_net::{UrlSource, display_url};
use futures_util::stream::{self, StreamExt};
use html5gum::{Token, Tokenizer};
use http::header::LINK;
use serde::Deserialize;
use serde_json::Value;
use sha2::{Digest, Sha256};
use url::Url;

use crate::dns_aid::web_url;
use crate::fetch::{FetchFailure, FetchedDocument, fetch};
use crate::search::{CONCURRENT_LOOKUPS, MAX_AGENTS};
use crate::{DigestStatus, DiscoveredAgent, DiscoveryMethod, DomainSearch};

const RELATION: &str = "ai-catalog";
const WELL_KNOWN: &str = "/.well-known/ai-catalog.json";
const CATALOG_TYPE: &str = "application/ai-catalog+json";
const CARD_TYPE: &str = "application/a2a-agent-card+json";
const MAX_CATALOGS: usize = 16;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct CatalogJson {
    spec_version: String,
    /// Each is read alone, so that one which is wrong hides no other.
    entries: Vec<Value>,
}

#[derive(Deserialize)]
struct EntryJson {
    identifier: String,
    url: Option<String>,
    data: Option<Value>,
    digest: Option<String>,
}

/// An entry for a card or for another catalog.
pub(crate) struct CatalogEntry {
    identifier: String,
    is_catalog: bool,
    /// For an entry that has its document within it, this is the catalog's with a fragment.
    pub(crate) url: Url,
    inline: Option<Vec<u8>>,
    digest: Option<String>,
}

impl DomainSearch<'_> {
    pub(crate) async fn ai_catalog(&self) {
        let Some(first) = self.first_catalog().await else { return };
        let mut seen = BTreeSet::from([first.url.clone()]);
        let (mut catalogs, mut cards) = (VecDeque::from([first]), Vec::new());
        while let Some(catalog) = catalogs.pop_front() {
            let report = |why: String| {
                self.report(DiscoveryMethod::AiCatalog, display_url(&catalog.url), why)
            };
            for entry in entries(&catalog.url, &catalog.body) {
                match entry {
                    Err(why) => report(why),
                    Ok(entry) if !entry.is_catalog => cards.push(entry),
                    Ok(_) if seen.len() == MAX_CATALOGS => {
                        report(format!("only the first {MAX_CATALOGS} catalogs are read"));
                    }
                    Ok(entry) if !seen.insert(entry.url.clone()) => {}
                    Ok(entry) => match self.read_entry(&entry).await {
                        Ok(nested) if entry.check_digest(&nested).map_err(report).is_err() => {}
                        Ok(nested) => catalogs.push_back(nested),
                        Err(failure) => report(failure.into_cause()),
                    },
                }
            }
            if cards.len() > MAX_AGENTS {
                report(format!("only the first {MAX_AGENTS} agents are looked up"));
                break;
            }
        }
        let cards = stream::iter(cards.iter().take(MAX_AGENTS));
        cards.for_each_concurrent(CONCURRENT_LOOKUPS, |entry| self.follow_entry(entry)).await;
    }

    /// The catalog that the home page links to, or else the well-known one.
    async fn first_catalog(&self) -> Option<FetchedDocument> {
        let home = fetch(self.connector, self.domain.url(), UrlSource::Operator).await;
        let Some(linked) = home.ok().as_ref().and_then(linked_catalog) else {
            // The search for the well-known card reports a host that cannot be reached, and many
            // sites answer every path with a page.
            let url = self.domain.url().join(WELL_KNOWN).ok()?;
            let fetched = fetch(self.connector, &url, UrlSource::Operator).await.ok();
            return fetched.filter(|it| it.body.trim_ascii_start().starts_with(b"{"));
        };
        let fetched = fetch(self.connector, &linked, self.source_of(&linked)).await;
        let report = |failure: FetchFailure| {
            self.report(DiscoveryMethod::AiCatalog, display_url(&linked), failure.into_cause());
        };
        fetched.map_err(report).ok()
    }

    async fn follow_entry(&self, entry: &CatalogEntry) {
        let (method, record) = (DiscoveryMethod::AiCatalog, &entry.identifier);
        let mut agent = DiscoveredAgent::at(method, record.clone(), entry.url.clone());
        let card = self.read_entry(entry).await.and_then(FetchedDocument::into_card);
        agent.digest = match card.as_ref().map(|card| entry.check_digest(card)) {
            Ok(Ok(status)) => status,
            Ok(Err(why)) => return self.report(method, record, why),
            Err(_) if entry.digest.is_some() => DigestStatus::Unchecked,
            Err(_) => DigestStatus::Absent,
        };
        self.add(agent, card).await;
    }

    async fn read_entry(&self, entry: &CatalogEntry) -> Result<FetchedDocument, FetchFailure> {
        match entry.inline.clone() {
            Some(body) => {
                Ok(FetchedDocument { url: entry.url.clone(), headers: Default::default(), body })
            }
            None => fetch(self.connector, &entry.url, self.source_of(&entry.url)).await,
        }
    }
}

/// The entries of the catalog at `url` that are of use here, and what is wrong with any of them.
pub(crate) fn entries(url: &Url, body: &[u8]) -> Vec<Result<CatalogEntry, String>> {
    let catalog = match duta_types::decode::<CatalogJson>(body) {
        Ok(catalog) if catalog.spec_version.split('.').next() == Some("1") => catalog,
        Ok(other) => {
            return vec![Err(format!(
                "its specVersion is {:?}, and Duta reads 1",
                other.spec_version
            ))];
        }
        Err(why) => return vec![Err(format!("it is no AI Catalog: {why}"))],
    };
    let read = |entry: Value| {
        let media_type = entry["type"].as_str()?.split(';').next()?.trim().to_ascii_lowercase();
        let is_catalog = media_type == CATALOG_TYPE;
        (is_catalog || media_type == CARD_TYPE).then(|| CatalogEntry::parse(url, entry, is_catalog))
    };
    catalog.entries.into_iter().filter_map(read).collect()
}

impl CatalogEntry {
    fn parse(catalog: &Url, entry: Value, is_catalog: bool) -> Result<Self, String> {
        let EntryJson { identifier, url, data, digest } =
            serde_json::from_value(entry).map_err(|why| format!("an entry is malformed: {why}"))?;
        let identifier = duta_types::clip(&identifier, 300);
        let (url, inline) = match (url, data) {
            (Some(url), None) => {
                let url = resolve(catalog, &url)
                    .ok_or_else(|| format!("{identifier:?} has no plain URL"))?;
                (url, None)
            }
            (None, Some(data)) => {
                let mut url = catalog.clone();
                url.set_fragment(Some(&identifier));
                (url, Some(data.to_string().into_bytes()))
            }
            _ => return Err(format!("{identifier:?} needs exactly one of url and data")),
        };
        Ok(Self { identifier, is_catalog, url, inline, digest })
    }

    fn check_digest(&self, document: &FetchedDocument) -> Result<DigestStatus, String> {
        let Some(digest) = &self.digest else { return Ok(DigestStatus::Absent) };
        match digest.strip_prefix("sha256:").filter(|_| self.inline.is_none()) {
            None => Ok(DigestStatus::Unchecked),
            Some(digits)
                if digits.eq_ignore_ascii_case(&hex::encode(Sha256::digest(&document.body))) =>
            {
                Ok(DigestStatus::Verified)
            }
            Some(_) => Err(format!("its digest is not that of {}", display_url(&document.url))),
        }
    }
}

/// The catalog that `page` names in a `Link` header (RFC 8288), or else in a `link` element.
pub(crate) fn linked_catalog(page: &FetchedDocument) -> Option<Url> {
    let has_relation =
        |list: &str| list.split_whitespace().any(|it| it.eq_ignore_ascii_case(RELATION));
    let lines = page.headers.get_all(LINK).into_iter().filter_map(|line| line.to_str().ok());
    let in_header = lines.flat_map(|line| line.split('<').skip(1)).find_map(|link| {
        let (target, parameters) = link.split_once('>')?;
        let mut parameters = parameters.split([';', ',']).filter_map(|it| it.split_once('='));
        let (_, relations) =
            parameters.find(|(name, _)| name.trim().eq_ignore_ascii_case("rel"))?;
        has_relation(relations.trim().trim_matches('"')).then(|| target.to_owned())
    });
    let in_page = || {
        Tokenizer::new(&page.body[..]).flatten().find_map(|token| {
            let Token::StartTag(tag) = token else { return None };
            let attribute =
                |name: &[u8]| tag.attributes.get(name).map(|it| String::from_utf8_lossy(it));
            let is_it = tag.name.as_slice() == b"link" && has_relation(&attribute(b"rel")?);
            attribute(b"href").filter(|_| is_it).map(String::from)
        })
    };
    resolve(&page.url, &in_header.or_else(in_page)?)
}

fn resolve(base: &Url, reference: &str) -> Option<Url> {
    let mut url = web_url(base.join(reference).ok()?.as_str())?;
    url.set_fragment(None);
    Some(url)
}
