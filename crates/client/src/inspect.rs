//! Checking a card's signatures against the keys that are pinned, or else its origin's own.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use duta_net::{Connector, Request, Trust};
use duta_trust::card::{CardError, Signed, Verified};
use duta_trust::{Jwk, JwkSet};
use duta_types::AgentCard;
use http::Method;
use url::Url;

use crate::ClientError;
use crate::interface::Home;
use crate::link::Head;
use crate::pin::{Key, blocking};

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_KEYS_BYTES: usize = 256 << 10;
/// The two well-known places, and two that the card names.
const MAX_PLACES: usize = 4;

/// A card, and how far it is genuine.
#[derive(Clone, Debug)]
pub struct Inspection {
    /// Only what the signature covered, if one was verified.
    pub card: AgentCard,
    /// What its signature proves, or why none proves anything.
    pub signature: Result<Verified, CardError>,
    /// The origin whose keys were trusted. `None` if they were pinned, or the card is a file.
    pub vouched_by: Option<String>,
    /// The origins of the card and of its interfaces.
    pub origins: BTreeSet<String>,
}

/// `card` is what `json` reads as, before any check.
pub(crate) async fn inspect(
    connector: &Connector,
    home: &Home,
    (card, json): (AgentCard, Vec<u8>),
    pinned: Option<Vec<Key>>,
) -> Result<Inspection, ClientError> {
    let source = home.source().filter(|_| pinned.is_none());
    let vouched_by = source.map(|(url, _)| url.origin().ascii_serialization());
    let signature = match blocking(move || Signed::parse(&json)).await {
        Ok(signed) => verify(connector, home, signed.into(), pinned).await?,
        Err(error) => Err(error),
    };
    let card = signature.as_ref().map_or(card, |verified| verified.card.clone());
    Ok(Inspection { origins: home.origins(&card), card, signature, vouched_by })
}

/// The outer error says that a pinned key could not be fetched, which is no verdict on the card.
async fn verify(
    connector: &Connector,
    home: &Home,
    signed: Arc<Signed>,
    pinned: Option<Vec<Key>>,
) -> Result<Result<Verified, CardError>, ClientError> {
    let check = |keys: Vec<Jwk>| {
        let signed = Arc::clone(&signed);
        blocking(move || signed.verify(&keys))
    };
    let (mut whole, mut wanted) = (Vec::new(), Vec::new());
    for key in pinned.iter().flatten().cloned() {
        match key {
            Key::Whole(key) => whole.push(*key),
            Key::Thumbprint(thumbprint) => wanted.push(thumbprint),
        }
    }
    let (mut verdict, mut trouble) = (check(whole).await, None);
    let has_more = pinned.is_none() || !wanted.is_empty();
    for (url, trust) in places(home, &signed, pinned.is_some()) {
        if verdict.is_ok() || !has_more {
            break;
        }
        let mut keys = fetch(connector, url, trust).await.unwrap_or_else(|error| {
            tracing::debug!(%error, "cannot read the keys");
            trouble = trouble.take().or(Some(error).filter(ClientError::is_transient));
            Vec::new()
        });
        if pinned.is_some() {
            keys = keys
                .iter()
                .filter(|key| wanted.contains(&key.thumbprint()))
                .map(Jwk::bare)
                .collect();
        }
        match check(keys).await {
            Err(CardError::UnknownKey) => {}
            other => verdict = other,
        }
    }
    match (verdict, trouble) {
        (Err(CardError::UnknownKey), Some(error)) if pinned.is_some() => Err(error),
        (verdict, _) => Ok(verdict),
    }
}

/// Where to look for keys. Only a key that is then checked against a pin may come from elsewhere.
fn places(home: &Home, signed: &Signed, is_pinned: bool) -> Vec<(Url, Trust)> {
    let source = home.source();
    let well_known = source.into_iter().flat_map(|(card, _)| {
        let beside = card.path().contains("/.well-known/").then_some("jwks.json");
        beside.into_iter().chain(["/.well-known/jwks.json"]).filter_map(|path| card.join(path).ok())
    });
    let named = signed.key_urls().filter_map(|url| Url::parse(url).ok());
    let mut places = Vec::new();
    for url in well_known.chain(named).filter(|url| matches!(url.scheme(), "http" | "https")) {
        let place = match source {
            Some((card, trust)) if card.origin() == url.origin() => (url, trust),
            _ if is_pinned => (url, Trust::Supplied),
            _ => continue,
        };
        if !places.contains(&place) && places.len() < MAX_PLACES {
            places.push(place);
        }
    }
    places
}

/// No redirect is followed, since the keys would then be another origin's.
pub(crate) async fn fetch(
    connector: &Connector,
    url: Url,
    trust: Trust,
) -> Result<Vec<Jwk>, ClientError> {
    let request = Request::new(Method::GET, url).timeout(TIMEOUT);
    let reply = connector.send(request, trust).await.map_err(ClientError::net)?;
    let head = Head::of(&reply);
    let body = reply.bytes(MAX_KEYS_BYTES).await.map_err(ClientError::net)?;
    if !head.status.is_success() {
        return Err(head.refusal(&body));
    }
    Ok(duta_types::decode::<JwkSet>(&body).map_err(ClientError::invalid_reply)?.keys)
}
