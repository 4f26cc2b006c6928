//! Reading an agent's card: from a file, from the cache, or from the agent.

use std::path::Path;
use std::time::Duration;

use duta_net::{Connector, Request, UrlSource, display_url};
use duta_types::{AgentCard, clip};
use futures_util::TryFutureExt;
use http::header::{CONTENT_TYPE, HeaderMap};
use serde_json::Value;
use tokio::io::AsyncReadExt;
use url::Url;

use crate::ClientError;
use crate::ClientErrorKind::{CardNotFound, InvalidCard, TooLarge};
use crate::cache::{CacheRequest, CachedCard};
use crate::channel::ResponseHead;
use crate::credentials::RequestDecorator;
use crate::reference::card_urls;
use crate::retry::RetrySchedule;

const TIMEOUT: Duration = Duration::from_secs(30);
pub(crate) const MAX_BYTES: usize = 32 << 20;

/// How a card is known to be current.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Freshness {
    /// It is from the cache, and its headers say that it is still fresh.
    Cached,
    /// The agent has just said that it is the current one.
    Confirmed,
}

pub(crate) struct FetchedCard {
    pub(crate) card: AgentCard,
    /// The card as it was served, which is what a signature covers.
    pub(crate) json: Vec<u8>,
    /// After any redirects. `None` for a file.
    pub(crate) served_from: Option<Url>,
    /// What to cache, once the card has passed its checks.
    pub(crate) entry: Option<CachedCard>,
    pub(crate) freshness: Freshness,
}

/// Reads a card over HTTP.
pub(crate) struct CardReader<'a> {
    pub(crate) connector: &'a Connector,
    pub(crate) decorator: RequestDecorator,
    pub(crate) cache_request: CacheRequest,
    pub(crate) cached: Option<CachedCard>,
    pub(crate) limit: usize,
    pub(crate) retry_timeout: Duration,
    /// The agent has yet to show its key, so it gets the credentials only after a 401 or 403.
    pub(crate) is_pinned: bool,
}

impl CardReader<'_> {
    pub(crate) async fn read(
        &self,
        url: &Url,
        freshness: Freshness,
    ) -> Result<FetchedCard, ClientError> {
        let urls = card_urls(url);
        if let Some(read) = self.reuse(&urls).filter(|_| freshness == Freshness::Cached) {
            tracing::debug!("the cached card is fresh");
            return Ok(read);
        }
        let (mut misses, mut retries) = (Vec::new(), RetrySchedule::new(self.retry_timeout));
        while let Some(url) = urls.get(misses.len()) {
            match self.fetch(misses.len(), url).await {
                Ok(read) => return Ok(read),
                Err(miss) if matches!(miss.kind(), CardNotFound | InvalidCard) => misses.push(miss),
                Err(busy) if busy.retry_after().is_some() && retries.wait(&busy).await => {}
                Err(error) => return Err(error),
            }
        }
        Err(misses.iter().rfind(|miss| miss.kind() == InvalidCard).cloned().unwrap_or_else(|| {
            let tried: Vec<_> = misses.iter().map(ToString::to_string).collect();
            ClientError::new(CardNotFound, format!("found no agent card: {}", tried.join("; ")))
        }))
    }

    fn reuse(&self, urls: &[Url]) -> Option<FetchedCard> {
        let entry = self.cached.as_ref().filter(|entry| self.cache_request.is_fresh(entry))?;
        let read = FetchedCard::parse(entry.json.clone().into(), "the cached card").ok()?;
        let served_from = Some(urls.get(entry.url_index)?.clone());
        Some(FetchedCard { served_from, freshness: Freshness::Cached, ..read })
    }

    async fn fetch(&self, index: usize, url: &Url) -> Result<FetchedCard, ClientError> {
        let place = display_url(url);
        let cached = self.cached.as_ref().filter(|entry| entry.url_index == index);
        let conditions =
            cached.map(|entry| self.cache_request.conditions(entry)).unwrap_or_default();
        let request = Request::get(url.clone()).timeout(TIMEOUT).headers(conditions);
        let send = |decorator: &RequestDecorator, request| {
            self.connector
                .send(decorator.apply(request), UrlSource::Operator)
                .map_err(ClientError::net)
        };
        let signed_in = |request| send(&self.decorator, request);
        let with_secrets = || self.decorator.with_token(self.connector, request.clone(), signed_in);
        let bare = (self.is_pinned && self.decorator.has_secret())
            .then(|| self.decorator.without_secrets());
        let mut response = match &bare {
            Some(bare) => send(bare, request.clone()).await?,
            None => with_secrets().await?,
        };
        if bare.is_some() && matches!(response.status().as_u16(), 401 | 403) {
            response = with_secrets().await?;
        }
        // Most cards are public, so one that has moved is looked for again without the credentials.
        if response.status().is_redirection()
            && response.status() != 304
            && self.decorator.has_secret()
        {
            response = send(&self.decorator.without_secrets(), request).await?;
        }
        let (head, served_from) = (ResponseHead::of(&response), response.url().clone());
        let headers = response.headers().clone();
        tracing::debug!(place, status = %head.status, "asked for the card");
        let body = response.bytes(self.limit).await.map_err(ClientError::net)?;
        let (json, entry) = match (head.status.as_u16(), cached) {
            (200..300, _) => (&*body, self.cache_request.entry(index, &body, &headers)),
            (304, Some(cached)) => {
                (cached.json.as_bytes(), self.cache_request.confirmed(cached, &headers))
            }
            (401 | 403 | 429 | 500.., _) => return Err(head.error(&body)),
            _ => {
                let said = if index == 0 { explanation(&headers, &body) } else { None };
                let said =
                    said.map(|it| format!(" ({})", clip(it.trim(), 200))).unwrap_or_default();
                let message = format!("{place} answered {}{said}", head.status);
                return Err(ClientError::new(CardNotFound, message));
            }
        };
        // A redirect has a lifetime of its own, and has to meet the address guard each time.
        let entry = entry.filter(|_| display_url(&served_from) == place);
        let read = FetchedCard::parse(json.to_vec(), &place)?;
        Ok(FetchedCard { served_from: Some(served_from), entry, ..read })
    }
}

impl FetchedCard {
    /// `place` names the card in an error.
    fn parse(json: Vec<u8>, place: &str) -> Result<Self, ClientError> {
        let why = match AgentCard::from_json(&json) {
            Ok(card) if !card.supported_interfaces.is_empty() => {
                let freshness = Freshness::Confirmed;
                return Ok(Self { card, json, served_from: None, entry: None, freshness });
            }
            Ok(_) => "it has neither `supportedInterfaces` nor `url`".to_owned(),
            Err(error) => error.to_string(),
        };
        Err(ClientError::new(InvalidCard, format!("{place} is not an agent card: {why}")))
    }
}

pub(crate) async fn read_file(path: &Path, limit: usize) -> Result<FetchedCard, ClientError> {
    FetchedCard::parse(file_bytes(path, limit).await?, &path.display().to_string())
}

pub(crate) async fn file_bytes(path: &Path, limit: usize) -> Result<Vec<u8>, ClientError> {
    let place = path.display();
    let unreadable =
        |why| ClientError::new(CardNotFound, format!("cannot read the card {place}: {why}"));
    let file = tokio::fs::File::open(path).await.map_err(unreadable)?;
    let mut json = Vec::new();
    file.take((limit as u64).saturating_add(1)).read_to_end(&mut json).await.map_err(unreadable)?;
    if json.len() > limit {
        let message = format!("{place} is larger than the limit of {limit} bytes");
        return Err(ClientError::new(TooLarge, message));
    }
    Ok(json)
}

/// Why a server says that it has no card there, unless it answers with a page.
fn explanation(headers: &HeaderMap, body: &[u8]) -> Option<String> {
    match headers.get(CONTENT_TYPE)?.as_bytes().starts_with(b"text/plain") {
        true => str::from_utf8(body).ok().filter(|text| !text.is_empty()).map(str::to_owned),
        false => {
            let json = duta_types::decode::<Value>(body.get(..4096).unwrap_or(body)).ok()?;
            json["error"]["message"].as_str().map(str::to_owned)
        }
    }
}
