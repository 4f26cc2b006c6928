//! Checking a card's signatures against the keys that are pinned, or else its origin's own.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use duta_net::{Connector, Request, UrlSource};
use duta_trust::card::{CardError, SignedCard, VerifiedCard};
use duta_trust::{Jwk, JwkExt, JwkSet};
use duta_types::AgentCard;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::ClientError;
use crate::channel::ResponseHead;
use crate::interface::TrustedOrigins;

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_KEYS_BYTES: usize = 256 << 10;
/// Keys are looked for at the two well-known URLs, and at two more that the card names.
const MAX_KEY_URLS: usize = 4;

/// A card, and how far it is genuine.
#[derive(Clone, Debug)]
pub struct Inspection {
    /// Only what the signature covered, if one was verified.
    pub card: AgentCard,
    /// What its signature proves, or why none proves anything.
    pub signature: Result<VerifiedCard, CardError>,
    /// The origin whose keys were trusted. `None` if they were pinned, or the card is a file.
    pub vouched_by: Option<String>,
    /// The origins of the card and of its interfaces.
    pub origins: BTreeSet<String>,
}

/// A key that the user trusts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum PinnedKey {
    /// The key itself has to be fetched, from anywhere.
    Thumbprint(String),
    Whole(Box<Jwk>),
}

impl PinnedKey {
    pub(crate) fn thumbprint(&self) -> String {
        match self {
            Self::Thumbprint(thumbprint) => thumbprint.clone(),
            Self::Whole(key) => key.thumbprint(),
        }
    }

    /// The key to expect on the next card: the one that signed, unless it names its replacement.
    pub(crate) fn after(verified: &VerifiedCard) -> Self {
        let whole = || Self::Whole(verified.key.bare().into());
        verified.next.clone().map_or_else(whole, Self::Thumbprint)
    }
}

/// `card` is what `json` reads as, before any check.
pub(crate) async fn inspect(
    connector: &Connector,
    origins: &TrustedOrigins,
    (card, json): (AgentCard, Vec<u8>),
    pinned: Option<Vec<PinnedKey>>,
) -> Result<Inspection, ClientError> {
    let source = origins.source().filter(|_| pinned.is_none());
    let vouched_by = source.map(|(url, _)| url.origin().ascii_serialization());
    let signature = match blocking(move || SignedCard::parse(&json)).await {
        Ok(signed) => verify(connector, origins, signed.into(), pinned).await?,
        Err(error) => Err(error),
    };
    let card = signature.as_ref().map_or(card, |verified| verified.card.clone());
    Ok(Inspection { origins: origins.of_card(&card), card, signature, vouched_by })
}

/// The outer error says that a pinned key could not be fetched, which says nothing about the card.
async fn verify(
    connector: &Connector,
    origins: &TrustedOrigins,
    signed: Arc<SignedCard>,
    pinned: Option<Vec<PinnedKey>>,
) -> Result<Result<VerifiedCard, CardError>, ClientError> {
    let check = |keys: Vec<Jwk>| {
        let signed = Arc::clone(&signed);
        blocking(move || signed.verify(&keys))
    };
    let (mut whole, mut wanted) = (Vec::new(), Vec::new());
    for key in pinned.iter().flatten().cloned() {
        match key {
            PinnedKey::Whole(key) => whole.push(*key),
            PinnedKey::Thumbprint(thumbprint) => wanted.push(thumbprint),
        }
    }
    let (mut outcome, mut fetch_error) = (check(whole).await, None);
    let has_more = pinned.is_none() || !wanted.is_empty();
    for (url, url_source) in key_urls(origins, &signed, pinned.is_some()) {
        if outcome.is_ok() || !has_more {
            break;
        }
        let mut keys = fetch_keys(connector, url, url_source).await.unwrap_or_else(|error| {
            tracing::debug!(%error, "cannot read the keys");
            fetch_error = fetch_error.take().or(Some(error).filter(ClientError::is_transient));
            Vec::new()
        });
        if pinned.is_some() {
            keys.retain(|key| wanted.contains(&key.thumbprint()));
            keys = keys.iter().map(Jwk::bare).collect();
        }
        match check(keys).await {
            Err(CardError::UnknownKey) => {}
            other => outcome = other,
        }
    }
    match (outcome, fetch_error) {
        (Err(CardError::UnknownKey), Some(error)) if pinned.is_some() => Err(error),
        (outcome, _) => Ok(outcome),
    }
}

/// Where to look for keys. Only a key that is then checked against a pin may come from elsewhere.
fn key_urls(
    origins: &TrustedOrigins,
    signed: &SignedCard,
    is_pinned: bool,
) -> Vec<(Url, UrlSource)> {
    let source = origins.source();
    let well_known = source.into_iter().flat_map(|(card, _)| {
        let beside = card.path().contains("/.well-known/").then_some("jwks.json");
        beside.into_iter().chain(["/.well-known/jwks.json"]).filter_map(|path| card.join(path).ok())
    });
    let named = signed.key_urls().filter_map(|url| Url::parse(url).ok());
    let mut key_urls = Vec::new();
    for url in well_known.chain(named).filter(|url| matches!(url.scheme(), "http" | "https")) {
        let candidate = match source {
            Some((card, url_source)) if card.origin() == url.origin() => (url, url_source),
            _ if is_pinned => (url, UrlSource::Untrusted),
            _ => continue,
        };
        if !key_urls.contains(&candidate) && key_urls.len() < MAX_KEY_URLS {
            key_urls.push(candidate);
        }
    }
    key_urls
}

/// No redirect is followed, since the keys would then be another origin's.
pub(crate) async fn fetch_keys(
    connector: &Connector,
    url: Url,
    url_source: UrlSource,
) -> Result<Vec<Jwk>, ClientError> {
    let request = Request::get(url).timeout(TIMEOUT);
    let reply = connector.send(request, url_source).await.map_err(ClientError::net)?;
    let head = ResponseHead::of(&reply);
    let body = reply.bytes(MAX_KEYS_BYTES).await.map_err(ClientError::net)?;
    if !head.status.is_success() {
        return Err(head.error(&body));
    }
    Ok(duta_types::decode::<JwkSet>(&body).map_err(ClientError::invalid_reply)?.keys)
}

pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let outcome = tokio::task::spawn_blocking(work).await;
    outcome.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}
