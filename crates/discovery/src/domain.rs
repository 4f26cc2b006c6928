//! The domain to search or to publish under.

use std::str::FromStr;

use duta_net::is_loopback;
use url::Url;

/// A domain as a user types it: a host, perhaps with a port or as an origin.
#[derive(Clone, Debug)]
pub struct DnsDomain(Url);

impl FromStr for DnsDomain {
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

impl DnsDomain {
    /// The domain's name in DNS, in lower-case ASCII. An IP address and `localhost` have none.
    pub fn name(&self) -> Option<&str> {
        self.0.domain().filter(|_| !is_loopback(&self.0)).map(|name| name.trim_end_matches('.'))
    }

    /// Its origin.
    pub fn url(&self) -> &Url {
        &self.0
    }
}
