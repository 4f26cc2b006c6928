//! The host, origin, URL or file that names an agent, and where its card may then be.

use std::path::PathBuf;

use duta_net::is_loopback;
use url::{Position, Url};

use crate::{ClientError, invalid_option};

/// Agents older than 0.3 keep their cards at the second path.
const WELL_KNOWN: [&str; 2] = [".well-known/agent-card.json", ".well-known/agent.json"];

#[derive(Debug)]
pub(crate) enum AgentReference {
    Url(Url),
    File(PathBuf),
}

impl AgentReference {
    /// Reads `text`, and refuses a bare host name that is also the name of a file here.
    pub(crate) async fn parse(text: &str) -> Result<Self, ClientError> {
        let is_bare = !text.contains("://") && !looks_like_path(text);
        // A card's file is trusted with credentials, so a file must never be mistaken for a host.
        if is_bare && tokio::fs::metadata(text).await.is_ok_and(|it| it.is_file()) {
            return Err(invalid_option(
                "the agent could be a host or a file in this folder; start it with https:// or ./",
            ));
        }
        Self::parse_text(text)
    }

    /// Reads `text` without looking at the disk.
    pub(crate) fn parse_text(text: &str) -> Result<Self, ClientError> {
        let invalid = |why: &dyn std::fmt::Display| {
            invalid_option(format!(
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
        if looks_like_path(text) {
            return Ok(Self::File(text.into()));
        }
        let with = |scheme| Url::parse(&format!("{scheme}://{text}")).map_err(|why| invalid(&why));
        let plain = with("http")?;
        Ok(Self::Url(if is_loopback(&plain) { plain } else { with("https")? }))
    }

    pub(crate) fn address(self) -> Result<String, ClientError> {
        let url = match self {
            Self::Url(url) => Some(url),
            Self::File(path) => {
                std::path::absolute(path).ok().and_then(|path| Url::from_file_path(path).ok())
            }
        };
        let url = url.ok_or_else(|| invalid_option("the card's file has no absolute path"))?;
        let path = WELL_KNOWN.iter().find_map(|card| url.path().strip_suffix(card));
        Ok(format!(
            "{}://{}{}{}",
            url.scheme(),
            &url[Position::BeforeHost..Position::AfterPort],
            path.unwrap_or(url.path()).trim_end_matches('/'),
            &url[Position::AfterPath..Position::AfterQuery],
        ))
    }

    pub(crate) fn url(&self) -> Option<&Url> {
        match self {
            Self::Url(url) => Some(url),
            Self::File(_) => None,
        }
    }
}

/// An agent's address less its query, which may hold a secret.
pub(crate) fn without_query(address: &str) -> &str {
    address.split_once('?').map_or(address, |(rest, _)| rest)
}

/// Tells `card.json` and `cards/a.json` from `example.com/card.json`, even if the file is missing.
fn looks_like_path(text: &str) -> bool {
    let names_host = |first: &str| first.contains(['.', ':']) || first == "localhost";
    let under_host = text.split_once('/').is_some_and(|(first, _)| names_host(first));
    text.starts_with(['.', '/']) || (text.ends_with(".json") && !under_host)
}

/// Where the card may be, in the order to try. A URL with a path is the card's own, or else that
/// of an agent that is mounted there.
pub fn card_urls(url: &Url) -> Vec<Url> {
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
            let reference = AgentReference::parse(text).await.unwrap();
            assert_eq!(reference.url().map(Url::as_str), expected, "{text}");
        }
    }
}
