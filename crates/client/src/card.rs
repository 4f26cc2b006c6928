//! Finding an agent's card from a host, an origin, a URL or a file.

use std::path::{Path, PathBuf};
use std::time::Duration;

use duta_net::{Connector, Request, Trust, is_loopback};
use duta_types::AgentCard;
use tokio::io::AsyncReadExt;
use url::Url;

use crate::ClientError;
use crate::ClientErrorKind::{CardNotFound, InvalidCard, TooLarge};
use crate::credentials::Stamp;
use crate::link::{Head, shown};

const TIMEOUT: Duration = Duration::from_secs(30);

/// The second is where agents older than 0.3 keep their cards.
const WELL_KNOWN: [&str; 2] = [".well-known/agent-card.json", ".well-known/agent.json"];

pub(crate) enum Reference {
    Url(Url),
    File(PathBuf),
}

impl Reference {
    pub(crate) async fn parse(text: &str) -> Result<Self, ClientError> {
        let invalid = |why: &dyn std::fmt::Display| {
            ClientError::option(format!(
                "the agent is not a host, a URL or a file: {why}; write it like https://agents.example.com"
            ))
        };
        if text.contains("://") {
            let url = Url::parse(text).map_err(|why| invalid(&why))?;
            return match url.scheme() {
                "http" | "https" => Ok(Self::Url(url)),
                "file" => url.to_file_path().map(Self::File).map_err(|()| invalid(&"not local")),
                other => Err(invalid(&format_args!("{other}:// is not supported"))),
            };
        }
        if looks_like_path(text) || tokio::fs::metadata(text).await.is_ok_and(|it| it.is_file()) {
            return Ok(Self::File(text.into()));
        }
        let with = |scheme| Url::parse(&format!("{scheme}://{text}")).map_err(|why| invalid(&why));
        let plain = with("http")?;
        Ok(Self::Url(if is_loopback(&plain) { plain } else { with("https")? }))
    }

    pub(crate) fn url(&self) -> Option<&Url> {
        match self {
            Self::Url(url) => Some(url),
            Self::File(_) => None,
        }
    }

    /// The card, and the URL that served it after any redirects.
    pub(crate) async fn read(
        &self,
        connector: &Connector,
        stamp: &Stamp,
        limit: usize,
    ) -> Result<(AgentCard, Option<Url>), ClientError> {
        let url = match self {
            Self::File(path) => return Ok((read_file(path, limit).await?, None)),
            Self::Url(url) => url,
        };
        let mut misses = Vec::new();
        for place in places(url) {
            match fetch(connector, stamp, place, limit).await {
                Ok((card, served_from)) => return Ok((card, Some(served_from))),
                Err(miss) if matches!(miss.kind(), CardNotFound | InvalidCard) => misses.push(miss),
                Err(error) => return Err(error),
            }
        }
        Err(misses.iter().rfind(|miss| miss.kind() == InvalidCard).cloned().unwrap_or_else(|| {
            let tried: Vec<_> = misses.iter().map(ToString::to_string).collect();
            ClientError::new(CardNotFound, format!("found no agent card: {}", tried.join("; ")))
        }))
    }
}

/// Tells `card.json` and `cards/a.json` from `example.com/card.json`, even if the file is missing.
fn looks_like_path(text: &str) -> bool {
    let names_host = |first: &str| first.contains(['.', ':']) || first == "localhost";
    let under_host = text.split_once('/').is_some_and(|(first, _)| names_host(first));
    text.starts_with(['.', '/']) || (text.ends_with(".json") && !under_host)
}

/// A URL with a path is the card's own, or else that of an agent that is mounted there.
fn places(url: &Url) -> Vec<Url> {
    let under = |suffix| {
        let mut under = url.clone();
        under.set_path(&format!("{}/{suffix}", url.path().trim_end_matches('/')));
        under
    };
    match url.path() {
        "/" => WELL_KNOWN.map(under).into(),
        path if path.ends_with(".json") => vec![url.clone()],
        _ => [url.clone()].into_iter().chain(WELL_KNOWN.map(under)).collect(),
    }
}

async fn fetch(
    connector: &Connector,
    stamp: &Stamp,
    url: Url,
    limit: usize,
) -> Result<(AgentCard, Url), ClientError> {
    let place = shown(&url);
    let request = Request::get(url).timeout(TIMEOUT);
    let send = async |stamp: &Stamp| {
        connector.send(stamp.apply(request.clone()), Trust::Typed).await.map_err(ClientError::net)
    };
    let mut response = send(stamp).await?;
    // Most cards are public, so one that has moved is looked for again without the credentials.
    if response.status().is_redirection() && stamp.has_secret() {
        response = send(&stamp.without_secrets()).await?;
    }
    let (head, served_from) = (Head::of(&response), response.url().clone());
    tracing::debug!(place, status = %head.status, "asked for the card");
    let body = response.bytes(limit).await.map_err(ClientError::net)?;
    match head.status.as_u16() {
        200..300 => Ok((parse(&body, &place)?, served_from)),
        401 | 403 | 429 | 500.. => Err(head.refusal(&body)),
        _ => Err(ClientError::new(CardNotFound, format!("{place} answered {}", head.status))),
    }
}

async fn read_file(path: &Path, limit: usize) -> Result<AgentCard, ClientError> {
    let place = path.display().to_string();
    let unreadable =
        |why| ClientError::new(CardNotFound, format!("cannot read the card {place}: {why}"));
    let file = tokio::fs::File::open(path).await.map_err(unreadable)?;
    let mut json = Vec::new();
    file.take((limit as u64).saturating_add(1)).read_to_end(&mut json).await.map_err(unreadable)?;
    if json.len() > limit {
        let message = format!("{place} is larger than the limit of {limit} bytes");
        return Err(ClientError::new(TooLarge, message));
    }
    parse(&json, &place)
}

fn parse(json: &[u8], place: &str) -> Result<AgentCard, ClientError> {
    let why = match AgentCard::from_json(json) {
        Ok(card) if !card.supported_interfaces.is_empty() => return Ok(card),
        Ok(_) => "it has neither `supportedInterfaces` nor `url`".to_owned(),
        Err(error) => error.to_string(),
    };
    Err(ClientError::new(InvalidCard, format!("{place} is not an agent card: {why}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_bare_host_gets_tls_unless_it_is_loopback_and_a_missing_file_is_no_host() {
        for (text, expected) in [
            ("agents.example", Some("https://agents.example/")),
            ("agents.example:80/card.json", Some("https://agents.example:80/card.json")),
            ("localhost:9000", Some("http://localhost:9000/")),
            ("[::1]:9000/a", Some("http://[::1]:9000/a")),
            ("missing.json", None),
            ("cards/missing.json", None),
            ("./missing", None),
        ] {
            let reference = Reference::parse(text).await.unwrap();
            assert_eq!(reference.url().map(Url::as_str), expected, "{text}");
        }
    }
}
