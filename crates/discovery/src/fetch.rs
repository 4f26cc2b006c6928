//! Fetches cards and other documents over HTTP, and computes the digest that pins a card.

use std::time::Duration;

use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use duta_net::{Connector, NetError, NetErrorKind, Request, UrlSource, display_url};
use duta_types::AgentCard;
use http::HeaderMap;
use sha2::{Digest as _, Sha256};
use url::Url;

use crate::adp::AdpDocument;

pub(crate) const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_CARD_BYTES: usize = 8 << 20;

pub(crate) struct FetchedDocument {
    pub(crate) url: Url,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Vec<u8>,
}

pub(crate) enum FetchFailure {
    /// The server answered, and has no such document.
    Absent(String),
    Unreachable(String),
}

impl FetchFailure {
    pub(crate) fn into_cause(self) -> String {
        let (Self::Absent(why) | Self::Unreachable(why)) = self;
        why
    }
}

impl FetchedDocument {
    pub(crate) fn is_card(&self) -> bool {
        AgentCard::from_json(&self.body).is_ok_and(|card| !card.supported_interfaces.is_empty())
    }

    /// Itself, if it is a card.
    pub(crate) fn into_card(self) -> Result<Self, FetchFailure> {
        let what = match () {
            () if self.is_card() => return Ok(self),
            () if AdpDocument::parse(&self.body).is_some() => {
                "is of an ADP agent, which does not speak A2A"
            }
            () => "is not an agent card",
        };
        Err(FetchFailure::Absent(format!("{} {what}", display_url(&self.url))))
    }

    /// The digest that DNS-AID pins: that of the bytes served to a request with no version.
    pub(crate) fn digest(&self) -> String {
        BASE64.encode(Sha256::digest(&self.body))
    }
}

/// The digest that a record needs to pin the card at `url`, which the user typed.
pub async fn card_digest(connector: &Connector, url: &Url) -> Result<String, String> {
    let card =
        fetch(connector, url, UrlSource::Operator).await.and_then(FetchedDocument::into_card);
    card.map(|card| card.digest()).map_err(FetchFailure::into_cause)
}

pub(crate) async fn fetch(
    connector: &Connector,
    url: &Url,
    url_source: UrlSource,
) -> Result<FetchedDocument, FetchFailure> {
    fetch_request(connector, Request::get(url.clone()).follow_redirects(), url_source).await
}

pub(crate) async fn fetch_request(
    connector: &Connector,
    request: Request,
    url_source: UrlSource,
) -> Result<FetchedDocument, FetchFailure> {
    let unreachable = |why: NetError| match why.kind() {
        NetErrorKind::Refused => FetchFailure::Unreachable(format!("{why}; see --egress-allow")),
        _ => FetchFailure::Unreachable(why.to_string()),
    };
    let response =
        connector.send(request.timeout(TIMEOUT), url_source).await.map_err(unreachable)?;
    let (status, url) = (response.status(), response.url().clone());
    let why = format!("{} answered {status}", display_url(&url));
    match status.as_u16() {
        200..300 => Ok(FetchedDocument {
            url,
            headers: response.headers().clone(),
            body: response.bytes(MAX_CARD_BYTES).await.map_err(unreachable)?.into(),
        }),
        401 | 403 | 429 | 500.. => Err(FetchFailure::Unreachable(why)),
        _ => Err(FetchFailure::Absent(why)),
    }
}
