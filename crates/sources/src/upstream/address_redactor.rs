//! Hides an upstream's address from Duta's callers.

use std::cmp::Reverse;

use duta_net::is_loopback;
use duta_types::AgentCard;
use url::{Position, Url};

const PLACEHOLDER: &str = "upstream.invalid";
const LOOPBACK: [&str; 4] = ["127.0.0.1", "localhost", "[::1]", "0.0.0.0"];

/// The hosts and ports that an upstream is at, as a URL writes them. The longest comes first.
pub(super) struct AddressRedactor(Vec<String>);

impl AddressRedactor {
    pub(super) fn new(configured: &Url, card: &AgentCard) -> Self {
        let stated = card.supported_interfaces.iter().filter_map(|interface| {
            // A gRPC interface may be a bare host and port.
            let scheme = if interface.url.contains("://") { "" } else { "http://" };
            Url::parse(&format!("{scheme}{}", interface.url)).ok()
        });
        let mut places: Vec<_> = stated.chain([configured.clone()]).flat_map(spellings).collect();
        places.sort_by_key(|place| (Reverse(place.len()), place.clone()));
        places.dedup();
        Self(places)
    }

    /// Whether `text` names the upstream's address.
    pub(super) fn is_in(&self, text: &str) -> bool {
        self.redact(text) != text
    }

    /// Whether `url` is at the upstream's address.
    pub(super) fn is_upstream_url(&self, url: &str) -> bool {
        Url::parse(url).is_ok_and(|url| self.0.iter().any(|place| place == authority(&url)))
    }

    pub(super) fn redact(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, place| match place.contains(['.', ':']) {
            true => text.replace(place, PLACEHOLDER),
            // A bare name may be a common word, so it counts only in a URL.
            false => text.replace(&format!("//{place}"), &format!("//{PLACEHOLDER}")),
        })
    }
}

fn spellings(url: Url) -> Vec<String> {
    match (authority(&url), url.port()) {
        (_, Some(port)) if is_loopback(&url) => {
            LOOPBACK.map(|host| format!("{host}:{port}")).into()
        }
        ("", _) => Vec::new(),
        (place, _) => vec![place.to_owned()],
    }
}

fn authority(url: &Url) -> &str {
    &url[Position::BeforeHost..Position::AfterPort]
}
